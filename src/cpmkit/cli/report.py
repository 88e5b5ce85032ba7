"""`cpmkit report`."""

from pathlib import Path

from cpmkit.api import ManyResults, load
from cpmkit.cli.output import REPORT
from cpmkit.cli.settings import Settings, labels_in
from cpmkit.cli.terminal import progress_display, say
from cpmkit.report.many import write_reports
from cpmkit.store.many import home_of, subfolders
from cpmkit.store.safe_output import staged, writing


def execute(given: Settings) -> None:
    folder = Path(given["results"])
    home = home_of(folder)
    with writing(home):  # or another run's results could get this page
        result = load(folder).with_labels(labels_in(given))
        with staged(home, overwrite=True, add=True) as staging:
            if isinstance(result, ManyResults):
                with progress_display() as progress:
                    write_reports(result, staging, subfolders(result), progress)
            else:
                place = staging / folder.resolve().relative_to(home.resolve())
                place.mkdir(parents=True, exist_ok=True)
                result.report(place / REPORT)
    say(f"Report: {folder / REPORT}")
