"""Batches across requests with no delay: each batch is whatever arrived while the last one ran."""

import asyncio
import threading
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from queue import SimpleQueue
from time import monotonic
from typing import Generic, TypeVar

from ringfence.errors import RingfenceError, StoreError

T = TypeVar("T")
R = TypeVar("R")

DEADLINE_SECONDS = 20.0
_SWEEP_SECONDS = 0.25


class OverloadedError(RingfenceError):
    """The request was not started or not finished in time, and can be sent again."""


@dataclass(frozen=True, kw_only=True)
class Limits:
    """Sizes count ids or rows. A request that is larger than either is still taken, alone."""

    batch: int
    waiting: int
    wait_seconds: float = 10.0  # Until a request is started.
    deadline_seconds: float = DEADLINE_SECONDS  # Until it is answered.


@dataclass(slots=True)
class _Job(Generic[T, R]):
    item: T
    size: int
    arrived: float
    outcome: asyncio.Future[R]


class Batcher(Generic[T, R]):
    """A bounded queue, and a thread that gives it to `run` a batch at a time.

    `run` returns a result or an exception for each item. It must be safe to repeat: when a batch raises, its
    items are run one by one, so that only the one at fault fails. All methods belong to one event loop.
    """

    def __init__(self, name: str, run: Callable[[list[T]], Sequence[R | Exception]], limits: Limits) -> None:
        self._run, self._limits = run, limits
        self._loop = asyncio.get_running_loop()
        self._waiting: deque[_Job[T, R]] = deque()
        self._waiting_size = 0
        self._running: list[_Job[T, R]] = []
        self._busy = False
        self._sweeper = self._loop.call_later(_SWEEP_SECONDS, self._sweep)
        self._handover: SimpleQueue[list[_Job[T, R]] | None] = SimpleQueue()
        self._thread = threading.Thread(target=self._work, name=name, daemon=True)
        self._thread.start()

    def submit(self, item: T, size: int = 1) -> asyncio.Future[R]:
        size = size or 1
        if self._waiting and self._waiting_size + size > self._limits.waiting:
            raise OverloadedError("The queue is full.")
        job: _Job[T, R] = _Job(item, size, monotonic(), self._loop.create_future())
        self._waiting.append(job)
        self._waiting_size += size
        if not self._busy:
            self._busy = True
            # Not at once, so that the requests read in the same turn of the loop join this one.
            self._loop.call_soon(self._start)
        return job.outcome

    def close(self) -> None:
        """Wait for the batch that is running, and stop."""
        self._sweeper.cancel()
        self._handover.put(None)
        self._thread.join()

    def _start(self) -> None:
        self._refuse_overdue()
        batch: list[_Job[T, R]] = []
        room = self._limits.batch
        while self._waiting and (self._waiting[0].size <= room or not batch):
            job = self._waiting.popleft()
            self._waiting_size -= job.size
            batch.append(job)
            room -= job.size
        self._running, self._busy = batch, bool(batch)
        if batch:
            self._handover.put(batch)

    def _refuse_overdue(self) -> None:
        seconds = self._limits.wait_seconds
        while self._waiting and monotonic() - self._waiting[0].arrived > seconds:
            job = self._waiting.popleft()
            self._waiting_size -= job.size
            _settle(job, OverloadedError(f"The request waited over {seconds:g} seconds."))

    def _sweep(self) -> None:
        """One timer serves all requests. A batch cannot be stopped, but its requests need not wait for it."""
        self._sweeper = self._loop.call_later(_SWEEP_SECONDS, self._sweep)
        self._refuse_overdue()
        seconds = self._limits.deadline_seconds
        for job in self._running:
            if monotonic() - job.arrived > seconds:
                late = f"The request took over {seconds:g} seconds. If it writes, it may yet be committed."
                _settle(job, OverloadedError(late))

    def _work(self) -> None:
        while batch := self._handover.get():
            outcomes = self._attempt([job.item for job in batch])
            self._loop.call_soon_threadsafe(self._finish, batch, outcomes)

    def _attempt(self, items: list[T]) -> Sequence[R | Exception]:
        try:
            return self._run(items)
        except Exception as error:
            # A store that is down is no item's fault, and each retry could take a whole timeout.
            if len(items) == 1 or isinstance(error, StoreError):
                return [error] * len(items)
        return [self._attempt([item])[0] for item in items]

    def _finish(self, batch: list[_Job[T, R]], outcomes: Sequence[R | Exception]) -> None:
        self._loop.call_soon(self._start)
        for job, outcome in zip(batch, outcomes, strict=True):
            _settle(job, outcome)


def _settle(job: _Job[T, R], outcome: R | Exception) -> None:
    if job.outcome.done():
        return
    if isinstance(outcome, Exception):
        job.outcome.set_exception(outcome)
    else:
        job.outcome.set_result(outcome)
