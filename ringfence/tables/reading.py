"""How an import read its files. `Schema.reading` stores this, so that live rows are read alike."""

from collections.abc import Callable
from functools import partial
from typing import Any, Self

import msgspec
from xxhash import xxh3_64_intdigest

from ringfence.errors import InputError
from ringfence.graph.keys import node_key
from ringfence.graph.schema import ColumnKind
from ringfence.tables.cells import as_boolean, as_category, as_category_name, as_number
from ringfence.tables.times import DateOrder, TimeUnit, as_time

VERSION = 1

Parser = Callable[[object], float | None]


class Notation(msgspec.Struct, frozen=True):
    """How the files write numbers and times."""

    decimal_commas: tuple[str, ...] = ()  # The columns that have one; the rest have a point.
    date_order: DateOrder | None = None
    time_unit: TimeUnit | None = None

    def parser(self, column: str, kind: ColumnKind) -> Parser:
        """Reads a feature's cell. A date comes as microseconds, since its value may depend on the row."""
        if kind == "number":
            return partial(as_number, "comma" if column in self.decimal_commas else "point")
        if kind == "date":
            return partial(as_time, self.date_order, None)
        return as_boolean if kind == "boolean" else as_category

    def time_parser(self) -> Callable[[object], int | None]:
        return partial(as_time, self.date_order, self.time_unit)


class Amount(msgspec.Struct, frozen=True):
    """Something that is summed over an account's transfers: a column, or whether it holds one category."""

    column: str
    kind: ColumnKind = "number"
    category: str | None = None

    @property
    def name(self) -> str:
        return self.column if self.category is None else f"{self.column}={self.category}"

    def parser(self, notation: Notation) -> Parser:
        return notation.parser(self.column, self.kind) if self.category is None else self._indicate

    def _indicate(self, cell: object) -> float | None:
        name = as_category_name(cell)
        return None if name is None else float(name == self.category)


class Reading(msgspec.Struct, frozen=True, kw_only=True):
    """The defaults serve a graph that was not made from tables."""

    version: int = VERSION
    notation: Notation = Notation()
    # The columns of a transaction or transfer that have a role.
    id: str | None = "id"
    time: str | None = "time"
    label: str | None = "label"
    src: str = "src"
    dst: str = "dst"
    amounts: tuple[Amount, ...] = ()
    label_words: dict[str, str | None] = {}  # The class of each label value met; None is unknown.
    ignored: tuple[str, ...] = ()  # Accepted in a live row, and dropped.

    def to_dict(self) -> dict[str, Any]:
        # Through JSON, so that a schema equals its saved self: tuples come back as lists.
        return msgspec.json.decode(msgspec.json.encode(self), type=dict[str, Any])

    @classmethod
    def from_dict(cls, saved: dict[str, Any]) -> Self:
        if saved.get("version", VERSION) != VERSION:
            raise InputError("This graph was imported by another version of Ringfence. Import it again.")
        return msgspec.convert(saved, cls)


def fingerprint(amounts: bytes, transfer_id: str | None) -> int:
    """Tells apart two transfers between the same accounts at the same time. `amounts` are float32."""
    return xxh3_64_intdigest(amounts, 0 if transfer_id is None else node_key(transfer_id))
