"""The traffic that a graph foretells: the reference for drift, and the nodes to compare alert rates on."""

from dataclasses import replace

import numpy as np
import torch
from numpy.typing import NDArray

from ringfence.graph.folder import Graph
from ringfence.graph.partition_source import open_source
from ringfence.graph.schema import DAY, Needs
from ringfence.graph.source import FolderSource
from ringfence.graph.subgraph import Source
from ringfence.models.model import Model
from ringfence.models.reference import MIN_SAMPLES, Reference, Sample
from ringfence.scoring.scorer import Nodes, headline, score_nodes

SAMPLE = 4000
RECENT = 7 * DAY  # A whole week, so that no weekday is drift.


def typical_rows(graph: Graph) -> NDArray[np.int64]:
    """A sample of the nodes or, of transactions, of the latest."""
    return _draw(np.arange(len(graph)) if graph.times is None else _latest(graph.times))


def unseen_rows(model: Model, graph: Graph) -> NDArray[np.bool_]:
    """Those that the model was not fitted on and, unless a split says otherwise, that came after them."""
    fitted = np.isin(graph.keys, model.lineage.fitted)
    if graph.times is None or model.lineage.split or not fitted.any():
        return ~fitted
    return np.asarray(graph.times > graph.times[fitted].max())


def own_values(source: Source, nodes: Nodes, needs: Needs) -> NDArray[np.float32]:
    """[n, columns] raw values of the nodes themselves."""
    if not len(nodes):
        return np.empty((0, len(needs.columns)), np.float32)
    return source.subgraph(torch.as_tensor(nodes), replace(needs, fanouts=())).levels[0].values.numpy()


def describe_traffic(model: Model, graph: Graph) -> Reference:
    """What the model will see if live traffic is like the graph that it was trained on."""
    source = open_source(graph)

    def sample(rows: NDArray[np.int64]) -> Sample:
        return Sample(_scores(model, source, rows), own_values(source, rows, model.needs))

    asked = written = sample(typical_rows(graph))
    if graph.schema.kind == "transfers":
        busy = graph.members[_draw(_latest(graph.timeline.times))] if len(graph.members) else graph.members
        # Of a partition, rank 0's lists speak for all.
        if len(busy := np.frombuffer(source.ranks.broadcast(busy.tobytes()), busy.dtype)):
            written = sample(busy.astype(np.int64))
    return Reference.of([asked, written], model.needs.columns, model.threshold)


def _scores(model: Model, source: FolderSource, rows: NDArray[np.int64]) -> NDArray[np.float32]:
    if source.schema.kind == "transactions":
        # Every live transaction is new to the model, which is far surer of those that it was fitted on.
        unseen = rows[unseen_rows(model, source.graph)[rows]]
        if len(unseen) >= MIN_SAMPLES:
            rows = unseen
        elif len(model.lineage.held_out):
            return headline(model.lineage.held_out_scores)
    return headline(score_nodes(model, source, rows))


def _latest(times: NDArray[np.int64]) -> NDArray[np.int64]:
    """The places of the last week's times, and of as many earlier ones as a sample lacks."""
    place = max(len(times) - SAMPLE, 0)
    return np.flatnonzero(times >= min(times.max() - RECENT, np.partition(times, place)[place]))


def _draw(rows: NDArray[np.int64]) -> NDArray[np.int64]:
    return np.sort(np.random.default_rng(0).choice(rows, min(len(rows), SAMPLE), replace=False))
