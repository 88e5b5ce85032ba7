"""Fixed designs, on which power and the audit's claims are measured.

A scenario turns a seed and a true R² into the arguments of `cpmkit.analyze`. With a true R² of 0
the edges tell nothing about the target beyond the covariates, strata and groups that it passes.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.model_selection import StratifiedKFold

from cpmkit.simulate import Cohort, block_model, cohort

N_SUBJECTS = 100
N_NODES = 30
PLANTED_R2 = 0.25
CONFOUND_R2 = 0.5
ABIDE = Path(__file__).resolve().parents[2] / "shared" / "data" / "abide"

Arguments = dict[str, Any]


@dataclass(frozen=True)
class Scenario:
    title: str
    make: Callable[[int, float], Arguments]


SCENARIOS: dict[str, Scenario] = {}


def scenario(title: str) -> Callable[[Callable[[int, float], Arguments]], Any]:
    def register(make: Callable[[int, float], Arguments]) -> Any:
        SCENARIOS[make.__name__] = Scenario(title, make)
        return make

    return register


def draw(seed: int, true_r2: float, **design: Any) -> Cohort:
    return cohort(N_SUBJECTS, N_NODES, true_r2=true_r2, random_state=seed, **design)


def arguments(data: Cohort, *covariates: str, **more: Any) -> Arguments:
    return {
        "connectomes": data.edges,
        "target": data.target,
        "covariates": data.phenotypes[list(covariates)] if covariates else None,
    } | more


def z_score(values: Any) -> np.ndarray:
    values = np.asarray(values, float)
    return (values - values.mean(axis=0)) / values.std(axis=0)


@scenario("Plain noise")
def noise(seed: int, true_r2: float) -> Arguments:
    return arguments(draw(seed, true_r2))


@scenario("Confound")
def confound(seed: int, true_r2: float) -> Arguments:
    return arguments(draw(seed, true_r2, confound_r2=CONFOUND_R2), "motion")


@scenario("Confound, five repeats")
def five_repeats(seed: int, true_r2: float) -> Arguments:
    return confound(seed, true_r2) | {"n_repeats": 5}


@scenario("Confound, binary target")
def confound_binary(seed: int, true_r2: float) -> Arguments:
    return arguments(draw(seed, true_r2, confound_r2=CONFOUND_R2, binary=True), "motion")


@scenario("Twins")
def twins(seed: int, true_r2: float) -> Arguments:
    data = draw(seed, true_r2, family_size=2, family_share=0.8)
    return arguments(data, groups=data.phenotypes["family"])


@scenario("Twins and a confound")
def twins_confound(seed: int, true_r2: float) -> Arguments:
    data = draw(seed, true_r2, confound_r2=CONFOUND_R2, family_size=2, family_share=0.8)
    return arguments(data, "motion", groups=data.phenotypes["family"])


@scenario("Twins and a confound, binary target")
def twins_binary(seed: int, true_r2: float) -> Arguments:
    data = twins_confound(seed, true_r2)
    return data | {"target": (data["target"] > 0).astype(int)}


@scenario("Sites that differ in mean and variance, as strata")
def sites(seed: int, true_r2: float) -> Arguments:
    data = draw(seed, true_r2, n_sites=4, site_effect=0.8)
    return arguments(data, strata=data.phenotypes["site"])


@scenario("The same sites, as a covariate")
def sites_covariate(seed: int, true_r2: float) -> Arguments:
    return arguments(draw(seed, true_r2, n_sites=4, site_effect=0.8), "site")


@scenario("Noise that grows with motion")
def motion_noise(seed: int, true_r2: float) -> Arguments:
    data = draw(seed, true_r2)
    motion = data.phenotypes["motion"].to_numpy()
    scale = motion / motion.mean()
    return arguments(
        data,
        "motion",
        connectomes=z_score(data.edges) * scale[:, None],
        target=data.target * scale + 0.5 * z_score(motion),
    )


@scenario("Sparse tied counts, Spearman")
def sparse_counts(seed: int, true_r2: float) -> Arguments:
    data = draw(seed, true_r2, counts=True, zero_fraction=0.7)
    order = np.argsort(data.target)  # the row order that fools ranks which break ties by row
    return {"connectomes": data.edges[order], "target": data.target[order], "statistic": "spearman"}


@scenario("Hardly any edge selected (Bonferroni)")
def no_edges(seed: int, true_r2: float) -> Arguments:
    return arguments(draw(seed, true_r2), correction="bonferroni")


@scenario("Unbalanced classes, stratified folds")
def unbalanced(seed: int, true_r2: float) -> Arguments:
    return arguments(draw(seed, true_r2, binary=True, prevalence=0.2))


@scenario("The same with `StratifiedKFold` and few edges")
def user_stratified(seed: int, true_r2: float) -> Arguments:
    splitter = StratifiedKFold(5, shuffle=True, random_state=seed)
    return unbalanced(seed, true_r2) | {"cv": splitter, "threshold": 0.001}


@scenario("Leave-one-out")
def leave_one_out(seed: int, true_r2: float) -> Arguments:
    return noise(seed, true_r2) | {"cv": "loo"}


@scenario("Nested tuning of the threshold")
def nested(seed: int, true_r2: float) -> Arguments:
    return noise(seed, true_r2) | {"threshold": [0.05, 0.01, 0.001]}


@scenario("Skewed target")
def skewed(seed: int, true_r2: float) -> Arguments:
    data = draw(seed, true_r2)
    return arguments(data, target=np.exp(data.target))


@scenario("Skewed target and a confound")
def skewed_confound(seed: int, true_r2: float) -> Arguments:
    data = draw(seed, true_r2)
    motion = z_score(data.phenotypes["motion"])
    return arguments(
        data,
        "motion",
        connectomes=add_to_a_fifth(data.edges, motion, seed),
        target=np.exp(data.target) + 2 * motion,
    )


@scenario("Age² acts on edges and target")
def age_squared(seed: int, true_r2: float) -> Arguments:
    data = draw(seed, true_r2)
    curve = z_score(z_score(data.phenotypes["age"]) ** 2)
    return arguments(
        data, "age", connectomes=add_to_a_fifth(data.edges, curve, seed), target=data.target + curve
    )


@scenario("Age², binary target")
def age_squared_binary(seed: int, true_r2: float) -> Arguments:
    continuous = age_squared(seed, true_r2)
    return continuous | {"target": (continuous["target"] > 0).astype(int)}


@scenario("The same, with `splines` for age")
def age_squared_splines(seed: int, true_r2: float) -> Arguments:
    return age_squared_binary(seed, true_r2) | {"splines": "age"}


@scenario("A U in bell-shaped age, 500 subjects")
def age_squared_large(seed: int, true_r2: float) -> Arguments:
    # A larger sample sees through a smaller misfit of the curve, and this one is no polynomial.
    data = cohort(5 * N_SUBJECTS, N_NODES, true_r2=true_r2 / 5, random_state=seed)
    age = np.random.default_rng([seed, 3]).normal(40, 8, len(data.edges))
    curve = z_score(np.hypot(age - 40, 8))
    return {
        "connectomes": add_to_a_fifth(data.edges, curve, seed),
        "target": data.target + curve,
        "covariates": age[:, None],
    }


@scenario("Age acts in opposite ways in the two sexes")
def age_by_sex(seed: int, true_r2: float) -> Arguments:
    data = draw(seed, true_r2)
    product = z_score(data.phenotypes["age"]) * np.where(data.phenotypes["sex"] == "F", 1, -1)
    edges = add_to_a_fifth(data.edges, product, seed)
    return arguments(data, "age", "sex", connectomes=edges, target=data.target + product)


@scenario("Age², among 5 covariates and 20 sites")
def many_covariates(seed: int, true_r2: float) -> Arguments:
    data = age_squared(seed, true_r2)
    others = pd.DataFrame(np.random.default_rng([seed, 6]).standard_normal((N_SUBJECTS, 4)))
    sites = (np.arange(N_SUBJECTS) % 20).astype(str)
    covariates = data["covariates"].join(others.add_prefix("other_")).assign(site=sites)
    return data | {"covariates": covariates}


@scenario("The same, binary target")
def many_covariates_binary(seed: int, true_r2: float) -> Arguments:
    data = many_covariates(seed, true_r2)
    return data | {"target": (data["target"] > 0).astype(int)}


def add_to_a_fifth(edges: np.ndarray, cause: np.ndarray, seed: int) -> np.ndarray:
    affected = np.random.default_rng([seed, 4]).random(edges.shape[1]) < 0.2
    return z_score(edges) + 0.5 * np.outer(cause, affected)


@cache
def read_abide() -> tuple[np.ndarray, pd.DataFrame]:
    edges = np.load(ABIDE / "edges.npy")
    people = pd.read_csv(ABIDE / "participants.tsv", sep="\t")
    usable = np.isnan(edges).mean(axis=1) < 0.5
    return edges[usable], people[usable].reset_index(drop=True)


@scenario("ABIDE's edges, a made-up target that follows age and motion")
def abide(seed: int, true_r2: float) -> Arguments:
    all_edges, people = read_abide()
    rng = np.random.default_rng([seed, 5])
    rows = rng.choice(len(people), N_SUBJECTS, replace=False)
    among_nodes = np.isin(np.triu_indices(116, 1), rng.choice(116, N_NODES, replace=False))
    edges = all_edges[rows][:, among_nodes.all(axis=0)]
    covariates = people.loc[rows, ["AGE_AT_SCAN", "func_mean_fd"]].reset_index(drop=True)
    trait = z_score(np.nan_to_num(edges[:, :10]).sum(axis=1))  # ten edges of the first node
    target = (
        np.sqrt(true_r2) * trait
        + np.sqrt(CONFOUND_R2) * z_score(z_score(covariates).sum(axis=1))
        + np.sqrt(1 - CONFOUND_R2 - true_r2) * rng.standard_normal(N_SUBJECTS)
    )
    return {"connectomes": edges, "target": target, "covariates": covariates}


def autism(seed: int) -> Arguments:
    """A real effect, made faint by taking few subjects and nodes."""
    all_edges, people = read_abide()
    rng = np.random.default_rng([seed, 7])
    rows = rng.choice(np.flatnonzero(~people["SUB_ID"].isin([50286, 50602])), 400, replace=False)
    among_nodes = np.isin(np.triu_indices(116, 1), rng.choice(116, N_NODES, replace=False))
    people = people.iloc[rows].reset_index(drop=True)
    return {
        "connectomes": all_edges[rows][:, among_nodes.all(axis=0)],
        "target": people["DX_GROUP"],
        "covariates": people[["AGE_AT_SCAN", "SEX", "func_mean_fd", "SITE_ID"]],
        "strata": people["SITE_ID"],
    }


@scenario("Block model with a confound (n = 120, 800 edges, signal weight 0.44)")
def blocks(seed: int, true_r2: float) -> Arguments:
    signal = (0, 0, 0, 0.44 if true_r2 else 0)
    data = block_model(120, 800, signal=signal, confound_x=1.1, confound_y=1.3, random_state=seed)
    return {
        "connectomes": data.edges,
        "target": data.target,
        "covariates": data.confound[:, None],
        "edge_order": None,
    }
