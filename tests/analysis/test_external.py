"""`apply` with a fitted model."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import stats
from sklearn import metrics

import cpmkit
from cpmkit import InputError, simulate
from cpmkit.analysis.findings import TABLES
from cpmkit.io.viewers import write_viewer_files

QUICK = {"n_permutations": 0, "audit": False, "cv": 2, "n_repeats": 1}
COVARIATES = ["motion", "site"]


@cache
def study(binary=False, adjusted=False, **options):
    old = simulate.cohort(150, 20, true_r2=0.5, confound_r2=0.15, n_sites=3, binary=binary)
    covariates = old.phenotypes[COVARIATES] if adjusted else None
    trained = cpmkit.analyze(old.connectomes, old.target, covariates, **QUICK, **options)
    return trained, old, old.population.draw(90, random_state=1)


def row(result, model, metric, network="both"):
    return result.scores.set_index(["model", "network", "metric"]).loc[model, network, metric]


def predicted(result, model):
    table = result.predictions
    return table.loc[
        (table["model"] == model) & table["network"].isin(["both", "none"]), "predicted"
    ]


def supported(result):
    return {name for name, claim in result.audit["claims"].items() if claim["supported"]}


@pytest.mark.parametrize("binary", [False, True])
def test_scores_are_those_of_the_models_own_predictions(binary):
    trained, old, new = study(binary, adjusted=True)
    result = cpmkit.apply(trained, new.connectomes, new.target, new.phenotypes[COVARIATES])
    full, alone = (
        trained.model.predict(new.connectomes, new.phenotypes, model=model)
        for model in ("full", "covariates")
    )
    np.testing.assert_array_equal(predicted(result, "full"), full)
    if binary:
        aucs = [metrics.roc_auc_score(new.target, p) for p in (alone, full)]
        gain = aucs[1] - max(aucs[0], 0.5)
    else:
        errors = [((new.target - p) ** 2).sum() for p in (alone, full, old.target.mean())]
        gain = (min(errors[0], errors[2]) - errors[1]) / errors[2]
    size = row(result, "increment", "roc_auc" if binary else "q2")
    assert size["value"] == pytest.approx(gain)
    assert np.isnan(size["p_value"])
    assert result.headline["metric"] == "partial_r"
    assert result.run["kind"] == "external"
    assert supported(result) == {"prediction", "beyond_covariates", "external_validity"}


def test_the_interval_and_the_p_value_are_near_pearsons():
    trained, _, new = study()
    target = new.target + np.random.default_rng(0).normal(0, 3, 90)
    result, shuffled = (
        cpmkit.apply(trained.model, new.connectomes, target, n_permutations=4999, null=null)
        for null in (None, "shuffle")
    )
    expected = stats.pearsonr(predicted(result, "connectome"), target, alternative="greater")
    assert shuffled.headline["p_value"] == pytest.approx(expected.pvalue, abs=0.015)
    # The default is the score test with White's variance, which allows for uneven spread.
    products = stats.zscore(predicted(result, "connectome")) * stats.zscore(target)
    robust = stats.norm.sf(products.sum() / np.linalg.norm(products))
    assert result.headline["p_value"] == pytest.approx(robust, abs=0.015)
    bounds = stats.pearsonr(predicted(result, "connectome"), target).confidence_interval()
    assert list(result.headline[["ci_low", "ci_high"]]) == pytest.approx(bounds, abs=0.05)


def test_a_prediction_in_the_wrong_direction_supports_nothing():
    trained, _, new = study()
    result = cpmkit.apply(trained, new.connectomes, -new.target, n_permutations=99)
    assert result.headline["p_value"] == 1
    assert not supported(result)


def test_covariates_that_the_model_lacks_give_a_partial_correlation():
    trained, _, new = study()
    people = new.phenotypes.assign(
        motion=new.phenotypes["motion"] > new.phenotypes["motion"].mean()
    )
    result = cpmkit.apply(trained, new.connectomes, new.target, people[COVARIATES])
    people["predicted"] = trained.model.predict(new.connectomes)
    left = [smf.ols(f"{y} ~ motion * site", people).fit().resid for y in ("predicted", "target")]
    assert result.headline["metric"] == "partial_r"
    assert result.headline["value"] == pytest.approx(np.corrcoef(*left)[0, 1])


@pytest.mark.parametrize("given", ["unseen sites", "further covariate", "strata", "no model term"])
def test_a_difference_between_new_sites_is_no_evidence(given):
    trained, _, new = study(adjusted=given != "no model term")
    rng, values = np.random.default_rng(0), []
    for seed in range(8):
        shift = rng.integers(2, size=90)
        edges = new.edges + np.outer(shift, trained.edges["selected"])
        people, strata = new.phenotypes[COVARIATES], None
        if given == "strata":
            strata = shift
        else:
            column = "scanner" if given == "further covariate" else "site"
            people = people.assign(**{column: np.where(shift, "east", "west")})
        target = 2 * shift + rng.normal(size=90)
        options = {
            "n_permutations": 39,
            "random_state": seed,
            "edge_order": "upper",
            "audit": False,
        }
        result = cpmkit.apply(trained, edges, target, people, strata=strata, **options)
        assert row(result, "connectome", "r")["value"] > 0.4
        values.append(result.headline["p_value"])
    # A null that missed the sites would give the smallest p-value every time.
    assert np.median(values) > 0.1


def test_relatives_count_once_and_must_be_declared():
    trained, _, new = study()
    rows = np.repeat(np.arange(30), 4)
    data = (trained, new.connectomes[rows], new.target[rows])
    alone = cpmkit.apply(trained, new.connectomes[:30], new.target[:30])
    grouped, ignored = cpmkit.apply(*data, groups=rows), cpmkit.apply(*data)
    assert grouped.headline["ci_low"] == pytest.approx(alone.headline["ci_low"])
    spread = [result.nulls["connectome/both/r"][1:].std() for result in (alone, grouped, ignored)]
    products = stats.zscore(predicted(alone, "connectome")) * stats.zscore(new.target[:30])
    robust = np.linalg.norm(products) / 30
    assert spread == pytest.approx([robust, robust, robust / 2], rel=0.1)
    assert "external_validity" in supported(grouped)
    assert not supported(ignored)
    family = pd.DataFrame({"family_id": np.arange(90) // 2})
    assert not supported(cpmkit.apply(trained, new.connectomes, new.target, annotations=family))


def test_subjects_from_training_withdraw_every_claim(tmp_path):
    trained, old, new = study()
    trained.save(tmp_path / "model", report=False)
    matrices = np.concatenate([new.connectomes, old.connectomes[5:7]]).astype(np.float64)
    result = cpmkit.apply(
        cpmkit.load(tmp_path / "model").model,
        matrices[:, *np.tril_indices(20, -1)],
        np.r_[new.target, old.target[5:7]],
        edge_order="lower",
    )
    assert result.audit["checks"]["leakage"]["status"] == "fail"
    assert result.subjects.query("in_training")["subject"].tolist() == [90, 91]
    assert not supported(result)


@pytest.mark.parametrize("audit", [True, False])
def test_second_scans_under_the_training_ids_are_no_new_subjects(audit):
    _, old, new = study()

    def table(cohort, first, form="sub-{:03}"):
        return pd.DataFrame(cohort.edges).rename(lambda number: form.format(first + number))

    model = cpmkit.analyze(table(old, 0), old.target, **QUICK).model
    options = {"n_permutations": 39, "audit": audit}
    for first, is_new in ((149, False), (150, True)):
        result = cpmkit.apply(model, table(new, first, "Sub_{}"), new.target, **options)
        assert result.summary().startswith("Connectivity predicted") == is_new
        assert ("external_validity" in supported(result)) == (is_new and audit)
        assert ("--new-cohort" in result.summary()) != is_new


def test_exported_masks_need_a_statement_where_their_signatures_do_not_fit(tmp_path):
    _, old, _ = study()
    own = old.connectomes + np.random.default_rng(0).normal(size=(150, 20, 20))
    write_viewer_files(cpmkit.analyze(own, old.target, asymmetric="keep", **QUICK), tmp_path)
    masks = cpmkit.io.read_masks(*sorted(tmp_path.glob("*.csv"), reverse=True))
    result = cpmkit.apply(masks, old.connectomes, old.target, n_permutations=39)
    assert masks.origin is not None
    assert "--new-cohort" in result.audit["finding"]["withheld"]


def test_the_users_word_outweighs_an_id_but_not_a_scan():
    _, old, new = study()
    first, second = (pd.DataFrame(c.edges).rename("sub-{}".format) for c in (old, new))
    model = cpmkit.analyze(first, old.target, **QUICK).model
    options = {"n_permutations": 39, "new_cohort": True}
    assert "external_validity" in supported(cpmkit.apply(model, second, new.target, **options))
    assert not supported(cpmkit.apply(model, first, old.target, **options))


def test_exported_masks_know_their_training_sample_and_others_need_a_statement(tmp_path):
    trained, old, new = study()
    write_viewer_files(trained, tmp_path)
    paths = [tmp_path / f"bioimagesuite_{sign}.csv" for sign in ("positive", "negative")]

    def holds(cohort, **stated):
        masks = cpmkit.io.read_masks(*paths)
        result = cpmkit.apply(masks, cohort.connectomes, cohort.target, n_permutations=39, **stated)
        assert result.summary().startswith("Connectivity predicted") == bool(supported(result))
        return "external_validity" in supported(result)

    assert holds(new)
    assert not holds(old)
    assert not holds(old, new_cohort=True)
    paths[0].write_text(paths[0].read_text().replace("0", "0.0"))  # no longer the exported file
    assert not holds(new)
    assert holds(new, new_cohort=True)


@pytest.mark.parametrize("adjusted", [False, True])
@pytest.mark.parametrize("binary", [False, True])
def test_another_target_is_tested_two_sided_by_correlation(binary, adjusted):
    _, old, new = study(binary)
    old_people, people = (c.phenotypes[COVARIATES] if adjusted else None for c in (old, new))
    trained = cpmkit.analyze(old.connectomes, pd.Series(old.target, name="iq"), old_people, **QUICK)
    symptoms = pd.Series(50 - 10 * new.target + np.random.default_rng(0).normal(0, 4, 90))
    result = cpmkit.apply(
        trained.model, new.connectomes, symptoms.rename("symptoms"), people, n_permutations=199
    )
    assert result.summary().startswith("The model of iq was inversely related to symptoms")
    assert result.headline["value"] < 0
    assert result.headline["p_value"] == 2 / 200
    assert set(result.scores["metric"]) <= {"r", "spearman", "partial_r"}
    assert "external_validity" not in supported(result)
    assert "Two-sided p-values" in cpmkit.report.methods_paragraph(result)


def test_the_two_sided_p_value_is_near_pearsons():
    _, old, new = study()
    trained = cpmkit.analyze(old.connectomes, pd.Series(old.target, name="iq"), **QUICK)
    target = pd.Series(np.random.default_rng(0).normal(0, 3, 90) - new.target, name="symptoms")
    result = cpmkit.apply(trained, new.connectomes, target, n_permutations=4999, null="shuffle")
    expected = stats.pearsonr(predicted(result, "connectome"), target).pvalue
    assert result.headline["p_value"] == pytest.approx(expected, abs=0.02)
    same = cpmkit.apply(trained, new.connectomes, target.rename("IQ"), n_permutations=99)
    assert same.headline["p_value"] > 0.5
    assert "q2" in set(same.scores["metric"])
    stated = cpmkit.apply(trained, new.connectomes, target, n_permutations=99, same_target=True)
    pd.testing.assert_frame_equal(stated.scores, same.scores)


def test_the_headline_takes_this_cohorts_covariates_out_of_what_the_edges_add():
    trained, _, new = study(adjusted=True)
    people = new.phenotypes.assign(fast=new.phenotypes["motion"] > new.phenotypes["motion"].mean())
    people["motion"] = people["fast"] * people["motion"].std()  # two values, which need no curve
    result = cpmkit.apply(trained, new.connectomes, new.target, people[COVARIATES], audit=False)
    people["added"] = predicted(result, "full").to_numpy() - predicted(result, "covariates").values
    left = [smf.ols(f"{y} ~ motion * site", people).fit().resid for y in ("added", "target")]
    assert result.headline["value"] == pytest.approx(np.corrcoef(*left)[0, 1])


def test_nodes_are_matched_by_label_and_counted():
    _, old, new = study()
    names = list(old.regions["name"])

    def labelled(cohort):
        return [pd.DataFrame(matrix, names, names) for matrix in cohort.connectomes]

    trained = cpmkit.analyze(labelled(old), old.target, **QUICK)
    result = cpmkit.apply(trained, [matrix.iloc[::-1, ::-1] for matrix in labelled(new)])
    expected = trained.model.predict(new.connectomes)
    np.testing.assert_array_equal(predicted(result, "connectome"), expected)
    assert result.edges["selected"].equals(trained.edges["selected"])
    with pytest.raises(InputError, match=r"19 nodes .* 20"):
        cpmkit.apply(trained, new.connectomes[:, 1:, 1:])


def test_gaps_and_unseen_sites_are_handled_and_noted():
    trained, _, new = study(adjusted=True, harmonize="site")
    matrices, people = new.connectomes.copy(), new.phenotypes[COVARIATES].copy()
    matrices[0, 3] = matrices[0, :, 3] = matrices[1] = people.loc[2, "motion"] = np.nan
    people.loc[3:9, "site"] = "elsewhere"
    expected = trained.model.predict(matrices, people)
    for options, left_out in (({}, [1, 2]), ({"missing_covariates": "impute"}, [1])):
        result = cpmkit.apply(trained, matrices, new.target, people, n_permutations=0, **options)
        assert result.excluded["subject"].tolist() == left_out
        np.testing.assert_array_equal(predicted(result, "full"), np.delete(expected, left_out))
    notes = " ".join(result.run["notes"])
    assert "7 subjects have a site that training lacked (elsewhere)" in notes
    assert "(elsewhere) were not harmonised" in notes
    assert "lack some edges" in notes


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("adjusted", [False, True])
@pytest.mark.parametrize("binary", [False, True])
def test_a_cohort_too_small_or_of_one_class_is_scored_but_not_tested(binary, adjusted):
    trained, _, new = study(binary, adjusted)
    for rows in ([0], [0, 1, 2], *[np.flatnonzero(new.target)] * binary):
        people = new.phenotypes[COVARIATES].iloc[rows].reset_index(drop=True)
        result = cpmkit.apply(trained, new.connectomes[rows], new.target[rows], people)
        assert result.scores["value"].notna().any()
        assert result.scores["p_value"].isna().all()
        assert "no p-values" in result.summary()


@pytest.mark.parametrize("scored", [False, True])
def test_the_result_saves_and_loads_whole(scored, tmp_path):
    trained, _, new = study(adjusted=True, threshold=(0.01, 0.05))
    target = new.target if scored else None
    result = cpmkit.apply(trained, new.connectomes, target, new.phenotypes[COVARIATES])
    result.save(tmp_path / "out", report=False)
    loaded = cpmkit.load(tmp_path / "out")
    for name in TABLES:
        pd.testing.assert_frame_equal(getattr(loaded, name), getattr(result, name))
    assert list(result.fold_scores) == list(trained.fold_scores)
    assert list(result.edges) == list(trained.edges)
    assert loaded.summary() == result.summary()
    assert (loaded.headline is None) != scored


def test_batches_do_not_change_the_permutations():
    trained, _, new = study(adjusted=True)
    data = (trained, new.connectomes, new.target, new.phenotypes[COVARIATES])
    whole, parts = (cpmkit.apply(*data, n_permutations=70, batch_size=size) for size in (None, 9))
    pd.testing.assert_frame_equal(whole.nulls, parts.nulls)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"threshold": 0.05}, "concerns training"),
        ({"n_permutation": 5}, "Did you mean 'n_permutations'"),
        ({"covariates": None}, "Pass motion, site"),
        ({"positive_class": 0}, "predicts the class 1"),
        ({"target": np.arange(90) % 3}, "knows the classes"),
        ({"model": "a/folder"}, "cpmkit.load"),
    ],
)
def test_bad_input_is_refused(change, message):
    trained, _, new = study(binary=True, adjusted=True)
    arguments = {"model": trained, "target": new.target, "covariates": new.phenotypes[COVARIATES]}
    with pytest.raises(InputError, match=message):
        cpmkit.apply(connectomes=new.connectomes, **arguments | change)
