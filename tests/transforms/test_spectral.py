"""The logarithm and partial correlations, against SciPy, and wherever a model goes."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import logm
from sklearn.base import clone

import cpmkit
from cpmkit.data.connectomes import as_connectomes
from cpmkit.errors import InputError
from cpmkit.estimators import CPMRegressor, CPMTransformer
from cpmkit.methods.registry import prepare
from cpmkit.options import Options
from cpmkit.study.build import build_study
from cpmkit.transforms import spectral

QUICK = {"n_permutations": 0, "audit": False, "n_repeats": 1, "cv": 3, "threshold": 0.05}


def scans(seed, n=40, n_nodes=12, n_volumes=60):
    """Time series in which the target sets how strongly three regions move together."""
    rng = np.random.default_rng(seed)
    mixing = np.eye(n_nodes) + np.random.default_rng(0).normal(0, 0.3, (n_nodes, n_nodes))
    series, target = rng.standard_normal((n, n_volumes, n_nodes)) @ mixing, rng.uniform(0, 2, n)
    series[:, :, :3] += target[:, None, None] * rng.standard_normal((n, n_volumes, 1))
    return series, target


def cohort(seed, **sizes):
    series, target = scans(seed, **sizes)
    return np.array([np.corrcoef(own.T) for own in series]), target


def upper(matrices):
    return matrices[(..., *np.triu_indices(matrices.shape[-1], 1))]


def as_z(matrices):
    return np.arctanh(matrices * (1 - np.eye(matrices.shape[-1])))


def by_scipy(matrix, transform="log", shrinkage=0.3):
    shrunken = (1 - shrinkage) * matrix + shrinkage * np.eye(len(matrix))
    if transform == "log":
        return logm(shrunken)
    precision = np.linalg.inv(shrunken)
    return -precision / np.sqrt(np.outer(np.diag(precision), np.diag(precision)))


def transformed(connectomes, **given):
    options = Options(**{"transform": "log", "edge_values": "r"} | given)
    study = build_study(as_connectomes(connectomes, options), *[None] * 5, options)
    return prepare(study, options)[0].values


@pytest.mark.parametrize("transform", ["log", "partial"])
@pytest.mark.parametrize("seed", range(6))
def test_any_shape_order_and_unit_agrees_with_scipy(transform, seed):
    rng = np.random.default_rng(seed)
    shrinkage = rng.uniform(0.01, 0.9)
    # Fewer volumes than regions make a singular matrix.
    r, _ = cohort(seed, n=2, n_nodes=rng.integers(4, 40), n_volumes=rng.integers(8, 50))
    expected = np.array([by_scipy(own, transform, shrinkage) for own in r])
    options = {"transform": transform, "shrinkage": shrinkage}
    for found in (
        transformed(r, **options),
        transformed(as_z(r), edge_values="z", **options),
        transformed(r, fisher_z=True, edge_values=None, **options),
    ):
        assert_allclose(found, upper(expected), atol=1e-9)
    below = (..., *np.tril_indices(r.shape[1], -1))
    assert_allclose(
        transformed(r[below], edge_order="lower", **options), expected[below], atol=1e-9
    )


def test_single_precision_and_several_connectomes():
    rest, task = (cohort(seed, n=3)[0].astype(np.float32) for seed in (1, 2))
    found = transformed({"rest": rest, "task": task})
    expected = [[upper(by_scipy(own.astype(float))) for own in part] for part in (rest, task)]
    assert found.dtype == np.float32
    assert_allclose(found, np.hstack(expected), atol=1e-6)


@pytest.mark.parametrize("transform", ["log", "partial"])
@pytest.mark.parametrize("filler", [np.nan, 0])
def test_a_missing_region_is_left_out_of_its_subjects_matrix(transform, filler):
    r, _ = cohort(0, n=2)
    kept = np.ix_(*[np.delete(np.arange(12), [2, 7])] * 2)
    expected, given = np.full((2, 12, 12), float(filler))
    given[kept], expected[kept] = r[0][kept], by_scipy(r[0][kept], transform)
    assert_allclose(transformed([given], transform=transform)[0], upper(expected), atol=1e-9)


def test_single_gaps_stay_missing_and_disturb_the_rest_less_than_zeros_would():
    r = upper(cohort(0, n=5, n_nodes=40)[0])
    gaps = np.random.default_rng(0).random(r.shape) < 0.03
    whole, found, zeros = (
        transformed(np.where(gaps, filler, r), edge_order="upper") for filler in (r, np.nan, 0)
    )
    assert np.array_equal(np.isnan(found), gaps)
    assert np.std((found - whole)[~gaps]) < 0.6 * np.std((zeros - whole)[~gaps])


def test_matrices_that_are_not_quite_positive_definite():
    rounded = cohort(0, n=2, n_nodes=40, n_volumes=20)[0].round(2)
    assert np.linalg.eigvalsh(rounded).min() < -0.01
    assert_allclose(transformed(rounded)[0], upper(by_scipy(rounded[0])), atol=1e-9)
    assert np.isfinite(transformed(rounded, shrinkage=0.001)).all()


def counts():
    rng = np.random.default_rng(0)
    return np.floor(rng.lognormal(0, 3, (3, 435)))


@pytest.mark.parametrize(
    ("edges", "unit", "message"),
    [
        (counts(), "r", "subject 0, read as r, holds the value"),
        (counts(), "z", "holds the value"),
        (counts() / counts().max(), "r", "exactly 0"),
        (np.log1p(counts()), "z", "exactly 0"),
        (np.random.default_rng(0).uniform(-1, 1, (3, 435)), "r", "far from positive definite"),
        (upper(as_z(cohort(0)[0])), "r", "holds the value"),
        (upper(cohort(0)[0]), None, "edge_values='r' or 'z'"),
    ],
)
def test_refuses_what_is_not_known_to_be_correlations(edges, unit, message):
    with pytest.raises(InputError, match=message):
        transformed(edges, edge_order="upper", edge_values=unit)


def test_refuses_options_that_contradict_the_data_or_each_other():
    r, _ = cohort(0, n=3)
    known_z = as_connectomes(r, Options(fisher_z=True))
    for data, options, message in [
        (upper(r), {}, "edge_order"),
        (r, {"asymmetric": "keep"}, "symmetric"),
        (r, {"transform": None, "shrinkage": 0.5}, "part of transform"),
        (r, {"fisher_z": True, "edge_values": "z"}, "z already"),
        ({"rest": known_z, "task": r}, {}, "one scale"),
    ]:
        with pytest.raises(InputError, match=message):
            transformed(data, **options)


def test_an_excluded_subject_is_not_judged():
    r, _ = cohort(0, n=3)
    r[1] *= 100
    assert_allclose(transformed(r, exclude=1)[1], upper(by_scipy(r[2])), atol=1e-9)


def test_mapped_input_is_not_held_in_memory(tmp_path, monkeypatch):
    edges = np.tile(upper(cohort(0, n=10, n_nodes=40)[0]), (60, 1))
    np.save(tmp_path / "edges.npy", edges)
    options = Options(transform="log", edge_values="r", edge_order="upper", n_jobs=2)
    mapped = as_connectomes(np.load(tmp_path / "edges.npy", mmap_mode="r"), options)
    study = build_study(mapped, *[None] * 5, options)
    expected = transformed(edges[-10:], edge_order="upper")
    monkeypatch.setattr(spectral, "BLOCK_BYTES", 50_000)
    tracemalloc.start()
    values = prepare(study, options)[0].values
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < edges.nbytes / 4
    assert np.array_equal(values[-10:], expected)


@pytest.fixture(scope="module")
def fitted():
    r, target = cohort(0)
    return cpmkit.analyze(r, target, transform="log", shrinkage=0.2, edge_values="r", **QUICK)


def logs(matrices):
    return np.array([by_scipy(own, shrinkage=0.2) for own in matrices])


def test_a_saved_model_transforms_new_people(fitted, tmp_path):
    (r, target), (new, outcome) = cohort(0), cohort(1, n=20)
    by_hand = cpmkit.analyze(logs(r), target, **QUICK)
    assert_allclose(fitted.predictions["predicted"], by_hand.predictions["predicted"], atol=1e-6)
    expected = by_hand.model.predict(logs(new))
    fitted.save(tmp_path / "saved", report=False)
    model = cpmkit.load(tmp_path / "saved").model
    assert_allclose(model.predict(new), expected, atol=1e-6)
    assert_allclose(model.predict(as_z(new), edge_values="z"), expected, atol=1e-6)
    applied = cpmkit.apply(model, new, outcome, n_permutations=0)
    both = applied.predictions.query("network == 'both'")
    assert_allclose(both["predicted"], expected, atol=1e-6)
    assert "The edges were read as r, as in training (edge_values)." in applied.record.notes
    assert cpmkit.apply(model, r[:10]).subjects["in_training"].all()
    with pytest.raises(InputError, match="fitted with transform='log'"):
        cpmkit.apply(model, new, transform="partial")


def test_a_model_of_known_z_does_not_take_matrices_for_z():
    r, target = cohort(0)
    known_z = as_connectomes(r, Options(fisher_z=True))
    model = cpmkit.analyze(known_z, target, transform="partial", **QUICK).model
    with pytest.raises(InputError, match="edge_values"):
        model.predict(r)
    assert_allclose(model.predict(r, edge_values="r"), model.predict(known_z), atol=1e-8)


def test_exported_masks_bring_their_transform(fitted, tmp_path):
    cpmkit.io.write_viewer_files(fitted, tmp_path)
    masks = cpmkit.io.read_masks(*sorted(tmp_path.glob("bioimagesuite_*"), reverse=True))
    new, _ = cohort(1, n=10)
    found = cpmkit.apply(masks, new, edge_values="r").predictions["predicted"]
    expected = cpmkit.apply(tuple(masks), logs(new)).predictions["predicted"]
    assert_allclose(found, expected, atol=1e-6)


def test_the_estimators(fitted):
    (r, target), (new, _) = cohort(0), cohort(1, n=5)
    options = {"edge_transform": "log", "shrinkage": 0.2, "edge_values": "r", "threshold": 0.05}
    regressor = clone(CPMRegressor(**options)).fit(r, target)
    assert_allclose(regressor.predict(new), fitted.model.predict(new), atol=1e-6)
    assert_allclose(
        CPMTransformer(**options).fit(r, target).transform(new),
        CPMTransformer(threshold=0.05).fit(logs(r), target).transform(logs(new)),
        atol=1e-6,
    )
