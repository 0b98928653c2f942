"""A whole graph as GRAND reads it: every node's values, and the normalised adjacency matrix."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from ringfence.graph.folder import Graph
from ringfence.graph.needs import Selection
from ringfence.graph.schema import Needs
from ringfence.graph.whole import require_untimed


@dataclass(frozen=True)
class Adjacency:
    """Â = D^-½ (A + I) D^-½ for n nodes, as its e entries in row order."""

    rows: Tensor  # [e]
    columns: Tensor  # [e]
    starts: Tensor  # [n] Where each row begins.
    pairs: Tensor  # [e] The same number for an entry and its mirror image.
    weights: Tensor  # [e]

    @classmethod
    def of(cls, src: Tensor, dst: Tensor, nodes: int) -> Self:
        """From edges in either direction or both; repeats count once."""
        loops = torch.arange(nodes, device=src.device)
        entries = torch.unique(torch.cat([src * nodes + dst, dst * nodes + src, loops * (nodes + 1)]))
        rows, columns = entries // nodes, entries % nodes
        pairs = torch.searchsorted(entries, torch.minimum(entries, columns * nodes + rows))
        ones = torch.ones(len(entries), device=src.device)
        return cls(rows, columns, torch.searchsorted(rows, loops), pairs, ones)._normalised(ones)

    def thinned(self, rate: float) -> Self:
        """DropEdge: the matrix of a graph that has lost each edge with this chance."""
        kept = (torch.rand_like(self.weights) >= rate)[self.pairs] | (self.rows == self.columns)
        return self._normalised(kept.float())

    def mixed_order(self, values: Tensor, order: int) -> Tensor:
        """(I + Â + … + Â^K) values / (K + 1), for [n, ...] values."""

        def series(start: Tensor) -> Tensor:
            total = start
            for _ in range(order):
                total = self._times(total).add_(start)
            return total / (order + 1)

        return _symmetric(series, values)

    def __matmul__(self, values: Tensor) -> Tensor:
        return _symmetric(self._times, values)

    def _times(self, values: Tensor) -> Tensor:
        # A weighted sum of rows is a sparse product, and this kernel is the fastest that torch has for it.
        return torch.nn.functional.embedding_bag(
            self.columns, values.flatten(1), self.starts, mode="sum", per_sample_weights=self.weights
        ).view(values.shape)

    def _normalised(self, present: Tensor) -> Self:
        scale = present.new_zeros(len(self.starts)).index_add_(0, self.rows, present).rsqrt_()
        return replace(self, weights=present * scale[self.rows] * scale[self.columns])


class _SymmetricProduct(torch.autograd.Function):
    """A symmetric matrix is its own transpose, so the backward pass is the forward one again."""

    @staticmethod
    def forward(context: Any, product: Callable[[Tensor], Tensor], values: Tensor) -> Tensor:
        context.product = product
        return product(values.detach().contiguous())

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[None, Tensor]:
        return None, context.product(gradient.contiguous())


_symmetric: Callable[[Callable[[Tensor], Tensor], Tensor], Tensor] = _SymmetricProduct.apply


@dataclass(frozen=True)
class WholeGraph:
    """All of a graph, in memory, with its relations merged."""

    needs: Needs
    classes: int
    values: Tensor  # [n, columns] Raw.
    adjacency: Adjacency

    @classmethod
    def read(
        cls,
        graph: Graph,
        needs: Needs,
        *,
        without: Sequence[int] = (),
        device: torch.device | str = "cpu",
    ) -> Self:
        """The rows in `without` keep their places, and lose their edges. Raises `MismatchError`."""
        schema = graph.schema
        require_untimed(schema, "GRAND")
        selection = Selection.of(needs, schema)
        lists = np.repeat(np.arange(len(graph.offsets) - 1), np.diff(graph.offsets))
        src, relation = np.divmod(lists, len(schema.relations))
        dst = graph.members.astype(np.int64)
        kept = np.isin(relation, np.arange(len(schema.relations))[selection.relations])
        kept &= ~np.isin(src, without) & ~np.isin(dst, without)
        near, far = torch.from_numpy(np.stack([src, dst])[:, kept]).to(device)
        values = torch.from_numpy(graph.values[:, selection.columns]).to(device)
        return cls(needs, len(schema.classes), values, Adjacency.of(near, far, len(graph)))
