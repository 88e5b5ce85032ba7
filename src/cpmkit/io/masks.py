"""A published model: the masks of its networks."""

from functools import partial
from pathlib import Path
from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from cpmkit.data.atlas import label_order
from cpmkit.data.masks import both_networks, mask_signs
from cpmkit.data.matrices import is_undirected
from cpmkit.errors import InputError, some
from cpmkit.io.connectomes.reading import read_file
from cpmkit.io.connectomes.subject import square_matrix
from cpmkit.io.frames import read_variables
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
    lowering = negative.signs
    if positive.labels and negative.labels:
        order = label_order(negative.labels, positive.labels)
        if order is None:
            raise InputError(f"{both} label their regions differently. {remedy}")
        lowering = lowering[np.ix_(order, order)]
    return both_networks(positive.signs, lowering, partial(_name_edge, len(lowering)))


def _name_edge(n_nodes: int, entry: int) -> str:
    return f"the edge between nodes {entry // n_nodes + 1} and {entry % n_nodes + 1}"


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
    signs = mask_signs(matrix, source, partial(_name_edge, len(matrix)), cutoff)
    return _Read(source, path, np.sign(signs + signs.T), list(labels or ()))


def _locate(source: str) -> tuple[Path, str | None]:
    """The file that FILE or FILE:VARIABLE names, and the variable that holds the mask."""
    name, _, variable = source.rpartition(":")
    if name.lower().endswith(WITH_VARIABLES):
        return Path(name).expanduser(), variable
    path = Path(source).expanduser()
    if path.suffix.lower() not in WITH_VARIABLES:
        return path, None
    names = [n for n, size in _shapes(path).items() if len(size) == 2 and size[0] == size[1] > 1]
    if len(names) != 1:
        raise InputError(
            f"It is unclear which variable of {path} is the mask. Its square matrices are: "
            f"{some(names) or 'none'}. Name each mask as {path}:VARIABLE, the positive one first."
        )
    return path, names[0]


def _shapes(path: Path) -> dict[str, tuple[int, ...]]:
    if path.suffix.lower() == ".mat":
        return {name: getattr(value, "shape", ()) for name, value in read_variables(path).items()}
    with reading(path, "a file of masks"), np.load(path, allow_pickle=False) as archive:
        return {name: value.shape for name, value in archive.items()}
