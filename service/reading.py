"""Answers a batch of `POST /score` requests with one read of the store and one run of the model."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, compress, filterfalse

import numpy as np
from numpy.typing import NDArray

from ringfence.graph.subgraph import Array, Subgraph
from ringfence.models.model import Model
from ringfence.scoring.live import read_subgraphs
from ringfence.scoring.reasons import Reason as Cause
from ringfence.scoring.reasons import explain_nodes
from ringfence.scoring.scorer import headline, score_subgraphs
from ringfence.store.cache import RecordCache
from ringfence.store.source import StoreSource
from ringfence.store.store import Store
from ringfence.tables.cells import as_text
from service.cache import Footprints, ScoreCache, footprints
from service.champion import Champion
from service.messages import Reason, Score, Scores
from service.monitor import Monitor

UNKNOWN = "The published graph has no node with this id."
NEWER = "This node is newer than the model's snapshot. Export and publish the graph to score it."


class Reader:
    def __init__(
        self,
        store: Store,
        champion: Champion,
        monitor: Monitor,
        *,
        explain: bool = False,
        records: RecordCache | None = None,
        scores: ScoreCache | None = None,
    ) -> None:
        self._store, self._champion, self._monitor = store, champion, monitor
        self._explain, self._records, self._scores = explain, records, scores

    def __call__(self, requests: Sequence[list[str]]) -> list[Scores]:
        version, model = self._champion.get()
        ids = list(dict.fromkeys(chain.from_iterable(requests)))
        entries, graph_id, age = self._store.read(
            lambda source: (
                self._entries(source, model, ids),
                source.generation.graph_id,
                source.snapshot_age(model.needs),
            ),
            self._records,
        )
        replies = [Scores(str(version), [entries[node] for node in each], graph_id, age) for each in requests]
        self._monitor.scored(replies, "asked")
        return replies

    def _entries(self, source: StoreSource, model: Model, ids: list[str]) -> dict[str, Score]:
        generation = source.generation
        cache = self._scores if ScoreCache.suits(generation, model) else None
        entries, time = cache.recall(generation, model, ids) if cache else ({}, 0)
        if ids and len(entries) == len(ids):
            return entries
        ids = list(filterfalse(entries.__contains__, ids))
        nodes, known = source.locate([as_text(node) or "" for node in ids])
        read: list[Footprints] = []

        def subgraphs() -> Iterator[Subgraph[Array]]:
            for subgraph in read_subgraphs(source, nodes, model.needs):
                if cache:
                    read.append(footprints(subgraph))
                yield subgraph

        reasons = explain_nodes(model, source, nodes) if self._explain else []
        scored = _describe(model, compress(ids, known.tolist()), score_subgraphs(model, subgraphs()), reasons)
        if cache and read:
            cache.remember(source.view, model, time, scored, np.concatenate(read))
        entries |= {entry.node_id: entry for entry in scored}
        entries |= {node: Score(node, None, None, error=UNKNOWN) for node in ids if node not in entries}
        return entries


def _describe(
    model: Model, ids: Iterable[str], probabilities: NDArray[np.float32], explained: Sequence[Sequence[Cause]]
) -> list[Score]:
    scores, nothing = headline(probabilities), [None] * len(probabilities)
    binary = len(model.classes) == 2
    flags = (scores >= model.threshold).tolist() if binary else nothing
    classes = nothing if binary else [model.classes[best] for best in probabilities.argmax(1)]
    reasons = [[Reason(r.kind, r.name, r.amount, r.value) for r in each] for each in explained]
    entries = list(map(Score, ids, scores.tolist(), flags, classes, reasons or nothing))
    if model.needs.snapshot:
        for row in np.flatnonzero(np.isnan(scores)):
            entries[row] = Score(entries[row].node_id, None, None, error=NEWER)
    return entries
