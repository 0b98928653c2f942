"""Requests, replies and their limits, for the service, its OpenAPI schema and the client alike."""

from typing import Annotated, Literal

from msgspec import Meta, Struct, field

from ringfence.graph.schema import MAX_ID_BYTES

MAX_ITEMS = 10_000  # Ids or rows in a request.
MAX_HEAD_BYTES = 64 * 2**10
MAX_BODY_BYTES = 16 * 2**20
MAX_BODY_VALUES = 1_000_000

Id = Annotated[str, Meta(max_length=MAX_ID_BYTES)] | int
Value = str | int | float | bool | None
Time = Annotated[
    str | int | float | None, Meta(description="Written as in the imported file. By default, now.")
]
_Items = Meta(max_length=MAX_ITEMS)


class _Request(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """A misspelt field is refused: ignoring `"wirte": false` would store a transaction."""


class ScoreRequest(_Request, frozen=True):
    """The nodes to score. `7` and `"7"` are the same node."""

    node_ids: Annotated[list[Id], _Items, Meta(examples=[["a", 7]])]
    explain: bool = False


class TransactionsRequest(_Request, frozen=True):
    """Rows with the imported file's own columns. With `"write": false` they are scored and not stored."""

    transactions: Annotated[list[dict[str, Value]], _Items]
    write: bool = True


class Node(_Request, frozen=True):
    """Features that are left out stay as they are, and null clears one."""

    id: Id
    features: dict[str, Value] = field(default_factory=dict)
    time: Time = None


class Edge(_Request, frozen=True):
    """An undirected edge. The relation may be left out if the graph has only one."""

    src: Id
    dst: Id
    relation: str | int | None = None
    time: Time = None


class Label(_Request, frozen=True):
    """A label, written as in the imported file; null withdraws it."""

    id: Id
    label: Value
    time: Time = None


class NodesRequest(_Request, frozen=True):
    nodes: Annotated[list[Node], _Items]


class EdgesRequest(_Request, frozen=True):
    edges: Annotated[list[Edge], _Items]


class LabelsRequest(_Request, frozen=True):
    labels: Annotated[list[Label], _Items]


class Reason(Struct, frozen=True):
    """Something that moved a score, and by how much: a positive amount raised it."""

    kind: Literal["feature", "relation", "neighbour"]
    name: str
    amount: float
    value: float | str | None


class Score(Struct, frozen=True, omit_defaults=True, gc=False):
    """The probability of fraud or, with more classes, of the likeliest `class`; `flagged` is then null."""

    node_id: str
    score: float | None
    flagged: bool | None
    class_: str | None = field(default=None, name="class")
    reasons: list[Reason] | None = None
    error: Annotated[str | None, Meta(description="Why there is no score.")] = None
    model_version: Annotated[
        str | None, Meta(description="On a stored decision that another version than the reply's made.")
    ] = None


class Scores(Struct, frozen=True, omit_defaults=True):
    """One entry for each id or transaction, in order."""

    model_version: str
    scores: list[Score]
    graph_id: Annotated[str, Meta(description="The published graph, on which live writes are laid.")]
    snapshot_age: Annotated[
        float | None,
        Meta(description="Of a snapshot model: how many seconds old the graph that it scored is."),
    ] = None


class Written(Struct, frozen=True, omit_defaults=True):
    """The writes are committed, and the next score sees them."""

    written: int
    overruled: Annotated[list[str], Meta(description="Ids that are erased, or have a newer write.")] = []


class ModelInfo(Struct, frozen=True, kw_only=True):
    """The model that is serving, what it reads, and the published graph that it reads from."""

    model_version: str
    kind: str
    classes: tuple[str, ...]
    threshold: float
    columns: tuple[str, ...]
    relations: tuple[str, ...]
    fanouts: tuple[int, ...]
    graph_kind: str
    graph_id: str
    generation: str


class Signal(Struct, frozen=True):
    """The score or a feature, and its population stability index against the model's reference."""

    name: str
    status: Literal["stable", "drifted", "not enough data"]
    psi: float | None


class DriftWindow(Struct, frozen=True, kw_only=True):
    """The serving version's recent traffic on all replicas. A rate is null until there are 100 scores."""

    window: str
    scores: int
    samples: int
    alert_rate: float | None
    reference_alert_rate: float | None
    unknown_rate: float | None
    score: Signal
    features: Annotated[list[Signal], Meta(description="Those that moved most come first.")]


class Quality(Struct, frozen=True, kw_only=True):
    """How the decisions of the last `days` turned out, as far as their labels are known."""

    days: int
    precision: float | None
    recall: float | None
    outcomes: dict[Literal["caught", "false_alarm", "missed", "cleared"], int]


class Drift(Struct, frozen=True, kw_only=True):
    model_version: str
    windows: list[DriftWindow]
    quality: list[Quality]
    newest_write_age_seconds: float | None


class Status(Struct, frozen=True):
    status: str


class Problem(Struct, frozen=True):
    """Why a request was refused."""

    detail: str
