"""External validation: a fixed model, or a published pair of masks, on a new cohort."""

from cpmkit.workflows.external.application import Cohort
from cpmkit.workflows.external.masks import apply_masks
from cpmkit.workflows.external.run import check_option_names, validate_externally
from cpmkit.workflows.external.trained import apply_model

__all__ = ["Cohort", "apply_masks", "apply_model", "check_option_names", "validate_externally"]
