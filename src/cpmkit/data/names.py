"""What a column's name says about it."""

import re
import unicodedata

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
