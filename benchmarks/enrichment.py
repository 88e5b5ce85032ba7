"""How often the test of network pairs finds one, in random designs without an effect."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

import cpmkit
from benchmarks.designs import Design, Population
from benchmarks.simulation import parser_for, repeat
from cpmkit.errors import InputError


def random_study(seed: int, **fixed: Any) -> dict[str, float]:
    """The smallest corrected p-value, for networks whose edges move together."""
    rng = np.random.default_rng(seed)
    population = Population(Design.draw(rng, **fixed), 0.0, rng)
    atlas = pd.DataFrame({"network": population.networks}).assign(name=lambda rows: rows.index + 1)
    options = population.options() | {"n_permutations": 99, "subnetwork_test": None, "n_jobs": 1}
    try:
        result = cpmkit.analyze(
            **population.study(rng), **options, atlas=atlas, audit=False, random_state=seed
        )
    except InputError:
        return {"p": np.nan}
    table = result.diagnostics.get("enrichment")
    return {"p": np.nan if table is None else table["p_fwer"].min()}


def main() -> None:
    parser = parser_for(__doc__, n_datasets=2000)
    parser.add_argument("--name", default="enrichment", help="another name gives other seeds")
    parser.add_argument("--subjects", type=int, help="fix this size of the designs")
    parser.add_argument("--nodes", type=int, help="fix this size of the designs")
    given = parser.parse_args()
    sizes = {name: size for name in ("subjects", "nodes") if (size := getattr(given, name))}
    p = repeat(given.name, partial(random_study, **sizes), given.n_datasets, given.cache)["p"]
    print(f"{(p <= 0.05).sum()} of {p.count()} studies had a pair with p_fwer ≤ 0.05.")
    print(f"{p.isna().sum()} more were refused or not tested.")


if __name__ == "__main__":
    main()
