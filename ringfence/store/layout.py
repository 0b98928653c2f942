"""The store's keys and its two small documents. docs/formats.md describes the whole layout."""

from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Self

import msgspec
import numpy as np
from numpy.typing import NDArray

from ringfence.errors import MismatchError, StoreError
from ringfence.graph.folder import JournalMark
from ringfence.graph.needs import Selection, Selections
from ringfence.graph.schema import ALWAYS, WHOLE, Needs, Schema
from ringfence.store.records import HEAD, RecordFormat

FORMAT = 1
FEW = 32  # Fewer keys than this are made sooner without NumPy.
ERASED = b"rf:erased"  # A list of node keys that outlives every generation.
WRITE_LEASE = b"rf:lease:write"
PUBLISH_LEASE = b"rf:lease:publish"


class State(msgspec.Struct, frozen=True):
    """The one key that every commit changes, and every read checks."""

    format: int = FORMAT
    generation: str = ""  # The one being served.
    building: str = ""  # The one being published; only its publisher may switch to it.
    stale: tuple[str, ...] = ()  # Generations whose keys are still to be dropped.
    position: int = 0  # Of the newest journal entry.
    digest: int = 0  # Of the journal up to there.
    dropped: int = 0  # Journal entries up to here have been deleted.
    clock: int = ALWAYS  # The time of the newest transaction or transfer.

    @classmethod
    def decode(cls, stored: bytes | None) -> Self:
        if stored is None:
            return cls()
        state = msgspec.json.decode(stored, type=cls)
        if state.format != FORMAT:
            raise StoreError(f"The store has format {state.format}, not {FORMAT}. Upgrade Ringfence.")
        return state

    def encode(self) -> bytes:
        return msgspec.json.encode(self)


def prefix_of(generation: str) -> bytes:
    """Short, so that Redis holds a record's key in 16 bytes, and unlike any other program's keys."""
    return b"rf" + bytes(letter | 0x80 for letter in generation.encode())


def description_key(generation: str) -> bytes:
    return prefix_of(generation) + b":description"


@dataclass(frozen=True, kw_only=True)
class Generation:
    """One published graph, and the keys that hold it."""

    name: str
    schema: Schema
    graph_id: str
    nodes: int  # As published; live writes are not counted.
    snapshot: str  # The folder that, with the journal after `position`, holds everything.
    position: int
    mark: JournalMark | None  # The snapshot's own; None if no live write was ever folded into it.
    retain: int | None = None
    since: int = ALWAYS  # With `retain`, the time of the oldest transaction that can be scored.

    @classmethod
    def decode(cls, stored: bytes) -> Self:
        saved = msgspec.json.decode(stored)
        mark = saved["mark"] and JournalMark(**saved["mark"])
        return cls(**saved | {"schema": Schema.from_dict(saved["schema"]), "mark": mark})

    def encode(self) -> bytes:
        return msgspec.json.encode(asdict(self))

    @cached_property
    def records(self) -> RecordFormat:
        return RecordFormat(self.schema)

    @cached_property
    def _selections(self) -> Selections:
        return Selections(self.schema)

    @cached_property
    def _prefix(self) -> bytes:
        return prefix_of(self.name)

    def select(self, needs: Needs) -> Selection:
        """Raises `MismatchError` unless this generation can serve a model with these needs."""
        selection = self._selections[needs]
        if self.schema.kind != "transactions" and max(needs.fanouts, default=0) > HEAD:
            fanout = "all" if WHOLE in needs.fanouts else max(needs.fanouts)
            raise MismatchError(
                f"The model has a fan-out of {fanout}, and a store serves at most {HEAD}. "
                "Use it with `ringfence score`, or train with a smaller fan-out."
            )
        if self.retain is not None and len(needs.fanouts) > 1:
            raise MismatchError(
                "The model reads two hops, which --retain does not keep. Publish with --retain all."
            )
        return selection

    def key(self, kind: bytes, owner: int) -> bytes:
        """The key of a node's or link's record or list."""
        return self._prefix + kind + owner.to_bytes(8, "little")

    def keys(self, kind: bytes, owners: NDArray[np.uint64]) -> list[bytes]:
        """`key` for many owners."""
        if len(owners) < FEW:
            return [self.key(kind, owner) for owner in owners.tolist()]
        head = self._prefix + kind
        keys = np.empty(len(owners), [("head", f"S{len(head)}"), ("owner", "<u8")])
        keys["head"], keys["owner"] = head, owners
        listed: list[bytes] = keys.view(f"V{keys.itemsize}").tolist()
        return listed


# The kinds of key.
NODE = b"n"
VALUE_TIMES = b"v"  # When each of a node's values was written live.
LINKED = b"t"  # A link key's transactions.
FRAUDS = b"f"  # A link key's known frauds.
TRANSFERS = (b"i", b"o")  # An account's transfers in and out.
COUNTERPARTIES = (b"I", b"O")


def overflow(relation: int) -> bytes:
    """The neighbours that do not fit in a node's record."""
    return b"e%x:" % relation
