"""Reads CSV, TSV, JSON Lines and Parquet files, and folders of them, as tables."""

import csv
import gzip
import json
import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import TextIO

import polars as pl
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from ringfence.errors import InputError
from ringfence.progress import progress
from ringfence.tables.cells import BLANKS, as_text
from ringfence.tables.table import Table
from ringfence.tables.wording import counted, listed, quoted

MAX_COLUMNS = 10_000
MAX_TITLE_LINES = 10
BATCH_ROWS = 2**20

Batch = tuple[pl.DataFrame, pl.Series]  # Cells, and the number of each row in its file.


def read_table(path: Path, encoding: str = "utf-8") -> Table:
    parts = list(progress(read_parts(path, encoding), "Reading rows"))
    frame = pl.concat([part.frame for part in parts], how="diagonal_relaxed")
    if frame.is_empty():
        raise InputError(f"{path} has no rows.")
    table = Table(path.name, frame, pl.concat([part.places for part in parts]), warnings=parts[0].warnings)
    if str(frame.item(-1, 0)).lower().rstrip(":") in ("total", "totals", "grand total", "sum"):
        table.warnings.append(f"{table.name}: the last row looks like a row of totals. If it is, remove it.")
    return table


def read_parts(path: Path, encoding: str = "utf-8") -> Iterator[Table]:
    """One or more tables of bounded size. Blank rows are left out, and all share one list of warnings."""
    files = _files(path)
    names = pl.Enum([str(file.relative_to(path.parent)) for file in files])
    header: set[str] | None = None
    warnings: list[str] = []
    for file, name in zip(files, names.categories, strict=True):
        for frame, rows in _batches(file, encoding):
            if frame.width > MAX_COLUMNS:
                raise InputError(f"{name} has {frame.width:,} columns; the limit is {MAX_COLUMNS:,}.")
            if _READERS[_suffix(file)] is not _json_lines:  # There, a key may be left out.
                header = header or set(frame.columns)
                if differing := sorted(header ^ set(frame.columns)):
                    raise InputError(f"{name} and the files before it differ in columns {listed(differing)}.")
            frame = frame.with_columns(
                pl.col(pl.Categorical, pl.Enum, pl.Decimal, pl.Null).cast(pl.String)
            ).with_columns(pl.col(pl.String).str.strip_chars(BLANKS).replace("", None))
            places = rows.cast(pl.UInt32).to_frame("row").select(pl.lit(name, names).alias("file"), "row")
            filled = frame.select(pl.any_horizontal(pl.all().is_not_null())).to_series()
            if _READERS[_suffix(file)] is _delimited and not warnings:
                warnings += _swallowed_rows(name, frame, rows)
            yield Table(path.name, frame.filter(filled), places.filter(filled), warnings=warnings)


def _swallowed_rows(name: str, frame: pl.DataFrame, rows: pl.Series) -> list[str]:
    """A quote left open in the last column takes the rows below into its cell, and is still valid CSV."""
    cells = frame.to_series(-1)
    spanning = cells.str.contains("\n", literal=True)
    separators = cells.filter(spanning).str.count_matches("[,;\t|]")
    suspects = rows.filter(spanning).filter(separators >= frame.width - 1)
    return [
        f"{name}, row {row}: the last cell runs over several lines. If its quote is left open, rows are lost."
        for row in suspects.head(1)
    ]


def _suffix(file: Path) -> str:
    return Path(file.name.lower().removesuffix(".gz")).suffix


def _files(path: Path) -> list[Path]:
    if not path.exists():
        raise InputError(f"{path} does not exist.")
    # Spark and its kin leave markers and checksums beside the data.
    inside = (file for file in path.rglob("*") if not any(p[0] in "._" for p in file.relative_to(path).parts))
    candidates = sorted(inside) if path.is_dir() else [path]
    if not (files := [file for file in candidates if file.is_file() and _suffix(file) in _READERS]):
        raise InputError(f"{path} is not a file, or a folder of files, that ends in {', '.join(_READERS)}.")
    return files


def _batches(file: Path, encoding: str) -> Iterator[Batch]:
    try:
        yield from _READERS[_suffix(file)](file, encoding)
    except (UnicodeError, pa.ArrowException, OSError, EOFError, csv.Error) as error:
        if isinstance(error, UnicodeError) or re.search("invalid UTF8|\ufffd", str(error)):
            raise InputError(
                f"{file.name} is not {encoding} text. Name its encoding, such as --encoding cp1252 or utf-16."
            ) from None
        raise InputError(f"{file.name} cannot be read: {error}") from None


def _is_gzip(file: Path) -> bool:
    return file.suffix.lower() == ".gz"


def _open_text(file: Path, encoding: str) -> TextIO:
    return gzip.open(file, "rt", encoding=encoding) if _is_gzip(file) else file.open(encoding=encoding)


def _column_names(file: Path, header: list[str]) -> list[str]:
    names = [name.strip(BLANKS) or f"Unnamed: {place}" for place, name in enumerate(header)]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(
            f"{file.name}: the header must name each column once; it repeats {listed(repeated)}."
        )
    return names


def _parquet(file: Path, encoding: str) -> Iterator[Batch]:
    with pyarrow.parquet.ParquetFile(file) as reader:
        names = _column_names(file, reader.schema_arrow.names)
        first = 1
        batches = reader.iter_batches(BATCH_ROWS) if reader.metadata.num_rows else [reader.read()]
        for batch in batches:
            yield (
                pl.DataFrame(batch.rename_columns(names)),
                pl.int_range(first, first + len(batch), eager=True),
            )
            first += len(batch)


def _header(file: Path, encoding: str) -> tuple[int, str, list[str]]:
    """How many lines of title are above the header, its separator, and its names.

    A title has nothing past its first cell. If every line is like that, the table has one column.
    """
    with _open_text(file, encoding) as text:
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
    return place, separator, _column_names(file, cells)


def _delimited(file: Path, encoding: str) -> Iterator[Batch]:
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
        with pa.input_stream(file, "gzip" if _is_gzip(file) else None) as stream:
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
    spaced = (pl.nth(place) for place, cells in enumerate(frame) if cells.str.starts_with(" ").any())
    return frame.with_columns(
        pl.coalesce(cells.str.extract(r'^ +"((?:[^"]|"")*)" *$').str.replace_all('""', '"'), cells)
        for cells in spaced
    )


def _json_lines(file: Path, encoding: str) -> Iterator[Batch]:
    """Cells become text just as those of a live row do, so a column may mix 7 and "7"."""
    with _open_text(file, encoding) as text:
        lines = ((row, line.lstrip("\ufeff")) for row, line in enumerate(text, 1) if line.strip())
        if not (chunk := list(islice(lines, 2**16))):
            raise InputError(f"{file.name} is empty.")
        while chunk:
            records = [_record(file, row, line) for row, line in chunk]
            keys = list({key: None for record in records for key in record})
            cells = [pl.Series([record.get(key) for record in records], dtype=pl.String) for key in keys]
            yield pl.DataFrame(cells, _column_names(file, keys)), pl.Series([row for row, _ in chunk])
            chunk = list(islice(lines, 2**16))


def _record(file: Path, row: int, line: str) -> dict[str, str | None]:
    try:
        record = json.loads(line)
        if not isinstance(record, dict) or not record:
            raise ValueError("it holds no object with keys")
        return {
            key: json.dumps(cell) if isinstance(cell, dict | list) else as_text(cell)
            for key, cell in record.items()
        }
    except (ValueError, RecursionError) as error:
        cause = (
            f"{error.msg} at character {error.colno}" if isinstance(error, json.JSONDecodeError) else error
        )
        if line.lstrip().startswith("["):
            cause = "this is an array; `jq -c '.[]'` converts one"
        raise InputError(f"{file.name}, row {row}: each line must be one JSON object ({cause}).") from None


_READERS = {
    ".csv": _delimited,
    ".tsv": _delimited,
    ".txt": _delimited,
    ".jsonl": _json_lines,
    ".ndjson": _json_lines,
    ".json": _json_lines,
    ".parquet": _parquet,
    ".pq": _parquet,
}
