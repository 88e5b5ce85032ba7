"""The analyses that reviewers ask for next. docs/outputs.md lists their columns."""

from collections.abc import Sequence

import pandas as pd

from cpmkit.analysis.findings import Evidence
from cpmkit.audit.diagnostics.anatomy import anatomy
from cpmkit.audit.diagnostics.errors import errors_by, fullest
from cpmkit.methods.metrics import HeldOut
from cpmkit.study.build import Study


def describe(
    evidence: Evidence, study: Study, repeats: Sequence[HeldOut] | None
) -> dict[str, pd.DataFrame]:
    """The diagnostics that need no further fitting. Without a target, `repeats` is None."""
    signs = evidence.edges["selected"].to_numpy().reshape(study.kind.width, -1)
    rows = [anatomy(own, study, evidence.atlas) for own in signs]
    tables = rows[0] | {
        name: study.kind.stack(own[name] for own in rows)
        for name in rows[0]
        if name != "missing_regions"
    }
    if repeats and len(errors := errors_by(study, repeats)):
        tables["errors_by"] = errors
    return tables | study.kind.diagnostics(fullest(repeats)) if repeats else tables
