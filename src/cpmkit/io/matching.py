"""Which row of the phenotypes belongs to each connectome."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from cpmkit.data.columns import label_text
from cpmkit.data.connectomes import Connectomes
from cpmkit.data.ids import loose_key
from cpmkit.data.names import name_key
from cpmkit.data.pairing import Side, pair
from cpmkit.errors import InputError
from cpmkit.io.connectomes.runs import SESSION
from cpmkit.io.ids import id_columns
from cpmkit.io.phenotypes.filters import Condition, parse_conditions
from cpmkit.io.tables import match_column

SESSION_COLUMNS = ("sessionid", "session", "ses")
BY_ORDER = "If both are in one order, pass pair_by_order=True (--pair-by-order)."
SMALL_BYTES = 250_000_000  # a memory-mapped table up to this size may be copied to reorder it


def match_subjects(
    connectomes: Connectomes,
    phenotypes: pd.DataFrame,
    *,
    where: str | Iterable[str] = (),
    pair_by_order: bool = False,
    copy: bool = True,
) -> tuple[Connectomes, pd.DataFrame]:
    """Line up connectomes and phenotypes by subject.

    Parameters
    ----------
    connectomes : Connectomes
        As `read_connectomes` returns them. Without IDs they are paired by row order.
    phenotypes : DataFrame
        With the IDs in a named or text index, or in a column such as `participant_id`.
    where : str or list of str
        Conditions that a subject must meet, such as `"mean_fd < 0.2"` or `"site in NYU,PITT"`.
    pair_by_order : bool
        Pair the first connectome with the first row, and so on, whatever their labels.
    copy : bool
        If false, the connectomes' rows may be reordered in place, which saves memory.

    Returns
    -------
    connectomes : Connectomes
        In the order of the phenotypes, unless large and memory-mapped. They record who has no
        partner or fails a condition, and `cpmkit.analyze` lists those subjects as left out.
    table : DataFrame
        One row for each connectome, indexed by its ID, and blank where that is left out.
    """
    return line_up(connectomes, phenotypes, parse_conditions(where), pair_by_order, copy)[:2]


def line_up(
    connectomes: Connectomes,
    phenotypes: pd.DataFrame,
    conditions: Sequence[Condition],
    by_order: bool,
    copy: bool,
) -> tuple[Connectomes, pd.DataFrame, np.ndarray]:
    """As `match_subjects`, and each connectome's row in the phenotypes, or −1."""
    phenotypes = _indexed_by_id(phenotypes)
    theirs = None if phenotypes.index.name is None else _labels(phenotypes.index)
    if by_order:
        _refuse_order_against_ids(connectomes, theirs)
    spelling = None if by_order else _spelling(connectomes, phenotypes, theirs)
    if spelling is None or theirs is None:
        partners, note = _by_row_order(connectomes, phenotypes, by_order)
        connectomes = replace(connectomes, ids=None)
    else:
        partners, note = _by_id(connectomes, phenotypes, theirs, spelling, conditions)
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


def _spelling(
    connectomes: Connectomes, phenotypes: pd.DataFrame, theirs: tuple[str, ...] | None
) -> dict[str, str] | None:
    """Each connectome's ID in the phenotypes, or None if the connectomes have no IDs."""
    if connectomes.ids is None:
        return None
    name = "the files" if connectomes.id_source == "files" else "the connectomes"
    own = Side(name, connectomes.ids, connectomes.id_source)
    if theirs is not None:
        column = Side(f"the column {phenotypes.index.name!r}", theirs)
        return pair(own, column, f"Another column of IDs is named with --id. {BY_ORDER}")
    if own.only_counts():
        return None
    raise InputError(
        f"The connectomes have labels such as {own.labels[0]!r}, but no column of the phenotypes "
        f"is known to hold IDs. Name it with id_column (--id): "
        f"{', '.join(phenotypes.columns[:12])}. {BY_ORDER}"
    )


def _refuse_order_against_ids(connectomes: Connectomes, theirs: Sequence[str] | None) -> None:
    ids = connectomes.ids or ()
    if len(set(ids)) < len(ids):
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


def _by_row_order(
    connectomes: Connectomes, phenotypes: pd.DataFrame, requested: bool
) -> tuple[np.ndarray, str]:
    n_rows = len(connectomes.values)
    if n_rows != len(phenotypes):
        which = "to pair by order" if requested else "without IDs"
        raise InputError(
            f"There are {n_rows:,} connectomes {which}, but {len(phenotypes):,} rows of "
            "phenotypes. List the connectomes' IDs in a file (--ids), or give one row for each. "
            "An empty row is skipped, so write n/a in it."
        )
    if phenotypes.index.name is not None and "" in (ids := _labels(phenotypes.index)):
        raise InputError(f"Row {ids.index('') + 1} of the phenotypes has no ID. Fill it in.")
    start = "The connectomes" if requested else "The connectomes carry no IDs, so they"
    return np.arange(n_rows), f"{start} are paired with the phenotypes by row order."


def _by_id(
    connectomes: Connectomes,
    phenotypes: pd.DataFrame,
    theirs: Sequence[str],
    spelling: dict[str, str],
    conditions: Sequence[Condition],
) -> tuple[np.ndarray, str]:
    ids = connectomes.ids or ()
    note = f"{len(spelling):,} subjects were matched by ID"
    note += next((f", such as {a!r} with {b!r}." for a, b in spelling.items() if a != b), ".")
    if connectomes.ids == theirs and SESSION not in connectomes.measures:
        return np.arange(len(ids)), note

    rows_of = defaultdict(list)
    for row, label in enumerate(theirs):
        rows_of[label].append(row)
    candidates = [rows_of[spelling[label]] if label in spelling else [] for label in ids]
    if any(len(rows) > 1 for rows in candidates):
        candidates = _narrowed(candidates, connectomes, phenotypes, conditions)
    for rows in candidates:
        if len(rows) > 1:
            raise InputError(
                f"Subject {theirs[rows[0]]} has {len(rows)} rows in the phenotypes. Keep one, for "
                "instance with where (--where 'visit == 1'), or add a column session_id that "
                "matches the ses- of the files."
            )
    return np.array([rows[0] if rows else -1 for rows in candidates]), note


def _narrowed(
    candidates: list[list[int]],
    connectomes: Connectomes,
    phenotypes: pd.DataFrame,
    conditions: Sequence[Condition],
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
