"""`cpmkit apply`."""

from pathlib import Path
from typing import Any

from cpmkit import io
from cpmkit.api import Result, apply, load_one
from cpmkit.cli.inputs import read_inputs
from cpmkit.cli.output import CONFIG, announce, claim_folder, save
from cpmkit.cli.settings import Settings, gather, labels_in, read_config, require
from cpmkit.cli.terminal import progress_display
from cpmkit.data.ids import ID_NAMES
from cpmkit.data.names import match_column
from cpmkit.errors import InputError
from cpmkit.io.tables import read_table
from cpmkit.options import READING_OPTIONS
from cpmkit.report.labels import with_labels

# The rest, such as `where`, `ids` and `pair_by_order`, describe one cohort and not the method.
READING_INPUTS = (
    *("missing_values", "timeseries", "time_axis"),
    *("variable", "edge_columns", "filter", "runs"),
)


def execute(given: Settings) -> None:
    masks, paths = _masks_and_paths(given.pop("masks", []), given.pop("paths", []))
    cutoff = given.pop("mask_cutoff", None)
    stated = {name: given.pop(name, False) for name in ("new_cohort", "same_target")}
    if not masks and (cutoff is not None or not paths):
        raise InputError("Name a folder of results, or give --masks. Only masks take a cut-off.")
    saved = None if masks else Path(paths.pop(0))
    settings = gather(given | {"connectomes": paths})
    require(settings, "connectomes", "out")
    if saved is not None and saved.resolve() == Path(settings["out"]).resolve():
        raise InputError(f"--out would replace the model in {saved}. Choose another folder.")
    claim_folder(settings | {"masks": masks})
    model: Any
    if saved is None:
        model = io.read_masks(*masks, cutoff=cutoff, encoding=settings.get("encoding"))
        if settings.get("phenotypes"):
            require(settings, "target")
    else:
        model = load_one(saved)
        settings = _with_defaults(settings, model, saved)
    with progress_display() as progress:
        data, options = read_inputs(settings, progress)
        result = apply(model, **data, progress=progress, **stated, **options)
        result = with_labels(result, labels_in(settings))
        lines = save(result, settings, progress, config=False)
    if settings.get("phenotypes") and not settings.get("target"):
        lines.append("Nothing is scored. To score the predictions, name a column with --target.")
    announce(result, lines)


def _masks_and_paths(words: list[str], paths: list[str]) -> tuple[list[str | None], list[str]]:
    """The connectomes may follow the one or two masks, with no flag between them."""
    n_masks = min(len(words) if paths else max(len(words) - 1, 1), 2)
    masks = [None if word.lower() == "none" else word for word in words[:n_masks]]
    return masks, [*paths, *words[n_masks:]]


def _with_defaults(settings: Settings, trained: Result, folder: Path) -> Settings:
    """Read the new cohort as the training sample was read, unless a flag says otherwise."""
    if trained.model is None:
        raise InputError(f"{folder} was saved without its model. Save it again with the model.")
    run = trained.run
    config = read_config(folder / CONFIG) if (folder / CONFIG).is_file() else {}
    defaults = {name: config[name] for name in READING_INPUTS if name in config}
    defaults |= {name: run["options"][name] for name in (*READING_OPTIONS, "missing_covariates")}
    covariates = run["covariates"]
    defaults["covariates"] = [covariate["name"] for covariate in covariates]
    if covariates and not settings.get("phenotypes"):
        raise InputError(
            f"The model adjusts for {', '.join(defaults['covariates'])}. Give the new subjects' "
            "values with --phenotypes."
        )
    optional = {key: (run[key] or {}).get("name") for key in ("groups", "strata")}
    optional |= {"target": run["target"], "id": config.get("id"), "event": config.get("event")}
    columns = _phenotype_columns(optional | defaults | settings)
    for key, name in optional.items():
        # Without phenotypes, `id` can only be meant for a table of edges.
        if name and (match_column(name, columns) or (key == "id" and not columns)):
            defaults[key] = name
    settings = defaults | settings
    labels = {c["name"] for c in covariates if c["coding"] == "categorical"}
    inherited = [name for name in settings["covariates"] if name in labels]
    return settings | {"categorical": [*inherited, *(settings.get("categorical") or ())] or None}


def _phenotype_columns(settings: Settings) -> list[str]:
    """The names of the columns in the table of phenotypes, if there is one."""
    if not settings.get("phenotypes"):
        return []
    named = [settings.get("target"), settings.get("id"), *settings.get("covariates", ()), *ID_NAMES]
    expected = [name for name in named if name]
    path = Path(settings["phenotypes"])
    table = read_table(path, expected, settings.get("sheet"), settings.get("encoding"))
    return list(table.cells.columns.drop_duplicates(keep=False))
