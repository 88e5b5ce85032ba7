"""`cpmkit plan`."""

from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from cpmkit.cli.inputs import read_inputs
from cpmkit.cli.output import refuse_inputs
from cpmkit.cli.parser import COHORT
from cpmkit.cli.settings import INPUTS, Settings, flag, gather, options_in, require
from cpmkit.cli.terminal import progress_display, say, say_table
from cpmkit.errors import InputError
from cpmkit.planning import learning_curve, power_curve
from cpmkit.progress import Progress
from cpmkit.report.planning import learning_answer, power_answer, render_plan
from cpmkit.store.safe_output import check_destination, own_files, staged
from cpmkit.store.tables import write_table

PAGE = "plan.html"
POWER = ("sample_sizes", "n_datasets", "alpha")
LEARNING = ("fractions",)


def execute(given: Settings) -> None:
    settings = gather(given)
    folder, overwrite = settings.pop("out", None), settings.get("overwrite", False)
    name, curve = ("learning", _learning) if "connectomes" in settings else ("power", _power)
    if folder:
        check_destination(folder, overwrite=overwrite, kind="plan", names=[PAGE, f"{name}.tsv"])
        refuse_inputs(settings, own_files(Path(folder), "plan"))
    with progress_display() as progress:
        table = curve(settings, progress)
    say_table(table)
    say(f"\n{power_answer(table) if name == 'power' else learning_answer(table)}")
    if folder:
        with staged(folder, overwrite=overwrite, kind="plan") as staging:
            write_table(table, staging / f"{name}.tsv")
            (staging / PAGE).write_text(render_plan(**{name: table}), encoding="utf-8")
        say(f"\nPage: {Path(folder) / PAGE}")


def _power(settings: Settings, progress: Progress) -> pd.DataFrame:
    if name := next(iter(_pick(settings, (*LEARNING, *INPUTS))), None):
        raise InputError(f"{flag(name)} is for a learning curve. Add CONNECTOMES, or drop it.")
    return power_curve(
        **_pick(settings, POWER),
        design=_pick(settings, COHORT),
        progress=progress,
        **options_in(settings),
    )


def _learning(settings: Settings, progress: Progress) -> pd.DataFrame:
    if name := next(iter(_pick(settings, (*POWER, *COHORT))), None):
        raise InputError(f"{flag(name)} is for simulated cohorts. Drop it, or drop CONNECTOMES.")
    require(settings, "phenotypes", "target")
    data, options = read_inputs(settings, progress)
    del data["annotations"], data["atlas"]
    return learning_curve(**data, **_pick(settings, LEARNING), progress=progress, **options)


def _pick(settings: Settings, names: Iterable[str]) -> Settings:
    return {name: settings[name] for name in names if name in settings}
