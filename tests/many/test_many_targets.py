"""Many targets in one run."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import cpmkit
from cpmkit import InputError, simulate
from cpmkit.analysis.run import Family
from cpmkit.audit.family import in_family
from cpmkit.cli import main
from cpmkit.inference.family import false_discovery, family_wise
from cpmkit.inference.nulls import null_of
from cpmkit.workflows.many import build_studies, prepare_each

QUICK = {"edge_order": "upper", "cv": 4, "n_repeats": 1, "n_permutations": 39, "n_jobs": 1}
COHORT = simulate.cohort(80, 12, true_r2=0.7, n_signal_edges=8, random_state=3)
MOTION = COHORT.phenotypes[["motion"]]


def battery():
    rng = np.random.default_rng(0)
    targets = pd.DataFrame({"real": COHORT.phenotypes["target"], "noise": rng.normal(size=80)})
    targets["noise"] = targets["noise"].mask(rng.random(80) < 0.2)
    return targets.assign(flat=1.0, **{"<b>/../dx": np.where(rng.random(80) < 0.4, "a", "b")})


@pytest.fixture(scope="module")
def many():
    return cpmkit.analyze_many(COHORT.edges, battery(), MOTION, **QUICK)


def prepared(targets, groups=None, **options):
    settings = cpmkit.Options(**QUICK | options, audit=False)
    edges = cpmkit.data.connectomes.as_connectomes(COHORT.edges, settings)
    studies = build_studies(edges, pd.DataFrame(targets), (MOTION, groups, None, None), settings)
    return {name: (studies.usable[name][0], own()) for name, own in prepare_each(studies).items()}


@pytest.mark.parametrize("seed", range(5))
def test_the_corrections_match_slow_ones(seed):
    rng = np.random.default_rng(seed)
    statistics = rng.normal(size=(200, 6)) * rng.uniform(0.1, 9, 6) + rng.normal(size=(200, 1))
    statistics[0] += rng.uniform(0, 3, 6) * statistics.std(axis=0)
    z, left, expected, floor = stats.zscore(statistics), list(range(6)), np.empty(6), 0
    while left:
        best = max(left, key=lambda target: z[0, target])
        expected[best] = floor = max(floor, np.mean([max(row[left]) >= z[0, best] for row in z]))
        left.remove(best)
    np.testing.assert_allclose(family_wise(statistics), expected)
    p_values = rng.random(9) ** 2
    np.testing.assert_allclose(false_discovery(p_values), stats.false_discovery_control(p_values))


def test_sixty_targets_can_reach_the_smallest_p():
    statistics = np.random.default_rng(0).normal(size=(1001, 60))
    statistics[0, 0], statistics[:, 1], statistics[5, 2] = 6, 0, np.nan
    assert family_wise(statistics)[0] == 1 / 1001


def test_without_gaps_or_classes_a_target_gets_the_numbers_of_its_own_run():
    targets = battery()[["real"]].assign(other=np.random.default_rng(1).normal(size=80))
    options = QUICK | {"audit": False, "threshold": [0.05, 0.01]}
    together = cpmkit.analyze_many(COHORT.edges, targets, MOTION, **options)["other"]
    alone = cpmkit.analyze(COHORT.edges, targets["other"], MOTION, **options)
    for name in ("scores", "predictions", "nulls", "edges"):
        pd.testing.assert_frame_equal(getattr(together, name), getattr(alone, name))


def test_the_table_has_every_target_and_a_bad_one_costs_the_others_nothing(many):
    table = many.table.set_index("target")
    assert list(table.index) == list(battery())
    assert list(table["n"]) == [80, battery()["noise"].count(), 0, 80]
    assert list(many) == ["real", "noise", "<b>/../dx"]
    assert "nothing to predict" in many.failed["flat"]
    assert "flat" not in many
    assert table.loc["real", "p_fwer"] <= 0.05
    assert (table["p_fwer"] >= table["p_value"]).sum() == 3
    assert many["real"].audit["claims"]["beyond_covariates"]["supported"]
    assert "corrected for 3 targets p = " in many["real"].summary()
    edges = [many[name].edges["r"] for name in ("real", "noise")]
    assert many.likeness["r"][0] == pytest.approx(stats.pearsonr(*edges)[0], abs=1e-5)


def test_a_subject_has_one_fold_for_all_targets(many):
    folds = pd.concat(result.predictions for result in many.values())
    assert folds.groupby(["subject", "repeat"])["fold"].nunique().max() == 1


def test_a_target_may_lack_a_whole_fold():
    targets = battery()[["real"]].assign(late=lambda t: t["real"].where(t.index >= 20))
    splits = [(np.setdiff1d(range(80), test), test) for test in np.arange(80).reshape(4, 20)]
    study, ready = prepared(targets, cv=splits)["late"]
    assert [set(study.rows[fold.test]) for fold in ready.splits.folds] == [
        set(test) for _, test in splits[1:]
    ]


@pytest.mark.parametrize("groups", [None, np.arange(80) // 2])
def test_the_folds_share_out_the_rare_class_of_every_target(groups):
    rng = np.random.default_rng(0)
    targets = {f"t{k}": (rng.permutation(80) < 8).astype(int) for k in range(10)}
    for study, ready in prepared(targets, groups, n_repeats=2).values():
        assert min(study.target[fold.test].sum() for fold in ready.splits.folds) >= 1


def drawn_likeness(targets):
    """How each draw of two targets correlates, apart from what the covariates fix."""
    draws = []
    for study, ready in prepared(targets).values():
        drawn = null_of(ready.sample, study.target, ready.method.options).draw(0, 128)
        draws.append(pd.DataFrame((drawn - drawn.mean(axis=0)).T, study.rows))
    return draws[0].corrwith(draws[1])


def test_draws_correlate_as_the_targets_do_whatever_their_gaps():
    rng = np.random.default_rng(0)
    targets = pd.DataFrame(rng.normal(size=(80, 1)) + 0.2 * rng.normal(size=(80, 2)))
    # A refitted model does as well on a draw's negative, so the sign is free.
    assert drawn_likeness(targets.mask(rng.random((80, 2)) < 0.1)).abs().mean() > 0.6


def test_draws_of_unrelated_classes_stay_unrelated():
    a, b = np.arange(80) % 2, np.arange(80) // 2 % 2
    assert abs(drawn_likeness({"a": a, "b": b}).mean()) < 0.05


def test_the_transfer_matrix_is_each_targets_own_transfer():
    targets = battery()[["real"]].assign(twin=lambda t: t["real"] + COHORT.edges[:, 0])
    options = QUICK | {"audit": False}
    many = cpmkit.analyze_many(COHORT.edges, targets, also_predict=targets, **options)
    assert many.transfer[["target", "measure"]].to_numpy().tolist() == [
        ["real", "twin"],
        ["twin", "real"],
    ]
    alone = cpmkit.analyze(COHORT.edges, targets["real"], also_predict=targets["twin"], **options)
    pd.testing.assert_frame_equal(many["real"].transfer, alone.transfer)
    assert "Trained on one" in cpmkit.report.many.render_overview(many, {})


def test_claims_fall_with_the_corrected_p(many):
    lost = cpmkit.Result(**vars(in_family(many["real"], Family(60, 0.3, 0.1))))
    assert not any(claim["supported"] for claim in lost.audit["claims"].values())
    for text in (lost.summary(), cpmkit.report.results_paragraph(lost)):
        assert "Corrected for the 60 targets that were tested, p = 0.300" in " ".join(text.split())
        assert "Connectivity predicted" not in text


def test_an_interrupted_run_resumes(many, tmp_path):
    def interrupt(stage, *_):
        if stage.startswith("noise"):
            raise KeyboardInterrupt

    arguments, stages = (COHORT.edges, battery(), MOTION), []
    with pytest.raises(KeyboardInterrupt):
        cpmkit.analyze_many(*arguments, checkpoint=tmp_path, progress=interrupt, **QUICK)
    again = cpmkit.analyze_many(
        *arguments, checkpoint=tmp_path, progress=lambda stage, *_: stages.append(stage), **QUICK
    )
    assert "real (1 of 3): Permutations (resumed after 39)" in stages
    pd.testing.assert_frame_equal(again.table, many.table)


def test_it_saves_and_loads(many, tmp_path):
    many.save(tmp_path / "out", report=False)
    loaded = cpmkit.load(tmp_path / "out")
    pd.testing.assert_frame_equal(loaded.table, many.table)
    assert loaded.summary() == many.summary()
    assert loaded["real"].record.family == many["real"].record.family
    assert cpmkit.load(tmp_path / "out/targets/04-_b_dx").audit == many["<b>/../dx"].audit
    (tmp_path / "out/targets/02-noise/scores.tsv").unlink()
    with pytest.raises(InputError, match="changed or damaged"):
        cpmkit.load(tmp_path / "out")


def test_bad_input_that_all_targets_share_stops_the_run():
    with pytest.raises(InputError, match=r"None of the targets.*rows in the covariates"):
        cpmkit.analyze_many(COHORT.edges, battery(), np.zeros(5), **QUICK)
    with pytest.raises(InputError, match="No target has the class 'c'"):
        cpmkit.analyze_many(COHORT.edges, battery(), positive_class="c", **QUICK)


def test_the_commands_take_a_pattern_and_go_past_a_damaged_column(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    np.save("edges.npy", COHORT.edges)
    people = battery().rename(columns={"real": "s_real"}).join(MOTION.add_prefix("s_"))
    people["s_coded"] = people["s_real"].where(people.index != 7, -9999)
    people.assign(**{"a,b": people["s_real"]}).to_csv("people.csv", index=False)
    study = ["edges.npy", "--phenotypes", "people.csv", "--covariates", "s_motion", "--no-audit"]
    study += ["--cv", "3", "--n-repeats", "1", "--n-permutations", "19", "--target"]
    assert main(["check", *study, "a,b"]) == 0
    assert "a,b: regression" in capsys.readouterr().out
    assert main(["check", *study, "s_real,nois"]) == 2
    assert main(["check", *study, "S_*"]) == 0
    assert "s_coded: cannot be analysed" in capsys.readouterr().out
    assert main(["run", *study, "s_*,<b>/../dx", "--out", "out", "--no-report"]) == 0
    assert "-9999" in json.loads((tmp_path / "out/run.json").read_bytes())["failed"]["s_coded"]
    assert main(["export", "out"]) == 2
    monkeypatch.setattr(cpmkit.report, "write_report", lambda _, path: path.write_text("page"))
    assert main(["report", "out/targets/01-s_real"]) == main(["report", "out"]) == 0
    page = (tmp_path / "out/report.html").read_text(encoding="utf-8")
    links = re.findall(r'<a href="([^"]+)"', page)
    assert [(tmp_path / "out" / link).is_file() for link in links] == [True, True]
    assert "&lt;b&gt;/../dx" in page
    cpmkit.load("out").save("out", overwrite=True, report=False)
    assert main(["run", "--config", "out/study.toml", "--out", "again", "--no-report"]) == 0
    pd.testing.assert_frame_equal(cpmkit.load("again").table, cpmkit.load("out").table)


def test_a_folder_saved_in_format_2_opens():
    folder = Path(__file__).parents[1] / "formats/v2/many"
    many, written = cpmkit.load(folder), pd.read_csv(folder / "targets.tsv", sep="\t")
    np.testing.assert_allclose(many.table["p_fwer"], written["p_fwer"])
    assert list(many.failed) == ["flat"]
    assert "corrected for 2 targets" in cpmkit.report.methods_paragraph(many["motion"])
