"""How often each test finds a planted effect, in the fixed scenarios and in ABIDE's autism."""

from functools import partial

import numpy as np
import pandas as pd

from benchmarks.calibration import ALPHA, TESTS, smallest_p_values
from benchmarks.scenarios import ABIDE, PLANTED_R2, SCENARIOS, Arguments, autism
from benchmarks.simulation import parser_for, repeat
from benchmarks.tables import header, row

COMMON = {"edge_order": "upper", "n_repeats": 1, "n_permutations": 99}


def arguments_of(scenario: str, true_r2: float, seed: int) -> Arguments:
    return COMMON | {"random_state": seed} | SCENARIOS[scenario].make(seed, true_r2)


def planted(scenario: str, seed: int) -> dict[str, float]:
    return smallest_p_values(**arguments_of(scenario, PLANTED_R2, seed))


def _print(label: str, rates: pd.Series) -> None:
    row(label, *("–" if np.isnan(rate) else f"{100 * rate:.1f}" for rate in rates.reindex(TESTS)))


def main() -> None:
    given = parser_for(__doc__, n_datasets=200).parse_args()
    header("% with p ≤ 0.05", *TESTS)
    rates = {}
    for name in SCENARIOS:
        if name != "abide" or ABIDE.exists():
            table = repeat(f"{name}-planted", partial(planted, name), given.n_datasets, given.cache)
            rates[name] = (table <= ALPHA).mean()
            _print(SCENARIOS[name].title, rates[name])
    _print("**Mean**", pd.DataFrame(rates).mean(axis=1))
    if ABIDE.exists():
        table = repeat(
            "autism",
            lambda seed: smallest_p_values(**COMMON, **autism(seed), random_state=seed),
            given.n_datasets,
            given.cache,
        )
        _print("Autism in 400 of ABIDE's subjects and 30 nodes", (table <= ALPHA).mean())


if __name__ == "__main__":
    main()
