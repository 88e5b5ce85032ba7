"""Signs that some connectomes are damaged. docs/damaged-subjects.md gives the rules."""

import warnings
from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from cpmkit.study.build import Study

SAMPLED_EDGES = 1_000
REFERENCE_SUBJECTS = 128  # who define the typical connectome
BLOCK_SUBJECTS = 128
FEWEST_EDGES = 12  # that are not 0; fewer have neither a size nor a pattern to speak of
OUTLYING_Z = 5.0
# Other units lie so many times from the usual size, and so many from the nearest sound subject:
# the first factor where subjects are alike, and up to the second where they vary or are few.
UNIT_FACTORS, GAP_FACTORS, GAP_Z = (5, 25), (2, 6), 3.0
NAMED_BY_CHANCE, REFUSED_BY_CHANCE = 0.05, 1e-3  # shares of sound studies
MAD_TO_SD = 1.4826
MAD_EFFICIENCY = 0.37  # the degrees of freedom that each subject gives a median deviation


def missing_regions(study: Study) -> np.ndarray | None:
    """For each node, how many included subjects lack all of its edges in some connectome."""
    layout = study.connectomes.layout
    pairs = layout.pairs
    if pairs is None or layout.n_nodes is None:
        return None
    ends = pairs + layout.n_nodes * layout.connectome_of_edge[:, None]
    degree = np.bincount(ends.ravel())
    counts = np.zeros(layout.n_nodes, np.int64)
    for row in study.rows[study.missing_edges >= degree[0]]:
        gaps = ends[np.isnan(study.connectomes.values[row])]
        lacking = np.bincount(gaps.ravel(), minlength=len(degree)) == degree
        counts += lacking.reshape(-1, layout.n_nodes).any(axis=0)
    return counts


def outlying_subjects(study: Study) -> pd.DataFrame:
    """Subjects whose connectome is unlike the others', judged on a sample of its edges.

    Returns
    -------
    DataFrame
        `subject`, `reason`, and `damaged`: whether only a mistake can explain it.
    """
    layout = study.connectomes.layout
    kinds = [f" (in {name})" for name in layout.connectome_names] or [""]
    width = layout.n_edges // len(kinds)
    found = [
        (position, reason + kind, damaged)
        for index, kind in enumerate(kinds)
        for position, reason, damaged in _oddities(
            study.connectomes.values[:, index * width : (index + 1) * width], study.rows
        )
    ]
    table = (
        pd.DataFrame(found, columns=["subject", "reason", "damaged"])
        .astype({"subject": np.int64, "reason": str, "damaged": bool})
        .sort_values(["subject", "damaged"], ascending=[True, False], kind="stable")
        .drop_duplicates("subject", ignore_index=True)
    )
    return table.assign(subject=pd.Index(study.subjects.tolist()).take(table["subject"].to_numpy()))


def _oddities(values: np.ndarray, rows: np.ndarray) -> Iterator[tuple[int, str, bool]]:
    """A position among `rows`, what is odd there, and whether it is damage; the gravest first."""
    rng = np.random.default_rng(0)
    columns = np.sort(rng.permutation(values.shape[1])[:SAMPLED_EDGES])
    reference = values[np.ix_(np.sort(rng.permutation(rows)[:REFERENCE_SUBJECTS]), columns)]
    blocks = np.split(rows, range(BLOCK_SUBJECTS, len(rows), BLOCK_SUBJECTS))
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # NaN is no finding
        typical = np.ma.median(np.ma.masked_invalid(_standardised(reference)[0]), axis=0)
        typical = _standardised(typical.filled(np.nan)[None])[0]
        log_size, log_spread, likeness, spread = np.hstack(
            [_measures(values[np.ix_(block, columns)], typical) for block in blocks]
        )

    for position in np.flatnonzero(spread == 0).tolist():
        edges = values[rows[position]]
        value = np.nanmin(edges)
        if value == np.nanmax(edges) and _is_unlikely(value, reference, len(rows)):
            yield position, f"its edges are all {value:g}", True

    deviation, sd = _deviations(log_size)
    for position in _in_other_units(deviation, sd):
        factor = _times(deviation[position])
        yield position, f"its edges are {factor} times the usual size", True
    fence = np.fmax(OUTLYING_Z, _fence(len(rows), NAMED_BY_CHANCE))
    deviation, sd = _deviations(likeness)
    for position in np.flatnonzero(deviation < -fence * sd).tolist():
        own = likeness[position]
        usual = f"where {own - deviation[position]:.2f} is usual"
        yield position, f"its likeness to the typical connectome is r = {own:.2f}, {usual}", False
    deviation, sd = _deviations(log_spread)
    for position in np.flatnonzero(np.abs(deviation) > fence * sd).tolist():
        yield position, f"its edges spread {_times(deviation[position])} times as usual", False


def _standardised(edges: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row as z-scores, and its standard deviation, which is exactly 0 for a single value."""
    centred = edges - np.fmin.reduce(edges, axis=1, keepdims=True).astype(np.float64)
    centred -= _mean(centred)[:, None]
    spread = np.sqrt(_mean(centred**2))
    return centred / spread[:, None], spread


def _mean(edges: np.ndarray) -> np.ndarray:
    known = np.isfinite(edges)
    return np.where(known, edges, 0).sum(axis=1) / known.sum(axis=1)


def _measures(edges: np.ndarray, typical: np.ndarray) -> np.ndarray:
    """Log size, log spread, likeness and spread × subjects.

    The size is the geometric mean of the edges that are not 0, which skew hardly moves.
    """
    scores, spread = _standardised(edges)
    logs = np.log(np.abs(edges))
    measures = np.array([_mean(logs), np.log(spread), _mean(scores * typical)])
    measures[:, np.isfinite(logs).sum(axis=1) < FEWEST_EDGES] = np.nan
    return np.vstack([measures, spread])


def _is_unlikely(value: float, reference: np.ndarray, n_subjects: int) -> bool:
    """Whether chance cannot give every edge this value, as it can among a few sparse counts."""
    others = reference[np.fmin.reduce(reference, axis=1) < np.fmax.reduce(reference, axis=1)]
    shares = (((others == value) | np.isnan(others)).sum(axis=0) + 1) / (len(others) + 1)
    # Edges are not independent, so the bar is far higher than if they were.
    return bool(np.log(shares).sum() < 3 * np.log(REFUSED_BY_CHANCE / n_subjects))


def _in_other_units(deviation: np.ndarray, sd: float) -> Iterator[int]:
    """Those far from the usual log size and cut off from the rest, unlike a long tail."""
    far = np.clip(_fence(len(deviation), REFUSED_BY_CHANCE) * sd, *np.log(UNIT_FACTORS))
    gap = np.clip(GAP_Z * sd, *np.log(GAP_FACTORS))
    for side in (deviation, -deviation):
        ordered = np.sort(side[side >= 0])
        beyond = ordered[1:][(ordered[1:] > far) & (np.diff(ordered) > gap)]
        yield from np.flatnonzero(side >= beyond.min(initial=np.inf)).tolist()


def _deviations(values: np.ndarray) -> tuple[np.ndarray, float]:
    """Distances from the median, and their robust standard deviation."""
    known = values[np.isfinite(values)]
    if len(known) < max(len(values) / 2, 3):
        return np.zeros_like(values), 1.0
    # A median that is one subject's value stays in one group where half have other units.
    centre = np.quantile(known, 0.5, method="lower")
    usual = np.quantile(np.abs(known - centre), 0.5, method="lower")
    # The floor keeps rounding from making outliers where everyone was scaled alike.
    return values - centre, max(MAD_TO_SD * float(usual), 0.01)


def _fence(n_subjects: int, chance: float) -> float:
    """How many robust standard deviations one of so many exceeds by chance: many, among few."""
    return -float(stdtrit(MAD_EFFICIENCY * (n_subjects - 1), chance / (2 * n_subjects)))


def _times(log_factor: float) -> str:
    return f"{float(f'{np.exp(log_factor):.2g}'):g}"
