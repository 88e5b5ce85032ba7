"""Binary files: NumPy, MATLAB (with CONN's results) and CIFTI. Nothing here unpickles."""

import math
import zipfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np
import numpy.lib.format as npy

from cpmkit.data.columns import label_text
from cpmkit.data.ids import ID_NAMES
from cpmkit.data.layout import check_size
from cpmkit.data.matrices import as_floats
from cpmkit.data.memory import check_memory
from cpmkit.data.names import clean, name_key
from cpmkit.errors import InputError, suggest
from cpmkit.io.connectomes.grids import Grid
from cpmkit.io.frames import read_variables
from cpmkit.io.text import reading

Shape = tuple[int, ...]

_ID_VARIABLES = {name_key(name + end) for name in ID_NAMES for end in ("", "s", "list")}
_LABEL_VARIABLES = {
    name_key(start + end)
    for start in ("roi", "region", "node", "parcel")
    for end in ("names", "labels")
} | {"rois", "regions"}
_MATLAB_NUMBERS = ("double", "single", "logical", "sparse", "int", "uint")


def read_npy(path: Path) -> Grid:
    with reading(path, "a NumPy array"):
        with path.open("rb") as file:
            shape, dtype = _npy_header(file)
        _refuse_objects(dtype, path)
        _check_shape(shape)
        return Grid(np.load(path, mmap_mode="r", allow_pickle=False))


def read_npz(path: Path, variable: str | None) -> Grid:
    with reading(path, "a NumPy archive"), zipfile.ZipFile(path) as archive:
        members = {member.removesuffix(".npy"): member for member in archive.namelist()}
        headers = {name: _npy_header(archive.open(member)) for name, member in members.items()}

        def load(name: str) -> np.ndarray:
            shape, dtype = headers[name]
            _refuse_objects(dtype, f"{name!r} in {path}")
            check_memory(math.prod(shape) * dtype.itemsize, path)
            return npy.read_array(archive.open(members[name]), allow_pickle=False)

        shapes = {name: shape for name, (shape, dtype) in headers.items() if dtype.kind in "biuf"}
        return _from_variables(path, shapes, list(headers), load, variable)


def read_mat(path: Path, variable: str | None) -> Grid:
    import pymatreader

    with reading(path, "a MATLAB file"):
        listing = {name: (shape, kind) for name, shape, kind in pymatreader.whosmat(path)}
        shapes = {n: s for n, (s, kind) in listing.items() if kind.startswith(_MATLAB_NUMBERS)}

        fields: dict[str, Any] = {}

        def load(name: str) -> Any:
            if name in fields:
                return fields[name]
            check_memory(math.prod(listing[name][0]) * 8, path)
            return pymatreader.read_mat(path, variable_names=[name])[name]

        if variable in (None, "Z") and {"Z", "names", "names2"} <= listing.keys():
            check_size(math.prod(shapes["Z"][2:]), shapes["Z"][0])
            return _from_conn(path, load("Z"), _texts(load("names")), _texts(load("names2")))
        names = list(listing)
        # Structs can be large and hold anything, so they are opened only if they are needed.
        has_stack = any(len(shape) == 3 for shape in shapes.values())
        needed = [variable.split(".")[0]] if variable else [] if has_stack else list(listing)
        for name, (_, kind) in listing.items():
            if kind in ("struct", "cell") and name in needed:
                check_memory(math.prod(listing[name][0]) * 8, path)
                own = read_variables(path, [name])
                fields |= own
                names = [*(other for other in names if other != name), *own]
        shapes |= {name: shape for name, value in fields.items() if (shape := _shape_of(value))}
        return _from_variables(path, shapes, names, load, variable)


def read_cifti(path: Path) -> Grid:
    from nibabel.cifti2 import Cifti2Image, ParcelsAxis

    with reading(path, "CIFTI"):
        image = Cifti2Image.from_filename(path, mmap=False)
        axes = [image.header.get_axis(axis) for axis in range(image.ndim)]
        if len(axes) != 2 or not isinstance(axes[1], ParcelsAxis):
            raise InputError(f"{path} is not parcellated. Pass a .pconn.nii or .ptseries.nii file.")
        check_size(n_nodes=len(axes[1]))
        rows, columns = (_texts(a.name) if isinstance(a, ParcelsAxis) else None for a in axes)
        return Grid(np.asarray(image.dataobj), rows, columns)


def check_parquet_size(path: Path) -> None:
    import pyarrow.parquet as pq

    with reading(path, "Parquet"):
        header = pq.read_metadata(path)
    check_size(header.num_rows, n_edges=header.num_columns)
    check_memory(header.num_rows * header.num_columns * 8, path)


def _npy_header(file: IO[bytes]) -> tuple[Shape, np.dtype]:
    is_old = npy.read_magic(file) == (1, 0)
    shape, _, dtype = npy.read_array_header_1_0(file) if is_old else npy.read_array_header_2_0(file)
    return shape, dtype


def _refuse_objects(dtype: np.dtype, what: object) -> None:
    if dtype.hasobject:
        raise InputError(
            f"{what} holds pickled Python objects, which could run code and are never loaded. Save "
            "plain arrays: numpy.stack for matrices, .astype(str) for IDs and labels."
        )


def _check_shape(shape: Shape) -> None:
    if len(shape) == 2:
        check_size(shape[0], n_nodes=shape[0] if shape[0] == shape[1] else 2, n_edges=shape[1])
    elif len(shape) == 3:  # matrices on either pair of axes, or time series
        last = shape[0] == shape[1] != shape[2]
        check_size(n_subjects=shape[2 if last else 0], n_nodes=shape[0 if last else 2])


def _shape_of(value: Any) -> Shape:
    """The shape of numbers, or of a list of them as its first entry promises; else empty."""
    if isinstance(value, list) and value:
        return (len(value), *inner) if (inner := _shape_of(value[0])) else ()
    return value.shape if isinstance(value, np.ndarray) and value.dtype.kind in "biuf" else ()


def _texts(values: Any) -> list[str]:
    return [
        label_text(clean(value.decode() if isinstance(value, bytes) else value))
        for value in np.asarray(values, object).ravel()
    ]


def _from_variables(
    path: Path,
    shapes: Mapping[str, Shape],
    names: Sequence[str],
    load: Callable[[str], Any],
    variable: str | None,
) -> Grid:
    """The connectomes among a file's variables, with the IDs and labels saved beside them."""
    notes = []
    if variable is None:
        variable = _only_candidate(path, shapes, names)
        if len(names) > 1:
            notes.append(f"The connectomes are the variable {variable!r} of {path.name}.")
    elif inside := [name for name in names if name.startswith(f"{variable}.")]:
        variable = _only_candidate(path, shapes, inside)
    elif variable not in names:
        raise InputError(f"There is no variable {variable!r} in {path}. {suggest(variable, names)}")
    _check_shape(shapes.get(variable, ()))
    stored = load(variable)
    if isinstance(stored, list) and len(sizes := set(map(np.shape, stored))) > 1:
        odd = next(row for row, own in enumerate(stored) if np.shape(own) != np.shape(stored[0]))
        raise InputError(
            f"The entries of {variable!r} in {path} have {len(sizes)} sizes: number {odd + 1} "
            "differs from the first. Delete empty entries, or save one file for each subject."
        )
    values = as_floats(stored, f"{variable!r} in {path}")
    # Labels count if they stand in the same struct as the connectomes, or in none.
    struct = variable.rpartition(".")[0]
    key_of = {
        name: name_key(name.rpartition(".")[2])
        for name in names
        if name.rpartition(".")[0] in ("", struct)
    }

    def beside(keys: set[str], sizes: Shape) -> list[str] | None:
        lists = {name: _texts(load(name)) for name, key in key_of.items() if key in keys}
        lists = {name: texts for name, texts in lists.items() if len(texts) > 1}
        if len({tuple(texts) for texts in lists.values()}) > 1 or any(
            len(texts) not in sizes for texts in lists.values()
        ):
            counts = ", ".join(f"{name!r} has {len(texts)}" for name, texts in lists.items())
            raise InputError(
                f"The labels in {path} do not fit {variable!r}, which is "
                f"{' × '.join(map(str, values.shape))}: {counts}. Save one list that fits."
            )
        return next(iter(lists.values()), None)

    labels = beside(_LABEL_VARIABLES, values.shape)
    for name, key in key_of.items():
        # These are as likely to be about subjects or diagnoses as about regions.
        if labels is None and key in ("names", "labels") and name not in shapes:
            texts = _texts(load(name))
            labels = texts if values.shape.count(len(texts)) == 2 else None
    return Grid(values, beside(_ID_VARIABLES, values.shape), labels, notes=tuple(notes))


def _only_candidate(path: Path, shapes: Mapping[str, Shape], names: Sequence[str]) -> str:
    for n_axes in (3, 4, 2):
        found = [name for name in names if sum(n > 1 for n in shapes.get(name, ())) == n_axes]
        if found:
            break
    found = found or list(names)
    if len(found) != 1:
        raise InputError(
            f"It is unclear which variable of {path} holds the connectomes: "
            f"{', '.join(found[:12]) or 'it has none'}. Name one with variable (--variable)."
        )
    return found[0]


def _from_conn(path: Path, z: np.ndarray, sources: list[str], targets: list[str]) -> Grid:
    """CONN saves sources × targets × subjects, and the targets may include further regions."""
    if z.shape[:2] != (len(sources), len(targets)):
        raise InputError(f"Z in {path} does not fit its names and names2. Export it again.")
    columns = list(range(len(sources)))
    if targets[: len(sources)] != sources:
        for name in sources:
            if targets.count(name) != 1 or sources.count(name) != 1:
                raise InputError(
                    f"The source region {name!r} of {path} is not exactly once among its targets. "
                    "Run CONN's ROI-to-ROI analysis with the same regions on both sides."
                )
        columns = [targets.index(name) for name in sources]
    square = z[:, columns]
    values = np.moveaxis(square, 2, 0) if z.ndim == 3 else square
    return Grid(values, columns=sources, fisher_z=True)
