import numpy as np
import pandas as pd
import pytest
from scipy import stats

import cpmkit
from cpmkit.data.atlas import Atlas
from cpmkit.inference.enrichment import PREFIX, NetworkPairs

NODES = np.array(list("bbbbbbaaaaaacccc"))
FIRST, SECOND = np.triu_indices(len(NODES), 1)
PAIR = np.array(["".join(sorted(ends)) for ends in zip(NODES[FIRST], NODES[SECOND], strict=True)])
ATLAS = pd.DataFrame({"name": [f"node {i}" for i in range(len(NODES))], "network": NODES})
SPLITS = [(np.flatnonzero(np.arange(60) % 3 != k), np.arange(k, 60, 3)) for k in range(3)]
rng = np.random.default_rng(0)
TARGET = rng.normal(size=60)
EDGES = rng.normal(size=(60, len(PAIR))) - 0.5 * np.outer(TARGET, PAIR == "ac")


def run(atlas=ATLAS, **options):
    settings = {"edge_order": "upper", "cv": SPLITS, "n_permutations": 99, "audit": False}
    return cpmkit.analyze(EDGES, TARGET, atlas=atlas, **settings | options)


def test_the_planted_pair_alone_is_found_and_the_counts_are_scipys():
    table = run(threshold=0.05).diagnostics["enrichment"]
    screens = [stats.pearsonr(EDGES[train], TARGET[train, None]) for train, _ in SPLITS]
    assert len(table) == 12
    for row in table.itertuples():
        inside, sign = np.equal(PAIR, row.network_a + row.network_b), 1 - 2 * (row.sign < "p")
        counts = [(inside & (p < 0.05) & (sign * r > 0)).sum() for r, p in screens]
        assert row.n_edges == pytest.approx(np.mean(counts))
        if not inside[PAIR == "ac"].any():  # a real effect widens the wild bootstrap's draws
            assert row.null_mean == pytest.approx(0.025 * inside.sum(), rel=0.6)
    found = table.query("p_fwer <= 0.05")[["sign", "network_a", "network_b"]]
    assert found.to_numpy().tolist() == [["negative", "a", "c"]]


def test_of_exchangeable_runs_one_in_twenty_finds_a_pair():
    pairs = NetworkPairs(np.arange(3), np.array([["a", "a"], ["a", "b"], ["b", "b"]]))
    counts = np.random.default_rng(1).gamma([0.2, 1, 20] * 2, 3, (100, 6))

    def named(rows):
        return {f"{PREFIX}{index}": column for index, column in enumerate(rows.T)}

    tables = [pairs.table(named(counts[[i]]), named(np.delete(counts, i, 0))) for i in range(100)]
    assert sum(table["p_fwer"].min() <= 0.05 for table in tables) == 5


def test_networks_change_no_other_number():
    with_networks, without = run(), run(atlas=None)
    assert "enrichment" not in without.diagnostics
    assert "enrichment" not in run(n_permutations=0).diagnostics
    pd.testing.assert_frame_equal(with_networks.nulls, without.nulls)


def test_nodes_without_a_network_are_in_no_pair():
    regions = ATLAS.assign(network=ATLAS["network"].where(NODES != "b"))
    table, whole = (run(a).diagnostics["enrichment"] for a in (Atlas("part", regions), ATLAS))
    expected = whole.query("network_a != 'b' and network_b != 'b'")
    assert list(table["n_edges"]) == list(expected["n_edges"])


def test_a_checkpoint_serves_only_its_own_networks(tmp_path):
    for atlas in (ATLAS, ATLAS, ATLAS.assign(network=NODES[::-1])):
        resumed = run(atlas, checkpoint=tmp_path, batch_size=40).diagnostics["enrichment"]
        pd.testing.assert_frame_equal(resumed, run(atlas).diagnostics["enrichment"])
