"""Networks as the square matrices that brain viewers take."""

import json
import re
from collections.abc import Iterable
from pathlib import Path
from zipfile import BadZipFile

import numpy as np
import pandas as pd
from xxhash import xxh3_128_hexdigest

from cpmkit.analysis.findings import SIGN_CODES, Findings
from cpmkit.errors import InputError
from cpmkit.io.text import PathName
from cpmkit.store.model_schema import load_part, save_part
from cpmkit.workflows.external.origin import Origin

ORIGIN = "training_signatures.npz"


def write_viewer_files(findings: Findings, folder: PathName) -> list[Path]:
    """Write the final model's networks for BioImage Suite and BrainNet Viewer.

    Beside them go one-way signatures of the training sample, by which `apply` knows it again.

    Parameters
    ----------
    findings : Findings
        A result whose edges have nodes. BrainNet's `.node` files need an atlas with coordinates.
    folder : path
        Made if need be. With several connectomes, the files' names start with the connectome's.

    Returns
    -------
    list of Path
        The files written: none if the edges are features without nodes.
    """
    n_nodes, edges = findings.run["n_nodes"], findings.edges
    if n_nodes is None:
        return []
    parts = {"": edges}
    if keys := [key for key in ("class", "connectome") if key in edges]:
        groups = enumerate(edges.groupby(keys, sort=False, observed=True), 1)
        parts = {
            re.sub(r"\W+", "-", "_".join(map(str, (n, *names)))[:60]) + "_": own
            for n, (names, own) in groups
        }
    regions = None if findings.atlas is None else findings.atlas.regions
    directed = (edges["node_a"] > edges["node_b"]).any()
    contents = {}
    for prefix, own in parts.items():
        for sign, code in SIGN_CODES.items():
            mask = np.zeros((n_nodes, n_nodes), np.int8)
            pairs = own.loc[own["selected"] == code, ["node_a", "node_b"]].to_numpy(np.int64) - 1
            mask[tuple(pairs.T)] = 1
            symmetric = mask | mask.T
            brainnet = f"{prefix}brainnet_{sign}"
            contents[f"{prefix}bioimagesuite_{sign}.csv"] = _square_text(symmetric, ",")
            contents[f"{brainnet}.edge"] = _square_text(mask if directed else symmetric, "\t")
            if regions is not None and "x" in regions:
                contents[f"{brainnet}.node"] = _node_text(regions, symmetric.sum(axis=1))
    Path(folder).mkdir(parents=True, exist_ok=True)
    for name, text in contents.items():
        Path(folder, name).write_text(text, encoding="utf-8", newline="\n")
    paths = [Path(folder, name) for name in contents]
    if findings.model is not None and len(parts) == 1:
        _write_origin(Origin.of(findings.model), paths, Path(folder, ORIGIN))
        paths.append(Path(folder, ORIGIN))
    return paths


def read_origin(masks: Iterable[Path]) -> Origin | None:
    """What an export says of the sample behind these mask files, if they are still as exported."""
    masks = list(masks)
    path = masks[0].with_name(ORIGIN)
    if not path.is_file():
        return None
    try:
        with path.open("rb") as file:
            arrays = dict(np.load(file, allow_pickle=False))
        saved = json.loads(arrays["origin"].item())
        signatures = load_part(arrays | {"kind": "signatures"})
        layout, transform = load_part(saved["edges"]), saved.get("transform", {})
        origin = Origin(layout, signatures, saved["target"], transform)
        return origin if set(map(_digest, masks)) <= set(arrays["files"]) else None
    except (ValueError, KeyError, TypeError, EOFError, BadZipFile) as error:
        raise InputError(f"{path} is damaged ({error}). Export the result again.") from None


def _write_origin(origin: Origin, files: list[Path], path: Path) -> None:
    document = json.dumps(
        {"edges": save_part(origin.layout), "target": origin.target, "transform": origin.transform}
    )
    digests = [_digest(file) for file in files]
    np.savez(path, origin=document, files=digests, **save_part(origin.signatures))


def _digest(path: Path) -> str:
    return xxh3_128_hexdigest(path.read_bytes())


def _square_text(matrix: np.ndarray, separator: str) -> str:
    return "".join(separator.join(map(str, row)) + "\n" for row in matrix.tolist())


def _node_text(regions: pd.DataFrame, degrees: np.ndarray) -> str:
    """x, y, z, colour (the canonical network), size (the degree) and a label without spaces."""
    colours = np.ones(len(regions), int)
    if "network" in regions:
        colours += pd.factorize(regions["network"], use_na_sentinel=False)[0]
    labels = [re.sub(r"[\s#]+", "_", str(name)) or "-" for name in regions["name"]]
    rows = zip(regions["x"], regions["y"], regions["z"], colours, degrees, labels, strict=True)
    return "".join("{:g}\t{:g}\t{:g}\t{}\t{}\t{}\n".format(*row) for row in rows)
