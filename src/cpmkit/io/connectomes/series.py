"""Time series: which axis is time, which volumes count, and their correlations."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from cpmkit.data.atlas import label_numbers
from cpmkit.data.columns import is_number
from cpmkit.data.layout import check_size
from cpmkit.data.matrices import as_floats, is_undirected
from cpmkit.errors import InputError
from cpmkit.io.connectomes.files import File, entities_of
from cpmkit.io.connectomes.grids import Grid, read_grid

MIN_TIME_POINTS = 5
PROBES = 6  # files whose shapes are compared
CONFOUNDS = ("framewise_displacement", "trans_x", "rot_x", "dvars")
SAY_AXIS = (
    "Say where time runs, with time_axis (--time-axis): rows if each row is a time point, columns "
    "if each row is a region."
)


def find_time_axis(
    load: Callable[[int], Grid], sources: Sequence[Path | str], n_nodes: int | None
) -> str:
    """Where time runs: by the labels, else by the atlas's size, else by the files' shapes."""
    first = load(0)
    n_rows, n_columns = _series(first, sources[0]).shape
    by_rows, by_columns = _name_regions(first.rows), _name_regions(first.columns)
    if by_rows != by_columns:
        return "columns" if by_rows else "rows"
    if (n_rows == n_nodes) != (n_columns == n_nodes):
        return "columns" if n_rows == n_nodes else "rows"

    probed = range(0, len(sources), -(-len(sources) // PROBES))
    series = [_series(load(row), sources[row]) for row in probed]
    shapes = {own.shape for own in series}
    if len(shapes) == 1 and n_columns >= n_rows:
        shapes |= {load(row).values.shape for row in range(len(sources))}
    heights, widths = ({shape[axis] for shape in shapes} for axis in (0, -1))
    if len(heights) == 1 < len(widths):  # scans of several lengths, or a scan that lacks a region
        axis = "columns" if min(widths) > n_rows else None
    else:
        axis = "rows" if n_rows > n_columns or len(widths) == 1 < len(heights) else None
    sizes = " or ".join(" × ".join(map(str, shape)) for shape in sorted(shapes)[:3])
    if axis is None:
        raise InputError(
            f"The time series, such as {sources[0]}, are {sizes}, which could be time × regions "
            f"or regions × time. {SAY_AXIS}"
        )
    if np.median([_roughness(own if axis == "rows" else own.T) for own in series]) > 1.5:
        raise InputError(
            f"The time series, such as {sources[0]}, are {sizes}, as if the {axis} were time "
            f"points, but they change more smoothly the other way. {SAY_AXIS}"
        )
    return axis


def outlier_files(file: File) -> list[Path]:
    """XCP-D can keep interpolated volumes in a series. It flags them in a file beside it."""
    beside = file.path.parent.glob(f"sub-{file.entities.get('sub')}_*outliers.tsv")
    return [path for path in sorted(beside) if _scan_of(path) == _scan_of(file.path)]


def without_outliers(grid: Grid, file: File, flags: list[Path]) -> Grid:
    for path in flags:
        flagged = read_grid(path).values[:, 0] > 0
        if len(grid.values) == len(flagged):
            return replace(
                grid,
                values=np.where(flagged[:, None], np.nan, grid.values),
                notes=("Volumes that XCP-D's *_outliers.tsv files flag were left out.",),
            )
        if len(grid.values) != np.sum(~flagged):
            raise InputError(
                f"{file.path} has {len(grid.values)} volumes, but {path.name} lists "
                f"{len(flagged)} and keeps {np.sum(~flagged)}. Take both from one run of "
                "XCP-D, or move that file away if the series is already censored."
            )
    return grid


def correlations(grid: Grid, source: Path | str, time_axis: str) -> Grid:
    """Fisher z of Pearson's r between the regions."""
    series, labels = _series(grid, source), grid.columns
    if time_axis == "columns":
        series, labels = series.T, grid.rows
    if confounds := [label for label in labels or () if label in CONFOUNDS]:
        raise InputError(
            f"{source} holds confounds, such as {confounds[0]!r}. Pass files that hold the time "
            "series of regions alone."
        )
    if np.isinf(series).any():
        time, region = np.argwhere(np.isinf(series))[0] + 1
        raise InputError(
            f"Region {region} of {source} is infinite at time point {time}. Write n/a instead."
        )
    times = np.flatnonzero(~np.isnan(series).all(axis=1))  # the others are censored
    series = series[times]
    if len(series) < MIN_TIME_POINTS:
        raise InputError(
            f"{source} has {len(series)} time points, too few for a correlation. Leave it out."
        )
    if _is_clock(series[:, 0], times):
        series, labels = series[:, 1:], labels and labels[1:]
    check_size(n_nodes=series.shape[1])

    gaps = np.isnan(series)
    with np.errstate(invalid="ignore", divide="ignore"):
        if (gaps.any(axis=0) != gaps.all(axis=0)).any():
            r = pd.DataFrame(series).corr(min_periods=MIN_TIME_POINTS).to_numpy(copy=True)
        else:
            r = np.corrcoef(series, rowvar=False)
    constant = np.fmax.reduce(series) == np.fmin.reduce(series)
    r[constant] = r[:, constant] = np.nan
    np.fill_diagonal(r, 0)
    if len(twins := np.argwhere(np.abs(r) > 1 - 1e-12) + 1):
        raise InputError(
            f"Regions {twins[0, 0]} and {twins[0, 1]} of {source} have the same time series, so "
            "their Fisher z is infinite. Correct the parcellation, or set one of them to n/a."
        )
    note = f"The edges are Fisher z of Pearson's r between the time series of {len(r)} regions."
    notes = (*grid.notes, note)
    return Grid(np.arctanh(r), columns=labels, fisher_z=True, n_volumes=len(series), notes=notes)


def _series(grid: Grid, source: Path | str) -> np.ndarray:
    series = np.asarray(as_floats(grid.values, str(source)), np.float64)
    if series.ndim != 2:
        raise InputError(f"{source} has {series.ndim} axes. Time series are time × regions.")
    if series.shape[0] == series.shape[1] and is_undirected(series):
        raise InputError(f"{source} is a symmetric matrix, not time series. Drop timeseries.")
    return series


def _name_regions(labels: Sequence[str] | None) -> bool:
    """V1, V2, V3 or 0, 2, 4 could as well count time points. The first may be a clock's."""
    if not labels or all(map(is_number, labels[1:])):
        return False
    if re.search("roi|region|parcel|node", labels[-1], re.IGNORECASE):
        return True
    return label_numbers(labels) is None and len({re.sub(r"\d+", "", x) for x in labels[1:]}) > 1


def _roughness(series: np.ndarray) -> float:
    """Steps from row to row over steps from column to column. Below 1 for fMRI's time × regions."""
    down, across = (np.nansum(np.diff(series[:, 1:], axis=axis) ** 2) for axis in (0, 1))
    return float(down / across) if across and min(series.shape) > 4 else 1


def _is_clock(column: np.ndarray, times: np.ndarray) -> bool:
    """Whether a column rises in whole steps of one size, even across volumes that were cut out."""
    steps = np.diff(column) / np.diff(times)
    if not (steps > 0).all():
        return False
    ticks = steps / steps.min()
    return bool(np.allclose(ticks, np.round(ticks), rtol=0, atol=0.02))


def _scan_of(path: Path) -> dict[str, str]:
    keys = ("sub", "ses", "task", "acq", "ce", "rec", "dir", "run", "echo")
    return {key: value for key, value in entities_of(path).items() if key in keys}
