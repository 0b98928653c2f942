"""Cutting a graph into parts, one for each rank of a distributed job."""

import json
import shutil
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from ringfence.errors import InputError
from ringfence.graph.build import check_replaceable, describe_files, replacing
from ringfence.graph.dgl import metis
from ringfence.graph.disk import running_sums, save
from ringfence.graph.folder import MANIFEST, Graph
from ringfence.graph.lists import Arrays
from ringfence.graph.partition import FORMAT, count_parts, part_file
from ringfence.progress import progress

Method = Literal["hash", "metis"]
Indices = NDArray[np.int64]

MAX_PARTS = 1024
_CHUNK = 1 << 16
_ON_EVERY_RANK = ("keys", "by_key", "labels", "label_times", "label_known", "splits", "times")
_PER_NODE = ("values", "links")
_PER_ENTRY = ("members", "entry_times", "entry_amounts")
_RUNNING_SUMS = ("totals", "counterparties")


@dataclass(frozen=True)
class Parts:
    """What `partition` wrote."""

    path: Path
    nodes: list[int]  # In each part.
    cut: float  # The share of list entries that name a node of another part.


def partition(graph: Graph, parts: int, out: Path | str, *, method: Method = "hash") -> Parts:
    """Write `graph` to the folder `out` in `parts` parts, replacing an earlier partition there.

    Hashing streams in bounded memory. METIS holds the whole graph, and keeps neighbours together.
    """
    out = Path(out)
    if not 1 <= parts <= MAX_PARTS:
        raise InputError(f"The number of parts must be from 1 to {MAX_PARTS:,}, not {parts:,}.")
    if (out / MANIFEST).exists() and count_parts(out) is None:
        raise InputError(
            f"{out} holds something other than a partition, which would be lost. Choose another."
        )
    check_replaceable(out)
    graph.verify()
    owners, list_owners = _assign(graph, parts, method)
    nodes = np.bincount(owners, minlength=parts)
    if not nodes.all():
        raise InputError(f"{graph.path} has too few nodes ({len(graph):,}) to fill {parts:,} parts.")

    with replacing(out) as folder:
        for name in {"ids.arrow", *(f"{name}.npy" for name in _ON_EVERY_RANK)} & graph.files.keys():
            shutil.copyfile(graph.path / name, folder / name)
        places, list_places = np.zeros(len(owners), np.int32), np.zeros(len(list_owners), np.int32)
        shared_lists, crossing = graph.schema.kind == "transactions", 0
        for part in progress(range(parts), "Writing parts"):
            rows, lists = np.flatnonzero(owners == part), np.flatnonzero(list_owners == part)
            if shared_lists:
                lists = np.union1d(lists, [0])  # The empty list, so that no part is without one.
            places[rows], list_places[lists] = np.arange(len(rows)), np.arange(len(lists))
            _write_part(graph, folder, part, rows, lists)
            crossing += sum(int((owners[graph.members[at]] != part).sum()) for at in _entries(graph, lists))
        homes: Arrays = {"owners": owners, "places": places}
        homes |= {"list_owners": list_owners, "list_places": list_places} if shared_lists else {}
        for name, array in homes.items():
            np.save(folder / f"{name}.npy", array)
        _write_manifest(graph, folder, parts, method)
    return Parts(out, nodes.tolist(), crossing / max(len(graph.members), 1))


def _assign(graph: Graph, parts: int, method: Method) -> tuple[NDArray[np.int16], NDArray[np.int16]]:
    """The owner of each node and of each list. A key that transactions share is a vertex of its own."""
    count, lists = len(graph), len(graph.offsets) - 1
    shared_lists = graph.schema.kind == "transactions"
    vertices = count + np.arange(lists) if shared_lists else np.arange(lists) // len(graph.schema.relations)
    if method == "metis" and parts > 1:
        owners = metis(vertices.repeat(np.diff(graph.offsets)), graph.members, vertices[-1] + 1, parts)
    else:
        keys = np.concatenate([graph.keys, graph.array("link_keys")]) if shared_lists else graph.keys
        owners = (keys % parts).astype(np.int64)
    return owners[:count].astype(np.int16), owners[vertices].astype(np.int16)


def _write_part(graph: Graph, folder: Path, part: int, rows: Indices, lists: Indices) -> None:
    offsets = np.concatenate([[0], (graph.offsets[lists + 1] - graph.offsets[lists]).cumsum()])
    np.save(folder / part_file(part, "offsets"), offsets)
    for name in (*_PER_NODE, *_PER_ENTRY, *_RUNNING_SUMS):
        if f"{name}.npy" not in graph.files:
            continue
        whole, path = graph.array(name), folder / part_file(part, name)
        if name in _PER_NODE:
            save(path, whole, len(rows), (whole[chunk] for chunk in _chunks(rows)))
        elif name in _PER_ENTRY:
            save(path, whole, offsets[-1], (whole[chunk] for chunk in _entries(graph, lists)))
        else:
            terms = (whole[chunk + 1] - whole[chunk] for chunk in _entries(graph, lists))
            save(path, whole, offsets[-1] + 1, running_sums(np.zeros_like(whole[:1]), terms))


def _chunks(indices: Indices) -> list[Indices]:
    return np.split(indices, range(_CHUNK, len(indices), _CHUNK))


def _entries(graph: Graph, lists: Indices) -> Iterator[Indices]:
    """Where the entries of `lists` are, a bounded number at a time."""
    for chunk in _chunks(lists):
        starts, lengths = graph.offsets[chunk], graph.offsets[chunk + 1] - graph.offsets[chunk]
        yield from _chunks((starts - (lengths.cumsum() - lengths)).repeat(lengths) + np.arange(lengths.sum()))


def _write_manifest(graph: Graph, folder: Path, parts: int, method: Method) -> None:
    manifest = {
        "ringfence_partition": FORMAT,
        "id": graph.id,
        "parts": parts,
        "method": method,
        "schema": asdict(graph.schema),
        "edges": graph.edge_counts,
        "splits": list(graph.splits),
        "newest_time": graph.newest_time,
        "journal": graph.journal and asdict(graph.journal),
        "files": describe_files(folder),
    }
    (folder / MANIFEST).write_text(json.dumps(manifest, indent=1))
