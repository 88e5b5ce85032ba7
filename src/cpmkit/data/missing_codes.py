"""Codes such as -9999, which stand for a missing value and would wreck a regression."""

from collections import Counter

import numpy as np

# What surveys and clinical databases write for "unknown", "refused" and "not applicable".
_DIGITS = [
    int(text)
    for size in range(2, 10)
    for text in ("7" * size, "8" * size, *("9" * (size - 1) + last for last in "789"))
]
_MAGNITUDES = [*_DIGITS, 555, 666, 9.99, 99.9, 99.99, 999.9, 999.99]
CODES = np.array([-1, -7, -8, -9, *_MAGNITUDES, *(-size for size in _MAGNITUDES)])
ENOUGH_OTHERS = 10
MANY_TIMES = 3
PLAUSIBLE = 0.05
LONGEST_LEAP = 3  # times the next value; small samples of a bounded scale can mimic a long tail


def suspected_code(values: np.ndarray, *, are_labels: bool = False) -> float | None:
    """The first usual code that lies far outside the other values, if there is one."""
    coded = np.isin(values, CODES)
    if are_labels:
        coded &= (values < -1) | (values > 500)  # site 99 is a site
    rest = values[~coded & np.isfinite(values)]
    counts = Counter(values[coded].tolist())
    return next((code for code, count in counts.items() if _is_far(code, count, rest)), None)


def _is_far(code: float, count: int, rest: np.ndarray) -> bool:
    if rest.size == 0:
        return code <= -99
    low, high = rest.min(), rest.max()
    if low == high and count >= MANY_TIMES:  # two classes, such as 1 and 99
        return code <= -99
    if rest.size < ENOUGH_OTHERS and count < MANY_TIMES:  # a few people show no usual range
        return abs(code) >= max(555, 10 * np.abs(rest).max())
    if code <= -9 and low >= 0:
        return True
    if code == -1 and low <= 1:
        return False  # as in -1/0/1, or -1/+1
    if count < MANY_TIMES and _chance_in_tail(code, rest) > PLAUSIBLE:
        return False
    # A long tail can end on a code by chance, but it does not pile up there.
    spread = high - low if count < MANY_TIMES else min(high - low, 4 * rest.std())
    return bool(max(low - code, code - high) > max(spread, 0.1 * abs(code)))


def _chance_in_tail(value: float, rest: np.ndarray) -> float:
    """How often the largest of some counts lies this far above the next.

    In a power-law tail that gap is exponential on the log scale. Its mean is the mean excess of
    the next largest values (Hill's estimator).
    """
    top = np.sort(rest)[-ENOUGH_OTHERS - 1 :]
    if rest.min() < 0 or not 1 <= top[0] < top[-1] or not 1 < value / top[-1] <= LONGEST_LEAP:
        return 0.0
    return float((top[-1] / value) ** (1 / np.log(top[1:] / top[0]).mean()))
