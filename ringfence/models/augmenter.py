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
    """The mask of equation 8, SHARPEN(Wh + b; ξ), rescaled as dropout is: [n, d] to [n, d].

    The first `spared` dimensions are neither read nor masked.
    """

    def __init__(self, width: int, drop_ratio: float, temperature: float, spared: int = 0) -> None:
        super().__init__()
        self.attention = nn.Linear(width - spared, width - spared)
        self.drop_ratio, self.temperature, self.spared = drop_ratio, temperature, spared

    def forward(self, embeddings: Tensor) -> Tensor:
        exposed = embeddings[:, self.spared :]
        # Normalised, so that the temperature means the same at any scale of embedding.
        scores = nn.functional.layer_norm(self.attention(exposed), exposed.shape[1:])
        masks = sharpen(scores, self.drop_ratio, self.temperature) / (1 - self.drop_ratio)
        return nn.functional.pad(masks, (self.spared, 0), value=1.0)
