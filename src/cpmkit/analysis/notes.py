"""What the user should be told about a run."""

from collections.abc import Iterator

import numpy as np

from cpmkit.analysis.validation import Validation
from cpmkit.errors import some
from cpmkit.options import Options
from cpmkit.study.build import Study


def notes_on(study: Study, validation: Validation) -> Iterator[str]:
    yield from study.notes
    options, folds = validation.test.options, validation.test.splits.folds
    if study.connectomes.layout.n_nodes is None:
        yield (
            "The columns are treated as plain features. Give edge_order to get nodes, subnetworks "
            "and brain plots."
        )
    if n_incomplete := np.count_nonzero(study.missing_edges):
        yield f"{n_incomplete:,} subjects lack some edges, which took their training means."
    selects = validation.test.method.selects_edges
    if selects and (n_empty := np.count_nonzero(validation.n_selected("both") == 0)):
        where = "any fold" if n_empty == len(folds) else f"{n_empty} of {len(folds)} folds"
        yield (
            f"No edge was selected in {where}. There the connectome model predicts the training "
            "mean, whose pooled correlation with the target is negative by construction."
        )
    yield from notes_on_test(study, options, tested=bool(validation.nulls))
    if callable(options.statistic):
        yield "Edges were selected by your statistic; their r and p_fwer are Pearson's."

    covariates = study.covariates
    categories = {
        name: (levels, column)
        for name, levels, column in zip(
            covariates.names, covariates.levels, covariates.values.T, strict=True
        )
        if levels
    }
    for name, (levels, column) in categories.items():
        if unseen := _unseen(column, levels, validation):
            yield (
                f"Some test subjects have a {name} that their training set lacks "
                f"({some(unseen)}). They got the training subjects' average effect."
            )
    if study.sites is not None and (unseen := _unseen(study.sites, study.site_names, validation)):
        yield f"Sites that a training set lacks ({some(unseen)}) were not harmonised."


def notes_on_test(study: Study, options: Options, *, tested: bool) -> Iterator[str]:
    if options.n_permutations and not tested:
        yield (
            "Too few distinct permutations exist with this target and these subjects, groups and "
            "strata, so there are no p-values."
        )
    if options.null == "shuffle" and study.covariates.names:
        yield "Shuffles cannot test the increment, so it has no p-value. The conditional null can."


def ridge_notes(scope: str | None, refitted: bool) -> Iterator[str]:
    if refitted:
        yield (
            f"To bound its cost, ridge ran on {scope}. Its scores compare with CPM's only through "
            "the paired differences, for which CPM was fitted in the same way."
        )


def _unseen(codes: np.ndarray, names: tuple[str, ...], validation: Validation) -> list[str]:
    folds = validation.test.splits.folds
    unseen = np.unique(np.concatenate([np.setdiff1d(codes[f.test], codes[f.train]) for f in folds]))
    return [names[int(code)] for code in unseen if code >= 0]
