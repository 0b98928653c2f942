"""Which nodes a training step sees. Draws are with replacement, so a batch's size never varies."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Generator, Tensor

from ringfence.graph.schema import Needs
from ringfence.graph.shares import Portion
from ringfence.graph.source import FolderSource
from ringfence.graph.subgraph import Subgraph
from training.replicas import Replicas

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

    def draw(self, count: int, generator: Generator | None = None) -> tuple[Tensor, Tensor]:
        """`count` rows and their labels."""
        chances = torch.rand(count, generator=generator, dtype=torch.float64, device=self.rows.device)
        chosen = torch.searchsorted(self.cumulative, chances)
        return self.rows[chosen], self.labels[chosen]


@dataclass(frozen=True)
class UnlabelledRows:
    """Rows whose labels, if they have any, are never read."""

    rows: Tensor | range  # A range stands for a whole graph, which may be too large to list.
    device: torch.device

    def draw(self, count: int, generator: Generator | None = None) -> Tensor:
        chosen = torch.randint(len(self.rows), (count,), generator=generator, device=self.device)
        return chosen if isinstance(self.rows, range) else self.rows[chosen]


class Batch(NamedTuple):
    subgraph: (
        Subgraph  # Of the labelled nodes, then the unlabelled ones; on several ranks, of a share of them.
    )
    labels: Tensor  # Of the whole batch.

    def map(self, change: Callable[[Tensor], Tensor]) -> "Batch":
        return Batch(self.subgraph.map(change), change(self.labels))

    def tensors(self) -> list[Tensor]:
        parts = [*self.subgraph.levels, *self.subgraph.hops]
        held = [tensor for part in parts for tensor in vars(part).values() if tensor is not None]
        return [*held, self.subgraph.context, self.labels]


class Batches:
    """Lines 2 and 3 of Algorithm 1, and one subgraph for both, at the source's `home`.

    Every rank draws the rows that one process would, and samples its share of them.
    """

    def __init__(
        self,
        source: FolderSource,
        needs: Needs,
        labelled: LabelledRows,
        unlabelled: UnlabelledRows,
        sizes: tuple[int, int],
        replicas: Replicas | None,
    ) -> None:
        self.source, self.needs, self._labelled, self._unlabelled = source, needs, labelled, unlabelled
        self._sizes, self._replicas = sizes, replicas
        self.ahead = replicas is not None or source.home != source.device  # Drawn on another thread.
        # That thread must leave the global random state to noise. A CUDA graph follows only the device's own.
        self._generator = _default_generator(source.home) if source.home.type == "cuda" else _seeded()

    @property
    def generators(self) -> list[Generator]:
        """All the random state of a step, which is the same on every rank."""
        return [self._generator, _default_generator(self.source.device)]

    def draw(self) -> Batch:
        source, generator = self.source, self._generator
        rows, labels = self._labelled.draw(self._sizes[0], generator)
        rows = torch.cat([rows, self._unlabelled.draw(self._sizes[1], generator)])
        if self._replicas is None:
            return Batch(source.sample(rows, self.needs, generator), labels)
        mine = source.share(rows)
        subgraph = source.sample(rows[mine], self.needs, generator)
        return Batch(Portion.of(subgraph, mine, source.ranks, self._replicas.total), labels)


def _default_generator(device: torch.device) -> Generator:
    if device.type == "cpu":
        return torch.default_generator
    return torch.cuda.default_generators[
        torch.cuda.current_device() if device.index is None else device.index
    ]


def _seeded() -> Generator:
    return Generator().manual_seed(int(torch.randint(2**62, ())))
