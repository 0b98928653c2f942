"""Follows the journal, to tell whether anything that was read has been written to since."""

import numpy as np
from numpy.typing import NDArray

from ringfence.graph.keys import node_keys
from ringfence.graph.subgraph import Subgraph
from ringfence.graph.writes import Erasure, ids_of
from ringfence.store import journal
from ringfence.store.backend import Backend
from ringfence.store.layout import State

Footprints = NDArray[np.uint16]  # Nodes by the low bits of their keys. A clash only costs a fresh read.
_MOST_ENTRIES = 64  # Further behind than this, it is quicker to start again.


def footprints(subgraph: Subgraph) -> Footprints:
    """[batch, nodes]: every node whose record each of the batch was scored from."""
    own = subgraph.levels[0].nodes[:, None]
    reached = [own.numpy()]
    for depth in range(1, len(subgraph.levels)):
        ends = subgraph.paths(depth)
        nodes = subgraph.levels[depth].nodes[ends.index.flatten(1)]
        reached.append(nodes.where(ends.mask.flatten(1), own).numpy())
    return np.hstack(reached).astype(np.uint16)


class Freshness:
    """For graphs of nodes or accounts, where a write changes only the records of the ids that it names."""

    def __init__(self, backend: Backend) -> None:
        self._backend, self._stored = backend, b""
        self._written = np.zeros(2**16, np.int64)  # The journal position of the last write.
        self.state = State()

    def catch_up(self) -> bool:
        """Take in every acknowledged write. False if all that was read before must be taken as stale."""
        (stored,) = self._backend.get([])
        if stored == self._stored:
            return True
        state = State.decode(stored)
        followed = self._follow(self.state, state)
        if not followed:
            self._written[:] = 0
        self._stored, self.state = stored or b"", state
        return followed

    def unchanged(self, read: Footprints, positions: NDArray[np.int64]) -> NDArray[np.bool_]:
        """For each row of `read`, whether none of its nodes was written after its position."""
        return np.asarray(self._written.take(read).max(axis=1) <= positions)

    def _follow(self, old: State, new: State) -> bool:
        if new.generation != old.generation or not 0 <= new.position - old.position <= _MOST_ENTRIES:
            return False
        keys = map(journal.entry_key, range(old.position + 1, new.position + 1))
        digest = old.digest
        for entry in self._backend.get(list(keys))[:-1]:
            writes = journal.writes_of(entry) if entry else []
            # An erasure also changes its neighbours' records, and does not name them.
            if not entry or any(isinstance(write, Erasure) for write in writes):
                return False
            named = node_keys([node_id for write in writes for node_id in ids_of(write)])
            self._written[named.astype(np.uint16)] = new.position
            digest = journal.chained(digest, entry)
        # It differs if Redis lost writes that were seen here, and others have taken their positions.
        return digest == new.digest
