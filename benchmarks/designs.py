"""Studies whose design is drawn at random, so that no method can be tuned to a list of them.

`Design.draw` crosses the features. A `Population` fixes what the design leaves open, such as the
sites' slopes, and gives as many studies as are asked for. Without an effect, the edges say nothing
about the target's mean beyond the covariates and the sites that the study passes on.
"""

from copy import copy
from dataclasses import asdict, dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

ABIDE = Path(__file__).resolve().parents[2] / "shared" / "data" / "abide"
ABIDE_NODES = 116
DAMAGED_OR_DUPLICATE = [50060, 50286, 50602]
MOST_LEFT_OUT_IN_TURN = 120  # scans; leave-one-out is a habit of small studies

FEATURES = {
    "edges": ("simulated", "ABIDE", "log-normal", "counts"),
    "target": ("normal", "skewed", "zero-inflated", "ceiling", "binary", "rare", "matched"),
    "confound": ("no covariates", "idle", "linear", "curved", "interaction", "site slopes"),
    "spread": ("even", "uneven"),
    "sites": ("one", "strata", "covariate", "both"),
    "relatives": ("none", "families", "scans"),
    "missing": ("none", "regions"),
    "folds": ("10", "5 × 3", "leave-one-out", "sites", "tuned"),
}
TWO_CLASSES = ("binary", "rare", "matched")
SIZES = {"subjects": (30, 60, 150, 400, 1001), "nodes": (20, 40, 100, 269)}
FOLD_OPTIONS: dict[str, dict[str, Any]] = {
    "10": {"n_repeats": 1},
    "5 × 3": {"cv": 5, "n_repeats": 3},
    "leave-one-out": {"cv": "loo"},
    "sites": {"cv": "strata"},
    "tuned": {"cv": 5, "n_repeats": 1, "inner_cv": 3, "threshold": [0.05, 0.01, 0.001]},
}


@dataclass(frozen=True)
class Design:
    edges: str = "simulated"
    target: str = "normal"
    confound: str = "no covariates"  # "idle" covariates act on nothing
    spread: str = "even"  # "uneven": motion scales the noise of the edges and of the target
    sites: str = "one"  # otherwise, how the study passes them on
    relatives: str = "none"
    missing: str = "none"
    folds: str = "10"
    subjects: int = 100  # people, each of whom may have several scans
    nodes: int = 30

    @classmethod
    def draw(cls, rng: np.random.Generator, **fixed: Any) -> "Design":
        """Features at random and sizes log-uniform, until they make a study that could exist."""
        for _ in range(10_000):
            levels = {name: str(rng.choice(levels)) for name, levels in FEATURES.items()}
            sizes = {
                name: int(np.exp(rng.uniform(np.log(bounds[0]), np.log(bounds[-1]))))
                for name, bounds in SIZES.items()
            }
            design = cls(**levels | sizes | fixed)
            if design.edges == "ABIDE":
                design = replace(design, nodes=min(design.nodes, ABIDE_NODES))
            if design.is_possible():
                return design
        raise ValueError(f"No possible design has {fixed}.")

    def is_possible(self) -> bool:
        n_scans = self.subjects * (2.5 if self.relatives == "scans" else 1)
        return not (
            (self.edges == "ABIDE" and not ABIDE.exists())
            or (self.confound == "site slopes" and self.sites == "one")
            or (self.confound == "no covariates" and self.sites in ("covariate", "both"))
            or (self.folds == "sites" and self.sites not in ("strata", "both"))
            or (self.folds == "leave-one-out" and n_scans > MOST_LEFT_OUT_IN_TURN)
        )

    def features(self) -> dict[str, str]:
        """Each feature's level, with the sizes as ranges."""
        levels = asdict(self)
        for name, bounds in SIZES.items():
            above = np.searchsorted(bounds, levels[name], side="right")
            levels[name] = f"{bounds[above - 1]} to {bounds[above] - 1}"
        return levels


class Population:
    """`effect` is the share of the target's unconfounded variance that a trait of the edges has."""

    def __init__(self, design: Design, effect: float, rng: np.random.Generator) -> None:
        self.design, self.effect = design, effect
        self.pairs = np.array(np.triu_indices(design.nodes, 1))
        n_edges = self.pairs.shape[1]
        self.networks = rng.integers(6, size=design.nodes)
        self.real_nodes = rng.choice(ABIDE_NODES, min(design.nodes, ABIDE_NODES), replace=False)
        self.lowest_count = rng.normal(0, 0.7, n_edges).astype(np.float32)

        most_sites = int(np.clip(design.subjects // 12, 3, 20))
        self.n_sites = 1 if design.sites == "one" else int(rng.integers(3, most_sites + 1))
        self.site_shares = rng.dirichlet(np.full(self.n_sites, 4.0))
        self.site_seed = int(rng.integers(2**32))
        self.family_share = rng.uniform(0.2, 0.8) if design.relatives == "families" else 0.0
        self.confound_share = rng.uniform(0.1, 0.5) * (
            design.confound not in FEATURES["confound"][:2]
        )
        self.curve = int(rng.integers(3))
        self.confounded = rng.random(n_edges) < 0.2
        self.on_confound = self.confounded * rng.normal(0.2, 0.3, n_edges)
        planted = np.isin(self.pairs, rng.choice(design.nodes, 9, replace=False)).all(axis=0)
        self.on_trait = planted * rng.choice([0.6, -0.6], n_edges, p=[2 / 3, 1 / 3])
        self.n_edges, self.kept = n_edges, np.arange(n_edges)

    def of_edges(self, kept: np.ndarray) -> "Population":
        """The same population with only some edges measured, which is cheaper to draw from."""
        part = copy(self)
        for name in ("kept", "pairs", "lowest_count", "confounded", "on_confound", "on_trait"):
            setattr(part, name, getattr(self, name)[..., kept])
        return part

    def study(
        self, rng: np.random.Generator, n_subjects: int | None = None, new_sites: bool = False
    ) -> dict[str, Any]:
        """The data arguments of `cpmkit.analyze`. `new_sites` draws other sites like these."""
        design = self.design
        people, edges = self._people(rng, n_subjects or design.subjects)
        site = people["site"].to_numpy()
        site_rng = rng if new_sites else np.random.default_rng(self.site_seed)
        confound, trait = self._confound(people, site_rng), self._alike(people, rng)
        spread = np.ones(len(people))
        if design.spread == "uneven":
            spread = (0.5 + people["motion"].to_numpy() / 0.13) / 1.6

        edges *= np.sqrt(spread, dtype=np.float32)[:, None]
        _add(edges, trait, self.on_trait)
        if design.confound == "site slopes":
            slopes = self._site_effects(site_rng) * self.confounded
            edges += slopes.astype(np.float32)[site] * _age(people).astype(np.float32)[:, None]
        elif self.confound_share:
            _add(edges, confound, self.on_confound)
        expected = np.sqrt(self.confound_share) * confound
        if self.n_sites > 1:
            edges += self._site_effects(site_rng).astype(np.float32)[site]
            expected = expected + site_rng.normal(0, 0.4, self.n_sites)[site]
            spread = spread * site_rng.lognormal(0, 0.2, self.n_sites)[site]
        noise = np.sqrt(self.effect) * trait + np.sqrt(1 - self.effect) * self._alike(people, rng)
        target = self._target(people, expected, np.sqrt(1 - self.confound_share) * noise, spread)

        person = np.arange(len(people))
        if design.relatives == "scans":
            person = np.repeat(person, rng.integers(1, 5, len(people)))
            edges = edges[person]
            edges += 0.5 * rng.standard_normal(edges.shape, np.float32)
        people = people.iloc[person].reset_index(drop=True)
        covariates = ["age", "sex", "motion"]
        if design.sites in ("covariate", "both"):
            covariates.append("site")
        people["site"] = [f"{'new' if new_sites else 'site'} {code}" for code in people["site"]]
        return {
            "connectomes": self._as_measured(edges, rng),
            "target": target[person],
            "covariates": None if design.confound == "no covariates" else people[covariates],
            "groups": None if design.relatives == "none" else people["family"],
            "strata": people["site"] if design.sites in ("strata", "both") else None,
        }

    def options(self) -> dict[str, Any]:
        return {"edge_order": "upper"} | FOLD_OPTIONS[self.design.folds]

    def _people(self, rng: np.random.Generator, count: int) -> tuple[pd.DataFrame, np.ndarray]:
        """Covariates, and edges of about unit variance that relatives share in part."""
        sizes = rng.integers(1, 5, count) if self.family_share else np.ones(count, int)
        family = np.repeat(np.arange(count), sizes)[:count]
        people, edges = self._strangers(rng, count)
        if self.family_share:
            shared = self._strangers(rng, family[-1] + 1)[1][family]
            edges = self.family_share**0.5 * shared + (1 - self.family_share) ** 0.5 * edges
        site = rng.choice(self.n_sites, family[-1] + 1, p=self.site_shares)[family]
        return people.assign(family=family, site=site), edges

    def _strangers(self, rng: np.random.Generator, count: int) -> tuple[pd.DataFrame, np.ndarray]:
        if self.design.edges == "ABIDE":
            people, edges = read_abide()
            rows = rng.choice(len(people), count, replace=count > len(people))
            among = np.isin(np.triu_indices(ABIDE_NODES, 1), self.real_nodes).all(axis=0)
            return people.iloc[rows].reset_index(drop=True), edges[
                np.ix_(rows, np.flatnonzero(among)[self.kept])
            ]
        people = pd.DataFrame(
            {
                "age": 6 + rng.gamma(3, 11 / 3, count),
                "sex": rng.choice(["F", "M"], count),
                "motion": rng.lognormal(np.log(0.11), 0.6, count),
            }
        )
        first, second = np.sort(self.networks[self.pairs], axis=0)
        edges = rng.standard_normal((count, len(first)), np.float32)
        edges += 0.5 * rng.standard_normal((count, 36), np.float32)[:, 6 * first + second]
        return people, edges

    def _site_effects(self, rng: np.random.Generator) -> np.ndarray:
        return rng.normal(0, 0.3, (self.n_sites, self.n_edges))[:, self.kept]

    def _alike(self, people: pd.DataFrame, rng: np.random.Generator) -> np.ndarray:
        own, shared = rng.standard_normal((2, len(people)))
        share = self.family_share
        return np.sqrt(share) * shared[people["family"]] + np.sqrt(1 - share) * own

    def _confound(self, people: pd.DataFrame, site_rng: np.random.Generator) -> np.ndarray:
        """The covariates' effect, with a variance of about 1."""
        age, motion = _age(people), (people["motion"].to_numpy() - 0.13) / 0.1
        male = np.where(people["sex"] == "M", 1.0, -1.0)
        if self.design.confound == "curved":
            curves = [
                2.4 * np.hypot(age, 1) - 3.2,
                2 * np.tanh(age + 1) - 1,
                1.3 * np.cos(1.5 * age),
            ]
            return curves[self.curve]
        if self.design.confound == "interaction":
            return age * male
        if self.design.confound == "site slopes":
            return age * site_rng.normal(0.7, 0.7, self.n_sites)[people["site"]]
        return 0.7 * age + 0.6 * motion + 0.3 * male

    def _target(
        self, people: pd.DataFrame, expected: np.ndarray, noise: np.ndarray, spread: np.ndarray
    ) -> np.ndarray:
        kind = self.design.target
        # Motion that the study does not pass on may move the target's spread, but not its mean.
        hidden = self.design.confound == "no covariates"
        latent = expected + noise * (1 if hidden else spread)
        if kind in TWO_CLASSES:
            return self._classes(people, latent)
        shape = SHAPES[kind]
        if not hidden:
            return shape(latent)
        nodes, weights = np.polynomial.hermite_e.hermegauss(150)
        mean = shape(expected[:, None] + nodes) @ weights / weights.sum()
        return mean + spread * (shape(latent) - mean)

    def _classes(self, people: pd.DataFrame, liability: np.ndarray) -> np.ndarray:
        if self.design.target != "matched":
            prevalence = 0.5 if self.design.target == "binary" else 0.1 + 3 / self.design.subjects
            return (liability > np.quantile(liability, 1 - prevalence)).astype(int)
        order = np.lexsort([people["age"], people["sex"], people["site"]])
        pairs = order[: len(order) // 2 * 2].reshape(-1, 2)
        cases = np.zeros(len(order), int)
        cases[pairs[np.arange(len(pairs)), liability[pairs].argmax(axis=1)]] = 1
        return cases

    def _as_measured(self, edges: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        if self.design.edges == "log-normal":
            edges = np.exp(np.minimum(0.7 * edges, 5))
        elif self.design.edges == "counts":
            edges = np.ceil(4 * np.expm1(np.clip(0.8 * edges - self.lowest_count, 0, 5)))
        if self.design.missing == "regions":
            for row in np.flatnonzero(rng.random(len(edges)) < 0.1):
                lost = rng.choice(self.design.nodes, 2)
                edges[row, np.isin(self.pairs, lost).any(axis=0)] = np.nan
        return edges


SHAPES = {
    "normal": lambda latent: latent,
    "skewed": lambda latent: np.exp(0.8 * np.minimum(latent, 5)),
    "zero-inflated": lambda latent: 4 * np.expm1(0.7 * np.clip(latent - 0.1, 0, 5)),
    "ceiling": lambda latent: np.minimum(latent, 0.3),
}


def _age(people: pd.DataFrame) -> np.ndarray:
    return (people["age"].to_numpy() - 17) / 7


def _add(edges: np.ndarray, cause: np.ndarray, slopes: np.ndarray) -> None:
    affected = np.flatnonzero(slopes)
    edges[:, affected] += np.outer(cause.astype(np.float32), slopes[affected].astype(np.float32))


@cache
def read_abide() -> tuple[pd.DataFrame, np.ndarray]:
    """People, and their edges as z-scores. Only the designs that ask for them have gaps."""
    people = pd.read_csv(ABIDE / "participants.tsv", sep="\t")
    sound = ~people["SUB_ID"].isin(DAMAGED_OR_DUPLICATE).to_numpy()
    edges = np.load(ABIDE / "edges.npy")[sound]
    covariates = {
        "age": people["AGE_AT_SCAN"],
        "sex": people["SEX"].map({1: "M", 2: "F"}),
        "motion": people["func_mean_fd"],
    }
    scores = np.nan_to_num((edges - np.nanmean(edges, axis=0)) / np.nanstd(edges, axis=0))
    return pd.DataFrame(covariates)[sound].reset_index(drop=True), scores
