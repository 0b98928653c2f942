"""Neighbours' records, kept in a worker's memory until they are written to or crowded out."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from ringfence.store import layout
from ringfence.store.backend import Backend
from ringfence.store.following import JournalFollower, Written
from ringfence.store.layout import Generation
from ringfence.store.records import HEAD, Rows, rows_of
from ringfence.store.ring import Ring
from ringfence.store.views import Reader, View, present, read_records

Nodes = NDArray[np.int64]

ROOM_TO_GROW = 50_000  # Nodes, beyond those published.


class RecordCache:
    """Takes at most `limit` bytes. Safe to share between threads."""

    def __init__(self, backend: Backend, limit: int) -> None:
        self._backend, self._limit, self.follower = backend, limit, JournalFollower(backend)
        self._ring, self._generation = Ring(1, 1, 0), ""
        self.emptied = 0  # How many times.
        self.follower.listeners.append(self._forget)

    @staticmethod
    def suits(generation: Generation) -> bool:
        """Scoring a transaction mostly reads lists, and at the newest end."""
        return generation.schema.kind != "transactions"

    def rows(self, view: View, nodes: Nodes, width: int) -> Rows:
        """The start of each node's record, with every write in it that the view's last read could see."""
        self.follower.advance(view.state)
        with self.follower.lock:
            rows, missing = self._ring_for(view.generation).get(nodes, width)
        if len(missing):
            wanted, places = np.unique(nodes[missing], return_inverse=True)
            rows[missing] = rows_of(present(self._fetch(view, wanted)), width)[places]
        return rows

    def fill(self, generation: Generation) -> Iterator[None]:
        """Read a whole graph ahead of need, a page at each step, unless or until it does not fit.

        Poll the follower first.
        """
        if generation.nodes * generation.records.width(0) > self._limit:
            return
        view, prefix = Reader(self._backend, generation), generation.key(layout.NODE, 0)[:-8]
        for keys in self._backend.scan(prefix):
            parts = np.frombuffer(b"".join(keys), [("prefix", f"V{len(prefix)}"), ("node", "<i8")])
            nodes = parts["node"].copy()
            with self.follower.lock:
                _, missing = self._ring_for(generation).get(nodes, 1)
            self._fetch(view, nodes[missing])
            if self._ring.full:
                return
            yield

    def _fetch(self, view: View, nodes: Nodes) -> list[bytes]:
        moves, records = self.follower.moves, read_records(view, nodes)
        self.follower.advance(view.state)
        with self.follower.lock:
            # A write that came during the read may or may not be in it, so its nodes are not kept.
            meanwhile = self.follower.since(moves)
            if all(written is not None for written in meanwhile):
                found = np.fromiter(map(bool, records), np.bool_, len(records))
                self._ring_for(view.generation).put(nodes[found], list(filter(None, records)))
                for written in meanwhile:
                    self._forget(written)
        return records

    def _forget(self, written: Written) -> None:
        if written is None:
            self._ring.clear()
            self.emptied += 1
        else:
            self._ring.remove(written)

    def _ring_for(self, generation: Generation) -> Ring:
        """A reader of a generation that has just been replaced gets an empty one of its own."""
        if generation.name != self.follower.state.generation:
            return Ring(1, generation.records.width(HEAD), 0)
        if generation.name != self._generation:
            room = generation.nodes + ROOM_TO_GROW, generation.records.width(HEAD)
            self._ring, self._generation = Ring(*room, self._limit), generation.name
        return self._ring
