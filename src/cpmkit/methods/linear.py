"""The variants that are fitted side by side, and the linear learner of the strengths."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from cpmkit.kernels.design import TrainingSet
from cpmkit.kernels.parallel import plain_doubles
from cpmkit.targets import Target


class Variant(NamedTuple):
    """What a prediction may draw on. The fields are named as the tables' columns."""

    model: str
    network: str

    @property
    def uses(self) -> tuple[bool, bool, bool]:
        """Whether it has the positive strength, the negative strength, and the covariates."""
        return (
            self.network in ("positive", "both"),
            self.network in ("negative", "both"),
            self.model != "connectome",
        )

    @property
    def adds_to_covariates(self) -> bool:
        return self.model in ("full", RIDGE_FULL.model)


NETWORKS = ("positive", "negative", "both")
CONNECTOME, FULL = Variant("connectome", "both"), Variant("full", "both")
COVARIATES = Variant("covariates", "none")
RIDGE, RIDGE_FULL = Variant("ridge", "none"), Variant("ridge_full", "none")  # in the audit


def variants_of(has_covariates: bool, networks: tuple[str, ...] = NETWORKS) -> tuple[Variant, ...]:
    connectome = tuple(Variant("connectome", network) for network in networks)
    if not has_covariates:
        return connectome
    return (*connectome, COVARIATES, *(Variant("full", network) for network in networks))


@dataclass(frozen=True)
class LinearModels:
    slopes: np.ndarray  # variants × rows × the strengths that a row has a slope for
    weights: np.ndarray  # variants × rows × design columns

    @classmethod
    def fit(
        cls,
        strengths: np.ndarray,
        targets: np.ndarray,
        training: TrainingSet,
        variants: tuple[Variant, ...],
        kind: Target,
    ) -> Self:
        """`strengths` is rows × sign × subjects, and `targets` is columns × subjects."""
        uses = np.array([variant.uses for variant in variants])
        return cls(*kind.fit(strengths, plain_doubles(targets), training, uses))

    def predict(self, strengths: np.ndarray, design: np.ndarray, kind: Target) -> np.ndarray:
        """Variants × rows × subjects."""
        return kind.predict(self.slopes, self.weights, strengths, design)
