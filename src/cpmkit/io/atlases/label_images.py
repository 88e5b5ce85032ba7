"""Where the regions of a NIfTI label image lie, and which of its labels other regions fall in."""

import math
from pathlib import Path

import numpy as np
import pandas as pd

from cpmkit.data.memory import check_memory
from cpmkit.errors import InputError
from cpmkit.io.text import PathName, reading

REACH = 5.0  # mm; a centre may lie in white matter, just outside a map of the cortex


def is_image(path: PathName) -> bool:
    return str(path).lower().endswith((".nii", ".nii.gz"))


def labelled_voxels(path: Path) -> pd.DataFrame:
    """`x`, `y`, `z` in mm of each voxel above 0, indexed by its label `id`."""
    import nibabel

    with reading(path, "a NIfTI image"):
        image = nibabel.load(path)
        if not isinstance(image, nibabel.Nifti1Pair) or math.prod(image.shape[3:]) != 1:
            raise InputError(f"{path} is not one 3-D volume of labels. Pass a table of regions.")
        if not (image.header["sform_code"] or image.header["qform_code"]):
            raise InputError(
                f"{path} does not say where its voxels lie, not even which side is left. Pass an "
                "image with an affine (sform or qform), or the regions as a table."
            )
        check_memory(math.prod(image.shape) * 8, path)
        volume = np.nan_to_num(image.get_fdata().reshape(image.shape[:3]))
    voxels = np.argwhere(volume > 0.5)
    labels = np.round(volume[tuple(voxels.T)])
    if not len(voxels) or np.abs(volume - np.round(volume)).max() > 0.01:
        raise InputError(
            f"{path} does not hold whole numbers that label regions. If it was resampled, use "
            "nearest-neighbour interpolation."
        )
    positions = nibabel.affines.apply_affine(image.affine, voxels)
    return pd.DataFrame(positions, pd.Index(labels.astype(np.int64), name="id"), [*"xyz"])


def region_centres(path: Path) -> pd.DataFrame:
    """`id`, and the centre of mass `x`, `y`, `z` in mm, of each label above 0 in rising order."""
    return labelled_voxels(path).groupby("id").mean().reset_index()


def commonest_labels(points: pd.DataFrame, path: Path) -> np.ndarray:
    """For each region in the points' index, rising, the label that most of its points have.

    A point has the label of the image's nearest voxel within `REACH`, and otherwise 0.
    """
    from scipy.spatial import KDTree

    voxels = labelled_voxels(path)
    tree = KDTree(voxels.to_numpy(), balanced_tree=False)
    _, nearest = tree.query(points.to_numpy(), distance_upper_bound=REACH)
    labels = pd.Series(np.append(voxels.index, 0)[nearest], points.index)
    return labels.groupby(level=0).agg(lambda own: own.mode().iloc[0]).to_numpy()
