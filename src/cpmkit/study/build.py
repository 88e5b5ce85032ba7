"""A study: the subjects who can be analysed, with everything known about them lined up."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from cpmkit.data.columns import as_labels, as_table, is_missing, spelt_like
from cpmkit.data.connectomes import Connectomes
from cpmkit.data.covariates import Covariates, code_covariates, columns_like, recode, site_column
from cpmkit.data.ids import find_subjects
from cpmkit.data.matching import Matching, match_rows
from cpmkit.errors import InputError
from cpmkit.options import Options, as_tuple
from cpmkit.study import refusals
from cpmkit.targets import Continuous, Target, code_target

MIN_SUBJECTS = 6
NO_ROW = "no row in the {}"
SINGLE_COLUMNS = ("target", "event", "groups", "strata")


@dataclass(frozen=True)
class Study:
    """Every per-subject array has one entry per included subject, in the order of `rows`."""

    connectomes: Connectomes  # as passed in: excluding subjects copies nothing
    rows: np.ndarray  # int64, ascending: the included rows of connectomes.values
    subjects: np.ndarray  # their IDs, else their row numbers
    target: np.ndarray  # float64; as its kind codes it; all NaN if no target was given
    target_name: str
    kind: Target
    covariates: Covariates  # may have no columns
    groups: np.ndarray | None  # int64 codes from 0
    strata: np.ndarray | None  # int64 codes from 0
    sites: np.ndarray | None  # int64 codes from 0 of the column that `harmonize` names
    site_names: tuple[str, ...]
    missing_edges: np.ndarray  # per subject, how many edges are NaN
    missing_subjects: np.ndarray  # per edge, in how many included subjects it is NaN
    table: pd.DataFrame  # covariates, groups, strata and annotations as given, by their names
    group_name: str | None  # columns of `table`
    strata_name: str | None
    excluded: pd.DataFrame  # subject, reason
    notes: tuple[str, ...]
    unnamed: pd.DataFrame = field(default_factory=pd.DataFrame)  # codes of columns nobody named
    measures: pd.DataFrame = field(default_factory=pd.DataFrame)  # of also_predict, as given

    @property
    def all_columns(self) -> pd.DataFrame:
        """What checks may read. Results hold values of `table` alone."""
        return self.table.join(self.unnamed.drop(columns=self.table.columns, errors="ignore"))

    def origin(self, subject: int) -> tuple[str, str]:
        """Where an included subject's connectome and phenotypes came from, as far as is known."""
        row, files, paired = self.rows[subject], self.connectomes.files, self.connectomes.phenotypes
        return files[row] if files else "", paired.places[row] if paired else ""


def build_study(
    connectomes: Connectomes,
    target: Any,
    covariates: Any,
    groups: Any,
    strata: Any,
    annotations: Any,
    options: Options,
    *,
    also_predict: Any = None,
    event: Any = None,
    trained: Covariates | None = None,
    kind: Target | None = None,
    check_codes: bool = True,
) -> Study:
    """Line up, check and code everything known about the subjects, and leave out the incomplete.

    Parameters
    ----------
    connectomes : Connectomes
    target, covariates, groups, strata, annotations, also_predict : array, Series, DataFrame or None
        One row per subject. Pandas inputs that carry subject labels are matched by label.
    event : optional
        Likewise: who had the event, where the target is a time.
    options : Options
    trained, kind : optional
        For a new cohort: the model's covariates, and the kind of its target. The cohort is
        then coded like the training sample, and may be small or hold one class only.
    check_codes : bool
        Whether to refuse a value such as −9999 that lies far from the rest of its column.
    """
    adjusted = trained is not None and bool(trained.names)
    given = {
        "target": target,
        "event": None if target is None else event,
        "covariates": covariates,
        "groups": groups,
        "strata": strata,
        "annotations": annotations,
        "also_predict": also_predict,
    }
    tables = {what: _as_table(values, what) for what, values in given.items() if values is not None}
    tables = {what: table for what, table in tables.items() if len(table.columns)}
    if trained is not None and adjusted:
        tables["covariates"] = columns_like(tables.get("covariates"), trained)
    matching = match_rows(
        connectomes,
        {
            what: table.index if isinstance(given[what], pd.Series | pd.DataFrame) else len(table)
            for what, table in tables.items()
        },
    )
    ids = matching.subjects
    tables = {what: _take(table, matching.positions[what], ids) for what, table in tables.items()}
    tables.setdefault("covariates", pd.DataFrame(index=ids))
    if "target" in tables:
        tables["target"], options = _declare_target(tables["target"], tables["covariates"], options)
    site = _site(tables, options)

    reasons = _reasons_to_exclude(connectomes, tables, matching, site, options, adjusted)
    included = reasons == ""
    rows = np.flatnonzero(included)
    excluded = _excluded(connectomes, matching, reasons)
    training = trained is None and kind is None and target is not None
    refusals.check_count(len(rows), MIN_SUBJECTS if training else 1, excluded)
    tables = {what: table.iloc[rows] for what, table in tables.items()}
    single = {what: tables[what].iloc[:, 0] for what in SINGLE_COLUMNS if what in tables}
    codes = {what: as_labels(single[what])[0] for what in ("groups", "strata") if what in single}

    if trained is not None and adjusted:
        coded = recode(tables["covariates"], trained)
    else:
        coded = code_covariates(tables["covariates"], options)
    for what, table in tables.items() if check_codes else ():
        doubtful = _unsettled(table, given[what], connectomes)
        if what in ("target", "also_predict"):
            refusals.refuse_missing_codes(doubtful, [None] * doubtful.shape[1])
        elif what == "covariates":
            levels = dict(zip(coded.names, coded.levels, strict=True))
            refusals.refuse_missing_codes(doubtful, [levels.get(name) for name in doubtful])
        if what != "annotations" and training:
            refusals.refuse_level_na(doubtful)
    if target is None:
        values, kind = np.full(len(rows), np.nan), kind or Continuous()
    else:
        values, kind = code_target(single["target"], options, single.get("event"), kind)
    if training:
        refusals.check_covariates(coded, values)
        refusals.refuse_phenotypes_among_edges(connectomes, rows, tables)
    if target is not None:
        refusals.check_repeated_ids(ids[rows], codes.get("groups"))
    sites, site_names = as_labels(tables[site[0]][site[1]]) if site else (None, ())
    if site and site[0] == "covariates":
        site_names = spelt_like(site_names, coded.levels[coded.names.index(site[1])] or ())

    missing_edges, missing_subjects = connectomes.missing
    missing_subjects = missing_subjects.copy()
    for row in np.flatnonzero(~included & (missing_edges > 0)):
        missing_subjects -= np.isnan(connectomes.values[row])
    table, names = _one_table(tables)
    paired = connectomes.phenotypes
    return Study(
        connectomes=connectomes,
        rows=rows,
        subjects=ids[rows],
        target=values,
        target_name=str(single["target"].name) if target is not None else "target",
        kind=kind,
        covariates=coded,
        groups=codes.get("groups"),
        strata=codes.get("strata"),
        sites=sites,
        site_names=site_names,
        missing_edges=missing_edges[rows],
        missing_subjects=missing_subjects,
        table=table,
        group_name=names.get("groups"),
        strata_name=names.get("strata"),
        excluded=excluded,
        notes=(*connectomes.notes, *matching.notes),
        unnamed=paired.unnamed.iloc[rows].reset_index(drop=True) if paired else pd.DataFrame(),
        measures=tables.get("also_predict", pd.DataFrame()),
    )


def _as_table(values: Any, what: str) -> pd.DataFrame:
    table = as_table(values, {"covariates": "covariate"}.get(what, what))
    if what in SINGLE_COLUMNS and table.shape[1] != 1:
        raise InputError(f"The {what} must be one column, not {table.shape[1]}. Choose one.")
    return table


def _take(table: pd.DataFrame, positions: np.ndarray, ids: np.ndarray) -> pd.DataFrame:
    """The rows at these positions, labelled by subject. Position −1 gives an empty row."""
    return table.reset_index(drop=True).reindex(positions).set_axis(ids)


def _declare_target(
    target: pd.DataFrame, covariates: pd.DataFrame, options: Options
) -> tuple[pd.DataFrame, Options]:
    """`categorical` may name the target too. From here on it names covariates only."""
    name, declared = target.columns[0], as_tuple(options.categorical or ())
    if name not in declared or name in covariates:
        return target, options
    others = tuple(other for other in declared if other != name)
    return target.astype("category"), replace(options, categorical=others or None)


def _unsettled(table: pd.DataFrame, given: object, connectomes: Connectomes) -> pd.DataFrame:
    """The columns for whose odd values neither the user nor the file's reader has vouched."""
    if getattr(given, "attrs", {}).get("codes_checked"):
        return table[[]]
    checked = connectomes.phenotypes.checked if connectomes.phenotypes else ()
    return table[[name for name in table if name not in checked]]


def _site(tables: dict[str, pd.DataFrame], options: Options) -> tuple[str, str] | None:
    """The input and the column that `harmonize` names."""
    if options.harmonize == "strata":
        if "strata" not in tables:
            raise InputError("harmonize='strata' needs strata. Pass the sites as strata.")
        return "strata", tables["strata"].columns[0]
    name = site_column(options, list(tables["covariates"].columns))
    return None if name is None else ("covariates", name)


def _reasons_to_exclude(
    connectomes: Connectomes,
    tables: dict[str, pd.DataFrame],
    matching: Matching,
    site: tuple[str, str] | None,
    options: Options,
    is_new_cohort: bool,
) -> np.ndarray:
    """For each row the first reason to leave it out, or "" to keep it."""
    reasons = np.full(len(connectomes.values), "", object)
    reasons[list(connectomes.left_out)] = list(connectomes.left_out.values())
    if options.exclude:
        absent = (subject for subject, _ in connectomes.absent)
        everyone = [*matching.subjects, *matching.strangers, *absent]
        unwanted = find_subjects(as_tuple(options.exclude), everyone, "exclude")
        reasons[[str(subject) in unwanted for subject in matching.subjects]] = "named in exclude"
    positions = matching.positions
    impute = options.missing_covariates == "impute"
    for what in ("target", "event", "covariates", "groups", "strata"):
        if what not in positions:
            continue
        if is_new_cohort or not (what == "covariates" and impute):
            reasons[(positions[what] < 0) & (reasons == "")] = NO_ROW.format(what)
        for name, column in tables[what].items():
            if what == "covariates" and impute and (what, name) != site:
                continue
            kind = {"covariates": "covariate", "groups": "group", "strata": "stratum"}.get(
                what, what
            )
            reason = f"missing {kind}" + ("" if name in (what, kind) else f" {name}")
            reasons[is_missing(column) & (reasons == "")] = reason
    share = connectomes.missing[0] / connectomes.layout.n_edges
    for row in np.flatnonzero((share > 0.5) & (reasons == "")):
        reasons[row] = f"more than half of the edges are missing ({share[row]:.0%})"
    return reasons


def _excluded(connectomes: Connectomes, matching: Matching, reasons: np.ndarray) -> pd.DataFrame:
    left_out = reasons != ""
    entries = [
        *zip(matching.subjects[left_out], reasons[left_out], strict=True),
        *connectomes.absent,
        *((label, "no connectome") for label in matching.strangers),
    ]
    labels = [matching.subjects[0], *(subject for subject, _ in entries)]
    kind = str if any(isinstance(label, str) for label in labels) else np.int64
    return pd.DataFrame(entries, columns=["subject", "reason"]).astype(
        {"subject": kind, "reason": str}
    )


def _one_table(tables: dict[str, pd.DataFrame]) -> tuple[pd.DataFrame, dict[str, str]]:
    """All columns but the target, each once, and the names that groups and strata have there."""
    columns: dict[str, pd.Series] = {}
    names = {}
    for what in ("covariates", "groups", "strata", "annotations"):
        for name, column in tables[what].items() if what in tables else ():
            name, column = str(name), column.reset_index(drop=True)
            if name in columns and not columns[name].equals(column):
                name = f"{name}_{what}"
            columns[name], names[what] = column, name
    return pd.DataFrame(columns, index=range(len(tables["covariates"]))), names
