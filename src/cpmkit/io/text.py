"""What all readers share: opening a file, splitting its lines, and turning cells into numbers."""

import csv
import gzip
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from os import PathLike
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cpmkit.data.columns import MISSING, NUMBER, is_number
from cpmkit.data.memory import check_memory
from cpmkit.data.names import clean
from cpmkit.errors import InputError

PathName = str | PathLike[str]

# 1,234 is a thousand and more in one country, and one and a bit in the next.
AMBIGUOUS = r"[-+]?[1-9]\d{0,2},\d{3}"
# Text, its lines and its cells are all in memory at once.
BYTES_PER_CHARACTER = 5

_COMMENT = re.compile(r" *#(?!N/A|[A-Z/0]+[!?])")
_USUAL_MISSING = pa.array(["", "n/a", "NA"], pa.large_string())


@contextmanager
def reading(path: Path, kind: str) -> Iterator[None]:
    """Report whatever a library raises about a file as bad input."""
    if not path.is_file():
        raise InputError(f"There is no file {path}. Check the path.")
    try:
        yield
    except InputError:
        raise
    except ImportError as error:
        raise InputError(
            f"{path} is {kind}, which needs a library that is not installed. Install it with "
            "pip install 'cpmkit[formats]', or save the table as CSV."
        ) from error
    except MemoryError:
        raise InputError(f"{path} does not fit in memory. Ask for more memory.") from None
    except Exception as error:  # the readers of binary formats raise every type on a damaged file
        raise InputError(
            f"{path} cannot be read as {kind} ({error}). Check that it is complete and readable."
        ) from error


def read_lines(path: Path, encoding: str | None = None) -> list[str]:
    with reading(path, "text"):
        check_memory(path.stat().st_size * BYTES_PER_CHARACTER, path)
        opener = gzip.open if path.suffix.lower() == ".gz" else open
        try:
            with opener(path, "rt", encoding=encoding or "utf-8") as file:
                return file.read().removeprefix("\ufeff").split("\n")
        except UnicodeError:
            raise InputError(
                f"{path} is not {encoding or 'UTF-8'} text. Name its encoding with --encoding "
                "(encoding in Python): cp1252 for Excel's CSV on Windows, utf-16 for its Unicode "
                "text. Or save it as 'CSV UTF-8'."
            ) from None
        except LookupError:
            raise InputError(
                f"There is no encoding {encoding!r}. Usual ones are utf-8, cp1252 and utf-16."
            ) from None


def is_comment(line: str) -> bool:
    """Excel's errors, such as #N/A and #DIV/0!, are no comments."""
    return _COMMENT.match(line) is not None


def separator_of(line: str, *, of_names: bool = False) -> str:
    """The tab, semicolon or comma outside quotes that parts a line's cells; else a space.

    Among names it is the commonest. Among numbers, commas may mark decimals, so they come last.
    """
    bare = re.sub(r'"[^"]*"', "", line)
    marks = [mark for mark in "\t;," if mark in bare] or [" "]
    return max(marks, key=bare.count) if of_names else marks[0]


def raw_cells(line: str, separator: str) -> list[str]:
    """The cells of one line. A stray quotation mark cannot reach into the next."""
    return next(csv.reader([line.strip(" ")], delimiter=separator, skipinitialspace=True), [])


def split_line(line: str, separator: str) -> list[str]:
    """The cells of one line, cleaned. That is too slow for a matrix of numbers."""
    line = " ".join(line.split()) if separator == " " else line
    return [clean(cell) for cell in raw_cells(line, separator)]


def has_decimal_comma(cells: Iterable[str], separator: str) -> bool:
    return separator == ";" and any("," in cell and is_number(cell) for cell in cells)


def count_rows(cells: Sequence[str]) -> bool:
    """Whether the cells are 1, 2, 3, as R names the rows of a table."""
    return list(cells) == [str(row + 1) for row in range(len(cells))]


def is_missing(cell: str) -> bool:
    return cell.lower() in MISSING


def to_numbers(
    cells: pa.Array | Iterable[str],
    locate: Callable[[int], str],
    remedy: str,
    *,
    decimal_comma: bool = False,
) -> np.ndarray:
    """Cells as float64, with NaN where they are missing.

    `locate` describes the place of a cell for a message. Without `decimal_comma`, commas still
    count as decimal marks if the cells leave no doubt.
    """
    text = cells if isinstance(cells, pa.Array) else pa.array(cells, pa.large_string())
    if not decimal_comma:
        # Looking up every cell would take half as long as parsing it.
        short = text.filter(pc.less_equal(pc.binary_length(text), 3))
        has_gaps = pc.is_in(short, _USUAL_MISSING).true_count
        with suppress(pa.ArrowInvalid):
            return _cast(text, pc.is_in(text, _USUAL_MISSING) if has_gaps else None)

    def refuse(wrong: pa.Array, cause: str) -> None:
        if (first := pc.index(wrong, True).as_py()) >= 0:
            raise InputError(f"{locate(first)} holds {text[first].as_py()!r:.60}, {cause}")

    plain = pc.replace_substring(pc.utf8_lower(pc.utf8_trim_whitespace(text)), "−", "-")
    missing = pc.is_in(plain, pa.array(MISSING, plain.type))
    numeric = pc.match_substring_regex(plain, rf"^({NUMBER}|[-+]?inf(inity)?)$")
    refuse(pc.invert(pc.or_(missing, numeric)), f"which is not a number. {remedy}")
    commas = pc.match_substring(plain, ",")
    points = pc.and_(numeric, pc.match_substring(plain, "."))
    one_mark = "Use one decimal mark throughout, and no thousands separator."
    if decimal_comma:
        refuse(points, f"but other numbers have a decimal comma. {one_mark}")
    elif pc.any(points).as_py():
        refuse(commas, f"but other numbers have a decimal point. {one_mark}")
    elif pc.all(pc.match_substring_regex(plain.filter(commas), f"^{AMBIGUOUS}$")).as_py():
        refuse(commas, f"where the comma may mark decimals or thousands. {one_mark}")
    return _cast(pc.replace_substring(plain, ",", "."), missing)


def _cast(text: pa.Array, missing: pa.Array | None) -> np.ndarray:
    if missing is not None:
        text = pc.if_else(missing, None, text)
    return text.cast(pa.float64()).to_numpy(zero_copy_only=False)
