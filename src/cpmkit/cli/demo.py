"""`cpmkit demo`."""

from dataclasses import replace

from cpmkit.api import analyze
from cpmkit.cli.output import announce, claim_folder, save
from cpmkit.cli.settings import Settings
from cpmkit.cli.terminal import progress_display
from cpmkit.data.atlas import Atlas
from cpmkit.simulate import cohort

N_SUBJECTS, N_NODES, N_SITES = 300, 60, 4
TRUE_R2, CONFOUND_R2 = 0.25, 0.2
NOTE = (
    f"These data are simulated: {N_SUBJECTS} people at {N_SITES} sites. Within a site, a planted "
    f"network explains {TRUE_R2:.0%} of the scores’ variance. Head motion explains "
    f"{CONFOUND_R2:.0%}, and also changes the edges."
)


def execute(given: Settings) -> None:
    settings: Settings = {"out": "cpmkit-demo"} | given
    claim_folder(settings)
    seed = settings.get("random_state", 0)
    data = cohort(
        N_SUBJECTS,
        N_NODES,
        true_r2=TRUE_R2,
        confound_r2=CONFOUND_R2,
        n_sites=N_SITES,
        random_state=seed,
    )
    people = data.phenotypes
    with progress_display() as progress:
        result = analyze(
            data.connectomes,
            people["target"],
            people[["motion", "site"]],
            strata=people["site"],
            annotations=people[["sex"]],
            atlas=Atlas("simulated", data.regions),
            progress=progress,
            random_state=seed,
        )
        record = replace(result.record, notes=(NOTE, *result.record.notes))
        result = replace(result, record=record).with_labels({"target": "simulated scores"})
        lines = save(result, settings, progress, config=False)
    announce(result, lines)
