"""Which method a study gets, and all else that is settled before its first fit."""

from dataclasses import replace

from cpmkit.kernels.parallel import threads
from cpmkit.kernels.sample import Sample
from cpmkit.methods.base import Method
from cpmkit.methods.cpm.method import CPM
from cpmkit.methods.kernel_ridge import KernelRidge
from cpmkit.options import Options
from cpmkit.study.build import Study
from cpmkit.study.sample import sample_of
from cpmkit.transforms import fit_transforms

# By the option `model`. Its other values are learners of CPM.
METHODS: dict[str, type[Method]] = {KernelRidge.name: KernelRidge}


def method_of(options: Options) -> Method:
    return METHODS.get(str(options.model), CPM)(options)


def prepare(study: Study, options: Options, done: Sample | None = None) -> tuple[Sample, Method]:
    """The study's arrays, and its method with the options resolved. Refuses what cannot be met.

    `done` holds the same subjects as prepared for another target, which spares their transforms.
    """
    options = options.resolve(
        has_covariates=bool(study.covariates.names),
        has_nodes=study.connectomes.layout.n_nodes is not None,
    )
    if not isinstance(options.model, str):
        study.kind.check_estimator(options.model)
    sample = sample_of(study)
    if done is not None:
        sample = replace(sample, values=done.values, rows=done.rows, transforms=done.transforms)
    with threads(options.n_jobs):
        return fit_transforms(sample, None, options), method_of(options).checked(study.kind)
