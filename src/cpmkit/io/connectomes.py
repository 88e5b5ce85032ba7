"""Connectomes from files, whichever program wrote them."""

from collections.abc import Callable, Collection, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from joblib import cpu_count

from cpmkit.data.alignment import matching_columns
from cpmkit.data.connectomes import Connectomes
from cpmkit.data.layout import check_size
from cpmkit.data.memory import check_memory
from cpmkit.errors import InputError
from cpmkit.io import arrays, cohort
from cpmkit.io.checksums import checksum
from cpmkit.io.files import Source, extension_of, find_files, subject_ids
from cpmkit.io.grids import Grid, read_grid
from cpmkit.io.runs import check_runs, combine_runs, scan_measures
from cpmkit.io.subject import grid_to_edges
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
        The files hold time × regions, and become Fisher z of Pearson's r.
    variable : str, optional
        The variable of a .mat or .npz file. `"data.conn"` is a field of a MATLAB struct.
    filters : dict, optional
        BIDS entities that the file names must have, such as `{"seg": "Gordon", "run": "1,2"}`.
    runs : {"average", "keep"}, optional
        What happens to several connectomes of one person.
    ids : path, optional
        A text file with one ID on each line, for a file that carries none.
    id_column : str, optional
        The IDs of a wide table, if they go by no usual name and are not in its first column.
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
    files, notes = find_files(
        source, timeseries=timeseries, filters=filters or {}, skip=[Path(path) for path in skip]
    )
    paths = [file.path for file in files]
    labels = subject_ids(files, merge_runs=runs is not None)
    check_runs(labels, runs, files)
    listed = None if ids is None else cohort.read_ids(Path(ids))
    load = partial(read_file, variable=variable, id_column=id_column)
    gather = partial(_gather, options=options, timeseries=timeseries, progress=progress)

    first = load(paths[0])
    is_scan = first.values.ndim == 2 and (timeseries or "sub" in files[0].entities)
    if len(files) > 1 or is_scan or cohort.is_one_matrix(first):
        one_type = len({(extension_of(path), _size(path)) for path in paths}) == 1
        connectomes = gather(lambda row: load(paths[row]), paths, narrow=one_type)
        connectomes = replace(connectomes, ids=tuple(labels), measures=scan_measures(files))
    elif timeseries:
        names = [f"subject {row} in {paths[0]}" for row in range(len(first.values))]
        connectomes = gather(lambda row: Grid(first.values[row], columns=first.columns), names)
        connectomes = cohort.with_ids(connectomes, first.rows, paths[0])
    else:
        connectomes = cohort.from_cohort(first, paths[0], options)

    if listed is not None and connectomes.ids not in (None, tuple(listed)):
        raise InputError(f"The connectomes carry their own IDs, which differ from {ids}. Drop ids.")
    connectomes = cohort.with_ids(connectomes, listed, paths[0])
    connectomes = replace(
        connectomes, notes=(*notes, *connectomes.notes), checksums=checksum(paths)
    )
    return combine_runs(connectomes, runs)


def read_file(path: Path, variable: str | None = None, id_column: str | None = None) -> Grid:
    """The numbers in a file of any supported format."""
    match extension_of(path):
        case ".npy":
            return arrays.read_npy(path)
        case ".npz":
            return arrays.read_npz(path, variable)
        case ".mat":
            return arrays.read_mat(path, variable)
        case ".pconn.nii" | ".ptseries.nii" | ".nii":
            return arrays.read_cifti(path)
        case ".parquet":
            return cohort.read_parquet(path, id_column)
        case ".pkl" | ".pickle" | ".joblib" | ".pt":
            raise InputError(f"{path} is a pickle, which could run code. Save it as .npy instead.")
    return read_grid(path, partial(cohort.find_id_column, id_column=id_column))


def _size(path: Path) -> int:
    return path.stat().st_size if path.is_file() else 0


def _gather(
    load: Callable[[int], Grid],
    sources: Sequence[Path | str],
    *,
    options: Options,
    timeseries: bool,
    progress: Progress | None,
    narrow: bool = False,
) -> Connectomes:
    """Read each subject straight into its row, so that no second copy of the edges exists.

    With `narrow`, the sources are known to share a type, so float32 can stay float32.
    """
    first = load(0)
    edges, layout = grid_to_edges(first, sources[0], options, timeseries=timeseries)
    check_size(n_subjects=len(sources))
    dtype = edges.dtype if narrow else np.dtype(np.float64)
    check_memory(len(sources) * len(edges) * dtype.itemsize, f"{len(sources):,} connectomes")
    values = np.empty((len(sources), len(edges)), dtype)

    def fill(row: int) -> None:
        own_edges, own = grid_to_edges(load(row), sources[row], options, timeseries=timeseries)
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

    notes = first.notes
    if timeseries:
        notes += (
            f"The edges are Fisher z of Pearson's r between the time series of {layout.n_nodes} "
            "regions.",
        )
    fisher_z = timeseries or first.fisher_z or options.fisher_z
    return Connectomes(values, layout, notes=notes, fisher_z=fisher_z)
