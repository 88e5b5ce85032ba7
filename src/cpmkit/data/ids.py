"""Subject IDs: which column holds them, and which spellings mean the same person."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from itertools import combinations

from cpmkit.data.names import name_key
from cpmkit.errors import InputError, suggest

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
TOTAL_ROWS = ("total", "totals", "grandtotal")
SUMMARY_ROWS = (*TOTAL_ROWS, "sum", "mean", "average", "median")
_PREFIX = re.compile(r"^sub(ject|j)?([-_ ]+|(?=\d))")


def id_columns(names: Iterable[str]) -> list[str]:
    """The columns that go by a usual name for IDs. BIDS's own name beats the others."""
    found = [name for name in names if name_key(name) in _ID_KEYS]
    return [name for name in found if name_key(name) == "participantid"] or found


def usual_id_column(names: Iterable[str], source: str) -> str | None:
    """The one column that goes by a usual name for IDs, if there is any."""
    found = id_columns(names)
    if len(found) > 1:
        raise InputError(
            f"The IDs in {source} could be in {' or '.join(map(repr, found))}. Name the column "
            "with id_column (--id)."
        )
    return found[0] if found else None


def find_subjects(wanted: Iterable[str], subjects: Iterable[object], option: str) -> set[str]:
    """The subjects, as text, that an option such as `exclude` names. Refuses an unknown one."""
    known = list(dict.fromkeys(map(str, subjects)))
    alike, found = _index(known, loose_key), set()
    for label in wanted:
        meant = {label} if label in known else alike.get(loose_key(label), set())
        if len(meant) != 1:
            raise InputError(
                f"{option} names {label!r}, which is not one subject's ID. "
                + suggest(label, sorted(meant) or known)
            )
        found |= meant
    return found


def pair_ids(connectomes: Iterable[str], phenotypes: Iterable[str]) -> dict[str, str]:
    """For each connectome's ID that has one, its spelling in the phenotypes.

    The closest kind of agreement wins: the same text; the same but for a `sub-` prefix and case;
    the same but for leading zeros and punctuation; one inside the other. Any doubt is an error.
    """
    left, right = list(dict.fromkeys(connectomes)), list(dict.fromkeys(phenotypes))
    partners: dict[str, set[str]] = {label: set() for label in left}
    keys: tuple[Callable[[str], str], ...] = (str, _without_prefix, loose_key)
    for key in keys:
        known = _index(right, key)
        for label in left:
            partners[label] = partners[label] or known.get(key(label), set())
    for loosely in (False, True):
        # Where most names pair off closely, a stray 1003_2 is somebody else than 1003.
        if 2 * sum(map(bool, partners.values())) > min(len(left), len(right)):
            break
        whole, inside = _index(right, loose_key), defaultdict(set)
        for label, parts in _parts(right, loosely).items():
            for part in parts:
                inside[part].add(label)
        for label, parts in _parts(left, loosely).items():
            partners[label] = (
                partners[label]
                or {partner for part in parts for partner in whole.get(part, ())}
                or inside.get(loose_key(label), set())
            )
    _refuse_doubt(partners)
    return {label: next(iter(found)) for label, found in partners.items() if found}


def loose_key(label: str) -> str:
    """An ID without prefix, case, leading zeros and punctuation. 1_23 stays apart from 12_3."""
    runs = re.findall(r"\d+|[^\W\d_]+", _without_prefix(label))
    return "".join(f"<{int(run)}>" if run.isdecimal() else run for run in runs) or label


def _without_prefix(label: str) -> str:
    return _PREFIX.sub("", unicodedata.normalize("NFKC", label).casefold())


def _index(labels: Sequence[str], key: Callable[[str], str]) -> dict[str, set[str]]:
    index = defaultdict(set)
    for label in labels:
        index[key(label)].add(label)
    return index


def _parts(labels: Sequence[str], loosely: bool) -> dict[str, set[str]]:
    """For each label, the keys of the stretches of whole words that could be an ID.

    They cover all that varies between the labels or, `loosely`, some of it. None lies within the
    start or the end that all labels share, such as the 100 of `_schaefer_100`.
    """
    runs = {label: re.findall(r"\d+|[^\W\d_]+|[\W_]+", label) for label in labels}
    several = len(labels) > 1
    head = _shared_start(list(runs.values())) if several else 0
    tail = _shared_start([own[::-1] for own in runs.values()]) if several else 0
    parts = {}
    for label, own in runs.items():
        end = len(own) - tail
        gaps = [index for index, run in enumerate(own) if not run.isalnum()]
        cuts = sorted({0, head, end, len(own), *gaps, *(gap + 1 for gap in gaps)})
        parts[label] = {
            loose_key("".join(own[start:stop]))
            for start, stop in combinations(cuts, 2)
            if stop > head and start < end and (loosely or (start <= head and stop >= end))
        }
    return parts


def _shared_start(sequences: Sequence[Sequence[str]]) -> int:
    alike = [len(set(items)) == 1 for items in zip(*sequences, strict=False)]
    return [*alike, False].index(False)


def _refuse_doubt(partners: dict[str, set[str]]) -> None:
    remedy = "Spell the IDs alike on both sides, or name another column of IDs with --id."
    claimed: dict[str, str] = {}
    for label, found in partners.items():
        if len(found) > 1:
            rivals = " or ".join(map(repr, sorted(found)[:3]))
            raise InputError(f"The connectome {label!r} could belong to {rivals}. {remedy}")
        for partner in found:
            if claimed.setdefault(partner, label) != label:
                raise InputError(
                    f"The connectomes {claimed[partner]!r} and {label!r} could both belong to "
                    f"{partner!r}. If they are runs of one person, pass runs='average' or "
                    f"runs='keep' (--runs). If not: {remedy[0].lower()}{remedy[1:]}"
                )
