"""Taking turns. A lease only spares wasted work: a commit is safe even if its lease has run out."""

import random
import secrets
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from types import TracebackType
from typing import Self

from ringfence.errors import ConflictError, RingfenceError, StoreError
from ringfence.store.backend import Backend

_POLL = 0.002


class Lease:
    """Lasts `seconds` unless renewed, so a killed holder delays the others no longer than that."""

    def __init__(
        self, backend: Backend, key: bytes, *, seconds: float, patience: float, busy: RingfenceError
    ) -> None:
        self._backend, self._key, self._holder = backend, key, secrets.token_bytes(8)
        self._seconds, self._patience, self._busy = seconds, patience, busy
        self._renew_at = 0.0

    def __enter__(self) -> Self:
        started = time.monotonic()
        while not self._take():
            waited = time.monotonic() - started
            if waited > self._patience:
                raise self._busy
            time.sleep(random.uniform(0, _POLL + waited / 100))
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        if isinstance(error, StoreError) and error.__cause__:
            return  # The back end failed; a second timeout would only delay the reply.
        with suppress(StoreError):
            self._backend.lease(self._key, self._holder, 0)

    def heartbeat(self) -> None:
        """Cheap enough to call at every step of a long job."""
        if time.monotonic() >= self._renew_at:
            self._take()

    def _take(self) -> bool:
        self._renew_at = time.monotonic() + self._seconds / 4
        return self._backend.lease(self._key, self._holder, self._seconds)


@contextmanager
def alone(backend: Backend, key: bytes, seconds: float, busy: str) -> Iterator[None]:
    """Hold a lease, renewed from a thread, through a job whose steps may each outlast it.

    It waits just long enough for a killed holder's to run out, and then raises `ConflictError(busy)`.
    """
    lease = Lease(backend, key, seconds=seconds, patience=seconds + 1, busy=ConflictError(busy))
    ended = threading.Event()

    def renew() -> None:
        while not ended.wait(seconds / 8):
            with suppress(StoreError):
                lease.heartbeat()

    with lease:
        renewer = threading.Thread(target=renew, name="lease", daemon=True)
        renewer.start()
        try:
            yield
        finally:
            ended.set()
            renewer.join()
