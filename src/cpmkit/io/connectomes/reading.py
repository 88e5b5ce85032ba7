"""Connectomes from files, whichever program wrote them."""

from collections.abc import Callable, Collection, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from joblib import cpu_count

from cpmkit.data.alignment import matching_columns
from cpmkit.data.checksums import checksum
from cpmkit.data.connectomes import Connectomes
from cpmkit.data.layout import check_size
from cpmkit.data.memory import check_memory
from cpmkit.data.names import N_VOLUMES
from cpmkit.errors import InputError
from cpmkit.io.connectomes import arrays, cohort
from cpmkit.io.connectomes.files import (
    BINARY,
    File,
    Source,
    extension_of,
    find_files,
    is_bids,
    subject_ids,
)
from cpmkit.io.connectomes.grids import Grid, read_grid
from cpmkit.io.connectomes.id_lists import name_files
from cpmkit.io.connectomes.runs import check_runs, combine_runs, scan_measures
from cpmkit.io.connectomes.series import (
    correlations,
    find_time_axis,
    outlier_files,
    without_outliers,
)
from cpmkit.io.connectomes.subject import grid_to_edges
from cpmkit.io.connectomes.wide import find_id_column, frame_to_grid, only_edges, select_columns
from cpmkit.io.frames import is_frame_file, read_frame
from cpmkit.io.text import PathName
from cpmkit.options import Options
from cpmkit.progress import Progress, reporting

STAGE = "Reading connectomes"
MAX_THREADS = 8  # beyond this, threads wait for the interpreter


def read_connectomes(
    source: Source,
    *,
    options: Options | None = None,
    timeseries: bool = False,
    variable: str | None = None,
    filters: Mapping[str, str] | None = None,
    runs: str | None = None,
    ids: PathName | None = None,
    id_column: str | None = None,
    edge_columns: str | None = None,
    phenotype_columns: Collection[str] = (),
    time_axis: str | None = None,
    n_nodes: int | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
    skip: Collection[PathName] = (),
    progress: Progress | None = None,
) -> Connectomes:
    """Read connectomes from a file, a folder, a pattern or a list of files.

    Parameters
    ----------
    source : path or list of paths
        One file with everybody, or one file for each subject or run.
    options : Options, optional
        `edge_order`, `diagonal`, `asymmetric`, `fisher_z` and `n_jobs` apply.
    timeseries : bool
        The files hold time series, and become Fisher z of Pearson's r.
    variable : str, optional
        The variable of a .mat or .npz file. `"data.conn"` is a field of a MATLAB struct.
    filters : dict, optional
        BIDS entities that the file names must have, such as `{"seg": "Gordon", "run": "1,2"}`.
    runs : {"average", "keep"}, optional
        What happens to several connectomes of one person.
    ids : path, optional
        A text file with one ID on each line, in the order of a file's rows or of a folder's
        files. For a folder, a line may instead hold a file's name, a comma and its ID.
    id_column : str, optional
        The IDs of a wide table, if they go by no usual name and are not in its first column.
    edge_columns : str, optional
        Which columns of a wide table are edges: a pattern such as `"fc_*"`, or `"FIRST:LAST"`.
    phenotype_columns : list of str
        Names that are no edges, should a wide table have them too.
    time_axis : {"rows", "columns"}, optional
        Where time runs in time series: "rows" if each row is a time point.
    n_nodes : int, optional
        The size of the atlas, which can tell the axes of time series apart.
    sheet, encoding : str, optional
        The sheet of a workbook, and the encoding of text that is not UTF-8.
    skip : list of paths
        Files in the folder that are not connectomes.
    progress : callable, optional
        Called as `progress(stage, done, total, seconds_left)`.

    Returns
    -------
    Connectomes
        A subjects × edges .npy that needs no transformation is memory-mapped, not loaded.
    """
    options = options or Options()
    if runs not in (None, "average", "keep"):
        raise InputError(f"runs cannot be {runs!r}. It takes 'average' or 'keep'.")
    if time_axis not in (None, "rows", "columns") or (time_axis and not timeseries):
        raise InputError(
            f"time_axis cannot be {time_axis!r} here. It takes 'rows' or 'columns', together with "
            "timeseries=True (--timeseries)."
        )
    listing = None if ids is None else Path(ids).expanduser()
    skipped = [Path(path) for path in (*skip, listing) if path is not None]
    files, notes = find_files(source, timeseries=timeseries, filters=filters or {}, skip=skipped)
    paths = [file.path for file in files]
    flags = [outlier_files(file) if timeseries else [] for file in files]
    find_ids = partial(find_id_column, id_column=id_column)
    read = partial(
        read_file,
        variable=variable,
        encoding=encoding,
        find_ids=find_ids if len(files) == 1 and not timeseries else _no_ids,
        edge_columns=edge_columns,
        sheet=sheet,
    )

    def gather(load: Callable[[int], Grid], sources: Sequence[Path | str]) -> Connectomes:
        if not timeseries:
            narrow = len({(extension_of(path), _size(path)) for path in paths}) == 1
            return _gather(load, sources, options, progress, narrow=narrow)
        axis = time_axis or find_time_axis(load, sources, n_nodes)
        return _gather(
            lambda row: correlations(load(row), sources[row], axis), sources, options, progress
        )

    def load_scan(row: int) -> Grid:
        return without_outliers(read(paths[row]), files[row], flags[row])

    first = read(paths[0])
    if len(files) > 1 or _is_scan(first, files[0], timeseries):
        labels = subject_ids(files, merge_runs=runs is not None)
        if listing is not None:
            labels = name_files(files, labels, listing, encoding)
        check_runs(labels, runs, files)
        connectomes = gather(load_scan, paths)
        connectomes = replace(
            connectomes,
            ids=tuple(labels),
            id_source="stated" if listing or is_bids(files) else "files",
            files=tuple(map(str, paths)),
            measures=connectomes.measures | scan_measures(files),
        )
    else:
        named_ids = first.values.ndim != 2 or find_ids([first.corner]) is not None
        if timeseries:
            names = [f"subject {row} in {paths[0]}" for row in range(len(first.values))]
            connectomes = gather(lambda row: Grid(first.values[row], columns=first.columns), names)
        else:
            if first.values.ndim == 2:
                first = only_edges(
                    first,
                    paths[0],
                    chosen=edge_columns is not None,
                    named_ids=named_ids,
                    phenotype_columns=phenotype_columns,
                )
            connectomes = cohort.from_cohort(first, paths[0], options)
        connectomes = cohort.identified(connectomes, first, paths[0], named_ids, listing, encoding)

    checksums = checksum(paths) | checksum([path for own in flags for path in own])
    checksums |= checksum([listing] if listing else [])
    connectomes = replace(connectomes, notes=(*notes, *connectomes.notes), checksums=checksums)
    return combine_runs(connectomes, runs)


def _no_ids(_: Sequence[str]) -> None:
    """In one subject's file, a column called Sub is the subiculum."""


def read_file(
    path: Path,
    variable: str | None = None,
    encoding: str | None = None,
    *,
    find_ids: Callable[[Sequence[str]], int | None] = _no_ids,
    edge_columns: str | None = None,
    sheet: str | None = None,
) -> Grid:
    """The numbers in a file of any supported format."""
    extension = extension_of(path)
    if edge_columns and extension in (".npy", ".npz", ".mat", ".pconn.nii", ".ptseries.nii"):
        raise InputError(f"edge_columns needs a table with named columns, unlike {path}. Drop it.")
    match extension:
        case ".npy":
            return arrays.read_npy(path)
        case ".npz":
            return arrays.read_npz(path, variable)
        case ".mat":
            return arrays.read_mat(path, variable)
        case ".pconn.nii" | ".ptseries.nii" | ".nii":
            return arrays.read_cifti(path)
        case ".parquet":
            arrays.check_parquet_size(path)
        case ".pkl" | ".pickle" | ".joblib" | ".pt":
            raise InputError(f"{path} is a pickle, which could run code. Save it as .npy instead.")
        case ".gz" if path.stem.lower().endswith((*BINARY, ".nii", ".tar")):
            raise InputError(f"{path} is compressed, and only text is read so. Unpack it first.")
    if is_frame_file(path):
        return frame_to_grid(read_frame(path), path, find_ids, edge_columns)
    return read_grid(
        path,
        find_ids,
        partial(select_columns, edge_columns=edge_columns) if edge_columns else None,
        sheet=sheet,
        encoding=encoding,
    )


def _is_scan(grid: Grid, file: File, timeseries: bool) -> bool:
    """Whether a lone file holds one subject, rather than everybody."""
    shape = grid.values.shape
    if len(shape) == 1 or (len(shape) == 2 and timeseries):
        return True
    if cohort.is_one_matrix(grid):
        return True
    if len(shape) != 2 or "sub" not in file.entities or grid.corner:
        return False
    # A folder called sub-something may hold a whole study.
    return file.path.name.startswith("sub-") or shape[0] == shape[1]


def _size(path: Path) -> int:
    return path.stat().st_size if path.is_file() else 0


def _gather(
    load: Callable[[int], Grid],
    sources: Sequence[Path | str],
    options: Options,
    progress: Progress | None,
    *,
    narrow: bool = False,
) -> Connectomes:
    """Read each subject straight into its row, so that no second copy of the edges exists.

    With `narrow`, the sources are known to share a type, so float32 can stay float32.
    """
    first = load(0)
    edges, layout = grid_to_edges(first, sources[0], options)
    check_size(n_subjects=len(sources))
    dtype = edges.dtype if narrow else np.dtype(np.float64)
    check_memory(len(sources) * len(edges) * dtype.itemsize, f"{len(sources):,} connectomes")
    values = np.empty((len(sources), len(edges)), dtype)
    lengths = np.zeros(len(sources))

    def fill(row: int) -> None:
        grid = load(row)
        own_edges, own = grid_to_edges(grid, sources[row], options)
        lengths[row] = grid.n_volumes
        columns = matching_columns(own, layout, str(sources[row]), str(sources[0]))
        if (own.node_names is None) != (layout.node_names is None):
            named, bare = (row, 0) if own.node_names else (0, row)
            raise InputError(
                f"{sources[named]} labels its regions, but {sources[bare]} does not, so their "
                "order cannot be checked. Give all files the same header."
            )
        values[row] = own_edges if columns is None else own_edges[columns]

    threads = options.n_jobs if options.n_jobs not in (None, -1) else cpu_count()
    pool = ThreadPoolExecutor(min(threads or 1, MAX_THREADS))
    try:
        tasks = [pool.submit(fill, row) for row in range(len(sources))]
        for task in reporting(tasks, STAGE, progress):
            task.result()
    finally:
        pool.shutdown(cancel_futures=True)

    if layout.from_table:  # one vector for each subject
        table = Grid(values, [str(source) for source in sources], layout.feature_names)
        return cohort.from_cohort(table, sources[0], options)
    fisher_z = first.fisher_z or options.fisher_z
    notes, measures = first.notes, {N_VOLUMES: lengths} if first.n_volumes else {}
    if np.ptp(lengths):
        notes += (f"The scans have {lengths.min():g} to {lengths.max():g} volumes ({N_VOLUMES}).",)
    return Connectomes(values, layout, notes=notes, measures=measures, fisher_z=fisher_z)
