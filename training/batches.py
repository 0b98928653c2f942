"""Which nodes a training step sees. Draws are with replacement, so a batch's size never varies."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

Rows = NDArray[np.integer]
Labels = NDArray[np.integer]


@dataclass(frozen=True)
class LabelledRows:
    """Training rows, drawn so that a rare class is met more often than its share."""

    rows: Tensor  # [n]
    labels: Tensor  # [n]
    cumulative: Tensor  # [n] float64. The chance of drawing this row or an earlier one.
    bias: Tensor  # [classes] log(share drawn / true share). Added to logits, it undoes the oversampling.

    @classmethod
    def balanced(cls, rows: Rows, labels: Labels, classes: int, balance: float, device: torch.device) -> Self:
        """With a `balance` of 0 every row is as likely as another, and with 1 every class is."""
        weights = np.bincount(labels, minlength=classes).clip(min=1) ** -float(balance)
        cumulative = weights[labels].cumsum()
        return cls(
            torch.tensor(rows, dtype=torch.int64, device=device),
            torch.tensor(labels, dtype=torch.int64, device=device),
            torch.tensor(cumulative / cumulative[-1], device=device),
            torch.tensor(np.log(weights / weights[labels].mean()), dtype=torch.float32, device=device),
        )

    def draw(self, count: int) -> tuple[Tensor, Tensor]:
        """`count` rows and their labels."""
        chances = torch.rand(count, dtype=torch.float64, device=self.rows.device)
        chosen = torch.searchsorted(self.cumulative, chances)
        return self.rows[chosen], self.labels[chosen]


@dataclass(frozen=True)
class UnlabelledRows:
    """Rows whose labels, if they have any, are never read."""

    rows: Tensor | range  # A range stands for a whole graph, which may be too large to list.
    device: torch.device

    def draw(self, count: int) -> Tensor:
        chosen = torch.randint(len(self.rows), (count,), device=self.device)
        return chosen if isinstance(self.rows, range) else self.rows[chosen]
