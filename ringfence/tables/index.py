"""Finds the node that an id stands for."""

from functools import cached_property
from typing import Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ringfence.graph.sorting import run_starts
from ringfence.tables.table import Table

_SEARCHED = 1 << 20  # Ids at once.


class Index:
    """Finds the rows of distinct ids, with no Python object for each."""

    def __init__(self, ids: pl.Series, origin: str) -> None:
        self.ids = ids.rechunk()
        self._origin = origin
        self._located: dict[tuple[Table, str], NDArray[np.int32]] = {}

    @classmethod
    def of(cls, table: Table, column: str) -> tuple[Self, NDArray[np.bool_]]:
        """The distinct ids of a column, and which rows are the first with their id."""
        ids = table.ids(column)
        rows = _first_rows(ids)
        first = rows == np.arange(len(rows), dtype=np.int32)
        if not first.all():
            ids, rows = ids.filter(first), first.cumsum(dtype=np.int32)[rows] - 1
        index = cls(ids, table.name)
        index._located[table, column] = rows
        return index, first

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
        rows = np.full(len(ids), -1, np.int32)
        for start in range(0, len(ids) if len(self) else 0, _SEARCHED):
            rows[start : start + _SEARCHED] = self._search(ids.slice(start, _SEARCHED))
        return rows

    def _search(self, ids: pl.Series) -> NDArray[np.int32]:
        seed, known, known_rows = self._lookup
        # In sorted order, the searches stay in the processor's cache however many ids there are.
        hashes = ids.hash(seed).to_numpy()
        order, rows = hashes.argsort(), np.empty(len(ids), np.int32)
        rows[order] = known_rows.take(known.searchsorted(hashes[order]), mode="clip")
        return np.where(self.ids.gather(rows).eq_missing(ids).to_numpy(), rows, np.int32(-1))

    def locate(self, table: Table, column: str) -> NDArray[np.int32]:
        if (table, column) in self._located:
            return self._located[table, column]
        rows = self.rows(table.ids(column))
        table.check(column, rows < 0, f"is not in {self._origin}")
        return rows


def _first_rows(ids: pl.Series) -> NDArray[np.int32]:
    """The first row with each row's id. Sorted hashes rule out most rows, for less than a hash table."""
    hashes = np.sort(ids.hash().to_numpy())
    rows = np.arange(len(ids), dtype=np.int32)
    if len(repeated := hashes[~run_starts(hashes)]):
        suspects = ids.hash().is_in(pl.Series(repeated).implode()).arg_true()
        found = pl.DataFrame({"row": suspects, "id": ids.gather(suspects)})
        rows[suspects] = found.select(pl.col("row").first().over("id")).to_series()
    return rows
