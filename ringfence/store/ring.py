"""A bounded map from 64-bit hashes to bytes, read and written an array at a time.

Values go round a ring, so the oldest is overwritten first. A hash table holds each key, and its value's
position among all the bytes ever added.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from ringfence.compiled import compiled, prefetch

Integers = NDArray[np.int64]

PROBES = 32  # A key lies within this many slots of its own.
SLOT_BYTES = 16
LINE = 64  # The bytes that a processor fetches at once.
AHEAD = 8  # Values that are on their way from memory while one is copied.
TABLE_SHARE = 8  # The table takes at most an eighth of the limit.
UNUSED, REMOVED, FIRST = range(3)  # Positions.


class Ring:
    def __init__(self, values: int, longest: int, limit: int) -> None:
        """Room for so many values, or for what fits in `limit` bytes. `get` reads `longest` at most."""
        slots = min(2 * values, limit // TABLE_SHARE // SLOT_BYTES)
        self._size = max(1, min(values * longest, limit - slots * SLOT_BYTES))
        # Both have a margin, so that neither a search nor a read has to wrap.
        self._table = np.zeros((slots + PROBES, 2), np.int64)
        self._bytes = np.zeros(self._size + longest, np.uint8)
        self._end = self._cleared = FIRST

    @property
    def full(self) -> bool:
        """Whether it has begun to overwrite values, since it was last cleared."""
        return self._end - self._cleared > self._size

    def get(self, keys: Integers, width: int) -> tuple[NDArray[np.uint8], Integers]:
        """[keys, width] the start of each value, followed by anything, and the places of missing keys."""
        if width > len(self._bytes) - self._size:
            raise ValueError(f"The ring was not made to give {width} bytes of a value.")
        oldest = max(self._cleared, self._end - self._size)
        return _read(self._table, self._bytes, self._size, oldest, keys, width)

    def put(self, keys: Integers, values: Sequence[bytes]) -> None:
        """Of keys that compete for one slot, only one is kept; and none, if they would overfill the ring."""
        joined = np.frombuffer(b"".join(values), np.uint8)
        if len(joined) > self._size:
            self.remove(keys)
            return
        if self._end % self._size + len(joined) > self._size:
            self._end += -self._end % self._size
        self._bytes[self._end % self._size :][: len(joined)] = joined
        positions = np.cumsum([self._end, *map(len, values)])
        self._table[_search(self._table, keys)[0]] = np.stack([keys, positions[:-1]], axis=1)
        self._end += len(joined)

    def remove(self, keys: Integers) -> None:
        slots, positions = _search(self._table, keys)
        self._table[slots[positions != UNUSED], 1] = REMOVED

    def clear(self) -> None:
        self._cleared = self._end


@compiled("i8[:, ::1](i8[:, ::1], i8[::1])")
def _search(table: Integers, keys: Integers) -> Integers:
    """[2, keys]: each key's slot and position. A missing key is UNUSED, at the oldest slot near its own."""
    found = np.empty((2, len(keys)), np.int64)
    for place in range(len(keys)):
        found[0, place] = ((keys[place] >> 33 & 0x7FFFFFFF) * (len(table) - PROBES)) >> 31
        prefetch(table, 2 * found[0, place])
    for place in range(len(keys)):
        best = found[0, place]
        for slot in range(best, best + PROBES):
            if table[slot, 0] == keys[place] or table[slot, 1] == UNUSED:
                best = slot
                break
            if table[slot, 1] < table[best, 1]:
                best = slot
        found[0, place], found[1, place] = best, table[best, 1] if table[best, 0] == keys[place] else UNUSED
    return found


@compiled("(i8[:, ::1], u1[::1], i8, i8, i8[::1], i8)")
def _read(
    table: Integers, ring: NDArray[np.uint8], size: int, oldest: int, keys: Integers, width: int
) -> tuple[NDArray[np.uint8], Integers]:
    found, rows = _search(table, keys), np.empty((len(keys), width), np.uint8)
    missing, lacking = np.empty(len(keys), np.int64), 0
    for place in range(-AHEAD, len(keys)):
        if place + AHEAD < len(keys):
            coming = found[1, place + AHEAD] % size
            for at in range(0, width + LINE - 1, LINE):
                prefetch(ring, coming + at)
        if place >= 0:
            start = np.uint64(found[1, place] % size)
            for at in range(width):
                rows[place, at] = ring[start + np.uint64(at)]
            missing[lacking] = place
            lacking += found[1, place] < oldest
    return rows, missing[:lacking]
