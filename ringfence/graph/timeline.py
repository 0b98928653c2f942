"""Many lists of timed entries, with running totals, so that any window costs the same to sum."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

# Totals are integers so that they do not depend on the order of adding. An amount is split in two limbs
# so that neither a cent nor a long history of large sums is lost.
_UNIT = 2.0**20
_LIMB = 2.0**16
_LARGEST_AMOUNT = 1e15
_TERMS = 5


def term_count(amounts: int) -> int:
    return 1 + _TERMS * amounts


def terms(amounts: NDArray[np.float32]) -> NDArray[np.int64]:
    """What each entry adds to the totals: [n, amounts] -> [n, term_count(amounts)]."""
    count, width = amounts.shape
    out = np.empty((term_count(width), count), np.int64)
    out[0] = 1
    if width:
        value = amounts.T.astype(np.float64)
        missing = np.isnan(value)
        value[missing] = 0
        log = signed_log(value)
        value = np.minimum(np.maximum(value, -_LARGEST_AMOUNT), _LARGEST_AMOUNT)
        high = np.trunc(value / _LIMB)
        parts = (~missing, high, (value - high * _LIMB) * _UNIT, log * _UNIT, log * log * _UNIT)
        for place, part in enumerate(parts):
            out[1 + place :: _TERMS] = part
    return out.T


def signed_log(value: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.copysign(np.log1p(np.abs(value)), value)


def ratio(top: NDArray[Any], bottom: NDArray[Any]) -> NDArray[np.float64]:
    """`top / bottom`, or missing where there is nothing to divide by."""
    return np.asarray(top / np.where(bottom == 0, np.nan, bottom), np.float64)


@dataclass(frozen=True)
class Sums:
    """A stretch of a list. `count` is [...], and the rest are [..., amounts]."""

    count: NDArray[np.int64]
    total: NDArray[np.float64]
    mean: NDArray[np.float64]
    log_mean: NDArray[np.float64]
    log_spread: NDArray[np.float64]

    @classmethod
    def of(cls, totals: NDArray[np.int64]) -> Self:
        present, high, low, log, square = (totals[..., 1 + place :: _TERMS] for place in range(_TERMS))
        total = high * _LIMB + low / _UNIT
        size = np.where(present == 0, np.nan, present)
        log_mean = log / _UNIT / size
        variance = np.maximum(square / _UNIT / size - log_mean**2, 0)
        return cls(totals[..., 0], total, total / size, log_mean, np.sqrt(variance))


@dataclass(frozen=True)
class Timeline:
    """List i is the entries `offsets[i]:offsets[i + 1]`, oldest first.

    One entry may stand for a whole run that no query cuts into: it has the run's first time and its totals.
    """

    offsets: NDArray[np.int64]  # [lists + 1]
    times: NDArray[np.int64]  # [entries]
    members: NDArray[Any]  # [entries], the nodes
    amounts: NDArray[np.float32]  # [entries, amounts]
    totals: NDArray[np.int64]  # [entries + 1, terms], running sums of `terms`

    def cut(self, lists: NDArray[np.int64], times: NDArray[np.int64]) -> NDArray[np.int64]:
        """For each list, the place of its first entry at or after the time. The two are broadcast."""
        start, end = self.offsets[lists], self.offsets[lists + 1]
        place = np.broadcast_to(start, np.broadcast_shapes(lists.shape, times.shape)).copy()
        for bit in reversed(range(int((end - start).max(initial=0)).bit_length())):
            ahead = place + (1 << bit)
            place += ((ahead <= end) & (self.times.take(ahead - 1, mode="clip") < times)) << bit
        return place

    def sums(self, start: NDArray[np.int64], end: NDArray[np.int64]) -> Sums:
        return Sums.of(self.totals[end] - self.totals[start])

    def count(self, start: NDArray[np.int64], end: NDArray[np.int64]) -> NDArray[np.int64]:
        return np.asarray(self.totals[end, 0] - self.totals[start, 0])

    def time_at(self, places: NDArray[np.int64]) -> NDArray[np.int64]:
        return pick(self.times, places)


def latest(
    start: NDArray[np.int64], end: NDArray[np.int64], k: int
) -> tuple[NDArray[np.int64], NDArray[np.bool_]]:
    """The places of the last k entries of each stretch, newest first, and which of them exist: [..., k]."""
    places = end[..., None] - np.arange(1, k + 1)
    return places, places >= start[..., None]


def pick(entries: NDArray[Any], places: NDArray[np.int64]) -> NDArray[Any]:
    """`entries[places]`, with an arbitrary value at a place that does not exist; callers mask those."""
    if not len(entries):
        return np.zeros(places.shape + entries.shape[1:], entries.dtype)
    return entries.take(places, axis=0, mode="clip")
