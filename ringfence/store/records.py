"""A node's record: all that scoring reads of it, in one value of bounded size.

A record is a fixed part, then each relation's first neighbours as 64-bit keys, then the label's time if it
has one, then the id and its length.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ringfence.graph.accounts import node_columns
from ringfence.graph.contents import DECISION
from ringfence.graph.schema import ALWAYS, LATEST, NO_LABEL, Schema

HEAD = 32  # Neighbours per relation in a record, and so the largest fan-out that a store serves.


# A record's first byte. Not an enum, which NumPy is slow to compare with.
PRESENT = 1  # It is 0 while only the node's label has arrived.
TOMBSTONE = b"\x02"  # The whole record of an erased node.


def id_suffix(node_id: str) -> bytes:
    """How the record of this id ends. Checking it keeps two ids with one hash apart."""
    text = node_id.encode()
    return text + len(text).to_bytes(2, "little")


def packed_time(label_time: int) -> bytes:
    return b"" if label_time == ALWAYS else label_time.to_bytes(8, "little", signed=True)


def id_of(record: bytes) -> str:
    return record[-2 - int.from_bytes(record[-2:], "little") : -2].decode()


@dataclass(eq=False)
class Record:
    """One record, opened to be changed."""

    fields: np.void
    heads: list[list[int]]
    suffix: bytes
    label_time: int = ALWAYS

    def encode(self) -> bytes:
        heads = b"".join(np.array(head, "<u8").tobytes() for head in self.heads)
        return self.fields.tobytes() + heads + packed_time(self.label_time) + self.suffix


class RecordFormat:
    def __init__(self, schema: Schema) -> None:
        relations = len(schema.relations)
        fields: list[Any] = [("status", "u1"), ("label", "<i2")]
        fields += [("values", "<f4", (len(node_columns(schema)),))]
        if schema.kind == "transactions":
            fields += [("time", "<i8"), ("links", "<u8", (relations,)), ("decision", DECISION)]
            fields += [("first_known", "<i8", (len(schema.classes),))]  # When each class was first reported.
        else:
            fields += [("degrees", "<u4", (relations,))]
        self.dtype = np.dtype(fields)
        self._lists = 0 if schema.kind == "transactions" else relations
        blank = np.zeros(1, self.dtype)
        blank["label"], blank["values"] = NO_LABEL, np.nan
        if schema.kind == "transactions":
            blank["first_known"] = LATEST
        self._blank = blank.tobytes()

    def new(self, node_id: str) -> Record:
        return Record(self._fields(self._blank), [[] for _ in range(self._lists)], id_suffix(node_id))

    def open(self, stored: bytes) -> Record:
        at, heads = self.dtype.itemsize, []
        fields = self._fields(stored[:at])
        for degree in fields["degrees"].tolist() if self._lists else ():
            heads.append(np.frombuffer(stored, "<u8", min(degree, HEAD), at).tolist())
            at += 8 * len(heads[-1])
        id_at = len(stored) - 2 - int.from_bytes(stored[-2:], "little")
        label_time = int.from_bytes(stored[at:id_at], "little", signed=True) if at < id_at else ALWAYS
        return Record(fields, heads, stored[id_at:], label_time)

    def fixed_parts(self, records: Sequence[bytes]) -> NDArray[np.void]:
        size = self.dtype.itemsize
        return np.frombuffer(b"".join([record[:size] for record in records]), self.dtype)

    def heads(
        self, records: Sequence[bytes], degrees: NDArray[np.uint32], k: int
    ) -> tuple[NDArray[np.int64], NDArray[np.bool_]]:
        """The first k neighbours in each relation, and which of them exist: both [n, relations, k]."""
        size = self.dtype.itemsize
        lengths = np.minimum(degrees, HEAD).astype(np.int64)
        ends = (size + 8 * lengths.sum(axis=1)).tolist()
        keys = np.frombuffer(
            b"".join([r[size:end] for r, end in zip(records, ends, strict=True)]) + bytes(8), "<i8"
        )
        starts = lengths.cumsum().reshape(lengths.shape) - lengths
        slots = np.arange(k)
        return keys.take(starts[..., None] + slots, mode="clip"), slots < lengths[..., None]

    def _fields(self, fixed: bytes) -> np.void:
        fields: np.void = np.frombuffer(bytearray(fixed), self.dtype)[0]
        return fields
