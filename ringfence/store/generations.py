"""A generation's life in the store's state: begun, given up and dropped. The tombstones outlive it."""

import secrets
from collections.abc import Callable
from contextlib import AbstractContextManager

from msgspec.structs import replace

from ringfence.errors import StoreError
from ringfence.store import journal, layout
from ringfence.store.archive import Archive
from ringfence.store.backend import Changes, drop
from ringfence.store.layout import Generation, State
from ringfence.store.lease import Lease, alone
from ringfence.store.pages import KEYS, entries_of, walk
from ringfence.store.store import Store
from ringfence.store.views import Draft, Reader

_LEASE_SECONDS = 10
_ENTRIES_PER_BATCH = 4096
_TRIES = 10


def publish_lease(store: Store) -> AbstractContextManager[None]:
    busy = "Another publish is running on this store. Wait for it to end."
    return alone(store.backend, layout.PUBLISH_LEASE, _LEASE_SECONDS, busy)


def change_state(store: Store, change: Callable[[State, Lease], tuple[State, Changes]]) -> State:
    """Commit the state and keys that `change` gives. It holds the write lease, and may be called again."""
    for _ in range(_TRIES):
        with store.write_lease() as writers:
            stored, state = store.state()
            state, changes = change(state, writers)
            if store.backend.commit(stored, state.encode(), changes):
                return state
    raise StoreError("The store kept changing under the publish. Run it again.")


def begin(store: Store) -> State:
    """Name the next generation, as `building`. Whatever was being built before is given up."""

    def change(state: State, _: Lease) -> tuple[State, Changes]:
        stale = tuple(filter(None, (*state.stale, state.building)))
        return replace(state, building=_new_name(state), stale=stale), {}

    return change_state(store, change)


def give_up(store: Store, name: str) -> None:
    """Also when another publish took over and dropped the keys so far: more may have been written since."""

    def change(state: State, _: Lease) -> tuple[State, Changes]:
        if name == state.generation:
            return state, {}
        building = "" if state.building == name else state.building
        return replace(state, building=building, stale=tuple({*state.stale, name})), {}

    change_state(store, change)


def drop_unread(store: Store, archive: Archive) -> None:
    """Drop generations that nobody reads, and journal entries that the served snapshot holds."""
    _, state = store.state()
    for name in state.stale:
        drop(store.backend, layout.prefix_of(name))
        archive.remove(name)
    covered = store.describe(state).position if state.generation else 0
    for first in range(state.dropped + 1, covered + 1, _ENTRIES_PER_BATCH):
        positions = range(first, min(first + _ENTRIES_PER_BATCH, covered + 1))
        store.backend.put(dict.fromkeys(map(journal.entry_key, positions)))

    def change(now: State, _: Lease) -> tuple[State, Changes]:
        stale = tuple(name for name in now.stale if name not in state.stale)
        return replace(now, stale=stale, dropped=max(now.dropped, covered)), {}

    if state.stale or covered > state.dropped:
        change_state(store, change)


def erased_keys(store: Store, generation: Generation) -> list[int]:
    """Every tombstone, read under the write lease so that the list holds still."""
    with store.write_lease() as lease:
        draft = Draft(Reader(store.backend, generation), lease)
        pages = [page for _, page in walk(draft, KEYS, layout.ERASED)]
    return list(entries_of(KEYS, pages)["member"].tolist())


def _new_name(state: State) -> str:
    """Short, since every key holds it, and random, so that a flushed store does not use a name again."""
    while (name := secrets.token_urlsafe(3)[:3]) in (state.generation, state.building, *state.stale):
        continue
    return name
