"""Live precision and recall for nodes and accounts, whose scores, unlike a transaction's, are not stored.

When a node's first label arrives, the champion scores it as if that label and those that came with it were
still unknown. That decision is kept, for the latest labelled nodes, beside each one's present label.
"""

import random
from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import compress

import numpy as np
import torch
from numpy.typing import NDArray

from ringfence.graph.keys import node_keys
from ringfence.graph.schema import NO_LABEL
from ringfence.graph.subgraph import Source
from ringfence.models.model import Model
from ringfence.scoring.scorer import subgraphs
from ringfence.store.notes import Notes
from ringfence.store.store import Store

KEPT = 10_000
MAX_DECISIONS = 1000  # At one go. A sample of a larger batch has the same precision and recall.

_NOTE = "ledger"
_ENTRY = np.dtype([("key", "<u8"), ("time", "<u4"), ("flagged", "u1"), ("label", "i1")])


class Ledger:
    def __init__(self, store: Store) -> None:
        self._store, self._notes = store, Notes(store.backend, bytes)

    def update(self, model: Model, labelled: Sequence[str], erased: Collection[int], now: float) -> None:
        """Take in nodes whose labels were written, and keys that were erased."""
        keys = node_keys(labelled)
        # A model is right about the labels that it was fitted on, which shows nothing.
        fresh = ~np.isin(keys, self._read()["key"]) & ~np.isin(keys, model.lineage.fitted)
        chosen = random.sample(list(compress(labelled, fresh)), min(int(fresh.sum()), MAX_DECISIONS))
        decided = self._store.read(lambda source: _decide(source, model, chosen, keys, now))

        def change(stored: bytes | None) -> bytes:
            entries = np.frombuffer(stored or b"", _ENTRY)
            entries = np.concatenate([entries, decided[~np.isin(decided["key"], entries["key"])]])
            entries = entries[~np.isin(entries["key"], np.fromiter(erased, np.uint64))][-KEPT:]
            # Read from the store, and in our turn, so that its rules decide which of two labels wins.
            places = np.flatnonzero(np.isin(entries["key"], keys))
            named = dict(zip(keys.tolist(), labelled, strict=True))
            ids = [named[key] for key in entries["key"][places].tolist()]
            entries["label"][places] = self._store.read(lambda source: _labels(source, model, ids))
            return entries.tobytes()

        self._notes.update(_NOTE, change)

    def outcomes(self, since: float) -> NDArray[np.int64]:
        """[clear or flagged, legitimate or fraud], of the nodes that were first labelled from `since` on."""
        entries = self._read()
        entries = entries[(entries["time"] >= since) & (entries["label"] != NO_LABEL)]
        return np.bincount(2 * entries["flagged"] + entries["label"], minlength=4).reshape(2, 2)

    def _read(self) -> NDArray[np.void]:
        return np.frombuffer(self._notes.read([_NOTE])[0] or b"", _ENTRY)


def _decide(
    source: Source, model: Model, ids: list[str], hidden: NDArray[np.uint64], now: float
) -> NDArray[np.void]:
    nodes, found = source.locate(ids)
    unknown, scores = torch.from_numpy(hidden.view(np.int64)), [np.empty(0, np.float32)]
    for subgraph in subgraphs(source, nodes, model.needs):
        levels = tuple(
            replace(level, labels=level.labels.masked_fill(torch.isin(level.nodes, unknown), NO_LABEL))
            for level in subgraph.levels
        )
        scores.append(model.predict(replace(subgraph, levels=levels)).numpy()[:, 1])
    score, entries = np.concatenate(scores), np.zeros(len(nodes), _ENTRY)
    entries["key"], entries["time"], entries["flagged"] = node_keys(ids)[found], now, score >= model.threshold
    return entries[~np.isnan(score)]


def _labels(source: Source, model: Model, ids: list[str]) -> NDArray[np.int64]:
    nodes, found = source.locate(ids)
    labels = np.full(len(ids), NO_LABEL)
    if len(nodes):
        labels[found] = source.subgraph(nodes, replace(model.needs, fanouts=())).levels[0].labels.clamp(max=1)
    return labels
