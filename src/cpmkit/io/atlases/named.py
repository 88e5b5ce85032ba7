"""Atlases that go by a name: those that nilearn ships or downloads, and Shen 268."""

import json
import os
import re
from pathlib import Path

import pandas as pd

from cpmkit.errors import InputError
from cpmkit.io.atlases.label_images import region_centres

NAMES = (
    "shen268",
    "schaefer400",
    "schaefer400-17",
    "aal",
    "aal3",
    "power",
    "dosenbach",
    "dosenbach-published",
    "seitzman",
    "seitzman-published",
)

# Shen et al. 2013, as BioImage Suite Web distributes it (Apache-2.0).
SHEN_URL = (
    "https://raw.githubusercontent.com/bioimagesuiteweb/bisweb/"
    "0325420389c7cf8e7e844b8633ca0ed0a1b17ff9/web/images/"
)
SHEN_SHA256 = {
    "shen.json": "f1246b3dceb545d628da2d7568ce9391594aee60d5e3d5927cca2519e923a0f9",
    "atlases/humanmni.json": "0461bbf80ea1c7ddeb129adc09cadb181116235635804ab0bb27a523950d1876",
}
SHEN_LOBE, SHEN_NETWORK = 0, 4  # positions among a region's attributes


def fetch_regions(key: str) -> pd.DataFrame | None:
    """The regions of the atlas with this name, in lower case and without separators."""
    if key in ("shen", "shen268"):
        return _shen()
    if found := re.fullmatch(r"schaefer(?:2018)?([1-9]00|1000)?(?:x?(1?7)(?:networks)?)?", key):
        size, networks = int(found[1] or 400), int(found[2] or 7)
        return _downloaded("fetch_atlas_schaefer_2018", n_rois=size, yeo_networks=networks)
    if key in ("aal", "aal116", "aal3"):
        return _downloaded("fetch_atlas_aal", version="3v2" if key == "aal3" else "SPM12")
    if re.fullmatch(
        r"power(264|2011)?|(dosenbach(160|2010)?|seitzman(300|2018)?)(published)?", key
    ):
        return _shipped(key)
    return None


def _shipped(key: str) -> pd.DataFrame:
    from nilearn import datasets

    if key.startswith("power"):
        return datasets.fetch_coords_power_2011()["rois"]
    ordered = not key.endswith("published")
    if key.startswith("dosenbach"):
        atlas = datasets.fetch_coords_dosenbach_2010(ordered_regions=ordered)
        # nilearn's labels end in the published number, which is not the place in its own order.
        names = {"name": [re.sub(r" (\d+)$", r" (\1)", label) for label in atlas["labels"]]}
    else:
        atlas, names = datasets.fetch_coords_seitzman_2018(ordered_regions=ordered), {}
    return atlas["rois"].assign(**names, network=list(atlas["networks"]))


def _downloaded(fetcher: str, **arguments: int | str) -> pd.DataFrame:
    from nilearn import datasets

    try:
        atlas = getattr(datasets, fetcher)(**arguments, verbose=0)
    except OSError as error:
        raise InputError(
            f"nilearn could not download the atlas ({error}). Load it once on a machine with "
            "internet access and share nilearn's data folder, or pass the atlas as a table."
        ) from error
    names = atlas["lut"][["index", "name"]].rename(columns={"index": "id"})
    return region_centres(Path(atlas["maps"])).merge(names, on="id")


def _shen() -> pd.DataFrame:
    parcellation, legend = (json.loads(_shen_file(name)) for name in SHEN_SHA256)
    lobes, networks = (legend["labels"]["data"][k]["labels"] for k in (SHEN_LOBE, SHEN_NETWORK))
    return pd.DataFrame(
        {
            "name": f"{lobes[str(region['attr'][SHEN_LOBE])]} {number}",
            **{axis: region[axis] for axis in "xyz"},
            "lobe": lobes[str(region["attr"][SHEN_LOBE])],
            "network": networks[str(region["attr"][SHEN_NETWORK])],
        }
        for number, region in enumerate(parcellation["rois"], 1)
    )


def _shen_file(name: str) -> bytes:
    import pooch

    folder = Path(os.environ.get("CPMKIT_DATA") or Path.home() / ".cache" / "cpmkit")
    cached, url = folder / Path(name).name, SHEN_URL + name
    try:
        pooch.retrieve(url, SHEN_SHA256[name], cached.name, folder)
        return cached.read_bytes()
    except (OSError, ValueError) as error:  # the latter for a wrong checksum
        raise InputError(
            f"{url} could not be fetched ({error}). Save that file as {cached}, or pass the atlas "
            "as a table. CPMKIT_DATA sets the folder."
        ) from error
