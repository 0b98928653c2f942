"""Live writes, checked and parsed. The journal holds these, so their fields are a stored format.

Values go by column name, so that a write replays onto a graph whose columns have since changed.
"""

import math
import time
from collections.abc import Sequence

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from ringfence.errors import InputError
from ringfence.graph.keys import NO_LINK
from ringfence.graph.schema import ALWAYS, DAY, MAX_ID_BYTES, NO_LABEL, Schema

LONGEST_LEAP = 180 * DAY  # Longer than any outage, and shorter than a mistyped year.


class Decision(Struct, frozen=True, array_like=True):
    """What was first said of a transaction."""

    score: float
    threshold: float
    version: int

    @property
    def flagged(self) -> bool:
        return self.score >= self.threshold

    def as_fields(self) -> tuple[float, float, int]:
        return self.score, self.threshold, self.version


class NodeWrite(Struct, frozen=True, array_like=True, tag="node"):
    """Creates a node and sets the named values; NaN clears one, and the rest stay as they are."""

    id: str
    values: dict[str, float]
    time: int


class EdgeWrite(Struct, frozen=True, array_like=True, tag="edge"):
    """Adds an undirected edge, and either end that is new."""

    src: str
    dst: str
    relation: str


class LabelWrite(Struct, frozen=True, array_like=True, tag="label"):
    """Sets or withdraws a label. The latest `time` wins."""

    id: str
    label: str | None  # One of `Schema.classes`.
    time: int
    # From when it is evidence: its `time`, if the user gave one. With None, the store takes the time of
    # its newest transaction, since every later one arrives after this label did.
    known: int | None


class TransferWrite(Struct, frozen=True, array_like=True, tag="transfer"):
    """Adds a transfer, and either account that is new. A row that lacks one account only adds the other."""

    src: str | None
    dst: str | None
    time: int
    fingerprint: int
    amounts: dict[str, float]


class TransactionWrite(Struct, frozen=True, array_like=True, tag="transaction"):
    """Adds a transaction. A value or link that is left out is missing."""

    id: str
    time: int
    values: dict[str, float]
    links: dict[str, int]  # Of `link_key`.
    label: str | None = None
    decision: Decision | None = None

    def values_in(self, schema: Schema) -> list[float]:
        return [self.values.get(column.name, math.nan) for column in schema.columns]

    def links_in(self, schema: Schema) -> NDArray[np.uint64]:
        return np.array([self.links.get(name, NO_LINK) for name in schema.relations], np.uint64)


class Erasure(Struct, frozen=True, array_like=True, omit_defaults=True, tag="erase"):
    """Erases a node and its edges for good."""

    key: int  # Of `node_key`, so that the tombstone does not keep the id.
    neighbours: list[int] | None = None  # For caches: the other records that it changed, if it lists them.


Write = NodeWrite | EdgeWrite | LabelWrite | TransferWrite | TransactionWrite | Erasure

_KINDS = {
    NodeWrite: ("graph", "transfers"),
    EdgeWrite: ("graph",),
    TransferWrite: ("transfers",),
    TransactionWrite: ("transactions",),
}


def ids_of(write: Write) -> tuple[str, ...]:
    if isinstance(write, EdgeWrite | TransferWrite):
        return tuple(end for end in (write.src, write.dst) if end is not None)
    return () if isinstance(write, Erasure) else (write.id,)


def check_fits(write: Write, schema: Schema) -> None:
    """Raise `InputError` if a graph with this schema has no place for the write."""
    if schema.kind not in _KINDS.get(type(write), (schema.kind,)):
        raise InputError(f"A graph of kind {schema.kind!r} takes no {write.__struct_config__.tag} writes.")
    if isinstance(write, EdgeWrite) and write.relation not in schema.relations:
        raise InputError(f"The graph has no relation {write.relation!r}.")
    if isinstance(write, LabelWrite | TransactionWrite) and write.label not in (None, *schema.classes):
        raise InputError(f"The graph has no class {write.label!r}.")
    for node_id in ids_of(write):
        if not 0 < len(node_id.encode()) <= MAX_ID_BYTES:
            raise InputError(f"An id must be 1 to {MAX_ID_BYTES} bytes long.")


def check_leaps(writes: Sequence[Write], clock: int) -> None:
    """Raise `InputError` for a transaction that is long after the one before it, and long before today.

    `clock` is the time of the newest one stored. It decides which labels have matured, and when one that is
    sent with no time becomes known, so a stray date would spoil both for every other transaction.
    """
    later = [write for write in writes if isinstance(write, TransactionWrite) and write.time > clock]
    present = time.time_ns() // 1000
    for write in sorted(later, key=lambda write: write.time):
        if clock != ALWAYS and clock + LONGEST_LEAP < write.time < present - LONGEST_LEAP:
            raise InputError(
                f"The transaction {write.id!r} is dated {(write.time - clock) // DAY:,} days after the "
                "newest other one, and would become the graph's present. Mend its time. If the gap is real, "
                "send the earlier ones first, or import it with them."
            )
        clock = write.time


def label_index(label: str | None, schema: Schema) -> int:
    return NO_LABEL if label is None else schema.classes.index(label)


def value_rank(when: int, value: float) -> tuple[int, bool, float]:
    """Of two writes to one value the higher rank wins, whichever came first: the later, else the larger."""
    missing = math.isnan(value)
    return when, not missing, 0.0 if missing else float(value)
