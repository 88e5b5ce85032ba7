"""Average ranks within any training set, from one sort of all the subjects."""

import numpy as np

from cpmkit.kernels.parallel import kernel

LAST = np.finfo(np.float64).max  # where missing values sort
GROUP = 8  # variables whose ranks are written out together


def sort_order(values: np.ndarray) -> np.ndarray:
    """`argsort` along the last axis of finite float64 values, in a third of its time.

    NumPy sorts values far faster than it sorts indices, so each index rides in its value's last
    bits. Values that differ in those bits alone can come in either order.
    """
    length = values.shape[-1]
    mask = (1 << length.bit_length()) - 1
    order = values.view(np.int64) & ~mask
    order |= np.arange(length)
    order.view(np.float64).sort(axis=-1)
    order &= mask
    return order


class SortedRows:
    """Variables × subjects, sorted once. NaN marks a missing value."""

    def __init__(self, values: np.ndarray) -> None:
        self._values = values.astype(np.float64, order="C")
        self._values[np.isnan(self._values)] = LAST
        self._order, self._ties = _tie_ranges(self._values, sort_order(self._values))

    def ranks(self, train: np.ndarray, fill: np.ndarray | None = None) -> np.ndarray:
        """Training subjects × variables, centred. A missing value ranks as its variable's fill."""
        fill = np.zeros(len(self._order)) if fill is None else np.ascontiguousarray(fill)
        return _ranks_within(self._values, self._order, self._ties, train.astype(np.uint32), fill)


@kernel
def _tie_ranges(values: np.ndarray, rough_order: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The exact order, and the places where each subject's run of equal values starts and stops."""
    n_variables, n_subjects = values.shape
    orders = np.empty((n_variables, n_subjects), dtype=np.uint32)
    ties = np.empty((n_variables, 2, n_subjects), dtype=np.uint32)
    ordered = np.empty(n_subjects)
    for variable in range(n_variables):
        order, starts, stops = orders[variable], ties[variable, 0], ties[variable, 1]
        tied = False
        for place in range(n_subjects):
            order[place] = subject = np.uint32(rough_order[variable, place])
            ordered[place] = values[variable, subject]
            starts[subject], stops[subject] = place, place + 1
        for place in range(n_subjects - 1):
            tied |= ordered[place] >= ordered[place + 1]
        if not tied:
            continue
        for place in range(1, n_subjects):  # an insertion sort of what `sort_order` left open
            while place and ordered[place - 1] > ordered[place]:
                ordered[place - 1], ordered[place] = ordered[place], ordered[place - 1]
                order[place - 1], order[place] = order[place], order[place - 1]
                place -= 1
        start, stop = 0, n_subjects
        for place in range(n_subjects):
            back = n_subjects - 1 - place
            start = start if ordered[place] == ordered[start] else place
            stop = stop if ordered[back] == ordered[stop - 1] else back + 1
            starts[order[place]], stops[order[back]] = start, stop
    return orders, ties


@kernel
def _ranks_within(
    values: np.ndarray, orders: np.ndarray, ties: np.ndarray, train: np.ndarray, fill: np.ndarray
) -> np.ndarray:
    (n_variables, n_subjects), n_train = orders.shape, len(train)
    trains = np.zeros(n_subjects, dtype=np.int32)
    for subject in train:
        trains[subject] = 1
    ranks = np.empty((n_train, n_variables), dtype=np.float32)  # halves of integers are exact
    below = np.zeros(n_subjects + 1, dtype=np.int32)  # training subjects before each sorted place
    doubled = np.zeros((n_train, GROUP), dtype=np.int32)
    for variable in range(n_variables):
        order, starts, stops = orders[variable], ties[variable, 0], ties[variable, 1]
        count, slot = 0, np.uint64(variable % GROUP)
        for place in range(n_subjects):
            count += trains[order[place]]
            below[place + 1] = count
        for index in range(n_train):
            doubled[index, slot] = below[starts[train[index]]] + below[stops[train[index]]]

        if values[variable, order[-1]] == LAST:  # move missing values to where their fill sorts
            n_observed = starts[order[-1]]
            n_missing, less, equal_or_less = n_train - below[n_observed], 0, 0
            for subject in range(n_subjects):
                less += values[variable, subject] < fill[variable]
                equal_or_less += values[variable, subject] <= fill[variable]
            for index in range(n_train):
                start = np.int64(starts[train[index]])
                doubled[index, slot] += n_missing * (
                    int(start >= less) + int(start >= equal_or_less)
                )
                if start >= n_observed:
                    doubled[index, slot] = below[less] + below[equal_or_less] + n_missing

        if slot == GROUP - 1 or variable == n_variables - 1:
            first = np.uint64(variable) - slot
            for index in range(n_train):
                for each in range(slot + np.uint64(1)):
                    ranks[index, first + each] = np.float32(0.5) * np.float32(
                        doubled[index, each] - n_train
                    )
    return ranks
