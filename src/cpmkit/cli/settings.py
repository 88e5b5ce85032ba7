"""The settings of a study, as flags and as keys of a TOML file. Quick to import."""

import argparse
import re
import tomllib
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import fields
from pathlib import Path
from typing import Any, NamedTuple

import tomli_w

from cpmkit.errors import InputError, suggest
from cpmkit.options import CLASS, COLUMN, EMPTY_LIST, EXECUTION_OPTIONS, SWITCH, Options

Settings = dict[str, Any]


class Input(NamedTuple):
    """A setting that says what to read or where to write."""

    kind: str  # path, text, switch, list (comma-separated) or repeated (one flag for each item)
    placeholder: str
    help: str


INPUTS = {
    "phenotypes": Input("path", "FILE", "a table with a row for each subject"),
    "target": Input("text", "COLUMN", "what to predict; several as A,B,C or 'ADOS_*'"),
    "event": Input("text", "COLUMN", "makes the target a time: 1 had the event, 0 is censored"),
    "covariates": Input("list", "A,B", "columns to control for"),
    "id": Input("text", "COLUMN", "the column of subject IDs"),
    "groups": Input("text", "COLUMN", "families or people that no split may divide"),
    "strata": Input("text", "COLUMN", "sites: spread over folds, and never left by a permutation"),
    "fold_column": Input("text", "COLUMN", "your own folds: each value is one test set"),
    "errors_by": Input("list", "A,B", "also score the predictions within these columns' levels"),
    "also_predict": Input("list", "A,B", "other measures to relate the held-out predictions to"),
    "test_on": Input("path", "PATH", "another scan of the same people, to predict them from too"),
    "labels": Input("repeated", "NAME=TEXT", "names for the report: DX=diagnosis,DX:1=autism"),
    "missing_values": Input("list", "CODES", "codes that mean missing: --missing-values=-9999,999"),
    "where": Input("repeated", "CONDITION", "keep only some subjects: --where 'mean_fd < 0.2'"),
    "sheet": Input("text", "NAME", "the sheet of a workbook"),
    "encoding": Input("text", "NAME", "of text files that are not UTF-8, such as cp1252 or utf-16"),
    "atlas": Input("text", "NAME_OR_FILE", "names, positions and networks of the nodes"),
    "networks": Input(
        "text", "COLUMN_OR_IMAGE", "the atlas's column of networks, or a label image"
    ),
    "timeseries": Input("switch", "", "the files hold time × regions, not matrices"),
    "time_axis": Input("text", "rows|columns", "where the time series have their time points"),
    "edge_columns": Input("text", "PATTERN", "a table's edges: 'rsfmri_*', or FIRST:LAST"),
    "variable": Input("text", "NAME", "the array to take from a .mat or .npz file"),
    "filter": Input("repeated", "KEY=VALUE", "keep files with a BIDS entity: --filter task=rest"),
    "runs": Input("text", "average|keep", "what to do with several connectomes of one person"),
    "ids": Input(
        "path", "FILE", "the connectomes' IDs in their order, or 'file name,ID', one a line"
    ),
    "pair_by_order": Input("switch", "", "pair connectomes and table rows by order, not by ID"),
    "out": Input("path", "DIR", "the folder to write"),
    "scheduler": Input("text", "ADDRESS", "run the permutations on this Dask scheduler"),
}
NAME_OR_FILE = ("atlas", "networks")
OPTIONS = {option.name: option for option in fields(Options)}
# These change no number, and belong to one machine or one run.
NOT_SAVED = ("out", "scheduler", "overwrite", "no_report", *EXECUTION_OPTIONS)


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def add_flags(group: argparse._ActionsContainer, names: Iterable[str]) -> None:
    """Add a flag for each of these inputs and options to an argparse parser or group."""
    for name in names:
        if name in OPTIONS:
            _add_option(group, name)
        elif (setting := INPUTS[name]).kind == "switch":
            group.add_argument(flag(name), action=argparse.BooleanOptionalAction, help=setting.help)
        else:
            action = "append" if setting.kind in ("list", "repeated") else "store"
            group.add_argument(
                flag(name), action=action, metavar=setting.placeholder, help=setting.help
            )


def gather(given: Mapping[str, Any]) -> Settings:
    """The settings of the flags, over those of the file that `--config` names."""
    flags = {name: _convert(name, v, Path()) for name, v in given.items() if v != []}
    saved = read_config(Path(flags.pop("config"))) if "config" in flags else {}
    for rivals in (("cv", "fold_column"), ("threshold", "sparsity")):
        if any(name in flags for name in rivals):
            saved = {name: value for name, value in saved.items() if name not in rivals}
    settings = saved | flags
    if settings.get("random_state", 0) is None:  # drawn once, so that the saved settings repeat it
        settings["random_state"] = Options.from_mapping({"random_state": None}).random_state
    return settings


def options_in(settings: Settings) -> dict[str, Any]:
    """The options among the settings, checked."""
    options = {name: value for name, value in settings.items() if name in OPTIONS}
    Options(**options)
    return options


def labels_in(settings: Settings) -> dict[str, str]:
    """A comma that no NAME= follows is part of a label."""
    labels = {}
    for text in settings.get("labels", ()):
        for entry in re.split(r",(?=[^,=]+=)", text):
            name, _, label = map(str.strip, entry.partition("="))
            if not name or not label:
                raise InputError(
                    f"--labels cannot take {entry!r}. Write COLUMN=TEXT or COLUMN:LEVEL=TEXT."
                )
            labels[name] = label
    return labels


def require(settings: Settings, *names: str) -> None:
    for name in names:
        if not settings.get(name):
            how = f"{flag(name)} {INPUTS[name].placeholder}" if name in INPUTS else name.upper()
            raise InputError(f"{how} is missing. Add it to the command, or to a --config file.")


def read_config(path: Path) -> Settings:
    """The settings in a TOML file. Its paths are relative to it."""
    try:
        document = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except ValueError as error:
        raise InputError(
            f'{path} is not valid TOML: {error}. Write one setting a line, such as target = "IQ".'
        ) from None
    known = ["connectomes", *INPUTS, *OPTIONS]
    settings = {}
    for key, value in document.items():
        name = key.replace("-", "_")
        if name not in known:
            raise InputError(f"{path} has the unknown setting {key!r}. {suggest(name, known)}")
        settings[name] = _convert(name, value, path.parent)
    return settings


def write_config(settings: Settings, path: Path) -> None:
    """Save what repeats a run. Defaults are spelt out, in case a later version changes them."""
    spelt_out = {name: settings.get(name, option.default) for name, option in OPTIONS.items()}
    saved: Settings = {name: settings.get(name) for name in ("connectomes", *INPUTS)}
    for name in ("connectomes", "phenotypes", "ids", "test_on", *NAME_OR_FILE):
        if saved[name] and (name not in NAME_OR_FILE or Path(saved[name]).is_file()):
            saved[name] = _absolute(saved[name])
    kept = {
        name: _none_as_text(value)
        for name, value in (saved | spelt_out).items()
        if name not in NOT_SAVED and (value is not None or getattr(Options, name, None) is not None)
    }
    heading = "# To repeat this analysis: cpmkit run --config study.toml --out NEW_FOLDER\n"
    path.write_text(heading + tomli_w.dumps(kept), encoding="utf-8")


def _add_option(group: argparse._ActionsContainer, name: str) -> None:
    option = OPTIONS[name]
    allowed, text = option.metadata["allowed"], option.metadata["help"]
    words = [word for kind in allowed for word in kind.words]
    if words and name != "cv":
        text += f" [{', '.join(words)}]"
    if option.default is not None and option.default is not False:
        text += f" (default: {str(option.default).lower()})"
    text = text.replace("%", "%%")
    if allowed == (SWITCH,):
        group.add_argument(flag(name), action=argparse.BooleanOptionalAction, help=text)
    elif SWITCH in allowed:
        group.add_argument(flag(name), nargs="?", const=True, metavar="VALUE", help=text)
        group.add_argument(
            flag(f"no_{name}"), dest=name, action="store_false", help=argparse.SUPPRESS
        )
    else:
        action = "append" if EMPTY_LIST in allowed else "store"
        group.add_argument(flag(name), action=action, metavar="VALUE", help=text)


def _convert(name: str, value: Any, base: Path) -> Any:
    """A flag's text or a TOML value, as the rest of the command line takes it."""
    if name == "connectomes":
        return _sources(value, base)
    if name in OPTIONS:
        return _option_value(name, value)
    if name not in INPUTS:
        return value
    kind = INPUTS[name].kind
    if name in ("filter", "labels") and isinstance(value, dict):
        value = [f"{key}={item}" for key, item in value.items()]
    if name == "target" and isinstance(value, list):
        value = ",".join(map(str, value))
    if kind in ("list", "repeated"):
        items = [str(item) for item in _as_list(value)]
        return _split(items) if kind == "list" else [item for item in items if item]
    if isinstance(value, list | dict) or isinstance(value, bool) != (kind == "switch"):
        expected = "true or false" if kind == "switch" else "one piece of text"
        raise InputError(f"{name} cannot be {value!r}. It takes {expected}.")
    if kind == "switch":
        return value
    if value == "":
        return None
    path = _resolve(value, base)
    return path if kind == "path" or (name in NAME_OR_FILE and Path(path).is_file()) else str(value)


def _option_value(name: str, value: Any) -> Any:
    allowed = OPTIONS[name].metadata["allowed"]
    if EMPTY_LIST in allowed:
        return _split(_as_list(value)) or None
    if COLUMN in allowed or CLASS in allowed:  # a name stays as it is written
        return None if value == "" else value
    items = [_scalar(item) for item in _split(_as_list(value))]
    return items[0] if len(items) == 1 else items


def _scalar(item: Any) -> Any:
    if not isinstance(item, str):
        return item
    for number in (int, float):
        with suppress(ValueError):
            return number(item)
    return {"none": None, "true": True, "false": False}.get(item.lower(), item.lower())


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _split(items: list[Any]) -> list[Any]:
    parts = [map(str.strip, item.split(",")) if isinstance(item, str) else [item] for item in items]
    return [part for group in parts for part in group if part != ""]


def _resolve(path: object, base: Path) -> str:
    return str(base / Path(str(path)).expanduser())


def _sources(value: Any, base: Path) -> list[str] | dict[str, list[str]]:
    """Paths, or paths by name for several connectomes."""
    if isinstance(value, dict):
        return {name: [_resolve(p, base) for p in _as_list(paths)] for name, paths in value.items()}
    named: dict[str, list[str]] = {}
    plain = []
    for item in map(str, _as_list(value)):
        match = re.fullmatch(r"([\w-]+)=(.+)", item)
        if match and not (base / item).exists():
            named.setdefault(match[1], []).append(_resolve(match[2], base))
        else:
            plain.append(_resolve(item, base))
    if named and plain:
        raise InputError(
            f"{plain[0]} has no name, but other connectomes do. Write NAME=PATH for each of them."
        )
    return named or plain


def _absolute(paths: Any) -> Any:
    if isinstance(paths, dict):
        return {name: _absolute(own) for name, own in paths.items()}
    if isinstance(paths, list):
        return [_absolute(path) for path in paths]
    # Only ".." is resolved: the target of a link, as in DataLad, has lost the subject's ID.
    parts = Path(paths).absolute().parts
    cut = max((index + 1 for index, part in enumerate(parts) if part == ".."), default=1)
    return str(Path(*parts[:cut]).resolve().joinpath(*parts[cut:]))


def _none_as_text(value: Any) -> Any:
    """TOML has no None."""
    if isinstance(value, list):
        return [_none_as_text(item) for item in value]
    return "none" if value is None else value
