"""Traffic on a graph of nodes, where a stale cache would show.

The graph is pairs: a node that is scored, and the one neighbour that its score depends on. Each writer gives
its own neighbour the value of one published pair after another, so the right score is that pair's.
"""

from itertools import count

import numpy as np
import pyarrow as pa
import pytest

from ringfence.graph.contents import Contents, Edges
from ringfence.graph.schema import NO_LABEL, Column, Schema
from ringfence.graph.source import FolderSource
from ringfence.store.export import export
from ringfence.store.store import Store
from service.client import Client, Node
from tests.faults.traffic import WRITERS, Traffic
from tests.servers import wait_until
from tests.service.running import offline_scores

PAIRS = 300


def pairs(count):
    rng = np.random.default_rng(0)
    risks = rng.random(count).astype(np.float32)
    return Contents(
        schema=Schema(kind="graph", columns=(Column("risk"),), relations=("pair",)),
        ids=pa.array([f"{name}-{pair}" for name in ("scored", "neighbour") for pair in range(count)]),
        values=np.r_[np.zeros_like(risks), risks][:, None],
        labels=np.r_[rng.random(count) < risks, [NO_LABEL] * count].astype(np.int16),
        structure=Edges(*np.arange(2 * count, dtype=np.int32).reshape(2, -1), np.zeros(count, np.int16)),
    )


CONTENTS = pairs(PAIRS)
SCORED, NEIGHBOURS = CONTENTS.ids[:PAIRS].to_pylist(), CONTENTS.ids[PAIRS:].to_pylist()
VALUES = CONTENTS.values[PAIRS:, 0]


class Rewrites(Traffic):
    contents, make = CONTENTS, staticmethod(pairs)

    def __init__(self, service):
        super().__init__(service)
        self._held = list(range(WRITERS))  # The step of each writer's last acknowledged write.

    def send(self, nodes):
        return self._service.client.nodes(nodes)

    def _write(self, writer):
        for step in count(writer + 1):
            node = Node(NEIGHBOURS[writer], {"risk": float(VALUES[step % PAIRS])}, time=step)
            if self._insist(node):
                self._held[writer] = step
                self.acknowledged.append(node)
                self._look(self._service.client)
            if self._stop.is_set():
                return

    def _read(self):
        while not self._stop.is_set():
            with Client(self._service.url) as client:  # A new connection may reach another worker.
                self._look(client)

    def _look(self, client):
        """A score may show any write from the last one acknowledged before it to the last one sent."""
        before = list(self._held)
        if reply := self._ask(client.score, SCORED[:WRITERS]):
            for entry, first, last in zip(reply.scores, before, self._held, strict=True):
                self.scores.append((entry.score, np.arange(first, last + 2) % PAIRS))
        return reply

    def _check(self):
        service = self._service
        right = np.array(offline_scores(service.model, service.graph, SCORED))
        assert np.mean(np.abs(np.diff(right)) > 1e-4) > 0.7, "A stale score would too seldom differ."
        wait_until(lambda: self._look(service.client))
        for score, possible in self.scores:
            assert np.abs(right[possible] - score).min() <= 1e-5
        with Store(service.store_url) as store:
            exported = export(store, service.folder / "exported")
        values = exported.values[FolderSource(exported).locate(NEIGHBOURS[:WRITERS])[0], 0]
        assert values.tolist() == pytest.approx(VALUES[np.array(self._held) % PAIRS])
