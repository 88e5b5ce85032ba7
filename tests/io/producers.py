"""One small study, written as each program writes it."""

from dataclasses import dataclass

import h5py
import numpy as np
import pandas as pd
from nibabel import cifti2
from scipy.io import savemat

from cpmkit.options import Options

NAMES = ["Insula_L", "Insula_R", "Cuneus_L", "Cuneus_R", "Caudate_L", "Caudate_R", "Vermis", "Pons"]
PLANTED = (2, 7)  # counted from 1: Insula_R and Vermis
UPPER = np.triu_indices(len(NAMES), 1)


@dataclass
class Study:
    numbers: list  # of the subjects, in the phenotypes' order, which is not sorted
    series: np.ndarray
    r: np.ndarray
    z: np.ndarray
    score: np.ndarray

    @property
    def ids(self):
        return [f"{number:03}" for number in self.numbers]

    @property
    def edges(self):
        return self.z[:, *UPPER]

    def write_phenotypes(self, folder):
        path = folder / "phenotypes.csv"
        pd.DataFrame({"subject": self.ids, "score": self.score}).to_csv(path, index=False)
        return path


def make_study(n_subjects=30):
    rng = np.random.default_rng(0)
    score = rng.uniform(-1, 1, n_subjects)
    series = rng.normal(size=(n_subjects, 60, len(NAMES)))
    series[:, :, PLANTED[1] - 1] += score[:, None] * series[:, :, PLANTED[0] - 1]
    r = np.array([np.corrcoef(own, rowvar=False) for own in series])
    r = (r + r.swapaxes(1, 2)) / 2
    z = np.arctanh(r * ~np.eye(len(NAMES), dtype=bool))
    return Study(list(rng.permutation(n_subjects) + 1), series, r, z, score)


def save_mat73(path, **variables):
    """HDF5 behind MATLAB's header, with the axes reversed."""
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, values in variables.items():
            file.create_dataset(name, data=values.T).attrs["MATLAB_class"] = np.bytes_("double")
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")


def save_pconn(path, matrix, names):
    models = [cifti2.BrainModelAxis.from_surface([v], 99, "CortexLeft") for v in range(len(names))]
    axis = cifti2.ParcelsAxis.from_brain_models(list(zip(names, models, strict=True)))
    cifti2.Cifti2Image(matrix, header=(axis, axis)).to_filename(path)


def save_relmat(path, matrix, names=NAMES):
    path.parent.mkdir(parents=True, exist_ok=True)
    pd.DataFrame(matrix, names, names).to_csv(path, sep="\t", index_label="Node", na_rep="n/a")


def cells(names):
    return np.array(names, object)


def reorderings(study):
    """Each subject's ID, with an order of the regions. Subject 1 keeps the atlas's order."""
    rng = np.random.default_rng(1)
    for row, subject in enumerate(study.ids):
        order = np.arange(len(NAMES)) if subject == "001" else rng.permutation(len(NAMES))
        yield row, subject, np.ix_(order, order), [NAMES[k] for k in order]


PRODUCERS = {}


def producer(write):
    """Each takes a study and a folder, and returns the source and the arguments to read it."""
    PRODUCERS[write.__name__] = write
    return write


@producer
def npy_stack(study, folder):
    np.save(folder / "c.npy", study.z)
    return folder / "c.npy", {}


@producer
def npy_subjects_last_lower_triangle_only(study, folder):
    np.save(folder / "c.npy", np.moveaxis(np.tril(study.z), 0, 2))
    return folder / "c.npy", {}


@producer
def npy_edges_with_list_of_ids(study, folder):
    np.save(folder / "c.npy", study.edges[::-1].copy(order="C"))
    (folder / "ids.txt").write_text("\n".join(study.ids[::-1]))
    return folder / "c.npy", {"options": Options(edge_order="upper"), "ids": folder / "ids.txt"}


@producer
def npz_with_ids_and_labels(study, folder):
    np.savez(folder / "c.npz", conn=study.z[::-1], subjects=study.ids[::-1], labels=NAMES)
    return folder / "c.npz", {}


@producer
def matlab_v5(study, folder):
    savemat(folder / "c.mat", {"all_mats": np.moveaxis(study.z, 0, 2), "all_behav": study.score})
    return folder / "c.mat", {}


@producer
def matlab_struct(study, folder):
    savemat(folder / "c.mat", {"data": {"conn": np.moveaxis(study.z, 0, 2)}})
    return folder / "c.mat", {"variable": "data.conn"}


@producer
def matlab_v73(study, folder):
    stack = np.moveaxis(study.z, 0, 2)
    save_mat73(folder / "c.mat", task=stack[:, :, ::-1], rest=stack)
    return folder / "c.mat", {"variable": "rest"}


@producer
def folder_of_mixed_formats(study, folder):
    for row, (subject, z) in enumerate(zip(study.ids, study.z, strict=True)):
        site, extension = ("Pitt", "Yale")[row % 2], ("1D", "npy", "mat", "txt")[row % 4]
        path = folder / f"{site}_{subject}_rois_aal.{extension}"
        if path.suffix == ".npy":
            np.save(path, z)
        elif path.suffix == ".mat":
            savemat(path, {"fc": z})
        else:
            np.savetxt(path, z)
    return folder, {}


@producer
def pattern_with_ids_in_folder_names(study, folder):
    for row, subject, order, names in reorderings(study):
        (folder / subject).mkdir()
        pd.DataFrame(study.z[row][order], names, names).to_csv(folder / subject / "conn.csv")
    return folder / "*" / "conn.csv", {}


def wide_table(study):
    names = [f"{NAMES[a]}-{NAMES[b]}" for a, b in zip(*UPPER, strict=True)]
    return pd.DataFrame(study.edges, columns=names).assign(participant_id=study.ids)[::-1]


@producer
def wide_csv(study, folder):
    wide_table(study).to_csv(folder / "c.csv", index=False)
    return folder / "c.csv", {"options": Options(edge_order="upper")}


@producer
def wide_tsv(study, folder):
    wide_table(study).set_index("participant_id").rename_axis("code").to_csv(
        folder / "c.tsv", sep="\t"
    )
    return folder / "c.tsv", {"options": Options(edge_order="upper")}


@producer
def wide_parquet(study, folder):
    wide_table(study).to_parquet(folder / "c.parquet")
    return folder / "c.parquet", {"options": Options(edge_order="upper")}


@producer
def xcp_d(study, folder):
    for row, subject, order, names in reorderings(study):
        start = folder / f"sub-{subject}" / "func" / f"sub-{subject}_task-rest_space-fsLR"
        for seg, matrix in (("Mine", study.r[row][order]), ("Other", study.r[0])):
            path = start.with_name(f"{start.name}_seg-{seg}_stat-pearsoncorrelation_relmat.tsv")
            save_relmat(path, matrix, names)
        start.with_name(f"{start.name}_seg-Mine_stat-coverage_bold.tsv").write_text("Node\tc\n")
    return folder, {"filters": {"seg": "Mine"}, "options": Options(fisher_z=True)}


@producer
def xcp_d_earlier(study, folder):
    for subject, r in zip(study.ids, study.r, strict=True):
        name = f"sub-{subject}_ses-1_task-rest_atlas-Mine_measure-pearsoncorrelation_conmat.tsv"
        save_relmat(folder / f"sub-{subject}" / "ses-1" / "func" / name, r)
    return folder, {"options": Options(fisher_z=True)}


@producer
def giga_connectome(study, folder):
    for subject, r in zip(study.ids, study.r, strict=True):
        name = f"sub-{subject}_task-rest_seg-Mine_meas-PearsonCorrelation_desc-simple_relmat.tsv"
        pd.DataFrame(r - np.eye(len(r)) / 3).to_csv(folder / name, sep="\t", index=False)
    return folder, {"options": Options(fisher_z=True)}


@producer
def conn(study, folder):
    targets = [*NAMES[::-1], "Grey Matter"]
    z = np.where(np.eye(len(NAMES)), np.nan, study.z)[:, :, ::-1]
    z = np.moveaxis(np.concatenate([z, np.ones((len(z), len(NAMES), 1))], axis=2), 0, 2)
    path = folder / "resultsROI_Condition001.mat"
    savemat(path, {"Z": z, "names": cells(NAMES), "names2": cells(targets), "xyz": np.ones((9, 3))})
    return path, {"options": Options(fisher_z=True)}  # which must not be applied twice


@producer
def mrtrix(study, folder):
    for subject, z in zip(study.ids, study.z, strict=True):
        header = "command_history: tck2connectome tracks.tck nodes.mif out.csv (version=3.0.4)"
        np.savetxt(folder / f"{subject}.csv", np.triu(z) + 7 * np.eye(len(z)), header=header)
    return folder, {}


@producer
def cifti(study, folder):
    for row, subject, order, names in reorderings(study):
        save_pconn(folder / f"{subject}.pconn.nii", study.z[row][order], names)
    return folder, {}


@producer
def hcp_netmats(study, folder):
    (folder / "subjectIDs.txt").write_text("\n".join(study.ids[::-1]) + "\n")
    path = folder / "netmats" / "ICAd8_ts2" / "netmats1.txt"
    path.parent.mkdir(parents=True)
    np.savetxt(path, study.z[::-1].reshape(len(study.z), -1))
    return path, {}


@producer
def nilearn_vectors(study, folder):
    from nilearn.connectome import sym_matrix_to_vec

    np.save(folder / "c.npy", sym_matrix_to_vec(study.z, discard_diagonal=True))
    return folder / "c.npy", {"options": Options(edge_order="lower")}


@producer
def nilearn_vectors_with_diagonal(study, folder):
    from nilearn.connectome import sym_matrix_to_vec

    np.savetxt(folder / "c.txt", sym_matrix_to_vec(study.z + np.eye(len(NAMES))))
    return folder / "c.txt", {"options": Options(edge_order="lower", diagonal=True)}


@producer
def time_series(study, folder):
    for row, subject, (order, _), names in reorderings(study):
        frame = pd.DataFrame(study.series[row][:, order.ravel()], columns=names)
        frame.to_csv(folder / f"sub-{subject}_timeseries.tsv", sep="\t", index=row % 2 == 0)
    return folder, {"timeseries": True, "options": Options(fisher_z=True)}


@producer
def time_series_stack(study, folder):
    np.save(folder / "c.npy", study.series)
    return folder / "c.npy", {"timeseries": True}


@producer
def time_series_with_regions_in_rows(study, folder):
    for subject, series in zip(study.ids, study.series, strict=True):
        np.savetxt(folder / f"sub-{subject}.csv", series.T, delimiter=",")
    return folder, {"timeseries": True, "time_axis": "columns"}


@producer
def compressed_matrices(study, folder):
    for subject, z in zip(study.ids, study.z, strict=True):
        np.savetxt(folder / f"sub-{subject}.txt.gz", z)
    return folder, {}


@producer
def uk_biobank(study, folder):
    for row, (subject, z) in enumerate(zip(study.ids, study.z, strict=True)):
        vector = z[np.tril_indices(len(z), -1)]
        np.savetxt(folder / f"{subject}_25750_2_0.txt", vector if row % 2 else vector[None])
    return folder, {"options": Options(edge_order="matlab")}


@producer
def matlab_struct_array(study, folder):
    people = list(zip(study.ids, study.z, strict=True))[::-1]
    savemat(folder / "c.mat", {"people": np.array(people, [("id", object), ("fc", object)])})
    return folder / "c.mat", {}


@producer
def matlab_cell_array(study, folder):
    matrices = np.empty(len(study.z), object)
    matrices[:] = list(study.z)
    savemat(folder / "c.mat", {"fc": matrices})
    return folder / "c.mat", {}
