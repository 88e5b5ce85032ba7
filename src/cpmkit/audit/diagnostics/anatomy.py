"""Where the final model's edges lie, and which regions the subjects lack."""

import numpy as np
import pandas as pd

from cpmkit.analysis.findings import SIGN_CODES
from cpmkit.data.atlas import Atlas
from cpmkit.data.columns import as_labels
from cpmkit.data.layout import Layout
from cpmkit.study.build import Study
from cpmkit.study.quality import missing_regions


def anatomy(signs: np.ndarray, study: Study, atlas: Atlas | None) -> dict[str, pd.DataFrame]:
    """`signs` has 1, −1 or 0 for each edge. Several connectomes are counted together."""
    layout = study.connectomes.layout
    pairs, lacking = layout.pairs, missing_regions(study)
    if pairs is None or lacking is None:
        return {}
    names = [""] * len(lacking) if atlas is None else atlas.regions["name"].tolist()
    nodes = pd.DataFrame({"node": np.arange(len(names)) + 1, "name": names})
    degree = {
        network: np.bincount(pairs[signs == sign].ravel(), minlength=len(nodes))
        for network, sign in SIGN_CODES.items()
    }
    tables = {"degree": nodes.assign(**degree)}
    if lacking.any():
        tables["missing_regions"] = nodes.assign(n_subjects=lacking)[lacking > 0].reset_index(
            drop=True
        )
    ends, networks = canonical_networks(layout, atlas)
    if networks:
        tables["network_pairs"] = _network_pairs(signs, ends, networks)
    return tables


def canonical_networks(layout: Layout, atlas: Atlas | None) -> tuple[np.ndarray, tuple[str, ...]]:
    """Edges × the networks of their two nodes (−1 for none), and the networks' names."""
    pairs = layout.pairs
    if atlas is None or pairs is None or "network" not in atlas.regions:
        return np.full((layout.n_edges, 2), -1), ()
    codes, names = as_labels(atlas.regions["network"])
    return codes[pairs], names


def _network_pairs(signs: np.ndarray, ends: np.ndarray, names: tuple[str, ...]) -> pd.DataFrame:
    first, second = np.minimum(*ends.T), np.maximum(*ends.T)
    cells, known = first * len(names) + second, first >= 0
    possible = np.bincount(cells[known], minlength=len(names) ** 2)
    used = np.flatnonzero(possible)
    labels, parts = pd.Index(names), []
    for network, sign in SIGN_CODES.items():
        counts = np.bincount(cells[known & (signs == sign)], minlength=len(possible))[used]
        parts.append(
            pd.DataFrame(
                {
                    "sign": network,
                    "network_a": labels.take(used // len(names)),
                    "network_b": labels.take(used % len(names)),
                    "n_edges": counts,
                    "n_possible": possible[used],
                    "share": counts / possible[used],
                }
            )
        )
    return pd.concat(parts, ignore_index=True)
