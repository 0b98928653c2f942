"""The scores of a snapshot model, kept beside a generation's nodes and dropped with them."""

import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ringfence.errors import MismatchError
from ringfence.graph.folder import MANIFEST, Graph
from ringfence.graph.schema import Snapshot
from ringfence.store.archive import find
from ringfence.store.backend import Backend
from ringfence.store.layout import Generation, prefix_of
from ringfence.store.views import View

# The champion, if it is a snapshot model. With it here, a publish needs no registry.
CHAMPION = b"rf:snapshot-model"
_NODES_PER_BATCH = 16_384


def champion(backend: Backend) -> Snapshot | None:
    encoded, _ = backend.get([CHAMPION])
    if encoded is None:
        return None
    from ringfence.models.grand import Grand  # Imports torch, which other publishes do without.

    return Grand(encoded)


def take(backend: Backend, generation: Generation, snapshot: Snapshot, erased: Sequence[int]) -> None:
    """Score the generation's folder, less the `erased` keys, unless that has been done."""
    marker = _marker(generation, snapshot)
    if backend.get([marker])[0] is not None:
        return
    graph = Graph(find(generation.snapshot))
    gone = np.isin(graph.keys, np.array(erased, np.uint64))
    scores = snapshot.compute(graph, np.flatnonzero(gone).tolist()).astype("<f4")
    for rows in np.array_split(np.flatnonzero(~gone), len(graph) // _NODES_PER_BATCH + 1):
        keys = generation.keys(_kind(snapshot), graph.keys[rows])
        backend.put({key: row.tobytes() for key, row in zip(keys, scores[rows], strict=True)})
    # Last, so that half a snapshot is never served. Its age is that of the data, not of the computation.
    backend.put({marker: repr(Path(graph.path, MANIFEST).stat().st_mtime).encode()})


def read(view: View, snapshot: Snapshot, nodes: NDArray[np.int64]) -> NDArray[np.float32]:
    """[nodes, width], with NaN for a node that came after the folder was written."""
    generation, keys = view.generation, nodes.view(np.uint64)
    *rows, marker = view.get([*generation.keys(_kind(snapshot), keys), _marker(generation, snapshot)])
    _require(marker)
    absent = np.full(snapshot.width, np.nan, "<f4").tobytes()
    return np.frombuffer(bytearray().join(row or absent for row in rows), "<f4").reshape(-1, snapshot.width)


def age(view: View, snapshot: Snapshot) -> float:
    """Seconds since the folder behind the snapshot was written. Raises `MismatchError` if there is none."""
    written = float(_require(view.get([_marker(view.generation, snapshot)])[0]))
    return round(max(time.time() - written, 0), 3)


def _require(marker: bytes | None) -> bytes:
    if marker is None:
        raise MismatchError(
            "The store holds no snapshot of the published graph by this GRAND model. "
            "`ringfence promote VERSION` computes one."
        )
    return marker


def _kind(snapshot: Snapshot) -> bytes:
    return f"s{snapshot.name}:".encode()


def _marker(generation: Generation, snapshot: Snapshot) -> bytes:
    return prefix_of(generation.name) + _kind(snapshot)
