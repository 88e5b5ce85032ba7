"""Atlases in text files without a header, whose columns are known by their form."""

import re
from collections.abc import Collection, Sequence
from pathlib import Path

import pandas as pd

from cpmkit.data.columns import is_number
from cpmkit.data.names import clean, name_key
from cpmkit.errors import InputError
from cpmkit.io.tables import HEADER_LINES, Table
from cpmkit.io.text import is_comment, is_missing, separator_of, split_line

NODE_COLUMNS = ("x", "y", "z", "colour", "size", "name")  # of BrainNet Viewer's .node
# A number, a name and a colour as RGBA, as FreeSurfer has them. MRtrix adds a short name.
LOOKUP_TABLES = [
    re.compile(rf"(?P<id>\d+)\s+{short}(?P<name>\S*[^\d\s]\S*)(\s+\d{{1,3}}){{4}}")
    for short in ("", r"(?P<alias>\S+)\s+")
]
Rows = dict[int, list[str]]


def read_bare(path: Path, lines: list[str], known: Collection[str]) -> Table | None:
    """The file as a table, or None if a line holds `known` names of columns or no form fits."""
    numbered = {number: clean(line).rstrip(",;") for number, line in enumerate(lines, 1)}
    body = {n: line for n, line in numbered.items() if line.strip('"') and not is_comment(line)}
    if not body or any(_is_header(line, known) for line in list(body.values())[:HEADER_LINES]):
        return None
    separator = separator_of(body[max(body)])
    rows = {number: split_line(line, separator) for number, line in body.items()}
    if path.suffix.lower() == ".node":
        return _brainnet(path, body)
    for form in LOOKUP_TABLES:
        entries = {n: match for n, line in body.items() if (match := form.fullmatch(line))}
        if len(entries) == len(body):
            cells = pd.DataFrame([entry.groupdict() for entry in entries.values()], list(body))
            return Table(str(path), cells.drop_duplicates("id"))  # MRtrix lists old names too
    # numpy.savetxt writes a header as a comment. Two words may as well be a title above names.
    comment = numbered.get(min(body) - 1, "").lstrip("# ")
    header = split_line(comment, separator)
    is_title = separator == " " and len(header) < 3
    if not is_title and _is_header(comment, known) and _are_as_wide(rows, len(header)):
        return _table(path, rows, header)
    # With a column of names there would be only two numbers to a row.
    n_numbers = sum(is_number(cell) for row in rows.values() for cell in row)
    if _are_as_wide(rows, 3) and n_numbers > 2.5 * len(rows):
        return _table(path, rows, ["x", "y", "z"])
    if _are_as_wide(rows, 2) and all(a.isdecimal() and not is_number(b) for a, b in rows.values()):
        return _table(path, rows, ["id", "name"])
    if _is_list(list(body.values())):
        names = {number: [split_line(line, "\t")[0]] for number, line in body.items()}
        return _table(path, names, ["name"])
    return None


def _are_as_wide(rows: Rows, width: int) -> bool:
    return all(len(row) == width for row in rows.values())


def _table(path: Path, rows: Rows, names: Sequence[str]) -> Table:
    return Table(str(path), pd.DataFrame(list(rows.values()), list(rows), list(names), object))


def _is_header(line: str, known: Collection[str]) -> bool:
    """One known word among spaces is no header: regions may be called Region 1 and Region 2."""
    words = [name_key(word) in known for word in split_line(line, " ")]
    cells = [
        name_key(cell) in known for cell in split_line(line, separator_of(line).strip() or "\t")
    ]
    return any(cells) or sum(words) > min(len(words) / 2, 2)


def _is_list(lines: list[str]) -> bool:
    """Names may hold a comma or a number, but not in nearly every line, as a table's rows do."""
    n_rows = sum(map(_has_columns, lines))
    return n_rows < 0.75 * len(lines) and not any("\t" in line for line in lines)


def _has_columns(line: str) -> bool:
    return separator_of(line) != " " or sum(map(is_number, line.split())) > 1


def _brainnet(path: Path, body: dict[int, str]) -> Table:
    rows = {number: line.split(maxsplit=5) for number, line in body.items()}
    for number, row in rows.items():
        if len(row) != len(NODE_COLUMNS) or not all(map(is_number, row[:5])):
            raise InputError(
                f"Line {number} of {path} is no node of BrainNet Viewer. Give each x, y, z, a "
                "colour, a size and a label, with - for no label."
            )
    table = _table(path, rows, NODE_COLUMNS)
    cells = table.cells
    cells["name"] = ["" if name == "-" or is_missing(name) else name for name in cells["name"]]
    # A colour is either a measure, or the number of a module that several nodes share.
    colours = table.numbers("colour", list(cells["colour"]), "Give each node a number there.")
    if (colours % 1 == 0).all() and 1 < len(set(colours)) <= len(colours) / 2:
        cells["network"] = [f"Module {colour:g}" for colour in colours]
    return table
