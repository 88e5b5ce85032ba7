"""How often sound studies are refused as damaged, and how often real damage is found.

python -m benchmarks.damage [N_STUDIES] [EDGES.npy ...]

Each .npy file of subjects × edges adds a design that draws its subjects from that file.
"""

import sys
from collections.abc import Callable
from functools import partial

import numpy as np

from cpmkit import Options
from cpmkit.data.connectomes import as_connectomes
from cpmkit.study.build import build_study
from cpmkit.study.quality import outlying_subjects

Design = Callable[[np.random.Generator, int], np.ndarray]
SIZES = (8, 25, 100)
FACTORS = (0, 100, 10)


def log_normal(rng: np.random.Generator, n_subjects: int) -> np.ndarray:
    """Edges that span orders of magnitude, in subjects of unequal overall strength."""
    n_edges = rng.choice([45, 190, 1225])
    logs = rng.uniform(0.5, 2.5) * rng.normal(size=(n_subjects, n_edges))
    strength = rng.uniform(0, 0.5) * rng.normal(size=(n_subjects, 1))
    return np.exp(logs + 2 * rng.normal(size=n_edges) + strength)


def counts(rng: np.random.Generator, n_subjects: int) -> np.ndarray:
    return rng.poisson(log_normal(rng, n_subjects)).astype(float)


def correlations(rng: np.random.Generator, n_subjects: int) -> np.ndarray:
    """Pearson's r without regression of the global signal, whose strength varies widely."""
    n_nodes = rng.choice([10, 20, 50])
    shared = rng.normal(size=(n_subjects, 1, 120)) * rng.lognormal(-0.7, 0.5, (n_subjects, 1, 1))
    series = rng.normal(size=(n_subjects, n_nodes, 120)) + shared
    return np.array([np.corrcoef(own)[np.triu_indices(n_nodes, 1)] for own in series])


def drawn_from(edges: np.ndarray, rng: np.random.Generator, n_subjects: int) -> np.ndarray:
    return edges[rng.permutation(len(edges))[:n_subjects]].astype(float)


def damaged(edges: np.ndarray) -> list[int]:
    target, options = np.arange(len(edges), dtype=float), Options()
    study = build_study(as_connectomes(edges, options), target, None, None, None, None, options)
    return list(outlying_subjects(study).query("damaged")["subject"])


def main(n_studies: int, files: list[str]) -> None:
    designs: dict[str, Design] = {d.__name__: d for d in (log_normal, counts, correlations)}
    designs |= {file: partial(drawn_from, np.load(file)) for file in files}
    print("design, subjects, sound studies refused; % found of a subject times", FACTORS)
    for name, design in designs.items():
        for size in SIZES:
            rng, refused, found = np.random.default_rng([2027, size]), 0, []
            for _ in range(n_studies):
                edges = design(rng, size)
                refused += bool(damaged(edges))
                found.append([0 in damaged(np.vstack([edges[0] * f, edges[1:]])) for f in FACTORS])
            shares = (100 * np.mean(found, axis=0)).round()
            print(name, len(edges), f"{refused} of {n_studies}", shares, flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 200, sys.argv[2:])
