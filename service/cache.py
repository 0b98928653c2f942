"""Scores of a small graph, each kept until a node that it was computed from is written to."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from ringfence.graph.subgraph import Array, Subgraph
from ringfence.models.model import Model
from ringfence.store.cache import RecordCache
from ringfence.store.following import JournalFollower, Written
from ringfence.store.layout import Generation
from ringfence.store.views import View
from service.messages import Score

Footprints = NDArray[np.uint16]  # Nodes by the low bits of their keys. A clash only costs a fresh score.

MAX_SCORES = 100_000  # In a larger graph, so few ids come twice that a cache would only cost time.
MAX_CELLS = 2**24  # Of footprints, at two bytes each.


def footprints(subgraph: Subgraph[Array]) -> Footprints:
    """[batch, nodes]: every node whose record each of the batch was scored from."""
    reached = [own := subgraph.levels[0].nodes[:, None]]
    for depth in range(1, len(subgraph.levels)):
        ends = subgraph.paths(depth)
        nodes = subgraph.levels[depth].nodes.take(ends.index.reshape(len(own), -1))
        reached.append(np.where(ends.mask.reshape(nodes.shape), nodes, own))
    return np.concatenate(reached, axis=1).astype(np.uint16)


class ScoreCache:
    """Call `recall`, score what it lacks, and then `remember` that. Safe to share between threads.

    Its time is the follower's count of moves.
    """

    def __init__(self, follower: JournalFollower) -> None:
        self._follower = follower
        self._model: Model | None = None
        self._written = np.zeros(2**16, np.int64)  # When each was last written to.
        self._clear()
        follower.listeners.append(self._note)

    @staticmethod
    def suits(generation: Generation, model: Model) -> bool:
        """A snapshot model's score is one read already."""
        return generation.nodes <= MAX_SCORES and RecordCache.suits(generation) and not model.needs.snapshot

    def recall(
        self, generation: Generation, model: Model, ids: Sequence[str]
    ) -> tuple[dict[str, Score], int]:
        """Those that scoring now would give again, and the time."""
        self._follower.poll()
        with self._follower.lock:
            if model is not self._model:
                self._model = model
                self._clear()
            if self._follower.state.generation != generation.name:
                return {}, self._follower.moves
            rows = [row for row in map(self._rows.get, ids) if row is not None]
            if rows and self._follower.moves > self._since:
                held = np.array(rows)
                written = self._written.take(self._footprints.take(held, axis=0)).max(axis=1)
                rows = held[written <= self._times.take(held)].tolist()
            return {
                entry.node_id: entry for entry in map(self._entries.__getitem__, rows)
            }, self._follower.moves

    def remember(
        self, view: View, model: Model, time: int, entries: Sequence[Score], read: Footprints
    ) -> None:
        # A write that came during the scoring may be in these scores, so it must be followed as well.
        self._follower.advance(view.state)
        with self._follower.lock:
            current = model is self._model and self._follower.state.generation == view.generation.name
            if not current or time < self._since:
                return
            room = min(2 * MAX_SCORES, MAX_CELLS // read.shape[1])
            entries, read = entries[:room], read[:room]
            if not self._rows or len(self._rows) + len(entries) > room:
                self._clear(room, read.shape[1], time)
            rows = [self._rows.setdefault(entry.node_id, len(self._rows)) for entry in entries]
            self._entries.update(zip(rows, entries, strict=True))
            self._footprints[rows], self._times[rows] = read, time

    def _note(self, written: Written) -> None:
        if written is None:
            self._clear()
        else:
            self._written[written.astype(np.uint16)] = self._follower.moves

    def _clear(self, room: int = 0, width: int = 0, since: int | None = None) -> None:
        """No score from before `since`, by default now, will be taken."""
        self._rows: dict[str, int] = {}
        self._entries: dict[int, Score] = {}
        self._footprints, self._times = np.empty((room, width), np.uint16), np.empty(room, np.int64)
        self._since = self._follower.moves if since is None else since
