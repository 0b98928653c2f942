"""Fills the cache of records in the background, and keeps it up with the journal while no score does."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from time import monotonic

from ringfence.errors import NotPublishedError
from ringfence.store.cache import RecordCache
from ringfence.store.store import Store
from ringfence.store.views import TornReadError
from service.periodic import periodically

SECONDS = 0.5  # Between looks at the store.
REFILL_SECONDS = 60.0  # At least, between two fills from one graph: a backfill may empty the cache often.
REST = 0.5  # After each page, as a share of the time that it took. Requests and other workers come first.


class Filler:
    def __init__(self, store: Store, cache: RecordCache, count: Callable[[], None]) -> None:
        self._store, self._cache, self._count = store, cache, count
        self._generation, self._emptied, self._refill_at = "", 0, 0.0
        self._closed = threading.Event()

    @contextmanager
    def running(self) -> Iterator[None]:
        with periodically("filling of the cache", SECONDS, self.look):
            try:
                yield
            finally:
                self._closed.set()

    def look(self) -> None:
        with suppress(NotPublishedError, TornReadError):
            if self._closed.is_set() or not self._cache.suits(generation := self._store.generation()):
                return
            self._cache.follower.poll()
            emptied = self._cache.emptied
            if generation.name != self._generation or (
                emptied > self._emptied and monotonic() > self._refill_at
            ):
                started = monotonic()
                for _ in self._cache.fill(generation):
                    if self._closed.wait(REST * (monotonic() - started)):
                        return
                    started = monotonic()
                self._generation, self._emptied = generation.name, emptied
                self._refill_at = monotonic() + REFILL_SECONDS
                self._count()
