"""A forest's inputs: a node's own values, and summaries of its sampled neighbours.

A tree turns a change in the last bit into another leaf. So everything here is computed from raw values, in
float64, and in an order that the other nodes of the batch cannot affect.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from itertools import islice
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from ringfence.graph.schema import NO_LABEL, Needs
from ringfence.graph.subgraph import Array, Level, Subgraph
from ringfence.models.summaries import LARGEST, label_shares, summarise

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]

FLAGGED_CATEGORIES = 8
RECENT = 8  # Transactions.
NEWEST_LABELS = (1, 3)


class View(IntEnum):
    """How much a forest sees. Each view's inputs begin with those of the one before."""

    OWN = 0  # The node's columns.
    MEANS = 1  # Its context and degrees, its neighbours' means, and their labels.
    RANGES = 2  # The mean, least and greatest value in the group that it forms with its neighbours.
    TWO_HOPS = 3  # Means and labels at the second hop.


class _Table(NamedTuple):
    """A row for each node of a level, in two parts: widening the raw values would take a pass of its own."""

    raw: NDArray[np.float32]
    derived: Floats


_NO_ROWS = _Table(np.empty((0, 0), np.float32), np.empty((0, 0)))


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

    def compute(self, subgraph: Subgraph[Any]) -> list[NDArray[np.float32]]:
        """[batch, inputs] for each view up to this one, with NaN for a missing value."""
        blocks, ends, rows, width = [], [], len(subgraph), 0
        for added in islice(self._blocks(subgraph.arrays().narrow(self.needs.fanouts)), self.view + 1):
            for block in added:
                blocks.append(block.reshape(rows, -1))
                width += block.size // rows
            ends.append(width)
        widest = _bounded(np.concatenate(blocks, axis=1, dtype=np.float64)).astype(np.float32)
        return [widest[:, :end] for end in ends]

    def _blocks(self, subgraph: Subgraph[Array]) -> Iterator[list[NDArray[Any]]]:
        """What each view adds."""
        batch = subgraph.levels[0]
        yield [self._encode(batch, self._every_column)]

        own, near = self._describe(batch), self._describe(subgraph.levels[1])
        index, mask = subgraph.hops[0].index, subgraph.hops[0].mask
        means, *ranges = summarise(*near, index, mask, *own)
        labels = subgraph.visible_labels()
        yield [subgraph.context, batch.degrees, means, self._label_shares(labels)]

        # Everyone in a clique gets the same ranges, so trees can tell one ring from another.
        timed = self.needs.kind == "transactions"
        yield ranges + (self._habits(_joined(own)[:, None], near, index, mask, labels) if timed else [])

        hop = subgraph.hops[1]
        onward = _means(self._describe(subgraph.levels[2]), hop.index, hop.mask)
        yield [
            _means(
                _Table(np.empty((len(onward), 0), np.float32), onward.reshape(len(onward), -1)), index, mask
            ),
            self._label_shares(subgraph.visible_labels(2).reshape(*index.shape[:2], -1)),
        ]

    @cached_property
    def _every_column(self) -> tuple[int, ...]:
        return tuple(range(len(self.vocabularies)))

    @cached_property
    def _priors(self) -> Floats:
        return np.array(self.priors)

    def _encode(self, level: Level[Array], columns: tuple[int, ...]) -> NDArray[np.float32]:
        """A category becomes its rank by frequency, and the commonest few get a flag each."""
        if columns == self._every_column and not any(self.vocabularies):
            return np.ascontiguousarray(level.values)
        values, flags = level.values.take(np.array(columns, int), axis=1), []
        for position, column in enumerate(columns):
            if codes := self.vocabularies[column]:
                matches = values[:, position, None] == np.array(codes)
                values[:, position] = np.where(matches.any(axis=1), matches.argmax(axis=1), len(codes))
                flags.append(matches[:, :FLAGGED_CATEGORIES])
        return np.concatenate([values, *flags], axis=1)

    def _describe(self, level: Level[Array]) -> _Table:
        """What is summarised of a node when it is another's neighbour."""
        degrees = level.degrees[:, :0] if self.needs.kind == "transactions" else level.degrees
        return _Table(self._encode(level, self.summarised), np.log1p(degrees.astype(np.float64, "C")))

    def _habits(
        self, own: Floats, near: _Table, index: Integers, mask: NDArray[np.bool_], labels: Integers
    ) -> list[Floats]:
        """A transaction against its keys' habits, in ways that a burst of fraud does not blur."""
        earlier = np.where(
            mask.transpose(2, 0, 1)[..., None], _joined(near)[index.transpose(2, 0, 1)], np.nan
        )
        # NaN sorts last, so the middle of those present is the median.
        middle = ((~np.isnan(earlier)).sum(axis=0, keepdims=True) - 1).clip(min=0) // 2
        median = np.take_along_axis(np.sort(earlier, axis=0), middle, axis=0)[0]
        legitimate, fraud = (_means(near, index, chosen) for chosen in (labels == 0, labels > 0))
        newness = (labels != NO_LABEL).cumsum(axis=2)
        return [
            *(
                _ratio(each, median)
                for each in (own, np.fmax.reduce(earlier), np.fmax.reduce(earlier[:RECENT]))
            ),
            *(_ratio(each, legitimate) for each in (own, fraud)),
            *(self._label_shares(np.where(newness <= count, labels, NO_LABEL)) for count in NEWEST_LABELS),
        ]

    def _label_shares(self, visible: Integers) -> Floats:
        return label_shares(visible, self._priors)


def _bounded(values: Floats) -> Floats:
    """`clip`, without the overhead that a single request would feel."""
    return np.minimum(np.maximum(values, -LARGEST), LARGEST)


def _joined(table: _Table) -> Floats:
    return np.concatenate([_bounded(table.raw.astype(np.float64)), table.derived], axis=1)


def _means(table: _Table, index: Integers, mask: NDArray[np.bool_]) -> Floats:
    means: Floats = summarise(*table, index, mask, *_NO_ROWS)[0]
    return means


def _ratio(above: Floats, below: NDArray[Any]) -> Floats:
    return above / np.where(below == 0, np.nan, below)
