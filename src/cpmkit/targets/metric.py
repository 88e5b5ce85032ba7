"""What the rest of the code needs to know of a score."""

from dataclasses import dataclass
from typing import Literal

# From −1 to 1; from 0 to 1; above 0, where less is better; and a share of variance, at most 1.
Scale = Literal["correlation", "proportion", "loss", "share"]


@dataclass(frozen=True)
class Metric:
    name: str
    scale: Scale
    chance: float | None = None  # None: whatever the training mean scores
    scale_free: bool = False  # needs only the order or the direction of the predictions
    has_increment: bool = True  # whether one model's value less another's is a size of their gap
    pooled: str | None = None  # if it compares subjects within folds: the same across folds
    is_tested: bool = True  # False for one side of a trade-off, which a cut-off alone can raise

    @property
    def larger_is_better(self) -> bool:
        return self.scale != "loss"


def correlation(name: str) -> Metric:
    return Metric(name, "correlation", chance=0.0, scale_free=True, has_increment=False)


PARTIAL_R = correlation("partial_r")  # of what the edges add with what the covariates miss
