"""The few byte-level operations that a store is built on."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Protocol

from ringfence.errors import InputError

STATE = b"rf:state"
PAGE = 2_000  # Keys in a page of `scan`.
TIMEOUT = 5.0  # Seconds, for every call to a back end.

Changes = Mapping[bytes, bytes | None]  # None deletes the key.


class Backend(Protocol):
    """Safe to share between threads. Every method raises `StoreError` when the back end fails."""

    def get(self, keys: Sequence[bytes]) -> list[bytes | None]:
        """The value of each key, and then that of STATE, which is read no earlier than the others."""

    def put(self, changes: Changes) -> None:
        """Make changes that nobody reads yet, or any more. They need not be atomic."""

    def commit(self, expected: bytes | None, state: bytes, changes: Changes) -> bool:
        """If STATE is `expected`, make all the changes durably and set it to `state`. Otherwise make none."""

    def lease(self, key: bytes, holder: bytes, seconds: float) -> bool:
        """Take or extend a lease, unless another holds it. Zero seconds gives it up."""

    def scan(self, prefix: bytes) -> Iterator[list[bytes]]:
        """Pages of the keys that start with `prefix`, which holds no glob character. Some may come twice."""

    def check(self, *, durable: bool) -> None:
        """Raise `StoreError` if keys may be evicted or, when `durable`, lost in a restart."""

    def fullness(self) -> float:
        """The share of its memory limit that the fullest server uses, or 0 if there is no limit."""

    def close(self) -> None: ...


def drop(backend: Backend, prefix: bytes) -> None:
    """Delete every key that starts with `prefix`, a page at a time, so that live writes get their turn."""
    for keys in backend.scan(prefix):
        backend.put(dict.fromkeys(keys))


def open_backend(url: str) -> Backend:
    scheme = url.partition("://")[0]
    if scheme == "sqlite":
        from ringfence.store.sqlite import SqliteBackend

        return SqliteBackend(url.removeprefix("sqlite:///"))
    if scheme in ("redis", "rediss"):
        from ringfence.store.redis import RedisBackend

        return RedisBackend(url)
    if scheme in ("redis+cluster", "rediss+cluster"):
        from ringfence.store.cluster import ClusterBackend

        return ClusterBackend(url.replace("+cluster", "", 1))
    # The address is not echoed: it may hold a password.
    raise InputError("RINGFENCE_STORE must start with redis://, rediss://, redis+cluster:// or sqlite:///.")
