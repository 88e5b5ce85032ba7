"""Several classes and censored times: level and power in random designs, and time taken.

The classes and the times are derived from the generator's liability. With covariates, half of the
survival studies are censored sooner the older a subject is, and the more they move.
"""

from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from time import process_time
from typing import Any

import numpy as np
import pandas as pd

import cpmkit
from benchmarks.calibration import ALPHA, smallest_p_values
from benchmarks.cohorts import Cohort
from benchmarks.designs import Design, Population
from benchmarks.simulation import parser_for, repeat
from benchmarks.tables import header, row
from cpmkit.errors import InputError

TESTS = ["headline", "p_fwer", "NBS"]


def classes_of(liability: np.ndarray, rng: np.random.Generator) -> dict[str, Any]:
    shares = rng.dirichlet(np.full(rng.integers(3, 5), 10.0))
    codes = np.digitize(liability, np.quantile(liability, shares.cumsum()[:-1]))
    return {"target": codes, "target_type": "multiclass"}


def times_of(
    liability: np.ndarray, hastening: np.ndarray | float, rng: np.random.Generator
) -> dict[str, Any]:
    # The scans of one person share a liability, and so must share an end of follow-up.
    distinct, person = np.unique(liability, return_inverse=True)
    ends = np.exp(rng.uniform(-0.5, 1.5)) * rng.exponential(size=len(distinct))[person]
    onset, end = np.exp(-liability), ends * np.exp(-hastening)
    time = np.minimum(onset, end)
    return {"target": np.ceil(4 * time) if rng.random() < 0.3 else time, "event": onset <= end}


def random_study(seed: int, kind: str, effect: float, small: bool) -> dict[str, Any]:
    rng = np.random.default_rng(seed)
    sizes = {"subjects": int(rng.choice([60, 100, 150])), "nodes": 20} if small else {}
    folds = {"folds": str(rng.choice(["10", "10", "10", "sites"]))} if small else {}
    design = Design.draw(rng, target="normal", **sizes, **folds)
    population = Population(design, effect, rng)
    study = population.study(rng)
    people, hastening = study["covariates"], 0.0
    group = "no covariates" if people is None else "covariates"
    if kind == "survival" and people is not None and rng.random() < 0.5:
        group = "covariates that also censor"
        hastening = ((people["age"] - 17) / 7 + (people["motion"] - 0.13) / 0.2).to_numpy()
    liability = study["target"]
    study |= (
        times_of(liability, hastening, rng) if kind == "survival" else classes_of(liability, rng)
    )
    try:
        found = smallest_p_values(**study, **population.options(), random_state=seed)
    except InputError:
        found = {}
    return design.features() | {"group": group} | found


def compare_times(n_permutations: int) -> None:
    """CPU time on one thread for the standard workload, without the audit."""
    rng, seconds = np.random.default_rng(0), []
    with TemporaryDirectory() as scratch:
        folder = Path(Cohort().save(Path(scratch)))
        edges, liability, covariates = (
            np.load(folder / f"{name}.npy") for name in ("edges", "target", "covariates")
        )
    kinds = {
        "two classes": {"target": liability > 0},
        "three classes": {"target": np.array(list("abc"))[np.digitize(liability, [-0.55, 0.55])]},
        "survival": times_of(liability, 0.0, rng),
    }
    options = {"audit": False, "n_jobs": 1, "n_repeats": 1, "covariates": covariates}
    header("target", "CPU seconds", "against two classes")
    for name, target in kinds.items():
        for values, count in ((edges[:, :190], 5), (edges, n_permutations)):  # the first warms up
            began = process_time()
            cpmkit.analyze(values, **target, **options, edge_order="upper", n_permutations=count)
        seconds.append(process_time() - began)
        row(name, f"{seconds[-1]:.2f}", f"{seconds[-1] / seconds[0]:.1f}×")


def main() -> None:
    parser = parser_for(__doc__, 1000)
    parser.add_argument("what", choices=["multiclass", "survival", "speed"])
    parser.add_argument("--effect", type=float, default=0.0)
    parser.add_argument("--small", action="store_true", help="60 to 150 subjects, one repeat")
    parser.add_argument("--n-permutations", type=int, default=1000, help="for speed")
    given = parser.parse_args()
    if given.what == "speed":
        compare_times(given.n_permutations)
        return
    measure = partial(random_study, kind=given.what, effect=given.effect, small=given.small)
    name = f"{given.what}-{given.effect}-{given.small}"
    studies = repeat(name, measure, given.n_datasets, given.cache).dropna(subset="headline")
    header("studies", "tested", *TESTS)
    for label, part in [*studies.groupby("group"), ("all", studies)]:
        rates = pd.DataFrame(part[TESTS] <= ALPHA).mean()
        row(str(label), str(len(part)), *(f"{rate:.1%}" for rate in rates))


if __name__ == "__main__":
    main()
