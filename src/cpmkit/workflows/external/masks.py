"""A published pair of masks on a new cohort. They give a direction, and neither slope nor scale."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from cpmkit.data.alignment import matching_columns
from cpmkit.data.connectomes import as_connectomes
from cpmkit.data.layout import Layout
from cpmkit.data.masks import both_networks, mask_signs
from cpmkit.errors import InputError
from cpmkit.kernels.edge_sets import SIGNS, EdgeSets
from cpmkit.kernels.parallel import threads
from cpmkit.kernels.sample import Sample
from cpmkit.methods.cpm.strengths import Networks
from cpmkit.methods.linear import variants_of
from cpmkit.options import Options
from cpmkit.study.build import Study, build_study
from cpmkit.study.sample import sample_of
from cpmkit.transforms import fit_transforms
from cpmkit.workflows.external.application import Application, Cohort


def apply_masks(masks: object, cohort: Cohort, given: dict[str, Any]) -> Application:
    """Predict by the positive less the negative strength, which should rise with the target."""
    if not isinstance(masks, tuple | list | np.ndarray) or len(masks) != len(SIGNS):
        raise InputError(
            "The model must be a Result, its .model, or a pair (positive mask, negative mask). "
            "Open a saved folder with cpmkit.load, and mask files with cpmkit.io.read_masks."
        )
    origin = getattr(masks, "origin", None)
    trained = origin.transform if origin and "transform" not in given else {}
    options = Options.from_mapping(trained | given)
    data = as_connectomes(cohort.connectomes, options)
    networks = _networks(masks, data.layout, options)
    study = build_study(data, *cohort.columns, options, event=cohort.event)
    if study.kind.width > 1:
        raise InputError(
            f"One pair of masks cannot tell the {study.kind.width} classes of "
            f"{study.target_name!r} apart. Keep two (--where), or merge some."
        )
    with threads(options.n_jobs):
        sample = fit_transforms(sample_of(study), None, options)
    mean = _cohort_mean(sample, networks[0] | networks[1])
    summing = Networks(EdgeSets.from_masks(networks[None]), mean, np.ones_like(mean), False, "sum")
    with threads(options.n_jobs):
        positive, negative = strengths = summing.sums(sample)[0]
    return Application(
        study,
        options,
        None,
        data.layout,
        networks[:1].astype(np.int64) - networks[1],
        variants_of(has_covariates=False),
        strengths[None],
        np.array([positive, -negative, positive - negative])[:, None],
        list(_notes(study, networks)),
        origin=origin,
        cohort=cohort,
    )


def _networks(masks: Any, layout: Layout, options: Options) -> np.ndarray:
    """Sign × edges, in the order of the connectomes."""
    reading = replace(options, fisher_z=False)
    networks = []
    for sign, mask in zip(SIGNS, masks, strict=True):
        source = f"the {sign} mask"
        if mask is None:
            networks.append(np.zeros(layout.n_edges))
            continue
        if np.ndim(mask) not in (1, 2):
            raise InputError(f"Pass {source} as nodes × nodes, or with one entry for each edge.")
        try:
            read = as_connectomes([mask], reading)
        except InputError as error:
            raise InputError(str(error).replace("subject 0", source)) from None
        columns = matching_columns(read.layout, layout, source, "the connectomes")
        values = read.values[0] if columns is None else read.values[0, columns]
        networks.append(mask_signs(values, source, layout.name_edge))
    signs = both_networks(networks[0], networks[1], layout.name_edge)
    if not signs.any():
        raise InputError("Both masks are empty, so there is nothing to apply. Pass other masks.")
    return np.array([signs > 0, signs < 0])


def _cohort_mean(sample: Sample, wanted: np.ndarray) -> np.ndarray:
    """Masks bring no training means. The cohort's own are learnt without its target."""
    values = sample.values[np.ix_(sample.rows, wanted)]
    known = ~np.isnan(values)
    mean = np.zeros(sample.n_edges)
    mean[wanted] = values.sum(axis=0, where=known, dtype=float) / np.maximum(known.sum(axis=0), 1)
    return mean


def _notes(study: Study, networks: np.ndarray) -> Iterator[str]:
    n_positive, n_negative = networks.sum(axis=1)
    yield f"The masks hold {n_positive:,} positive and {n_negative:,} negative edges."
    yield (
        "Masks have no slopes. The prediction is the positive less the negative strength, which "
        "ranks subjects but is not on the target's scale."
    )
    gaps = study.missing_subjects[networks.any(axis=0)]
    if n_lost := np.count_nonzero(gaps == len(study.rows)):
        yield f"{n_lost:,} of the masks' edges are missing in everyone, and count for nothing."
    if gaps.any():
        yield "Missing edges took their means in this cohort."
