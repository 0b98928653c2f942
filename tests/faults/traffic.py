"""Load on a service while it is made to fail, and a check of everything that it answered."""

import time
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import pytest

from service.client import ServiceError
from tests.servers import wait_until

WRITERS = 2
PAUSE = 0.02
PATIENCE = 180  # Seconds. On a busy machine a new worker can take a minute to import torch.


class Traffic:
    """Runs inside `with`. Leaving waits until the service works again, and then checks the whole history.

    A kind of traffic has `contents` to publish, can `make` them in any size, and says how to `send` writes,
    and to `_write`, `_read` and `_check`.
    """

    def __init__(self, service):
        self._service, self._stop = service, Event()
        self.acknowledged, self.scores, self.refusals = [], [], []

    def __enter__(self):
        self._service.publish(self.contents)
        self._pool = ThreadPoolExecutor()
        self._clients = [self._pool.submit(self._write, writer) for writer in range(WRITERS)]
        self._clients.append(self._pool.submit(self._read))
        try:
            self.await_progress()
        except BaseException:
            self._stop.set()
            raise
        return self

    def __exit__(self, failure, *_):
        try:
            if not failure:
                self.await_progress()
        finally:
            self._stop.set()
            self._pool.shutdown()
        if not failure:
            for client in self._clients:
                client.result()
            self._check()

    def can_score(self):
        return self._service.client.score([self.contents.ids[0].as_py()]).scores[0].error is None

    def await_progress(self, writes=8):
        goal = len(self.acknowledged) + writes
        self._await(lambda: len(self.acknowledged) >= goal)

    def await_refusal(self, text=""):
        seen = len(self.refusals)
        self._await(lambda: any(text in refusal for refusal in self.refusals[seen:]))

    def _await(self, condition):
        try:
            wait_until(
                lambda: [client.result() for client in self._clients if client.done()] or condition(),
                PATIENCE,
            )
        except TimeoutError:
            pytest.fail(f"The service is stuck. Its last refusals: {self.refusals[-3:]}")

    def _ask(self, call, argument):
        """The reply, or None if the service is down."""
        time.sleep(PAUSE)
        try:
            return call(argument)
        except ServiceError as error:
            if error.status not in (503, None):
                raise
            self.refusals.append(str(error))
            return None

    def _insist(self, write):
        """A write with no answer may or may not hold, so it is sent until it has one, or the load ends."""
        while (reply := self._ask(self.send, [write])) is None and not self._stop.is_set():
            pass
        return reply
