"""One-way signatures of the training connectomes, by which `apply` knows them again.

A signature is a 64-bit hash, so it gives nothing back about a connectome. Each subject has one of
some edges' values in single precision, and a few of how pairs of edges rank. The latter survive
rounding, rescaling and Fisher's transform. Each ID has a hash too, which tells a second scan.
"""

import re
from dataclasses import dataclass
from typing import Self

import numpy as np
from xxhash import xxh3_64_intdigest

from cpmkit.data.columns import label_text
from cpmkit.data.names import name_key
from cpmkit.kernels.sample import Sample

N_BANDS = 3
BAND_WIDTH = 256
# Fewer comparisons or whole numbers than this could agree between strangers.
FEWEST_COMPARISONS = 100
FEWEST_COUNTS = 32
UNINFORMATIVE = 0
ID_PREFIX = re.compile("^(sub(ject)?)?0*")  # sub-007 and 7 may be one person


@dataclass(frozen=True)
class Signatures:
    bands: np.ndarray  # bands × edges, each in the order of the training means
    hashes: np.ndarray  # sorted, so that none can be traced to a row
    ids: np.ndarray  # hashed and sorted

    @classmethod
    def of(cls, sample: Sample, mean: np.ndarray, subjects: np.ndarray) -> Self:
        # Adjacent columns are quick to read. Between edges of like mean, either may be the larger.
        width = min(BAND_WIDTH, sample.n_edges)
        starts = np.linspace(0, sample.n_edges - width, min(N_BANDS, sample.n_edges // width))
        bands = np.array([at + mean[at : at + width].argsort() for at in starts.astype(np.int64)])
        exact, *ranked = _hashes(sample, bands)
        # A ranking that different connectomes share is no signature, nor are others of its band.
        distinct = np.unique(exact, return_index=True)[1]
        kept = [band for band in ranked if not _repeats(band[distinct])]
        hashes = np.setdiff1d(np.concatenate([exact, *kept]), np.uint64(UNINFORMATIVE))
        return cls(bands, hashes, hash_ids(subjects))

    def knows_ids(self, subjects: np.ndarray) -> np.ndarray:
        """For each subject, whether training had their ID."""
        return np.isin(_id_hashes(subjects), self.ids)

    def recognise(self, sample: Sample) -> np.ndarray:
        """For each subject of a sample in the model's layout, whether training had them."""
        return np.isin(_hashes(sample, self.bands), self.hashes).sum(axis=0) > 0


def hash_ids(subjects: np.ndarray) -> np.ndarray:
    return np.setdiff1d(_id_hashes(subjects), np.uint64(UNINFORMATIVE))


def _id_hashes(subjects: np.ndarray) -> np.ndarray:
    if subjects.dtype != object:  # row numbers, which every cohort shares
        return np.full(len(subjects), UNINFORMATIVE, np.uint64)
    keys = (ID_PREFIX.sub("", name_key(label_text(label))) for label in subjects)
    return np.array([xxh3_64_intdigest(key.encode()) for key in keys], np.uint64)


def _hashes(sample: Sample, bands: np.ndarray) -> np.ndarray:
    """(1 + bands) × subjects: of the values in the last band, then of each band's ranking."""
    ranked = []
    for band in bands:
        values = sample.values[sample.rows, band.min() : band.max() + 1]
        values = values.astype(np.float32, copy=False).take(band - band.min(), axis=1)
        rises, falls = values[:, 1:] > values[:, :-1], values[:, 1:] < values[:, :-1]
        telling = np.bitwise_or(rises, falls).sum(axis=1) >= FEWEST_COMPARISONS
        ranked.append(_hash_rows(np.packbits(rises, axis=1), telling))
    values[np.isnan(values)] = 0
    values += np.float32(0)  # −0 becomes 0
    telling = (values != np.rint(values)).any(axis=1) | ((values != 0).sum(axis=1) >= FEWEST_COUNTS)
    return np.array([_hash_rows(values.astype("<f4", copy=False), telling), *ranked])


def _hash_rows(rows: np.ndarray, telling: np.ndarray) -> np.ndarray:
    hashes = np.fromiter(map(xxh3_64_intdigest, rows), np.uint64, len(rows))
    hashes[~telling] = UNINFORMATIVE
    return hashes


def _repeats(hashes: np.ndarray) -> bool:
    hashes = hashes[hashes != UNINFORMATIVE]
    return len(np.unique(hashes)) < len(hashes)
