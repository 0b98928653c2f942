"""ConsisGAD's layer as its authors built it, for whole neighbourhoods. Its MLP runs on every edge."""

import torch
from torch import Tensor, nn

from ringfence.models.neighbours import AllNeighbours


class PublishedLayer(nn.Module):
    """Equation 4 with a sum.

    With one relation the messages are batch-normalised, so their sum does not grow in step with the degree.
    With several they are not: the authors' program computes those norms and never uses them.
    """

    def __init__(self, width: int, relations: int, dropout: float) -> None:
        super().__init__()
        self.target = nn.Linear(width, relations * 2 * width)
        self.neighbour = nn.Linear(width, relations * 2 * width, bias=False)
        self.messages = nn.ModuleList(_message(width, dropout) for _ in range(relations))
        self.message_norm = nn.BatchNorm1d(width) if relations == 1 else None
        self.output = nn.Linear(width, width)
        self.norm = nn.BatchNorm1d(width)

    def forward(self, near: Tensor, far: Tensor, neighbours: AllNeighbours) -> Tensor:
        edges = neighbours.of_far(self.neighbour(far)) + neighbours.of_near(self.target(near))
        if self.message_norm is not None:
            # A small batch may hold a single edge, which has no variance.
            messages = self.message_norm.train(self.training and len(edges) > 1)(self.messages[0](edges))
        else:
            messages = edges.new_empty(len(edges), near.shape[1])
            for relation, message in enumerate(self.messages):
                own = (neighbours.lists % neighbours.relations == relation).nonzero()[:, 0]
                messages[own] = message(edges[own])
        total = torch.unflatten(neighbours.aggregate(messages), 1, (neighbours.relations, -1)).sum(1)
        return torch.selu(self.norm(self.output(total) + near))


def initialise(network: nn.Module) -> None:
    """Glorot's normal weights and no biases, throughout."""
    for module in network.modules():
        if isinstance(module, nn.Linear):
            nn.init.xavier_normal_(module.weight)
            if module.bias is not None:
                nn.init.zeros_(module.bias)


def _message(width: int, dropout: float) -> nn.Module:
    """One relation's edge MLP, after its first product: [edges, 2·width] to [edges, width]."""
    return nn.Sequential(
        *(nn.ELU(), nn.Dropout(dropout), nn.LayerNorm(2 * width)),
        *(nn.Linear(2 * width, width), nn.ELU(), nn.Dropout(dropout)),
    )
