"""Targets drawn under a null hypothesis.

Permutation k depends on the seed and on k alone, whatever the batches and the workers.
"""

from abc import ABC, abstractmethod

import numpy as np

from cpmkit.kernels.parallel import parallel_map
from cpmkit.kernels.sample import Sample
from cpmkit.nulls.exchange import Exchange

BLOCK = 64  # permutations that share one generator
FEWEST_DISTINCT = 50


class Null(ABC):
    method: str

    def __init__(self, target: np.ndarray, seed: int) -> None:
        self.target, self.seed = target, seed

    def draw(self, start: int, stop: int) -> np.ndarray:
        """Permutations `start` to `stop` − 1, counted from 0, as rows."""
        first = start // BLOCK
        blocks = parallel_map(
            lambda block: self._block(np.random.default_rng([self.seed, 0, block])),
            range(first, max(-(-stop // BLOCK), first + 1)),
        )
        return np.ascontiguousarray(np.concatenate(blocks)[start - first * BLOCK :][: stop - start])

    def is_too_narrow(self) -> bool:
        """Whether so few distinct targets can be drawn that a p-value would mislead."""
        scale = np.abs(self.target - self.target.mean()).max()
        distinct: set[bytes] = set()
        for block in range(4):
            drawn = self.draw(block * BLOCK, (block + 1) * BLOCK)
            distinct |= {row.tobytes() for row in np.round((drawn - self.target) / scale, 7) + 0.0}
            if len(distinct) >= FEWEST_DISTINCT:
                return False
        return True

    @abstractmethod
    def _block(self, rng: np.random.Generator) -> np.ndarray: ...


class Shuffles(Null):
    """The target is unrelated to the edges."""

    method = "shuffles of the target"

    def __init__(self, sample: Sample, target: np.ndarray, seed: int) -> None:
        super().__init__(target, seed)
        self.exchange = Exchange(sample.n_subjects, sample.groups, sample.strata)

    def _block(self, rng: np.random.Generator) -> np.ndarray:
        return self.target[self.exchange.permutations(BLOCK, rng)]
