"""Reads JSON Lines."""

import json
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import polars as pl

from ringfence.errors import InputError
from ringfence.tables.cells import as_text
from ringfence.tables.opening import Batch, column_names, open_text

_BATCH_LINES = 2**16


def read_json_lines(file: Path, encoding: str) -> Iterator[Batch]:
    """Cells become text just as those of a live row do, so a column may mix 7 and "7"."""
    with open_text(file, encoding) as text:
        lines = ((row, line.lstrip("\ufeff")) for row, line in enumerate(text, 1) if line.strip())
        if not (chunk := list(islice(lines, _BATCH_LINES))):
            raise InputError(f"{file.name} is empty.")
        while chunk:
            records = [_record(file, row, line) for row, line in chunk]
            keys = list({key: None for record in records for key in record})
            cells = [pl.Series([record.get(key) for record in records], dtype=pl.String) for key in keys]
            yield pl.DataFrame(cells, column_names(file, keys)), pl.Series([row for row, _ in chunk])
            chunk = list(islice(lines, _BATCH_LINES))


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
