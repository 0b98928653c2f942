"""The one seam: a source turns ids and needs into a `Subgraph`, and a model turns that into scores."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Generic, Protocol, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from typing_extensions import TypeVar

from ringfence.compiled import compiled
from ringfence.graph.schema import NO_LABEL, Needs, Schema

A = TypeVar("A", Tensor, NDArray[Any], default=Tensor)

SPREAD = 0x1E3779B97F4A7C15  # Odd, and with no pattern, so that multiplying by it scatters row numbers.


@dataclass(frozen=True, kw_only=True)
class Level(Generic[A]):
    """The n nodes at one distance from the scored ones. Past the first level, see `merge_repeats`."""

    nodes: A  # [n] int64. The source's own name for each node.
    values: A  # [n, columns] float32. Raw, with NaN for a missing value.
    degrees: A  # [n, relations] float32. True degrees; zero for a transaction's neighbours.
    labels: A  # [n] int64. Models read these through `Subgraph.visible_labels` alone.
    times: A | None = None  # [n] int64. A transaction's time, or the time an account is seen at.
    known: A | None = None  # [n] int64. With `times`: after when each label may be seen.


@dataclass(frozen=True)
class Hop(Generic[A]):
    """Up to k neighbours per relation for each node of a level. The first j are the sample of fan-out j."""

    index: A  # [n, relations, k] int64 rows of the next level; any valid row where masked out.
    mask: A  # [n, relations, k] bool
    # With the fan-out WHOLE nothing is padded: all three are [edges], and this is row * relations + relation.
    lists: A | None = None


@dataclass(frozen=True, kw_only=True)
class Subgraph(Generic[A]):
    """`levels[0]` is the batch, in the order asked for; `hops[i]` leads from `levels[i]` to the next."""

    levels: tuple[Level[A], ...]
    hops: tuple[Hop[A], ...]
    context: A  # [batch, len(needs.context)] float32. Raw, with NaN for a missing value.
    legitimate_after: int | None = None  # The age past which no fraud label means legitimate.
    snapshot: A | None = None  # [batch, width] if the needs name one; NaN for a node newer than it.

    def __len__(self) -> int:
        return len(self.context)

    def map(self, change: Callable[[A], A]) -> Self:
        """The same subgraph with every tensor changed, for instance moved to another device."""

        def changed(part: Level[A] | Hop[A]) -> dict[str, A]:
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

    def arrays(self: "Subgraph[Tensor]", fanouts: Sequence[int]) -> "Subgraph[NDArray[Any]]":
        """`narrow` for a sample, over NumPy's views of the tensors: a call costs a third as much there."""
        hops = [
            Hop(hop.index.numpy()[..., :k], hop.mask.numpy()[..., :k])
            for k, hop in zip(fanouts, self.hops, strict=False)
        ]
        levels = [
            Level(**{name: tensor.numpy() for name, tensor in vars(level).items() if tensor is not None})
            for level in self.levels[: len(hops) + 1]
        ]
        return Subgraph(
            levels=tuple(levels),
            hops=tuple(hops),
            context=self.context.numpy(),
            legitimate_after=self.legitimate_after,
        )

    def paths(self, depth: int) -> Hop[A]:
        """Where each walk of `depth` hops from the batch ends: [batch, relations, k, ..., relations, k]."""
        ends = self.hops[0]
        for hop in self.hops[1:depth]:
            ends = Hop(hop.index[ends.index], hop.mask[ends.index] & ends.mask[..., None, None])
        return ends

    def visible_labels(self, depth: int = 1) -> A:
        """The labels at the ends of `paths(depth)`; NO_LABEL for the node's own and for any not yet known."""
        batch, level, ends = self.levels[0], self.levels[depth], self.paths(depth)
        per_target = (-1, *[1] * 2 * depth)
        labels = level.labels.take(ends.index)
        if batch.times is not None and level.times is not None and level.known is not None:
            now = batch.times.reshape(per_target)
            labels = _only(labels, level.known.take(ends.index) < now)
            if self.legitimate_after is not None:
                matured = level.times.take(ends.index) + self.legitimate_after < now
                labels = labels - NO_LABEL * (matured & (labels == NO_LABEL))
        return _only(labels, ends.mask & (level.nodes.take(ends.index) != batch.nodes.reshape(per_target)))

    def ages(self: "Subgraph[Tensor]", hop: int = 0) -> Tensor:
        """[n, relations, k] microseconds from neighbour to node; zero except between transactions."""
        near, far, edges = self.levels[hop].times, self.levels[hop + 1].times, self.hops[hop]
        if near is None or far is None:
            return torch.zeros_like(edges.index)
        return (near[:, None, None] - far[edges.index]) * edges.mask


def _only(labels: A, visible: A) -> A:
    shown: A = (labels - NO_LABEL) * visible + NO_LABEL
    return shown


def merge_repeats(
    neighbours: Tensor, mask: Tensor, near: Tensor, rare: bool = False
) -> tuple[Tensor, Tensor]:
    """The next level's nodes, and the `Hop.index` into them. A level is never empty: `near` lends a node.

    Repeats are left in if they are `rare`, since finding them would cost more than encoding them twice.
    """
    if neighbours.is_cuda:
        # Merging would stall on the host and change shapes; a GPU encodes the repeats for less.
        return neighbours.long().flatten(), torch.arange(mask.numel(), device=mask.device).view(mask.shape)
    nodes, index = _distinct(
        np.ascontiguousarray(neighbours.numpy(), np.int64).ravel(), mask.numpy().ravel(), not rare
    )
    return torch.from_numpy(nodes) if len(nodes) else near[:1], torch.from_numpy(index.reshape(mask.shape))


@compiled("UniTuple(i8[::1], 2)(i8[::1], b1[::1], b1)")
def _distinct(
    nodes: NDArray[np.int64], present: NDArray[np.bool_], merge: bool
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """`np.unique` of those present, with its inverse, in the order first seen and through a hash table."""
    kept, index, count = np.empty(len(nodes), np.int64), np.empty(len(nodes), np.int64), 0
    places = np.empty(len(nodes), np.uint32)
    for place in range(len(nodes)):
        kept[count], places[count], index[place] = nodes[place], place, count * present[place]
        count += present[place]
    if not merge:
        return kept[:count], index
    size = 1
    while size < 4 * count:
        size *= 2
    table, last = np.empty(size, np.int32), size - 1  # Each cell is where in `kept` a node is first seen.
    for cell in range(size):
        table[cell] = -1
    # Filled from the end, so that the next loop has no branch on whether a node is new, which is a toss-up.
    for seen in range(count - 1, -1, -1):
        table[kept[seen] & last] = seen
    distinct, numbers, found = np.empty(count, np.int64), np.empty(count, np.int32), 0
    for seen in range(count):
        node = kept[seen]
        cell = node & last
        while kept[np.uint32(table[cell])] != node:
            cell = (cell + (node * SPREAD >> 32 | 1)) & last
            if table[cell] < 0:
                table[cell] = seen
        first = np.uint32(table[cell])
        distinct[found], numbers[seen] = node, found
        index[places[seen]] = numbers[first]
        found += int(first == seen)
    return distinct[:found], index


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
