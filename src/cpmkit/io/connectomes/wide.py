"""A table with a row for each subject: which column holds the IDs, and which are edges."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path

import numpy as np
import pandas as pd

from cpmkit.data.columns import label_text
from cpmkit.data.edge_checks import row_counters
from cpmkit.data.edge_names import odd_names
from cpmkit.data.ids import usual_id_column
from cpmkit.data.matrices import as_floats
from cpmkit.data.names import clean, match_column, name_key
from cpmkit.errors import InputError, some, suggest
from cpmkit.io.connectomes.grids import SAY_EDGES, Grid


def find_id_column(header: Sequence[str], id_column: str | None) -> int | None:
    """Where a wide table has its IDs. `id_column` may be meant for the phenotypes alone."""
    named = match_column(id_column, header) if id_column else None
    name = named or usual_id_column(header, "the table of edges")
    return header.index(name) if name else None


def select_columns(header: Sequence[str], edge_columns: str) -> np.ndarray:
    """Which columns are meant by names, patterns and ranges, with commas between them."""
    chosen = np.zeros(len(header), bool)
    for part in map(str.strip, edge_columns.split(",")):
        matches = np.array([name == part or fnmatchcase(name, part) for name in header])
        if ":" in part and not matches.any():
            first, last = (_position(end.strip(), header) for end in part.split(":", 1))
            matches[first : last + 1] = True
        if not matches.any():
            raise InputError(f"edge_columns {part!r} fits no column. {suggest(part, header)}")
        chosen |= matches
    return chosen


def frame_to_grid(
    frame: pd.DataFrame,
    path: Path,
    find_ids: Callable[[Sequence[str]], int | None],
    edge_columns: str | None,
) -> Grid:
    frame = frame.rename(columns=clean)
    header = list(frame)
    is_edge = select_columns(header, edge_columns) if edge_columns else np.ones(len(header), bool)
    position = find_ids(header)
    has_index = frame.index.name is not None or not frame.index.equals(pd.RangeIndex(len(frame)))
    first = frame.iloc[:, 0]
    kind = first.dtype.kind
    like_ids = kind == "O" or (kind in "iu" and frame.dtypes.iloc[-1].kind == "f")
    if position is None and frame.index.name is None and like_ids and first.is_unique:
        position = 0
    labels = frame.index if position is None else frame.iloc[:, position]
    is_edge &= np.arange(len(header)) != position
    edges = frame.loc[:, is_edge]
    if text := [name for name, dtype in edges.dtypes.items() if dtype.kind not in "biuf"]:
        raise InputError(f"{path} has columns that are not numbers: {some(text)}. {SAY_EDGES}")
    rows = ["" if pd.isna(label) else label_text(clean(label_text(label))) for label in labels]
    return Grid(
        as_floats(edges, str(path)),
        rows if has_index or position is not None else None,
        list(edges),
        str(labels.name or ""),
    )


def only_edges(
    grid: Grid, path: Path, *, chosen: bool, named_ids: bool, phenotype_columns: Collection[str]
) -> Grid:
    """Drop row counters and phenotypes. Unless the columns were `chosen`, refuse other strays."""
    if not grid.columns or len(grid.columns) != grid.values.shape[1]:
        return grid
    theirs = set(map(name_key, phenotype_columns)) - {""}
    if grid.rows and not named_ids and name_key(grid.corner) in theirs:
        if not chosen and all(map(str.isdecimal, grid.rows)):
            raise InputError(
                f"The first column of {path}, {grid.corner!r}, is in the phenotypes too, and may "
                f"or may not hold IDs. If it does, name it with id_column (--id). {SAY_EDGES}"
            )
        if all(map(str.isdecimal, grid.rows)) or len(set(grid.rows)) < len(grid.rows):
            grid = replace(grid, rows=None, corner="")

    names = np.array(grid.columns, object)
    is_counter = np.isin(np.arange(len(names)), row_counters(grid.values, grid.columns))
    is_shared = np.array([name_key(name) in theirs for name in names]) & ~is_counter
    notes = list(grid.notes)
    if (is_shared | is_counter).all():
        if not chosen:
            raise InputError(f"Every column of {path} is in the phenotypes too. {SAY_EDGES}")
        is_shared[:] = False
    for dropped, why in ((is_counter, "numbers the rows"), (is_shared, "is in the phenotypes too")):
        if dropped.any():
            notes.append(f"A column that {why} is no edge: {some(map(repr, names[dropped]))}.")
    is_edge = ~(is_counter | is_shared)
    if not chosen and (odd := odd_names(list(names[is_edge]))):
        raise InputError(
            f"Some columns of {path} are not named like the others, and may be no edges: "
            f"{some(map(repr, odd))}. {SAY_EDGES} '*' takes them all."
        )
    values = grid.values if is_edge.all() else grid.values.compress(is_edge, axis=1)
    return replace(grid, values=values, columns=list(names[is_edge]), notes=tuple(notes))


def _position(end: str, header: Sequence[str]) -> int:
    if end in header:
        return header.index(end)
    if end.isdecimal() and 1 <= int(end) <= len(header):
        return int(end) - 1
    raise InputError(f"edge_columns names {end!r}, which is no column. {suggest(end, header)}")
