"""Matching what a model needs with what a graph has."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from ringfence.graph.accounts import node_columns
from ringfence.graph.history import context_names
from ringfence.graph.schema import Needs, Schema


def offered(schema: Schema, fanouts: tuple[int, ...] = (), *, labels: bool = False) -> Needs:
    """The needs of a model that reads everything in the graph."""
    return Needs(
        kind=schema.kind,
        columns=node_columns(schema),
        context=context_names(schema),
        relations=schema.relations,
        fanouts=fanouts,
        labels=labels,
        label_delay=schema.label_delay,
    )


@dataclass(frozen=True)
class Selection:
    """Where a model's columns and relations are in a graph."""

    columns: NDArray[np.int64] | slice
    context: NDArray[np.int64] | slice
    relations: NDArray[np.int64] | slice

    @classmethod
    def of(cls, needs: Needs, schema: Schema) -> Self:
        """Raises `MismatchError` if the graph lacks any."""
        has = offered(schema)
        needs.check(has)

        return cls(
            _places(needs.columns, has.columns),
            _places(needs.context, has.context),
            _places(needs.relations, has.relations),
        )


def _places(wanted: tuple[object, ...], held: tuple[object, ...]) -> NDArray[np.int64] | slice:
    if wanted == held:
        return slice(None)  # The usual case, which then copies nothing.
    place = {item: number for number, item in enumerate(held)}
    return np.array([place[item] for item in wanted], np.int64)


class Selections:
    """Remembers the selections for one schema, since a source is asked the same thing on every batch."""

    _KEPT = 16

    def __init__(self, schema: Schema) -> None:
        self._schema = schema
        # Keyed by identity, because hashing a thousand columns would cost more than a small batch.
        self._known: dict[int, tuple[Needs, Selection]] = {}

    def __getitem__(self, needs: Needs) -> Selection:
        known = self._known.get(id(needs))
        if known is None:
            if len(self._known) >= self._KEPT:
                self._known.clear()
            known = self._known[id(needs)] = (needs, Selection.of(needs, self._schema))
        return known[1]
