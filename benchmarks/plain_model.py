"""ConsisGAD's backbone at its published sizes, with no tuning: the peer for training and serving speed."""

import torch
from torch import Tensor, nn

HIDDEN, EMBEDDING, DROPOUT = 128, 64, 0.3


class Perceptron(nn.Sequential):
    """The two-layer network that the authors use for nodes, edges and the head."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(
            nn.Linear(inputs, HIDDEN),
            nn.ELU(),
            nn.Dropout(DROPOUT),
            nn.LayerNorm(HIDDEN),
            nn.Linear(HIDDEN, outputs),
        )


def embedder(inputs: int) -> nn.Module:
    return nn.Sequential(Perceptron(inputs, EMBEDDING), nn.ELU(), nn.Dropout(DROPOUT))


class PlainBackbone(nn.Module):
    """Equation 4 for one layer and one relation, with the whole edge network run on every edge."""

    def __init__(self, features: int) -> None:
        super().__init__()
        self.node_network = embedder(features)
        self.edge_network = embedder(2 * EMBEDDING)
        self.projection = nn.Linear(EMBEDDING, EMBEDDING)
        self.finish = nn.Sequential(nn.BatchNorm1d(EMBEDDING), nn.SELU())
        self.predictor = Perceptron(2 * EMBEDDING, 2)

    def embed(self, x: Tensor, targets: Tensor, src: Tensor, dst: Tensor) -> tuple[Tensor, Tensor]:
        """Each target's own embedding and its neighbourhood's, both [targets, EMBEDDING].

        `x` is [nodes, features]. Edge i runs from row `src[i]` of `x` to row `targets[dst[i]]`.
        """
        nodes = self.node_network(x)
        own = nodes.index_select(0, targets)
        pairs = torch.hstack([own.index_select(0, dst), nodes.index_select(0, src)])
        summed = own.new_zeros(own.shape).index_add_(0, dst, self.edge_network(pairs))
        return own, self.finish(own + self.projection(summed))

    def classify(self, own: Tensor, context: Tensor) -> Tensor:
        """[targets, 2] logits."""
        return self.predictor(torch.hstack([own, context]))
