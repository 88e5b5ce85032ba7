"""Several targets of one cohort: what they share is done once, and their tests are corrected."""

from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from itertools import combinations
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import joblib
import numpy as np
import pandas as pd
import xxhash

from cpmkit.analysis.findings import TRANSFER_COLUMNS
from cpmkit.analysis.many import COLUMNS, ManyFindings, Packed
from cpmkit.analysis.run import Family
from cpmkit.analysis.wording import printable
from cpmkit.audit.family import in_family
from cpmkit.audit.headline import headline_key, score_row
from cpmkit.data.atlas import Atlas
from cpmkit.data.columns import as_table
from cpmkit.data.connectomes import Connectomes
from cpmkit.data.given import Values
from cpmkit.data.mapped_file import watch_file
from cpmkit.errors import InputError
from cpmkit.inference.family import false_discovery, family_wise
from cpmkit.kernels.sample import SharedDraws
from cpmkit.methods.registry import prepare
from cpmkit.options import Options, as_tuple
from cpmkit.progress import Progress
from cpmkit.study.build import Study, build_study
from cpmkit.study.cohort import cohort_splits, positions_in, splits_within, with_splits
from cpmkit.targets import Continuous
from cpmkit.workflows.analyze import Prepared, run_analysis
from cpmkit.workflows.inspection import inspect_subjects, logger
from cpmkit.workflows.transfer import Transfer

if TYPE_CHECKING:
    from distributed import Client


class Studies(NamedTuple):
    names: list[str]  # of all targets, as given
    cohort: Study  # everyone who has any of them
    usable: dict[str, tuple[Study, Options]]
    failed: dict[str, str]


def build_studies(
    connectomes: Connectomes,
    targets: pd.DataFrame,
    others: tuple[Values | None, Values | None, Values | None, Values | None],
    options: Options,
    also_predict: Values | None = None,
    events: pd.DataFrame | None = None,
) -> Studies:
    """`others` are the covariates, groups, strata and annotations."""
    failed = dict(targets.attrs.get("unreadable", {}))
    targets = as_table(targets, "target")
    names = list(targets)
    failed = {name: why for name, why in failed.items() if name in names}
    if events is not None and not (isinstance(events, pd.DataFrame) and {*events} <= {*names}):
        raise InputError(
            "Among several targets, each time needs its own event column. Run one at a time, or "
            "pass analyze_many a DataFrame as event, with columns named like those targets."
        )
    declared = as_tuple(options.categorical or ())
    targets = targets.astype({name: "category" for name in names if name in declared})
    options = replace(options, categorical=[n for n in declared if n not in names] or None)
    classless = replace(options, positive_class=None)

    def study_of(column: pd.Series) -> tuple[Study, Options]:
        """`positive_class` is meant for the targets that hold it."""
        event = None if events is None else events.get(column.name)
        build = partial(
            build_study, connectomes, column, *others, also_predict=also_predict, event=event
        )
        if options.positive_class is not None:
            with suppress(InputError):
                return build(options), options
        return build(classless), classless

    usable = {}
    for name in [name for name in names if name not in failed]:
        with _noting(failed, name):
            usable[name] = study_of(targets[name])
    _require_some(usable, failed)
    if options.positive_class is not None and all(own is classless for _, own in usable.values()):
        raise InputError(
            f"No target has the class {options.positive_class!r}. Drop positive_class."
        )
    anyone = pd.Series(np.arange(len(targets)), targets.index, float, "target")
    anyone[targets[list(usable)].isna().all(axis=1).to_numpy()] = np.nan
    cohort = build_study(
        connectomes, anyone, *others, classless, kind=Continuous(), check_codes=False
    )
    return Studies(names, replace(cohort, target=cohort.target * np.nan), usable, failed)


def prepare_each(studies: Studies) -> dict[str, Callable[[], Prepared]]:
    """Do the shared work. What is left for a target is put off, as its folds take memory."""
    cohort, (first, options) = studies.cohort, next(iter(studies.usable.values()))
    everyone, method = prepare(replace(cohort, kind=first.kind), options)
    inspection = inspect_subjects(cohort, options)
    splits = cohort_splits(cohort, (study for study, _ in studies.usable.values()), method.options)
    units = np.arange(len(cohort.rows)) if cohort.groups is None else cohort.groups

    def prepared(name: str) -> Prepared:
        study, own = studies.usable[name]
        among = positions_in(cohort, study)
        seed = xxhash.xxh32_intdigest(f"{own.random_state} {name}".encode())
        sample, method = prepare(study, own, everyone.subset(among))
        return Prepared(
            replace(sample, shared=SharedDraws(units[among], int(units.max()) + 1, seed)),
            method,
            splits_within(splits, cohort, study, method.options),
            inspection.among(study, among),
        )

    return {name: partial(prepared, name) for name in studies.usable}


def run_many(
    studies: Studies,
    *,
    test_connectomes: Connectomes | None = None,
    atlas: Atlas | None = None,
    progress: Progress | None = None,
    checkpoint: Path | None = None,
    client: "Client | None" = None,
) -> ManyFindings:
    check_inputs, failed = watch_file(studies.cohort.connectomes), dict(studies.failed)
    for name, reason in failed.items():
        logger.warning(printable(f"{name} is left out. {reason}"))
    transfers: list[dict[Hashable, object]] = []
    packed, rows, statistics, maps = {}, {}, {}, {}
    for number, (name, prepared) in enumerate(prepare_each(studies).items(), 1):
        label = printable(f"{name} ({number} of {len(studies.usable)})")
        with _noting(failed, name):
            (study, options), ready = studies.usable[name], prepared()
            others = study.measures.drop(columns=name, errors="ignore")
            transfer = Transfer.of(replace(study, measures=others), test_connectomes)
            findings = run_analysis(
                study,
                options,
                atlas=atlas,
                progress=progress and partial(_labelled, progress, label),
                checkpoint=checkpoint and checkpoint / joblib.hash(ready.sample.shared),
                client=client,
                prepared=ready,
            )
            findings = transfer.added_to(findings, with_splits(options, ready.splits, study))
            transfers += [{"target": name} | row for row in findings.transfer.to_dict("records")]
            key = headline_key(findings)
            scores = score_row(findings, key)
            rows[name] = {"n": findings.record.n_subjects, "metric": key.metric, **scores}
            if not np.isnan(scores["p_value"]):
                sign = 1 if key.measure.larger_is_better else -1
                statistics[name] = sign * findings.nulls[str(key)].to_numpy()
            if study.kind.width == 1:  # or else it has a map for each class
                maps[name] = findings.edges["r"].fillna(0).to_numpy(np.float32)
            packed[name] = Packed.of(findings)
            del findings, ready, transfer  # or two targets' worth would be in memory
        check_inputs()
    _require_some(packed, failed)

    table = _corrected(pd.DataFrame.from_dict(rows, orient="index"), statistics)
    for name in statistics:
        family = Family(len(statistics), *map(float, table.loc[name, ["p_fwer", "q_fdr"]]))
        packed[name] = packed[name].changed(partial(in_family, family=family))
    table = table.reindex(studies.names).rename_axis("target").reset_index()
    table["n"] = table["n"].fillna(0).astype(np.int64)
    matrix = pd.DataFrame(transfers, columns=["target", *TRANSFER_COLUMNS])
    return ManyFindings(table[COLUMNS], _likeness(maps), matrix, failed, packed)


def _corrected(table: pd.DataFrame, statistics: Mapping[str, np.ndarray]) -> pd.DataFrame:
    """The family is the targets that were tested."""
    table = table.assign(p_fwer=np.nan, q_fdr=np.nan)
    if tested := list(statistics):
        p_values = table["p_value"][tested].to_numpy()
        # A model without edges has p = 1, whatever its score.
        corrected = np.maximum(family_wise(np.column_stack(list(statistics.values()))), p_values)
        table.loc[tested, "p_fwer"] = corrected
        table.loc[tested, "q_fdr"] = false_discovery(p_values)
    return table


def _likeness(maps: Mapping[str, np.ndarray]) -> pd.DataFrame:
    pairs = pd.DataFrame(combinations(maps, 2), columns=["a", "b"], dtype=str)
    if pairs.empty:
        return pairs.assign(r=np.empty(0))
    with np.errstate(invalid="ignore", divide="ignore"):
        r = np.corrcoef(list(maps.values()))
    return pairs.assign(r=r[np.triu_indices(len(maps), 1)])


def _labelled(
    progress: Progress, label: str, stage: str, done: int, total: int, left: float | None
) -> object:
    return progress(f"{label}: {stage}", done, total, left)


@contextmanager
def _noting(failed: dict[str, str], name: str) -> Iterator[None]:
    """One target's bad input does not stop the others."""
    try:
        yield
    except InputError as error:
        failed[name] = str(error)


def _require_some(usable: Mapping[str, object], failed: Mapping[str, str]) -> None:
    if not usable:
        name, reason = next(iter(failed.items()))
        raise InputError(f"None of the targets can be analysed. {name}: {reason}")
