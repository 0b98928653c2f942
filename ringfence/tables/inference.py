"""Works out what kind each column is, and how the files write numbers and times.

A kind is judged on a sample, by the majority. Every cell is then held to it, so a stray word among
numbers is an error with a row, and never quietly turns the column into categories.
"""

import re
from collections.abc import Callable, Sequence
from functools import partial
from itertools import chain
from typing import TypeVar, get_args

import polars as pl

from ringfence.errors import InputError
from ringfence.graph.schema import ColumnKind
from ringfence.tables.cells import BOOLEANS, MISSING, CellError, DecimalMark, as_text, read_number
from ringfence.tables.distinct import every
from ringfence.tables.options import ImportOptions
from ringfence.tables.reading import Notation
from ringfence.tables.table import Table
from ringfence.tables.times import DateOrder, TimeUnit, epoch_unit, read_count, read_date
from ringfence.tables.wording import quoted, words

Choice = TypeVar("Choice")
Kinds = dict[str, ColumnKind]

MAX_STEP = 10_000  # Whole times up to this count steps, not seconds.

_ORDERED_DATE = r"^\d\d?[-/.]\d\d?[-/.](?:\d{4}|\d\d)\b"
_WITH_UNIT = re.compile(r"-?[\d,. ]*\d(?:[.,]\d+ ?[^\W\d]{1,4}|\s?%)|[A-Z]{3} -?[\d,. ]*\d[.,]\d+")


def infer_kinds(table: Table, options: ImportOptions) -> Kinds:
    """The kind of each column that has no role yet. Those that cannot be features are ignored."""
    categorical = {table.match(name) for name in options.categorical}
    amounts = {table.match(name) for name in options.amount}
    kinds: Kinds = {}
    for column in table.unused:
        cells = table[column]
        if cells.null_count() == len(cells):
            table.ignore(column, "no values")
        elif not _is_plain(table, column):
            table.ignore(column, "not plain values")
        elif column in categorical:
            kinds[column] = "category"
        elif column.startswith(("Unnamed: ", "__index_level_")):
            table.ignore(column, "no name")
        elif column in amounts:
            kinds[column] = "boolean" if _kind(table, column) == "boolean" else "number"
        else:
            kind = _kind(table, column)
            if kind == "number" and is_id_name(column):  # The size of a merchant's number means nothing.
                kind = "category"
            if kind == "category" and len(cells) >= 100 and is_near_unique(table, column):
                table.ignore(column, "nearly every value differs")
            else:
                kinds[column] = kind
    return kinds


def is_id_name(column: str) -> bool:
    return words(column)[-1:] in (["id"], ["uuid"], ["hash"], ["txid"])


def is_near_unique(table: Table, column: str) -> bool:
    return len(table.distinct(column)) + table[column].has_nulls() > 0.9 * len(table)


def infer_notation(
    tables: Sequence[tuple[Table, Kinds]], times: Sequence[tuple[Table, str]], options: ImportOptions
) -> Notation:
    """`times` are the columns that say when a row took place. Each file may have its own decimal mark."""
    marks: tuple[DecimalMark, ...] = get_args(DecimalMark)
    orders: tuple[DateOrder, ...] = get_args(DateOrder)
    commas = []
    dates = [(table, column) for table, column in times if table[column].dtype == pl.String]
    for table, kinds in tables:
        texts = {column: kind for column, kind in kinds.items() if table[column].dtype == pl.String}
        dates += [(table, column) for column, kind in texts.items() if kind == "date"]
        numbers = [(table, column) for column, kind in texts.items() if kind == "number"]
        if (options.decimal or _settle(numbers, ",", read_number, marks, "--decimal")) == "comma":
            commas += [column for _, column in numbers]
    return Notation(
        tuple(commas),
        options.date_order or _settle(dates, _ORDERED_DATE, read_date, orders, "--date-order"),
        options.time_unit or next(filter(None, (_time_unit(*time) for time in times)), None),
    )


def _is_plain(table: Table, column: str) -> bool:
    if (cells := table[column]).dtype == pl.String:
        return not table.head(column).str.contains(r'^(?:\{".*\}|\[.*\])$').all()
    return cells.dtype.is_numeric() or cells.dtype in (pl.Boolean, pl.Date, pl.Datetime)


def _reads(parser: Callable[[str], object], text: str) -> bool:
    try:
        parser(text)
    except CellError:
        return False
    return True


def _kind(table: Table, column: str) -> ColumnKind:
    if (dtype := table[column].dtype) != pl.String:
        return "boolean" if dtype == pl.Boolean else "number" if dtype.is_numeric() else "date"
    if not any(cells.cast(pl.Float64, strict=False).has_nulls() for cells in table.filled(column)):
        return "number"
    distinct = table.distinct(column)
    present = (cells.filter(~cells.str.to_lowercase().is_in(MISSING)) for cells in distinct)
    sample = every(step := len(distinct) // 200 + 1, present)
    lower = {text.lower() for text in sample}
    # True, false and missing have under 200 spellings in all, so the sample of such a column is whole.
    if step == 1 and lower and lower <= {*BOOLEANS, "0", "1"}:
        # F alone may as well be the start of a list of codes.
        return "category" if len(lower) == 1 and len(table.head(column, 1)[0]) == 1 else "boolean"
    if 2 * sum(map(_looks_like_number, sample)) >= len(sample):
        return "number"
    dates = sum(
        any(_reads(partial(read_date, order), text) for order in get_args(DateOrder)) for text in sample
    )
    return "date" if 2 * dates >= len(sample) else "category"


def _looks_like_number(text: str) -> bool:
    marks = get_args(DecimalMark)
    return any(_reads(partial(read_number, mark), text) for mark in marks) or bool(_WITH_UNIT.fullmatch(text))


def _settle(
    columns: Sequence[tuple[Table, str]],
    doubtful: str,
    read: Callable[[Choice, str], object],
    choices: Sequence[Choice],
    flag: str,
) -> Choice | None:
    """The choice that alone can read some cell. If cells are `doubtful` and none decides, ask the user."""
    doubts = [
        (table, column)
        for table, column in columns
        if any(cells.str.contains(doubtful).any() for cells in table.filled(column))
    ]
    if not doubts:
        return None
    either: InputError | None = None
    for table, column in dict.fromkeys([*doubts, *columns]):
        for text in chain.from_iterable(cells.unique(maintain_order=True) for cells in table.filled(column)):
            fitting = [choice for choice in choices if _reads(partial(read, choice), text)]
            if len(fitting) == 1:
                return fitting[0]
            if not either and fitting and re.search(doubtful, text):
                flags = " or ".join(f"{flag} {choice}" for choice in choices)
                either = InputError(
                    f"{table.name}: column {quoted(column)} has values such as {quoted(text)}, "
                    f"which can be read in two ways. Pass {flags}."
                )
    if either:
        raise either
    return None


def _time_unit(table: Table, column: str) -> TimeUnit | None:
    """None if the column holds dates."""
    cells = table[column]
    if not (filled := cells.count()) or not (cells.dtype.is_numeric() or cells.dtype == pl.String):
        return None
    *_, last = (piece[-1] for piece in table.filled(column) if len(piece))
    sample = [*every(filled // 1000 + 1, table.filled(column)), last]
    counts = sorted(count for cell in sample if (count := read_count(as_text(cell) or "")) is not None)
    if 2 * len(counts) < len(sample):
        return None
    if all(isinstance(count, int) for count in counts):
        if counts[-1] <= MAX_STEP:
            return "d"
        if all(19e6 < count < 21e6 and _reads(partial(read_date, None), str(count)) for count in counts):
            return "yyyymmdd"
    if counts[0] > 30_000 and counts[-1] < 60_000:
        raise InputError(
            f"{table.name}: column {quoted(column)} has times such as {counts[0]}, which may be a "
            "spreadsheet's serial days. Pass --time-unit excel, or the unit that they count, such as s."
        )
    return epoch_unit(counts[len(counts) // 2])
