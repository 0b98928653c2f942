"""Reads labels and splits, from a table's own columns or from files of their own."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ringfence.errors import InputError
from ringfence.graph.contents import Part
from ringfence.graph.schema import ALWAYS, NO_LABEL
from ringfence.tables.cells import CellError, as_word
from ringfence.tables.classes import BINARY, LabelParser, Meanings, label_word, settle_classes
from ringfence.tables.columns import read_times
from ringfence.tables.index import Index
from ringfence.tables.inference import is_id_name
from ringfence.tables.options import ImportOptions
from ringfence.tables.reading import Notation
from ringfence.tables.table import Table
from ringfence.tables.wording import listed

ID_NAMES = ("id", "nodeid", "node", "accountid", "account", "address", "userid", "user", "customerid")
FRAUD_NAMES = ("label", "isfraud", "fraud", "fraudlabel", "fraudflag", "isfraudulent")
_OWN_LABEL_NAMES = (*FRAUD_NAMES, "class")
# Outside a labels file, a column named y or target is as likely a feature.
_LABEL_NAMES = (*_OWN_LABEL_NAMES, "target", "y")

_EVENTS = ("", "label", "labelled", "labeled", "report", "reported", "chargeback", "fraud", "flagged")
_TIME_NAMES = tuple(event + time for event in _EVENTS for time in ("time", "timestamp", "date", "at"))
_PARTS = {"train": Part.TRAIN, "test": Part.TEST} | dict.fromkeys(["val", "valid", "validation"], Part.VAL)


@dataclass(frozen=True)
class LabelColumns:
    """Where one table keeps its labels."""

    table: Table
    id: str
    label: str
    time: str | None = None


@dataclass(frozen=True)
class Labels:
    classes: tuple[str, ...]
    meanings: Meanings
    values: NDArray[np.int16]  # [nodes]
    times: NDArray[np.int64] | None  # [nodes]
    known: NDArray[np.int64] | None  # When its class was first reported, if that was earlier.

    @property
    def fields(self) -> dict[str, Any]:
        """Its part of `Contents`."""
        return {"labels": self.values, "label_times": self.times, "label_known": self.known}


def find_id(table: Table, flag: str, name: str | None, like: str | None = None) -> str:
    """The id column: the one named, else one named `like` the main table's, else the evident one."""
    id_named = [column for column in table.unused if is_id_name(column)]
    guesses = [*filter(None, [like]), *ID_NAMES, *(id_named if len(id_named) == 1 else [])]
    return table.require("the id", flag, name, guesses)


def own_labels(
    table: Table, id_column: str, options: ImportOptions, file: Table | None
) -> list[LabelColumns]:
    """The label column of the nodes or transactions themselves, if they have one."""
    name = options.label
    if name is not None and file is not None and table.match(name) is None:
        name = None
    column = table.find("the label", "--label", name, _OWN_LABEL_NAMES)
    return [] if column is None else [LabelColumns(table, id_column, column)]


def file_labels(
    table: Table | None, options: ImportOptions, *, id_like: str | None = None, time_like: str | None = None
) -> list[LabelColumns]:
    """The columns of the labels file, if there is one."""
    if table is None:
        if options.label_time:
            # Passed over, that column would become a feature, and one that gives the label away.
            raise InputError(
                "--label-time names a column of a --labels file. Move the labels and their times to one."
            )
        return []
    name = options.label
    if name is not None and id_like is not None and table.match(name) is None:
        name = None  # It may be the main table's, which `own_labels` checks.
    label = table.require("the label", "--label", name, _LABEL_NAMES)
    time_names = [*_TIME_NAMES, *filter(None, [time_like])]
    time = table.find("the label's time", "--label-time", options.label_time, time_names)
    only = table.unused[0] if len(table.unused) == 1 else None
    return [LabelColumns(table, find_id(table, "--label-id", options.label_id or only, id_like), label, time)]


def read_labels(
    sources: Sequence[LabelColumns], index: Index, notation: Notation, options: ImportOptions
) -> Labels:
    """A later source overrides an earlier one for the ids that it lists."""
    found = {word for source in sources for word in _words(source)}
    where = " with ".join(f"{source.table.name} (column {listed([source.label])})" for source in sources)
    classes, meanings = settle_classes(found, where or "The import", options)
    values = np.full(len(index), NO_LABEL, np.int16)
    times = np.full(len(index), ALWAYS) if any(source.time for source in sources) else None
    known = None if times is None else times.copy()
    for source in sources:
        table = source.table
        given = _class_numbers(source, classes, meanings)
        rows = index.locate(table, source.id)
        when = np.broadcast_to(ALWAYS, len(rows))
        if source.time:
            when = read_times(table, source.time, notation, required=False).fill_null(ALWAYS).to_numpy()
        last = _latest(source, rows, given, when)
        values[rows], values[last["row"]] = given, last["label"]
        if times is not None and known is not None:
            times[rows], times[last["row"]] = when, last["time"]
            known[rows], known[last["row"]] = when, last["known"]
        table.uses[source.label] += _describe(classes, meanings)
    return Labels(classes, meanings, values, times, known)


def _words(source: LabelColumns) -> set[str]:
    pieces = source.table.in_pieces(lambda piece: piece.parse(source.label, label_word, pl.String))
    return {word for words in pieces for word in words.drop_nulls().unique()}


def _class_numbers(source: LabelColumns, classes: tuple[str, ...], meanings: Meanings) -> NDArray[np.int16]:
    parser = LabelParser(classes, meanings)
    pieces = source.table.in_pieces(lambda piece: piece.parse(source.label, parser, pl.String))
    numbers = pl.concat(names.cast(pl.Enum(classes)).to_physical().cast(pl.Int16) for names in pieces)
    return numbers.fill_null(NO_LABEL).to_numpy()


def _latest(
    source: LabelColumns, rows: NDArray[np.int32], labels: NDArray[np.int16], times: NDArray[np.int64]
) -> pl.DataFrame:
    """Of each `row` listed more than once, the latest `label` and `time`, and when that was `known`."""
    again = (np.bincount(rows) > 1)[rows]
    given = pl.DataFrame({"row": rows[again], "label": labels[again], "time": times[again]})
    clash = np.zeros(len(rows), bool)
    clash[again] = given.select(pl.col("label") != pl.col("label").first().over("row", "time")).to_series()
    source.table.check(source.id, clash, "has another label in an earlier row. Keep one, or give each a time")
    given = given.with_columns(known=pl.col("time").min().over("row", "label"))
    return given.sort("time").unique("row", keep="last")


def read_splits(table: Table | None, index: Index, id_like: str | None = None) -> dict[str, NDArray[np.int8]]:
    if table is None:
        return {}
    id_column = find_id(table, "a header of id", None, id_like)
    rows = index.locate(table, id_column)
    table.check(id_column, ~pl.Series(rows).is_first_distinct(), "is in an earlier row too")
    splits = {}
    for name in table.unused:
        cells = table.parse(name, as_word, pl.String).str.to_lowercase()
        if not cells.is_in(list(_PARTS)).any():
            table.ignore(name, "holds no train, val or test")
            continue
        splits[name] = np.zeros(len(index), np.int8)
        splits[name][rows] = table.parse(name, _as_part, pl.Int8).fill_null(Part.NONE.value).to_numpy()
        table.uses[name] = "a split"
    if not splits:
        raise InputError(f"{table.name} needs a column for each split, holding train, val, test or nothing.")
    return splits


def _as_part(cell: object) -> int | None:
    if (word := as_word(cell)) is None:
        return None
    if word.lower() not in _PARTS:
        raise CellError("is not train, val, test or empty")
    return _PARTS[word.lower()].value


def _describe(classes: tuple[str, ...], meanings: Meanings) -> str:
    titles: dict[str | None, str] = {"1": "fraud", "0": "legitimate"} if classes == BINARY else {}
    groups = {
        title: [word for word in meanings if meanings[word] == meaning]
        for meaning, title in (titles | {None: "unknown"}).items()
    }
    return "".join(f"; {title}: {listed(group, 4)}" for title, group in groups.items() if group)
