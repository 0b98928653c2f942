"""Reading the store's keys as of one generation, and drafting changes on top of that."""

from collections.abc import Iterable, Sequence
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from ringfence.errors import StoreError
from ringfence.store.backend import Backend
from ringfence.store.layout import NODE, Generation, State
from ringfence.store.lease import Lease
from ringfence.store.records import PRESENT


class TornReadError(StoreError):
    """Another commit came between two reads. The store catches this and reads again."""

    def __init__(self) -> None:
        super().__init__("The store changed while it was being read. Try again.")


class View(Protocol):
    generation: Generation

    @property
    def state(self) -> bytes | None:
        """As it was stored at the last read."""

    def get(self, keys: Sequence[bytes]) -> list[bytes | None]: ...


def read_records(view: View, nodes: NDArray[np.int64]) -> list[bytes]:
    """Each node's record, or nothing for one that is absent or erased."""
    stored = view.get(view.generation.keys(NODE, nodes.view(np.uint64)))
    return [record if record and record[0] == PRESENT else b"" for record in stored]


def present(records: list[bytes]) -> list[bytes]:
    """For the records of nodes that an earlier read found, or pointed to."""
    if not all(records):
        raise TornReadError
    return records


class Reader:
    """Every read also fetches the state, so a reply never comes from a generation that is being dropped."""

    def __init__(self, backend: Backend, generation: Generation) -> None:
        self.generation = generation
        self._backend = backend
        self.state: bytes | None = b""

    def get(self, keys: Sequence[bytes]) -> list[bytes | None]:
        values = self._backend.get(keys)
        state = values.pop()
        if state != self.state:
            current = State.decode(state)
            if self.generation.name not in (current.generation, current.building):
                raise TornReadError
            self.state = state
        return values


class Draft:
    """Changes that are not committed yet, and reads that see them."""

    def __init__(self, reader: Reader, lease: Lease | None = None) -> None:
        """A lease is kept up for as long as the draft is in use."""
        self.generation = reader.generation
        self._reader, self._heartbeat = reader, lease.heartbeat if lease else lambda: None
        self._stored: dict[bytes, bytes | None] = {}
        self._values: dict[bytes, bytes | None] = {}
        self._changed: set[bytes] = set()

    @property
    def state(self) -> bytes | None:
        return self._reader.state

    def get(self, keys: Sequence[bytes]) -> list[bytes | None]:
        """Unlike `prefetch`, this does not keep what it reads."""
        self._heartbeat()
        held = self._values
        wanted = [key for key in keys if key not in held]
        fetched = iter(self._reader.get(wanted) if wanted else ())
        return [held[key] if key in held else next(fetched) for key in keys]

    def prefetch(self, keys: Iterable[bytes]) -> None:
        self._heartbeat()
        if wanted := list(set(keys).difference(self._values)):
            found = dict(zip(wanted, self._reader.get(wanted), strict=True))
            self._stored |= found
            self._values |= found

    def __getitem__(self, key: bytes) -> bytes | None:
        if key not in self._values:
            self.prefetch([key])
        return self._values[key]

    def __setitem__(self, key: bytes, value: bytes | None) -> None:
        """A key that was never prefetched is taken to be new, so prefetch a key before you delete it."""
        self._heartbeat()
        self._values[key] = value
        self._changed.add(key)

    def changes(self) -> dict[bytes, bytes | None]:
        return {key: self._values[key] for key in self._changed if self._values[key] != self._stored.get(key)}
