"""Learnable masking of embeddings (ConsisGAD, section 3.2.2). It serves training alone and is not saved."""

import torch
from torch import Tensor, nn

EPSILON = 1e-12


def sharpen(scores: Tensor, drop_ratio: float, temperature: float) -> Tensor:
    """Algorithm 2: a differentiable [n, d] mask, near 0 at each row's ⌊ξd⌋ lowest scores and 1 elsewhere."""
    kept = torch.ones_like(scores)
    for _ in range(int(drop_ratio * scores.shape[1])):
        lowest = (((kept + EPSILON).log() - scores) / temperature).softmax(1)
        kept = kept - lowest * kept
    return kept


class MaskAugmenter(nn.Module):
    """The mask of equation 8, SHARPEN(Wh + b; ξ), rescaled as dropout is: [n, d] to [n, d]."""

    def __init__(self, width: int, drop_ratio: float, temperature: float) -> None:
        super().__init__()
        self.attention = nn.Linear(width, width)
        self.drop_ratio, self.temperature = drop_ratio, temperature

    def forward(self, embeddings: Tensor) -> Tensor:
        # Normalised, so that the temperature means the same at any scale of embedding.
        scores = nn.functional.layer_norm(self.attention(embeddings), embeddings.shape[1:])
        return sharpen(scores, self.drop_ratio, self.temperature) / (1 - self.drop_ratio)
