"""A study as the arrays that the methods work on."""

from cpmkit.kernels.sample import Sample, graph_of
from cpmkit.study.build import Study


def sample_of(study: Study) -> Sample:
    return Sample(
        study.connectomes.values,
        study.rows,
        study.covariates,
        study.kind,
        graph_of(study.connectomes.layout),
        study.groups,
        study.strata,
        study.sites,
        layout=study.connectomes.layout,
        edge_values=study.connectomes.edge_values,
        ids=study.subjects,
    )
