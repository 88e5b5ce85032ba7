"""Several results side by side, from their tables alone."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import combinations
from typing import Self

import numpy as np
import pandas as pd

from cpmkit.analysis.findings import SIGN_CODES, Findings
from cpmkit.analysis.paired import UNPAIRED, Difference, Tested, paired_difference
from cpmkit.errors import InputError, suggest
from cpmkit.methods.metrics import Key
from cpmkit.targets import kind_named

TABLE_COLUMNS = ["a", "b", "metric", *Difference._fields]
OVERLAP_COLUMNS = ["a", "b", "network", "n_a", "n_b", "n_shared", "n_opposite", "jaccard"]


@dataclass(frozen=True, repr=False, eq=False)
class Compared:
    table: pd.DataFrame
    robustness: pd.DataFrame
    overlap: pd.DataFrame
    notes: tuple[str, ...]

    @classmethod
    def of(cls, results: Mapping[str, Findings], metric: str | None, paired: bool) -> Self:
        for name, findings in results.items():
            if findings.headline is None:
                raise InputError(f"{name} has no target, so it has no score to compare.")
        table = _differences(results, metric) if paired else pd.DataFrame(columns=TABLE_COLUMNS)
        overlap = [row for pair in combinations(results, 2) for row in _overlap(results, *pair)]
        return cls(
            table,
            pd.DataFrame([_own_score(*entry) for entry in results.items()]),
            pd.DataFrame(overlap, columns=OVERLAP_COLUMNS),
            tuple(_notes(results)),
        )


def holm(p: np.ndarray) -> np.ndarray:
    """Undefined p-values stay so, and do not count."""
    order = np.argsort(p)[: np.count_nonzero(~np.isnan(p))]
    corrected = np.full(len(p), np.nan)
    corrected[order] = np.maximum.accumulate(p[order] * np.arange(len(order), 0, -1))
    return np.minimum(corrected, 1)


def _differences(results: Mapping[str, Findings], metric: str | None) -> pd.DataFrame:
    for name, findings in results.items():
        run = findings.record
        kind = kind_named(run.task, run.classes)
        if run.is_external or kind.width > 1 or len(kind.columns(np.ones(1))) > 1:
            raise InputError(
                "A paired comparison takes cross-validated results for a number or two classes, "
                f"which {name} is not. {UNPAIRED}"
            )
    key = _common_key(results, metric)
    tested = [Tested.of(*entry) for entry in results.items()]
    rows = [
        (a.name, b.name, key.metric, *paired_difference(a, b, key))
        for a, b in combinations(tested, 2)
    ]
    table = pd.DataFrame(rows, columns=TABLE_COLUMNS)
    return table.assign(p_value=holm(table["p_value"].to_numpy()))


def _controls(findings: Findings) -> tuple[frozenset[str], str | None]:
    run = findings.record
    return frozenset(each.name for each in run.covariates), run.strata.name if run.strata else None


def _common_key(results: Mapping[str, Findings], metric: str | None) -> Key:
    """The headline, if all ask one question. Otherwise a score of the connectomes alone."""
    runs = [findings.record for findings in results.values()]
    if len({run.task for run in runs}) > 1:
        targets = ", ".join(f"{name}: {each.record.task}" for name, each in results.items())
        raise InputError(f"The results predict other targets ({targets}). {UNPAIRED}")
    tables = (findings.scores[list(Key._fields)].to_numpy() for findings in results.values())
    common = {
        key.metric: key
        for key in sorted(set.intersection(*({Key(*row) for row in table} for table in tables)))
        if key[:2] == ("connectome", "both") or key == ("increment", "both", "partial_r")
    }
    if metric is None:
        headlines = {run.headline for run in runs}
        if len(headlines) == len(set(map(_controls, results.values()))) == 1 and runs[0].headline:
            metric = runs[0].headline.metric
        else:
            metric = min(str(run.common_metric) for run in runs)
    if metric not in common:
        raise InputError(f"Not all results have the metric {metric!r}. {suggest(metric, common)}")
    return common[metric]


def _own_score(name: str, findings: Findings) -> dict[str, object]:
    headline = findings.headline
    assert headline is not None
    return {
        "result": name,
        "target": findings.record.target,
        "n": len(findings.subjects),
        "n_excluded": len(findings.excluded),
        **headline[["metric", "value", "ci_low", "ci_high", "p_value"]].to_dict(),
    }


def _overlap(results: Mapping[str, Findings], a: str, b: str) -> Iterator[tuple[object, ...]]:
    """Counts only: no test of them that ignores the data holds its level."""
    first, second = results[a].edges, results[b].edges
    named = "name_a" in first and "name_a" in second
    places = ["node_a", "node_b", *(["name_a", "name_b"] if named else [])]
    same_nodes = (
        results[a].record.n_nodes
        and results[a].record.connectomes == results[b].record.connectomes
        and len(first) == len(second)
    )
    if not (same_nodes and first["selected"].any() and second["selected"].any()):
        return
    places += ["connectome"] if "connectome" in first and "connectome" in second else []
    both = first.merge(second, on=places)
    if len(both) != len(first):
        return
    for network, sign in SIGN_CODES.items():
        in_a, in_b = both["selected_x"] == sign, both["selected_y"] == sign
        shared, opposite = (in_a & in_b).sum(), (in_a & (both["selected_y"] == -sign)).sum()
        jaccard = shared / ((in_a | in_b).sum() or np.nan)
        yield a, b, network, in_a.sum(), in_b.sum(), shared, opposite, jaccard


def _notes(results: Mapping[str, Findings]) -> Iterator[str]:
    for name, findings in results.items():
        if findings.verdicts.checks["leakage"].status == "fail":
            yield f"{name} failed its leakage check, so its score may be inflated."
    if len(set(map(_controls, results.values()))) > 1:
        yield (
            "The results control for different covariates or strata. One that controls for less "
            "may score higher through confounds alone."
        )
    if len({findings.record.n_subjects for findings in results.values()}) > 1:
        yield "The results include different subjects, so their models also learnt from others."
