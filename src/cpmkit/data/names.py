"""Finding a column by its name, and what that name says about it."""

import re
import unicodedata
from collections.abc import Iterable

from cpmkit.data.columns import is_number
from cpmkit.errors import InputError, suggest

N_VOLUMES = "n_volumes"  # a scan's length after censoring
KEY = r"(ids?|key|code|no|num(ber)?)?"
SITE = re.compile(rf"(scan|study|mri|imaging)?(site|scanner|centre|center|batch)(name|{KEY})")
SITE_ALONE = re.compile(
    r"(scan(ning)?|study|mri?|imaging|acquisition|recruitment|assessment|ukbiobank)*"
    rf"(site|scanner|centre|center|batch)+(name|model|type|vendor|manufacturer|{KEY})"
)
# With one of these, as in minutes_in_scanner, a name is about something measured at the site.
MEASURE = re.compile(
    r"in|inside|at|to|from|per|since|n|count|size|age|time|duration|distance|motion|score"
    r"|(sec(ond)?|min(ute)?|hour|day|week|month|year)s?"
)
FAMILY = re.compile(
    rf"(rel)?(fam(ily|ilies)?|fid|twins?(pair)?|pair|sibship|household|mother|father){KEY}"
)
PERSON = re.compile(rf"(src)?(sub(j(ect)?)?|participant|person|patient|individual){KEY}|[ei]?id")


def clean(cell: object) -> str:
    """A cell without the differences that cannot be seen."""
    return unicodedata.normalize("NFC", str(cell)).strip(" \t\n\0\xa0\u200b\ufeff\u3000")


def name_key(name: object) -> str:
    """A column's name without case and without what separates its words."""
    return re.sub(r"[\s_.\-]", "", unicodedata.normalize("NFKC", clean(name)).casefold())


def match_column(name: str, columns: Iterable[str]) -> str | None:
    """The column of that name, or else the only one that differs just in case and spacing."""
    columns = list(columns)
    found = [column for column in columns if column == name]
    found = found or [column for column in columns if name_key(column) == name_key(name)]
    if len(found) > 1:
        raise InputError(f"{len(found)} columns are called {name!r}. Give each its own name.")
    return found[0] if found else None


def find_column(name: str, columns: Iterable[str], source: str) -> str:
    columns = list(columns)
    found = match_column(name, columns)
    if found is None and all(map(is_number, " ".join(columns).split())) and not name.isdecimal():
        raise InputError(
            f"There is no column {name!r} in {source}, which has no header. Give its columns by "
            "number, from 1, as in --target 2."
        )
    if found is None:
        raise InputError(f"There is no column {name!r} in {source}. {suggest(name, columns)}")
    return found


def is_named_like_site(name: str) -> bool:
    words = _words(name)
    return any(map(SITE.fullmatch, words)) and not any(map(MEASURE.fullmatch, words))


def names_only_a_site(name: str) -> bool:
    """True of "SITE_ID" and "scanner_model", but not of "scanner_anxiety"."""
    return bool(SITE_ALONE.fullmatch("".join(_words(name))))


def names_relatives(name: str) -> bool:
    """True of "Family_ID", "rel_family_id" and "subject", but not of "family_history"."""
    letters = "".join(_words(name))
    return bool(FAMILY.fullmatch(letters) or PERSON.fullmatch(letters))


def _words(name: str) -> list[str]:
    """In lower case: "scanSite_ID" has scan, site and id."""
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)]
