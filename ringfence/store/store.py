"""The store as its users see it: reads from one generation, and writes that commit whole."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext, suppress
from typing import TYPE_CHECKING, Self, TypeVar

from msgspec.structs import replace

from ringfence.errors import NotPublishedError, StoreError
from ringfence.graph.schema import Needs
from ringfence.graph.writes import Erasure, Write
from ringfence.settings import Settings
from ringfence.store import journal, layout
from ringfence.store.backend import open_backend
from ringfence.store.editor import Editor, remember_erased
from ringfence.store.layout import Generation, State
from ringfence.store.lease import Lease
from ringfence.store.views import Draft, Reader, TornReadError

if TYPE_CHECKING:
    from ringfence.store.cache import RecordCache
    from ringfence.store.source import StoreSource

T = TypeVar("T")

_TRIES = 5
_TRIES_WITHOUT_LEASE = 2
_DAMAGED = "The store lacks keys that its graph points to. Run `ringfence export`, and publish the result."


class Store:
    """The online graph at `url`; by default, where `RINGFENCE_STORE` says. Safe to share between threads."""

    def __init__(self, url: str | None = None) -> None:
        url = url or Settings().store_url
        self.backend = open_backend(url)
        self.address = url.partition("://")[2].rpartition("@")[2].partition("?")[0]  # With no password.
        self._latest: Generation | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.backend.close()

    def state(self) -> tuple[bytes | None, State]:
        """The state as stored, which a commit must present, and decoded."""
        (stored,) = self.backend.get([])
        return stored, State.decode(stored)

    def generation(self) -> Generation:
        """The graph being served. Raises `NotPublishedError` if there is none."""
        for _ in range(_TRIES):
            with suppress(TornReadError):
                return self.describe(self.state()[1])
        raise StoreError(_DAMAGED)

    def describe(self, state: State) -> Generation:
        """The generation that `state` names. Raises `TornReadError` if it has been dropped since."""
        if not state.generation:
            raise NotPublishedError("The store holds no graph. Run `ringfence publish GRAPH`.")
        latest = self._latest
        if latest is None or latest.name != state.generation:
            stored, _ = self.backend.get([layout.description_key(state.generation)])
            if stored is None:
                raise TornReadError
            latest = self._latest = Generation.decode(stored)
        return latest

    def check(self, needs: Needs) -> None:
        """Raise `MismatchError` unless the published graph can serve a model with these needs."""
        self.generation().select(needs)
        if needs.snapshot:
            self.read(lambda source: source.snapshot_age(needs))

    def read(self, job: Callable[["StoreSource"], T], cache: "RecordCache | None" = None) -> T:
        """Call `job` with a source for one generation. It is called again if a commit got in its way."""
        from ringfence.store.source import StoreSource  # Imports torch, which publishing does without.

        for attempt in range(_TRIES):
            with self.write_lease() if attempt >= _TRIES_WITHOUT_LEASE else nullcontext() as lease:
                reader = Reader(
                    self.backend, self.generation() if attempt else self._latest or self.generation()
                )
                try:
                    return job(StoreSource(Draft(reader, lease) if lease else reader, cache))
                except TornReadError:
                    continue
        raise StoreError(_DAMAGED)

    def write(self, writes: Sequence[Write]) -> None:
        """Commit all the writes, or raise `InputError` or `ConflictError` and commit none."""

        def job(editor: Editor) -> None:
            editor.prefetch(writes)
            editor.check(writes)
            editor.apply(writes)

        self.edit(job)

    def edit(self, job: Callable[[Editor], T], *, commit: bool = True) -> T:
        """Call `job` with an editor, then commit what it applied as one journal entry.

        The commit holds only if no other came since the first read; otherwise `job` is called again.
        """
        if commit:
            self.backend.check(durable=True)
        for attempt in range(_TRIES):
            with self.write_lease() if commit or attempt >= _TRIES_WITHOUT_LEASE else nullcontext() as lease:
                stored, state = self.state()
                reader = Reader(self.backend, self.describe(state))
                editor = Editor(Draft(reader, lease), state.clock)
                try:
                    result = job(editor)
                    if not commit or self._commit(stored, state, editor):
                        return result
                except TornReadError:
                    continue
        raise StoreError(f"The write could not be committed. Send it again. If this lasts: {_DAMAGED}")

    def write_lease(self) -> Lease:
        busy = StoreError("Other writes are holding the store. Try again.")
        return Lease(self.backend, layout.WRITE_LEASE, seconds=2, patience=10, busy=busy)

    def _commit(self, stored: bytes | None, state: State, editor: Editor) -> bool:
        editor.flush()
        if editor.journal:
            entry = journal.new_entry(editor.journal)
            digest = journal.chained(state.digest, entry)
            state = replace(state, position=state.position + 1, digest=digest, clock=editor.clock)
            editor.draft[journal.entry_key(state.position)] = entry
            remember_erased(
                editor.draft, [write.key for write in editor.journal if isinstance(write, Erasure)]
            )
        return self.backend.commit(stored, state.encode(), editor.draft.changes())
