"""The report's figures. Each function takes a result and returns a Matplotlib `Figure`.

None of them uses pyplot. One that does not apply to a result raises `NothingToPlot`.
"""

from cpmkit.report.drawing import NothingToPlot
from cpmkit.report.plots.anatomy import plot_degree, plot_haufe, plot_matrix, plot_network_pairs
from cpmkit.report.plots.brain import plot_glass_brain
from cpmkit.report.plots.chord import plot_chord
from cpmkit.report.plots.evidence import (
    plot_lesions,
    plot_null,
    plot_scores,
    plot_selection_frequency,
    plot_stability,
    plot_subnetwork_null,
    plot_thresholds,
)
from cpmkit.report.plots.prediction import plot_prediction_spread, plot_strengths
from cpmkit.report.targets.binary import plot_calibration, plot_confusion, plot_roc
from cpmkit.report.targets.continuous import plot_predictions

__all__ = [
    "NothingToPlot",
    "plot_calibration",
    "plot_chord",
    "plot_confusion",
    "plot_degree",
    "plot_glass_brain",
    "plot_haufe",
    "plot_lesions",
    "plot_matrix",
    "plot_network_pairs",
    "plot_null",
    "plot_prediction_spread",
    "plot_predictions",
    "plot_roc",
    "plot_scores",
    "plot_selection_frequency",
    "plot_stability",
    "plot_strengths",
    "plot_subnetwork_null",
    "plot_thresholds",
]
