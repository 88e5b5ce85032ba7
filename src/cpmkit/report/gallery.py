"""Which figures a report has, and how to read each."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Unpack

from matplotlib.figure import Figure

from cpmkit.analysis.classes import by_class
from cpmkit.analysis.findings import SIGN_CODES, Findings
from cpmkit.analysis.wording import ALPHA, capital
from cpmkit.audit import headline
from cpmkit.report import lookup, plots
from cpmkit.report.drawing import BELOW_CHANCE, Exhibit, is_directed, regions
from cpmkit.report.edge_filters import EdgeFilters
from cpmkit.report.methods import selects_edges
from cpmkit.report.targets import target_view
from cpmkit.targets import METRICS

Part = Callable[[Findings], Iterator[Exhibit]]


def gallery(findings: Findings, **filters: Unpack[EdgeFilters]) -> Iterator[tuple[Exhibit, Figure]]:
    """The figures that apply to these findings, in the order of the page."""
    parts: list[Part] = [_predictions, _evidence]
    if selects_edges(findings):
        anatomy = partial(_anatomy, filters=filters)
        parts += [_per_class(_strengths), _stability, _per_class(anatomy), _robustness]
    else:
        parts.append(_pattern_stability)
    parts.append(_pattern)
    for part in parts:
        for exhibit in part(findings):
            with suppress(plots.NothingToPlot):
                yield exhibit, exhibit.plot(findings)


def _per_class(part: Part) -> Part:
    """The part's figures once for each class, where each has networks of its own."""

    def exhibits(findings: Findings) -> Iterator[Exhibit]:
        if "class" not in findings.edges:
            yield from part(findings)
            return
        named = zip(findings.record.classes or (), by_class(findings).values(), strict=True)
        for number, (name, own) in enumerate(named, 1):
            for each in part(own):
                yield replace(
                    each,
                    name=f"{each.name}_class_{number}",
                    title=f"{each.title}: “{name}” against the rest",
                    plot=partial(_plot_of, each, own),
                )

    return exhibits


def _plot_of(exhibit: Exhibit, own: Findings, _: Findings) -> Figure:
    return exhibit.plot(own)


def _predictions(findings: Findings) -> Iterator[Exhibit]:
    part = target_view(findings).exhibits if findings.record.headline else _per_class(_spread)
    return part(findings)


def _spread(findings: Findings) -> Iterator[Exhibit]:
    model = lookup.fullest_model(findings)
    yield Exhibit(
        "predictions",
        "prediction",
        partial(plots.plot_prediction_spread, model=model),
        f"Predictions: {lookup.model_name(findings, model)}",
        "Without a target this shows only their spread. It says nothing of their accuracy.",
    )


def _evidence(findings: Findings) -> Iterator[Exhibit]:
    if findings.record.headline is None:
        return
    external = findings.record.is_external
    premise = (
        "the edges tell nothing beyond the covariates"
        if lookup.is_conditional(findings)
        else "the target is unrelated to the edges"
    )
    side = "right" if METRICS[findings.record.headline.metric].larger_is_better else "left"
    if lookup.sides(findings) == "two-sided":
        side = "to either side"
    reading = (
        f"Grey shows what {'the fixed model' if external else 'the whole analysis'} scores when "
        f"{premise}. The further {side} the observed score lies, the stronger the evidence."
    )
    if lookup.null_differs_from_score(findings):
        reading += (
            " The test centres predictions on each fold’s training mean, so the observed value "
            "here differs from the headline."
        )
    yield Exhibit("null", "prediction", plots.plot_null, "The headline against chance", reading)
    reading = (
        "Bars are 95% intervals. The models’ errors are correlated, so judge a difference by its "
        "paired interval, not by whether two bars overlap. "
    )
    if lookup.covariates_lose_to_chance(findings, headline.common_metric(findings)):
        reading += f"{BELOW_CHANCE} "
    reading += lookup.ridge_scope(findings)
    yield Exhibit("scores", "prediction", plots.plot_scores, "The models side by side", reading)


def _strengths(findings: Findings) -> Iterator[Exhibit]:
    for sign, direction in zip(SIGN_CODES, ("rise", "fall"), strict=True):
        reading = f"Strength combines the edges that {direction} with the target in training. "
        reading += target_view(findings).STRENGTH_READING.format(direction=direction)
        if not findings.record.is_external:
            reading += " Folds select different edges, which adds scatter."
        plot = partial(plots.plot_strengths, network=sign)
        yield Exhibit(f"strength_{sign}", "strengths", plot, f"{capital(sign)} network", reading)


def _stability(findings: Findings) -> Iterator[Exhibit]:
    if findings.record.is_external:
        return
    yield Exhibit(
        "stability",
        "stability",
        plots.plot_stability,
        "Agreement between edge sets",
        "1 is the same edges every time. Folds share most of their subjects, so they agree even "
        "on noise. Disjoint halves share none, and are the fair test.",
    )
    yield Exhibit(
        "selection_frequency",
        "stability",
        plots.plot_selection_frequency,
        "How often each edge was selected",
        "Edges that no fold selected are left out. Pure noise also puts some edges in every fold, "
        "so a place at the right is no evidence for an edge.",
    )
    yield Exhibit(
        "subnetwork_null",
        "subnetworks",
        plots.plot_subnetwork_null,
        "The largest subnetwork against chance",
        "Grey shows the largest that each permutation produced, over both signs. "
        "An observed one far to the right is more than chance selection builds.",
    )


def _pattern_stability(findings: Findings) -> Iterator[Exhibit]:
    if (findings.stability["measure"] == "split_half_haufe").any():
        yield Exhibit(
            "stability",
            "stability",
            plots.plot_stability,
            "Agreement between disjoint halves",
            "1 is the same pattern from two halves that share no subject. Edges vary together, so "
            "models of noise can agree too: grey shows how far.",
        )


def _pattern(findings: Findings) -> Iterator[Exhibit]:
    if findings.record.options.get("model") == "linear":  # its networks say it all
        return
    for connectome, suffix, label in _each_connectome(findings):
        yield Exhibit(
            f"haufe{suffix}",
            "stability",
            partial(plots.plot_haufe, connectome=connectome),
            f"The Haufe pattern{label}",
            "Orange edges are stronger in subjects whose prediction is higher, and blue ones "
            "weaker. Read this rather than the weights, and only if disjoint halves agree on it: a "
            "model of noise has an orderly pattern too.",
        )


def _each_connectome(findings: Findings) -> Sequence[tuple[str | None, str, str]]:
    """Its name, the ending of its files, and that of its titles."""
    names = findings.record.connectomes
    # Files are numbered, because a connectome's name need not be a legal file name.
    numbered = [(name, f"_{i}", f": {name}") for i, name in enumerate(names, 1)]
    return numbered if len(names) > 1 else [(None, "", "")]


def _anatomy(findings: Findings, filters: EdgeFilters) -> Iterator[Exhibit]:
    each = _each_connectome(findings)
    together = " The connectomes are counted together." if len(each) > 1 else ""
    by_hemisphere = regions(findings, "network") is None
    front = " The front is at the top, and some of the busiest nodes are named."
    r = lookup.edge_statistic(findings)
    reading = "Above the diagonal are the edges of the final model: orange positive, blue negative."
    if is_directed(findings.edges):
        reading = (
            f"Colour is each edge’s {r} with the target, from the row’s node to the "
            "column’s. Black dots are the edges of the final model."
        )
    elif findings.edges["r"].notna().any():
        reading = f"Below the diagonal is each edge’s {r} with the target. {reading}"
    for connectome, suffix, label in each:
        plot = partial(plots.plot_matrix, connectome=connectome)
        yield Exhibit(f"matrix{suffix}", "anatomy", plot, f"The matrix{label}", reading)
    yield Exhibit(
        "degree",
        "anatomy",
        plots.plot_degree,
        "The busiest nodes",
        "Edges that share a node are correlated, so a hub can arise by chance." + together,
    )
    outlined = ""
    if "enrichment" in findings.diagnostics:
        outlined = f" Outlined pairs hold more than chance gives them (family-wise p ≤ {ALPHA})."
    for sign in SIGN_CODES:
        yield Exhibit(
            f"network_pairs_{sign}",
            "anatomy",
            partial(plots.plot_network_pairs, network=sign),
            f"{capital(sign)} edges by pair of networks",
            "Numbers count the selected edges. Colour is their share of the pair’s possible edges, "
            "so that large networks do not stand out for their size." + together + outlined,
        )
    for kind, draw, title, reading in (
        (
            "chord",
            plots.plot_chord,
            "edges between nodes",
            "Nodes lie on the circle, and each curve is an edge of the model. A bundle means that "
            "many edges join the same parts of the brain." + (front if by_hemisphere else ""),
        ),
        (
            "brain",
            plots.plot_glass_brain,
            "edges in the brain",
            "Seen from the side, from behind and from above, through both hemispheres. "
            "A larger node has more edges. Lines join region centres and are not tracts.",
        ),
    ):
        for connectome, suffix, label in each:
            for sign in SIGN_CODES:
                plot = partial(draw, network=sign, connectome=connectome, **filters)
                heading = f"{capital(sign)} {title}{label}"
                name = f"{kind}_{sign}{suffix}"
                yield Exhibit(name, "anatomy", plot, heading, reading, wide=kind == "brain")


def _robustness(findings: Findings) -> Iterator[Exhibit]:
    yield Exhibit(
        "thresholds",
        "robustness",
        plots.plot_thresholds,
        "Other thresholds",
        "A flat curve means that the choice matters little. Picking the best point afterwards "
        "inflates the score: pass a list of thresholds to tune it inside training.",
    )
    yield Exhibit(
        "lesions",
        "robustness",
        plots.plot_lesions,
        "Each canonical network left out, and alone",
        "A network matters if the score moves off the solid line without it, and suffices if it "
        "scores well alone. Alone means every edge that touches it. Large networks have an "
        "advantage, and these scores are not tested.",
    )
