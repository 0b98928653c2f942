"""Fills the cache of records in the background, once for each published graph."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from time import monotonic

from ringfence.errors import NotPublishedError
from ringfence.store.cache import RecordCache
from ringfence.store.store import Store
from ringfence.store.views import TornReadError
from service.periodic import periodically

SECONDS = 0.5  # Between looks for a new graph.
REST = 0.5  # After each page, as a share of the time that it took. Requests and other workers come first.


@contextmanager
def filling(store: Store, cache: RecordCache, count: Callable[[], None]) -> Iterator[None]:
    filled, closed = "", threading.Event()

    def fill() -> None:
        nonlocal filled
        with suppress(NotPublishedError, TornReadError):
            if not closed.is_set() and (generation := store.generation()).name != filled:
                started = monotonic()
                for _ in cache.fill(generation):
                    if closed.wait(REST * (monotonic() - started)):
                        return
                    started = monotonic()
                filled = generation.name
                count()

    with periodically("filling of the cache", SECONDS, fill):
        try:
            yield
        finally:
            closed.set()
