"""Which columns a list or a pattern of targets means, and which of them can be read."""

from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase

from cpmkit.data.ids import ID_NAMES
from cpmkit.data.names import find_column, match_column
from cpmkit.errors import InputError, some
from cpmkit.io.phenotypes import as_names, phenotypes_from
from cpmkit.io.tables import Table


def parts_of(target: str | Sequence[str] | None) -> list[str]:
    if target is None:
        return []
    parts = target.split(",") if isinstance(target, str) else map(str, target)
    return [part.strip() for part in parts if part.strip()]


def names_several(target: str | Sequence[str] | None, table: Table) -> bool:
    """A column's own name may hold a comma or a wildcard."""
    if not isinstance(target, str):
        return target is not None
    return bool(set(",*?") & set(target)) and not match_column(target, table.cells.columns)


def expand(
    parts: Iterable[str], table: Table, taken: Iterable[str], id_column: str | None
) -> list[str]:
    """The targets, each once. A pattern passes over the columns that are `taken`."""
    columns = list(table.cells.columns)
    others = {match_column(name, columns) for name in [*taken, *as_names(id_column or ID_NAMES)]}
    names: dict[str, str] = {}
    for part in parts:
        if not names_several(part, table):
            names.setdefault(find_column(part, columns, table.source), part)
            continue
        pattern = part.casefold().replace("[", "[[]")
        found = [c for c in columns if fnmatchcase(c.casefold(), pattern) and c not in others]
        if not found:
            raise InputError(
                f"The pattern {part!r} matches no free column of {table.source}, which has "
                f"{some(columns)}. Correct it."
            )
        names = names | {name: names.get(name, name) for name in found}
    if not names:
        raise InputError("The list of targets is empty. Name some columns.")
    return list(names.values())


def unreadable(
    names: Iterable[str],
    table: Table,
    id_column: str | None,
    labels: Sequence[str],
    missing_values: Iterable[object] | str | float,
) -> dict[str, str]:
    """What is wrong with each damaged column."""
    reasons = {}
    for name in names:
        own = [name] if name in labels else []
        try:
            phenotypes_from(table, id_column, [name], own, missing_values, lambda _: False)
        except InputError as error:
            reasons[name] = str(error)
    return reasons
