"""A forest's inputs: a node's own values, and summaries of its sampled neighbours.

A tree turns a change in the last bit into another leaf. So everything here is computed from raw values, in
float64, and in an order that the other nodes of the batch cannot affect.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from ringfence.graph.schema import NO_LABEL, Needs
from ringfence.graph.subgraph import Level, Subgraph

Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]

LARGEST = 1e30  # scikit-learn refuses infinities, and sums its float32 inputs to look for them.
FLAGGED_CATEGORIES = 8


@dataclass(frozen=True, kw_only=True)
class Aggregates:
    """The recipe for a forest's inputs."""

    needs: Needs
    vocabularies: tuple[tuple[float, ...], ...]  # Each column's category codes, the commonest first.
    summarised: tuple[int, ...]  # The columns that are also read from neighbours.
    priors: tuple[float, ...]  # Each class's share of the training labels.

    @classmethod
    def from_dict(cls, saved: dict[str, Any]) -> Self:
        return cls(
            needs=Needs.from_dict(saved["needs"]),
            vocabularies=tuple(map(tuple, saved["vocabularies"])),
            summarised=tuple(saved["summarised"]),
            priors=tuple(saved["priors"]),
        )

    def compute(self, subgraph: Subgraph) -> NDArray[np.float32]:
        """[batch, inputs], with NaN for a missing value. With no hops, only the user's own columns."""
        subgraph = subgraph.narrow(self.needs.fanouts)
        batch = subgraph.levels[0]
        blocks = [self._encode(batch, tuple(range(len(self.vocabularies))))]
        if subgraph.hops:
            blocks += [subgraph.context.numpy(), batch.degrees.numpy(), *self._first_hop(subgraph)]
        if len(subgraph.hops) > 1:
            blocks += self._second_hop(subgraph)
        inputs = np.concatenate([block.reshape(len(subgraph), -1) for block in blocks], axis=1)
        return inputs.clip(-LARGEST, LARGEST).astype(np.float32)

    def _encode(self, level: Level, columns: tuple[int, ...]) -> Floats:
        """A category becomes its rank by frequency, and the commonest few get a flag each."""
        values = level.values.numpy()[:, columns].astype(np.float64).clip(-LARGEST, LARGEST)
        flags = []
        for position, column in enumerate(columns):
            if codes := self.vocabularies[column]:
                matches = values[:, position, None] == np.array(codes)
                values[:, position] = np.where(matches.any(axis=1), matches.argmax(axis=1), len(codes))
                flags.append(matches[:, :FLAGGED_CATEGORIES])
        return np.concatenate([values, *flags], axis=1)

    def _describe(self, level: Level) -> Floats:
        """[n, width]: what is summarised of a node when it is another's neighbour."""
        values = self._encode(level, self.summarised)
        if self.needs.kind == "transactions":
            return values
        return np.concatenate([values, np.log1p(level.degrees.numpy(), dtype=np.float64)], axis=1)

    def _first_hop(self, subgraph: Subgraph) -> list[Floats]:
        hop = subgraph.hops[0]
        own = self._describe(subgraph.levels[0])[:, None]
        values = _gather(self._describe(subgraph.levels[1]), hop.index.numpy(), hop.mask.numpy())
        mean = _mean(values)
        blocks = [mean, own - mean, np.fmax.reduce(values, axis=0), np.fmin.reduce(values, axis=0)]
        if self.needs.labels:
            blocks.append(self._label_shares(subgraph.visible_labels().numpy()))
        return blocks

    def _second_hop(self, subgraph: Subgraph) -> list[Floats]:
        near, far = subgraph.hops
        onward = _mean(_gather(self._describe(subgraph.levels[2]), far.index.numpy(), far.mask.numpy()))
        blocks = [_mean(_gather(onward.reshape(len(onward), -1), near.index.numpy(), near.mask.numpy()))]
        if self.needs.labels:
            blocks.append(self._label_shares(subgraph.visible_labels(2).flatten(2).numpy()))
        return blocks

    def _label_shares(self, labels: NDArray[np.int64]) -> Floats:
        """[batch, relations, classes - 1]: each class's share of the visible labels, drawn to its prior.

        Not counts, since a model that trained on a split's labels is served with every label visible.
        """
        counts = (labels[..., None] == np.arange(1, len(self.priors))).sum(axis=2)
        visible = (labels != NO_LABEL).sum(axis=2)[..., None]
        return (counts + np.array(self.priors[1:])) / (visible + 1)


def _gather(values: Floats, index: NDArray[np.int64], mask: Mask) -> Floats:
    """[k, n, relations, width]: each neighbour's row of `values`, or NaN where there is no neighbour."""
    padded = np.concatenate([values, np.full((1, values.shape[1]), np.nan)])
    return padded.take(np.where(mask, index, -1).transpose(2, 0, 1), axis=0)


def _mean(values: Floats) -> Floats:
    """Over the first axis, leaving out NaN."""
    present = ~np.isnan(values)
    # Unlike a sum, which may add in pairs depending on the shape, a running sum has only one order.
    total = np.where(present, values, 0).cumsum(axis=0)[-1]
    with np.errstate(invalid="ignore"):
        return total / present.sum(axis=0)
