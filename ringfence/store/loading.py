"""A graph folder as the keys of one generation."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ringfence.graph.folder import Graph
from ringfence.graph.history import evidence_time, horizon, is_fraud
from ringfence.graph.schema import LATEST
from ringfence.graph.timeline import Timeline, latest
from ringfence.progress import progress
from ringfence.store import layout
from ringfence.store.layout import Generation
from ringfence.store.outcomes import initial_outcomes
from ringfence.store.pages import KEYS, KNOWN_FRAUDS, ListFormat, history_format, write_list
from ringfence.store.records import HEAD, PRESENT, id_suffix, packed_time

Batch = dict[bytes, bytes | None]
_BATCH_BYTES = 1 << 20  # Small enough that Redis keeps answering scores between two batches.


def batches(graph: Graph, generation: Generation) -> Iterator[Batch]:
    rows = _rows_to_hold(graph, generation)
    step = max(_BATCH_BYTES // (generation.records.dtype.itemsize + 128), 1)
    for at in progress(range(0, len(rows), step), "Publishing nodes"):
        yield _records(graph, generation, rows[at : at + step])
    batch: Batch = initial_outcomes(graph, generation, rows)
    size = 0
    for form, key, entries in progress(_lists(graph, generation), "Publishing lists"):
        write_list(batch, form, key, entries)
        if (size := size + len(entries) + 128) >= _BATCH_BYTES:
            yield batch
            batch, size = {}, 0
    yield batch


def _held_from(generation: Generation) -> int:
    """The oldest transactions that can be scored still need their own history."""
    return generation.since - horizon(generation.schema)


def _rows_to_hold(graph: Graph, generation: Generation) -> NDArray[np.int64]:
    if generation.retain is None or graph.times is None:
        return np.arange(len(graph))
    held = graph.times >= _held_from(generation)
    if graph.schema.label_delay is not None:
        known = evidence_time(graph.schema, graph.times, graph.label_known)
        held |= is_fraud(graph.labels) & (known >= _held_from(generation))
    return np.flatnonzero(held)


def _records(graph: Graph, generation: Generation, rows: NDArray[np.int64]) -> Batch:
    fields = np.zeros(len(rows), generation.records.dtype)
    fields["status"], fields["values"] = PRESENT, graph.values[rows]
    fields["label"] = graph.labels[rows]
    if graph.times is not None:
        given = graph.labels[rows, None] == np.arange(len(graph.schema.classes))
        fields["time"] = graph.times[rows]
        fields["first_known"] = np.where(given, graph.label_known[rows, None], LATEST)
        fields["links"] = graph.array("link_keys")[graph.array("links")[rows]]
        fields["decision"] = graph.array("decisions")[rows]
        heads, ends = b"", np.zeros(len(rows), np.int64)
    else:
        lists = rows[:, None] * len(graph.schema.relations) + np.arange(len(graph.schema.relations))
        start, end = graph.offsets[lists], graph.offsets[lists + 1]
        fields["degrees"] = end - start
        places, mask = latest(start, end, HEAD)
        if graph.schema.kind == "graph":
            places = start[..., None] + np.arange(HEAD)
        heads, ends = graph.keys[graph.members[places[mask]]].tobytes(), 8 * mask.sum(axis=(1, 2)).cumsum()
    fixed, ids = fields.view(f"V{fields.itemsize}").tolist(), graph.ids.take(rows).to_pylist()
    times = map(packed_time, graph.label_times[rows].tolist())
    parts = zip(fixed, [0, *ends.tolist()], ends.tolist(), times, map(id_suffix, ids), strict=False)
    records = [part + heads[start:end] + time + suffix for part, start, end, time, suffix in parts]
    return dict(zip(generation.keys(layout.NODE, graph.keys[rows]), records, strict=True))


def _lists(graph: Graph, generation: Generation) -> Iterator[tuple[ListFormat, bytes, bytes]]:
    """Each list's format, key and sorted entries."""
    schema, keys, relations = graph.schema, graph.keys, len(graph.schema.relations)
    if schema.kind == "graph":
        for number, start, end in _stretches(graph.offsets[:-1] + HEAD, graph.offsets[1:]):
            owner = keys[number // relations]
            order = owner ^ keys[graph.members[start:end]]
            yield KEYS, generation.key(layout.overflow(number % relations), int(owner)), order.tobytes()
    elif schema.kind == "transfers":
        form, ties = history_format(schema), graph.array("entry_ties")
        for number, start, end in _stretches(graph.offsets[:-1], graph.offsets[1:]):
            account, direction = int(keys[number // 2]), number % 2
            columns = _columns(graph, graph.timeline, start, end)
            yield (
                form,
                generation.key(layout.TRANSFERS[direction], account),
                _entries(form, tie=ties[start:end], **columns),
            )
            others = np.array(sorted(set(columns["member"].tolist())), np.uint64)
            yield KEYS, generation.key(layout.COUNTERPARTIES[direction], account), others.tobytes()
    else:
        timelines = [(history_format(schema), layout.LINKED, graph.timeline)]
        if schema.label_delay is not None:
            timelines.append((KNOWN_FRAUDS, layout.FRAUDS, graph.frauds(graph.labels)))
        links = graph.array("link_keys")
        for form, kind, timeline in timelines:
            starts = timeline.cut(np.arange(len(links)), np.array(_held_from(generation)))
            for number, start, end in _stretches(starts, timeline.offsets[1:]):
                entries = _entries(form, **_columns(graph, timeline, start, end))
                yield form, generation.key(kind, int(links[number])), entries


def _stretches(starts: NDArray[np.int64], ends: NDArray[np.int64]) -> Iterator[tuple[int, int, int]]:
    """Those that are not empty, with their numbers."""
    for number in np.flatnonzero(ends > starts):
        yield int(number), int(starts[number]), int(ends[number])


def _columns(graph: Graph, timeline: Timeline, start: int, end: int) -> dict[str, NDArray[Any]]:
    members = graph.keys[timeline.members[start:end]]
    return {"time": timeline.times[start:end], "member": members, "amounts": timeline.amounts[start:end]}


def _entries(form: ListFormat, **columns: NDArray[Any]) -> bytes:
    entries = np.empty(len(columns["member"]), form.entry)
    for name, column in columns.items():
        entries[name] = column
    return entries.tobytes()
