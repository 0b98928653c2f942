"""Follows the journal, to tell caches which nodes' records have changed."""

import threading
from collections import deque
from collections.abc import Callable, Sequence
from itertools import chain, islice, takewhile

import numpy as np
from numpy.typing import NDArray

from ringfence.graph.keys import node_key
from ringfence.graph.writes import Erasure, ids_of
from ringfence.store import journal
from ringfence.store.backend import Backend
from ringfence.store.layout import State

Written = NDArray[np.int64] | None  # Nodes, or None if any may have been written to.

MOST_ENTRIES = 4096  # Further behind than this, or than MOST_BYTES, it is quicker to start again.
MOST_BYTES = 2**23
REMEMBERED_MOVES = 64
READ_AHEAD = 2  # Entries that are asked for with the state, in case they exist.


class JournalFollower:
    """For graphs of nodes or accounts, where a write changes only the records of the nodes that it names.

    Its `listeners` are called with `lock` held, so that guards what they keep. It is never held for a read
    of the store.
    """

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._stored: bytes | None = None
        self.state, self.moves, self.lock = State(), 0, threading.Lock()
        self._recent: deque[Written] = deque(maxlen=REMEMBERED_MOVES)
        self.listeners: list[Callable[[Written], None]] = []

    def poll(self) -> None:
        """Take in every acknowledged write."""
        while True:
            old = self.state
            ahead = range(old.position + 1, old.position + 1 + READ_AHEAD)
            *entries, stored = self._backend.get(list(map(journal.entry_key, ahead)))
            if stored == self._stored or self._move(old, stored, list(takewhile(bool, entries))):
                return

    def advance(self, seen: bytes | None) -> None:
        """Take in the writes up to a state that another read brought."""
        if seen == self._stored:
            return
        old = self.state
        # An earlier state is not taken on trust: another thread may only have seen a later one.
        if not (_includes(State.decode(seen), old) and self._move(old, seen, [])):
            self.poll()

    def since(self, moves: int) -> list[Written]:
        """What the listeners were told after `self.moves` was `moves`. Hold the lock."""
        count = self.moves - moves
        return list(islice(reversed(self._recent), count)) if count <= len(self._recent) else [None]

    def _move(self, old: State, stored: bytes | None, first_entries: Sequence[bytes | None]) -> bool:
        """False if another thread has moved meanwhile, and not as far."""
        new = State.decode(stored)
        written = self._written(old, new, first_entries)
        with self.lock:
            if self.state is not old:
                return _includes(self.state, new)
            self.state, self.moves = new, self.moves + 1
            self._recent.append(written)
            for listener in self.listeners:
                listener(written)
            self._stored = stored
        return True

    def _written(self, old: State, new: State, first_entries: Sequence[bytes | None]) -> Written:
        behind = new.position - old.position
        if not _includes(new, old) or behind > MOST_ENTRIES:
            return None
        rest = journal.entries(self._backend, old.position + len(first_entries), new.position)
        digest, size, nodes = old.digest, 0, list[int]()
        for entry in chain(first_entries[:behind], rest):
            if entry is None or (size := size + len(entry)) > MOST_BYTES:
                return None
            for write in journal.writes_of(entry):
                if not isinstance(write, Erasure):
                    nodes += map(node_key, ids_of(write))
                elif write.neighbours is None:
                    return None
                else:
                    nodes += [write.key, *write.neighbours]
            digest = journal.chained(digest, entry)
        # It differs if Redis lost writes that were seen here, and others have taken their positions.
        return np.array(nodes, np.uint64).view(np.int64) if digest == new.digest else None


def _includes(later: State, earlier: State) -> bool:
    return later.generation == earlier.generation and later.position >= earlier.position
