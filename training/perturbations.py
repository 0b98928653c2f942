"""GRAND's random propagation (lines 3 and 4 of its Algorithm 1), by each of three kinds of noise."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor
from torch.nn.functional import dropout

from ringfence.models.propagation import Adjacency

Perturbation = Literal["dropnode", "dropout", "dropedge"]
Projection = Callable[[Tensor], Tensor]  # Linear, from [n, inputs] to [n, width].


@dataclass(frozen=True)
class RandomPropagation:
    inputs: Tensor  # X, [n, inputs]
    adjacency: Adjacency
    perturbation: Perturbation
    rate: float  # δ
    order: int  # K

    def draw(self, project: Projection, samples: int) -> Tensor:
        """[n, samples, width] projections of X̄, each from noise of its own."""
        kinds = {"dropnode": self._drop_nodes, "dropout": self._drop_values, "dropedge": self._drop_edges}
        return kinds[self.perturbation](project, samples)

    def _drop_nodes(self, project: Projection, samples: int) -> Tensor:
        kept = dropout(self.inputs.new_ones(len(self.inputs), samples, 1), self.rate)
        return self.adjacency.mixed_order(kept * project(self.inputs)[:, None], self.order)

    def _drop_values(self, project: Projection, samples: int) -> Tensor:
        projected = [project(dropout(self.inputs, self.rate)) for _ in range(samples)]
        return self.adjacency.mixed_order(torch.stack(projected, 1), self.order)

    def _drop_edges(self, project: Projection, samples: int) -> Tensor:
        projected = project(self.inputs)
        thinned = (self.adjacency.thinned(self.rate) for _ in range(samples))
        return torch.stack([each.mixed_order(projected, self.order) for each in thinned], 1)
