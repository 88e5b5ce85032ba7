"""Which row of the phenotypes belongs to each connectome."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from cpmkit.data.columns import label_text
from cpmkit.data.connectomes import Connectomes
from cpmkit.data.filters import Condition
from cpmkit.data.ids import id_columns, loose_key
from cpmkit.data.names import match_column, name_key
from cpmkit.data.pairing import Side, pair, rows_by_label
from cpmkit.errors import InputError

SESSION = "session"
SESSION_COLUMNS = ("sessionid", "session", "ses")
BY_ORDER = "If both are in one order, pass pair_by_order=True (--pair-by-order)."
ONE_ROW = (
    "Keep one, for instance with where (--where 'visit == 1'), or add a column session_id that "
    "matches the ses- of the files."
)
SMALL_BYTES = 250_000_000  # a memory-mapped table up to this size may be copied to reorder it


def line_up(
    connectomes: Connectomes,
    phenotypes: pd.DataFrame,
    conditions: Sequence[Condition],
    by_order: bool,
    copy: bool,
) -> tuple[Connectomes, pd.DataFrame, np.ndarray]:
    """What `cpmkit.io.match_subjects` returns, and each connectome's row of phenotypes, or −1."""
    phenotypes = _indexed_by_id(phenotypes)
    theirs = None if phenotypes.index.name is None else _labels(phenotypes.index)
    if by_order:
        _refuse_order_against_ids(connectomes, theirs)
    found = None if by_order else _by_id(connectomes, phenotypes, theirs, conditions)
    if found is None:
        how = "to pair by order" if by_order else "without IDs"
        _check_row_order(len(connectomes.values), len(phenotypes), theirs, how)
        start = "The connectomes" if by_order else "The connectomes carry no IDs, so they"
        found = np.arange(len(phenotypes)), f"{start} are paired with the phenotypes by row order."
        connectomes = replace(connectomes, ids=None)
    partners, note = found
    if not isinstance(connectomes.values, np.memmap) or connectomes.values.nbytes <= SMALL_BYTES:
        order = np.argsort(np.where(partners < 0, len(phenotypes), partners), kind="stable")
        connectomes, partners = _reordered(connectomes, order, copy), partners[order]

    ids = connectomes.ids
    table = _rows_of(phenotypes, partners)
    absent = list(connectomes.absent)
    if theirs is not None:
        own = ids or theirs
        ids = tuple(theirs[p] if p >= 0 else own[row] for row, p in enumerate(partners))
        table.index = pd.Index(ids, name=phenotypes.index.name)
        absent = _without_connectome(theirs, partners, connectomes.absent)
    notes = [*connectomes.notes, note]
    for name, measure in connectomes.measures.items():
        if match_column(name, table.columns) is None:
            table[name] = measure
        elif name != SESSION:
            notes.append(f"{name} is the phenotypes' own column, not that of the connectome files.")

    left_out = {int(row): "not in the phenotypes" for row in np.flatnonzero(partners < 0)}
    left_out |= connectomes.left_out
    for condition in conditions:
        left_out = condition.reasons(table) | left_out
    if len(left_out) == len(table):
        raise InputError(
            f"Every subject is left out, the first for {left_out[0]}. Check where (--where)."
        )
    rows = np.arange(len(table))
    rows[list(left_out)] = -1
    table = _rows_of(table, rows).set_axis(table.index.rename(None))
    matched = replace(
        connectomes,
        ids=ids,
        id_source="stated",
        notes=tuple(notes),
        absent=tuple(absent),
        left_out=dict(sorted(left_out.items())),
        phenotypes=None,
    )
    return matched, table, partners


def _labels(values: Iterable[object]) -> tuple[str, ...]:
    return tuple("" if pd.isna(value) else label_text(value) for value in values)


def _indexed_by_id(table: pd.DataFrame) -> pd.DataFrame:
    """The table with a named index if, and only if, it has IDs."""
    table = table.rename(columns=str)
    if table.index.name is not None:
        return table
    if not pd.api.types.is_numeric_dtype(table.index):
        return table.set_axis(pd.Index(_labels(table.index), name="subject"))
    found = id_columns(table.columns)
    return table.set_index(found[0], drop=False) if len(found) == 1 else table


def _rows_of(table: pd.DataFrame, rows: np.ndarray) -> pd.DataFrame:
    """The rows at these positions, with a blank one for −1. Whole numbers stay whole."""
    kinds = {"i": "Int64", "u": "Int64", "b": "boolean"}
    plain = {n: t for n, t in table.dtypes.items() if isinstance(t, np.dtype) and t.kind in kinds}
    nullable = table.astype({name: kinds[dtype.kind] for name, dtype in plain.items()})
    return nullable.reset_index(drop=True).reindex(rows).reset_index(drop=True)


def _refuse_order_against_ids(connectomes: Connectomes, theirs: Sequence[str] | None) -> None:
    ids = connectomes.ids or ()
    if connectomes.ids_repeat:
        raise InputError(
            "Some people have several connectomes, which pairing by order would take for "
            "strangers. Average them (--runs average), or pair by ID."
        )
    own, listed = [loose_key(i) for i in ids], [loose_key(i) for i in theirs or ()]
    are_ids = connectomes.id_source == "stated" or all(i.startswith("sub-") for i in ids)
    if are_ids and own != listed and set(own) == set(listed):
        raise InputError(
            "The connectomes and the phenotypes have the same IDs in another order, so their order "
            "would pair the wrong people. Drop pair_by_order (--pair-by-order)."
        )


def _check_row_order(n_rows: int, n_listed: int, theirs: Sequence[str] | None, how: str) -> None:
    if n_rows != n_listed:
        raise InputError(
            f"There are {n_rows:,} connectomes {how}, but {n_listed:,} rows of "
            "phenotypes. List the connectomes' IDs in a file (--ids), or give one row for each. "
            "An empty row is skipped, so write n/a in it."
        )
    if theirs and "" in theirs:
        raise InputError(f"Row {theirs.index('') + 1} of the phenotypes has no ID. Fill it in.")


def _by_id(
    connectomes: Connectomes,
    phenotypes: pd.DataFrame,
    theirs: tuple[str, ...] | None,
    conditions: Sequence[Condition],
) -> tuple[np.ndarray, str] | None:
    """Each connectome's row and a note for the user, or None if the connectomes have no IDs."""
    name = "the files" if connectomes.id_source == "files" else "the connectomes"
    own = Side(name, connectomes.ids or (), connectomes.id_source)
    if not own.labels or (theirs is None and own.only_counts()):
        return None
    if theirs is None:
        raise InputError(
            f"The connectomes have labels such as {own.labels[0]!r}, but no column of the "
            "phenotypes is known to hold IDs. Name it with id_column (--id): "
            f"{', '.join(phenotypes.columns[:12])}. {BY_ORDER}"
        )
    column = Side(f"the column {phenotypes.index.name!r}", theirs)
    spelling = pair(own, column, f"Another column of IDs is named with --id. {BY_ORDER}")
    if spelling is None:
        return None
    example = next((f", such as {a!r} with {b!r}" for a, b in spelling.items() if a != b), "")
    is_in_step = own.labels == theirs and SESSION not in connectomes.measures
    narrow = None if is_in_step else partial(_narrowed, connectomes, phenotypes, conditions)
    rows = rows_by_label(own, replace(column, name="the phenotypes"), spelling, ONE_ROW, narrow)
    return rows, f"{len(spelling):,} subjects were matched by ID{example}."


def _narrowed(
    connectomes: Connectomes,
    phenotypes: pd.DataFrame,
    conditions: Sequence[Condition],
    candidates: list[list[int]],
) -> list[list[int]]:
    """Choose among one person's rows by session, then by the conditions."""
    column = next((name for name in phenotypes if name_key(name) in SESSION_COLUMNS), None)
    if column is not None and SESSION in connectomes.measures:
        sessions = [_session_key(label) for label in _labels(phenotypes[column])]
        candidates = [
            [row for row in rows if sessions[row] == _session_key(session)]
            for rows, session in zip(candidates, connectomes.measures[SESSION], strict=True)
        ]
        if not any(candidates):
            raise InputError(
                f"No session of the files (such as {connectomes.measures[SESSION][0]!r}) is in the "
                f"column {column!r} of the phenotypes. Spell the sessions alike."
            )
    passes = np.ones(len(phenotypes), bool)
    for condition in conditions:
        if match_column(condition.column, phenotypes.columns):
            passes &= condition.holds(phenotypes)
    # Where no row passes, any one of them gives the reason for leaving the subject out.
    return [[row for row in rows if passes[row]] or rows[:1] for rows in candidates]


def _session_key(label: str) -> str:
    return loose_key(label.removeprefix("ses-"))


def _without_connectome(
    theirs: Sequence[str], partners: np.ndarray, known: Sequence[tuple[str, str]]
) -> list[tuple[str, str]]:
    listed = {theirs[row] for row in partners if row >= 0} | {subject for subject, _ in known}
    reasons = {
        label or f"row {row} of the phenotypes": "no connectome" if label else "no ID"
        for row, label in enumerate(theirs, 1)
        if label not in listed
    }
    return [*known, *reasons.items()]


def _reordered(connectomes: Connectomes, order: np.ndarray, copy: bool) -> Connectomes:
    """Rows in one order give the same folds, however the connectomes were stored."""
    if connectomes.ids is None or (order == np.arange(len(order))).all():
        return connectomes
    values = connectomes.values
    if copy or not values.flags.writeable:
        values = np.asarray(values)[order]
    else:
        _permute_rows(values, order)
    return replace(
        connectomes,
        values=values,
        ids=tuple(connectomes.ids[row] for row in order),
        files=connectomes.files and tuple(connectomes.files[row] for row in order),
        measures={name: measure[order] for name, measure in connectomes.measures.items()},
        left_out={
            new: connectomes.left_out[old]
            for new, old in enumerate(order)
            if old in connectomes.left_out
        },
    )


def _permute_rows(values: np.ndarray, order: np.ndarray) -> None:
    """`values[:] = values[order]`, one cycle of the permutation at a time."""
    placed = np.zeros(len(order), bool)
    for start in range(len(order)):
        if placed[start]:
            continue
        row, held = start, values[start].copy()
        while order[row] != start:
            values[row], placed[row] = values[order[row]], True
            row = order[row]
        values[row], placed[row] = held, True
