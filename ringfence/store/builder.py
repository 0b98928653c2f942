"""Filling a generation that nobody reads yet, replaying the journal over it, and switching to it."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from msgspec.structs import replace

from ringfence.errors import ConflictError, InputError, MismatchError
from ringfence.graph.folder import Graph
from ringfence.graph.writes import Erasure, Write, check_fits
from ringfence.store import journal, layout, loading, precomputed
from ringfence.store.backend import Changes
from ringfence.store.editor import Editor, remember_erased
from ringfence.store.generations import change_state, erased_keys
from ringfence.store.layout import Generation, State
from ringfence.store.lease import Lease
from ringfence.store.standing import DISCARD
from ringfence.store.store import Store
from ringfence.store.views import Draft, Reader, TornReadError

_WRITES_PER_BATCH = 4096
_CATCH_UPS = 10


class Builder:
    def __init__(self, store: Store, generation: Generation, graph: Graph) -> None:
        self._store, self._generation, self._graph = store, generation, graph
        self._reader = Reader(store.backend, generation)
        self._clock, self._position = graph.newest_time, generation.position

    def build(self, orphans: Sequence[Graph]) -> None:
        """`orphans` are the snapshots of a store that was emptied, whose tombstones still stand."""
        backend, generation = self._store.backend, self._generation
        backend.put({layout.description_key(generation.name): generation.encode()})
        for batch in loading.batches(self._graph, generation):
            backend.put(batch)
        carried = journal.decode_writes(self._graph.carried)
        inherited = (write for orphan in orphans for write in journal.decode_writes(orphan.carried))
        tombstones = [write.key for write in (*carried, *inherited) if isinstance(write, Erasure)]
        try:
            erased = sorted({*erased_keys(self._store, generation), *tombstones})
            self._apply([*map(Erasure, erased), *carried])
            if champion := precomputed.champion(backend):
                # As with any model, a graph that does not fit may be published, and the service then says so.
                with suppress(MismatchError):
                    precomputed.write(backend, generation, champion, erased)
            # Writers wait only for the last stretch of the journal.
            for _ in range(_CATCH_UPS):
                if self._catch_up(self._store.state()[1]) <= _WRITES_PER_BATCH:
                    break
            change_state(self._store, partial(self._switch, tombstones))
        except TornReadError:
            raise ConflictError(
                "Another publish took over, or the store was emptied. Run it again."
            ) from None

    def _switch(self, erased: Sequence[int], state: State, writers: Lease) -> tuple[State, Changes]:
        if state.building != self._generation.name:
            raise TornReadError
        self._catch_up(state, writers)
        draft = Draft(self._reader, writers)
        remember_erased(draft, erased)
        stale = tuple(filter(None, (*state.stale, state.generation)))
        switched = replace(state, generation=state.building, building="", stale=stale, clock=self._clock)
        return switched, draft.changes()

    def _catch_up(self, state: State, writers: Lease | None = None) -> int:
        count = 0
        for writes in journal.read_writes(self._store.backend, self._position, state.position):
            self._apply(writes, writers)
            count += len(writes)
        self._position = state.position
        return count

    def _apply(self, writes: Sequence[Write], writers: Lease | None = None) -> None:
        for at in range(0, len(writes), _WRITES_PER_BATCH):
            batch = writes[at : at + _WRITES_PER_BATCH]
            try:
                for write in batch:
                    check_fits(write, self._generation.schema)
            except InputError as error:
                raise ConflictError(f"A live write does not fit the new graph. {error} {DISCARD}") from error
            editor = Editor(Draft(self._reader, writers), self._clock)
            editor.prefetch(batch)
            editor.apply(batch)
            editor.flush()
            self._store.backend.put(editor.draft.changes())
            self._clock = editor.clock
