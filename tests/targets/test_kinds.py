"""Several classes and censored times: against the slow reference, for leaks, and end to end."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import metrics
from statsmodels.duration.hazard_regression import PHReg
from statsmodels.duration.survfunc import SurvfuncRight

import cpmkit
from cpmkit import simulate
from cpmkit.api import analyze_many
from cpmkit.cli import main
from cpmkit.data.connectomes import as_connectomes
from cpmkit.errors import InputError
from cpmkit.estimators import CPMClassifier
from cpmkit.inference.nulls import null_of
from cpmkit.kernels.cox import concordance
from cpmkit.methods.registry import prepare
from cpmkit.options import Options
from cpmkit.report.targets.survival import kaplan_meier
from cpmkit.study.build import build_study
from cpmkit.targets import Survival
from tests.method.cases import make_folds, make_sample, score
from tests.reference import kinds
from tests.reference import prepare as reference

SAMPLE = make_sample(3, n=90)
EDGES, COVARIATES, FOLDS = SAMPLE.edges, SAMPLE.covariates, make_folds(SAMPLE)
RNG = np.random.default_rng(0)
CLASSES = np.array(["b", "c", "a"])[SAMPLE.target.argsort().argsort() // 30]
TIME = np.round(12 * np.exp(-(SAMPLE.target - 10) / 4))  # with many ties
EVENT = (RNG.random(90) < 0.7).astype(int)
TARGETS = {"multiclass": {"target": CLASSES}, "survival": {"target": TIME, "event": EVENT}}
QUICK = {"edge_order": "upper", "audit": False, "n_permutations": 0, "threshold": 0.1, "cv": FOLDS}


def analyze(kind, edges=EDGES, **given):
    return cpmkit.analyze(edges, **QUICK | TARGETS[kind] | {"covariates": COVARIATES} | given)


def predicted(result, model, network="both"):
    """Subjects × classes, or subjects × 1."""
    table = result.predictions.query("model == @model and network == @network")
    return table["predicted"].to_numpy().reshape(-1, len(EDGES)).T


@pytest.mark.parametrize("kind", TARGETS)
def test_predictions_are_those_of_the_reference(kind):
    result = analyze(kind)
    for train, test in FOLDS:
        covariates = reference.encode(COVARIATES, train, len(EDGES), ())
        data = EDGES.astype(float), *TARGETS[kind].values(), covariates, train
        for key, expected in getattr(kinds, kind)(*data, 0.1).items():
            assert_allclose(predicted(result, *key)[test].squeeze(), expected[test], atol=1e-4)


def test_scores_of_classes_are_scikit_learns():
    result = analyze("multiclass")
    fitted, names = predicted(result, "full"), np.unique(CLASSES)
    shares = result.predictions.query("model == 'covariates'")["baseline"].to_numpy()
    called = names[(fitted / shares.reshape(3, -1).T).argmax(axis=1)]
    areas = metrics.roc_auc_score(CLASSES, fitted, multi_class="ovr", average=None)
    for metric, expected in {
        "roc_auc_pooled": areas.mean(),
        "log_loss": metrics.log_loss(CLASSES, fitted),
        "accuracy": metrics.accuracy_score(CLASSES, names[fitted.argmax(axis=1)]),
        "balanced_accuracy": metrics.balanced_accuracy_score(CLASSES, called),
    }.items():
        assert score(result, metric, "full") == pytest.approx(expected)
    each = result.diagnostics["class_scores"].query("metric == 'roc_auc_pooled'")
    assert_allclose(each["value"], areas)
    counts = metrics.confusion_matrix(CLASSES, called).ravel()
    assert_array_equal(result.diagnostics["confusion"]["n"], counts)


def test_the_screen_takes_coxs_score():
    residuals = Survival().responses(np.where(EVENT, 1, -1) * (TIME[None] + 1))
    edges = EDGES[:, :5].astype(float)
    assert_allclose(residuals[0] @ edges, PHReg(TIME + 1, edges, EVENT).score(np.zeros(5)))


def test_concordance_counts_pairs_with_ties_cells_and_weights():
    rng = np.random.default_rng(1)
    risk, cells, weights = (
        rng.integers(-4, 5, 90) / 2,
        rng.integers(3, size=90),
        rng.random((4, 90)),
    )
    target = np.where(EVENT, 1, -1) * (TIME[None] + 1)
    [[found]] = concordance(risk[None, None], target, [cells], weights)
    assert_allclose(found, [kinds.concordance(risk, TIME, EVENT, cells, own) for own in weights])


def test_kaplan_meier_is_statsmodels():
    expected, (times, shares) = SurvfuncRight(TIME + 1, EVENT), kaplan_meier(TIME + 1, EVENT)
    assert_allclose(shares[np.isin(times, expected.surv_times)], expected.surv_prob)


@pytest.mark.parametrize("kind", TARGETS)
@pytest.mark.parametrize(
    "options", [{}, {"threshold": [0.01, 0.2], "inner_cv": 3}, {"model": "ridge"}], ids=str
)
def test_nothing_held_out_reaches_a_fold(kind, options):
    probe, *others = FOLDS[0][1]
    edges, covariates = EDGES.copy(), COVARIATES.copy()
    edges[others] = edges[others[::-1]] * 1.5 + 1
    covariates.loc[others, "age"] += 100
    changed = {name: values.copy() for name, values in TARGETS[kind].items()}
    for values in changed.values():
        values[others] = values[probe]
    before = analyze(kind, **options)
    after = analyze(kind, edges, covariates=covariates, keep_damaged="all", **changed, **options)
    for model in ("connectome", "full"):
        assert_allclose(*(predicted(each, model)[probe] for each in (before, after)), atol=1e-5)
        assert not np.allclose(predicted(before, model), predicted(after, model))


@pytest.mark.parametrize("kind", TARGETS)
def test_permutations_do_not_depend_on_the_batch(kind):
    together, apart = (analyze(kind, n_permutations=6, batch_size=size).nulls for size in (6, 2))
    pd.testing.assert_frame_equal(together, apart, rtol=1e-9)


def test_edges_are_corrected_over_the_classes():
    result = analyze("multiclass", n_permutations=19, covariates=None)
    r = [np.corrcoef(name == CLASSES, EDGES.T)[0, 1:] for name in "abc"]
    assert_allclose(result.of_class("b").edges["r"], r[1], atol=1e-5)
    peaks = result.nulls["max_abs_r"].to_numpy()
    assert peaks[0] == pytest.approx(np.abs(r).max(), abs=1e-5)
    beaten = (peaks[1:, None] >= np.abs(np.ravel(r))).sum(axis=0)
    assert_allclose(result.edges["p_fwer"], (beaten + 1) / 20)


def test_the_null_keeps_the_link_of_events_and_of_censoring_with_covariates():
    rng = np.random.default_rng(2)
    covariates = rng.standard_normal((300, 2))
    onset, end = rng.exponential(np.exp(-covariates)).T
    time, event = np.minimum(onset, end), onset < end
    options = Options()
    data = as_connectomes(rng.standard_normal((300, 5)), options)
    study = build_study(data, time, covariates, None, None, None, options, event=event)
    sample, method = prepare(study, options)
    drawn = null_of(sample, study.target, method.options).draw(0, 8)
    assert (drawn != study.target).mean() > 0.9
    for sign in (1, -1):
        fits = [kinds.cox(covariates, abs(y), 1 * (sign * y > 0)) for y in (study.target, *drawn)]
        assert_allclose(np.mean(fits[1:], axis=0), fits[0], atol=0.15)


@pytest.mark.parametrize("flag", ["--n-classes=3", "--survival"])
def test_from_simulation_to_a_new_cohort(flag, tmp_path):
    def run(*words):
        assert not main([str(word) for word in words])

    design = ["--n-subjects=120", "--n-nodes=10", "--true-r2=0.6", "--confound-r2=0.1", flag]
    run("simulate", "--out", tmp_path / "data", *design)
    out, quick = tmp_path / "out", ["--n-permutations=19", "--cv=3", "--n-repeats=1"]
    run("run", "--config", tmp_path / "data" / "study.toml", "--out", out, *quick)
    result = cpmkit.load(out)
    assert result.headline["p_value"] == 0.05
    page = (out / "report.html").read_text(encoding="utf-8")
    assert ("Kaplan–Meier" if flag == "--survival" else "“class-3” against the rest") in page

    kind = {"survival": True} if flag == "--survival" else {"n_classes": 3}
    population = simulate.cohort(120, 10, true_r2=0.6, confound_r2=0.1, **kind).population
    new = population.draw(120, random_state=1)
    people = new.phenotypes
    columns = {"covariates": people[["motion"]], "event": people.get("event")}
    applied = cpmkit.apply(result, new.edges, people["target"], **columns, n_permutations=19)
    assert applied.audit["claims"]["external_validity"]["supported"]
    own = applied.predictions.query("model == 'full' and network == 'both'")["predicted"]
    assert_allclose(result.model.predict(new.edges, people[["motion"]]).T.ravel(), own)


def test_the_classifier_predicts_as_a_fold_does():
    train, test = FOLDS[0]
    fitted = CPMClassifier(threshold=0.1).fit(EDGES[train], CLASSES[train])
    expected = predicted(analyze("multiclass", covariates=None), "connectome")[test]
    assert_allclose(fitted.predict_proba(EDGES[test]), expected, atol=1e-6)


def test_an_event_column_in_other_codes():
    expected = analyze("survival").scores
    for event, options in ((np.where(EVENT, "Yes", "no"), {}), (EVENT + 1, {"positive_class": 2})):
        pd.testing.assert_frame_equal(analyze("survival", event=event, **options).scores, expected)


@pytest.mark.parametrize(
    ("kind", "given", "message"),
    [
        ("multiclass", {"target": ["d", "d", *CLASSES[2:]]}, "of the class 'd'"),
        ("multiclass", {"target": [f"s{k}" for k in range(90)]}, "90 classes"),
        ("multiclass", {"target": np.arange(90) % 3}, "target_type='multiclass'"),
        ("multiclass", {"positive_class": "a"}, "against the rest"),
        ("multiclass", {"model": "forest"}, "cannot be fitted with"),
        ("survival", {"shrink": True}, "cannot be fitted with"),
        ("survival", {"event": 0 * EVENT}, "Nobody had the event"),
        ("survival", {"event": np.arange(90) == 0}, "with the event, and needs 2"),
        ("survival", {"target": TIME - 3}, "cannot be negative"),
        ("survival", {"event": np.arange(90) % 3}, "has 3 values"),
        ("survival", {"event": EVENT + 1}, "means the event"),
        ("survival", {"event": None, "target_type": "survival"}, "--event"),
        ("survival", {"target_type": "binary"}, "goes with a time"),
    ],
)
def test_bad_input(kind, given, message):
    with pytest.raises(InputError, match=message):
        analyze(kind, **given)


def test_among_many_targets():
    targets = pd.DataFrame({"group": CLASSES, "time": TIME, "score": SAMPLE.target})
    options = QUICK | {"n_permutations": 19}
    many = analyze_many(EDGES, targets, event=pd.DataFrame({"time": EVENT}), **options)
    assert many.table["metric"].tolist() == ["roc_auc", "concordance", "r"]
    alone = [analyze(kind, covariates=None).headline["value"] for kind in TARGETS]
    assert_allclose(many.table["value"][:2], alone)
    assert many.table["p_fwer"].notna().all()
