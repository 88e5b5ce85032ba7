"""Several scans of one person, and what their files say about each scan."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from cpmkit.data.connectomes import Connectomes
from cpmkit.data.names import N_VOLUMES, find_column, name_key
from cpmkit.data.phenotype_rows import SESSION
from cpmkit.errors import InputError
from cpmkit.io.connectomes.files import File, differing, entities_of
from cpmkit.io.tables import read_table

MEAN_FD = "mean_fd"


def check_runs(ids: Sequence[str], runs: str | None, files: Sequence[File] = ()) -> None:
    """Refuse repeated IDs unless the user has said what to do with them."""
    subject, count = Counter(ids).most_common(1)[0]
    if count == 1 or runs is not None:
        return
    own = [file for file, label in zip(files, ids, strict=False) if label == subject]
    which = f" ({own[0].path} and {own[1].path})" if own else ""
    choices = [f"--filter {key}={values[0]}" for key, values in differing(own).items()]
    raise InputError(
        f"Subject {subject} has {count} connectomes{which}. Pass runs='average' (--runs average) "
        "for their mean, or runs='keep' to keep them all, together in every split."
        + (f" Or choose one, as with {choices[0]}." if choices else "")
    )


def combine_runs(connectomes: Connectomes, runs: str | None) -> Connectomes:
    """Average each person's rows, or keep them, and say so."""
    ids = connectomes.ids
    if ids is None or not connectomes.ids_repeat:
        return connectomes
    check_runs(ids, runs)
    rows: dict[str, list[int]] = {}
    for row, label in enumerate(ids):
        rows.setdefault(label, []).append(row)
    done = "kept as separate rows" if runs == "keep" else "averaged within each person"
    notes = (*connectomes.notes, f"{len(ids):,} runs of {len(rows):,} people were {done}.")
    if runs == "keep":
        return replace(connectomes, notes=notes)

    values = np.empty((len(rows), connectomes.values.shape[1]), connectomes.values.dtype)
    for person, own in enumerate(rows.values()):
        scans = connectomes.values[own]
        with np.errstate(invalid="ignore"):
            values[person] = np.nansum(scans, axis=0) / np.sum(~np.isnan(scans), axis=0)
    measures = {}
    for name, measure in connectomes.measures.items():
        by_person = pd.Series(measure).groupby(np.array(ids), sort=False)
        if name == N_VOLUMES:
            measures[name] = by_person.sum().to_numpy()
        elif measure.dtype.kind == "f":
            measures[name] = by_person.mean().to_numpy()
        elif by_person.nunique().max() == 1:
            measures[name] = by_person.first().to_numpy(object)
    files = connectomes.files
    files = files and tuple(", ".join(files[row] for row in own) for own in rows.values())
    return replace(
        connectomes, values=values, ids=tuple(rows), notes=notes, measures=measures, files=files
    )


def scan_measures(files: Sequence[File]) -> dict[str, np.ndarray]:
    """Each file's session, and the mean framewise displacement that XCP-D wrote beside it."""
    measures = {}
    if all("ses" in file.entities for file in files):
        measures[SESSION] = np.array([file.entities["ses"] for file in files], object)
    reports = {
        folder: [File(path, entities_of(path)) for path in folder.glob("sub-*_desc-linc_qc.[tc]sv")]
        for folder in {file.path.parent for file in files}
    }
    if any(reports.values()):
        measures[MEAN_FD] = np.array([_mean_fd(f, reports[f.path.parent]) for f in files])
    return measures


def _mean_fd(file: File, reports: Sequence[File]) -> float:
    """From the scan's own report; for concatenated runs, the mean over the runs' reports."""
    distances = {}
    for report in reports:
        own, theirs = file.entities, report.entities
        if all(
            own[key] == theirs[key] for key in (own.keys() & theirs.keys()) - {"desc", "suffix"}
        ):
            distances[report.path] = len((own.keys() ^ theirs.keys()) & {"run", "dir"})
    found = []
    for path, distance in distances.items():
        if distance == min(distances.values()):
            table = read_table(path, [MEAN_FD])
            if name_key(MEAN_FD) in map(name_key, table.cells):
                column = find_column(MEAN_FD, table.cells, table.source)
                found += list(table.numbers(column, list(table.cells[column]), "Correct it."))
    return float(np.mean(found)) if found else np.nan
