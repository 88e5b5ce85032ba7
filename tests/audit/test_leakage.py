import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import GroupKFold

import cpmkit
from cpmkit import simulate
from cpmkit.audit import duplicates
from cpmkit.kernels.design import no_covariates
from cpmkit.kernels.sample import Sample
from cpmkit.targets import Continuous

STRONG = simulate.block_model(120, 200, signal=(1, 1))


def pairs_in(edges):
    sample = Sample(edges, np.arange(len(edges)), no_covariates(len(edges)), Continuous())
    return sorted(map(tuple, duplicates.find_duplicates(sample, 0)[0].tolist()))


def run(edges=STRONG.edges, **arguments):
    return cpmkit.analyze(edges, STRONG.target, n_permutations=19, n_repeats=2, **arguments)


def status(result):
    return result.audit["checks"]["leakage"]["status"]


def strangers(kind, rng):
    normal = rng.normal(size=(200, 300))
    return {
        "blocks": lambda: simulate.block_model(200, 300, n_blocks=3, loading=3).edges,
        "counts": lambda: simulate.cohort(200, 30, counts=True).edges,
        "small sites": lambda: simulate.cohort(100, 30, n_sites=20).edges,
        "one factor": lambda: rng.normal(size=(200, 1)) + 0.02 * normal,
        "two factors and no noise": lambda: normal[:, :2] @ rng.normal(size=(2, 300)),
        "three edges": lambda: rng.normal(size=(1000, 3)),
        "few binary edges": lambda: (rng.random((500, 10)) < 0.5) * 1.0,
        "sparse binary edges": lambda: (rng.random((500, 45)) < 0.05) * 1.0,
        "two wild subjects": lambda: normal + 1e4 * (np.arange(200) < 2)[:, None] * normal[::-1],
        "two shifted subjects": lambda: normal + 5 * (np.arange(200) < 2)[:, None],
        "two quiet subjects": lambda: normal * np.where(np.arange(200) < 2, 0.1, 1)[:, None],
        "shared gaps": lambda: np.where(
            np.outer(np.arange(200) < 2, np.arange(300) < 149), np.nan, normal
        ),
        "few edges with gaps": lambda: np.where(normal[:, 8:16] > 0.3, np.nan, normal[:, :8]),
        "constant": lambda: np.ones((20, 10)),
    }[kind]()


@pytest.mark.parametrize(
    "kind",
    [
        *("blocks", "counts", "small sites", "one factor", "two factors and no noise"),
        *("three edges", "few binary edges", "sparse binary edges", "two wild subjects"),
        *("two shifted subjects", "two quiet subjects", "shared gaps", "constant"),
        "few edges with gaps",
    ],
)
def test_strangers_are_not_duplicates(kind):
    assert pairs_in(strangers(kind, np.random.default_rng(0))) == []


@pytest.mark.parametrize("noise", [0, 0.01, 0.2])
@pytest.mark.parametrize("kind", ["blocks", "counts", "small sites"])
@pytest.mark.parametrize("unit", [1e-6, 1e5])
def test_copies_are_found(kind, noise, unit, monkeypatch):
    monkeypatch.setattr(duplicates, "BLOCK_ENTRIES", 5000)
    rng = np.random.default_rng(1)
    edges = strangers(kind, rng).astype(float)
    scale = noise * edges.std(axis=0) / (3 if kind == "blocks" else 1)
    edges[[70, 90]] = edges[[3, 40]] + scale * rng.normal(size=(2, edges.shape[1]))
    edges[70, :3] = np.nan
    assert pairs_in(edges * unit + 100 * unit) == [(3, 70), (40, 90)]


def test_copies_are_found_when_everyone_has_them():
    rng = np.random.default_rng(2)
    people = rng.normal(size=(20, 100))
    near = pairs_in(np.repeat(people, 3, axis=0) + 0.1 * rng.normal(size=(60, 100)))
    assert len(near) == 60 and all(a // 3 == b // 3 for a, b in near)
    assert len(pairs_in(np.repeat(people, 12, axis=0))) == 20 * 11


def test_a_duplicate_fails_and_withdraws_every_claim():
    clean = run()
    assert status(clean) == "pass" and clean.audit["claims"]["prediction"]["supported"]
    edges = STRONG.edges.copy()
    edges[77] = edges[5]
    result = run(edges)
    assert status(result) == result.audit["checks"]["claims"]["status"] == "fail"
    assert "5 and 77" in result.audit["checks"]["leakage"]["summary"]
    assert result.diagnostics["duplicates"].iloc[:, :3].to_numpy().tolist() == [[5, 77, 1]]
    assert not any(claim["supported"] for claim in result.audit["claims"].values())

    groups = np.arange(120)
    groups[77] = 5
    assert status(run(edges, groups=groups)) == "pass"
    assert status(run(edges, cv=list(GroupKFold(4).split(edges, groups=groups)))) == "warn"


@pytest.mark.parametrize("name", ["Family_ID", "rel_family_id", "twin_pair", "subject", "SUB_ID"])
def test_an_ignored_column_of_relatives_fails(name):
    result = run(annotations=pd.DataFrame({name: np.arange(120) // 2}))
    assert status(result) == "fail"
    assert name in result.audit["checks"]["leakage"]["summary"]


def test_relatives_that_stay_together_do_not_fail():
    family = pd.DataFrame({"family": np.arange(120) // 2})
    assert status(run(annotations=family, groups=np.arange(120) // 4)) == "pass"
    assert status(run(annotations=family, groups=(np.arange(120) + 1) // 4)) == "fail"
    folds = list(GroupKFold(4).split(family, groups=family["family"]))
    untestable = run(annotations=family, cv=folds)
    assert status(untestable) == "warn"
    assert not any(claim["supported"] for claim in untestable.audit["claims"].values())


def test_other_columns_are_not_relatives():
    index = np.arange(120)
    columns = {
        "family_income": index // 3,
        "twin": index % 2,
        "patient": index % 2,
        "site_id": index // 6,
        "subject": index,
        "family_id": np.where(index < 60, np.nan, index),
    }
    assert status(run(annotations=pd.DataFrame(columns))) == "pass"
