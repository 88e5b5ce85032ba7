"""Signatures know a training subject in any form, and never a stranger."""

import numpy as np
import pytest

from cpmkit import simulate
from cpmkit.analysis.model_signatures import Signatures
from cpmkit.kernels.design import no_covariates
from cpmkit.kernels.sample import Sample
from cpmkit.targets import Continuous


def recognised(training, new):
    def sample(values):
        return Sample(values, np.arange(len(values)), no_covariates(len(values)), Continuous())

    mean, rows = np.nanmean(training, axis=0), np.arange(len(training))
    return Signatures.of(sample(training), mean, rows).recognise(sample(new))


@pytest.mark.parametrize(
    "change",
    [lambda x: x.astype(np.float32), lambda x: x.round(5), np.arctanh, lambda x: 100 * x + 1],
    ids=["single precision", "text", "Fisher z", "unit"],
)
def test_a_subject_is_known_in_another_form(change):
    edges = np.tanh(simulate.cohort(200, 40).edges.astype(float))
    edges[:20, :100] = np.nan
    assert recognised(edges[:100], change(edges)).tolist() == [True] * 100 + [False] * 100


@pytest.mark.parametrize("kind", ["few", "counts", "binary", "one factor", "ratings", "zeros"])
def test_strangers_are_never_known(kind):
    rng = np.random.default_rng(0)
    edges, tell_apart = {
        "few": (rng.normal(size=(2000, 4)), True),
        "counts": (simulate.cohort(2000, 30, counts=True).edges, True),
        "binary": ((rng.random((2000, 800)) < 0.4).astype(float), True),
        "one factor": (np.outer(rng.normal(size=2000), rng.normal(size=800)), True),
        "ratings": (rng.integers(5, size=(2000, 6)).astype(float), False),
        "zeros": ((rng.random((2000, 800)) < 0.002).astype(float), False),
    }[kind]
    known = recognised(edges[:1000], edges)
    assert not known[1000:].any()
    assert known[:1000].all() == tell_apart
