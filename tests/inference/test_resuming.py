"""A batch is taken from disk or from a worker only if this analysis would compute the same."""

import threading
from functools import partial, wraps

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import cpmkit
from cpmkit.inference import cluster
from cpmkit.inference.batches import NO_CHECKPOINT

COHORT = cpmkit.simulate.cohort(40, 6, true_r2=0.5)
OPTIONS = {"cv": 2, "n_repeats": 1, "n_permutations": 12, "batch_size": 4, "threshold": 0.3}
SETTINGS = {"power": 1}


def nulls(stages=None, **more):
    if stages is not None:
        more["progress"] = lambda stage, *_: stages.append(stage)
    options = {"edge_order": "upper", "audit": False} | OPTIONS | more
    return cpmkit.analyze(COHORT.edges, COHORT.target, **options).nulls


def resumed_after(**options):
    stages = []
    nulls(stages, **options)
    return next((int(s.split()[-1][:-1]) for s in stages if "resumed" in s), 0)


def powered(values, axis=None):
    return np.sum(values ** SETTINGS["power"], axis=axis)


def squared(values):
    return values ** SETTINGS["power"]


@wraps(np.sum)
def disguised(values, axis=None):
    return powered(values, axis)


@pytest.mark.parametrize(
    "option",
    [
        {"aggregate": powered},
        {"aggregate": partial(powered)},
        {"aggregate": disguised},
        {"aggregate": lambda values, axis=None: powered(values, axis)},
        {"model": make_pipeline(FunctionTransformer(squared), Ridge())},
    ],
    ids=["function", "partial", "wrapper", "lambda", "in a pipeline"],
)
def test_the_null_of_a_function_that_changed_is_not_resumed(option, tmp_path, monkeypatch):
    stages = []
    before = nulls(stages, **option, checkpoint=tmp_path)
    assert NO_CHECKPOINT in stages
    monkeypatch.setitem(SETTINGS, "power", 2)
    after = nulls(**option, checkpoint=tmp_path)
    assert not after[1:].equals(before[1:])
    pd.testing.assert_frame_equal(after, nulls(**option))


@pytest.mark.parametrize(
    ("option", "same", "other"),
    [
        ("aggregate", partial(np.quantile, q=0.2), partial(np.quantile, q=0.8)),
        ("statistic", stats.kendalltau, stats.pearsonr),
        ("model", Ridge(1), Ridge(100)),
    ],
)
def test_a_library_function_is_resumed_if_it_is_the_same(option, same, other, tmp_path):
    def resumed(value):
        return resumed_after(**{option: value}, n_permutations=4, checkpoint=tmp_path)

    assert [resumed(same), resumed(other), resumed(same)] == [0, 0, 4]


def test_batches_of_other_source_code_are_not_resumed(tmp_path, monkeypatch):
    assert [resumed_after(checkpoint=tmp_path) for _ in range(2)] == [0, 12]
    monkeypatch.setattr("cpmkit.inference.software.SOURCES", "pulled")
    assert resumed_after(checkpoint=tmp_path) == 0


@pytest.mark.parametrize(
    "damage",
    [lambda _: b"", lambda whole: whole[:-9], lambda whole: whole[:-400] + b"x" * 8 + whole[-392:]],
    ids=["empty", "cut off", "other numbers"],
)
def test_a_damaged_batch_is_run_again(damage, tmp_path):
    expected, stages = nulls(checkpoint=tmp_path), []
    path = min(tmp_path.iterdir())
    path.write_bytes(damage(path.read_bytes()))
    pd.testing.assert_frame_equal(nulls(stages, checkpoint=tmp_path), expected)
    assert "Permutations (resumed after 8)" in stages


@pytest.fixture
def client():
    distributed = pytest.importorskip("distributed")
    loopback = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
    workers = {"n_workers": 1, "threads_per_worker": 1, "processes": False}
    with (
        distributed.LocalCluster(**workers, **loopback) as local,
        distributed.Client(local) as client,
    ):
        yield client


def lose_every_worker(client):
    """Close them without handing their data on."""
    for name in list(client.cluster.workers):
        client.sync(client.cluster.workers.pop(name).close)
        del client.cluster.worker_spec[name]
    while client.nthreads():
        threading.Event().wait(0.01)


@pytest.mark.parametrize("midway", [False, True], ids=["none yet", "the last copy dies"])
def test_a_run_waits_for_a_worker_and_sends_it_the_data(client, midway):
    waits, losses = [], [True] if midway else []
    if not midway:
        lose_every_worker(client)

    def progress(stage, done, total, seconds_left):
        if stage == cluster.WAITING:
            waits.append(stage)
            client.cluster.scale(1)
        elif stage == "Permutations" and done and losses and losses.pop():
            lose_every_worker(client)

    found = nulls(client=client, progress=progress, batch_size=1, n_permutations=30)
    assert waits
    pd.testing.assert_frame_equal(found, nulls(n_permutations=30))


@pytest.mark.parametrize("joins_late", [False, True])
def test_a_worker_with_other_software_is_refused(client, joins_late, monkeypatch):
    here = cluster.software()

    def software():
        return here if threading.current_thread() is caller else here | {"numpy": "1.0"}

    caller = threading.current_thread()
    monkeypatch.setattr(cluster, "software", software)
    if joins_late:
        monkeypatch.setattr(client, "run", lambda *_: {})
    with pytest.raises(cpmkit.InputError, match=r"worker has numpy 1\.0"):
        nulls(client=client)


def test_workers_that_keep_losing_the_data_end_the_run(client, monkeypatch):
    scatter = client.scatter

    def lost(*arguments, **how):
        futures = scatter(*arguments, **how)
        client.cancel(futures)
        return futures

    monkeypatch.setattr(client, "scatter", lost)
    with pytest.raises(cpmkit.InputError, match="keep dying"):
        nulls(client=client)
