"""Answers a batch of `POST /score` requests with one read of the store and one run of the model."""

import math
from collections.abc import Sequence
from itertools import chain

from ringfence.graph.subgraph import Source
from ringfence.models.model import Model
from ringfence.scoring.reasons import explain_nodes
from ringfence.scoring.scorer import headline, score_nodes
from ringfence.store.store import Store
from ringfence.tables.cells import as_text
from service.champion import Champion
from service.messages import Reason, Score, Scores
from service.monitor import Monitor

UNKNOWN = "The published graph has no node with this id."
NEWER = "This node is newer than the model's snapshot. Export and publish the graph to score it."


class Reader:
    def __init__(self, store: Store, champion: Champion, monitor: Monitor, *, explain: bool = False) -> None:
        self._store, self._champion, self._monitor, self._explain = store, champion, monitor, explain

    def __call__(self, requests: Sequence[list[str]]) -> list[Scores]:
        version, model = self._champion.get()
        ids = list(dict.fromkeys(chain.from_iterable(requests)))
        entries, graph_id, age = self._store.read(
            lambda source: (
                self._entries(source, model, ids),
                source.generation.graph_id,
                source.snapshot_age(model.needs),
            )
        )
        replies = [Scores(str(version), [entries[node] for node in each], graph_id, age) for each in requests]
        self._monitor.scored(replies, "asked")
        return replies

    def _entries(self, source: Source, model: Model, ids: list[str]) -> dict[str, Score]:
        nodes, known = source.locate([as_text(node) or "" for node in ids])
        probabilities = score_nodes(model, source, nodes)
        scores, nothing = headline(probabilities), [None] * len(probabilities)
        binary = len(model.classes) == 2
        flags = (scores >= model.threshold).tolist() if binary else nothing
        classes = nothing if binary else [model.classes[best] for best in probabilities.argmax(1)]
        explained = explain_nodes(model, source, nodes) if self._explain else []
        reasons = [[Reason(r.kind, r.name, r.amount, r.value) for r in each] for each in explained]
        found = zip(scores.tolist(), flags, classes, reasons or nothing, strict=True)
        entries = {
            node: Score(node, *next(found)) if present else Score(node, None, None, error=UNKNOWN)
            for node, present in zip(ids, known.tolist(), strict=True)
        }
        if model.needs.snapshot:
            newer = [node for node, entry in entries.items() if entry.score and math.isnan(entry.score)]
            entries |= {node: Score(node, None, None, error=NEWER) for node in newer}
        return entries
