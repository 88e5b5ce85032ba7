"""Whether the positions of an atlas's regions can be millimetres in MNI space."""

import re

import numpy as np
import pandas as pd

from cpmkit.errors import InputError

# The field of view of the MNI template, with room below for the brain stem.
LOWEST, HIGHEST = np.array([-91, -127, -90]), np.array([91, 92, 110])
MANY_REGIONS = 10
SIDE = re.compile(r"(?<![a-z\d])(l|lh|left|r|rh|right)(?![a-z\d])", re.IGNORECASE)


def check_positions(regions: pd.DataFrame, source: str, remedy: str) -> None:
    """Refuse positions that would put the regions in the wrong place on a brain."""
    if "x" in regions and (cause := _fault(regions)):
        raise InputError(f"The positions in {source} are not in MNI space: {cause}. {remedy}")


def _fault(regions: pd.DataFrame) -> str | None:
    points = regions[["x", "y", "z"]].to_numpy(float)
    outside = np.flatnonzero(((points < LOWEST) | (points > HIGHEST)).any(axis=1))
    if len(outside):
        place = ", ".join(f"{value:.0f}" for value in points[outside[0]])
        return f"region {regions['name'].iloc[outside[0]]} lies at ({place}), outside a head"
    if len(points) >= MANY_REGIONS and (points >= 0).all():
        return "none is negative, so they seem to count voxels"
    sides = np.array([_side(name) for name in regions["name"]])
    agreement = (sides * np.sign(points[:, 0]))[sides != 0]
    if len(agreement) >= MANY_REGIONS and (agreement < 0).mean() > 0.9:
        return "the regions named left have a positive x, and those named right a negative one"
    return None


def _side(name: str) -> int:
    """−1 if a region's name says left, 1 if right, and else 0."""
    sides = {1 if word[0] in "rR" else -1 for word in SIDE.findall(name)}
    return sum(sides)
