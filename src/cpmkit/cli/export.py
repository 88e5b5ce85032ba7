"""`cpmkit export`."""

from pathlib import Path

from cpmkit.api import load_one
from cpmkit.cli.settings import Settings, labels_in, require
from cpmkit.cli.terminal import progress_display, say
from cpmkit.report.edge_filters import EdgeFilters
from cpmkit.store.shared_model import CARD


def execute(given: Settings) -> None:
    result = load_one(given["results"]).with_labels(labels_in(given))
    if given.get("model_only"):
        require(given, "out")
        result.export_model(given["out"], overwrite=given.get("overwrite", False))
        say(f"Model: {given['out']}. Read and complete its {CARD} before you publish it.")
        return
    folder = Path(given.get("out", Path(given["results"]) / "export"))
    filters = {name: given[name] for name in EdgeFilters.__optional_keys__ if name in given}
    with progress_display() as progress:
        progress("Drawing the figures", 0, 1, None)
        result.export(folder, overwrite=given.get("overwrite", False), **filters)
    say(f"Exported: {folder}")
