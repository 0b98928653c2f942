"""Reading just enough of many paged lists to answer questions about given times."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from ringfence.graph.schema import LATEST
from ringfence.graph.timeline import Timeline, terms
from ringfence.store.pages import BRANCH, LEAF, ListFormat, required
from ringfence.store.views import View


@dataclass(slots=True)
class Query:
    """The times at which a list will be cut. Before each anchor, the latest k entries are read as well."""

    probes: list[int] = field(default_factory=list)
    anchors: list[int] = field(default_factory=list)


@dataclass(slots=True)
class _Page:
    list_key: bytes
    query: Query
    data: bytes = b""
    opened: dict[int, "_Page"] = field(default_factory=dict)  # By row; the other rows stand in as totals.


def read_timeline(
    view: View, form: ListFormat, keys: Sequence[bytes], queries: Sequence[Query], k: int
) -> Timeline:
    """List i of the timeline is `keys[i]`. It takes one round trip for each level of the deepest tree."""
    roots = [
        _Page(key, query, data or b"") for key, query, data in zip(keys, queries, view.get(keys), strict=True)
    ]
    frontier = roots
    while wanted := [
        (form.child(page.list_key, page.data, 1 + row * form.widths[BRANCH]), child)
        for page in frontier
        if page.data and page.data[0] == BRANCH
        for row, child in _open_rows(page, form, k).items()
    ]:
        frontier = [child for _, child in wanted]
        for child, data in zip(frontier, view.get([key for key, _ in wanted]), strict=True):
            child.data = required(data)
    return _flatten(form, roots)


def _open_rows(page: _Page, form: ListFormat, k: int) -> dict[int, _Page]:
    rows = form.rows(page.data)
    firsts = rows["time"].tolist()

    def query_of(row: int) -> Query:
        if row not in page.opened:
            page.opened[row] = _Page(page.list_key, Query())
        return page.opened[row].query

    for probe in page.query.probes:
        if row := bisect_left(firsts, probe):
            query_of(row - 1).probes.append(probe)
    counts = rows["totals"][:, 0].tolist()
    for anchor in page.query.anchors:
        if row := bisect_left(firsts, anchor):
            query_of(row - 1).anchors.append(anchor)
            # The anchor may be just past the first entry of its page, so earlier pages supply the rest.
            lacking, row = k - 1, row - 1
            while lacking > 0 and row:
                row -= 1
                if LATEST not in (anchors := query_of(row).anchors):
                    anchors.append(LATEST)
                lacking -= counts[row]
    return page.opened


def _flatten(form: ListFormat, roots: Sequence[_Page]) -> Timeline:
    runs: tuple[list[bytes], list[bytes]] = ([], [])  # Of entries, and of branch rows.
    kinds, lengths, ends = [], [], [0]

    def emit(kind: int, rows: bytes) -> None:
        runs[kind].append(rows)
        kinds.append(kind == LEAF)
        lengths.append(len(rows) // form.widths[kind])

    def visit(page: _Page) -> None:
        at, width = 1, form.widths[BRANCH]
        for row in sorted(page.opened):
            if at < 1 + row * width:
                emit(BRANCH, page.data[at : 1 + row * width])
            visit(page.opened[row])
            at = 1 + (row + 1) * width
        if at < len(page.data):
            emit(page.data[0], page.data[at:])

    for root in roots:
        visit(root)
        ends.append(len(lengths))

    entries, branches = np.frombuffer(b"".join(runs[LEAF]), form.entry), b"".join(runs[BRANCH])
    summaries = np.frombuffer(branches, form.branch)
    is_entry = np.repeat(np.array(kinds, np.bool_), lengths)
    # Each summary borrows a neighbouring entry's place, and then overwrites its time and its terms.
    source = np.maximum(is_entry.cumsum() - 1, 0)
    rows = entries.take(source) if len(entries) else np.zeros(len(source), form.entry)
    times, amounts = rows["time"].copy(), np.ascontiguousarray(rows["amounts"])
    each, places = terms(amounts), np.flatnonzero(~is_entry)
    times[places], each[places] = summaries["time"], summaries["totals"]
    totals = np.zeros((each.shape[1], len(each) + 1), np.int64)
    each.T.cumsum(axis=1, out=totals[:, 1:])
    offsets = np.cumsum([0, *lengths])[ends]
    return Timeline(offsets, times, rows["member"].view(np.int64).copy(), amounts, totals.T)
