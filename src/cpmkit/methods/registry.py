"""Which method a study gets, and all else that is settled before its first fit."""

from cpmkit.kernels.parallel import threads
from cpmkit.kernels.sample import Sample
from cpmkit.methods.base import Method
from cpmkit.methods.cpm.method import CPM
from cpmkit.options import Options
from cpmkit.study.build import Study
from cpmkit.study.sample import sample_of
from cpmkit.transforms import fit_transforms

# By the option `model`. Its other values are learners of CPM.
METHODS: dict[str, type[Method]] = {}


def method_of(options: Options) -> Method:
    return METHODS.get(str(options.model), CPM)(options)


def prepare(study: Study, options: Options) -> tuple[Sample, Method]:
    """The study's arrays, and its method with the options resolved. Refuses what cannot be met."""
    options = options.resolve(
        has_covariates=bool(study.covariates.names),
        has_nodes=study.connectomes.layout.n_nodes is not None,
    )
    if not isinstance(options.model, str):
        study.kind.check_estimator(options.model)
    with threads(options.n_jobs):
        return fit_transforms(sample_of(study), None, options), method_of(options)
