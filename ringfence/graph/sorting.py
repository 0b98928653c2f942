"""A merge sort on disk, which holds one piece of the rows in memory at a time."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ringfence.graph.disk import Spill, release

LOW = np.uint64(0xFFFFFFFF)
_MARKS = 1 << 10  # Taken from each sorted run, to find where to cut them all.


def sort_distinct(
    pieces: Iterable[NDArray[Any]], dtype: DTypeLike, scratch: Path | None, by: Sequence[str] = ()
) -> Iterator[NDArray[Any]]:
    """The integers in `pieces`, or the records by their fields `by`, in order and without repeats.

    The first of equal records is kept. The pieces yielded are about as large as those given, however the
    rows are spread, and none is empty.
    """
    marks, ends = [np.empty(0, dtype)], [0]
    with Spill(scratch, dtype) as spill:
        for piece in filter(len, pieces):
            spill.append(run := _sorted(piece, by))
            marks.append(run[:: -(len(run) // _MARKS + 1)].copy())
            ends.append(len(spill))
        rows = spill.mapped()
    keys, limits = (each[list(by)] if by else each for each in (rows, np.concatenate(marks)))
    limits = np.sort(limits)[::-_MARKS][::-1]
    cuts = []
    for start, stop in pairwise(ends):
        cuts.append(start + np.append(0, keys[start:stop].searchsorted(limits, side="right")))
        release(rows)
    for starts, stops in pairwise(np.transpose(cuts)):
        if (starts < stops).any():
            yield _sorted(_gathered(rows, starts, stops), by)


def _gathered(rows: NDArray[Any], starts: NDArray[np.int64], stops: NDArray[np.int64]) -> NDArray[Any]:
    cells = bytearray()
    for start, stop in zip(starts[starts < stops], stops[starts < stops], strict=True):
        cells += rows[start:stop].data
        release(rows)  # The system maps far more than a short stretch that is read.
    return np.frombuffer(cells, rows.dtype)


def _sorted(rows: NDArray[Any], by: Sequence[str]) -> NDArray[Any]:
    if not by:
        rows = np.sort(rows)
        return rows[run_starts(rows)]
    return rows.take(first_places(*(rows[name] for name in by)))


def first_places(first: NDArray[Any], *ties: NDArray[Any]) -> NDArray[np.int64]:
    """Where each distinct row of these columns first is, in the order of the rows' values."""
    order = np.argsort(first)
    starts = run_starts(first[order])
    for column in ties:  # Only for the rows that are still tied, which is much faster than `np.lexsort`.
        tied = np.flatnonzero(~(starts & np.roll(starts, -1)))
        cells = column[order[tied]]
        within = grouped(starts[tied].cumsum(), np.argsort(cells))
        order[tied] = order[tied[within]]
        starts[tied] |= run_starts(cells[within])
    return np.minimum.reduceat(order, np.flatnonzero(starts))


def grouped(groups: NDArray[Any], order: NDArray[np.int64]) -> NDArray[np.int64]:
    """`order`, stably sorted by group. Sorting packed integers is much faster than a stable argsort."""
    packed = pack(groups[order], np.arange(len(order)))
    packed.sort()
    return order.take(unpack(packed)[1])


def pack(high: NDArray[Any], low: NDArray[Any]) -> NDArray[np.uint64]:
    """Pairs of 32-bit numbers, as integers that sort alike."""
    return np.asarray(high.astype(np.uint64) << np.uint64(32) | low.astype(np.uint64))


def unpack(packed: NDArray[np.uint64]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    return (packed >> np.uint64(32)).view(np.int64), (packed & LOW).view(np.int64)


def run_starts(values: NDArray[Any]) -> NDArray[np.bool_]:
    """Where each run of equal values begins."""
    starts = np.ones(len(values), np.bool_)
    starts[1:] = values[1:] != values[:-1]
    return starts
