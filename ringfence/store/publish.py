"""Loading a graph into the store beside the one being served, and switching to it."""

import os
import secrets
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Literal

from msgspec.structs import replace
from xxhash import xxh3_64_hexdigest

from ringfence.errors import ConflictError, InputError, MismatchError, NotPublishedError, StoreError
from ringfence.graph.build import replacing
from ringfence.graph.folder import MANIFEST, Graph
from ringfence.graph.schema import ALWAYS, Needs
from ringfence.graph.writes import Erasure, Write, check_fits
from ringfence.settings import Settings
from ringfence.store import journal, layout, loading, snapshots
from ringfence.store.editor import Editor, remember_erased
from ringfence.store.layout import Generation, State
from ringfence.store.lease import Lease
from ringfence.store.pages import KEYS, entries_of, walk
from ringfence.store.store import Store
from ringfence.store.views import Draft, Reader, TornReadError

_LEASE_SECONDS = 10
_WRITES_PER_BATCH = 4096
_TRIES = 10
_DISCARD = "Publish a graph from `ringfence export`, or pass --discard-writes to drop the live writes."


def publish(
    graph: Graph,
    store: Store,
    *,
    retain: int | Literal["all"] | None = None,
    discard_writes: bool = False,
    home: Path | None = None,
) -> Generation:
    """Serve `graph`, with the live writes that it lacks applied on top. Safe to kill at any point.

    `retain` is how far behind the newest transaction, in microseconds, one can still be scored; by default
    it stays as it was. `discard_writes` drops all live writes but erasures. A snapshot of the graph is kept
    in `home` (by default RINGFENCE_HOME), for `export`.
    """
    if isinstance(retain, int) and graph.schema.kind != "transactions":
        raise InputError("--retain is for transactions; other graphs need their whole history to be scored.")
    store.backend.check(durable=False)
    with _publish_lease(store) as lease:
        state = _update(store, lambda state: _start(state, _new_name(state)))
        previous = store.describe(state) if state.generation else None
        position = state.position if discard_writes else _position_of(graph, store, state, previous)
        if retain is None and previous and graph.schema.kind == "transactions":
            retain = previous.retain
        span = retain if isinstance(retain, int) else None
        clock = graph.newest_time
        generation = Generation(
            name=state.building,
            schema=graph.schema,
            graph_id=graph.id,
            nodes=len(graph),
            snapshot=str(_snapshot_path(home or Settings().home, state.building)),
            position=position,
            mark=graph.journal,
            retain=span,
            since=ALWAYS if span is None else max(clock - span, ALWAYS),
        )
        try:
            _tidy(store, generation)
            _Builder(store, generation, lease, clock).build(_snapshot(graph, Path(generation.snapshot)))
        except (ConflictError, InputError, KeyboardInterrupt):
            _update(store, lambda state: _start(state, "") if state.building == generation.name else state)
            _tidy(store, generation)
            raise
        _tidy(store, generation)
    return generation


@contextmanager
def crowning(store: Store, needs: Needs) -> Iterator[None]:
    """Wraps a change of champion. Raises `MismatchError` if a published graph cannot serve these needs.

    A snapshot model's scores are computed first, and every publish computes them again until the next change.
    """
    snapshot = needs.snapshot
    with _publish_lease(store) if snapshot else nullcontext() as lease:
        with suppress(NotPublishedError):
            generation = store.generation()
            generation.select(needs)
            if snapshot and lease:
                snapshots.take(store.backend, generation, snapshot, erased_keys(store, generation), lease)
        yield
        store.backend.put({snapshots.CHAMPION: snapshot.encoded if snapshot else None})


def _publish_lease(store: Store) -> Lease:
    busy = ConflictError("Another publish is running on this store. Wait for it to end.")
    return Lease(
        store.backend, layout.PUBLISH_LEASE, seconds=_LEASE_SECONDS, patience=_LEASE_SECONDS + 1, busy=busy
    )


def erased_keys(store: Store, generation: Generation) -> list[int]:
    """Every tombstone, read under the write lease so that the list holds still."""
    with store.write_lease() as lease:
        draft = Draft(Reader(store.backend, generation), lease.heartbeat)
        pages = [page for _, page in walk(draft, KEYS, layout.ERASED)]
    return list(entries_of(KEYS, pages)["member"].tolist())


def _new_name(state: State) -> str:
    """Short, since every key holds it, and random, so that a flushed store does not use a name again."""
    while (name := secrets.token_urlsafe(3)) in (state.generation, state.building, *state.stale):
        continue
    return name


def _start(state: State, name: str) -> State:
    """Whatever was being built before is given up."""
    return replace(state, building=name, stale=tuple(filter(None, (*state.stale, state.building))))


def _update(store: Store, change: Callable[[State], State]) -> State:
    for _ in range(_TRIES):
        with store.write_lease():
            stored, state = store.state()
            state = change(state)
            if store.backend.commit(stored, state.encode(), {}):
                return state
    raise StoreError("The store kept changing under the publish. Run it again.")


def _position_of(graph: Graph, store: Store, state: State, previous: Generation | None) -> int:
    """The journal position up to which `graph` holds the live writes. Refuses one that would lose any."""
    if previous is None:
        return 0
    mark = graph.journal
    if mark and mark.position > previous.position and mark == journal.mark_at(store.backend, mark.position):
        return mark.position
    if previous.mark not in (None, mark):
        raise ConflictError(f"{graph.path} lacks live writes that the published graph holds. {_DISCARD}")
    old, new = previous.schema, graph.schema
    if state.position > previous.position and old.kind == "transfers" and old.amounts != new.amounts:
        raise ConflictError(
            f"{graph.path} has other amounts, so live transfers could count twice. {_DISCARD}"
        )
    return previous.position


def _snapshot_path(home: Path, name: str) -> Path:
    # Hashed, because names differ by case and some file systems do not.
    return home.resolve() / "snapshots" / xxh3_64_hexdigest(name.encode())


def _snapshot(graph: Graph, path: Path) -> Graph:
    """A verified copy that outlives the user's folder. Files are never changed in place, so links will do."""
    graph.verify()
    with replacing(path) as folder:
        for name in (MANIFEST, *graph.files):
            try:
                os.link(graph.path / name, folder / name)
            except OSError:
                shutil.copyfile(graph.path / name, folder / name)
    snapshot = Graph(path)
    if snapshot.id != graph.id:
        raise ConflictError(f"{graph.path} was replaced during the publish. Run it again.")
    snapshot.verify()
    return snapshot


def _tidy(store: Store, ours: Generation) -> None:
    """Drop generations that nobody reads, and journal entries that the served snapshot holds."""
    _, state = store.state()
    for name in state.stale:
        store.backend.drop(layout.prefix_of(name))
        shutil.rmtree(_snapshot_path(Path(ours.snapshot).parents[1], name), ignore_errors=True)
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

    def __init__(self, store: Store, generation: Generation, lease: Lease, clock: int) -> None:
        self._store, self._generation, self._lease = store, generation, lease
        self._reader = Reader(store.backend, generation)
        self._clock, self._position = clock, generation.position

    def build(self, graph: Graph) -> None:
        backend, generation = self._store.backend, self._generation
        backend.put({layout.description_key(generation.name): generation.encode()})
        for batch in loading.batches(graph, generation):
            self._lease.heartbeat()
            backend.put(batch)
        carried = journal.decode_writes(graph.carried)
        try:
            erased = erased_keys(self._store, generation)
            self._apply([*map(Erasure, erased), *carried])
            if champion := snapshots.champion(backend):
                # As with any model, a graph that does not fit may be published, and the service then says so.
                with suppress(MismatchError):
                    snapshots.take(backend, generation, champion, erased, self._lease)
            # Writers wait only for the last stretch of the journal.
            for _ in range(_TRIES):
                if self._catch_up(self._store.state()[1]) <= _WRITES_PER_BATCH:
                    break
            self._switch([write.key for write in carried if isinstance(write, Erasure)])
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
                draft = Draft(self._reader, writers.heartbeat)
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
            self._lease.heartbeat()
            editor = Editor(Draft(self._reader, (writers or self._lease).heartbeat), self._clock)
            editor.prefetch(batch)
            editor.apply(batch)
            editor.flush()
            self._store.backend.put(editor.draft.changes())
            self._clock = editor.clock
