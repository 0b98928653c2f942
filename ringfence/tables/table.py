"""A user's table: its cells, where each row came from, and what became of each column."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ringfence.errors import InputError
from ringfence.graph.disk import release
from ringfence.graph.schema import MAX_ID_BYTES
from ringfence.tables.cells import CellError, as_id
from ringfence.tables.wording import counted, listed, plain, quoted, words


@dataclass(eq=False)
class Table:
    """Text cells are trimmed and blank ones are null. Typed columns come only from Parquet."""

    name: str
    frame: pl.DataFrame
    places: pl.DataFrame  # Each row's `file` and `row`, for messages.
    uses: dict[str, str] = field(default_factory=dict)  # What became of each column, for the summary.
    ignored: list[str] = field(default_factory=list)
    secret: set[str] = field(default_factory=set)  # Columns whose values no message may show.
    warnings: list[str] = field(default_factory=list)
    mapped: NDArray[np.uint8] | None = None  # The bytes under `frame`, if those are on disk.
    scratch: Path | None = None  # A folder with room for as much again.

    def __len__(self) -> int:
        return len(self.places)

    def __getitem__(self, column: str) -> pl.Series:
        release(self.mapped)  # So memory holds the columns in use, and not all that were ever read.
        return self.frame.get_column(column)

    @property
    def unused(self) -> list[str]:
        return [column for column in self.frame.columns if column not in self.uses]

    def match(self, name: str) -> str | None:
        """The column of this name, or else the one that differs from it only in case and punctuation."""
        if name in self.frame.columns:
            return name
        alike = [column for column in self.frame.columns if words(column) == words(name)]
        return alike[0] if len(alike) == 1 else None

    def find(self, use: str, flag: str, name: str | None, guesses: Collection[str] = ()) -> str | None:
        """Give a role to the column that `flag` named, or else to the first of `guesses` that is here."""
        if name is None:
            here = {plain(column): column for column in reversed(self.unused)}
            column = next((here[guess] for guess in map(plain, guesses) if guess in here), None)
        elif (column := self.match(name)) is None:
            raise self.lacks(f"column {quoted(name)} for {flag}")
        elif column in self.uses:
            raise InputError(f"{self.name}: {flag} names {quoted(column)}, which is {self.uses[column]}.")
        if column is not None:
            self.uses[column] = use
        return column

    def require(self, use: str, flag: str, name: str | None, guesses: Collection[str] = ()) -> str:
        if (column := self.find(use, flag, name, guesses)) is None:
            raise self.lacks(f"column that is plainly {use}; name it with {flag}")
        return column

    def lacks(self, what: str) -> InputError:
        return InputError(f"{self.name} has no {what}. Its header names {listed(self.frame.columns)}.")

    def ignore(self, column: str, reason: str) -> None:
        self.uses[column] = f"ignored ({reason})"
        self.ignored.append(column)

    def check(self, column: str, bad: pl.Series | NDArray[np.bool_], problem: str) -> None:
        """Raise an `InputError` that names the first of the `bad` rows, if there are any."""
        rows = pl.Series(bad).arg_true()
        if rows.is_empty():
            return
        file, row = self.places.row(rows[0])
        cell = self[column][rows[0]]
        value = "" if cell is None or column in self.secret else f" {quoted(cell)}"
        more = f" ({counted(len(rows) - 1, 'more row')} like it)" if len(rows) > 1 else ""
        what, _, advice = problem.partition(". ")
        raise InputError(f"{file}, row {row}: {column}{value} {what}{more}.{advice and f' {advice}.'}")

    def parse(
        self, column: str, parser: Callable[[Any], object], dtype: type[pl.DataType], advice: str = ""
    ) -> pl.Series:
        """Apply a cell parser to a column, calling it once for each distinct value."""
        cells = self[column]
        if cells.dtype in (pl.Date, pl.Datetime, pl.Time):
            cells = cells.cast(pl.String)
        elif not (cells.dtype.is_numeric() or cells.dtype in (pl.String, pl.Boolean)):
            raise InputError(f"{self.name}: column {quoted(column)} holds {cells.dtype}, not plain values.")
        distinct = cells.drop_nulls().unique(maintain_order=True)
        if distinct.is_empty():
            return pl.repeat(None, len(self), dtype=dtype, eager=True)
        problems: dict[object, str] = {}

        def attempt(cell: object) -> object:
            try:
                return parser(cell)
            except CellError as error:
                problems[cell] = str(error)
                return None

        parsed = pl.Series(values=(attempt(cell) for cell in distinct), dtype=dtype)
        if problems:
            bad = cells.is_in(pl.Series(list(problems), dtype=cells.dtype).implode())
            self.check(column, bad, next(iter(problems.values())) + advice)
        return cells.replace_strict(distinct, parsed, default=None, return_dtype=dtype)

    def ids(self, column: str, *, required: bool = True) -> pl.Series:
        """A column as the text that `as_id` gives."""
        ids = self[column]
        if ids.dtype.is_integer():
            ids = ids.cast(pl.String)
        elif ids.dtype != pl.String or (ids.str.len_bytes() > MAX_ID_BYTES).any():
            ids = self.parse(column, as_id, pl.String)
        if required:
            self.check(column, ids.is_null(), "is empty")
        return ids


class Index:
    """Finds the rows of distinct ids, with no Python object for each."""

    def __init__(self, ids: pl.Series, origin: str) -> None:
        self.ids = ids.rechunk()
        self._origin = origin

    @cached_property
    def _lookup(self) -> tuple[int, NDArray[np.uint64], NDArray[np.int32]]:
        """A seed under which no two ids share a hash, the hashes in order, and their rows."""
        seed = 0
        while True:
            hashes = self.ids.hash(seed).to_numpy()
            rows = hashes.argsort().astype(np.int32)
            if np.diff(hashes := hashes[rows]).all():
                return seed, hashes, rows
            seed += 1

    def __len__(self) -> int:
        return len(self.ids)

    def rows(self, ids: pl.Series) -> NDArray[np.int32]:
        """-1 where an id is missing or unknown."""
        if ids.equals(self.ids):  # Spares the hash table when a table's own labels are looked up.
            return np.arange(len(ids), dtype=np.int32)
        rows = np.full(len(ids), -1, np.int32)
        if not len(self):
            return rows
        seed, known, known_rows = self._lookup
        # In sorted order, the searches stay in the processor's cache however many ids there are.
        hashes = ids.hash(seed).to_numpy()
        order = hashes.argsort()
        rows[order] = known_rows.take(known.searchsorted(hashes[order]), mode="clip")
        return np.where(self.ids.gather(rows).eq_missing(ids).to_numpy(), rows, np.int32(-1))

    def locate(self, table: Table, column: str) -> NDArray[np.int32]:
        rows = self.rows(table.ids(column))
        table.check(column, rows < 0, f"is not in {self._origin}")
        return rows
