"""Who is paired with whom: the one rule, for files and for Python.

Small numbers meet by chance. So labels that may merely count, which are names of files and row
labels without a name, pair people only where something shows that they are IDs.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from statistics import median
from typing import Literal

import numpy as np

from cpmkit.data.ids import loose_key, pair_ids
from cpmkit.errors import InputError

CONN_POSITION = re.compile(r"resultsROI_Subject\d+", re.IGNORECASE)
LONGEST_TABLE = 10  # times the study: beyond it, a number is no row number of the study's source
NEARLY_ALL = 0.9


@dataclass(frozen=True)
class Side:
    """The labels of the connectomes, or of a table."""

    name: str
    labels: tuple[str, ...]
    source: Literal["stated", "files", "rows"] = "stated"

    def counts_rows(self, start: int = 0) -> bool:
        numbers = range(start, start + len(self.labels))
        return self.source == "rows" and self.labels == tuple(map(str, numbers))

    def only_counts(self) -> bool:
        """Row labels as pandas or R write them where there are no IDs."""
        return self.counts_rows(0) or self.counts_rows(1)

    def __str__(self) -> str:
        return f"{self.name} ({', '.join(self.labels[:3])}, …)"


def pair(own: Side, theirs: Side, remedy: str) -> dict[str, str] | None:
    """For each of the connectomes' labels that has a partner, the table's spelling of it.

    None if one side has nothing but pandas' 0, 1, 2, so that only the order can pair them.
    `remedy` says how to pair by order.
    """
    left, right = set(own.labels), set(theirs.labels) - {""}
    if left == right:
        return {label: label for label in own.labels}
    if theirs.counts_rows():
        return None
    # Row numbers on both sides: the tables come from one, and pandas' own rule holds.
    one_origin = own.source == theirs.source == "rows" and "0" in left
    ids_start_at_zero = theirs.source == "stated" and loose_key("0") in map(loose_key, right)
    if own.counts_rows() and not (ids_start_at_zero or (one_origin and right < left)):
        return None

    spelling = pair_ids(own.labels, filter(None, theirs.labels))
    if not spelling:
        raise InputError(
            f"No ID of {own} matches one of {theirs}. Label both with the same IDs. {remedy}"
        )
    if one_origin or len(spelling) == len(left) == len(right):
        return spelling
    for side in (own, theirs):
        if side.source == "rows" and _are_small(side.labels, max(len(left), len(right))):
            raise InputError(
                f"The labels of {side} have no name and may be row numbers, which are not IDs. "
                f"They are not the same numbers as those of {theirs if side is own else own}. If "
                "they are IDs, name their column participant_id, or in pandas use "
                f".set_index('participant_id') or .rename_axis('participant_id'). {remedy}"
            )
    if (own.source == "files" or _is_bids(left)) and _may_be_positions(left, right, spelling):
        raise InputError(
            f"The numbers in the names of {own} may merely count them, for they are not the same "
            f"as those of {theirs}. List each file's ID in a text file, and pass it as ids (--ids)."
            f" {remedy}"
        )
    by_part = any(loose_key(label) != loose_key(partner) for label, partner in spelling.items())
    if by_part and _may_be_positions(left, right, spelling):
        raise InputError(
            f"The IDs of {own} and of {theirs} share only small numbers, and not all of them, so "
            f"they may meet by chance. Label both with the same IDs. {remedy}"
        )
    return spelling


def rows_by_label(
    own: Side,
    theirs: Side,
    spelling: Mapping[str, str],
    remedy: str,
    narrow: Callable[[list[list[int]]], list[list[int]]] | None = None,
) -> np.ndarray:
    """Each connectome's row in the table, or −1.

    Where a person has several rows, `narrow` chooses among each connectome's. Without it, both
    sides must list everybody in one order.
    """
    partners = tuple(map(spelling.get, own.labels))
    if narrow is None and partners == theirs.labels:
        return np.arange(len(partners))
    rows_of: dict[str | None, list[int]] = defaultdict(list)
    for row, label in enumerate(theirs.labels):
        rows_of[label].append(row)
    candidates = [rows_of[partner] for partner in partners]
    if narrow and max(map(len, candidates)) > 1:
        candidates = narrow(candidates)
    if rows := next((rows for rows in candidates if len(rows) > 1), None):
        raise InputError(
            f"Subject {theirs.labels[rows[0]]} has {len(rows)} rows in {theirs.name}. {remedy}"
        )
    return np.array([rows[0] if rows else -1 for rows in candidates])


def _are_small(labels: Collection[str], n_subjects: int) -> bool:
    return all(map(str.isdecimal, labels)) and median(map(int, labels)) < LONGEST_TABLE * n_subjects


def _may_be_positions(files: set[str], listed: set[str], spelling: Mapping[str, str]) -> bool:
    """Whether file names that meet only some of the table's IDs may have met them by chance."""
    if all(_quotes(name, partner) for name, partner in spelling.items()):
        return False
    if all(map(CONN_POSITION.search, files)):
        return True
    paired = len(spelling) / min(len(files), len(listed))
    own = _share_of_a_count(files, spelling)
    theirs = _share_of_a_count(listed, {partner: name for name, partner in spelling.items()})
    return (own == 1 and not _is_bids(files)) or max(own, theirs) >= NEARLY_ALL > paired


def _is_bids(labels: Collection[str]) -> bool:
    return all(label.startswith("sub-") for label in labels)


def _quotes(name: str, partner: str) -> bool:
    """Whether a file's name holds the whole ID, and that is more than a bare number."""
    holds_text = not partner.isdecimal() and partner.casefold() in name.casefold()
    return holds_text or name == f"sub-{partner}"


def _share_of_a_count(labels: set[str], partners: Mapping[str, str]) -> float:
    """How much of 1, 2, 3, … the number fills by which these labels met their partners."""
    shares = [0.0]
    numbers = {label: _numbers(label) for label in labels}
    for place in range(min(map(len, numbers.values()))):
        if all(numbers[label][place] in _numbers(other) for label, other in partners.items()):
            found = {own[place] for own in numbers.values()}
            if len(found) > 1:
                shares.append(len(found - {0}) / max(found))
    return max(shares)


def _numbers(label: str) -> list[int]:
    return [int(run) for run in re.findall(r"\d+", label)]
