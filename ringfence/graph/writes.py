"""Live writes, checked and parsed. The journal holds these, so their fields are a stored format.

Values go by column name, so that a write replays onto a graph whose columns have since changed.
"""

from msgspec import Struct


class Decision(Struct, frozen=True, array_like=True):
    """What was first said of a transaction."""

    score: float
    threshold: float
    version: int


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


class Erasure(Struct, frozen=True, array_like=True, tag="erase"):
    """Erases a node and its edges for good."""

    key: int  # Of `node_key`, so that the tombstone does not keep the id.


Write = NodeWrite | EdgeWrite | LabelWrite | TransferWrite | TransactionWrite | Erasure
