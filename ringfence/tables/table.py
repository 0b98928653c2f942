"""A user's table: its cells, where each row came from, and what became of each column."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ringfence.errors import InputError
from ringfence.graph.disk import release
from ringfence.graph.schema import MAX_ID_BYTES
from ringfence.tables.cells import CellError, as_id
from ringfence.tables.distinct import Distinct
from ringfence.tables.wording import counted, listed, plain, quoted, words

T = TypeVar("T")

PIECE_ROWS = 1 << 18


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
        return self.frame.get_column(column).alias("cells")  # polars reads a name like ^a$ as a pattern.

    def filled(self, column: str) -> Iterator[pl.Series]:
        """The cells that are not empty, a piece at a time."""
        for start in range(0, len(self), PIECE_ROWS):
            yield self[column].slice(start, PIECE_ROWS).drop_nulls()

    def distinct(self, column: str) -> Distinct:
        return Distinct(partial(self.filled, column), self.scratch)

    def head(self, column: str, count: int = 100) -> pl.Series:
        """The first cells that are not empty."""
        cells = chain.from_iterable(piece.head(count) for piece in self.filled(column))
        return pl.Series(list(islice(cells, count)), dtype=self[column].dtype)

    def in_pieces(self, read: Callable[["Table"], T]) -> Iterator[T]:
        """What `read` makes of each stretch of rows, so that memory never holds a whole column."""
        if len(self) <= PIECE_ROWS:  # Slicing a wide table for each of its columns would be slow.
            yield read(self)
            return
        uses = dict(self.uses)
        for start in range(0, len(self), PIECE_ROWS):
            frame, places = self.frame.slice(start, PIECE_ROWS), self.places.slice(start, PIECE_ROWS)
            piece = replace(self, frame=frame, places=places, uses=dict(uses))
            try:
                result = read(piece)
            except InputError:
                read(self)  # For the same refusal, with the rows like it counted in the whole table.
                raise
            self.uses.update(piece.uses.items() - uses.items())
            yield result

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
        step = max(PIECE_ROWS, 4 * len(distinct))  # Replacing takes several times the room of its result.
        return pl.concat(
            cells.slice(start, step).replace_strict(distinct, parsed, default=None, return_dtype=dtype)
            for start in range(0, len(cells), step)
        )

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
