"""Answers a batch of `POST /score` requests with one read of the store and one run of the model."""

from collections.abc import Sequence
from itertools import chain

from ringfence.scoring.reasons import explain_nodes

from ringfence.graph.subgraph import Source
from ringfence.models.model import Model
from ringfence.scoring.scorer import headline, score_nodes
from ringfence.store.store import Store
from ringfence.tables.cells import as_text
from service.champion import Champion
from service.messages import Reason, Score, Scores
from service.metrics import Metrics

UNKNOWN = "The published graph has no node with this id."


class Reader:
    def __init__(self, store: Store, champion: Champion, metrics: Metrics, *, explain: bool = False) -> None:
        self._store, self._champion, self._metrics, self._explain = store, champion, metrics, explain

    def __call__(self, requests: Sequence[list[str]]) -> list[Scores]:
        version, model = self._champion.get()
        ids = list(dict.fromkeys(chain.from_iterable(requests)))
        entries = self._store.read(lambda source: self._entries(source, model, ids))
        replies = [Scores(str(version), [entries[node] for node in request]) for request in requests]
        self._metrics.count_scores(replies)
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
        return {
            node: Score(node, *next(found)) if present else Score(node, None, None, error=UNKNOWN)
            for node, present in zip(ids, known.tolist(), strict=True)
        }
