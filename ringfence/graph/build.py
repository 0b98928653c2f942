"""Writing a graph folder, whole or not at all."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from itertools import pairwise
from pathlib import Path

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ringfence.errors import InputError
from ringfence.graph.accounts import account_values, node_columns
from ringfence.graph.contents import DECISION, Contents, Edges, Transfers
from ringfence.graph.disk import chunks, each_column, joined, load, release, running_sums, save
from ringfence.graph.folder import FORMAT, MANIFEST, Graph, JournalMark, checksum, manifest_id
from ringfence.graph.keys import node_keys
from ringfence.graph.lists import Arrays, edge_lists, link_lists, transfer_lists
from ringfence.graph.schema import ALWAYS, Schema
from ringfence.graph.sorting import run_starts
from ringfence.graph.timeline import Timeline, term_count, terms
from ringfence.progress import working
from ringfence.scratch import scratch_in

MAX_LISTS = 2**31 - 1  # Nodes times relations; rows and list numbers are 32 bits wide.
_CHUNK = 1 << 14


def write_graph(
    contents: Contents, out: Path | str, *, journal: JournalMark | None = None, carried: bytes = b""
) -> Graph:
    """Write `contents` to the folder `out`, replacing a graph that is there.

    `carried` is for `export`: encoded writes that arrays cannot hold, which `publish` applies again.
    """
    schema, count = contents.schema, len(contents.ids)
    if not count:
        raise InputError("The graph has no nodes.")
    if count * max(len(schema.relations), 1) > MAX_LISTS:
        raise InputError(f"{count:,} nodes times {len(schema.relations)} relations is over {MAX_LISTS:,}.")
    names = [column.name for column in node_columns(schema)]
    if repeated := sorted({name for name in names[len(schema.columns) :] if names.count(name) > 1}):
        raise InputError(f"The column {repeated[0]!r} has the name of a derived one. Rename or ignore it.")
    with working("Writing the graph"), replacing(Path(out)) as folder:
        arrays = _node_arrays(contents)
        arrays |= _structure_arrays(contents, arrays["keys"], folder)
        if "entry_amounts" in arrays:
            totals = _write_totals(arrays["entry_amounts"], folder / "totals.npy")
        if schema.kind == "transfers":
            rows = _with_account_values(schema, arrays.pop("values"), arrays, totals)
            save(folder / "values.npy", np.empty((0, len(names)), np.float32), count, rows)
        for name, array in arrays.items():
            save(folder / f"{name}.npy", array, len(array), chunks(array))
        ids = pa.table({"id": contents.ids.cast(pa.large_string())}).combine_chunks()
        with pa.ipc.new_file(str(folder / "ids.arrow"), ids.schema) as file:
            file.write_table(ids)
        (folder / "carried.msgpack").write_bytes(carried)
        manifest = {
            "schema": asdict(schema),
            "edges": _edge_counts(schema, arrays),
            "splits": list(contents.splits),
            "journal": journal and asdict(journal),
            "files": describe_files(folder),
        }
        header = {"ringfence_graph": FORMAT, "id": manifest_id(manifest)}
        (folder / MANIFEST).write_text(json.dumps(header | manifest, indent=1))
    return Graph(out)


def describe_files(folder: Path) -> dict[str, dict[str, int | str]]:
    """For a manifest."""
    paths = sorted(folder.iterdir())
    return {path.name: {"bytes": path.stat().st_size, "xxh3": checksum(path)} for path in paths}


def check_replaceable(out: Path) -> None:
    """Refuse a place that holds anything but a graph, since all of it would be deleted."""
    if not out.exists():
        return
    if out.is_dir():
        try:
            ours = {MANIFEST, *json.loads((out / MANIFEST).read_bytes())["files"]}
        except (FileNotFoundError, ValueError, KeyError, TypeError):
            ours = set()
        if {path.name for path in out.iterdir()} <= ours:
            return
    raise InputError(f"{out} holds something other than a graph, which would be lost. Choose another folder.")


@contextmanager
def replacing(out: Path) -> Iterator[Path]:
    """Yield an empty folder that, once filled and on disk, takes the place of the graph at `out`."""
    check_replaceable(out)
    out = out.resolve()
    with scratch_in(out.parent) as scratch:
        folder = scratch / "new"
        folder.mkdir()
        yield folder
        for path in (*folder.iterdir(), folder):
            _sync(path)
        if out.exists():
            out.rename(scratch / "old")
        folder.rename(out)
        _sync(out.parent)


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _node_arrays(contents: Contents) -> Arrays:
    ids, count = contents.ids, len(contents.ids)
    keys = np.empty(count, np.uint64)
    for at in range(0, count, _CHUNK):
        keys[at : at + _CHUNK] = node_keys(ids[at : at + _CHUNK].to_pylist())
    by_key = np.argsort(keys)
    if len(clashes := np.flatnonzero(~run_starts(keys[by_key])[1:])):
        first, second = ids.take(by_key[clashes[0] : clashes[0] + 2]).to_pylist()
        raise InputError(f"The ids {first!r} and {second!r} have the same 64-bit hash. Rename one of them.")
    label_times = np.broadcast_to(ALWAYS, count) if contents.label_times is None else contents.label_times
    arrays: Arrays = {
        "keys": keys,
        "by_key": by_key,
        "values": contents.values.astype(np.float32, copy=False),
        "labels": contents.labels.astype(np.int16, copy=False),
        "label_times": label_times,
        "label_known": label_times if contents.label_known is None else contents.label_known,
        "splits": np.array(list(contents.splits.values()), np.int8).reshape(-1, count),
    }
    if contents.schema.kind == "transactions":
        arrays["decisions"] = np.zeros(count, DECISION) if contents.decisions is None else contents.decisions
    return arrays


def _structure_arrays(contents: Contents, keys: NDArray[np.uint64], scratch: Path) -> Arrays:
    schema, structure = contents.schema, contents.structure
    if isinstance(structure, Edges):
        return edge_lists(structure, keys, len(schema.relations), scratch)
    if isinstance(structure, Transfers):
        return transfer_lists(structure, keys, scratch)
    arrays = link_lists(structure, keys, scratch)
    members = arrays["members"]
    amounts = (
        cells[rows]
        for place in schema.amount_columns
        for cells in each_column(contents.values[:, place : place + 1])
        for rows in chunks(members, 64 * _CHUNK)
    )
    times = (structure.times[rows] for rows in chunks(members, 64 * _CHUNK))
    return arrays | {
        "entry_times": joined(times, np.int64, scratch),
        "entry_amounts": joined(amounts, np.float32, scratch).reshape(len(schema.amounts), len(members)).T,
    }


def _write_totals(amounts: NDArray[np.float32], path: Path) -> NDArray[np.int64]:
    """Streamed to disk, since the totals are the largest thing in a folder."""
    zero = np.zeros((1, term_count(amounts.shape[1])), np.int64)
    save(path, zero, len(amounts) + 1, running_sums(zero, map(terms, chunks(amounts, _CHUNK))))
    return load(path)


def _with_account_values(
    schema: Schema, own: NDArray[np.float32], arrays: Arrays, totals: NDArray[np.int64]
) -> Iterator[NDArray[np.float32]]:
    """All the accounts' values, a few rows at a time."""
    offsets, contacts = arrays["offsets"], arrays["counterparties"]
    timeline = Timeline(offsets, arrays["entry_times"], arrays["members"], arrays["entry_amounts"], totals)
    starts, ends = offsets[:-1].reshape(-1, 2), offsets[1:].reshape(-1, 2)
    # Few entries too, since the system maps all that lies between those read.
    by_entries = offsets.searchsorted(np.arange(0, offsets[-1], 8 * _CHUNK)) // 2
    for low, high in pairwise(np.union1d([*range(0, len(own), _CHUNK), len(own)], by_entries)):
        start, end = starts[low:high], ends[low:high]
        derived = account_values(schema, timeline, start, end, contacts[end] - contacts[start])
        yield np.hstack([own[low:high], derived])
        for array in (own, totals, *arrays.values()):
            release(array)


def _edge_counts(schema: Schema, arrays: Arrays) -> dict[str, int]:
    """Undirected edges, transfers, or transactions that have the key."""
    if schema.kind == "transactions":
        counts = np.sum([np.count_nonzero(links, axis=0) for links in chunks(arrays["links"])], axis=0)
    else:
        ends = np.diff(arrays["offsets"]).reshape(len(arrays["keys"]), -1).sum(axis=0)
        counts = ends // 2 if schema.kind == "graph" else ends
    return dict(zip(schema.relations, map(int, counts), strict=True))
