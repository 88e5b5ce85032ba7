"""A published model: the masks of its networks."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from cpmkit.data.atlas import label_order
from cpmkit.data.matrices import is_undirected
from cpmkit.errors import InputError, some
from cpmkit.io.connectomes.reading import read_file
from cpmkit.io.connectomes.subject import square_matrix
from cpmkit.io.text import PathName, reading
from cpmkit.io.viewers import read_origin
from cpmkit.workflows.external.origin import Origin

Mask: TypeAlias = np.ndarray | pd.DataFrame
WITH_VARIABLES = (".mat", ".npz")


class Masks(tuple[Mask, Mask]):
    """The positive and the negative mask. Those that cpmkit exported know their `origin`."""

    origin: Origin | None = None


class _Read(NamedTuple):
    source: str
    path: Path
    signs: np.ndarray  # nodes × nodes, symmetric: −1, 0 or 1
    labels: list[str]


def read_masks(
    positive_path: PathName | None,
    negative_path: PathName | None = None,
    *,
    cutoff: float | None = None,
    encoding: str | None = None,
) -> Masks:
    """Read a published model: the square masks of its positive and its negative network.

    Parameters
    ----------
    positive_path, negative_path : path or None
        Text, .npy, .npz or .mat files; `"model.mat:name"` or `"model.mat:struct.field"` names a
        variable. One filled triangle is enough, and the diagonal is ignored. Give None for a
        network that the model lacks. A single mask may hold both networks, as 1 and −1.
    cutoff : float, optional
        For masks that say how often each edge was selected: the least value that counts.
    encoding : str, optional
        That of text files, if it is not UTF-8.

    Returns
    -------
    positive, negative : ndarray of bool, of shape (nodes, nodes)
        DataFrames where the files label their regions, so that `apply` aligns them by label.
    """
    if cutoff is not None and not cutoff > 0:
        raise InputError(f"The masks' cut-off cannot be {cutoff:g}. It takes a number above 0.")
    sources = [str(path) for path in (positive_path, negative_path) if path is not None]
    read = [_read_mask(source, cutoff, encoding) for source in sources]
    if not read:
        raise InputError("There is no mask to read. Name a file for at least one network.")
    signs = read[0].signs
    if len(read) == 2:
        signs = _both_networks(*read)
    elif positive_path is None and signs.min() >= 0:
        signs = -signs
    names = read[0].labels or read[-1].labels
    masks = Masks(pd.DataFrame(m, names, names) if names else m for m in (signs > 0, signs < 0))
    masks.origin = read_origin(mask.path for mask in read)
    return masks


def _both_networks(positive: _Read, negative: _Read) -> np.ndarray:
    both, remedy = f"{positive.source} and {negative.source}", "Pass the two masks of one model."
    if positive.signs.shape != negative.signs.shape:
        raise InputError(
            f"{positive.source} has {len(positive.signs)} regions, but {negative.source} has "
            f"{len(negative.signs)}. {remedy}"
        )
    if positive.signs.min() < 0 or np.ptp(negative.signs) > 1:
        signed = positive if positive.signs.min() < 0 else negative
        raise InputError(
            f"{signed.source} cannot be that network's mask, by its signs. Give the positive mask "
            "first, or give a mask that holds both networks alone."
        )
    lowering = negative.signs != 0
    if positive.labels and negative.labels:
        order = label_order(negative.labels, positive.labels)
        if order is None:
            raise InputError(f"{both} label their regions differently. {remedy}")
        lowering = lowering[np.ix_(order, order)]
    if len(shared := np.argwhere(positive.signs * lowering) + 1):
        raise InputError(
            f"The edge between nodes {shared[0, 0]} and {shared[0, 1]} is in both {both}. {remedy}"
        )
    return positive.signs - lowering


def _read_mask(source: str, cutoff: float | None, encoding: str | None) -> _Read:
    path, variable = _locate(source)
    grid = read_file(path, variable, encoding)
    shape = grid.values.shape
    if len(shape) != 2 or shape[0] != shape[1]:
        raise InputError(
            f"{source} holds {' × '.join(map(str, shape))} numbers. A mask is one square matrix, "
            "with a row and a column for each node."
        )
    matrix, labels = square_matrix(grid, source)
    matrix = np.where(np.eye(len(matrix), dtype=bool), 0, matrix)
    if not is_undirected(matrix):
        raise InputError(f"The mask {source} is not symmetric. Fill both triangles alike, or one.")
    sizes = np.abs(matrix)
    is_stray = ~np.isin(sizes, (0, 1)) if cutoff is None else ~np.isfinite(sizes)
    if is_stray.any():
        row, column = np.argwhere(is_stray)[0]
        raise InputError(
            f"Row {row + 1}, column {column + 1} of {source} is {matrix[row, column]:g}. A mask "
            "holds 0 and 1. If its numbers say how often each edge was selected, give the least "
            "that counts as cutoff (--mask-cutoff)."
        )
    # Nine folds of ten reach 0.9, also where they were added up or saved in single precision.
    kept = sizes >= (cutoff or 1) * (1 - 1e-6)
    if sizes.any() and not kept.any():
        raise InputError(
            f"No edge of {source} reaches the cut-off {cutoff:g}: its largest value is "
            f"{sizes.max():g}. Give the cut-off in the mask's own unit."
        )
    signs = np.sign(matrix) * kept
    return _Read(source, path, np.sign(signs + signs.T), list(labels or ()))


def _locate(source: str) -> tuple[Path, str | None]:
    """The file that FILE or FILE:VARIABLE names, and the variable that holds the mask."""
    name, _, variable = source.rpartition(":")
    if name.lower().endswith(WITH_VARIABLES):
        return Path(name).expanduser(), variable
    path = Path(source).expanduser()
    if path.suffix.lower() not in WITH_VARIABLES:
        return path, None
    names = list(_square_variables(_variables(path)))
    if len(names) != 1:
        raise InputError(
            f"It is unclear which variable of {path} is the mask. Its square matrices are: "
            f"{some(names) or 'none'}. Name each mask as {path}:VARIABLE, the positive one first."
        )
    return path, names[0]


def _variables(path: Path) -> Mapping[str, object]:
    import pymatreader

    with reading(path, "a file of masks"):
        if path.suffix.lower() == ".mat":
            return dict(pymatreader.read_mat(path))
        with np.load(path, allow_pickle=False) as archive:
            return dict(archive)


def _square_variables(variables: Mapping[str, object]) -> Iterator[str]:
    for name, value in variables.items():
        shape: tuple[int, ...] = getattr(value, "shape", ())
        if isinstance(value, dict):
            yield from (f"{name}.{field}" for field in _square_variables(value))
        elif len(shape) == 2 and shape[0] == shape[1] > 1:
            yield name
