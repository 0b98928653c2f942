"""GRAND's random propagation (lines 3 and 4 of its Algorithm 1), by each of three kinds of noise."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor
from torch.nn.functional import dropout

from ringfence.models.propagation import Adjacency

Perturbation = Literal["dropnode", "dropout", "dropedge"]
Projection = Callable[[Tensor], Tensor]  # Linear, from [n, columns] to [n, width].
Draw = Callable[[Tensor, Projection], Tensor]  # From columns of X to [n, samples, width] projections of X̄'s.


@dataclass(frozen=True)
class RandomPropagation:
    adjacency: Adjacency
    perturbation: Perturbation
    rate: float  # δ
    order: int  # K

    def draw(self, samples: int) -> Draw:
        """Noise for each sample. The same nodes or edges are lost whichever columns it is applied to."""
        kinds = {"dropnode": self._drop_nodes, "dropout": self._drop_values, "dropedge": self._drop_edges}
        return kinds[self.perturbation](samples)

    def _drop_nodes(self, samples: int) -> Draw:
        adjacency = self.adjacency
        kept = dropout(adjacency.weights.new_ones(len(adjacency.starts), samples, 1), self.rate)
        return lambda inputs, project: adjacency.mixed_order(kept * project(inputs)[:, None], self.order)

    def _drop_values(self, samples: int) -> Draw:
        def propagate(inputs: Tensor, project: Projection) -> Tensor:
            projected = [project(dropout(inputs, self.rate)) for _ in range(samples)]
            return self.adjacency.mixed_order(torch.stack(projected, 1), self.order)

        return propagate

    def _drop_edges(self, samples: int) -> Draw:
        thinned = [self.adjacency.thinned(self.rate) for _ in range(samples)]

        def propagate(inputs: Tensor, project: Projection) -> Tensor:
            projected = project(inputs)
            return torch.stack([each.mixed_order(projected, self.order) for each in thinned], 1)

        return propagate
