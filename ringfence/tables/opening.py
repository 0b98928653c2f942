"""What the readers of all formats share: how a file is opened, and how its columns are named."""

import gzip
from collections import Counter
from pathlib import Path
from typing import TextIO

import polars as pl

from ringfence.errors import InputError
from ringfence.tables.cells import BLANKS
from ringfence.tables.wording import listed

Batch = tuple[pl.DataFrame, pl.Series]  # Cells, and the number of each row in its file.


def is_gzip(file: Path) -> bool:
    return file.suffix.lower() == ".gz"


def open_text(file: Path, encoding: str) -> TextIO:
    return gzip.open(file, "rt", encoding=encoding) if is_gzip(file) else file.open(encoding=encoding)


def column_names(file: Path, header: list[str]) -> list[str]:
    names = [name.strip(BLANKS) or f"Unnamed: {place}" for place, name in enumerate(header)]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(
            f"{file.name}: the header must name each column once; it repeats {listed(repeated)}."
        )
    return names
