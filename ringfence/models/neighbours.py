"""A hop as a layer reads it: a sample padded to k slots a list, or every edge in one flat list."""

from collections.abc import Callable
from dataclasses import dataclass, field

import torch
from torch import Tensor, nn

from ringfence.graph.shares import EVERYTHING, Share, share_of
from ringfence.graph.subgraph import Subgraph

Emphasis = Callable[[Tensor], Tensor]  # From a list's true degree to what its mean is multiplied by.


@dataclass(frozen=True)
class Neighbours:
    """Between n near nodes and m far ones. An edge tensor is [n, relations, k, width]."""

    relations: int
    index: Tensor  # Each edge's far end.
    weights: Tensor  # Each edge's share in AGGR; zero for an empty slot.
    features: Tensor | None
    near_degrees: Tensor  # [n, relations]
    far_degrees: Tensor  # [m, relations]
    share: Share = field(default=EVERYTHING, kw_only=True)  # Of the near nodes.

    def of_far(self, states: Tensor) -> Tensor:
        """[m, relations · width] to an edge tensor."""
        relation = torch.arange(self.relations, device=states.device)[:, None]
        return nn.functional.embedding(
            torch.add(relation, self.index, alpha=self.relations), self._apart(states)
        )

    def of_near(self, states: Tensor) -> Tensor:
        """[n, relations · width] to something that broadcasts to an edge tensor."""
        return torch.unflatten(states, 1, (self.relations, 1, -1))

    def aggregate(self, edges: Tensor) -> Tensor:
        """An edge tensor to [n, relations · width]."""
        return (self.weights.unsqueeze(2) @ edges).flatten(1)

    def _apart(self, states: Tensor) -> Tensor:
        """A row for each node and relation."""
        return torch.unflatten(states, 1, (self.relations, -1)).flatten(0, 1)


@dataclass(frozen=True)
class AllNeighbours(Neighbours):
    """An edge tensor is [edges, width]."""

    lists: Tensor  # [edges] As in `Hop`.

    def of_far(self, states: Tensor) -> Tensor:
        return self._apart(states).index_select(0, self.index * self.relations + self.lists % self.relations)

    def of_near(self, states: Tensor) -> Tensor:
        return self._apart(states).index_select(0, self.lists)

    def aggregate(self, edges: Tensor) -> Tensor:
        sums = edges.new_zeros(self.near_degrees.numel(), edges.shape[1])
        return sums.index_add_(0, self.lists, edges * self.weights[:, None]).view(len(self.near_degrees), -1)


def neighbours_of(
    subgraph: Subgraph, depth: int, relations: int, emphasis: Emphasis, features: Tensor | None
) -> Neighbours:
    """The hop that leaves the level at `depth`."""
    hop, near, far = subgraph.hops[depth], subgraph.levels[depth].degrees, subgraph.levels[depth + 1].degrees
    if hop.lists is None:
        weights = hop.mask * (emphasis(near) / hop.mask.sum(2).clamp_(min=1)).unsqueeze(2)
        return Neighbours(relations, hop.index, weights, features, near, far, share=share_of(subgraph, depth))
    counts = near.new_zeros(near.numel()).index_add_(0, hop.lists, hop.mask.float())
    weights = hop.mask * (emphasis(near).flatten() / counts.clamp_(min=1))[hop.lists]
    return AllNeighbours(relations, hop.index, weights, features, near, far, hop.lists)
