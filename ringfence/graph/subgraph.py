"""The one seam: a source turns ids and needs into a `Subgraph`, and a model turns that into scores."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Protocol, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ringfence.graph.schema import NO_LABEL, Needs, Schema


@dataclass(frozen=True, kw_only=True)
class Level:
    """The n nodes at one distance from the scored ones. Past the first level, see `merge_repeats`."""

    nodes: Tensor  # [n] int64. The source's own name for each node.
    values: Tensor  # [n, columns] float32. Raw, with NaN for a missing value.
    degrees: Tensor  # [n, relations] float32. True degrees; zero for a transaction's neighbours.
    labels: Tensor  # [n] int64. Models read these through `Subgraph.visible_labels` alone.
    times: Tensor | None = None  # [n] int64. A transaction's time, or the time an account is seen at.
    known: Tensor | None = None  # [n] int64. With `times`: after when each label may be seen.


@dataclass(frozen=True)
class Hop:
    """Up to k neighbours per relation for each node of a level. The first j are the sample of fan-out j."""

    index: Tensor  # [n, relations, k] int64 rows of the next level; any valid row where masked out.
    mask: Tensor  # [n, relations, k] bool
    # With the fan-out WHOLE nothing is padded: all three are [edges], and this is row * relations + relation.
    lists: Tensor | None = None


@dataclass(frozen=True, kw_only=True)
class Subgraph:
    """`levels[0]` is the batch, in the order asked for; `hops[i]` leads from `levels[i]` to the next."""

    levels: tuple[Level, ...]
    hops: tuple[Hop, ...]
    context: Tensor  # [batch, len(needs.context)] float32. Raw, with NaN for a missing value.
    legitimate_after: int | None = None  # The age past which no fraud label means legitimate.
    snapshot: Tensor | None = None  # [batch, width] if the needs name one; NaN for a node newer than it.

    def __len__(self) -> int:
        return len(self.context)

    def map(self, change: Callable[[Tensor], Tensor]) -> Self:
        """The same subgraph with every tensor changed, for instance moved to another device."""

        def changed(part: Level | Hop) -> dict[str, Tensor]:
            return {name: change(tensor) for name, tensor in vars(part).items() if tensor is not None}

        levels = tuple(Level(**changed(level)) for level in self.levels)
        hops = tuple(Hop(**changed(hop)) for hop in self.hops)
        return replace(self, levels=levels, hops=hops, context=change(self.context))

    def narrow(self, fanouts: Sequence[int]) -> Self:
        """What a model with fewer hops or smaller fan-outs would have been given."""
        hops = [
            Hop(hop.index[..., :k], hop.mask[..., :k], hop.lists)
            for k, hop in zip(fanouts, self.hops, strict=False)
        ]
        return replace(self, levels=self.levels[: len(hops) + 1], hops=tuple(hops))

    def paths(self, depth: int) -> Hop:
        """Where each walk of `depth` hops from the batch ends: [batch, relations, k, ..., relations, k]."""
        index, mask = self.hops[0].index, self.hops[0].mask
        for hop in self.hops[1:depth]:
            index, mask = hop.index[index], hop.mask[index] & mask[..., None, None]
        return Hop(index, mask)

    def visible_labels(self, depth: int = 1) -> Tensor:
        """The labels at the ends of `paths(depth)`; NO_LABEL for the node's own and for any not yet known."""
        batch, level, ends = self.levels[0], self.levels[depth], self.paths(depth)
        per_target = (-1, *[1] * 2 * depth)
        labels = level.labels[ends.index]
        if batch.times is not None and level.times is not None and level.known is not None:
            now = batch.times.view(per_target)
            labels = labels.where(level.known[ends.index] < now, NO_LABEL)
            if self.legitimate_after is not None:
                matured = level.times[ends.index] + self.legitimate_after < now
                labels = labels.where(~matured, labels.clamp(min=0))
        return labels.where(ends.mask & (level.nodes[ends.index] != batch.nodes.view(per_target)), NO_LABEL)

    def ages(self, hop: int = 0) -> Tensor:
        """[n, relations, k] microseconds from neighbour to node; zero except between transactions."""
        near, far, edges = self.levels[hop].times, self.levels[hop + 1].times, self.hops[hop]
        if near is None or far is None:
            return torch.zeros_like(edges.index)
        return (near[:, None, None] - far[edges.index]) * edges.mask


def merge_repeats(
    neighbours: Tensor, mask: Tensor, near: Tensor, rare: bool = False
) -> tuple[Tensor, Tensor]:
    """The next level's nodes, and the `Hop.index` into them. A level is never empty: `near` lends a node.

    Repeats are left in if they are `rare`, since finding them would cost more than encoding them twice.
    """
    if neighbours.is_cuda:
        # Merging would stall on the host and change shapes; a GPU encodes the repeats for less.
        return neighbours.long().flatten(), torch.arange(mask.numel(), device=mask.device).view(mask.shape)
    present = mask.numpy().ravel().nonzero()[0]
    nodes = neighbours.numpy().take(present).astype(np.int64, copy=False)
    nodes, places = (nodes, np.arange(len(nodes))) if rare else _distinct(nodes)
    index = np.zeros(neighbours.shape, np.int64)
    index.ravel()[present] = places
    return torch.from_numpy(nodes) if len(nodes) else near[:1], torch.from_numpy(index)


def _distinct(nodes: NDArray[np.int64]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """`np.unique` with its inverse, but unsorted: a hash table takes a quarter of the time."""
    table, places = np.empty(4 << len(nodes).bit_length(), np.int32), np.arange(len(nodes))
    cells = nodes & (len(table) - 1)
    table[cells] = places.astype(np.int32)
    chosen = table.take(cells).astype(np.int64)  # For each node, the place that stands for its repeats.
    if len(crowded_out := (nodes.take(chosen) != nodes).nonzero()[0]):
        crowded_out = crowded_out[nodes.take(crowded_out).argsort()]
        rest = nodes.take(crowded_out)
        chosen[crowded_out] = crowded_out[rest.searchsorted(rest)]
    kept = (chosen == places).nonzero()[0]
    places[kept] = np.arange(len(kept))
    return nodes.take(kept), places.take(chosen)


class Source(Protocol):
    """Where subgraphs come from: a graph folder or a store."""

    @property
    def schema(self) -> Schema: ...

    def locate(self, ids: Sequence[str]) -> tuple[Tensor, NDArray[np.bool_]]:
        """The source's own names for those of `ids` that it can score, and a mask of which those are."""

    def subgraph(self, nodes: Tensor, needs: Needs) -> Subgraph:
        """The same sample every time, for one or more located nodes. Raises `MismatchError`."""

    def ids(self, nodes: Tensor) -> list[str]:
        """The user's ids for nodes of a subgraph that this source gave."""
