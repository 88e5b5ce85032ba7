"""What the calibration and coverage studies share: seeds, a cache, and a route into the engine."""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import Any
from zlib import crc32

import pandas as pd

from cpmkit.data.connectomes import as_connectomes
from cpmkit.kernels.parallel import threads
from cpmkit.options import Options
from cpmkit.study.build import Study, build_study
from cpmkit.study.splits import Splits, make_splits


def prepare(
    connectomes: Any,
    target: Any,
    covariates: Any = None,
    groups: Any = None,
    strata: Any = None,
    event: Any = None,
    **options: Any,
) -> tuple[Study, Splits, Options]:
    """The first steps of `cpmkit.analyze`. The studies skip its tables, which cost the most."""
    settings = Options(**options)
    data = as_connectomes(connectomes, settings)
    study = build_study(data, target, covariates, groups, strata, None, settings, event=event)
    settings = settings.resolve(
        has_covariates=covariates is not None, has_nodes=data.layout.n_nodes is not None
    )
    return study, make_splits(study, settings), settings


def repeat(
    name: str, measure: Callable[[int], dict[str, float]], count: int, cache: Path | None = None
) -> pd.DataFrame:
    """A row of measurements for each of `count` seeds. The name fixes the seeds."""
    path = cache / f"{name}.tsv" if cache else None
    rows = (
        pd.read_csv(path, sep="\t", dtype={"folds": str}).to_dict("records")
        if path and path.exists()
        else []
    )
    while len(rows) < count:
        with threads(1):
            rows += [measure(crc32(name.encode()) + at) for at in range(len(rows), count)[:250]]
        if path:
            path.parent.mkdir(parents=True, exist_ok=True)
            pd.DataFrame(rows).to_csv(path, sep="\t", index=False)
    return pd.DataFrame(rows).head(count)


def parser_for(description: str | None, n_datasets: int) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--n-datasets", type=int, default=n_datasets, help="in each cell")
    parser.add_argument(
        "--cache",
        type=Path,
        help="a folder that keeps each cell's results; empty it when the method changes",
    )
    return parser
