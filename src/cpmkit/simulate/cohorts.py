"""A cohort with nodes, sites, families and head motion, in which the truth is known."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.special import ndtri

from cpmkit.errors import InputError
from cpmkit.simulate import anatomy
from cpmkit.simulate.checks import check_whole, check_within
from cpmkit.simulate.truth import BACKGROUND_LOADING, Effects, edge_kinds, solve_effects

MOTION_SHAPE = 4.0  # of a gamma distribution: mean framewise displacement is skewed
MEAN_MOTION_MM = 0.15
EDGE_SD = 0.15  # Fisher z


@dataclass(frozen=True, repr=False)
class Population:
    """Where a cohort's subjects come from. `draw` gives more of them."""

    brain: anatomy.Brain
    effects: Effects
    site_shifts: np.ndarray  # sites × (edges + 1), the target last, in within-site sds
    site_scales: np.ndarray
    family_size: int
    family_share: float
    prevalence: float | None  # None: a continuous target
    zero_fraction: float | None  # None: edges like Fisher z
    n_classes: int | None = None
    censored: bool = False

    def draw(self, n_subjects: int, *, random_state: int) -> "Cohort":
        """Draw new subjects, at the same sites and with the same planted edges.

        They are never those of the cohort that `cohort` returned, whatever the seed.
        """
        check_whole(1, n_subjects=n_subjects)
        check_whole(0, random_state=random_state)
        return self._draw(n_subjects, np.random.default_rng([random_state, 1]))

    def _draw(self, n_subjects: int, rng: np.random.Generator) -> "Cohort":
        family = np.arange(n_subjects) // self.family_size
        site = family % len(self.site_scales)

        def normal(n_columns: int) -> np.ndarray:
            own = rng.standard_normal((n_subjects, n_columns), np.float32)
            if self.family_size == 1:
                return own
            shared = rng.standard_normal((family[-1] + 1, n_columns), np.float32)[family]
            return self.family_share**0.5 * shared + (1 - self.family_share) ** 0.5 * own

        block, on_edges, on_target = self.brain.block, self.effects.on_edges, self.effects.on_target
        motion = rng.gamma(MOTION_SHAPE, 1 / MOTION_SHAPE, n_subjects)
        causes = np.column_stack([normal(1), (motion - 1) * np.sqrt(MOTION_SHAPE)])
        target = causes @ on_target + np.sqrt(max(1 - on_target @ on_target, 0)) * normal(1)[:, 0]
        target = target * self.site_scales[site] + self.site_shifts[site, -1]

        edges = normal(len(block))
        edges += BACKGROUND_LOADING * normal(block.max() + 1)[:, block]
        edges += causes.astype(np.float32) @ on_edges.T.astype(np.float32)
        edges /= np.sqrt(1 + BACKGROUND_LOADING**2 + (on_edges**2).sum(axis=1))
        edges *= self.site_scales[site, None]
        edges += self.site_shifts[site, :-1]

        if self.prevalence is not None:
            target = (target > ndtri(1 - self.prevalence)).astype(np.int64)
        phenotypes = pd.DataFrame(
            {
                "subject": [f"sub-{number:04d}" for number in range(1, n_subjects + 1)],
                "target": target,
                "motion": MEAN_MOTION_MM * motion,
                "age": rng.uniform(18, 65, family[-1] + 1).round(1)[family],
                "sex": rng.choice(["F", "M"], n_subjects),
                "site": [f"site-{code + 1:02d}" for code in site],
                "family": [f"family-{code + 1:04d}" for code in family],
            }
        )
        if self.n_classes:
            cuts = ndtri(np.arange(1, self.n_classes) / self.n_classes)
            phenotypes["target"] = [f"class-{code + 1}" for code in np.digitize(target, cuts)]
        if self.censored:
            onset, end = 36 * np.exp(-target), rng.uniform(12, 96, n_subjects)
            phenotypes["target"] = np.minimum(onset, end).round(1)
            phenotypes.insert(2, "event", (onset <= end).astype(np.int64))
        return Cohort(self._as_measured(edges).astype(np.float32), phenotypes, self)

    def _as_measured(self, standard: np.ndarray) -> np.ndarray:
        length = self.brain.length
        if self.zero_fraction is None:
            mean = 0.05 + 0.3 * self.brain.within_network + 0.4 * np.exp(-length / 30)
            return mean.astype(np.float32) + EDGE_SD * standard
        # Long connections are absent more often. Both terms have unit variance, hence the √2.
        remoteness = ndtri((length.argsort().argsort() + 0.5) / len(length))
        excess = standard - (remoteness + np.sqrt(2) * ndtri(self.zero_fraction))
        return np.ceil(4 * np.expm1(np.maximum(excess, 0)))


@dataclass(frozen=True, repr=False)
class Cohort:
    """Simulated subjects, and the truth about them.

    Attributes
    ----------
    edges : ndarray, subjects × edges
        In upper order: 12 13 14 23 24 34.
    phenotypes : DataFrame
        `subject`, `target`, `motion`, `age`, `sex`, `site`, `family`. Age and sex act on nothing.
    population : Population
        Its `draw` gives fresh subjects.
    """

    edges: np.ndarray
    phenotypes: pd.DataFrame
    population: Population

    def __repr__(self) -> str:
        return f"Cohort({len(self.edges)} subjects, {len(self.regions)} nodes)"

    @cached_property
    def connectomes(self) -> np.ndarray:
        """Subjects × nodes × nodes, symmetric, with zeros on the diagonal."""
        n_nodes = len(self.regions)
        first, second = self.population.brain.pairs.T
        matrices = np.zeros((len(self.edges), n_nodes, n_nodes), self.edges.dtype)
        matrices[:, first, second] = matrices[:, second, first] = self.edges
        return matrices

    @property
    def target(self) -> np.ndarray:
        """The column `target` of `phenotypes`."""
        return self.phenotypes["target"].to_numpy(copy=True)

    @property
    def regions(self) -> pd.DataFrame:
        """The atlas: each node's `name`, `x`, `y`, `z` and `network`."""
        return self.population.brain.regions

    @property
    def truth(self) -> pd.DataFrame:
        """Per edge: `edge`, `node_a`, `node_b` (all from 1), `kind` and the signal's `sign`.

        `kind` is "signal", "confound", "both" or "noise".
        """
        signal, confound = self.population.effects.on_edges.T
        first, second = self.population.brain.pairs.T + 1
        return pd.DataFrame(
            {
                "edge": np.arange(1, len(signal) + 1),
                "node_a": first,
                "node_b": second,
                "kind": edge_kinds(signal != 0, confound != 0),
                "sign": np.sign(signal).astype(int),
            }
        )

    @property
    def apparent_r2(self) -> float:
        """The share of the target's variance that the edges explain when motion is ignored."""
        return self.population.effects.apparent_r2


def cohort(
    n_subjects: int = 200,
    n_nodes: int = 40,
    *,
    true_r2: float = 0.3,
    confound_r2: float = 0.0,
    spurious_share: float | None = None,
    n_signal_edges: int | None = None,
    n_sites: int = 1,
    site_effect: float = 0.4,
    family_size: int = 1,
    family_share: float = 0.5,
    binary: bool = False,
    prevalence: float = 0.5,
    counts: bool = False,
    zero_fraction: float = 0.6,
    n_classes: int | None = None,
    survival: bool = False,
    random_state: int = 0,
) -> Cohort:
    """Simulate a study with a planted subnetwork and, if asked for, the usual complications.

    Each R² is that of the best linear predictor in the population, within a site, and before the
    target is made binary or the edges are made counts. CPM on a finite sample reaches less.

    Parameters
    ----------
    n_subjects, n_nodes : int
    true_r2 : float
        The share of the target's variance that the edges explain beyond motion.
    confound_r2 : float
        The share that motion explains.
    spurious_share : float, optional
        The share of the edges' apparent R² that they owe to motion: 1 − true_r2 / apparent R².
        By default the edges reveal motion clearly, so the apparent R² nears true_r2 + confound_r2.
    n_signal_edges : int, optional
        Two thirds form a connected positive subnetwork and the rest a negative one. By default
        there are as many as nodes. The more there are, the more redundant each is.
    n_sites : int
    site_effect : float
        The spread of the sites' means, of the target and of each edge, in within-site standard
        deviations. The sites' log standard deviations spread half as much.
    family_size : int
        Consecutive subjects form families of this size, each at one site.
    family_share : float
        The share of the variance of edges and target, motion apart, that a family has in common.
    binary : bool
        Make the target 1 above a cut-off and 0 below.
    prevalence : float
        The share of ones that the cut-off aims at.
    counts : bool
        Make the edges sparse, tied counts, like streamlines, and not values like Fisher z.
    zero_fraction : float
        The share of zeros that the counts aim at.
    n_classes : int, optional
        Cut the target into this many named classes of about one size, from low to high.
    survival : bool
        Make the target the months to an event, which comes sooner where the target would have been
        higher. Follow-up lasts 12 to 96 months, and the column `event` is 0 if it ended first.
    random_state : int

    Returns
    -------
    Cohort

    Examples
    --------
    >>> data = cohort(300, true_r2=0.2, confound_r2=0.3, spurious_share=0.5)
    >>> round(data.apparent_r2, 3)
    0.4
    """
    check_whole(1, n_subjects=n_subjects, n_sites=n_sites, family_size=family_size)
    check_whole(6, n_nodes=n_nodes)
    if n_classes is not None:
        check_whole(2, n_classes=n_classes)
    if sum(map(bool, (binary, n_classes, survival))) > 1:
        raise InputError("binary, n_classes and survival each set the target. Give only one.")
    check_whole(0, random_state=random_state)
    check_within(0, 1, true_r2=true_r2, confound_r2=confound_r2, family_share=family_share)
    check_within(0, 1, spurious_share=spurious_share or 0)
    check_within(0.01, 0.99, prevalence=prevalence, zero_fraction=zero_fraction)
    check_within(0, 3, site_effect=site_effect)
    room = anatomy.largest_plantable(n_nodes)
    if n_signal_edges is None:
        n_signal_edges = min(n_nodes, room)
    check_whole(1, n_signal_edges=n_signal_edges)
    if n_signal_edges > room:
        raise InputError(
            f"{n_nodes} nodes have room for {room} signal edges, not {n_signal_edges}. "
            "Lower n_signal_edges, or raise n_nodes."
        )

    rng = np.random.default_rng([random_state, 2])
    brain = anatomy.make_brain(n_nodes, rng)
    signs = anatomy.plant_subnetworks(brain, n_signal_edges, rng)
    effects = solve_effects(
        signs,
        anatomy.motion_edges(brain, signs, rng),
        brain.block,
        true_r2=true_r2,
        confound_r2=confound_r2,
        spurious_share=spurious_share,
    )
    sites = site_effect * rng.standard_normal((n_sites, len(signs) + 2), np.float32)
    sites -= sites.mean(axis=0)
    sites *= np.sqrt(n_sites / max(n_sites - 1, 1))
    population = Population(
        brain=brain,
        effects=effects,
        site_shifts=sites[:, 1:],
        site_scales=np.exp(sites[:, 0] / 2),
        family_size=family_size,
        family_share=family_share,
        prevalence=prevalence if binary else None,
        zero_fraction=zero_fraction if counts else None,
        n_classes=n_classes,
        censored=survival,
    )
    return population._draw(n_subjects, rng)
