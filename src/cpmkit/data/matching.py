"""Lining up per-subject inputs with the rows of the connectomes, by the rule of `pairing`."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from cpmkit.data.columns import label_text
from cpmkit.data.connectomes import Connectomes
from cpmkit.data.pairing import Side, pair, rows_by_label
from cpmkit.errors import InputError

BY_ORDER = "If the rows are already in one order, pass .to_numpy()."
ONE_ROW = "Give one for each ID: several rows need the same IDs in the same order on both sides."


@dataclass(frozen=True)
class Matching:
    subjects: np.ndarray  # for each connectome its ID as given (objects), else its row number
    positions: dict[str, np.ndarray]  # per input, its row for each connectome; −1 if it has none
    strangers: tuple[str | int, ...]  # in an input, but without a connectome
    notes: tuple[str, ...]


def match_rows(connectomes: Connectomes, indexes: dict[str, pd.Index | int]) -> Matching:
    """Match each input, given by its pandas index or else by its length, to the connectomes."""
    n_rows, integers = len(connectomes.values), connectomes.integer_ids
    sides = {what: _side(what, i) for what, i in indexes.items() if isinstance(i, pd.Index)}
    own, notes = None, []
    if connectomes.ids is not None:
        own = Side("the connectomes", connectomes.ids, connectomes.id_source)
        if own.counts_rows() and not all(pair(own, side, BY_ORDER) for side in sides.values()):
            own = None
    has_ids = own is not None and not own.only_counts()
    if own is None and (leader := _leader(sides, n_rows)):
        own = sides[leader]
        integers = getattr(indexes[leader], "inferred_type", None) == "integer"
        if not own.counts_rows():
            notes.append(
                f"The connectomes carry no IDs, so they are taken in the row order of {own.name}."
            )

    positions = {}
    strangers: dict[str, None] = {}
    for what, index in indexes.items():
        theirs = sides.get(what)
        if own and theirs and (spelling := pair(own, theirs, BY_ORDER)):
            positions[what] = rows_by_label(own, theirs, spelling, ONE_ROW)
            if what != "annotations":
                known = set(spelling.values())
                strangers |= dict.fromkeys(label for label in theirs.labels if label not in known)
            continue
        if has_ids and theirs:
            raise InputError(
                f"There are IDs on {own}, but only row numbers on {theirs}. Give it the IDs as its "
                f"index, as with .set_index('participant_id'). {BY_ORDER}"
            )
        count = index if isinstance(index, int) else len(index)
        if count != n_rows:
            raise InputError(
                f"There are {n_rows:,} connectomes, but {count:,} rows in the {what}. Give one "
                "row for each connectome, or label both with subject IDs: row numbers are not IDs."
            )
        if any(side and not side.counts_rows() for side in (own, theirs)):
            notes.append(f"The {what} and the connectomes share no IDs, so row order pairs them.")
        positions[what] = np.arange(n_rows)

    def as_given(label: str) -> str | int:
        return int(label) if integers and re.fullmatch(r"-?\d+", label) else label

    subjects = np.arange(n_rows)
    if own and own.labels != tuple(map(str, range(n_rows))):
        subjects = np.array([as_given(label) for label in own.labels], object)
    return Matching(subjects, positions, tuple(map(as_given, strangers)), tuple(notes))


def _side(what: str, index: pd.Index) -> Side:
    unnamed = index.name is None and pd.api.types.is_numeric_dtype(index)
    return Side(f"the {what}", tuple(map(label_text, index)), "rows" if unnamed else "stated")


def _leader(sides: dict[str, Side], n_rows: int) -> str | None:
    """The input that lends its labels to connectomes without any: the first that has IDs."""
    whole = [what for what, side in sides.items() if len(side.labels) == n_rows]
    numbers = set(map(str, range(n_rows)))
    numbered = [w for w in whole if sides[w].source == "rows" and set(sides[w].labels) <= numbers]
    leader = min(whole, key=numbered.__contains__, default=None)
    if leader in numbered:
        side = sides[leader]
        if set(side.labels) == numbers and not side.counts_rows():
            raise InputError(
                f"The index of {side.name} is the row numbers in another order, and the "
                "connectomes carry no labels, so two pairings are possible. Use .sort_index() if "
                "the index counts the connectomes' rows, or .reset_index(drop=True) if both are "
                "already in one order."
            )
    return leader
