"""Nodes to probabilities. Evaluation, batch scoring, the pyfunc and the service all come through here."""

from collections.abc import Iterator

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ringfence.graph.schema import Needs
from ringfence.graph.subgraph import Source, Subgraph
from ringfence.models.model import Model

Nodes = Tensor | NDArray[np.int64]

# Neighbours' values per chunk. This bounds memory, and keeps a chunk's arrays in the processor's cache.
CHUNK_VALUES = 2**21
HIDDEN_WIDTH = 64  # A network widens narrower rows to about this.


def chunk_size(needs: Needs) -> int:
    sampled = np.prod([len(needs.relations) * fanout for fanout in needs.fanouts], dtype=int)
    return max(32, CHUNK_VALUES // max(1, int(sampled)) // max(len(needs.columns), HIDDEN_WIDTH))


def subgraphs(source: Source, nodes: Nodes, needs: Needs) -> Iterator[Subgraph]:
    """The nodes' subgraphs, a bounded chunk at a time."""
    nodes, size = torch.as_tensor(nodes), chunk_size(needs)
    for start in range(0, len(nodes), size):
        yield source.subgraph(nodes[start : start + size], needs)


def score_nodes(model: Model, source: Source, nodes: Nodes) -> NDArray[np.float32]:
    """[n, classes] probabilities, for nodes as `source.locate` names them."""
    chunks = [model.predict(subgraph).numpy() for subgraph in subgraphs(source, nodes, model.needs)]
    return np.concatenate(chunks) if chunks else np.empty((0, len(model.classes)), np.float32)


def headline(probabilities: NDArray[np.float32]) -> NDArray[np.float32]:
    """[n] scores: the probability of fraud or, with more than two classes, of the likeliest class."""
    return probabilities[:, 1] if probabilities.shape[1] == 2 else probabilities.max(axis=1)
