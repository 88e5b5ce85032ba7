"""From settings to the arguments of `cpmkit.analyze`."""

import re
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from cpmkit import io
from cpmkit.cli.settings import NAME_OR_FILE, Settings, labels_in, options_in, require
from cpmkit.data.atlas import Atlas
from cpmkit.data.columns import as_labels
from cpmkit.errors import InputError
from cpmkit.options import Options
from cpmkit.progress import Progress
from cpmkit.report.labels import check_labels, filtered_columns

# Settings that `read_study` takes as they are.
PASSED_ON = (
    "event",
    *("covariates", "groups", "strata", "missing_values", "sheet", "encoding", "where", "ids"),
    *("timeseries", "time_axis", "variable", "runs", "edge_columns", "pair_by_order"),
)


def read_inputs(
    settings: Settings, progress: Progress, *, transfer: bool = False
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Read the files. Returns the data arguments of `analyze`, and its options."""
    options, covariates = options_in(settings), settings.get("covariates", ())
    site = options.get("harmonize")
    if site is not None and site == settings.get("strata") and site not in covariates:
        options["harmonize"] = "strata"
    fold_column = settings.get("fold_column")
    if fold_column and options.get("cv", Options.cv) != Options.cv:
        raise InputError("--fold-column and --cv both say how to split. Give only one of them.")
    atlas = _atlas(settings)
    annotations = settings.get("errors_by", [])
    sources = settings["connectomes"]
    read = partial(
        io.read_study,
        phenotypes=settings.get("phenotypes"),
        id_column=settings.get("id"),
        options=Options(**options),
        progress=progress,
        n_nodes=None if atlas is None else len(atlas.regions),
        skip=[settings[name] for name in NAME_OR_FILE if settings.get(name)],
        **{name: settings[name] for name in PASSED_ON if name in settings},
    )
    study = read(
        connectomes={k: _source(v) for k, v in sources.items()}
        if isinstance(sources, dict)
        else _source(sources),
        target=settings.get("target"),
        also_predict=settings.get("also_predict", ()) if transfer else (),
        annotations=list(dict.fromkeys([*annotations, *([fold_column] if fold_column else [])])),
        filters=_filters(settings.get("filter", [])),
    )
    data: dict[str, Any] = {**study, "atlas": atlas}
    if transfer and settings.get("test_on"):  # paired with the phenotypes as the others were
        data["test_connectomes"] = read(connectomes=settings["test_on"], covariates=(), where=())[
            "connectomes"
        ]
    tables = (pd.DataFrame(v) for v in study.values() if isinstance(v, pd.Series | pd.DataFrame))
    columns = [own for table in tables for _, own in table.items()]
    check_labels(labels_in(settings), [*columns, *filtered_columns(settings.get("where", ()))])
    if options.get("categorical"):  # the flag also says how to read columns that are no covariates
        others = {settings.get(role) for role in ("target", "groups", "strata")} - set(covariates)
        options["categorical"] = [name for name in options["categorical"] if name not in others]
    if fold_column:
        options["cv"] = _folds_from_column(data, fold_column)
        if fold_column not in annotations:
            data["annotations"] = data["annotations"].drop(columns=fold_column)
    return data, options


def _atlas(settings: Settings) -> Atlas | None:
    if not any(map(settings.get, NAME_OR_FILE)):
        return None
    require(settings, "atlas")
    networks, encoding = settings.get("networks"), settings.get("encoding")
    return io.load_atlas(settings["atlas"], networks=networks, encoding=encoding)


def _source(paths: list[str]) -> str | list[str]:
    for path in paths[1:]:
        if re.fullmatch(r"[\w-]+|[\d.]+", path) and not Path(path).exists():
            raise InputError(
                f"{path!r} is no file or folder. If it belongs to a flag: write a list as a,b "
                "without spaces, and a switch without a value, as in --shrink or --no-audit."
            )
    return paths[0] if len(paths) == 1 else paths


def _filters(entries: list[str]) -> dict[str, str]:
    filters: dict[str, str] = {}
    for entry in entries:
        key, _, value = map(str.strip, entry.partition("="))
        if not key or not value or filters.setdefault(key, value) != value:
            raise InputError(
                f"--filter cannot take {entry!r}. Name each entity once, as in task=rest,nback."
            )
    return filters


def _folds_from_column(data: dict[str, Any], name: str) -> list[tuple[np.ndarray, np.ndarray]]:
    """One split for each value of the column. Subjects without a value are left out."""
    codes, levels = as_labels(data["annotations"][name])
    if len(levels) < 2:
        raise InputError(f"The fold column {name!r} needs at least two values. Choose another.")
    connectomes = data["connectomes"]
    unassigned = dict.fromkeys(np.flatnonzero(codes < 0).tolist(), f"missing fold {name}")
    data["connectomes"] = replace(connectomes, left_out=unassigned | connectomes.left_out)
    return [
        (np.flatnonzero(codes != fold), np.flatnonzero(codes == fold))
        for fold in range(len(levels))
    ]
