"""Reads CSV and its kin, as people and spreadsheets write them."""

import csv
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import polars as pl
import pyarrow as pa
import pyarrow.csv

from ringfence.errors import InputError
from ringfence.tables.cells import BLANKS
from ringfence.tables.opening import Batch, column_names, is_gzip, open_text
from ringfence.tables.wording import counted, quoted

MAX_TITLE_LINES = 10


def _header(file: Path, encoding: str) -> tuple[int, str, list[str]]:
    """How many lines of title are above the header, its separator, and its names.

    A title has nothing past its first cell. If every line is like that, the table has one column.
    """
    with open_text(file, encoding) as text:
        lines = [line.removeprefix("\ufeff") for line in islice(text, MAX_TITLE_LINES + 1)]
    rows = []
    for place, line in enumerate(lines):
        splits = {
            mark: next(csv.reader([line], delimiter=mark, skipinitialspace=True), []) for mark in ",\t;|"
        }
        separator = max(splits, key=lambda mark: len(splits[mark]))
        if "".join(cells := splits[separator]).strip():
            rows.append((place, separator, cells))
    if not rows:
        raise InputError(f"{file.name} is empty.")
    place, separator, cells = next((row for row in rows if "".join(row[2][1:]).strip()), rows[0])
    return place, separator, column_names(file, cells)


def read_delimited(file: Path, encoding: str) -> Iterator[Batch]:
    """Every cell stays text, so that no id is ever taken for a number. Rows count as in a spreadsheet."""
    above, separator, names = _header(file, encoding)
    blank: list[int] = []
    ragged: list[pyarrow.csv.InvalidRow] = []

    def on_invalid(row: pyarrow.csv.InvalidRow) -> str:
        if row.text.strip(BLANKS + separator):
            ragged.append(row)
            return "error"
        blank.append(row.number)
        return "skip"

    first = above + 1
    try:
        with pa.input_stream(file, "gzip" if is_gzip(file) else None) as stream:
            for batch in pyarrow.csv.open_csv(
                stream,
                # Rows are numbered only on one thread.
                pyarrow.csv.ReadOptions(
                    column_names=names,
                    skip_rows=above,
                    encoding=encoding,
                    use_threads=False,
                    block_size=2**24,
                ),
                pyarrow.csv.ParseOptions(
                    delimiter=separator,
                    newlines_in_values=True,
                    ignore_empty_lines=False,
                    invalid_row_handler=on_invalid,
                ),
                pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
            ):
                rows = pl.int_range(first, first + len(batch) + len(blank), eager=True)
                rows = rows.filter(~rows.is_in(blank)).head(len(batch))
                header = int(first == above + 1)
                yield _unquoted(pl.DataFrame(batch)).slice(header), rows.slice(header)
                first = rows[-1] + 1 if len(rows) else first
    except pa.ArrowInvalid:
        if not ragged:
            raise
        cells = counted(ragged[0].actual_columns, "cell")
        raise InputError(
            f"{file.name}, row {ragged[0].number}: {cells}, not {len(names)}. Row {above + 1} must name the "
            f"columns, and a cell with a {quoted(separator)} needs quotes, with no blank before them."
        ) from None


def _unquoted(frame: pl.DataFrame) -> pl.DataFrame:
    """Arrow takes a quote for text once a blank has come before it, as in `a, "x"`."""
    starts = frame.select(pl.all().str.starts_with(" ").any()).row(0)
    spaced = (pl.nth(place) for place, found in enumerate(starts) if found)
    return frame.with_columns(
        pl.coalesce(cells.str.extract(r'^ +"((?:[^"]|"")*)" *$').str.replace_all('""', '"'), cells)
        for cells in spaced
    )


def swallowed_rows(name: str, frame: pl.DataFrame, rows: pl.Series) -> list[str]:
    """A quote left open in the last column takes the rows below into its cell, and is still valid CSV."""
    cells = frame.to_series(-1).alias("cells")
    spanning = cells.str.contains("\n", literal=True)
    separators = cells.filter(spanning).str.count_matches("[,;\t|]")
    suspects = rows.filter(spanning).filter(separators >= frame.width - 1)
    return [
        f"{name}, row {row}: the last cell runs over several lines. If its quote is left open, rows are lost."
        for row in suspects.head(1)
    ]
