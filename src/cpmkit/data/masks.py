"""What a published model's masks may hold, whether they come from files or from Python."""

from collections.abc import Callable

import numpy as np

from cpmkit.errors import InputError

NameEntry = Callable[[int], str]  # from a flat index


def mask_signs(
    mask: np.ndarray, source: str, name_entry: NameEntry, cutoff: float | None = None
) -> np.ndarray:
    """−1, 0 or 1 for each entry. With a `cutoff`, the mask says how often edges were selected."""
    sizes = np.abs(mask)
    is_stray = ~np.isin(sizes, (0, 1)) if cutoff is None else ~np.isfinite(sizes)
    if is_stray.any():
        entry = int(is_stray.argmax())
        raise InputError(
            f"In {source}, {name_entry(entry)} is {mask.flat[entry]:g}. A mask holds 0 and 1: "
            "which edges are in the network, not their weights or indices. If it says how often "
            "each was selected, give the least that counts as read_masks' cutoff (--mask-cutoff)."
        )
    # Nine folds of ten reach 0.9, also where they were added up or saved in single precision.
    kept = sizes >= (cutoff or 1) * (1 - 1e-6)
    if sizes.any() and not kept.any():
        raise InputError(
            f"No edge of {source} reaches the cut-off {cutoff:g}: its largest value is "
            f"{sizes.max():g}. Give the cut-off in the mask's own unit."
        )
    return np.sign(mask) * kept


def both_networks(positive: np.ndarray, negative: np.ndarray, name_entry: NameEntry) -> np.ndarray:
    """The signs of two masks as one array. The negative mask may mark its edges by 1 or by −1."""
    if positive.min() < 0 or np.ptp(negative) > 1:
        raise InputError(
            "The masks' signs do not fit their networks. Give the positive mask first, or give a "
            "file that holds both networks alone."
        )
    if (shared := positive * negative != 0).any():
        raise InputError(
            f"Both masks hold {name_entry(int(shared.argmax()))}. Pass the two masks of one model."
        )
    return positive - np.abs(negative)
