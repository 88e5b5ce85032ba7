"""The edges that there are to show, and the explorer's filters as options of the figures."""

from collections.abc import Callable
from numbers import Integral, Real
from typing import Literal, TypedDict

import numpy as np
import pandas as pd

from cpmkit.analysis.wording import ALPHA, count, percent
from cpmkit.errors import InputError

CORE = 50  # the lines of one sign that the eye can still follow
SIZES = {"haufe": "Haufe pattern", "weight": "weight"}
TESTS = {"edge": ("p_fwer", "family-wise p"), "subnetwork": ("p_subnetwork", "subnetwork p")}


class EdgeFilters(TypedDict, total=False):
    """Which edges a brain or a circle shows. The filters act in this order."""

    min_frequency: float  # the share of the folds that selected the edge
    significant: Literal["edge", "subnetwork"] | None  # the test whose p must be at most 0.05
    min_degree: int  # of either node, among the edges that are left
    max_edges: int | None  # the strongest; None for all


def size_column(edges: pd.DataFrame) -> str | None:
    """What signs and ranks the edges of a model that weighs them without selecting any."""
    if edges["selected"].any() or "weight" not in edges or not edges["weight"].any():
        return None
    return "haufe" if edges["haufe"].notna().any() else "weight"


def ranked_edges(edges: pd.DataFrame) -> tuple[pd.DataFrame, str]:
    """The model's edges and any that pass the family-wise test, strongest first; and by what.

    They gain a `sign`, which is 0 outside the model, and the `frequency` of their selection.
    """
    size = size_column(edges)
    sign = np.sign(edges[size].fillna(0)).astype(int) if size else edges["selected"]
    rises = sign.where(sign != 0, edges["r"]) > 0
    frequency = edges["stability_positive"].where(rises, edges["stability_negative"])
    edges = edges.assign(sign=sign, frequency=frequency)[(sign != 0) | (edges["p_fwer"] <= ALPHA)]
    if size:
        strength, rule = edges[size].abs(), f"largest |{SIZES[size]}|"
    elif edges["r"].notna().any():
        strength, rule = edges["r"].abs(), "largest |r|"
    elif edges["node_a"].notna().all():
        strength, rule = pd.Series(_degrees(edges).sum(axis=1)), "busiest nodes"
    else:
        strength, rule = edges["edge"].rsub(0), "lowest numbers"
    return edges.iloc[np.argsort(-strength.to_numpy(), kind="stable")], rule


def core_edges(edges: pd.DataFrame, rule: str, filters: EdgeFilters) -> tuple[pd.DataFrame, str]:
    """Those of one sign's `ranked_edges` that pass the filters, and the words that say so."""
    _check(filters)
    whole, conditions = count(len(edges), "edge"), []
    if share := filters.get("min_frequency"):
        edges = edges[edges["frequency"] >= share - 1e-9]
        conditions.append(f"in ≥ {percent(share)} of folds")
    if test := filters.get("significant"):
        column, name = TESTS[test]
        edges = edges[edges[column] <= ALPHA]
        conditions.append(f"{name} ≤ {ALPHA}")
    if degree := filters.get("min_degree"):
        edges = edges[_degrees(edges).max(axis=1) >= degree]
        conditions.append(f"a node of degree ≥ {degree}")
    drawn = edges.iloc[: filters.get("max_edges", CORE)]
    if len(drawn) < len(edges):
        conditions.append(rule)
    return drawn, f"{len(drawn):,} of {whole}: {', '.join(conditions)}" if conditions else whole


def _degrees(edges: pd.DataFrame) -> np.ndarray:
    """Edges × their two nodes: how many of these edges the node has."""
    ends = edges[["node_a", "node_b"]].to_numpy(int)
    return np.bincount(ends.ravel())[ends]


def _check(filters: EdgeFilters) -> None:
    allowed: dict[str, tuple[Callable[[object], bool], str]] = {
        "min_frequency": (lambda v: isinstance(v, Real) and 0 <= float(v) <= 1, "0 to 1"),
        "significant": (lambda v: v in (None, *TESTS), "'edge' or 'subnetwork'"),
        "min_degree": (lambda v: isinstance(v, Integral) and int(v) >= 0, "a whole number from 0"),
        "max_edges": (
            lambda v: v is None or (isinstance(v, Integral) and int(v) > 0),
            "a whole number from 1",
        ),
    }
    for name, value in filters.items():
        if name not in allowed:
            raise InputError(f"There is no filter {name!r}. Choose from {', '.join(allowed)}.")
        fits, expected = allowed[name]
        if not fits(value):
            raise InputError(f"{name} cannot be {value!r}. It takes {expected}.")
