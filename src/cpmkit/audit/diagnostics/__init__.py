"""The analyses that reviewers ask for next. docs/outputs.md lists their columns."""

from collections.abc import Sequence

import pandas as pd

from cpmkit.analysis.findings import Evidence
from cpmkit.audit.diagnostics.anatomy import anatomy
from cpmkit.audit.diagnostics.errors import errors_by
from cpmkit.methods.metrics import HeldOut
from cpmkit.study.build import Study


def describe(
    evidence: Evidence, study: Study, repeats: Sequence[HeldOut] | None
) -> dict[str, pd.DataFrame]:
    """The diagnostics that need no further fitting. Without a target, `repeats` is None."""
    tables = anatomy(evidence.edges["selected"].to_numpy(), study, evidence.atlas)
    if repeats and len(errors := errors_by(study, repeats)):
        tables["errors_by"] = errors
    return tables
