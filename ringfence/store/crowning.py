"""The store's part in a change of champion."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress

from ringfence.errors import NotPublishedError
from ringfence.graph.schema import Needs
from ringfence.store import precomputed
from ringfence.store.generations import erased_keys, publish_lease
from ringfence.store.store import Store


@contextmanager
def crowning(store: Store, needs: Needs) -> Iterator[None]:
    """Wraps a change of champion. Raises `MismatchError` if a published graph cannot serve these needs.

    A snapshot model's scores are computed first, and every publish computes them again until the next change.
    """
    model = needs.snapshot
    with publish_lease(store) if model else nullcontext():
        with suppress(NotPublishedError):
            generation = store.generation()
            generation.select(needs)
            if model:
                precomputed.write(store.backend, generation, model, erased_keys(store, generation))
        yield
        store.backend.put({precomputed.CHAMPION: model.encoded if model else None})
