"""`cpmkit run`."""

import shutil
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from cpmkit.api import analyze, analyze_many
from cpmkit.cli.inputs import read_inputs
from cpmkit.cli.output import claim_folder, save, save_many
from cpmkit.cli.settings import Settings, gather, labels_in, require
from cpmkit.cli.terminal import progress_display, say
from cpmkit.errors import InputError
from cpmkit.report.labels import with_labels
from cpmkit.store.locks import companion

SECONDS_TO_CONNECT = 10


def execute(given: Settings) -> None:
    settings = gather(given)
    require(settings, "connectomes", "phenotypes", "target")
    checkpoint = checkpoint_folder(claim_folder(settings | {"config": given.get("config")}))
    try:
        with _connect(settings.get("scheduler")) as client, progress_display() as progress:
            data, options = read_inputs(settings, progress, transfer=True)
            options |= {"progress": progress, "checkpoint": checkpoint, "client": client}
            if isinstance(data["target"], pd.DataFrame):
                many = analyze_many(targets=data.pop("target"), **data, **options)
                many = many.changed(partial(with_labels, labels=labels_in(settings)))
                summary, lines = many.summary(), save_many(many, settings, progress)
            else:
                result = with_labels(analyze(**data, **options), labels_in(settings))
                summary, lines = result.summary(), save(result, settings, progress, config=True)
    except KeyboardInterrupt as stop:
        if checkpoint.exists():
            stop.add_note("The same command resumes from the last checkpoint.")
        raise
    shutil.rmtree(checkpoint, ignore_errors=True)
    say("\n".join([summary, "", *lines]))


def checkpoint_folder(out: Path) -> Path:
    return companion(out, "checkpoint")


def _connect(address: str | None) -> AbstractContextManager[Any]:
    if address is None:
        return nullcontext()
    try:
        from distributed import Client
    except ImportError:
        raise InputError("--scheduler needs Dask: pip install 'cpmkit[cluster]'.") from None
    try:
        return Client(address, timeout=SECONDS_TO_CONNECT)
    except (OSError, ValueError) as error:
        raise InputError(
            f"No Dask scheduler answers at {address} ({error}). Give the address that it prints "
            "when it starts, or drop --scheduler."
        ) from None
