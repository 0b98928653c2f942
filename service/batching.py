"""Batches across requests with no delay: each batch is whatever arrived while the last one ran."""

import asyncio
import threading
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import chain
from math import inf
from queue import SimpleQueue
from time import monotonic, thread_time
from typing import Generic, TypeVar

from ringfence.errors import RingfenceError, StoreError

T = TypeVar("T")
R = TypeVar("R")

DEADLINE_SECONDS = 20.0
# Of the event loop, from the end of a batch to the next start. Its replies go out in the first, and requests
# that had reached the machine are read in the second. That doubles the batches of a busy worker.
_TURNS = 2
SLOW_SECONDS = 0.015  # Of CPU. A quicker batch is mostly Python, where two threads would take turns.
_SWEEP_SECONDS = 0.25


class OverloadedError(RingfenceError):
    """The request was not started or not finished in time, and can be sent again."""


@dataclass(frozen=True, kw_only=True)
class Limits:
    """Sizes count ids or rows. A request that is larger than either is still taken, alone."""

    batch: int
    waiting: int
    backlog: int | None = None  # From which a second thread helps with slow batches.
    wait_seconds: float = 10.0  # Until a request is started.
    deadline_seconds: float = DEADLINE_SECONDS  # Until it is answered.


@dataclass(slots=True)
class _Job(Generic[T, R]):
    item: T
    size: int
    arrived: float
    outcome: asyncio.Future[R]


class Batcher(Generic[T, R]):
    """A bounded queue, and a thread or two that give it to `run` a batch at a time.

    `run` returns a result or an exception for each item. It must be safe to repeat: when a batch raises, its
    items are run one by one, so that only the one at fault fails. All methods belong to one event loop.
    """

    def __init__(self, name: str, run: Callable[[list[T]], Sequence[R | Exception]], limits: Limits) -> None:
        self._run, self._limits = run, limits
        self._loop = asyncio.get_running_loop()
        self._waiting: deque[_Job[T, R]] = deque()
        self._waiting_size = 0
        self._running: dict[int, list[_Job[T, R]]] = {}  # By the number of the thread.
        self._starting = self._slow = False
        self._sweeper = self._loop.call_later(_SWEEP_SECONDS, self._sweep)
        self._handovers = [SimpleQueue[list[_Job[T, R]] | None]() for _ in range(2 if limits.backlog else 1)]
        self._threads = [
            threading.Thread(target=self._work, args=[number], name=name, daemon=True)
            for number in range(len(self._handovers))
        ]
        for thread in self._threads:
            thread.start()

    def submit(self, item: T, size: int = 1) -> asyncio.Future[R]:
        size = size or 1
        if self._waiting and self._waiting_size + size > self._limits.waiting:
            raise OverloadedError("The queue is full.")
        job: _Job[T, R] = _Job(item, size, monotonic(), self._loop.create_future())
        self._waiting.append(job)
        self._waiting_size += size
        self._start_soon()
        return job.outcome

    def close(self) -> None:
        """Wait for the batches that are running, and stop."""
        self._sweeper.cancel()
        for handover in self._handovers:
            handover.put(None)
        for thread in self._threads:
            thread.join()

    def _due(self) -> bool:
        if not self._running:
            return bool(self._waiting)
        return self._slow and len(self._running) == 1 and self._waiting_size >= (self._limits.backlog or inf)

    def _start_soon(self, turns: int = 0) -> None:
        """Not at once, so that the requests read in the same turn of the loop join the batch."""
        if not self._starting and self._due():
            self._starting = True
            self._loop.call_soon(self._start, turns)

    def _start(self, turns: int) -> None:
        if turns and self._waiting_size < self._limits.batch:
            self._loop.call_soon(self._start, turns - 1)
            return
        self._starting = False
        self._refuse_overdue()
        while self._due():
            batch: list[_Job[T, R]] = []
            room = self._limits.batch
            while self._waiting and (self._waiting[0].size <= room or not batch):
                job = self._waiting.popleft()
                self._waiting_size -= job.size
                batch.append(job)
                room -= job.size
            number = int(0 in self._running)  # The first if it is free, since the processor holds its memory.
            self._running[number] = batch
            self._handovers[number].put(batch)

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
        for job in chain.from_iterable(self._running.values()):
            if monotonic() - job.arrived > seconds:
                late = f"The request took over {seconds:g} seconds. If it writes, it may yet be committed."
                _settle(job, OverloadedError(late))

    def _work(self, number: int) -> None:
        while batch := self._handovers[number].get():
            started = thread_time()
            outcomes = self._attempt([job.item for job in batch])
            self._slow = thread_time() - started > SLOW_SECONDS
            self._loop.call_soon_threadsafe(self._finish, number, outcomes)

    def _attempt(self, items: list[T]) -> Sequence[R | Exception]:
        try:
            return self._run(items)
        except Exception as error:
            # A store that is down is no item's fault, and each retry could take a whole timeout.
            if len(items) == 1 or isinstance(error, StoreError):
                return [error] * len(items)
        return [self._attempt([item])[0] for item in items]

    def _finish(self, number: int, outcomes: Sequence[R | Exception]) -> None:
        batch = self._running.pop(number)
        self._start_soon(_TURNS)
        for job, outcome in zip(batch, outcomes, strict=True):
            _settle(job, outcome)


def _settle(job: _Job[T, R], outcome: R | Exception) -> None:
    if job.outcome.done():
        return
    if isinstance(outcome, Exception):
        job.outcome.set_exception(outcome)
    else:
        job.outcome.set_result(outcome)
