"""The figures of docs/features-and-models.md: `abide`, `tangent`, `speed` and `level`."""

from contextlib import redirect_stdout
from functools import partial
from io import StringIO
from pathlib import Path
from tempfile import TemporaryDirectory
from time import process_time
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.spatial.distance import squareform
from sklearn.base import BaseEstimator
from sklearn.linear_model import RidgeCV
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import KFold

import cpmkit
from benchmarks import simulation
from benchmarks.calibration import smallest_p_values
from benchmarks.designs import ABIDE, DAMAGED_OR_DUPLICATE, Design, Population
from benchmarks.tables import header, machine, row
from cpmkit import cli
from cpmkit.errors import InputError
from cpmkit.kernels.parallel import threads
from cpmkit.methods.registry import prepare

QUICK: dict[str, Any] = {"n_permutations": 0, "audit": False, "n_repeats": 1, "n_jobs": 1}
SCORES = {
    "age, r": ("AGE_AT_SCAN", "", "connectome", "r"),
    "autism, pooled AUC": ("DX_GROUP", "", "connectome", "roc_auc_pooled"),
    "age beyond sex, motion and site, Δq²": (
        *("AGE_AT_SCAN", "SEX,func_mean_fd,SITE_ID"),
        *("increment", "q2"),
    ),
}
# The transform, and what the scans' lengths go with
LEVEL_CELLS = [
    ("log", "nothing"),
    ("partial", "nothing"),
    ("log", "motion"),
    ("partial", "motion"),
    ("log", "the target, and are left out"),
    ("log", "the target, and are a covariate"),
]


def complete_abide() -> tuple[pd.DataFrame, np.ndarray]:
    people, edges = pd.read_csv(ABIDE / "participants.tsv", sep="\t"), np.load(ABIDE / "edges.npy")
    complete = ~np.isnan(edges).any(axis=1)
    return people[complete].reset_index(drop=True), edges[complete]


def value(result: cpmkit.Result, model: str, metric: str) -> float:
    return result.scores.set_index(["model", "network", "metric"])["value"][model, "both", metric]


def abide(models: list[str], transforms: list[str]) -> None:
    """Through `cpmkit run`, on one draw of 10 folds."""
    people, edges = complete_abide()
    header("score", *(f"{model}, {transform}" for model in models for transform in transforms))
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        np.save(folder / "edges.npy", edges)
        people.to_csv(folder / "people.tsv", sep="\t", index=False)
        duplicates = people["SUB_ID"][people["SUB_ID"].isin(DAMAGED_OR_DUPLICATE)].astype(str)

        def run(score: str, model: str, transform: str) -> str:
            target, covariates, *key = SCORES[score]
            flags = f"--id SUB_ID --target {target} --model {model} --edge-order upper"
            flags += " --pair-by-order --n-repeats 1 --n-permutations 0 --no-audit --no-report"
            if covariates:
                flags += f" --covariates {covariates} --exclude {','.join(duplicates)}"
            if transform != "none":
                flags += f" --transform {transform} --edge-values z"
            paths = [folder / "edges.npy", "--phenotypes", folder / "people.tsv"]
            paths += ["--out", folder / "out", "--overwrite"]
            with redirect_stdout(StringIO()):
                assert not cli.main(["run", *map(str, paths), *flags.split()])
            return f"{value(cpmkit.load(folder / 'out'), *key):.3f}"

        for score in SCORES:
            row(score, *(run(score, model, each) for model in models for each in transforms))


class Shrunken(BaseEstimator):
    """Hands nilearn the matrices, since ABIDE's time series are not at hand."""

    def fit(self, r: np.ndarray) -> Self:
        self.covariance_ = 0.7 * r + 0.3 * np.eye(len(r))
        return self


def tangent(n_folds: int, n_subjects: int | None) -> None:
    from nilearn.connectome import ConnectivityMeasure

    people, edges = complete_abide()
    chosen = np.sort(np.random.default_rng(0).permutation(len(edges))[:n_subjects])
    people, edges = people.iloc[chosen], edges[chosen]
    r = np.array([squareform(np.tanh(own)) + np.eye(116) for own in edges.astype(float)])
    folds = list(KFold(n_folds, shuffle=True, random_state=0).split(edges))
    targets = np.column_stack([people["AGE_AT_SCAN"], people["DX_GROUP"] == 2])
    predicted, began = np.empty(targets.shape), process_time()
    for train, test in folds:
        space = ConnectivityMeasure(
            Shrunken(), kind="tangent", vectorize=True, discard_diagonal=True
        )
        ridge = RidgeCV(np.logspace(-2, 5, 29), alpha_per_target=True)
        ridge.fit(space.fit_transform(list(r[train])), targets[train])
        predicted[test] = ridge.predict(space.transform(list(r[test])))
    header(f"{len(r)} subjects, {n_folds} folds", "age, r", "autism, pooled AUC", "CPU seconds")
    age, autism = np.corrcoef(predicted[:, 0], targets[:, 0])[0, 1], predicted[:, 1]
    scores = f"{age:.3f}", f"{roc_auc_score(targets[:, 1], autism):.3f}"
    row("nilearn's tangent space, RidgeCV", *scores, f"{process_time() - began:.0f}")

    options = {"transform": "log", "edge_values": "r", "model": "kernel_ridge", "cv": folds}
    began, found = process_time(), []
    for target, metric in zip(targets.T, ("r", "roc_auc_pooled"), strict=True):
        found.append(value(cpmkit.analyze(r, target, **QUICK | options), "connectome", metric))
    row("cpmkit", *(f"{own:.3f}" for own in found), f"{process_time() - began:.0f}")


def speed(n_matrices: int, n_nodes: int = 400) -> None:
    rng = np.random.default_rng(0)
    distinct = [np.corrcoef(rng.standard_normal((n_nodes, 600))) for _ in range(10)]
    z = np.array([np.arctanh(squareform(own, checks=False)) for own in distinct], np.float32)
    study, _, options = simulation.prepare(
        np.resize(z, (n_matrices, z.shape[1])),
        rng.standard_normal(n_matrices),
        **QUICK | {"edge_order": "upper", "edge_values": "z", "transform": "log"},
    )
    with threads(1):
        began = process_time()
        for index in range(n_matrices):
            np.linalg.eigh(distinct[index % len(distinct)])
    bare, began = process_time() - began, process_time()
    prepare(study, options)
    ours = process_time() - began
    header(f"{n_matrices} matrices of {n_nodes} nodes; {machine()}", "eigh", "log", "ratio")
    row("CPU seconds, one thread", f"{bare:.2f}", f"{ours:.2f}", f"{ours / bare:.2f}")


def scanned(edges: np.ndarray, lengths: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The correlations of so many volumes, where `edges` are the true matrix's logarithm."""
    gaps = np.isnan(edges)
    logs = np.nan_to_num((edges - np.nanmean(edges)) / np.nanstd(edges))
    n_nodes = len(squareform(logs[0]))
    found = []
    for own, length in zip((0.6 * np.sqrt(n_nodes) * logs + 3) / n_nodes, lengths, strict=True):
        values, vectors = np.linalg.eigh(squareform(own))
        series = (
            vectors * np.exp(np.minimum(values, 6) / 2) @ rng.standard_normal((n_nodes, length))
        )
        found.append(squareform(np.corrcoef(series), checks=False))
    return np.where(gaps, np.nan, found)


def null_study(seed: int, transform: str, cause: str, **sizes: int) -> dict[str, float]:
    """A random design without an effect, in which censoring leaves 20 to 240 volumes."""
    rng = np.random.default_rng(seed)
    fixed: dict[str, Any] = dict(sizes)
    if cause != "nothing":
        fixed["confound"] = "linear"  # so motion acts on the target, and is a covariate
    if cause.startswith("the target"):
        fixed["target"] = "normal"
    population = Population(Design.draw(rng, **fixed), 0.0, rng)
    study = population.study(rng)
    lengths = np.full(len(study["target"]), 240)
    if cause != "nothing":
        restless = rng.standard_normal(len(lengths))
        if study["groups"] is not None:
            restless = restless[study["groups"]]
        censored = 5 * study["covariates"]["motion"].to_numpy() * np.exp(0.7 * restless)
        lengths = (20 + 220 * np.exp(-censored)).astype(int)
        if cause.startswith("the target"):
            study["target"] = study["target"] - 0.015 * lengths
        role = "covariates" if cause.endswith("a covariate") else "annotations"
        study[role] = pd.DataFrame(study.get(role)).assign(n_volumes=lengths)
    study["connectomes"] = scanned(study["connectomes"], lengths, rng)
    options = population.options() | {"random_state": seed}
    transforming = options | QUICK | {"transform": transform, "edge_values": "r"}
    annotations = study.pop("annotations", None)
    try:
        built, _, settings = simulation.prepare(**study, **transforming)
        edges = prepare(built, settings)[0].values
        assert len(edges) == len(lengths)
        found = smallest_p_values(**study | {"connectomes": edges}, **options)
    except InputError:
        return {}
    claimed = found.get("headline", 1) <= 0.05
    if claimed and annotations is not None:
        result = cpmkit.analyze(
            **study, annotations=annotations, keep_damaged="all", **transforming
        )
        claimed = not (result.verdicts.finding and result.verdicts.finding.withheld)
    return found | {"not withheld": float(claimed)}


def level(count: int, cache: Path | None, name: str, **sizes: int) -> None:
    tests = ["headline", "p_fwer", "NBS", "TFCE"]
    header("transform", "lengths go with", "studies", *tests, "headline, not withheld")
    for transform, cause in LEVEL_CELLS:
        measure = partial(null_study, transform=transform, cause=cause, **sizes)
        found = simulation.repeat(f"{name} {transform} {cause} {sizes}", measure, count, cache)
        found = found.dropna(subset="headline")
        rates = [*(found[tests] <= 0.05).mean(), found["not withheld"].mean()]
        row(transform, cause, len(found), *(f"{rate:.1%}" for rate in rates))


def main() -> None:
    parser = simulation.parser_for(__doc__, n_datasets=1000)
    parser.add_argument("part", choices=["abide", "tangent", "speed", "level"])
    parser.add_argument("--models", nargs="+", default=["linear", "kernel_ridge"])
    parser.add_argument("--transforms", nargs="+", default=["none", "log", "partial"])
    parser.add_argument("--folds", type=int, default=10, help="of tangent")
    parser.add_argument("--matrices", type=int, default=1000, help="of speed")
    parser.add_argument("--name", default="transforms", help="another name gives other seeds")
    parser.add_argument("--subjects", type=int, help="of tangent (all) and level (random)")
    parser.add_argument("--nodes", type=int, help="of level (random)")
    given = parser.parse_args()
    sizes = {name: size for name in ("subjects", "nodes") if (size := getattr(given, name))}
    match given.part:
        case "abide":
            abide(given.models, given.transforms)
        case "tangent":
            tangent(given.folds, given.subjects)
        case "speed":
            speed(given.matrices)
        case "level":
            level(given.n_datasets, given.cache, given.name, **sizes)


if __name__ == "__main__":
    main()
