"""The one seam: a source turns ids and needs into a `Subgraph`, and a model turns that into scores."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Generic, Protocol, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from typing_extensions import TypeVar

from ringfence.graph.schema import NO_LABEL, Needs, Schema

Array = NDArray[Any]
A = TypeVar("A", Tensor, Array, default=Tensor)


@dataclass(frozen=True, kw_only=True)
class Level(Generic[A]):
    """The n nodes at one distance from the scored ones. Past the first level, see repeats.py."""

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
        levels = tuple(Level(**_changed(level, change)) for level in self.levels)
        hops = tuple(Hop(**_changed(hop, change)) for hop in self.hops)
        return replace(self, levels=levels, hops=hops, context=change(self.context))

    def narrow(self, fanouts: Sequence[int]) -> Self:
        """What a model with fewer hops or smaller fan-outs would have been given."""
        hops = [
            Hop(hop.index[..., :k], hop.mask[..., :k], hop.lists)
            for k, hop in zip(fanouts, self.hops, strict=False)
        ]
        return replace(self, levels=self.levels[: len(hops) + 1], hops=tuple(hops))

    def arrays(self: "Subgraph[Any]") -> "Subgraph[Array]":
        """Over NumPy's arrays, where a small call costs a third of torch's. Nothing is copied."""
        if isinstance(self.context, np.ndarray):
            return self
        return self._converted(Tensor.numpy, len(self.hops))

    def tensors(self: "Subgraph[Any]", hops: int) -> "Subgraph[Tensor]":
        """The reverse of `arrays`, for a reader of so many hops."""
        if isinstance(self.context, np.ndarray):
            return self._converted(torch.from_numpy, hops)
        return self

    def _converted(self, change: Callable[[Any], Any], hops: int) -> "Subgraph[Any]":
        return Subgraph(
            levels=tuple([Level(**_changed(level, change)) for level in self.levels[: hops + 1]]),
            hops=tuple([Hop(**_changed(hop, change)) for hop in self.hops[:hops]]),
            context=change(self.context),
            legitimate_after=self.legitimate_after,
            snapshot=None if self.snapshot is None else change(self.snapshot),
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


def _changed(part: Level[A] | Hop[A], change: Callable[[A], A]) -> dict[str, A]:
    return {name: change(tensor) for name, tensor in vars(part).items() if tensor is not None}


def _only(labels: A, visible: A) -> A:
    shown: A = (labels - NO_LABEL) * visible + NO_LABEL
    return shown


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
