"""Nodes to probabilities. Evaluation, batch scoring, the pyfunc and the service all come through here."""

import math
from collections.abc import Iterable, Iterator
from typing import Any, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ringfence.graph.schema import Needs
from ringfence.graph.subgraph import Source, Subgraph
from ringfence.models.model import Model

Nodes = Tensor | NDArray[np.integer[Any]]
N = TypeVar("N", Tensor, NDArray[np.int64])

# Neighbours' values per chunk. This bounds memory, and keeps a chunk's arrays in the processor's cache.
CHUNK_VALUES = 2**21
LEAST_CHUNK = 64
HIDDEN_WIDTH = 32  # A network widens narrower rows to about this.


def chunks(nodes: N, needs: Needs, copies: int = 1) -> list[N]:
    """The nodes in pieces whose subgraphs are of bounded size, with room to score `copies` of each node."""
    sampled = math.prod([max(1, len(needs.relations) * fanout) for fanout in needs.fanouts])
    per_node = sampled * max(len(needs.columns), HIDDEN_WIDTH) * max(1, copies)
    size = max(LEAST_CHUNK // max(1, copies), CHUNK_VALUES // per_node, 1)
    return [nodes[start : start + size] for start in range(0, len(nodes), size)]


def subgraphs(source: Source, nodes: Nodes, needs: Needs, copies: int = 1) -> Iterator[Subgraph]:
    for chunk in chunks(torch.as_tensor(nodes, dtype=torch.int64), needs, copies):
        yield source.subgraph(chunk, needs)


def score_nodes(model: Model, source: Source, nodes: Nodes) -> NDArray[np.float32]:
    """[n, classes] probabilities, for nodes as `source.locate` names them."""
    return score_subgraphs(model, subgraphs(source, nodes, model.needs))


def score_subgraphs(model: Model, batches: Iterable[Subgraph[Any]]) -> NDArray[np.float32]:
    parts = [model.predict(subgraph).numpy() for subgraph in batches]
    return np.concatenate(parts) if parts else np.empty((0, len(model.classes)), np.float32)


def scored_class(probabilities: NDArray[np.floating[Any]]) -> NDArray[np.int64]:
    """[n]: what each score is the probability of. That is fraud or, past two classes, the likeliest one."""
    return (
        np.ones(len(probabilities), np.int64) if probabilities.shape[1] == 2 else probabilities.argmax(axis=1)
    )


def headline(probabilities: NDArray[np.floating[Any]]) -> NDArray[np.floating[Any]]:
    """[n] scores."""
    return probabilities[:, 1] if probabilities.shape[1] == 2 else probabilities.max(axis=1)
