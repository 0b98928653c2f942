"""Reads CSV, TSV, JSON Lines and Parquet files, and folders of them, as tables."""

import csv
import re
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import cast

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet
from numpy.typing import NDArray

from ringfence.errors import InputError
from ringfence.graph.disk import Spill, release
from ringfence.progress import progress
from ringfence.tables.cells import BLANKS
from ringfence.tables.delimited import read_delimited, swallowed_rows
from ringfence.tables.json_lines import read_json_lines
from ringfence.tables.opening import Batch, column_names
from ringfence.tables.table import Table
from ringfence.tables.wording import listed

MAX_COLUMNS = 10_000
BATCH_ROWS, BATCH_CELLS = 2**20, 2**22


def read_table(path: Path, encoding: str = "utf-8", scratch: Path | None = None) -> Table:
    """The cells are kept on disk, in a file with no name in `scratch`, and mapped."""
    ends = [0]
    with Spill(scratch, np.uint8) as spill:
        for part in progress(read_parts(path, encoding), "Reading rows"):
            for frame in (part.frame, part.places):
                spill.append(np.frombuffer(frame.write_ipc_stream(None).getbuffer(), np.uint8))
                ends.append(len(spill))
        mapped = spill.mapped()
    frames = [_mapped_frame(mapped[start:end]) for start, end in pairwise(ends)]
    frame, places = pl.concat(frames[::2], how="diagonal_relaxed"), pl.concat(frames[1::2])
    if frame.is_empty():
        raise InputError(f"{path} has no rows.")
    table = Table(path.name, frame, places, warnings=part.warnings, mapped=mapped, scratch=scratch)
    if str(frame.item(-1, 0)).lower().rstrip(":") in ("total", "totals", "grand total", "sum"):
        table.warnings.append(f"{table.name}: the last row looks like a row of totals. If it is, remove it.")
    return table


def _mapped_frame(stream: NDArray[np.uint8]) -> pl.DataFrame:
    cells = pa.ipc.open_stream(pa.py_buffer(stream)).read_all()
    frame = cast(pl.DataFrame, pl.from_arrow(cells, rechunk=False))
    release(stream)
    return frame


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
            if _READERS[_suffix(file)] is not read_json_lines:  # There, a key may be left out.
                header = header or set(frame.columns)
                if differing := sorted(header ^ set(frame.columns)):
                    raise InputError(f"{name} and the files before it differ in columns {listed(differing)}.")
            frame = frame.with_columns(
                pl.col(pl.Categorical, pl.Enum, pl.Decimal, pl.Null).cast(pl.String)
            ).with_columns(pl.col(pl.String).str.strip_chars(BLANKS).replace("", None))
            places = rows.cast(pl.UInt32).to_frame("row").select(pl.lit(name, names).alias("file"), "row")
            filled = frame.select(pl.any_horizontal(pl.all().is_not_null())).to_series()
            if _READERS[_suffix(file)] is read_delimited and not warnings:
                warnings += swallowed_rows(name, frame, rows)
            yield Table(path.name, frame.filter(filled), places.filter(filled), warnings=warnings)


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
    except (
        UnicodeError,
        pa.ArrowException,
        pl.exceptions.PolarsError,
        OSError,
        EOFError,
        csv.Error,
    ) as error:
        if isinstance(error, UnicodeError) or re.search("invalid UTF8|\ufffd", str(error)):
            raise InputError(
                f"{file.name} is not {encoding} text. Name its encoding, such as --encoding cp1252 or utf-16."
            ) from None
        raise InputError(f"{file.name} cannot be read: {error}") from None


def _parquet(file: Path, encoding: str) -> Iterator[Batch]:
    with pyarrow.parquet.ParquetFile(file, buffer_size=2**16, pre_buffer=False) as reader:
        names = column_names(file, reader.schema_arrow.names)
        schema = pa.schema(zip(names, map(_in_utc, reader.schema_arrow.types), strict=True))
        uuids = [pl.nth(place) for place, field in enumerate(schema) if field.type == pa.uuid()]
        first = 1
        rows = min(BATCH_ROWS, BATCH_CELLS // max(len(names), 1) + 1)
        batches = reader.iter_batches(rows) if reader.metadata.num_rows else [reader.read()]
        for batch in batches:
            frame = pl.DataFrame(batch.rename_columns(names).cast(schema))
            frame = frame.with_columns(map(_hyphenated, uuids))
            yield frame, pl.int_range(first, first + len(batch), eager=True)
            first += len(batch)


def _in_utc(kind: pa.DataType) -> pa.DataType:
    """The same instants. polars knows zones by name, and refuses an offset such as +05:30."""
    return pa.timestamp(kind.unit, "UTC") if pa.types.is_timestamp(kind) and kind.tz else kind


def _hyphenated(uuids: pl.Expr) -> pl.Expr:
    """The usual text of UUIDs, which polars holds as 16 bytes."""
    return uuids.bin.encode("hex").str.replace("^(.{8})(.{4})(.{4})(.{4})", "${1}-${2}-${3}-${4}-")


_READERS = {
    ".csv": read_delimited,
    ".tsv": read_delimited,
    ".txt": read_delimited,
    ".jsonl": read_json_lines,
    ".ndjson": read_json_lines,
    ".json": read_json_lines,
    ".parquet": _parquet,
    ".pq": _parquet,
}
