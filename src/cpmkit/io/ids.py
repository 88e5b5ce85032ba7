"""Subject IDs in files: which column holds them, and how they sort."""

import re
from collections.abc import Iterable

from cpmkit.data.ids import loose_key as loose_key
from cpmkit.data.ids import pair_ids as pair_ids
from cpmkit.data.names import name_key

ID_NAMES = (
    "participant_id",
    "participant",
    "subject_id",
    "subject",
    "subj_id",
    "subj",
    "sub_id",
    "sub",
    "src_subject_id",
    "record_id",
    "patient_id",
    "eid",
    "id",
)
_ID_KEYS = frozenset(map(name_key, ID_NAMES))


def id_columns(names: Iterable[str]) -> list[str]:
    """The columns that go by a usual name for IDs. BIDS's own name beats the others."""
    found = [name for name in names if name_key(name) in _ID_KEYS]
    return [name for name in found if name_key(name) == "participantid"] or found


def natural_order(text: object) -> list[tuple[int, str]]:
    """A sort key that puts sub-2 before sub-10."""
    return [(int(n or -1), rest) for n, rest in re.findall(r"(\d+)|(\D+)", str(text))]
