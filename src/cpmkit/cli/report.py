"""`cpmkit report`."""

from pathlib import Path

from cpmkit.api import load
from cpmkit.cli.output import REPORT
from cpmkit.cli.settings import Settings, labels_in
from cpmkit.cli.terminal import say
from cpmkit.store.safe_output import staged, writing


def execute(given: Settings) -> None:
    folder = Path(given["results"])
    with writing(folder):  # or another run's results could get this page
        result = load(folder).with_labels(labels_in(given))
        with staged(folder, overwrite=True, add=True) as staging:
            result.report(staging / REPORT)
    say(f"Report: {folder / REPORT}")
