"""A graph as plain columns: what an importer produces and `write_graph` takes."""

from dataclasses import dataclass, field
from enum import IntEnum

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ringfence.graph.schema import Schema

DECISION = np.dtype([("score", "<f4"), ("threshold", "<f4"), ("version", "<u4")])  # Version 0: none yet.


class Part(IntEnum):
    """A node's place in a split."""

    NONE = 0
    TRAIN = 1
    VAL = 2
    TEST = 3


@dataclass(frozen=True)
class Edges:
    """Undirected edges between rows. Repeats, reversals and self loops are dropped on writing."""

    src: NDArray[np.int32]
    dst: NDArray[np.int32]
    relation: NDArray[np.int16]  # Indexes `Schema.relations`.


@dataclass(frozen=True)
class Transfers:
    """Directed transfers between rows. Repeats, and transfers to the sender itself, are dropped."""

    src: NDArray[np.int32]
    dst: NDArray[np.int32]
    times: NDArray[np.int64]  # All zero if the graph is not timed.
    fingerprints: NDArray[np.uint64]  # Tells apart transfers between the same accounts at the same time.
    amounts: NDArray[np.float32]  # [transfers, len(Schema.amounts)]


@dataclass(frozen=True)
class Links:
    """When each transaction took place, and the keys that it shares with others."""

    times: NDArray[np.int64]  # [nodes]
    keys: NDArray[np.uint64]  # [nodes, relations] of `link_key`, or NO_LINK


@dataclass(frozen=True, kw_only=True)
class Contents:
    """Everything in a graph, one row a node."""

    schema: Schema
    ids: pa.Array  # Distinct strings.
    values: NDArray[np.float32]  # [nodes, len(schema.columns)]
    labels: NDArray[np.int16]  # Indexes `schema.classes`, or NO_LABEL.
    structure: Edges | Transfers | Links  # By `schema.kind`.
    label_times: NDArray[np.int64] | None = None  # When each label was given, or ALWAYS.
    label_known: NDArray[np.int64] | None = None  # When its class was first reported; by default, its time.
    splits: dict[str, NDArray[np.int8]] = field(default_factory=dict)  # Of `Part`.
    decisions: NDArray[np.void] | None = None  # Of DECISION, once live writes are folded in.
