"""How stored decisions turned out: for each day's transactions, counts by flag and by present label.

The counts are part of the generation and change in the same commit as the records, so they stay exact
through corrections, withdrawals, replays and erasures.
"""

from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ringfence.graph.folder import Graph
from ringfence.graph.schema import DAY
from ringfence.store.backend import Backend
from ringfence.store.layout import Generation
from ringfence.store.views import Draft

_KIND = b"q"
_SHAPE = (2, 3)  # Clear or flagged; no label, legitimate or fraud.


class Outcomes:
    """The changes that one draft makes to the counts."""

    def __init__(self, draft: Draft) -> None:
        self._draft = draft
        self._changes: Counter[tuple[int, int, int]] = Counter()

    def keys(self, times: Iterable[int]) -> list[bytes]:
        return [_key(self._draft.generation, day) for day in {time // DAY for time in times}]

    def add(self, fields: np.void) -> None:
        self._count(fields, int(fields["label"]), 1)

    def remove(self, fields: np.void) -> None:
        self._count(fields, int(fields["label"]), -1)

    def relabel(self, fields: np.void, label: int) -> None:
        """Call it while the record still has its old label."""
        self.remove(fields)
        self._count(fields, label, 1)

    def flush(self) -> None:
        draft = self._draft
        draft.prefetch(self.keys(day * DAY for day, _, _ in self._changes))
        for (day, flagged, label), change in self._changes.items():
            counts = _decode(draft[key := _key(draft.generation, day)])
            counts[flagged, label] += change
            draft[key] = counts.tobytes() if counts.any() else None
        self._changes.clear()

    def _count(self, fields: np.void, label: int, change: int) -> None:
        score, threshold, version = fields["decision"].item()
        if version:
            self._changes[int(fields["time"]) // DAY, int(score >= threshold), min(label, 1) + 1] += change


def initial_outcomes(graph: Graph, generation: Generation, rows: NDArray[np.int64]) -> dict[bytes, Any]:
    """The counts of the rows that are being published."""
    if graph.times is None:
        return {}
    rows = rows[graph.array("decisions")["version"][rows] > 0]
    decisions = graph.array("decisions")[rows]
    days, places = np.unique(graph.times[rows] // DAY, return_inverse=True)
    counts = np.zeros((len(days), *_SHAPE), "<i8")
    flagged = (decisions["score"] >= decisions["threshold"]).astype(np.int64)
    np.add.at(counts, (places, flagged, graph.labels[rows].clip(max=1) + 1), 1)
    return {_key(generation, day): each.tobytes() for day, each in zip(days.tolist(), counts, strict=True)}


def read_outcomes(backend: Backend, generation: Generation, clock: int, days: int) -> NDArray[np.int64]:
    """[clear or flagged, legitimate or fraud], over the last `days` whole days whose label delay has passed.

    Where no label means legitimate, only those days can be judged. Otherwise every label is final, so the
    newer days' labels count too.
    """
    schema = generation.schema
    first_immature = (clock + 1 - (schema.label_delay or 0)) // DAY
    past = clock // DAY + 1 if schema.legitimate_after is None else first_immature
    *stored, _ = backend.get([_key(generation, day) for day in range(first_immature - days, past)])
    counts: NDArray[np.int64] = np.sum(list(map(_decode, stored)), axis=0)
    if schema.legitimate_after is not None:
        counts[:, 1] += counts[:, 0]
    return counts[:, 1:]


def _key(generation: Generation, day: int) -> bytes:
    return generation.key(_KIND, day % 2**64)


def _decode(stored: bytes | None) -> NDArray[np.int64]:
    return np.frombuffer(stored, "<i8").reshape(_SHAPE).copy() if stored else np.zeros(_SHAPE, "<i8")
