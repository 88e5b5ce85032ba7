"""`compare`, which joins the comparison to files and to its page."""

import os
from collections.abc import Sequence
from pathlib import Path

from cpmkit.analysis.comparison import Compared
from cpmkit.analysis.findings import Findings
from cpmkit.api import load_one
from cpmkit.errors import InputError
from cpmkit.report.comparison import comparison_text, render_comparison
from cpmkit.store.safe_output import staged
from cpmkit.store.tables import write_table

PAGE = "comparison.html"


class Comparison(Compared):
    """Paired differences in `table`, each result's own score in `robustness`, and the `overlap`."""

    def save(self, folder: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Write the three tables and the page, comparison.html, into a new folder."""
        tables = {"comparison": self.table, "robustness": self.robustness, "overlap": self.overlap}
        with staged(Path(folder), overwrite=overwrite, kind="comparison") as staging:
            for name, table in tables.items():
                write_table(table, staging / f"{name}.tsv")
            (staging / PAGE).write_text(render_comparison(self), encoding="utf-8")

    def summary(self) -> str:
        """The finding and the tables, as plain text."""
        return comparison_text(self)

    __repr__ = summary


def compare(
    *results: Findings | str | os.PathLike[str],
    names: Sequence[str] | None = None,
    metric: str | None = None,
    paired: bool = True,
) -> Comparison:
    """Test which of several analyses of one target predicts best. Nothing is fitted again.

    Parameters
    ----------
    *results : Result or path
        Two or more results, or the folders that they were saved in.
    names : list of str, optional
        By default the folders' names, or else "result 1", "result 2" and so on.
    metric : str, optional
        By default the headline's. If the results control for different things, r or the AUC.
    paired : bool
        False leaves out the test, so that the results may be of other targets or other people.

    Returns
    -------
    Comparison

    Raises
    ------
    InputError
        A ValueError that names the cause and the remedy.
    """
    if len(results) < 2:
        raise InputError("compare takes two or more results, as in compare(a, b).")
    names = _default_names(results) if names is None else list(map(str, names))
    if not len(set(names)) == len(names) == len(results):
        raise InputError(f"The {len(results)} results need as many different names (--names).")
    loaded = (each if isinstance(each, Findings) else load_one(each) for each in results)
    return Comparison.of(dict(zip(names, loaded, strict=True)), metric, paired)


def _default_names(results: Sequence[Findings | str | os.PathLike[str]]) -> list[str]:
    paths = [
        Path(f"result {number}" if isinstance(each, Findings) else each)
        for number, each in enumerate(results, 1)
    ]
    names = [path.resolve().name for path in paths]
    return names if len(set(names)) == len(names) else list(map(str, paths))
