"""Atlases from a table, a label image or a name."""

import re
from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path

import numpy as np
import pandas as pd

from cpmkit.data.atlas import MOST_NETWORKS, Atlas
from cpmkit.data.checksums import checksum
from cpmkit.data.columns import is_number, label_text
from cpmkit.data.ids import TOTAL_ROWS
from cpmkit.data.names import find_column, name_key
from cpmkit.data.positions import check_positions
from cpmkit.errors import InputError, suggest
from cpmkit.io.atlases.bare import read_bare
from cpmkit.io.atlases.label_images import (
    commonest_labels,
    is_image,
    labelled_voxels,
    region_centres,
)
from cpmkit.io.atlases.named import NAMES, fetch_regions
from cpmkit.io.frames import is_frame_file
from cpmkit.io.phenotypes import refuse_two_spellings
from cpmkit.io.tables import Table, is_workbook, read_table, table_from_frame
from cpmkit.io.text import PathName, is_missing, read_lines, reading

# In order of preference, without case or separators. A column of whole numbers among the first
# kind numbers the regions, and a column of words names them.
REGION_COLUMNS = (
    *(
        f"{thing}{word}"
        for word in ("name", "label", "id", "index", "number", "")
        for thing in ("", "region", "roi", "node", "parcel", "label")
        if thing or word
    ),
    "names",
    "labels",
    "column1",  # the row names of R and pandas, which have no header
)
ALIAS_COLUMNS = ("alias", "ciftilabel")  # what some of the connectomes' files call the regions
NETWORK_COLUMNS = (
    *("network", "networkname", "networklabel", "networks", "net", "netname", "yeonetwork"),
    *("yeo7", "yeo17", "yeo", "communityyeo", "rsn", "system", "community", "module"),
)
AXIS_COLUMNS = {
    axis: tuple(
        form.format(axis)
        for form in (
            *("mni{}", "{}mni", "{}", "{}coord", "coord{}", "coor{}"),
            *("{}mm", "{}(mm)", "centroid{}"),
        )
    )
    for axis in "xyz"
}
KNOWN_COLUMNS = {
    *(*REGION_COLUMNS, *ALIAS_COLUMNS, *NETWORK_COLUMNS),
    *(name for names in AXIS_COLUMNS.values() for name in names),
}
NO_NETWORK = "Unassigned"
NO_REGION = ("background", "???", "unknown", "medialwall")


def load_atlas(
    atlas: PathName | Sequence[str] | pd.DataFrame | Atlas,
    *,
    networks: PathName | None = None,
    encoding: str | None = None,
) -> Atlas:
    """Load the names, positions and networks of an atlas's regions.

    Parameters
    ----------
    atlas : name, path, DataFrame or list of the regions' names
        A table with `name` and optionally `x`, `y`, `z` and `network` under the usual spellings;
        a list of names or of coordinates; a look-up table; BrainNet's .node; a NIfTI label image;
        or a name such as `"shen268"`, `"schaefer400"`, `"aal"` or `"power"`.
    networks : str or path, optional
        The column of the atlas's table that groups the regions, or a NIfTI label image of
        networks, such as Yeo's, in which they are looked up.
    encoding : str, optional
        That of a text file, if it is not UTF-8.

    Returns
    -------
    Atlas
    """
    image = Path(networks).expanduser() if networks and is_image(networks) else None
    loaded = _load(atlas, str(networks) if networks and not image else None, encoding)
    if image:
        own_image = isinstance(atlas, str | PathLike) and is_image(atlas)
        voxels = labelled_voxels(Path(str(atlas)).expanduser()) if own_image else None
        loaded = _with_networks_of(image, loaded, voxels, encoding)
    if networks and not 1 < (found := loaded.regions["network"].nunique()) <= MOST_NETWORKS:
        raise InputError(
            f"{networks} puts the regions of {loaded.name} into groups that number {found}, and "
            f"2 to {MOST_NETWORKS} are needed. Give another column, or an image in MNI space."
        )
    return loaded


def _load(
    atlas: PathName | Sequence[str] | pd.DataFrame | Atlas, column: str | None, encoding: str | None
) -> Atlas:
    if isinstance(atlas, Atlas):
        if column is None:
            return atlas
        networks = _networks(table_from_frame(atlas.regions, atlas.name), [], column)
        return replace(atlas, regions=atlas.regions.assign(network=networks))
    if not isinstance(atlas, str | PathLike | pd.DataFrame):
        if np.ndim(atlas) != 1:
            raise InputError("An atlas is a name, a path, a DataFrame or a list of region names.")
        atlas = pd.DataFrame({"name": list(atlas)})
    if isinstance(atlas, pd.DataFrame):
        unnamed_text = atlas.index.name is None and atlas.index.dtype.kind == "O"
        frame = atlas.rename_axis("labels") if unnamed_text else atlas
        return Atlas("table", _regions(table_from_frame(frame, "the atlas"), column))
    path = Path(atlas).expanduser()
    if path.is_file():
        if is_image(path):
            found = _image_regions(path, column, encoding)
        else:
            found = _regions(_read(path, encoding), column)
        return Atlas(path.name, found, checksums=checksum([path]))
    regions = fetch_regions(name_key(atlas))
    if regions is None:
        raise InputError(
            f"{str(atlas)!r} is neither a file nor the name of an atlas. {suggest(atlas, NAMES)}"
        )
    return Atlas(str(atlas), _regions(table_from_frame(regions, str(atlas)), column))


def _read(path: Path, encoding: str | None) -> Table:
    if not (is_workbook(path) or is_frame_file(path) or path.suffix.lower() == ".mat"):
        lines = read_lines(path, encoding)
        with reading(path, "a table"):
            if bare := read_bare(path, lines, KNOWN_COLUMNS):
                return bare
    table = read_table(path, KNOWN_COLUMNS, encoding=encoding)
    names = list(table.cells)
    if len(names) == 1 and name_key(names[0]) not in KNOWN_COLUMNS and is_workbook(path):
        cells = pd.DataFrame({"name": [names[0], *table.cells[names[0]]]})  # a plain list
        return table_from_frame(cells, table.source)
    return table


def _regions(
    table: Table,
    network_column: str | None = None,
    remedy: str = "Give millimetres in that space, or delete the coordinates.",
) -> pd.DataFrame:
    axes = _axes(table)
    regions = _identities(table)
    if regions.columns.empty and not axes:
        raise InputError(
            f"{table.source} has no column of region names or coordinates. Its header reads "
            f"{', '.join(table.cells.columns[:8])}. In a line above the regions, call the "
            "columns name, x, y, z and network."
        )
    is_region = ~_placeholders(regions, table.cells[axes])
    table, regions = replace(table, cells=table.cells[is_region]), regions[is_region]
    if table.cells.empty:
        raise InputError(f"There are no regions in {table.source}. Give one row for each.")

    numbers = regions.get("id", [str(row + 1) for row in range(len(regions))])
    names = [a or b for a, b in zip(regions.get("name", numbers), numbers, strict=True)]
    # Not the other summaries: SuM is the supramammillary nucleus.
    if totals := [name for name in names if name_key(name) in TOTAL_ROWS]:
        raise InputError(f"The row {totals[0]!r} of {table.source} is no region. Delete it.")
    regions = regions.assign(name=names).filter(["name", "id", "alias"]).reset_index(drop=True)
    for axis, column in zip("xyz", axes, strict=False):
        regions[axis] = _complete_numbers(table, column)
    check_positions(regions, table.source, remedy)
    networks = _networks(table, names, network_column)
    return regions if networks is None else regions.assign(network=networks)


def _columns(table: Table, spellings: Sequence[str]) -> list[str]:
    """The columns under these spellings that hold anything, in the order of the spellings."""
    found = []
    for spelling in spellings:
        names = [name for name in table.cells if name_key(name) == spelling]
        if len(names) > 1:
            raise InputError(f"{table.source} has the column {names[0]!r} twice. Keep one.")
        found += [name for name in names if table.cells.empty or table.cells[name].any()]
    return found


def _identities(table: Table) -> pd.DataFrame:
    """Those of `name`, `id` and `alias` that the table has."""
    cells = table.cells
    regions = pd.DataFrame(index=cells.index)
    # A column such as `region` may hold lobes, so one that tells the rows apart comes first.
    candidates = sorted(
        _columns(table, REGION_COLUMNS),
        key=lambda name: not (name_key(name).endswith("name") or cells[name].is_unique),
    )
    for name in candidates:
        is_text = 2 * sum(map(is_number, cells[name])) <= len(cells)
        if is_text and "name" not in regions:
            regions["name"] = ["" if is_missing(cell) else cell for cell in cells[name]]
        elif not is_text and "id" not in regions and name_key(name) != "column1":
            regions["id"] = [label_text(number) for number in _complete_numbers(table, name)]
    if aliases := _columns(table, ALIAS_COLUMNS):
        regions["alias"] = list(cells[aliases[0]])
    return regions


def _axes(table: Table) -> list[str]:
    """The columns of x, y and z, or none."""
    axes = [_columns(table, spellings) for spellings in AXIS_COLUMNS.values()]
    if not any(axes):
        ras = _columns(table, ("r", "a", "s"))
        return ras if len(ras) == 3 and not _columns(table, ("g", "b")) else []  # not a colour
    if not all(axes):
        lacking = next(axis for axis, own in zip("xyz", axes, strict=True) if not own)
        raise InputError(f"{table.source} has coordinates, but no column {lacking}. Add it.")
    return [own[0] for own in axes]


def _placeholders(regions: pd.DataFrame, positions: pd.DataFrame) -> np.ndarray:
    """Rows that are no region: the background, or a medial wall that has no position.

    Elsewhere such a name may be a node, as some pipelines keep the medial wall.
    """
    names = [name_key(name) for name in regions.get("name", [""] * len(regions))]
    unplaced = positions.map(is_missing).all(axis=1).to_numpy() & (len(positions.columns) > 0)
    is_zero = np.array(regions.get("id", "")) == "0"
    found = np.isin(names, NO_REGION) & (unplaced | is_zero)
    found[:1] |= np.isin(names[:1], ("background", "???"))
    return found


def _networks(table: Table, names: list[str], column: str | None) -> list[str] | None:
    if column:
        columns = [find_column(column, table.cells.columns, table.source)]
    else:
        columns = _columns(table, NETWORK_COLUMNS)
    if columns:
        cells = list(table.cells[columns[0]])
        refuse_two_spellings(table, columns[0], cells)
        return [NO_NETWORK if is_missing(cell) else label_text(cell) for cell in cells]
    matches = [re.match(r"(?:1?7Networks_)?[LR]H_([A-Za-z]+)_", name) for name in names]
    if 2 * sum(map(bool, matches)) > len(names) and _schaefer_like(names):
        return [match[1] if match else NO_NETWORK for match in matches]
    return None


def _schaefer_like(names: list[str]) -> bool:
    return any(re.search(r"H_(Vis|SomMot|Default|Cont)", name) for name in names)


def _complete_numbers(table: Table, name: str) -> np.ndarray:
    remedy = "Give every region a number there, or delete the column."
    values = table.numbers(name, list(table.cells[name]), remedy)
    if np.isnan(values).any():
        raise InputError(f"{table.place(name, np.isnan(values).argmax())} is empty. {remedy}")
    return values


def _with_networks_of(
    image: Path, atlas: Atlas, voxels: pd.DataFrame | None, encoding: str | None
) -> Atlas:
    """Look the regions up in an image of networks: by their voxels, or else by their centres."""
    if not image.is_file():
        raise InputError(f"There is no file {image}. Give a label image, or a column of the atlas.")
    if "x" not in atlas.regions:
        raise InputError(
            f"The atlas {atlas.name} has no positions to look up in {image.name}. Add the columns "
            "x, y and z, or take the networks from a column."
        )
    listed = _image_regions(image, None, encoding)
    names = {
        int(label): f"Network {name}" if name == label else name
        for label, name in zip(listed["id"], listed["name"], strict=True)
    }
    points = atlas.regions[[*"xyz"]].reset_index(drop=True) if voxels is None else voxels
    networks = [names.get(label, NO_NETWORK) for label in commonest_labels(points, image)]
    regions = atlas.regions.assign(network=networks)
    return replace(atlas, regions=regions, checksums=atlas.checksums | checksum([image]))


def _image_regions(path: Path, column: str | None, encoding: str | None) -> pd.DataFrame:
    """Centres from the image, with names from the BIDS look-up table beside it if there is one."""
    remedy = "Pass an image whose affine is right, or the regions as a table."
    table = table_from_frame(region_centres(path), str(path))
    sidecar = path.with_name(re.sub(r"\.nii(\.gz)?$", ".tsv", path.name, flags=re.IGNORECASE))
    if not sidecar.is_file():
        return _regions(table, column, remedy)
    centres = _regions(table, remedy=remedy)
    listed = _regions(_read(sidecar, encoding), column).drop(columns=[*"xyz"], errors="ignore")
    if (
        "id" not in listed
        or not listed["id"].is_unique
        or not centres["id"].isin(listed["id"]).all()
    ):
        raise InputError(
            f"{sidecar} does not list each region of {path.name} once in a column called index. "
            "Complete it, or move it away to use the image alone."
        )
    regions = centres.drop(columns="name").merge(listed, on="id")
    check_positions(regions, str(path), remedy)
    return regions
