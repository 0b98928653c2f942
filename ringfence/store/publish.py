"""Loading a graph into the store beside the one being served, and switching to it."""

import secrets
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Literal

from msgspec.structs import replace

from ringfence.errors import ConflictError, InputError, MismatchError, NotPublishedError, StoreError
from ringfence.graph.folder import MANIFEST, Graph
from ringfence.graph.schema import ALWAYS, Needs
from ringfence.graph.writes import Erasure, Write, check_fits
from ringfence.settings import Settings
from ringfence.store import journal, layout, loading, snapshots
from ringfence.store.archive import Archive, find
from ringfence.store.editor import Editor, remember_erased
from ringfence.store.layout import Generation, State
from ringfence.store.lease import Lease
from ringfence.store.pages import KEYS, entries_of, walk
from ringfence.store.store import Store
from ringfence.store.views import Draft, Reader, TornReadError

_LEASE_SECONDS = 10
_WRITES_PER_BATCH = 4096
_TRIES = 10
_SUPERSEDE = (
    "Publish that folder or a later export. If this one is a newer import that should replace it, "
    "pass --supersede: writes since the last export are kept."
)
_DISCARD = "Publish a graph from `ringfence export`, or pass --discard-writes to drop the live writes."


def publish(
    graph: Graph,
    store: Store,
    *,
    retain: int | Literal["all"] | None = None,
    supersede: bool = False,
    discard_writes: bool = False,
    home: Path | None = None,
    replaces: str | None = None,
) -> Generation:
    """Serve `graph`, with the live writes that it lacks applied on top. Safe to kill at any point.

    `retain` is how far behind the newest transaction, in microseconds, one can still be scored; by default
    it stays as it was. `supersede` takes a graph that lacks the writes of earlier exports, and
    `discard_writes` drops the journal's too; erasures always stand. A snapshot of the graph is kept in
    `home` (by default RINGFENCE_HOME), for `export`. With `replaces`, only that generation gives way.
    """
    if isinstance(retain, int) and graph.schema.kind != "transactions":
        raise InputError("--retain is for transactions; other graphs need their whole history to be scored.")
    store.backend.check(durable=False)
    archive = Archive(home or Settings().home, store.address)
    with _publish_lease(store):
        state = _update(store, lambda state: _start(state, _new_name(state)))
        name = state.building
        try:
            previous = store.describe(state) if state.generation else None
            if replaces not in (None, state.generation):
                raise ConflictError("Another graph was published meanwhile. Run it again.")
            orphans = [] if previous else archive.held()
            position, lacking = _standing(graph, store, state, previous, orphans, discard_writes)
            if lacking and not (supersede or discard_writes):
                raise ConflictError(f"{graph.path} lacks live writes that {lacking[0]} holds. {_SUPERSEDE}")
            for path in filter(Path.exists, lacking):
                archive.set_aside(Graph(path))
            if retain is None and previous and graph.schema.kind == "transactions":
                retain = previous.retain
            span = retain if isinstance(retain, int) else None
            generation = Generation(
                name=name,
                schema=graph.schema,
                graph_id=graph.id,
                nodes=len(graph),
                snapshot=str(archive.path(name)),
                position=position,
                mark=graph.journal,
                retain=span,
                since=ALWAYS if span is None else max(graph.newest_time - span, ALWAYS),
            )
            _tidy(store, archive)
            _Builder(store, generation, archive.add(graph, name)).build(orphans)
        except (Exception, KeyboardInterrupt):
            # Half a graph may be what fills the store. If that is down, the next publish clears up.
            with suppress(StoreError):
                _update(store, lambda now: _give_up(now, name))
                _tidy(store, archive)
            raise
        for orphan in orphans:
            if orphan.journal not in (None, graph.journal):
                archive.set_aside(orphan)
            shutil.rmtree(orphan.path, ignore_errors=True)
        _tidy(store, archive)
    return generation


@contextmanager
def crowning(store: Store, needs: Needs) -> Iterator[None]:
    """Wraps a change of champion. Raises `MismatchError` if a published graph cannot serve these needs.

    A snapshot model's scores are computed first, and every publish computes them again until the next change.
    """
    snapshot = needs.snapshot
    with _publish_lease(store) if snapshot else nullcontext():
        with suppress(NotPublishedError):
            generation = store.generation()
            generation.select(needs)
            if snapshot:
                snapshots.take(store.backend, generation, snapshot, erased_keys(store, generation))
        yield
        store.backend.put({snapshots.CHAMPION: snapshot.encoded if snapshot else None})


def _publish_lease(store: Store) -> AbstractContextManager[None]:
    busy = ConflictError("Another publish is running on this store. Wait for it to end.")
    seconds = _LEASE_SECONDS
    return Lease(store.backend, layout.PUBLISH_LEASE, seconds=seconds, patience=seconds + 1, busy=busy).kept()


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


def _start(state: State, name: str) -> State:
    """Whatever was being built before is given up."""
    return replace(state, building=name, stale=tuple(filter(None, (*state.stale, state.building))))


def _give_up(state: State, name: str) -> State:
    """Also when another publish took over and dropped the keys so far: more may have been written since."""
    if name == state.generation:
        return state
    building = "" if state.building == name else state.building
    return replace(state, building=building, stale=tuple({*state.stale, name}))


def _update(store: Store, change: Callable[[State], State]) -> State:
    for _ in range(_TRIES):
        with store.write_lease():
            stored, state = store.state()
            state = change(state)
            if store.backend.commit(stored, state.encode(), {}):
                return state
    raise StoreError("The store kept changing under the publish. Run it again.")


def _standing(
    graph: Graph, store: Store, state: State, previous: Generation | None, orphans: list[Graph], discard: bool
) -> tuple[int, list[Path]]:
    """The journal position to replay from, and the snapshots that hold live writes which `graph` lacks."""
    mark = graph.journal
    if previous is None:
        return 0, [orphan.path for orphan in orphans if _may_be_ahead(orphan, graph)]
    exported = (
        mark and mark.position > previous.position and mark == journal.mark_at(store.backend, mark.position)
    )
    lacking = [] if exported or previous.mark in (None, mark) else [find(previous.snapshot)]
    if discard:
        return state.position, lacking
    if mark and exported:
        return mark.position, lacking
    old, new = previous.schema, graph.schema
    if state.position > previous.position and old.kind == "transfers" and old.amounts != new.amounts:
        raise ConflictError(
            f"{graph.path} has other amounts, so live transfers could count twice. {_DISCARD}"
        )
    return previous.position, lacking


def _may_be_ahead(orphan: Graph, graph: Graph) -> bool:
    """With the journal gone, an export covers another only if both its position and date are later."""
    if orphan.journal is None or orphan.journal == graph.journal:
        return False
    older, newer = ((each.path / MANIFEST).stat().st_mtime for each in (orphan, graph))
    return graph.journal is None or graph.journal.position <= orphan.journal.position or newer <= older


def _tidy(store: Store, archive: Archive) -> None:
    """Drop generations that nobody reads, and journal entries that the served snapshot holds."""
    _, state = store.state()
    for name in state.stale:
        store.backend.drop(layout.prefix_of(name))
        archive.remove(name)
    covered = store.describe(state).position if state.generation else 0
    for first in range(state.dropped + 1, covered + 1, _WRITES_PER_BATCH):
        positions = range(first, min(first + _WRITES_PER_BATCH, covered + 1))
        store.backend.put(dict.fromkeys(map(journal.entry_key, positions)))
    if state.stale or covered > state.dropped:
        done = set(state.stale)
        _update(
            store,
            lambda now: replace(
                now, stale=tuple(n for n in now.stale if n not in done), dropped=max(now.dropped, covered)
            ),
        )


class _Builder:
    """Fills a generation that nobody reads yet, then switches to it."""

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
            if champion := snapshots.champion(backend):
                # As with any model, a graph that does not fit may be published, and the service then says so.
                with suppress(MismatchError):
                    snapshots.take(backend, generation, champion, erased)
            # Writers wait only for the last stretch of the journal.
            for _ in range(_TRIES):
                if self._catch_up(self._store.state()[1]) <= _WRITES_PER_BATCH:
                    break
            self._switch(tombstones)
        except TornReadError:
            raise ConflictError(
                "Another publish took over, or the store was emptied. Run it again."
            ) from None

    def _switch(self, erased: Sequence[int]) -> None:
        for _ in range(_TRIES):
            with self._store.write_lease() as writers:
                stored, state = self._store.state()
                if state.building != self._generation.name:
                    raise TornReadError
                self._catch_up(state, writers)
                draft = Draft(self._reader, writers)
                remember_erased(draft, erased)
                stale = tuple(filter(None, (*state.stale, state.generation)))
                state = replace(state, generation=state.building, building="", stale=stale, clock=self._clock)
                if self._store.backend.commit(stored, state.encode(), draft.changes()):
                    return
        raise StoreError("The store kept changing under the publish. Run it again.")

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
                raise ConflictError(f"A live write does not fit the new graph. {error} {_DISCARD}") from error
            editor = Editor(Draft(self._reader, writers), self._clock)
            editor.prefetch(batch)
            editor.apply(batch)
            editor.flush()
            self._store.backend.put(editor.draft.changes())
            self._clock = editor.clock
