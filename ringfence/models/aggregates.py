"""A forest's inputs: a node's own values, and summaries of its sampled neighbours.

A tree turns a change in the last bit into another leaf. So everything here is computed from raw values, in
float64, and in an order that the other nodes of the batch cannot affect.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum
from functools import reduce
from itertools import islice
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from ringfence.graph.schema import NO_LABEL, Needs
from ringfence.graph.subgraph import Hop, Level, Subgraph

Floats = NDArray[np.float64]

LARGEST = 1e30  # scikit-learn refuses infinities, and sums its float32 inputs to look for them.
FLAGGED_CATEGORIES = 8
RECENT = 8  # Transactions.
NEWEST_LABELS = (1, 3)


class View(IntEnum):
    """How much a forest sees. Each view's inputs begin with those of the one before."""

    OWN = 0  # The node's columns.
    MEANS = 1  # Its context and degrees, its neighbours' means, and their labels.
    RANGES = 2  # The mean, least and greatest value in the group that it forms with its neighbours.
    TWO_HOPS = 3  # Means and labels at the second hop.


@dataclass(frozen=True, kw_only=True)
class Aggregates:
    """The recipe for a forest's inputs."""

    view: View
    needs: Needs
    vocabularies: tuple[tuple[float, ...], ...]  # Each column's category codes, the commonest first.
    summarised: tuple[int, ...]  # The columns that are also read from neighbours.
    priors: tuple[float, ...]  # Each class's share of the training labels.

    @classmethod
    def from_dict(cls, saved: dict[str, Any]) -> Self:
        return cls(
            view=View(saved["view"]),
            needs=Needs.from_dict(saved["needs"]),
            vocabularies=tuple(map(tuple, saved["vocabularies"])),
            summarised=tuple(saved["summarised"]),
            priors=tuple(saved["priors"]),
        )

    def compute(self, subgraph: Subgraph) -> list[NDArray[np.float32]]:
        """[batch, inputs] for each view up to this one, with NaN for a missing value."""
        views, blocks = [], []
        for added in islice(self._blocks(subgraph.narrow(self.needs.fanouts)), self.view + 1):
            blocks += [block.reshape(len(subgraph), -1) for block in added]
            views.append(_bounded(np.concatenate(blocks, axis=1)).astype(np.float32))
        return views

    def _blocks(self, subgraph: Subgraph) -> Iterator[list[NDArray[Any]]]:
        """What each view adds."""
        batch = subgraph.levels[0]
        yield [self._encode(batch, tuple(range(len(self.vocabularies))))]

        neighbours = _gather(self._describe(subgraph.levels[1]), subgraph.hops[0])
        total, count = _total(neighbours)
        labels = subgraph.visible_labels().numpy()
        yield [
            subgraph.context.numpy(),
            batch.degrees.numpy(),
            _ratio(total, count),
            self._label_shares(labels),
        ]

        # Everyone in a clique gets the same values here, so trees can tell one ring from another.
        own = self._describe(batch)[:, None]
        yield [
            _ratio(total + np.where(np.isnan(own), 0, own), count + ~np.isnan(own)),
            np.fmin(np.fmin.reduce(neighbours), own),
            np.fmax(np.fmax.reduce(neighbours), own),
            *(self._habits(own, neighbours, labels) if self.needs.kind == "transactions" else []),
        ]

        onward = _ratio(*_total(_gather(self._describe(subgraph.levels[2]), subgraph.hops[1])))
        yield [
            _ratio(*_total(_gather(onward.reshape(len(onward), -1), subgraph.hops[0]))),
            self._label_shares(subgraph.visible_labels(2).flatten(2).numpy()),
        ]

    def _encode(self, level: Level, columns: tuple[int, ...]) -> Floats:
        """A category becomes its rank by frequency, and the commonest few get a flag each."""
        chosen = level.values.numpy().take(np.array(columns, int), axis=1)
        values = _bounded(chosen.astype(np.float64))
        flags = []
        for position, column in enumerate(columns):
            if codes := self.vocabularies[column]:
                matches = values[:, position, None] == np.array(codes)
                values[:, position] = np.where(matches.any(axis=1), matches.argmax(axis=1), len(codes))
                flags.append(matches[:, :FLAGGED_CATEGORIES])
        return np.concatenate([values, *flags], axis=1) if flags else values

    def _describe(self, level: Level) -> Floats:
        """[n, width]: what is summarised of a node when it is another's neighbour."""
        values = self._encode(level, self.summarised)
        if self.needs.kind == "transactions":
            return values
        return np.concatenate([values, np.log1p(level.degrees.numpy(), dtype=np.float64)], axis=1)

    def _habits(self, own: Floats, earlier: Floats, labels: NDArray[np.int64]) -> list[Floats]:
        """A transaction against its keys' habits, in ways that a burst of fraud does not blur."""
        # NaN sorts last, so the middle of those present is the median.
        middle = ((~np.isnan(earlier)).sum(axis=0, keepdims=True) - 1).clip(min=0) // 2
        median = np.take_along_axis(np.sort(earlier, axis=0), middle, axis=0)[0]
        legitimate, fraud = (
            _ratio(*_total(np.where(chosen.transpose(2, 0, 1)[..., None], earlier, np.nan)))
            for chosen in (labels == 0, labels > 0)
        )
        newness = (labels != NO_LABEL).cumsum(axis=2)
        return [
            *(
                _ratio(each, median)
                for each in (own, np.fmax.reduce(earlier), np.fmax.reduce(earlier[:RECENT]))
            ),
            *(_ratio(each, legitimate) for each in (own, fraud)),
            *(self._label_shares(np.where(newness <= count, labels, NO_LABEL)) for count in NEWEST_LABELS),
        ]

    def _label_shares(self, visible: NDArray[np.int64]) -> Floats:
        """[batch, relations, classes - 1]: each class's share of the visible labels, drawn to its prior.

        Not counts, since a model that trained on a split's labels is served with every label visible.
        """
        labels = visible[..., None]
        counts = (labels == np.arange(1, len(self.priors))).sum(axis=2)
        shares: Floats = (counts + np.array(self.priors[1:])) / ((labels != NO_LABEL).sum(axis=2) + 1)
        return shares


def _bounded(values: Floats) -> Floats:
    """`clip`, without the overhead that a single request would feel."""
    return np.minimum(np.maximum(values, -LARGEST), LARGEST)


def _gather(values: Floats, hop: Hop) -> Floats:
    """[k, n, relations, width]: each neighbour's row of `values`, or NaN where there is no neighbour."""
    padded = np.concatenate([values, np.full((1, values.shape[1]), np.nan)])
    return padded.take(np.where(hop.mask.numpy(), hop.index.numpy(), -1).transpose(2, 0, 1), axis=0)


def _total(values: Floats) -> tuple[Floats, NDArray[np.int64]]:
    """The sum and the count over the first axis, leaving out NaN."""
    present = ~np.isnan(values)
    # One slice at a time: numpy's own sum adds in pairs or in turn, depending on the shape.
    return reduce(np.add, np.where(present, values, 0)), present.sum(axis=0)


def _ratio(above: Floats, below: NDArray[Any]) -> Floats:
    return above / np.where(below == 0, np.nan, below)
