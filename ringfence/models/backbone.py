"""Homophily-aware neighbourhood aggregation (ConsisGAD, section 3.1), and the layers it is compared with.

Each is built from (width, relations, edge features), and gives [n, width] from the states of a level,
[n, width], and of the next one, [m, width].
"""

from collections.abc import Callable
from typing import Literal, NamedTuple

import torch
from torch import Tensor, nn

from ringfence.models.neighbours import Emphasis, Neighbours

# A mean over neighbours varies far less than a node's own state, which would drown it at first.
NEIGHBOUR_GAIN = 3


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

    def forward(self, near: Tensor, far: Tensor, neighbours: Neighbours) -> Tensor:
        edges = neighbours.of_far(self.neighbour(far))
        edges += neighbours.of_near(self.target(near))
        if neighbours.features is not None:
            edges += neighbours.features @ self.edge
        # The norm's statistics are of the whole batch, whichever rank holds a node.
        whole = neighbours.share.whole(self.output(neighbours.aggregate(edges.relu_())) + near)
        norm = self.norm.train(self.training and len(whole) > 1)  # One node has no variance to measure.
        return torch.selu(neighbours.share.own(norm(whole)))


class SageLayer(nn.Module):
    """GraphSAGE (Hamilton et al., 2017): the node's state beside each relation's mean."""

    def __init__(self, width: int, relations: int, edge_features: int) -> None:
        super().__init__()
        self.output = nn.Linear((1 + relations) * width, width)

    def forward(self, near: Tensor, far: Tensor, neighbours: Neighbours) -> Tensor:
        means = neighbours.aggregate(neighbours.of_far(far.repeat(1, neighbours.relations)))
        return torch.selu(self.output(torch.cat([near, means], 1)))


class ConvolutionLayer(nn.Module):
    """A GCN (Kipf and Welling, 2017) over all the relations at once, with self loops."""

    def __init__(self, width: int, relations: int, edge_features: int) -> None:
        super().__init__()
        self.output = nn.Linear(width, width)

    def forward(self, near: Tensor, far: Tensor, neighbours: Neighbours) -> Tensor:
        degrees = (neighbours.near_degrees, neighbours.far_degrees)
        near_scale, far_scale = ((each.sum(1, keepdim=True) + 1).rsqrt() for each in degrees)
        sums = neighbours.aggregate(neighbours.of_far((far * far_scale).repeat(1, neighbours.relations)))
        total = torch.unflatten(sums, 1, (neighbours.relations, -1)).sum(1) + near * near_scale
        return torch.selu(self.output(total * near_scale))


class OwnLayer(nn.Module):
    """An MLP's, which reads no neighbour."""

    def __init__(self, width: int, relations: int, edge_features: int) -> None:
        super().__init__()
        self.output = nn.Linear(width, width)

    def forward(self, near: Tensor, far: Tensor, neighbours: Neighbours) -> Tensor:
        return torch.selu(self.output(near))


class Parts(NamedTuple):
    layer: Callable[[int, int, int], nn.Module]
    emphasis: Emphasis


# "published" is built apart, in published.py, since it takes whole neighbourhoods alone.
Backbone = Literal["homophily", "homophily-sum", "published", "gcn", "sage", "mlp"]
BACKBONES: dict[Backbone, Parts] = {
    # A sample hides how many neighbours there are, and their plain sum lets hubs swamp the rest.
    "homophily": Parts(HomophilyLayer, torch.log1p),
    "homophily-sum": Parts(HomophilyLayer, torch.positive),
    "gcn": Parts(ConvolutionLayer, torch.positive),
    "sage": Parts(SageLayer, torch.ones_like),
    "mlp": Parts(OwnLayer, torch.ones_like),
}
