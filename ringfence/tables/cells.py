"""What one cell means. An import and a live row both go through these, so the two cannot disagree.

A cell is text, a JSON number or boolean, or None. Every parser gives None for a missing value.
"""

import re
import unicodedata
from typing import Literal

from ringfence.graph.keys import category_code, link_key
from ringfence.graph.schema import MAX_ID_BYTES

DecimalMark = Literal["point", "comma"]

BLANKS = " \t\r\n\0\u00a0"
MISSING = frozenset({"na", "n/a", "#n/a", "nan", "nat", "null", "none", "\\n", "-", "?"})
BOOLEANS = {"true": 1.0, "t": 1.0, "yes": 1.0, "y": 1.0, "false": 0.0, "f": 0.0, "no": 0.0, "n": 0.0}
MAX_NUMBER = 1e30  # Leaves room for a long history's sum in a float32.
MAX_EXACT = 2**53

_DIGITS = {
    "point": re.compile(r"(?P<whole>[1-9]\d{0,2}(?:[,' ]\d{3})+|\d+)(?:\.(?P<part>\d+))?"),
    "comma": re.compile(r"(?P<whole>[1-9]\d{0,2}(?:[.' ]\d{3})+|\d+)(?:,(?P<part>\d+))?"),
}
_NEGATIVE = re.compile(r"[-−](.+)|(.+)-|\((.+)\)")


class CellError(ValueError):
    """Finishes a sentence that starts with the column and the value; the caller knows those, and the row."""


def as_text(cell: object) -> str | None:
    """The cell as a file would spell it, so that 7 and "7" are one value. Only a blank is missing."""
    if isinstance(cell, str):
        if not cell.isascii() and re.search("[\ud800-\udfff]", cell):
            raise CellError("is not valid Unicode")
        return cell.strip(BLANKS) or None
    if isinstance(cell, bool):
        return "true" if cell else "false"
    if isinstance(cell, int):
        return str(cell)
    if isinstance(cell, float):
        if cell.is_integer() and abs(cell) < MAX_EXACT:
            return str(int(cell))
        return repr(cell) if cell == cell else None
    if cell is None:
        return None
    raise CellError("must be text, a number or a boolean")


def as_id(cell: object) -> str | None:
    """An id or a link value: exactly the text it was."""
    if isinstance(cell, float) and abs(cell) >= MAX_EXACT:
        raise CellError("is a floating-point number that has lost digits. Give it as text")
    text = as_text(cell)
    if text is not None and len(text.encode()) > MAX_ID_BYTES:
        raise CellError(f"is longer than {MAX_ID_BYTES} bytes")
    return text


def as_link(column: str, cell: object) -> int | None:
    text = as_id(cell)
    return None if text is None else link_key(column, text)


def as_category_name(cell: object) -> str | None:
    """A file's 7.0 or True is spelled as JSON's would be, since either may arrive in a live row."""
    if (text := as_text(cell)) is None:
        return None
    if text.endswith(".0") and text[:-2].removeprefix("-").isdecimal():
        return text[:-2]
    return text.lower() if text.lower() in ("true", "false") else unicodedata.normalize("NFC", text)


def as_category(cell: object) -> float | None:
    name = as_category_name(cell)
    return None if name is None else category_code(name)


def as_word(cell: object) -> str | None:
    """The cell's text, or None if it is one of the usual words for a missing value."""
    text = as_text(cell)
    return None if text is None or text.lower() in MISSING else text


def as_boolean(cell: object) -> float | None:
    if (text := as_word(cell)) is None:
        return None
    if text in ("0", "1", "0.0", "1.0"):
        return float(text)
    if (value := BOOLEANS.get(text.lower())) is None:
        raise CellError("is neither true nor false")
    return value


def as_number(mark: DecimalMark, cell: object) -> float | None:
    if isinstance(cell, int | float):
        number = cell
    elif (text := as_word(cell)) is None:
        return None
    else:
        number = read_number(mark, text)
    if abs(number) > MAX_NUMBER:
        raise CellError(f"is past the limit of ±{MAX_NUMBER:g}")
    return number + 0.0 if number == number else None  # The sum turns -0.0 into 0.0.


def read_number(mark: DecimalMark, text: str) -> float:
    """A number as programs write it, or as ledgers do: 1,234.50, $12, (5.75) or 5.75-."""
    if "_" not in text and (mark == "point" or "." not in text):
        try:
            return float(text if mark == "point" else text.replace(",", "."))
        except ValueError:
            pass
    text = unicodedata.normalize("NFKC", text).strip("$€£¥ ")
    if negative := _NEGATIVE.fullmatch(text):
        text = "".join(negative.groups("")).strip("$€£¥ ")
    if not (digits := _DIGITS[mark].fullmatch(text)):
        raise CellError(
            f"is not a number with a decimal {mark}" if re.search("[.,]", text) else "is not a number"
        )
    number = float(re.sub(r"\D", "", digits["whole"]) + "." + (digits["part"] or "0"))
    return -number if negative else number
