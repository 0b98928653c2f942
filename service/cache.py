"""Scores of a small graph, each kept until a node that it was computed from is written to."""

from collections.abc import Sequence

import numpy as np

from ringfence.models.model import Model
from ringfence.store.backend import Backend
from ringfence.store.freshness import Footprints, Freshness
from ringfence.store.layout import Generation
from service.messages import Score

MAX_SCORES = 100_000  # In a larger graph, so few ids come twice that a cache would only cost time.
MAX_CELLS = 2**24  # Of footprints, at two bytes each.


class ScoreCache:
    """For one thread. Call `recall`, score what it lacks, and then `remember` that."""

    def __init__(self, backend: Backend) -> None:
        self._freshness = Freshness(backend)
        self._model: Model | None = None
        self._clear()

    @staticmethod
    def suits(generation: Generation, model: Model) -> bool:
        """A transaction's score reads lists that no write names, and a snapshot's is one read already."""
        small = generation.nodes <= MAX_SCORES
        return small and generation.schema.kind != "transactions" and not model.needs.snapshot

    def recall(self, generation: Generation, model: Model, ids: Sequence[str]) -> dict[str, Score]:
        """Those that scoring now would give again."""
        if not self._freshness.catch_up() or model is not self._model:
            self._model = model
            self._clear()
        state = self._freshness.state
        rows = [row for row in map(self._rows.get, ids) if row is not None]
        if state.generation != generation.name:
            return {}
        if rows and state.position > self._oldest:
            fresh = self._freshness.unchanged(self._footprints[rows], self._positions[rows])
            rows = np.compress(fresh, rows).tolist()
        return {entry.node_id: entry for entry in map(self._entries.__getitem__, rows)}

    def remember(self, generation: Generation, entries: Sequence[Score], footprints: Footprints) -> None:
        before = self._freshness.state
        # A write that came during the scoring may be in these scores, so it must be followed as well.
        if not self._freshness.catch_up() or before.generation != generation.name:
            self._clear()
            return
        room = min(2 * MAX_SCORES, MAX_CELLS // footprints.shape[1])
        if not self._rows or len(self._rows) + len(entries) > room:
            self._clear(max(room, len(entries)), footprints.shape[1])
            self._oldest = before.position
        rows = [self._rows.setdefault(entry.node_id, len(self._rows)) for entry in entries]
        self._entries.update(zip(rows, entries, strict=True))
        self._footprints[rows], self._positions[rows] = footprints, before.position

    def _clear(self, room: int = 0, width: int = 0) -> None:
        self._rows: dict[str, int] = {}
        self._entries: dict[int, Score] = {}
        self._footprints, self._positions = np.empty((room, width), np.uint16), np.empty(room, np.int64)
        self._oldest = 0
