"""What follows GRAND's propagation: an MLP, or in its variants a GCN or a GAT.

They differ only in how a layer's [n, samples, width] outputs are mixed along the edges.
"""

import math
from typing import Literal

import torch
from torch import Tensor, nn

from ringfence.models.propagation import Adjacency

Classifier = Literal["mlp", "gcn", "gat"]


class Mixer(nn.Module):
    """The MLP's, which leaves each node alone."""

    def __init__(self, width: int, heads: int, dropout: float) -> None:
        super().__init__()

    def forward(self, states: Tensor, adjacency: Adjacency) -> Tensor:
        return states


class Convolution(Mixer):
    """Kipf and Welling (2017)."""

    def forward(self, states: Tensor, adjacency: Adjacency) -> Tensor:
        return adjacency @ states


class Attention(Mixer):
    """Veličković et al. (2018), with as many of the heads asked for as divide the width."""

    def __init__(self, width: int, heads: int, dropout: float) -> None:
        super().__init__(width, heads, dropout)
        self.heads, self.dropout = math.gcd(width, heads), nn.Dropout(dropout)
        units = width // self.heads
        self.query, self.key = (nn.Parameter(torch.randn(self.heads, units) / units**0.5) for _ in range(2))

    def forward(self, states: Tensor, adjacency: Adjacency) -> Tensor:
        rows, columns = adjacency.rows, adjacency.columns
        heads = torch.unflatten(states, 2, (self.heads, -1))
        asked, offered = (heads * self.query).sum(3), (heads * self.key).sum(3)
        scores = nn.functional.leaky_relu(asked.index_select(0, rows) + offered.index_select(0, columns), 0.2)
        places = rows[:, None, None].expand_as(scores)
        highest = asked.detach().scatter_reduce(0, places, scores.detach(), "amax", include_self=False)
        odds = (scores - highest[rows]).exp()
        messages = self.dropout(odds).unsqueeze(3) * heads.index_select(0, columns)
        totals = torch.zeros_like(asked).index_add(0, rows, odds)
        return (torch.zeros_like(heads).index_add(0, rows, messages) / totals.unsqueeze(3)).flatten(2)


MIXERS: dict[Classifier, type[Mixer]] = {"mlp": Mixer, "gcn": Convolution, "gat": Attention}
