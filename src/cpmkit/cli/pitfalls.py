"""`cpmkit pitfalls`."""

from pathlib import Path

from cpmkit.cli.settings import Settings
from cpmkit.cli.terminal import progress_display, say, say_table
from cpmkit.planning import simulate_pitfalls
from cpmkit.report.pitfalls import render_pitfalls
from cpmkit.store.safe_output import check_destination, staged
from cpmkit.store.tables import write_table

PAGE = "pitfalls.html"


def execute(given: Settings) -> None:
    folder, overwrite = Path(given.get("out", "cpmkit-pitfalls")), given.get("overwrite", False)
    check_destination(folder, overwrite=overwrite, kind="pitfalls", names=[PAGE, "summary.tsv"])
    with progress_display() as progress:
        pitfalls = simulate_pitfalls(random_state=given.get("random_state", 0), progress=progress)
    with staged(folder, overwrite=overwrite, kind="pitfalls") as staging:
        for name, table in (pitfalls.tables | {"summary": pitfalls.summary}).items():
            write_table(table, staging / f"{name}.tsv")
        (staging / PAGE).write_text(render_pitfalls(pitfalls), encoding="utf-8")
    say_table(pitfalls.summary)
    say(f"\nPage: {folder / PAGE}")
