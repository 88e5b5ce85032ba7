"""Where the regions of a NIfTI label image lie."""

import math
from pathlib import Path

import numpy as np
import pandas as pd

from cpmkit.data.memory import check_memory
from cpmkit.errors import InputError
from cpmkit.io.text import reading


def region_centres(path: Path) -> pd.DataFrame:
    """`id`, and the centre of mass `x`, `y`, `z` in mm, of each label above 0 in rising order."""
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
    positions = pd.DataFrame(nibabel.affines.apply_affine(image.affine, voxels), columns=[*"xyz"])
    return positions.groupby(pd.Index(labels.astype(np.int64), name="id")).mean().reset_index()
