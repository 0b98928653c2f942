"""Sliding windows over the traffic of every worker and replica, kept in the store."""

from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np
from msgspec import Struct

from ringfence.models.reference import BINS, Counts
from ringfence.store.backend import Backend
from ringfence.store.notes import Notes

SLICES = 12
ROUTES = 2  # Those of a `Reference`.


@dataclass(frozen=True)
class Tally:
    outcomes: Counts  # [routes, 3]: flagged, clear and unknown, among all scores.
    bins: Counts  # [routes, signals, BINS], of a sample.

    @classmethod
    def empty(cls, signals: int) -> Self:
        return cls(np.zeros((ROUTES, 3), np.int64), np.zeros((ROUTES, signals, BINS), np.int64))

    def plus(self, stored: tuple[bytes, bytes] | None) -> Self:
        if stored is None:
            return self
        pairs = zip((self.outcomes, self.bins), stored, strict=True)
        return type(self)(*(own + np.frombuffer(other, "<i8").reshape(own.shape) for own, other in pairs))

    def encode(self) -> tuple[bytes, bytes]:
        return self.outcomes.astype("<i8").tobytes(), self.bins.astype("<i8").tobytes()


class _Slice(Struct):
    number: int  # Of slices since 1970.
    tallies: dict[str, tuple[bytes, bytes]]  # By model, since each has bins of its own.


class Window:
    """A ring of twelve notes. Each holds a twelfth of the window, until its place comes round again."""

    def __init__(self, backend: Backend, seconds: float) -> None:
        self._notes, self._step = Notes(backend, _Slice), seconds / SLICES
        self._names = [f"drift:{seconds:.0f}:{place}" for place in range(SLICES)]

    def add(self, model: str, tally: Tally, now: float) -> None:
        number = int(now / self._step)
        self._notes.update(self._names[number % SLICES], partial(_added, number, model, tally))

    def total(self, model: str, signals: int, now: float) -> Tally:
        total, oldest = Tally.empty(signals), int(now / self._step) - SLICES + 1
        for stored in self._notes.read(self._names):
            if stored and stored.number >= oldest:
                total = total.plus(stored.tallies.get(model))
        return total


def _added(number: int, model: str, tally: Tally, stored: _Slice | None) -> _Slice:
    tallies = stored.tallies if stored and stored.number == number else {}
    return _Slice(number, tallies | {model: tally.plus(tallies.get(model)).encode()})
