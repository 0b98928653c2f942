"""A training batch that several ranks hold between them, and how each gets to see the whole of it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ringfence.graph.ranks import Ranks
from ringfence.graph.subgraph import Subgraph

Total = Callable[[Tensor], Tensor]  # The sum of every rank's tensor, with a gradient. Collective.


class Share:
    """The rows that this process holds of one level of a batch. When it works alone, that is all of them."""

    def whole(self, rows: Tensor) -> Tensor:
        """From this process's [n, ...] rows to those of the whole batch."""
        return rows

    def own(self, rows: Tensor) -> Tensor:
        """The reverse of `whole`."""
        return rows

    def places(self, nodes: Tensor) -> Tensor:
        """[n] where each of this process's nodes is in the whole batch."""
        return torch.arange(len(nodes), device=nodes.device)


EVERYTHING = Share()


@dataclass(frozen=True)
class RankShare(Share):
    size: int  # Of the whole.
    reads: Tensor  # [n] Each row's place in the whole.
    writes: Tensor  # [n] The same, but `size` where an earlier row or rank supplies that place.
    total: Total

    @classmethod
    def of(cls, names: NDArray[np.int64], ranks: Ranks, total: Total) -> Self:
        """The whole is the distinct rows of all ranks' [n, words] `names`, in order. Collective.

        A row that starts with a negative word is no part of it.
        """
        longest = ranks.gather(np.array([len(names)])).max()
        every = ranks.gather(np.pad(names, [(0, longest - len(names)), (0, 0)], constant_values=-1))
        real = np.flatnonzero(every[..., 0] >= 0)
        _, firsts, places = np.unique(np.concatenate(every)[real], True, True, axis=0)
        size = max(len(firsts), 1)
        reads, writes = np.zeros(every.shape[:2], np.int64), np.full(every.shape[:2], size)
        reads.flat[real], writes.flat[real[firsts]] = places, places[firsts]
        mine = (torch.from_numpy(each[ranks.rank, : len(names)]) for each in (reads, writes))
        return cls(size, next(mine), next(mine), total)

    def whole(self, rows: Tensor) -> Tensor:
        return self.total(rows.new_zeros(self.size + 1, *rows.shape[1:]).index_add(0, self.writes, rows)[:-1])

    def own(self, rows: Tensor) -> Tensor:
        return rows.index_select(0, self.reads)

    def places(self, nodes: Tensor) -> Tensor:
        return self.reads


@dataclass(frozen=True, kw_only=True)
class Portion(Subgraph):
    """The subgraph of one rank's share of a batch."""

    shares: tuple[RankShare, ...]  # For each level but the last, which no layer computes.

    @classmethod
    def of(cls, subgraph: Subgraph, places: Tensor, ranks: Ranks, total: Total) -> Self:
        """`places` says where in the whole batch the subgraph's own batch is. Collective."""
        names = [places[:, None]]
        for hop, level in zip(subgraph.hops, subgraph.levels[1:-1], strict=False):
            name = torch.stack([level.nodes] if level.times is None else [level.nodes, level.times], 1)
            names.append(name.where(hop.mask.any(), -1))  # A level with no neighbour holds a lent node.
        shares = tuple(RankShare.of(each.numpy(), ranks, total) for each in names)
        return cls(**vars(subgraph), shares=shares)

    def map(self, change: Callable[[Tensor], Tensor]) -> Self:
        shares = (replace(each, reads=change(each.reads), writes=change(each.writes)) for each in self.shares)
        return replace(super().map(change), shares=tuple(shares))


def share_of(subgraph: Subgraph, depth: int = 0) -> Share:
    return subgraph.shares[depth] if isinstance(subgraph, Portion) else EVERYTHING
