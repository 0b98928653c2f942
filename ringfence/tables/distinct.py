"""Counts and samples the values of columns that may be too long for memory."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ringfence.graph.disk import joined, release
from ringfence.graph.sorting import sort_distinct

# Values are told apart by two hashes, since a billion of them might share one.
_SEEN = np.dtype([("hash", np.uint64), ("other", np.uint64), ("place", np.int64)])


class Distinct:
    """The different values in `pieces()`, a piece at a time and in the order first met."""

    def __init__(self, pieces: Callable[[], Iterable[pl.Series]], scratch: Path | None) -> None:
        self._pieces = pieces
        firsts = sort_distinct(self._seen(), _SEEN, scratch, by=("hash", "other"))
        places = sort_distinct((piece["place"] for piece in firsts), np.int64, scratch)
        self._places = joined(places, np.int64, scratch)

    def __len__(self) -> int:
        return len(self._places)

    def __iter__(self) -> Iterator[pl.Series]:
        for start, cells in _placed(self._pieces()):
            low, high = self._places.searchsorted([start, start + len(cells)])
            yield cells.gather(self._places[low:high] - start)
            release(self._places)

    def _seen(self) -> Iterator[NDArray[Any]]:
        for start, cells in _placed(self._pieces()):
            new = cells.gather(rows := cells.arg_unique())
            yield np.rec.fromarrays([new.hash(0), new.hash(1), rows.cast(pl.Int64) + start], _SEEN)


def every(step: int, pieces: Iterable[pl.Series]) -> list[Any]:
    """The first value, and each `step`-th after it."""
    return [cell for start, cells in _placed(pieces) for cell in cells.gather_every(step, -start % step)]


def _placed(pieces: Iterable[pl.Series]) -> Iterator[tuple[int, pl.Series]]:
    """Each piece, after the number of values before it."""
    start = 0
    for cells in pieces:
        yield start, cells
        start += len(cells)
