"""One file that holds everybody: a stack of matrices, a wide table, or HCP's netmats."""

from collections.abc import Sequence
from dataclasses import replace
from math import isqrt
from pathlib import Path

import numpy as np
import pandas as pd

from cpmkit.data.columns import label_text
from cpmkit.data.connectomes import Connectomes, as_connectomes
from cpmkit.data.edge_checks import is_constant
from cpmkit.data.edge_names import named_edges, only_count
from cpmkit.data.ids import SUMMARY_ROWS
from cpmkit.data.matrices import as_floats, is_undirected
from cpmkit.data.names import name_key
from cpmkit.errors import InputError
from cpmkit.io.connectomes.grids import Grid
from cpmkit.io.connectomes.id_lists import read_ids
from cpmkit.options import Options

HCP_IDS = "subjectIDs.txt"


def is_one_matrix(grid: Grid) -> bool:
    values = grid.values
    if values.ndim != 2:
        return False
    # Rows named like the columns are regions, even if one is missing or one too many.
    shared = set(grid.rows or ()) & set(grid.columns or ())
    if 2 * sum(not label.isdecimal() for label in shared) > values.shape[1]:
        return True
    return len(values) == values.shape[1] and is_undirected(as_floats(values, "the connectomes"))


def from_cohort(grid: Grid, path: Path | str, options: Options) -> Connectomes:
    """The connectomes of a file that holds a stack of matrices, or one row for each subject."""
    values, ids = grid.values, grid.rows
    stack = grid.fisher_z  # CONN's subjects are known to be first, even in a cube
    if is_netmats(grid):
        side = isqrt(values.shape[1])
        values, stack = values.reshape(len(values), side, side), True
    if grid.fisher_z:
        options = replace(options, fisher_z=False)
    try:
        connectomes = _convert(list(values) if stack else values, grid, ids, options)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    return replace(
        connectomes,
        notes=(*connectomes.notes, *grid.notes),
        fisher_z=connectomes.fisher_z or grid.fisher_z,
    )


def identified(
    connectomes: Connectomes,
    grid: Grid,
    path: Path,
    named_ids: bool,
    listing: Path | None,
    encoding: str | None,
) -> Connectomes:
    """With the IDs of the listing, else the file's own, else those that HCP ships beside it."""
    ids = grid.rows
    numbered = bool(ids and not named_ids and all(map(str.isdecimal, ids)))
    if ids is None and listing is None and is_netmats(grid):
        nearby = [folder / HCP_IDS for folder in path.absolute().parents[:3]]
        if listing := next(filter(Path.is_file, nearby), None):
            note = f"The IDs come from {HCP_IDS}."
            connectomes = replace(connectomes, notes=(*connectomes.notes, note))
    if listing is not None:
        listed = read_ids(listing, encoding)
        if ids is not None and list(ids) != listed and (named_ids or not only_count(ids)):
            raise InputError(f"{path} carries its own IDs, which differ from {listing}. Drop ids.")
        ids, numbered = listed, False
    if ids is None:
        return connectomes
    if len(ids) != len(connectomes.values):
        raise InputError(
            f"There are {len(ids):,} IDs for the {len(connectomes.values):,} connectomes of "
            f"{path}. Give one ID for each, with subjects in the rows of a table."
        )
    if totals := [label for label in ids if name_key(label) in SUMMARY_ROWS]:
        raise InputError(f"The row {totals[0]!r} of {path} is no subject. Delete it.")
    if "" in ids:
        raise InputError(f"Connectome {ids.index('') + 1} of {path} has no ID. Fill it in.")
    return replace(
        connectomes, ids=tuple(map(label_text, ids)), id_source="rows" if numbered else "stated"
    )


def _convert(
    values: np.ndarray | list[np.ndarray], grid: Grid, ids: Sequence[str] | None, options: Options
) -> Connectomes:
    names = grid.columns
    if isinstance(values, np.ndarray) and values.ndim == 2:
        if ids is None or len(ids) != len(values):
            ids = None
        if names is None and (ids is None or isinstance(values, np.memmap)):
            return as_connectomes(values, options)
        features = names if names and len(names) == values.shape[1] else None
        # The frame lends IDs and names to the messages.
        table = as_connectomes(pd.DataFrame(values, ids, features, copy=False), options)
        return replace(table, ids=None, id_source="stated")
    connectomes = as_connectomes(values, options)
    if names and grid.values.ndim == 3:
        if len(names) != connectomes.layout.n_nodes:
            raise InputError(
                f"There are {len(names)} labels for {connectomes.layout.n_nodes} regions. Save "
                "one for each."
            )
        return replace(connectomes, layout=replace(connectomes.layout, node_names=tuple(names)))
    return connectomes


def is_netmats(grid: Grid) -> bool:
    """Whether each row is a whole matrix. Symmetry tells it from a triangle of the same length."""
    if grid.values.ndim != 2 or (grid.columns and named_edges(grid.columns)):
        return False
    side = isqrt(grid.values.shape[1])
    if side < 3 or side**2 != grid.values.shape[1]:
        return False
    sample = as_floats(grid.values[:20], "the connectomes").reshape(-1, side, side)
    varies = not is_constant(sample[:, ~np.eye(side, dtype=bool)])
    return varies and all(map(is_undirected, sample))
