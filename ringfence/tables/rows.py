"""Turns the JSON rows of a live request into writes, reading them as the import read its files."""

from array import array
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from math import nan
from typing import Any, TypeVar

from ringfence.errors import InputError
from ringfence.graph.schema import DAY, Schema
from ringfence.graph.writes import EdgeWrite, LabelWrite, NodeWrite, TransactionWrite, TransferWrite
from ringfence.tables.cells import CellError, as_category_name, as_id, as_link
from ringfence.tables.classes import LabelParser
from ringfence.tables.reading import Amount, Reading, fingerprint
from ringfence.tables.times import latest_allowed
from ringfence.tables.wording import listed, quoted

T = TypeVar("T")
Row = Mapping[str, Any]


class RowReader:
    """Each method checks all its rows, and raises `InputError` with the row (from 1) and column at fault."""

    def __init__(self, schema: Schema) -> None:
        self._schema = schema
        self._reading = reading = Reading.from_dict(schema.reading)
        notation = reading.notation
        self._as_time = notation.time_parser()
        self._as_label = LabelParser(schema.classes, reading.label_words)
        self._features = {column.name: notation.parser(column.name, column.kind) for column in schema.columns}
        self._dates = {column.name for column in schema.columns if column.kind == "date"}
        self._ignored = frozenset(reading.ignored)
        self._links = {name: partial(as_link, name) for name in schema.relations}
        amounts = reading.amounts or tuple(map(Amount, schema.amounts))
        self._amounts = [(amount.name, amount.column, amount.parser(notation)) for amount in amounts]
        if schema.kind == "transfers":
            own = [reading.src, reading.dst, *(amount.column for amount in amounts)]
        else:
            own = [*self._links, *self._features, *filter(None, [reading.label])]
        self._columns = dict.fromkeys([*filter(None, [reading.id, reading.time]), *own])

    def transactions(self, rows: Sequence[Row]) -> list[TransactionWrite | TransferWrite]:
        """Rows with the imported file's own columns."""
        if self._schema.kind == "graph":
            raise InputError("This graph was imported from nodes and edges. Use POST /nodes and POST /edges.")
        read: Callable[[Row], TransactionWrite | TransferWrite]
        read = self._transfer if self._schema.kind == "transfers" else self._transaction
        return self._each(rows, self._columns, read)

    def nodes(self, rows: Sequence[Row], now: int) -> list[NodeWrite]:
        """Rows of id, features and perhaps time, which is otherwise `now`. A null feature is cleared."""
        if self._schema.kind == "transactions":
            raise InputError("The nodes of this graph are transactions. Use POST /transactions.")
        return self._each(rows, ("id", "features", "time"), partial(self._node, now))

    def edges(self, rows: Sequence[Row]) -> list[EdgeWrite]:
        """Rows of src, dst and, if the graph has several, relation."""
        if self._schema.kind != "graph":
            raise InputError(
                f"The edges of this graph come from {self._schema.kind}. Use POST /transactions."
            )
        return self._each(rows, ("src", "dst", "relation", "time"), self._edge)

    def labels(self, rows: Sequence[Row], now: int) -> list[LabelWrite]:
        """Rows of id, label and perhaps time, which is otherwise `now`. A null label is withdrawn."""
        return self._each(rows, ("id", "label", "time"), partial(self._label, now))

    def _each(self, rows: Sequence[Row], columns: Collection[str], read: Callable[[Row], T]) -> list[T]:
        writes = []
        for number, row in enumerate(rows, 1):
            try:
                self._check_columns(row, columns, "a row")
                writes.append(read(row))
            except InputError as error:
                raise InputError(f"Row {number}: {error}.") from None
        return writes

    def _check_columns(self, row: object, columns: Collection[str], what: str) -> None:
        if not isinstance(row, dict):
            raise InputError(f"{what} must be an object of names and values")
        for name in row:
            if name not in columns and name not in self._ignored:
                raise InputError(f"{quoted(name)} is unknown. The names are {listed(columns) or 'none'}")

    def _transaction(self, row: Row) -> TransactionWrite:
        reading = self._reading
        time = _needed(reading.time, self._time(row, reading.time))
        values = {}
        for name, parser in self._features.items():
            if (value := _cell(row, name, parser)) is not None:
                values[name] = float(time - value) / DAY if name in self._dates else value
        links = {
            name: key
            for name, parser in self._links.items()
            if (key := _cell(row, name, parser, secret=True)) is not None
        }
        label = _cell(row, reading.label, self._as_label)
        return TransactionWrite(_id(row, reading.id), time, _single(values), links, label)

    def _transfer(self, row: Row) -> TransferWrite:
        reading = self._reading
        src, dst = _cell(row, reading.src, as_id), _cell(row, reading.dst, as_id)
        if src is None and dst is None:
            raise InputError(f"{reading.src} and {reading.dst} are both missing")
        time = _needed(reading.time, self._time(row, reading.time)) if self._schema.timed else 0
        cells = {name: _cell(row, column, parser) for name, column, parser in self._amounts}
        packed = array("f", [nan if value is None else value for value in cells.values()])
        amounts = {name: value for name, value in zip(cells, packed, strict=True) if value == value}
        return TransferWrite(
            src, dst, time, fingerprint(bytes(packed), _cell(row, reading.id, as_id)), amounts
        )

    def _node(self, now: int, row: Row) -> NodeWrite:
        features = {} if row.get("features") is None else row["features"]
        self._check_columns(features, self._features, "features")
        values = {}
        for name in features:
            if name in self._features:
                value = _cell(features, name, self._features[name])
                values[name] = nan if value is None else float(value) / DAY if name in self._dates else value
        time = self._time(row, "time")
        return NodeWrite(_id(row, "id"), _single(values), now if time is None else time)

    def _edge(self, row: Row) -> EdgeWrite:
        relations = self._schema.relations
        relation = _cell(row, "relation", as_category_name) or (relations[0] if len(relations) == 1 else None)
        if relation not in relations:
            raise InputError(f"relation must be one of {listed(relations)}")
        self._time(row, "time")  # An edge is never replaced, so its time decides nothing.
        return EdgeWrite(_id(row, "src"), _id(row, "dst"), relation)

    def _label(self, now: int, row: Row) -> LabelWrite:
        if "label" not in row:
            raise InputError("label is missing. To withdraw one, give null")
        time = self._time(row, "time")
        return LabelWrite(
            _id(row, "id"), _cell(row, "label", self._as_label), now if time is None else time, time
        )

    def _time(self, row: Row, column: str | None) -> int | None:
        time = _cell(row, column, self._as_time)
        if column and time is not None and time > latest_allowed():
            raise InputError(f"{column} {quoted(row[column])} is more than a day in the future")
        return time


def _cell(row: Row, column: str | None, parser: Callable[[object], T], *, secret: bool = False) -> T | None:
    if column is None or (cell := row.get(column)) is None:
        return None
    try:
        return parser(cell)
    except CellError as error:
        shown = "" if secret or isinstance(cell, dict | list) else f" {quoted(cell)}"
        raise InputError(f"{column}{shown} {error}") from None


def _needed(column: str | None, value: T | None) -> T:
    if value is None:
        raise InputError(f"{column} is missing")
    return value


def _id(row: Row, column: str | None) -> str:
    return _needed(column, _cell(row, column, as_id))


def _single(values: dict[str, float]) -> dict[str, float]:
    """Rounded to float32, as a graph folder holds them."""
    return dict(zip(values, array("f", values.values()), strict=True))
