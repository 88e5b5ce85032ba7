"""Whether new connectomes look like the training ones, which no label can vouch for.

Brains share a pattern of strong and weak edges. Columns in another order lose it.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from cpmkit.data.alignment import matching_columns
from cpmkit.data.layout import Layout
from cpmkit.errors import InputError
from cpmkit.kernels.sample import Sample
from cpmkit.methods.cpm.strengths import Networks

MOST_SUBJECTS = 100
FEWEST_EDGES = 45
# Order is judged only where the two means, given their noise, should correlate this strongly.
CLEAR_PATTERN = 0.6
SCALE_FACTOR = 2.0


def compare_with_training(
    sample: Sample, layout: Layout, training: Networks, n_trained: int, from_table: bool
) -> Iterator[str]:
    """Notes on a sample in the model's layout. Refuses one whose edge order is plainly wrong."""
    values = sample.values[sample.rows[:: -(-sample.n_subjects // MOST_SUBJECTS)]]
    known = ~np.isnan(values)
    counts = known.sum(axis=0)
    mean = np.sum(values, axis=0, where=known, dtype=np.float64) / np.maximum(counts, 1)
    usable = (counts > 0) & (training.sd > 0)
    if usable.sum() < FEWEST_EDGES:
        return
    mean[counts == 0] = mean[usable].mean()
    noise = np.mean(training.sd[usable] ** 2)
    total = training.mean[usable].var()

    scale = np.sqrt(np.nanvar(values[:, usable], dtype=np.float64) / (total + noise))
    if not 1 / SCALE_FACTOR < scale < SCALE_FACTOR:
        yield (
            f"The new edges spread {scale:.2g} times as widely as the training edges. If their "
            "unit differs, the predicted values are off; check how both were computed."
        )

    pattern = max(total - noise / n_trained, 0)
    expected = pattern / np.sqrt(max(total, 1e-300) * (pattern + noise / len(values)))
    if expected < CLEAR_PATTERN:
        return
    likeness = _correlation(mean[usable], training.mean[usable])
    if likeness > expected / 2:
        return
    if from_table and layout.order in ("upper", "lower"):
        upper, lower = (replace(layout, order=order) for order in ("upper", "lower"))
        for columns in (
            matching_columns(a, b, "", "") for a, b in ((upper, lower), (lower, upper))
        ):
            other = _correlation(mean[columns][usable], training.mean[usable])
            if other > 0.8 * expected:
                raise InputError(
                    f"The new mean connectome follows the training mean by r = {likeness:.2f}, but "
                    f"by r = {other:.2f} with upper and lower edge order exchanged. So edge_order "
                    "is wrong for the new table, or was in training. Give the other edge_order."
                )
    yield (
        f"The new mean connectome follows the training mean by only r = {likeness:.2f}, where "
        f"{expected:.2f} was expected. Check that the atlas and the nodes' order are the same."
    )


def _correlation(first: np.ndarray, second: np.ndarray) -> float:
    return float(np.corrcoef(first, second)[0, 1]) if np.ptp(first) else 0.0
