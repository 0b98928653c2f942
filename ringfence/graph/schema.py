"""What a graph holds, and what a model needs of it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, Protocol, Self

from ringfence.errors import MismatchError

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    from ringfence.graph.folder import Graph

# Every time and duration is an int64 of microseconds; times count from 1970, UTC.
SECOND = 1_000_000
HOUR = 3600 * SECOND
DAY = 24 * HOUR
ALWAYS = -(2**62)  # The time of an imported value that came with none, so any live write is newer.
LATEST = 2**62  # Later than every write.

NO_LABEL = -1
MAX_ID_BYTES = 512
MAX_CLASSES = 100
ONLY_RELATION = "edge"  # Its name, where the edges came with none.
WHOLE = 2**31 - 1  # The fan-out that reads every neighbour. Only a graph folder serves it.

GraphKind = Literal["graph", "transfers", "transactions"]
ColumnKind = Literal["number", "boolean", "category", "date"]


@dataclass(frozen=True)
class Column:
    """One raw feature, held as a float32 with NaN for a missing value.

    A boolean is 0 or 1, a category is its `category_code`, and a date is days since 1970 or, on a
    transaction, days before that transaction.
    """

    name: str
    kind: ColumnKind = "number"
    categories: tuple[str, ...] = field(default=(), compare=False)  # The commonest ones, for display.

    @classmethod
    def from_dict(cls, saved: dict[str, Any]) -> Self:
        return cls(saved["name"], saved["kind"], tuple(saved["categories"]))


def _restored(saved: dict[str, Any]) -> dict[str, Any]:
    """Fields from JSON, which has turned tuples into lists and columns into dicts."""
    tuples = {name: tuple(value) for name, value in saved.items() if isinstance(value, list)}
    return saved | tuples | {"columns": tuple(map(Column.from_dict, saved["columns"]))}


@dataclass(frozen=True, kw_only=True)
class Schema:
    """The shape of a graph. `dataclasses.asdict` saves it."""

    kind: GraphKind
    columns: tuple[Column, ...]  # The user's own features of a node.
    relations: tuple[str, ...]  # ("in", "out") for transfers; the link columns for transactions.
    classes: tuple[str, ...] = ("0", "1")  # Of two, the second is fraud.
    amounts: tuple[str, ...] = ()  # Summed over histories. On transactions, each is also a column.
    timed: bool = False  # Whether transfers or transactions have a time.
    label_delay: int | None = None
    unlabelled_legitimate: bool = False
    reading: dict[str, Any] = field(default_factory=dict)  # The import's options, to read live rows alike.

    @classmethod
    def from_dict(cls, saved: dict[str, Any]) -> Self:
        return cls(**_restored(saved))

    @cached_property
    def amount_columns(self) -> list[int]:
        """Where a transaction's amounts are among its columns."""
        names = [column.name for column in self.columns]
        return [names.index(amount) for amount in self.amounts]

    @property
    def legitimate_after(self) -> int | None:
        """The age past which a transaction with no label counts as legitimate, if there is one."""
        return self.label_delay if self.unlabelled_legitimate else None


class SnapshotModel(Protocol):
    """Scores a whole graph at once, so a store serves what it made of the snapshot, `width` values a node."""

    name: str  # A digest of `encoded`.
    encoded: bytes
    width: int

    def compute(self, graph: "Graph", without: Sequence[int] = ()) -> "NDArray[np.float32]":
        """[nodes, width], as if the rows in `without` had no edges. Raises `MismatchError`."""

    def look_up(self, graph: "Graph", rows: "NDArray[np.int64]") -> "NDArray[np.float32]":
        """Those rows of `compute(graph)`, which is kept for the next call."""


@dataclass(frozen=True, kw_only=True)
class Needs:
    """What a model reads. A source returns columns and relations in this order."""

    kind: GraphKind
    columns: tuple[Column, ...]  # Of every node.
    context: tuple[str, ...] = ()  # Derived from a transaction's history, for the scored node alone.
    relations: tuple[str, ...]
    fanouts: tuple[int, ...]  # Neighbours per node and relation, at each hop.
    labels: bool = False  # Whether it reads neighbours' labels.
    label_delay: int | None = None
    snapshot: SnapshotModel | None = None  # The model itself, if it is one.

    @classmethod
    def from_dict(cls, saved: dict[str, Any]) -> Self:
        return cls(**_restored(saved))

    @property
    def sampled(self) -> bool:
        """Whether a score depends on a bounded sample alone, so that it can be explained by changing that."""
        return self.snapshot is None and WHOLE not in self.fanouts

    def check(self, offered: Self) -> None:
        """Raise `MismatchError` unless `offered`, all that a graph has, covers these needs."""
        if self.kind != offered.kind:
            raise MismatchError(f"The model scores a graph of kind {self.kind!r}, not {offered.kind!r}.")
        if self.label_delay not in (None, offered.label_delay):
            raise MismatchError(
                f"The model was trained with --label-delay {(self.label_delay or 0) / DAY:g}d. "
                "Import the graph with the same delay, or train on this graph."
            )
        columns = set(offered.columns)
        lacking = [
            *(f"{column.kind} column {column.name!r}" for column in self.columns if column not in columns),
            *(f"relation {name!r}" for name in self.relations if name not in offered.relations),
            *(f"derived column {name!r}" for name in self.context if name not in offered.context),
        ]
        if lacking:
            more = f" (and {len(lacking) - 5} more)" if len(lacking) > 5 else ""
            raise MismatchError(
                f"The graph lacks what the model needs: {', '.join(lacking[:5])}{more}. "
                "Import it with these, or train on this graph."
            )
