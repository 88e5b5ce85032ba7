"""The record of a run: what ran, on what. docs/outputs.md describes it as run.json."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, is_dataclass
from typing import Any, Literal, Self

from cpmkit.methods.metrics import Key
from cpmkit.targets import Label


@dataclass(frozen=True)
class Covariate:
    name: str
    coding: Literal["numeric", "spline", "categorical"]
    levels: tuple[str, ...] | None
    n_missing: int


@dataclass(frozen=True)
class Labels:
    """The column that gave the groups or the strata."""

    name: str | None
    count: int


@dataclass(frozen=True)
class Folds:
    description: str
    n_folds: int  # of all repeats
    n_repeats: int


@dataclass(frozen=True)
class Permutations:
    null: str | None
    method: str | None  # a phrase
    n_permutations: int  # as run


@dataclass(frozen=True)
class Training:
    n_subjects: int


@dataclass(frozen=True)
class Family:
    """The headline's test, corrected for the targets that were tested with it."""

    n_targets: int
    p_fwer: float
    q_fdr: float


@dataclass(frozen=True, kw_only=True)
class Run:
    kind: Literal["cross_validation", "external"]
    versions: Mapping[str, str]
    checksums: Mapping[str, str]
    task: str
    target: str | None
    classes: tuple[Label, ...] | None
    n_subjects: int
    has_ids: bool = True  # or else the subjects go by their row numbers
    n_edges: int
    n_nodes: int | None
    connectomes: tuple[str, ...]
    covariates: tuple[Covariate, ...]
    groups: Labels | None
    strata: Labels | None
    options: Mapping[str, Any]
    seed: int
    splits: Folds | None = None
    test: Permutations
    intervals: str
    headline: Key | None  # None without a target
    common_metric: str | None = None  # on which models are compared, under an increment
    final_rule: Mapping[str, Any] | None = None
    ridge_scope: str | None = None
    ridge_subjects: int | None = None
    training: Training | None = None  # None for masks, too
    trained_target: str | None = None  # where the new cohort has another
    family: Family | None = None
    labels: Mapping[str, str] = field(default_factory=dict)  # by COLUMN or COLUMN:LEVEL
    notes: tuple[str, ...] = ()
    seconds: float = 0.0
    format_version: int | None = None  # of the folder that it was loaded from

    @property
    def is_external(self) -> bool:
        return self.kind == "external"

    def as_dict(self) -> dict[str, Any]:
        """The content of run.json, which leaves out the keys that do not apply."""
        absent = ["training", "trained_target"]
        if self.is_external:
            absent = ["final_rule", "ridge_scope"]
        absent += [
            key for key in ("ridge_subjects", "labels", "format_version") if not getattr(self, key)
        ]
        absent += [] if self.family else ["family"]
        return {key: value for key, value in _plain(self).items() if key not in absent}

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any]) -> Self:
        """The reverse of `as_dict`. Keys that are no field are ignored."""
        given = _frozen({f.name: saved[f.name] for f in fields(cls) if f.name in saved})
        given |= {key: kind(**given[key]) for key, kind in _PARTS.items() if given.get(key)}
        given["covariates"] = tuple(Covariate(**_frozen(each)) for each in given["covariates"])
        return cls(**given)


_PARTS: dict[str, type] = {
    "groups": Labels,
    "strata": Labels,
    "splits": Folds,
    "test": Permutations,
    "headline": Key,
    "training": Training,
    "family": Family,
}


def _frozen(saved: Mapping[str, Any]) -> dict[str, Any]:
    return {key: tuple(v) if isinstance(v, list) else v for key, v in saved.items()}


def _plain(value: Any) -> Any:
    """A copy made of dicts and lists."""
    if isinstance(value, Key):
        return value._asdict()
    if is_dataclass(value):
        value = vars(value)
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    return [_plain(item) for item in value] if isinstance(value, list | tuple) else value
