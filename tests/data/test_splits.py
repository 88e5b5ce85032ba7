import numpy as np
import pytest
from sklearn import model_selection as sk

from cpmkit.data.connectomes import as_connectomes
from cpmkit.errors import InputError
from cpmkit.options import Options
from cpmkit.study.build import build_study
from cpmkit.study.splits import halves, make_splits

N = 60
ROWS = np.arange(N)
SCORE = np.random.default_rng(0).normal(size=N)


def splits(target=SCORE, covariates=None, groups=None, strata=None, **options):
    options = Options(**options)
    connectomes = as_connectomes(np.ones((len(target), 3)), options)
    study = build_study(connectomes, target, covariates, groups, strata, None, options)
    return make_splits(study, options)


def held_out(folds):
    return [fold.test.tolist() for fold in folds]


def imbalance(folds, codes):
    return np.ptp(
        [np.bincount(codes[f.test], minlength=codes.max() + 1) for f in folds], axis=0
    ).max()


@pytest.mark.parametrize("seed", range(20))
def test_each_repeat_tests_everyone_once_and_keeps_groups_whole(seed):
    rng = np.random.default_rng(seed)
    n, n_folds = rng.integers(50, 120), rng.integers(2, 8)
    groups = rng.integers(n // 2, size=n) if seed % 2 else np.arange(n)
    target = rng.random(n) < 0.4 if seed % 3 else rng.normal(size=n)
    strata = rng.integers(3, size=n)
    found = splits(target, None, groups, strata, cv=n_folds, n_repeats=2, shrink=True)
    assert [fold.repeat for fold in found.folds] == [0] * n_folds + [1] * n_folds
    assert sorted(np.concatenate(held_out(found.folds))) == sorted([*range(n)] * 2)
    assert held_out(found.folds[:n_folds]) != held_out(found.folds[n_folds:])
    for fold in found.folds:
        assert sorted([*fold.train, *fold.test]) == list(range(n))
        assert sorted(np.concatenate(held_out(fold.inner))) == fold.train.tolist()
        for part in (fold, *fold.inner):
            assert not set(groups[part.train]) & set(groups[part.test])


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("group_size", [1, 2])
def test_strata_and_classes_are_spread_evenly(seed, group_size):
    rng = np.random.default_rng(seed)
    strata, classes = (rng.integers(k, size=103).repeat(group_size) for k in (5, 2))
    groups = None if group_size == 1 else np.arange(103).repeat(2)
    by_strata = splits(rng.normal(size=len(strata)), None, groups, strata, n_repeats=1).folds
    assert imbalance(by_strata, strata) <= group_size**2
    by_both = splits(classes, None, groups, strata, n_repeats=1).folds
    assert imbalance(by_both, classes) <= group_size**2
    assert imbalance(by_both, strata) <= 2 * group_size


def test_regression_folds_and_inner_folds_ignore_the_target():
    first, second = (splits(target, shrink=True) for target in (SCORE, np.sort(SCORE)))
    assert held_out(first.folds) == held_out(second.folds) != held_out(splits(random_state=1).folds)
    assert not first.follow_target
    assert splits(SCORE > 0).follow_target
    for inner_cv in (3, sk.StratifiedKFold(3, shuffle=True)):
        first, second = (
            splits(target, cv=sk.KFold(3), inner_cv=inner_cv, shrink=True).folds
            for target in (SCORE > 0, ROWS % 2)
        )
        assert [held_out(f.inner) for f in first] == [held_out(f.inner) for f in second]


def test_named_schemes_leave_out_whole_units():
    assert held_out(splits(cv="loo").folds) == ROWS[:, None].tolist()
    assert held_out(splits(groups=ROWS // 2, cv="loo").folds) == ROWS.reshape(-1, 2).tolist()
    found = splits(strata=ROWS // 20, cv="strata", inner_cv="strata", shrink=True)
    assert held_out(found.folds) == ROWS.reshape(3, -1).tolist()
    assert held_out(found.folds[0].inner) == ROWS.reshape(3, -1)[1:].tolist()


def test_splitters_give_their_own_splits_in_repeats():
    splitter = sk.RepeatedKFold(n_splits=3, n_repeats=2, random_state=4)
    found = splits(cv=splitter).folds
    assert held_out(found) == [test.tolist() for _, test in splitter.split(SCORE)]
    assert [fold.repeat for fold in found] == [0, 0, 0, 1, 1, 1]
    small = splits(cv=sk.ShuffleSplit(30, test_size=3, random_state=0)).folds
    assert [fold.repeat for fold in small] == list(range(30))


def test_an_unseeded_splitter_follows_random_state():
    splitter = sk.KFold(3, shuffle=True)
    assert held_out(splits(cv=splitter).folds) == held_out(splits(cv=splitter).folds)
    assert splitter.random_state is None


@pytest.mark.parametrize(
    "cv",
    [
        [(k != ROWS % 2, k == ROWS % 2) for k in (0, 1)],
        [(list(ROWS[1 - k :: 2]), ROWS[k::2][::-1]) for k in (0, 1)],
        sk.PredefinedSplit(ROWS % 2),
    ],
)
def test_given_splits_refer_to_the_rows_as_passed_in(cv):
    found = splits(np.where(ROWS == 0, np.nan, SCORE), cv=cv)
    assert [[row + 1 for row in test] for test in held_out(found.folds)] == [
        ROWS[2::2].tolist(),
        ROWS[1::2].tolist(),
    ]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"cv": 61}, "only 60 subjects"),
        ({"groups": ROWS % 4}, "only 4 groups"),
        ({"groups": ROWS % 30, "cv": sk.KFold(3)}, "both sides"),
        ({"groups": ROWS % 30, "inner_cv": sk.KFold(3), "shrink": True}, "inner_cv has members"),
        ({"groups": ROWS % 30, "strata": ROWS // 30, "cv": "strata"}, "both sides"),
        ({"cv": "strata"}, "two strata"),
        ({"cv": [(ROWS[:40], ROWS[30:])]}, "trains on"),
        ({"cv": [(ROWS[:40], [60])]}, "from 0 to 59"),
        ({"cv": [(ROWS[:40], [-1])]}, "from 0 to 59"),
        ({"cv": [(ROWS[:40], [])]}, "empty side"),
        ({"cv": sk.StratifiedKFold()}, "cannot split"),
        ({"target": ROWS < 30, "cv": sk.KFold(2)}, "one class"),
        ({"covariates": np.random.default_rng(1).normal(size=(N, 28)), "cv": 2}, "at least 32"),
        ({"target": np.arange(20_000), "cv": "loo"}, "fewer folds"),
    ],
)
def test_bad_splits_are_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        splits(**arguments)


def test_halves_are_disjoint_and_keep_groups():
    first, second = halves(N, ROWS // 2, ROWS // 20, np.random.default_rng(0))
    assert sorted([*first, *second]) == ROWS.tolist()
    assert not set(first // 2) & set(second // 2)
    assert np.bincount(first // 20).tolist() == [10, 10, 10]
