"""Names, positions and canonical networks of the nodes."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from cpmkit.data.columns import as_labels
from cpmkit.data.layout import Layout
from cpmkit.errors import InputError

MOST_NETWORKS = 60  # beyond this, their pairs are too many to test or to read


@dataclass(frozen=True)
class Atlas:
    """`regions` has one row per node: `name` and, where known, `x`, `y`, `z` and `network`.

    Until it is fitted to connectomes it may also have `id`, each region's number in the atlas,
    and `alias`, its name in some files.
    """

    name: str
    regions: pd.DataFrame
    fitted_to: tuple[str, ...] | None = None  # labels whose order the rows are known to have
    checksums: dict[str, str] = field(default_factory=dict)  # of the file that it was read from


def fit_atlas(atlas: Atlas | None, layout: Layout) -> Atlas | None:
    """The atlas with one row for each node of the connectomes, in their order.

    Parameters
    ----------
    atlas : Atlas or None
        Without one, the connectomes' own labels make an atlas of names.
    layout : Layout
        The connectomes' nodes. Where they are labelled, the atlas is aligned by label.

    Returns
    -------
    Atlas or None
        None if nothing is known about the nodes.
    """
    labels = layout.node_names
    if atlas is None:
        return (
            None if labels is None else Atlas("connectome labels", pd.DataFrame({"name": labels}))
        )
    if layout.n_nodes is None:
        raise InputError(
            "An atlas needs to know each edge's nodes. Pass matrices, or give edge_order."
        )
    if len(atlas.regions) != layout.n_nodes:
        remedy = "Pass the atlas that they were built with."
        if layout.from_table and len(atlas.regions) == layout.n_nodes - 1:
            remedy = (
                "The table seems to include the diagonal, as nilearn's vectors do. Declare that "
                "with diagonal=True (--diagonal)."
            )
        raise InputError(
            f"The atlas {atlas.name} lists {len(atlas.regions)} regions, but the connectomes have "
            f"{layout.n_nodes}. {remedy}"
        )
    if labels is not None and labels == atlas.fitted_to:
        return atlas
    regions = atlas.regions.iloc[_atlas_rows(atlas, labels)].reset_index(drop=True)
    by_alias = labels and "alias" in regions and not labels_lacking(regions["alias"], labels)
    if labels and (by_alias or _all_digits(regions["name"])):
        regions["name"] = labels
    regions = regions.drop(columns=["id", "alias"], errors="ignore")
    return replace(atlas, regions=regions, fitted_to=labels)


def canonical_networks(layout: Layout, atlas: Atlas | None) -> tuple[np.ndarray, tuple[str, ...]]:
    """Edges × the networks of their two nodes (−1 for none), and the networks' names."""
    pairs = layout.pairs
    if atlas is None or pairs is None or "network" not in atlas.regions:
        return np.full((layout.n_edges, 2), -1), ()
    codes, names = as_labels(atlas.regions["network"])
    return codes[pairs], names


def label_order(labels: Sequence[object], wanted: Sequence[object]) -> list[int] | None:
    """Where each wanted label is among `labels`, or None unless they pair off one to one."""
    have, want = [_key(label) for label in labels], [_key(label) for label in wanted]
    if have == want:
        return list(range(len(have)))
    position = {key: index for index, key in enumerate(have)}
    if len(position) != len(have) or sorted(have) != sorted(want):
        return None
    return [position[key] for key in want]


def labels_lacking(labels: Iterable[object], wanted: Iterable[object]) -> list[str]:
    """The wanted labels that are not among `labels`."""
    have = {_key(label) for label in labels}
    return [str(label) for label in wanted if _key(label) not in have]


def label_numbers(labels: Iterable[object]) -> list[int] | None:
    """Positions from 0, if the labels just number the regions, as in ROI_1, ROI_2, ROI_3."""
    endings = [re.search(r"\d+$", str(label)) for label in labels]
    numbers = [int(ending[0]) for ending in endings if ending]
    first = min(numbers, default=0)
    if first > 1 or sorted(numbers) != list(range(first, first + len(endings))):
        return None
    return [number - first for number in numbers]


def _key(label: object) -> str:
    """A label without what programs change: case, punctuation, Schaefer's or CONN's prefix."""
    text = unicodedata.normalize("NFKC", str(label)).casefold()
    return re.sub(r"[\W_]+", "_", re.sub(r"^(x?1?7networks_|atlas\.)", "", text)).strip("_")


def _all_digits(labels: Iterable[object]) -> bool:
    return all(str(label).isdecimal() for label in labels)


def _atlas_rows(atlas: Atlas, labels: Sequence[str] | None) -> list[int]:
    """For each node, its row of the atlas."""
    regions = atlas.regions
    if labels is None:
        return _rows_by_number(atlas, counted=False)
    for column in ("name", "alias", "id"):
        if column in regions and (order := label_order(list(regions[column]), labels)):
            return order
    if numbers := label_numbers(labels):
        rows = _rows_by_number(atlas, counted=True)
        return [rows[number] for number in numbers]
    _refuse_other_labels(atlas, labels)
    return _rows_by_number(atlas, counted=False)


def _rows_by_number(atlas: Atlas, counted: bool) -> list[int]:
    """The rows from the first region to the last. `counted` nodes bear the numbers 1 to n."""
    rows = list(range(len(atlas.regions)))
    numbers = pd.to_numeric(atlas.regions.get("id", pd.Series(rows)), errors="coerce")
    if numbers.is_monotonic_increasing or not numbers.is_unique:  # as where each side counts anew
        return rows
    if counted and (places := label_numbers(atlas.regions["id"])):
        return sorted(rows, key=places.__getitem__)
    raise InputError(
        f"The rows of the atlas {atlas.name} are not in the order of its region numbers, so "
        "it is unclear which order the connectomes follow. Sort the rows by number, or "
        "delete that column to use the rows as they stand."
    )


def _refuse_other_labels(atlas: Atlas, labels: Sequence[str]) -> None:
    """Refuse labels that failed to align, if the atlas has labels of their kind."""
    theirs = atlas.regions.get("id" if _all_digits(labels) else "name")
    if theirs is None or _all_digits(theirs) != _all_digits(labels):
        return
    lacking = labels_lacking(theirs, labels)
    if len(lacking) == len(labels) and label_numbers(theirs):
        return
    cause = (
        f"it lacks {len(lacking)} of their labels, such as {lacking[0]!r}"
        if lacking
        else "labels repeat, and come in another order"
    )
    raise InputError(
        f"The atlas {atlas.name} does not fit the connectomes: {cause}. Pass the atlas that they "
        "were built with, or delete its names and numbers to pair the regions by position."
    )
