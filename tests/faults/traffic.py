"""Load on a service that holds transactions, and a check of everything that it answered.

A transaction sees only earlier ones, and each writer has a card and a shop of its own. So every id has one
right score, whenever it is asked for: the one that it has in an import of all that was acknowledged.
"""

import random
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import count
from threading import Event

import numpy as np
import pyarrow as pa
import pytest

from ringfence.graph.build import write_graph
from ringfence.graph.contents import Links
from ringfence.graph.keys import link_key
from ringfence.graph.schema import DAY, NO_LABEL, SECOND
from ringfence.store.export import export
from ringfence.store.store import Store
from service.client import ServiceError
from tests.graphs import START, transactions_graph
from tests.servers import wait_until
from tests.service.running import offline_scores

CONTENTS = transactions_graph()
WRITERS = 2
PAUSE = 0.02
PATIENCE = 180  # Seconds. On a busy machine a new worker can take a minute to import torch.


def imported(rows):
    """The published contents, with `rows` as if they had been in the file."""
    old = CONTENTS.structure
    times = [row["time"] * SECOND for row in rows]
    keys = [[link_key(name, row[name]) for name in CONTENTS.schema.relations] for row in rows]
    return replace(
        CONTENTS,
        ids=pa.array([*CONTENTS.ids.to_pylist(), *(row["id"] for row in rows)]),
        values=np.vstack([CONTENTS.values, [[row["amount"], row["risk"]] for row in rows]]),
        labels=np.r_[CONTENTS.labels, [NO_LABEL] * len(rows)],
        structure=Links(np.r_[old.times, times], np.vstack([old.keys, np.array(keys, np.uint64)])),
    )


class Traffic:
    """Runs inside `with`. Leaving waits until the service works again, and then checks the whole history."""

    def __init__(self, service):
        self._service, self._stop = service, Event()
        self.acknowledged, self.scores, self.refusals = [], [], []

    def __enter__(self):
        self._service.publish(CONTENTS)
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
            self._check()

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

    def _write(self, writer):
        rng = random.Random(writer)
        for number in count():
            row = {
                "id": f"live-{writer}-{number}",
                "time": (START + 60 * DAY) // SECOND + 3600 * number,
                "card": str(writer),
                "shop": str(writer),
                "amount": rng.gauss(0, 1),
                "risk": rng.gauss(0, 1),
            }
            # A write with no answer may or may not hold, so it is sent until it has one.
            while not self._ask(self._service.client.transactions, [row]):
                if self._stop.is_set():
                    return
            self.acknowledged.append(row)
            if self._stop.is_set():
                return

    def _read(self):
        rng, published = random.Random(0), CONTENTS.ids.to_pylist()
        while not self._stop.is_set():
            newest = [row["id"] for row in self.acknowledged[-4:]]
            self._ask(self._service.client.score, [*newest, *rng.sample(published, 4)])

    def _ask(self, call, argument):
        time.sleep(PAUSE)
        try:
            self.scores += call(argument).scores
        except ServiceError as error:
            if error.status not in (503, None):
                raise
            self.refusals.append(str(error))
            return False
        return True

    def _check(self):
        for client in self._clients:
            client.result()
        service = self._service
        graph = write_graph(imported(self.acknowledged), service.folder / "expected")
        ids = graph.ids.to_pylist()
        right = dict(zip(ids, offline_scores(service.model, graph, ids), strict=True))
        wait_until(lambda: self._ask(service.client.score, ids))
        expected = [right[entry.node_id] for entry in self.scores]
        assert [entry.score for entry in self.scores] == pytest.approx(expected, abs=1e-5)
        # Scores show what is served. The journal, from which the next graph is made, must hold it too.
        with Store(service.store_url) as store:
            assert set(export(store, service.folder / "exported").ids.to_pylist()) >= set(ids)
