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

Rows = NDArray[np.uint8]  # [records, width]: the first bytes of each. Past its end, they mean nothing.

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


def rows_of(records: Sequence[bytes], width: int) -> Rows:
    return np.array(records, f"S{width}").view(np.uint8).reshape(len(records), width)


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
        self.columns, relations = len(node_columns(schema)), len(schema.relations)
        fields: list[Any] = [("status", "u1"), ("label", "<i2")]
        fields += [("values", "<f4", (self.columns,))]
        if schema.kind == "transactions":
            fields += [("time", "<i8"), ("links", "<u8", (relations,)), ("decision", DECISION)]
            fields += [("first_known", "<i8", (len(schema.classes),))]  # When each class was first reported.
        else:
            fields += [("degrees", "<u4", (relations,))]
        self.dtype = np.dtype(fields)
        self.lists = 0 if schema.kind == "transactions" else relations
        blank = np.zeros(1, self.dtype)
        blank["label"], blank["values"] = NO_LABEL, np.nan
        if schema.kind == "transactions":
            blank["first_known"] = LATEST
        self._blank = blank.tobytes()

    def new(self, node_id: str) -> Record:
        return Record(self._fields(self._blank), [[] for _ in range(self.lists)], id_suffix(node_id))

    def open(self, stored: bytes) -> Record:
        at, heads = self.dtype.itemsize, []
        fields = self._fields(stored[:at])
        for degree in fields["degrees"].tolist() if self.lists else ():
            heads.append(np.frombuffer(stored, "<u8", min(degree, HEAD), at).tolist())
            at += 8 * len(heads[-1])
        id_at = len(stored) - 2 - int.from_bytes(stored[-2:], "little")
        label_time = int.from_bytes(stored[at:id_at], "little", signed=True) if at < id_at else ALWAYS
        return Record(fields, heads, stored[id_at:], label_time)

    def width(self, k: int) -> int:
        """How many bytes of a record hold its fixed part, and the first k neighbours of each relation."""
        return self.dtype.itemsize + (8 * (HEAD * (self.lists - 1) + k) if k and self.lists else 0)

    def fixed_parts(self, rows: Rows) -> NDArray[np.void]:
        return rows[:, : self.dtype.itemsize].view(self.dtype)[:, 0]

    def _fields(self, fixed: bytes) -> np.void:
        fields: np.void = np.frombuffer(bytearray(fixed), self.dtype)[0]
        return fields
