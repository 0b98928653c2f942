"""Turns whole columns into arrays, with the values that the cell parsers give."""

import unicodedata
from collections.abc import Iterable
from contextlib import suppress

import numpy as np
import polars as pl
import pyarrow as pa
from numpy.typing import NDArray

from ringfence.graph.disk import Spill, joined
from ringfence.graph.schema import DAY, Column, ColumnKind
from ringfence.tables.cells import MAX_NUMBER, as_category_name
from ringfence.tables.inference import Kinds
from ringfence.tables.reading import Notation
from ringfence.tables.table import Table
from ringfence.tables.times import UNIT_NAMES, latest_allowed
from ringfence.tables.wording import counted, listed, quoted

NAMED_CATEGORIES = 64

_ADVICE = ". Mend the cell, or pass the column to --categorical or --ignore"


def read_features(
    table: Table, kinds: Kinds, notation: Notation, times: NDArray[np.int64] | None = None
) -> tuple[tuple[Column, ...], NDArray[np.float32]]:
    """The columns and their [rows, columns] values. Given `times`, a date counts the days before its row."""
    columns = []
    with Spill(table.scratch, np.float32) as values:
        for name, kind in kinds.items():
            column, parsed = _read_feature(table, name, kind, notation, times)
            columns.append(column)
            values.append(parsed.to_numpy())
        return tuple(columns), values.mapped().reshape(len(kinds), len(table)).T


def _read_feature(
    table: Table, name: str, kind: ColumnKind, notation: Notation, times: NDArray[np.int64] | None
) -> tuple[Column, pl.Series]:
    names: list[str] = []
    use: str = kind
    if kind == "number":
        parsed = read_numbers(table, name, notation)
    elif kind == "date":
        if (dates := _plain_moments(table[name])) is None:
            dates = table.parse(name, notation.parser(name, kind), pl.Int64, _ADVICE)
        # NumPy divides as Python does; polars multiplies by the reciprocal, which can differ by a bit.
        span = dates if times is None else pl.Series(times) - dates
        parsed = pl.Series(span.cast(pl.Float64).to_numpy() / DAY, nan_to_null=True)
        use = "date, as days since 1970" if times is None else "date, as days before the transaction"
    else:
        parsed = table.parse(name, notation.parser(name, kind), pl.Float64, _ADVICE)
    if kind == "category":
        names = category_names(table, name)
        use = f"category, {counted(len(names), 'value')}"
        warn_of_spellings(table, name, names[:1000])
    if missing := parsed.null_count():
        use += f", {missing:,} missing"
    table.uses[name] = use
    return Column(name, kind, tuple(names[:NAMED_CATEGORIES])), parsed


def read_numbers(table: Table, column: str, notation: Notation) -> pl.Series:
    """Float64, with null for a missing value. A plain column never leaves polars."""
    cells = table[column]
    if cells.dtype.is_numeric() or (cells.dtype == pl.String and column not in notation.decimal_commas):
        numbers = cells.cast(pl.Float64, strict=False)
        if numbers.null_count() == cells.null_count():
            numbers = numbers.fill_nan(None)
            if not (numbers.abs() > MAX_NUMBER).any():
                return pl.Series(numbers.to_numpy() + 0.0, nan_to_null=True)
    return table.parse(column, notation.parser(column, "number"), pl.Float64, _ADVICE)


def read_times(table: Table, column: str, notation: Notation, *, required: bool = True) -> pl.Series:
    """When each row took place, as Int64 microseconds."""
    if (times := _plain_moments(table[column])) is None:
        times = table.parse(column, notation.time_parser(), pl.Int64)
        how = UNIT_NAMES[notation.time_unit] if notation.time_unit else notation.date_order
        if how:
            table.uses[column] += f", read as {how}" + " (see --time-unit)" * bool(notation.time_unit)
    if required:
        table.check(column, times.is_null(), "is empty. Every row needs a time")
    advice = ". Check --time-unit" if notation.time_unit else ""
    table.check(column, times > latest_allowed(), f"is more than a day in the future{advice}")
    return times


def row_times(table: Table, column: str, notation: Notation) -> NDArray[np.int64]:
    """`read_times` of a table that may be too long for memory, on disk."""
    pieces = table.in_pieces(lambda piece: read_times(piece, column, notation).to_numpy())
    return joined(pieces, np.int64, table.scratch)


def category_names(table: Table, column: str) -> list[str]:
    """The commonest first."""
    counts = table.parse(column, as_category_name, pl.String).drop_nulls().alias("name").value_counts()
    return counts.sort("count", "name", descending=[True, False])["name"].to_list()


def _plain_moments(cells: pl.Series) -> pl.Series | None:
    """Microseconds, if the column is typed or all ISO 8601. Those need no Python for each value."""
    if cells.dtype in (pl.Date, pl.Datetime):
        return cells.dt.epoch("us")
    if cells.dtype == pl.String:
        for zone in (None, "UTC"):
            with suppress(pa.ArrowInvalid):
                moments = pa.timestamp("us", zone)
                cells.head(100).to_arrow().cast(moments)  # Failing on every row is slow.
                return pl.Series(cells.to_arrow().cast(moments)).dt.epoch("us")
    return None


def warn_of_spellings(table: Table, column: str, names: Iterable[str]) -> None:
    """Case can matter in a code, so values that look alike are kept apart, and the user is told."""
    first: dict[str, str] = {}
    for name in names:
        plain = unicodedata.normalize("NFKC", name).casefold().rstrip(".")
        if first.setdefault(plain, name) != name:
            table.warnings.append(
                f"{table.name}: column {quoted(column)} spells one value in two ways, "
                f"{listed([first[plain], name])}. They are kept apart."
            )
            return
