"""`cpmkit compare`."""

from pathlib import Path

from cpmkit.cli.settings import Settings
from cpmkit.cli.terminal import say
from cpmkit.comparison import PAGE, compare
from cpmkit.store.safe_output import check_destination


def execute(given: Settings) -> None:
    folder, overwrite = Path(given.get("out", "cpmkit-comparison")), given.get("overwrite", False)
    check_destination(folder, overwrite=overwrite, kind="comparison")
    comparison = compare(
        *given["results"],
        names=given["names"].split(",") if "names" in given else None,
        metric=given.get("metric"),
        paired=given.get("paired", True),
    )
    comparison.save(folder, overwrite=overwrite)
    say(f"{comparison.summary()}\n\nPage: {folder / PAGE}")
