"""From the paths of a study to the arguments of `cpmkit.analyze`."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, NotRequired, TypeAlias, TypedDict

import numpy as np
import pandas as pd

from cpmkit.data.checksums import checksum
from cpmkit.data.columns import as_labels
from cpmkit.data.connectomes import Connectomes, PairedTable, as_connectomes
from cpmkit.data.filters import parse_conditions
from cpmkit.data.names import (
    N_VOLUMES,
    find_column,
    is_named_like_site,
    match_column,
    name_key,
    names_relatives,
)
from cpmkit.data.phenotype_rows import SESSION, SESSION_COLUMNS, line_up
from cpmkit.errors import InputError
from cpmkit.io.connectomes.files import Source
from cpmkit.io.connectomes.reading import read_connectomes
from cpmkit.io.connectomes.runs import MEAN_FD
from cpmkit.io.phenotypes import as_names, factors_among, phenotypes_from, read_cells
from cpmkit.io.tables import Table
from cpmkit.io.targets import expand, names_several, parts_of, unreadable
from cpmkit.io.text import PathName
from cpmkit.options import Options, as_tuple

Sources: TypeAlias = Source | Connectomes | Mapping[str, Source | Connectomes]


class StudyInputs(TypedDict):
    """The arguments of `cpmkit.analyze` that hold data."""

    connectomes: Connectomes
    target: pd.Series | pd.DataFrame | None
    event: NotRequired[pd.Series]
    covariates: pd.DataFrame | None
    groups: pd.Series | None
    strata: pd.Series | None
    annotations: pd.DataFrame | None
    also_predict: NotRequired[pd.DataFrame | None]


def read_study(
    connectomes: Sources,
    phenotypes: PathName | None,
    target: str | Sequence[str] | None = None,
    *,
    event: str | None = None,
    covariates: Iterable[str] = (),
    groups: str | None = None,
    strata: str | None = None,
    annotations: Iterable[str] = (),
    also_predict: Iterable[str] = (),
    id_column: str | None = None,
    missing_values: Iterable[object] | str | float = (),
    sheet: str | None = None,
    encoding: str | None = None,
    where: str | Iterable[str] = (),
    pair_by_order: bool = False,
    options: Options | None = None,
    **reading: Any,
) -> StudyInputs:
    """Read connectomes and phenotypes, and match them: `cpmkit.analyze(**read_study(...))`.

    Parameters
    ----------
    connectomes : path, list of paths, Connectomes, or a dict of these
        A dict names several connectomes of the same people.
    phenotypes : path or None
        The table of phenotypes.
    target, event, groups, strata : str, optional
        Columns of the phenotypes. Without `groups`, one person's runs form a group. Several
        targets, as a list, "A,B" or "ADOS_*", give a DataFrame for `analyze_many`.
    covariates, annotations, also_predict : list of str
        More columns. `mean_fd`, `n_volumes` and `session` may also come from the connectomes.
        Columns named like site, family or person are kept as codes, for the checks alone.
    id_column, missing_values, sheet, encoding
        As in `read_phenotypes`.
    where, pair_by_order
        As in `match_subjects`.
    options : Options, optional
        `categorical` applies, and the options of `read_connectomes`.
    **reading
        Further arguments of `read_connectomes`, such as `timeseries`, `filters` and `runs`.

    Returns
    -------
    dict
        `connectomes`, `target`, `covariates`, `groups`, `strata` and `annotations`; and
        `also_predict`, if it names any column.
    """
    options = options or Options()
    covariates, annotations, where = as_names(covariates), as_names(annotations), as_names(where)
    conditions = parse_conditions(where)
    filtered = [condition.column for condition in conditions]
    also_predict = as_names(also_predict)
    targets, several, damaged = as_names(target), False, {}
    if phenotypes is not None:
        # The phenotypes come first, so that a misspelt column stops the run before a long read.
        path = Path(phenotypes).expanduser()
        roles = [*covariates, *as_names(event), *as_names(groups), *as_names(strata)]
        expected = [*targets, *parts_of(target), *roles, *filtered, *also_predict, *annotations]
        cells = read_cells(path, expected, id_column, sheet, encoding)
        if several := names_several(target, cells):
            targets = expand(parts_of(target), cells, roles, id_column)
            as_text = as_names(as_tuple(options.categorical or ())) + factors_among(targets, cells)
            damaged = unreadable(targets, cells, id_column, as_text, missing_values)
    readable = [name for name in targets if name not in damaged]
    measured = [*readable, *also_predict, *covariates, *filtered]
    declared = [
        covariates[name] if isinstance(name, int) and name < len(covariates) else str(name)
        for name in (*as_tuple(options.categorical), options.harmonize)
        if name is not None
    ]
    labels = [
        *as_names(event),
        *as_names(groups),
        *as_names(strata),
        *(n for n in declared if n in measured),
    ]
    if both := [name for name in targets if name_key(name) in map(name_key, covariates)]:
        raise InputError(f"{both[0]!r} is both the target and a covariate. Drop the covariate.")

    reading |= {"options": options, "id_column": id_column, "encoding": encoding}
    numbered: list[str] = []
    categories = [name for name in readable if name in declared]
    if phenotypes is None:
        if measured or labels or annotations:
            name = [*measured, *labels, *annotations][0]
            raise InputError(f"{name!r} is a column of the phenotypes. Pass them (--phenotypes).")
        found = _connectomes(connectomes, **reading)
        table, id_name, has_runs = pd.DataFrame(index=found.ids), None, found.ids_repeat
        places = ("",) * len(found.values)
    else:
        if not _column_names(cells):
            numbered = list(cells.cells.columns)
        factors = factors_among([*readable, *also_predict, *covariates], cells)
        categories, labels = categories + factors, labels + factors
        measured_here, labels_here, annotated_here = (
            [name for name in names if not _may_come_with_files(name, cells.cells.columns)]
            for names in (measured, labels, annotations)
        )
        # A cohort's export has thousands of columns. The first few serve as hints in messages.
        wanted = {find_column(name, cells.cells.columns, cells.source) for name in annotated_here}
        wanted.update(cells.cells.columns[:12])

        def is_wanted(name: str) -> bool:
            return name in wanted or name_key(name) in SESSION_COLUMNS or _is_usual_annotation(name)

        table = phenotypes_from(
            cells, id_column, measured_here, labels_here, missing_values, is_wanted
        )
        reading["skip"] = [path, *reading.get("skip", ())]
        is_one_file = _is_same_file(connectomes, path)
        if is_one_file:
            reading["sheet"] = sheet
        found = _connectomes(connectomes, phenotype_columns=_column_names(cells), **reading)
        found = replace(found, checksums=found.checksums | checksum([path]))
        id_name, has_runs = table.index.name, found.ids_repeat
        by_order = pair_by_order or (is_one_file and not has_runs and _has_no_ids(found, id_name))
        copy = isinstance(connectomes, Connectomes)
        found, table, partners = line_up(found, table, conditions, by_order, copy)
        places = tuple(cells.where(row) if row >= 0 else "" for row in partners)
        if id_name is not None and id_name not in table:
            table[id_name] = found.ids

    def column(name: str) -> pd.Series:
        values = table[find_column(name, table.columns, "the phenotypes")].rename(name)
        return values.astype("category") if name in categories else values

    def columns(names: Sequence[str]) -> pd.DataFrame | None:
        return pd.concat(map(column, names), axis=1) if names else None

    titles = {name: f"column {name}" if name in numbered else name for name in targets}
    named = [*targets, *as_names(id_name), *covariates, *labels, *annotations]
    named += also_predict
    taken = set(map(name_key, named))
    usual = [name for name in table if _is_usual_annotation(name) and name_key(name) not in taken]
    unnamed = pd.DataFrame({name: _codes(table[name]) for name in usual}, range(len(places)))
    found = replace(
        found, phenotypes=PairedTable(places, frozenset([*named, *titles.values()]), unnamed)
    )
    predicted = pd.DataFrame(
        {title: np.nan if name in damaged else column(name) for name, title in titles.items()},
        table.index,
    )
    if damaged:
        predicted.attrs["unreadable"] = {titles[name]: why for name, why in damaged.items()}
    people = None
    if found.ids_repeat and reading.get("runs") == "average":
        raise InputError(
            "IDs repeat in the phenotypes, but connectomes can be averaged only by IDs of their "
            "own. List those in a file (--ids), or pass runs='keep'."
        )
    if found.ids_repeat and (has_runs or reading.get("runs")):
        people = pd.Series(found.ids, table.index, name="person")
    inputs: StudyInputs = {
        "connectomes": found,
        "target": predicted if several else predicted.iloc[:, 0] if targets else None,
        "covariates": columns(covariates),
        "groups": people if groups is None else column(groups),
        "strata": None if strata is None else column(strata),
        "annotations": columns(annotations),
    }
    if also_predict:
        inputs["also_predict"] = columns(also_predict)
    if event is not None:
        inputs["event"] = column(event)
    return inputs


def match_subjects(
    connectomes: Connectomes,
    phenotypes: pd.DataFrame,
    *,
    where: str | Iterable[str] = (),
    pair_by_order: bool = False,
    copy: bool = True,
) -> tuple[Connectomes, pd.DataFrame]:
    """Line up connectomes and phenotypes by subject.

    Parameters
    ----------
    connectomes : Connectomes
        As `read_connectomes` returns them. Without IDs they are paired by row order.
    phenotypes : DataFrame
        With the IDs in a named or text index, or in a column such as `participant_id`.
    where : str or list of str
        Conditions that a subject must meet, such as `"mean_fd < 0.2"` or `"site in NYU,PITT"`.
    pair_by_order : bool
        Pair the first connectome with the first row, and so on, whatever their labels.
    copy : bool
        If false, the connectomes' rows may be reordered in place, which saves memory.

    Returns
    -------
    connectomes : Connectomes
        In the order of the phenotypes, unless large and memory-mapped. They record who has no
        partner or fails a condition, and `cpmkit.analyze` lists those subjects as left out.
    table : DataFrame
        One row for each connectome, indexed by its ID, and blank where that is left out.
    """
    return line_up(connectomes, phenotypes, parse_conditions(where), pair_by_order, copy)[:2]


def _codes(column: pd.Series) -> pd.Series:
    """Who shares a value, and nothing else about it."""
    codes = pd.Series(as_labels(column)[0], dtype="Int64")
    return codes.mask(codes < 0)


def _is_same_file(source: object, path: Path) -> bool:
    if not isinstance(source, str | PathLike):
        return False
    return Path(source).expanduser().resolve() == path.resolve()


def _column_names(table: Table) -> list[str]:
    """Without the numbers that stand in for a header, which edges may go by too."""
    return [name for name in table.cells.columns if not name.isdecimal()]


def _has_no_ids(connectomes: Connectomes, id_name: object) -> bool:
    return id_name is None or connectomes.id_source != "stated"


def _is_usual_annotation(name: str) -> bool:
    """Columns that the audit looks at, although the user did not name them."""
    return names_relatives(name) or is_named_like_site(name)


def _may_come_with_files(name: str, columns: Iterable[str]) -> bool:
    from_files = name_key(name).endswith((name_key(MEAN_FD), name_key(N_VOLUMES), SESSION))
    return from_files and match_column(name, columns) is None


def _connectomes(source: Sources, *, options: Options, **reading: Any) -> Connectomes:
    if isinstance(source, Mapping):
        parts = {name: _connectomes(s, options=options, **reading) for name, s in source.items()}
        return as_connectomes(parts, options)
    if isinstance(source, Connectomes):
        return source
    return read_connectomes(source, options=options, **reading)
