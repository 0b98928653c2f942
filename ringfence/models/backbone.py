"""Homophily-aware neighbourhood aggregation (ConsisGAD, section 3.1)."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

# A mean over neighbours varies far less than a node's own state, which would drown it at first.
NEIGHBOUR_GAIN = 3


@dataclass(frozen=True)
class Neighbours:
    """A hop as every layer reads it, for n nodes with k slots per relation."""

    index: Tensor  # [n, relations, k] int64 rows of the next level.
    weights: Tensor  # [n, relations, k] each slot's share in AGGR; zero for an empty slot.
    features: Tensor | None  # [n, relations, k, edge features]


class HomophilyLayer(nn.Module):
    """Equation 4, h_v = AGGR{MLP(h_v ‖ h_u)}, with one edge MLP per relation and a skip connection.

    W[h_v ‖ h_u] = W₁h_v + W₂h_u, so the MLP's first layer runs once a node, and its last, being linear,
    runs after the sum. An edge is left with one addition and one ReLU.
    """

    def __init__(self, width: int, relations: int, edge_features: int) -> None:
        super().__init__()
        self.target = nn.Linear(width, relations * width)
        self.neighbour = nn.Linear(width, relations * width, bias=False)
        self.neighbour.weight.data *= NEIGHBOUR_GAIN
        self.edge = nn.Parameter(
            torch.randn(relations, edge_features, width) / 2, requires_grad=edge_features > 0
        )
        self.output = nn.Linear(relations * width, width, bias=False)
        self.norm = nn.BatchNorm1d(width)
        self.relation: Tensor
        self.register_buffer("relation", torch.arange(relations)[:, None], persistent=False)

    def forward(self, near: Tensor, far: Tensor, neighbours: Neighbours) -> Tensor:
        """[n, width] from the states of a level, [n, width], and of the next one, [m, width]."""
        n, relations, _ = neighbours.index.shape
        rows = torch.add(self.relation, neighbours.index, alpha=relations)
        edges = nn.functional.embedding(rows, self.neighbour(far).view(-1, near.shape[1]))
        edges += self.target(near).view(n, relations, 1, -1)
        if neighbours.features is not None:
            edges += neighbours.features @ self.edge
        summed = neighbours.weights.unsqueeze(2) @ edges.relu_()
        return torch.selu(self.norm(self.output(summed.view(n, -1)) + near))
