"""A graph folder and live writes, as the contents of the next folder."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ringfence.graph.contents import DECISION, Contents, Edges, Links, Part, Transfers
from ringfence.graph.folder import Graph
from ringfence.graph.keys import NO_LINK, node_key, node_keys
from ringfence.graph.lists import transfer_tie
from ringfence.graph.schema import ALWAYS, NO_LABEL
from ringfence.graph.writes import (
    EdgeWrite,
    Erasure,
    LabelWrite,
    NodeWrite,
    TransactionWrite,
    TransferWrite,
    Write,
    ids_of,
    label_index,
    value_rank,
)

W = TypeVar("W")


@dataclass
class _Nodes:
    """The rows of the next folder: the old ones that are not erased, then the new."""

    graph: Graph
    kept: NDArray[np.bool_]  # Of the old rows.
    added: list[str] = field(default_factory=list)
    rows: dict[str, int] = field(default_factory=dict)  # Of every node that a write names, unless erased.

    def extend(self, old: NDArray[Any], blank: Any) -> NDArray[Any]:
        return np.concatenate([old[self.kept], np.full((len(self.added), *old.shape[1:]), blank, old.dtype)])


def fold(graph: Graph, writes: Sequence[Write]) -> tuple[Contents, list[Write]]:
    """Also returns what the arrays cannot hold: tombstones, values' times, and labels not in force."""
    erased = {write.key for write in _only(Erasure, writes)}
    nodes = _number(graph, writes, erased)
    schema = graph.schema
    values = nodes.extend(graph.values[:, : len(schema.columns)], np.nan)
    labels = nodes.extend(graph.labels, NO_LABEL)
    times, known = nodes.extend(graph.label_times, ALWAYS), nodes.extend(graph.label_known, ALWAYS)

    decisions = None
    structure: Edges | Transfers | Links
    if schema.kind == "transactions":
        decisions = nodes.extend(graph.array("decisions"), np.zeros((), DECISION))
        structure = _links(nodes, _only(TransactionWrite, writes), values, labels, decisions)
    elif schema.kind == "transfers":
        structure = _transfers(nodes, _only(TransferWrite, writes))
    else:
        structure = _edges(nodes, _only(EdgeWrite, writes))

    carried: list[Write] = [
        *map(Erasure, sorted(erased)),
        *_set_values(nodes, _only(NodeWrite, writes), values),
    ]
    carried += _set_labels(nodes, _only(LabelWrite, writes), erased, labels, times, known)
    contents = Contents(
        schema=schema,
        ids=pa.concat_arrays([graph.ids.filter(nodes.kept), pa.array(nodes.added, pa.large_string())]),
        values=values,
        labels=labels,
        structure=structure,
        label_times=times,
        label_known=known,
        decisions=decisions,
        splits={name: nodes.extend(parts, Part.NONE) for name, parts in graph.splits.items()},
    )
    return contents, carried


def _only(kind: type[W], writes: Sequence[Write]) -> list[W]:
    return [write for write in writes if isinstance(write, kind)]


def _number(graph: Graph, writes: Sequence[Write], erased: set[int]) -> _Nodes:
    erased_keys = np.fromiter(erased, np.uint64, len(erased))
    nodes = _Nodes(graph, ~np.isin(graph.keys, erased_keys))
    labels_make_nodes = graph.schema.kind == "transfers"
    makes: dict[str, bool] = defaultdict(bool)
    for write in writes:
        for node_id in ids_of(write):
            makes[node_id] |= labels_make_nodes or not isinstance(write, LabelWrite)
    keys = node_keys(makes)
    renumbered, count = nodes.kept.cumsum() - 1, int(nodes.kept.sum())
    for node_id, key, old in zip(makes, keys.tolist(), graph.rows_of_keys(keys).tolist(), strict=True):
        if key in erased:
            continue
        if old >= 0:
            nodes.rows[node_id] = int(renumbered[old])
        elif makes[node_id]:
            nodes.rows[node_id] = count + len(nodes.added)
            nodes.added.append(node_id)
    return nodes


def _set_values(nodes: _Nodes, writes: Sequence[NodeWrite], values: NDArray[np.float32]) -> list[NodeWrite]:
    """Returns the winning writes, whose times must still beat an older write that comes later."""
    columns = {column.name: number for number, column in enumerate(nodes.graph.schema.columns)}
    winners: dict[tuple[str, str], tuple[int, float]] = {}
    for write in writes:
        for name, value in write.values.items():
            if write.id in nodes.rows and name in columns:
                rival = winners.get((write.id, name))
                if rival is None or value_rank(write.time, value) > value_rank(*rival):
                    winners[write.id, name] = (write.time, value)
    grouped: dict[tuple[str, int], dict[str, float]] = defaultdict(dict)
    for (node_id, name), (time, value) in winners.items():
        values[nodes.rows[node_id], columns[name]] = grouped[node_id, time][name] = value
    return [NodeWrite(node_id, named, time) for (node_id, time), named in grouped.items()]


def _set_labels(
    nodes: _Nodes,
    writes: Sequence[LabelWrite],
    erased: set[int],
    labels: NDArray[np.int16],
    times: NDArray[np.int64],
    known: NDArray[np.int64],
) -> list[LabelWrite]:
    """The latest label wins, and is known from when its class was first reported.

    Returns those that await their node or lost, one for each id and class, since they may yet be in force.
    """
    schema = nodes.graph.schema
    reports: dict[str, dict[int, tuple[int, int]]] = defaultdict(dict)  # By class: latest time, first known.
    for write in writes:
        if node_key(write.id) in erased:
            continue
        if write.id not in reports and (row := nodes.rows.get(write.id)) is not None:
            reports[write.id][int(labels[row])] = (int(times[row]), int(known[row]))
        label, first = label_index(write.label, schema), write.time if write.known is None else write.known
        time, since = reports[write.id].get(label, (write.time, first))
        reports[write.id][label] = (max(time, write.time), min(since, first))
    waiting = []
    for node_id, by_class in reports.items():
        if (row := nodes.rows.get(node_id)) is not None:
            _, labels[row] = max((time, label) for label, (time, _) in by_class.items())
            times[row], known[row] = by_class.pop(int(labels[row]))
            known[row] = times[row] if labels[row] == NO_LABEL else known[row]
            by_class.pop(NO_LABEL, None)
        names = {label: None if label == NO_LABEL else schema.classes[label] for label in by_class}
        waiting += [LabelWrite(node_id, names[label], *by_class[label]) for label in sorted(by_class)]
    return waiting


def _old_pairs(nodes: _Nodes) -> tuple[NDArray[Any], ...]:
    """Each old edge or transfer that is not erased, once: its entry, its ends' new rows, its relation."""
    graph = nodes.graph
    lists = np.repeat(np.arange(len(graph.offsets) - 1, dtype=np.int32), np.diff(graph.offsets))
    owners, relations = np.divmod(lists, np.int32(len(graph.schema.relations)))
    once = relations == 1 if graph.schema.kind == "transfers" else owners < graph.members
    once &= nodes.kept[owners] & nodes.kept[graph.members]
    renumbered = (nodes.kept.cumsum() - 1).astype(np.int32)
    return once, renumbered[owners[once]], renumbered[graph.members[once]], relations[once].astype(np.int16)


def _append(old: NDArray[Any], new: list[Any]) -> NDArray[Any]:
    return np.concatenate([old, np.array(new, old.dtype).reshape(len(new), *old.shape[1:])])


def _edges(nodes: _Nodes, writes: Sequence[EdgeWrite]) -> Edges:
    _, src, dst, relation = _old_pairs(nodes)
    rows, relations = nodes.rows, nodes.graph.schema.relations
    new = [write for write in writes if write.src in rows and write.dst in rows]
    return Edges(
        _append(src, [rows[write.src] for write in new]),
        _append(dst, [rows[write.dst] for write in new]),
        _append(relation, [relations.index(write.relation) for write in new]),
    )


def _transfers(nodes: _Nodes, writes: Sequence[TransferWrite]) -> Transfers:
    graph, rows = nodes.graph, nodes.rows
    once, src, dst, _ = _old_pairs(nodes)
    keys = graph.keys[nodes.kept]
    fingerprints = transfer_tie(keys[src], keys[dst], graph.array("entry_ties")[once])  # It undoes itself.
    new = [write for write in writes if write.src in rows and write.dst in rows]
    amounts = [[write.amounts.get(name, np.nan) for name in graph.schema.amounts] for write in new]
    return Transfers(
        _append(src, [rows[write.src or ""] for write in new]),
        _append(dst, [rows[write.dst or ""] for write in new]),
        _append(graph.timeline.times[once], [write.time for write in new]),
        _append(fingerprints, [write.fingerprint for write in new]),
        _append(graph.timeline.amounts[once], amounts),
    )


def _links(
    nodes: _Nodes,
    writes: Sequence[TransactionWrite],
    values: NDArray[np.float32],
    labels: NDArray[np.int16],
    decisions: NDArray[np.void],
) -> Links:
    """Also fills in the new rows' values and labels, and first decisions."""
    graph, schema = nodes.graph, nodes.graph.schema
    times = nodes.extend(graph.array("times"), ALWAYS)
    keys = nodes.extend(graph.array("link_keys")[graph.array("links")], NO_LINK)
    for write in writes:
        if (row := nodes.rows.get(write.id)) is None:
            continue
        if times[row] == ALWAYS:
            times[row], labels[row] = write.time, label_index(write.label, schema)
            values[row], keys[row] = write.values_in(schema), write.links_in(schema)
        if write.decision and not decisions["version"][row]:
            decisions[row] = write.decision.as_fields()
    return Links(times, keys)
