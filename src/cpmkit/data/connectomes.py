"""Connectomes in the one shape that the rest of the package takes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from os import PathLike
from typing import Any, Literal

import numpy as np
import pandas as pd

from cpmkit.data.alignment import matching_columns
from cpmkit.data.columns import label_text
from cpmkit.data.edge_checks import (
    SAMPLE,
    is_constant,
    refuse_contradicted_order,
    refuse_row_counter,
    refuse_undeclared_diagonal,
)
from cpmkit.data.edge_names import NamedEdges, named_edges, only_count
from cpmkit.data.layout import Layout, check_size, count_nodes, diagonal_columns
from cpmkit.data.matrices import (
    as_floats,
    fisher_z,
    is_undirected,
    labelled_matrix,
    matrix_layout,
    matrix_to_edges,
    refuse_infinite,
)
from cpmkit.errors import InputError
from cpmkit.options import Options

SCAN_BYTES = 2**25
SHAPES = "Pass subjects × nodes × nodes, nodes × nodes × subjects, or subjects × edges."


@dataclass(frozen=True)
class PairedTable:
    """What connectomes remember of their table of phenotypes, with one entry for each of them."""

    places: tuple[str, ...]  # such as "line 7 of people.csv"
    checked: frozenset[str]  # columns whose codes for missing values the reader has settled
    unnamed: pd.DataFrame  # as codes: columns that the user did not name, but that checks read


@dataclass(frozen=True)
class Connectomes:
    """Subjects × edges, with what is known about both axes."""

    values: np.ndarray  # C-contiguous float32 or float64, NaN where missing; may be memory-mapped
    layout: Layout
    ids: tuple[str, ...] | None = None  # may repeat, where one person has several runs
    notes: tuple[str, ...] = ()  # what the user should be told about how they were read
    checksums: dict[str, str] = field(default_factory=dict)  # source name → digest
    left_out: dict[int, str] = field(default_factory=dict)  # row → why it is not to be analysed
    absent: tuple[tuple[str, str], ...] = ()  # (subject, reason) of people who have no row
    measures: dict[str, np.ndarray] = field(default_factory=dict)  # per row, such as mean_fd
    fisher_z: bool = False  # whether the values are known to be Fisher z already
    stated_values: str | None = None  # the option edge_values
    integer_ids: bool = False  # whether the IDs were given as integers
    # Names of files and labels of rows may merely count. The pairing judges whether they are IDs.
    id_source: Literal["stated", "files", "rows"] = "stated"
    files: tuple[str, ...] = ()  # per row, where it came from; empty if one file holds everybody
    phenotypes: PairedTable | None = None  # the table that the rows were paired with

    @property
    def ids_repeat(self) -> bool:
        return self.ids is not None and len(set(self.ids)) < len(self.ids)

    @property
    def edge_values(self) -> str | None:
        """Whether the values are "r" or "z": by how they were made, else by the user's word."""
        return "z" if self.fisher_z else self.stated_values

    @cached_property
    def missing(self) -> tuple[np.ndarray, np.ndarray]:
        """How many values are NaN in each row and in each column. Refuses an infinite one."""
        values = np.asarray(self.values)
        by_row, by_edge = (np.zeros(size, np.int64) for size in values.shape)
        step = max(SCAN_BYTES // values[0].nbytes, 1)
        for start in range(0, len(values), step):
            with np.errstate(all="ignore"):  # not by BLAS, which would leave threads spinning
                sums = np.einsum("ij->i", values[start : start + step])
            for row in start + np.flatnonzero(~np.isfinite(sums)):
                gaps = np.flatnonzero(~np.isfinite(values[row]))
                if np.isinf(values[row, gaps]).any():
                    refuse_infinite(values[row], self.layout, _name_subject(self.ids, row))
                by_row[row] = len(gaps)
                by_edge[gaps] += 1
        return by_row, by_edge


def as_connectomes(connectomes: Any, options: Options) -> Connectomes:
    """Bring connectomes of any supported shape into one table of subjects × edges.

    Parameters
    ----------
    connectomes : array, list of matrices, DataFrame or dict
        Subjects × nodes × nodes, nodes × nodes × subjects, or subjects × edges. A DataFrame's
        index gives the IDs. A dict maps names to several connectomes of the same people.
    options : Options
        `edge_order`, `diagonal`, `asymmetric`, `fisher_z` and `edge_values` apply.

    Returns
    -------
    Connectomes
        It shares the memory of a C-contiguous float table that needs no transformation.
    """
    built = _from_any(connectomes, options)
    if options.edge_values in (None, built.stated_values):
        return built
    if built.stated_values:
        raise InputError(
            f"These connectomes were read with edge_values={built.stated_values!r}, but are used "
            f"with {options.edge_values!r}. Pass the right one in both places."
        )
    return replace(built, stated_values=options.edge_values)


def _from_any(connectomes: Any, options: Options) -> Connectomes:
    if isinstance(connectomes, Connectomes):
        return _transformed(connectomes) if options.fisher_z else connectomes
    if isinstance(connectomes, str | PathLike):
        raise InputError("Connectomes are data, not a path. Use cpmkit.io.read_connectomes first.")
    if isinstance(connectomes, Mapping):
        parts = {str(k): as_connectomes(v, options) for k, v in connectomes.items()}
        if {part.edge_values for part in parts.values()} == {"r", "z"}:
            raise InputError(
                "Some of the connectomes are Fisher z, and edge_values says that the others are r. "
                "Bring them to one scale with fisher_z=True (--fisher-z)."
            )
        return _side_by_side(parts)
    if isinstance(connectomes, pd.DataFrame | pd.Series):
        index = connectomes.index
        built = _from_values(connectomes, tuple(map(label_text, index)), options)
        integers = index.inferred_type == "integer"
        unnamed = integers and index.name is None
        built = replace(built, integer_ids=integers, id_source="rows" if unnamed else "stated")
    else:
        built = _from_values(connectomes, None, options)
    if built.layout.from_table:
        _ = built.missing  # the one scan of a table also finds infinite values
    return built


def _from_values(connectomes: Any, ids: tuple[str, ...] | None, options: Options) -> Connectomes:
    if isinstance(connectomes, list | tuple | pd.Series) or (
        isinstance(connectomes, np.ndarray)
        and connectomes.dtype == object
        and connectomes.ndim == 1
    ):
        connectomes = list(connectomes)
        check_size(n_subjects=len(connectomes))
        if as_floats(connectomes[0], _name_subject(ids, 0)).ndim == 2:
            return _from_matrices(connectomes, ids, options)
    elif not hasattr(connectomes, "shape"):
        raise InputError(f"The connectomes cannot be a {type(connectomes).__name__}. {SHAPES}")
    elif len(connectomes.shape) == 3:
        return _from_matrices(_subjects_first(np.asanyarray(connectomes)), ids, options)
    return _from_table(connectomes, ids, options)


def align(connectomes: Connectomes, layout: Layout) -> np.ndarray:
    """The values of new connectomes, with their columns in the order of a model's `layout`.

    Nodes, features and connectomes are matched by name where both sides have names. A table
    without `edge_order` is taken to be in the model's order if the model too came from a table.
    """
    columns = matching_columns(connectomes.layout, layout, "the new connectomes", "the model")
    return connectomes.values if columns is None else connectomes.values.take(columns, axis=1)


def _name_subject(ids: Sequence[str] | None, row: Any) -> str:
    return f"subject {row if ids is None else ids[row]}"


def _subjects_first(stack: np.ndarray) -> np.ndarray:
    readings = [s for s in (stack, np.moveaxis(stack, 2, 0)) if s.shape[1] == s.shape[2]]
    shape = " × ".join(map(str, stack.shape))
    if not readings:
        raise InputError(f"The connectomes are {shape}, which holds no square matrices. {SHAPES}")
    check_size(*readings[0].shape[:2])
    if len(readings) == 2:
        readings = [
            s for s in readings if all(is_undirected(as_floats(m, "the connectomes")) for m in s)
        ]
    if len(readings) != 1:
        raise InputError(
            f"The connectomes are {shape}, and symmetry does not tell which axis holds the "
            "subjects. Pass a list of matrices, or one file for each subject."
        )
    return readings[0]


def _from_matrices(matrices: Any, ids: tuple[str, ...] | None, options: Options) -> Connectomes:
    first = _name_subject(ids, 0)
    for row, matrix in enumerate(matrices):
        source, names = _name_subject(ids, row), None
        if isinstance(matrix, pd.DataFrame):
            matrix, names = labelled_matrix(matrix, source)
        matrix = as_floats(matrix, source)
        edges = matrix_to_edges(matrix, options, source)
        own = matrix_layout(len(matrix), options, names)
        if row == 0:
            layout, values = own, np.empty((len(matrices), len(edges)), edges.dtype)
        columns = matching_columns(own, layout, source, first)
        if names and not layout.node_names:
            layout, first = own, source
        values = values.astype(np.result_type(values, edges), copy=False)
        values[row] = edges if columns is None else edges[columns]
    return Connectomes(values, layout, ids, fisher_z=options.fisher_z)


def _transformed(connectomes: Connectomes) -> Connectomes:
    if connectomes.fisher_z:
        return connectomes
    values = np.empty(connectomes.values.shape, connectomes.values.dtype)
    for row, edges in enumerate(connectomes.values):
        values[row] = fisher_z(edges, connectomes.layout, _name_subject(connectomes.ids, row))
    return replace(connectomes, values=values, fisher_z=True)


def _from_table(table: Any, ids: tuple[str, ...] | None, options: Options) -> Connectomes:
    if not hasattr(table, "shape"):
        table = as_floats(table, "the connectomes")
    if len(table.shape) == 4:
        raise InputError(
            f"The connectomes have four axes ({' × '.join(map(str, table.shape))}). If one holds "
            "tasks or sessions, split the array along it and name each part: "
            "{'rest': …, 'task': …} in Python, or rest=FILE task=FILE on the command line."
        )
    if len(table.shape) != 2:
        raise InputError(f"The connectomes have the shape {table.shape}. {SHAPES}")
    n_subjects, n_columns = table.shape
    check_size(n_subjects, n_edges=n_columns)
    values = as_floats(table, "the connectomes")
    if n_subjects == n_columns > 2 and np.array_equal(values, values.T, equal_nan=True):
        raise InputError(
            f"The connectomes are a single symmetric {n_subjects} × {n_subjects} matrix. Pass a "
            "list or a stack with one matrix for each subject."
        )
    named = isinstance(table, pd.DataFrame) and not table.columns.equals(pd.RangeIndex(n_columns))
    names = tuple(map(label_text, table.columns)) if named else None
    refuse_row_counter(values, names)
    edges = named_edges(names) if names else None
    notes: tuple[str, ...] = ()
    if names and edges and _is_symmetric(values, edges):
        layout, columns = _layout_by_names(values, names, edges, options)
        values = _contiguous(
            values if columns == list(range(n_columns)) else values.take(columns, axis=1)
        )
        if options.edge_order not in (None, layout.order):
            notes = ("The columns name their nodes, so edge_order was not used.",)
    else:
        layout = _table_layout(n_columns, names, options)
        if options.diagonal:
            values = values.compress(~diagonal_columns(layout.n_nodes or 0, layout.order), axis=1)
        values = _contiguous(values)
        if not options.diagonal:
            refuse_undeclared_diagonal(values, layout)
        refuse_contradicted_order(values, layout)
    return as_connectomes(Connectomes(values, layout, ids, notes), options)


def _contiguous(values: np.ndarray) -> np.ndarray:
    if values.flags.c_contiguous:
        return values
    copy = np.empty(values.shape, values.dtype)
    for start in range(0, values.shape[1], 512):  # strips transpose twice as fast, in the cache
        copy[:, start : start + 512] = values[:, start : start + 512]
    return copy


def _is_symmetric(values: np.ndarray, edges: NamedEdges) -> bool:
    return all(is_undirected(row[edges.column_of]) for row in values[:SAMPLE])


def _layout_by_names(
    values: np.ndarray, names: Sequence[str], edges: NamedEdges, options: Options
) -> tuple[Layout, list[int]]:
    """The layout of columns that name their nodes, and the column of each of its edges."""
    n_nodes, diagonal = len(edges.column_of), edges.column_of.diagonal()
    wants_nodes = options.diagonal or options.edge_order is not None
    if diagonal.min() >= 0 and not wants_nodes and not is_constant(values[:SAMPLE, diagonal]):
        # Between networks, the diagonal is the connectivity within each. It is no edge of a graph.
        layout = Layout(n_nodes * (n_nodes + 1) // 2, from_table=True)
        columns = np.sort(edges.column_of[np.triu_indices(n_nodes)])
    else:
        check_size(n_nodes=n_nodes)
        columns = edges.column_of.T[np.tril_indices(n_nodes, -1)]
        order = "lower" if (np.diff(columns) > 0).all() else "upper"
        if order == "upper":
            columns = edges.column_of[np.triu_indices(n_nodes, 1)]
        layout = Layout(len(columns), n_nodes, order, edges.nodes, from_table=True)
    return replace(layout, feature_names=tuple(names[c] for c in columns)), columns.tolist()


def _table_layout(n_columns: int, names: tuple[str, ...] | None, options: Options) -> Layout:
    if options.edge_order is None:
        if options.diagonal:
            raise InputError("diagonal needs edge_order, to find the diagonal's columns. Give it.")
        return Layout(n_columns, feature_names=names, from_table=True)
    n_nodes = count_nodes(n_columns, options.diagonal)
    if n_nodes is None:
        raise InputError(
            f"edge_order is given, but {n_columns:,} columns are not the triangle of any matrix. "
            "Put subjects in rows and keep only the edges (--edge-columns), or drop edge_order to "
            "use the columns as plain features."
        )
    check_size(n_nodes=n_nodes)
    return Layout(n_nodes * (n_nodes - 1) // 2, n_nodes, options.edge_order, from_table=True)


def _side_by_side(parts: dict[str, Connectomes]) -> Connectomes:
    if not parts or any(part.layout.connectome_names for part in parts.values()):
        raise InputError(
            "Give several connectomes as one flat dict, such as {'rest': …, 'task': …}."
        )
    reference = max(parts, key=lambda name: parts[name].layout.node_names is not None)
    single = parts[reference].layout
    ids, rows = _shared_rows(parts)
    n_rows = len(ids or parts[reference].values)
    check_size(n_rows, n_edges=single.n_edges * len(parts))
    dtype = np.result_type(*(part.values for part in parts.values()))
    values = np.empty((n_rows, len(parts), single.n_edges), dtype)
    notes = [f"{name}: {note}" for name, part in parts.items() for note in part.notes]
    left_out: dict[int, str] = {}
    for index, (name, part) in enumerate(parts.items()):
        columns = matching_columns(part.layout, single, repr(name), repr(reference))
        for row, own in enumerate(rows[name]):
            if own < 0 or own in part.left_out:
                left_out.setdefault(row, part.left_out.get(own, f"no {name} connectome"))
            edges = part.values[own]
            values[row, index] = edges if columns is None else edges[columns]
        values[rows[name] < 0, index] = np.nan
    layout = replace(
        single,
        n_edges=single.n_edges * len(parts),
        feature_names=single.feature_names and single.feature_names * len(parts),
        connectome_names=tuple(parts),
    )
    return Connectomes(
        values.reshape(n_rows, -1),
        layout,
        ids,
        tuple(notes),
        checksums={f"{n}/{k}": v for n, part in parts.items() for k, v in part.checksums.items()},
        left_out=left_out,
        absent=tuple(dict.fromkeys(entry for part in parts.values() for entry in part.absent)),
        measures={
            f"{name}_{key}": pd.Series(measure).reindex(rows[name]).to_numpy()
            for name, part in parts.items()
            for key, measure in part.measures.items()
        },
        fisher_z=all(part.fisher_z for part in parts.values()),
        integer_ids=all(part.integer_ids for part in parts.values() if part.ids),
        id_source=next((p.id_source for p in parts.values() if p.id_source != "stated"), "stated"),
        files=_files_side_by_side(parts, rows),
    )


def _files_side_by_side(
    parts: dict[str, Connectomes], rows: dict[str, np.ndarray]
) -> tuple[str, ...]:
    files = [
        [part.files[row] if row >= 0 else "" for row in rows[name]]
        for name, part in parts.items()
        if part.files
    ]
    return tuple(", ".join(filter(None, own)) for own in zip(*files, strict=True))


def _shared_rows(
    parts: dict[str, Connectomes],
) -> tuple[tuple[str, ...] | None, dict[str, np.ndarray]]:
    """Everyone's IDs, and their row in each connectome (−1 where they have none)."""
    labels = {name: part.ids for name, part in parts.items() if part.ids is not None}
    if len(set(labels.values())) <= 1:
        counts = {name: len(part.values) for name, part in parts.items()}
        if len(set(counts.values())) > 1:
            raise InputError(
                f"The connectomes differ in their number of subjects: {counts}. Give each the same "
                "subjects in the same order, or give all of them IDs."
            )
        return next(iter(labels.values()), None), {k: np.arange(n) for k, n in counts.items()}
    if len(labels) < len(parts) or any(len(set(own)) < len(own) for own in labels.values()):
        raise InputError(
            "The connectomes list different subjects, and cannot be matched because some have no "
            "IDs or repeat an ID. Give each person one row, with an ID, in every connectome."
        )
    counting = [
        n for n, own in labels.items() if parts[n].id_source != "stated" and only_count(own)
    ]
    if counting and len(set(map(frozenset, labels.values()))) > 1:
        raise InputError(
            f"The connectomes list different subjects, and those of {counting[0]!r} are just "
            "numbered, so one number may mean two people. Label each with the subjects' IDs."
        )
    ids = tuple(dict.fromkeys(label for own in labels.values() for label in own))
    return ids, {name: pd.Index(own).get_indexer(list(ids)) for name, own in labels.items()}
