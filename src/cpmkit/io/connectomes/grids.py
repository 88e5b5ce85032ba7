"""Text files of numbers, with or without a header and a column of labels."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import compress, pairwise
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cpmkit.data.columns import is_number
from cpmkit.data.layout import check_size
from cpmkit.data.names import clean
from cpmkit.errors import InputError
from cpmkit.io.tables import is_workbook, workbook_rows
from cpmkit.io.text import (
    count_rows,
    has_decimal_comma,
    is_comment,
    is_missing,
    raw_cells,
    read_lines,
    reading,
    separator_of,
    to_numbers,
)

TITLE_HINT = "If it is a title or a note, delete the line or start it with #."
SAY_EDGES = (
    "Say which columns are edges, with edge_columns (--edge-columns): a pattern such as 'fc_*', "
    "or FIRST:LAST."
)
SAMPLE = 40  # cells that tell labels from values

_CONTENT = re.compile(r'[^\s,;"]')


@dataclass(frozen=True)
class Grid:
    """The numbers in a file, with the labels of their rows and columns where it has them.

    In a stack of matrices, `rows` are the subjects and `columns` are the regions.
    """

    values: np.ndarray
    rows: Sequence[str] | None = None
    columns: Sequence[str] | None = None
    corner: str = ""  # the header's name for the column of labels
    fisher_z: bool = False  # whether the format is known to hold Fisher z
    n_volumes: int = 0  # of the time series that it was computed from
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class _Body:
    """The lines of values in a file, and what its first and last line say about them."""

    lines: list[str]
    numbers: list[int]  # of the lines, from 1
    header: list[str] | None
    first_line: int
    separator: str
    fractional: bool  # whether there are values that are not whole numbers
    decimal_comma: bool


def read_grid(
    path: Path,
    find_labels: Callable[[Sequence[str]], int | None] = lambda _: None,
    choose: Callable[[Sequence[str]], np.ndarray] | None = None,
    *,
    sheet: str | None = None,
    encoding: str | None = None,
) -> Grid:
    """Read a text file of numbers.

    From the header, `find_labels` may pick the column of labels, and `choose` those of values.
    """
    if is_workbook(path):
        text = ["\t".join(row) for row in workbook_rows(path, set(), sheet).values()]
    else:
        text = read_lines(path, encoding)
    lines = dict(enumerate(text, 1))
    body = _find_body(lines, path)
    header, numbers, separator = body.header, body.numbers, body.separator
    table = _split(body.lines, separator, path)
    width = _common_width(table, numbers, path)
    header = header or _commented_header(lines.get(numbers[0] - 1, ""), separator, width, path)

    leading = _column(table, 0)
    under_corner = header and (not header[0] or sorted(header[1:]) == sorted(leading))
    under_corner = under_corner or (header and not any(leading) and len(leading) == width - 1)
    has_labels = bool(under_corner or _are_labels(leading, body.fractional))
    if header and len(header) == width - 1 and (has_labels or count_rows(leading)):
        header, has_labels = ["", *header], True  # R leaves out the corner
    if header and len(header) != width:
        raise InputError(
            f"Line {body.first_line} of {path} has {len(header)} cells, but the lines below have "
            f"{width}. If it is a header, give it one name for each column. {TITLE_HINT}"
        )

    is_value = np.ones(width, bool)
    if choose is not None:
        is_value = choose(header or [f"column {n + 1}" for n in range(width)])
        has_labels &= len(set(leading)) == len(leading)  # else a phenotype, such as a group
    label_column = find_labels(header) if header else None
    if label_column is None and has_labels:
        label_column = 0
    rows, corner = None, ""
    if label_column is not None:
        rows, corner = _column(table, label_column), header[label_column] if header else ""
        is_value[label_column] = False
        is_value[0] &= not header or header[0] != ""  # row names, beside a column of IDs
    header = header and list(compress(header, is_value))
    cells = table.flatten()
    if not is_value.all():
        cells = cells.filter(np.tile(is_value, len(numbers)))
    kept = np.flatnonzero(is_value)

    def locate(cell: int) -> str:
        row, column = divmod(cell, len(kept))
        return f"Line {numbers[row]}, column {kept[column] + 1} of {path}"

    is_wide = header and len(numbers) != len(kept) and choose is None
    remedy = f"Write n/a for a missing value. {SAY_EDGES if is_wide else TITLE_HINT}"
    values = to_numbers(cells, locate, remedy, decimal_comma=body.decimal_comma)
    return Grid(values.reshape(len(numbers), len(kept)), rows, header, corner)


def _find_body(lines: dict[int, str], path: Path) -> _Body:
    lines = {n: line for n, line in lines.items() if line.strip(" ") and not is_comment(line)}
    filled = [n for n, line in lines.items() if _CONTENT.search(line)]
    if not filled:
        raise InputError(f"{path} holds no numbers. Export it again.")
    separator = separator_of(lines[filled[len(filled) // 2]])
    first, last = (_cells(lines[n], separator, path) for n in (filled[0], filled[-1]))
    while len(filled) > 2 and _is_title(first, len(last)):
        del lines[filled.pop(0)]
        first = _cells(lines[filled[0]], separator, path)
    fractional = any(is_number(cell) and not _is_whole(cell) for cell in last)

    if abs(len(filled) - len(last)) <= 1:
        check_size(n_nodes=max(len(last) - 1, 2))

    # A first cell unlike the first column, or unlike the diagonal, stands above labels.
    named_rows = _is_word(last[0])
    has_corner = not named_rows and (_is_word(first[0]) or (not first[0] and bool(last[-1])))
    header = first if _is_header(first, fractional or has_corner) else None
    numbers = filled[1:] if header else filled
    if header and len(numbers) > 2 and _describes(_cells(lines[numbers[0]], separator, path)):
        del lines[numbers.pop(0)]
    if not numbers:
        raise InputError(f"{path} holds a single line of text, and no numbers. Export it again.")
    # A line of bare separators is a region without values if the matrix needs it to be square.
    with_bare = [n for n in lines if not header or n > filled[0]]
    if not named_rows and len(with_bare) == len(last):
        numbers = with_bare if all(separator in lines[n] for n in with_bare) else numbers
    body = [lines[n] for n in numbers]
    if header:
        needed = len(header) if header[-1] else len(header) - 1
    else:
        needed = len(body) + 1 if named_rows else len(body)
    if needed != len(last):
        body = _without_margins(body, separator, header)
    while header and not header[-1]:
        header.pop()
    decimal_comma = has_decimal_comma(last, separator)
    return _Body(body, numbers, header, filled[0], separator, fractional, decimal_comma)


def _without_margins(body: list[str], separator: str, header: list[str] | None) -> list[str]:
    """Drop an empty first or last column, which neither the header nor a square shape needs."""
    if all(line.endswith(separator) for line in body):
        return [line[:-1] for line in body]
    if not header and all(line.startswith(separator) for line in body):
        return [line[1:] for line in body]
    return body


def _split(lines: list[str], separator: str, path: Path) -> pa.Array:
    """Each line's cells. Arrow does it without the GIL, so that files can be read in threads."""
    if any('"' in line for line in lines):
        with reading(path, "text"):
            rows = [raw_cells(line, separator) for line in lines]
        return pa.array(rows, pa.large_list(pa.large_string()))
    text = pa.array(lines, pa.large_string())
    if separator == " ":
        return pc.ascii_split_whitespace(pc.ascii_trim_whitespace(text))
    return pc.split_pattern(text, separator)


def _cells(line: str, separator: str, path: Path) -> list[str]:
    return _cleaned(_split([line], separator, path).flatten())


def _column(table: pa.Array, position: int) -> list[str]:
    return _cleaned(pc.list_element(table, position))


def _cleaned(cells: pa.Array) -> list[str]:
    texts = pc.utf8_trim_whitespace(cells).to_numpy(zero_copy_only=False).tolist()
    joined = "".join(texts)
    return texts if joined.isascii() and joined.isprintable() else [clean(text) for text in texts]


def _common_width(table: pa.Array, numbers: list[int], path: Path) -> int:
    widths = pc.list_value_length(table).to_pylist()
    width = Counter(widths).most_common(1)[0][0]
    for number, own in zip(numbers, widths, strict=True):
        if own != width:
            raise InputError(
                f"{path}, line {number}, has {own} values where the other lines have {width}. "
                f"The file may be cut short: export it again, or leave it out. {TITLE_HINT}"
            )
    return width


def _commented_header(comment: str, separator: str, width: int, path: Path) -> list[str] | None:
    """The labels in AFNI's `#2001 #2002`, or in the header that `numpy.savetxt` writes."""
    if not comment.lstrip().startswith("#"):
        return None
    cells = _cells(comment, separator, path)
    if len(cells) != width or (separator == " " and not all(c.startswith("#") for c in cells)):
        return None
    return [cell.lstrip("# ") for cell in cells]


def _is_word(cell: str) -> bool:
    return not (is_number(cell) or is_missing(cell) or cell.lower().lstrip("+-") == "inf")


def _is_whole(cell: str) -> bool:
    return cell.isascii() and cell.isdecimal()


def _is_title(cells: list[str], width: int) -> bool:
    filled = [cell for cell in cells if cell]
    return 2 * len(filled) < width and any(map(_is_word, filled[:1]))


def _describes(cells: list[str]) -> bool:
    """Whether a row explains each column in words, as the second line of an NDA download does."""
    return all(map(_is_word, cells[1:])) and 2 * len(set(cells)) > len(cells) > 2


def _is_header(cells: list[str], unlike_values: bool) -> bool:
    named = [cell for cell in cells[1:] if cell]
    # Without its first cell, which may be the corner above a column of labels.
    return _are_labels(named, unlike_values) if named else len(cells) == 1 and _is_word(cells[0])


def _are_labels(cells: list[str], unlike_values: bool) -> bool:
    """Whether cells are words, or whole numbers that count regions rather than streamlines.

    `unlike_values` is evidence from elsewhere in the file that whole numbers here are no values.
    """
    sample = cells[:SAMPLE]
    if 2 * sum(map(_is_word, sample)) > len(sample):
        return True
    if len(cells) < 2 or not all(map(_is_whole, cells)):
        return False
    numbers = [int(cell) for cell in cells]
    steps = [after - before for before, after in pairwise(numbers)]
    if min(steps) > 0 and (len(cells) >= 10 or (max(steps) == 1 and len(cells) >= 4)):
        return True
    return unlike_values and len(set(numbers)) == len(numbers) and max(numbers) > 1
