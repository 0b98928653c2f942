"""Traffic on a graph of transactions.

A transaction sees only earlier ones, and each writer has a card and a shop of its own. So every id has one
right score, whenever it is asked for: the one that it has in an import of all that was acknowledged.
"""

import random
from dataclasses import replace
from itertools import count

import numpy as np
import pyarrow as pa
import pytest

from ringfence.graph.build import write_graph
from ringfence.graph.contents import Links
from ringfence.graph.keys import link_key
from ringfence.graph.schema import DAY, NO_LABEL, SECOND
from ringfence.store.export import export
from ringfence.store.store import Store
from tests.faults.traffic import Traffic
from tests.graphs import START, transactions_graph
from tests.servers import wait_until
from tests.service.running import offline_scores

CONTENTS = transactions_graph()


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


class Payments(Traffic):
    contents, make = CONTENTS, staticmethod(transactions_graph)

    def send(self, rows):
        return self._service.client.transactions(rows)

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
            if reply := self._insist(row):
                self.scores += reply.scores
                self.acknowledged.append(row)
            if self._stop.is_set():
                return

    def _read(self):
        rng, published = random.Random(0), CONTENTS.ids.to_pylist()
        while not self._stop.is_set():
            newest = [row["id"] for row in self.acknowledged[-4:]]
            if reply := self._ask(self._service.client.score, [*newest, *rng.sample(published, 4)]):
                self.scores += reply.scores

    def _check(self):
        service = self._service
        graph = write_graph(imported(self.acknowledged), service.folder / "expected")
        ids = graph.ids.to_pylist()
        right = dict(zip(ids, offline_scores(service.model, graph, ids), strict=True))
        self.scores += wait_until(lambda: self._ask(service.client.score, ids)).scores
        expected = [right[entry.node_id] for entry in self.scores]
        assert [entry.score for entry in self.scores] == pytest.approx(expected, abs=1e-5)
        # Scores show what is served. The journal, from which the next graph is made, must hold it too.
        with Store(service.store_url) as store:
            assert set(export(store, service.folder / "exported").ids.to_pylist()) >= set(ids)
