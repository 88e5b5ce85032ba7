"""Saving a result from the command line, and telling the user."""

import glob
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from cpmkit.api import ManyResults, Result
from cpmkit.cli.settings import Settings, require, write_config
from cpmkit.cli.terminal import say
from cpmkit.errors import InputError
from cpmkit.progress import Progress
from cpmkit.report.many import write_reports
from cpmkit.report.verdicts import in_words
from cpmkit.store.many import staged_many, subfolders
from cpmkit.store.model_schema import model_document
from cpmkit.store.replacing import CONFIG, input_error, replaced_files
from cpmkit.store.results import FILES, findings_in, write_findings
from cpmkit.store.safe_output import check_destination

REPORT = "report.html"


def claim_folder(settings: Settings) -> Path:
    """The results folder, refused now if it could not be written later."""
    require(settings, "out")
    overwrite = settings.get("overwrite", False)
    check_destination(settings["out"], overwrite=overwrite, names=(*FILES, REPORT, CONFIG))
    folder = Path(settings["out"])
    refuse_inputs(settings, replaced_files(folder, findings_in(folder)))
    return folder


def refuse_inputs(settings: Settings, replaced: list[Path]) -> None:
    """Stop if any setting names one of these files, by whatever path, link or pattern."""
    for path in _files_named(settings) if replaced else ():
        if any(map(path.samefile, replaced)):
            raise input_error(path)


def _files_named(value: object) -> Iterator[Path]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _files_named(item)
    elif isinstance(value, str):
        pattern = os.path.expanduser(value)  # noqa: PTH111  Path's raises on an unknown user
        names = [pattern, *glob.glob(pattern, recursive=True)]  # noqa: PTH207
        yield from map(Path, filter(os.path.isfile, names))


def save(result: Result, settings: Settings, progress: Progress, *, config: bool) -> list[str]:
    """Write the results folder, and return the lines that tell the user about it."""
    folder, with_report = Path(settings["out"]), not settings.get("no_report")
    unsaved = _why_unsaved([result])

    def extras(staging: Path) -> None:
        if config:
            write_config(settings, staging / CONFIG)
        if with_report:
            progress("Drawing the report", 0, 1, None)
            result.report(staging / REPORT)

    progress("Saving the results", 0, 1, None)
    overwrite = settings.get("overwrite", False)
    write_findings(
        result, result.audit, folder, overwrite=overwrite, model=not unsaved, extras=extras
    )
    return _places(folder, with_report) + unsaved


def save_many(many: ManyResults, settings: Settings, progress: Progress) -> list[str]:
    """Like `save`. Each target's folder gets the settings too, which `apply` reads."""
    folder, with_report = Path(settings["out"]), not settings.get("no_report")
    progress("Saving the results", 0, 1, None)
    overwrite, unsaved = settings.get("overwrite", False), _why_unsaved(many.values())
    with staged_many(many, folder, in_words, overwrite=overwrite, model=not unsaved) as staging:
        for place in ("", *subfolders(many).values()):
            write_config(settings, staging / place / CONFIG)
        if with_report:
            write_reports(many, staging, subfolders(many), progress)
    return _places(folder, with_report) + unsaved


def _why_unsaved(results: Iterable[Result]) -> list[str]:
    """Where a model cannot be stored, the scores are worth keeping all the same."""
    try:
        for result in results:
            if result.model is not None:
                model_document(result.model)
    except InputError as error:
        return [f"The model is not saved. {error}"]
    return []


def _places(folder: Path, with_report: bool) -> list[str]:
    return [f"Results: {folder}", *([f"Report:  {folder / REPORT}"] if with_report else [])]


def announce(result: Result, lines: list[str]) -> None:
    say("\n".join([result.summary(), "", *lines]))
