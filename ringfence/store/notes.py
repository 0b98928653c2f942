"""Small documents that replicas and the retrainer share. They belong to no generation and to no journal."""

from collections.abc import Callable, Sequence
from typing import Generic, TypeVar

import msgspec

from ringfence.errors import StoreError
from ringfence.store.backend import Backend
from ringfence.store.lease import Lease

T = TypeVar("T")

_PREFIX = b"rf:note:1:"  # The number is the format's. Another release's notes are ignored, not misread.


class Notes(Generic[T]):
    """Documents of one type, by name. Callers use a fixed set of names, since nothing here expires."""

    def __init__(self, backend: Backend, kind: type[T]) -> None:
        self._backend, self._decoder = backend, msgspec.msgpack.Decoder(kind)

    def read(self, names: Sequence[str]) -> list[T | None]:
        *stored, _ = self._backend.get([_PREFIX + name.encode() for name in names])
        return [None if each is None else self._decoder.decode(each) for each in stored]

    def update(self, name: str, change: Callable[[T | None], T]) -> None:
        """Writers take turns, so that none undoes another's change."""
        key, busy = _PREFIX + name.encode(), StoreError(f"Others are holding the note {name!r}.")
        with Lease(self._backend, key + b":lease", seconds=2, patience=5, busy=busy):
            self._backend.put({key: msgspec.msgpack.encode(change(*self.read([name])))})
