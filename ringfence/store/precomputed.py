"""The scores of a snapshot model, kept beside a generation's nodes and dropped with them."""

import time
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from ringfence.errors import MismatchError
from ringfence.graph.folder import Graph
from ringfence.graph.schema import SnapshotModel
from ringfence.store.archive import snapshot_of
from ringfence.store.backend import Backend
from ringfence.store.layout import Generation, prefix_of
from ringfence.store.views import View

# The champion, if it is a snapshot model. With it here, a publish needs no registry.
CHAMPION = b"rf:snapshot-model"
_NODES_PER_BATCH = 16_384


def champion(backend: Backend) -> SnapshotModel | None:
    encoded, _ = backend.get([CHAMPION])
    if encoded is None:
        return None
    from ringfence.models.grand import Grand  # Imports torch, which other publishes do without.

    return Grand(encoded)


def write(backend: Backend, generation: Generation, model: SnapshotModel, erased: Sequence[int]) -> None:
    """Score the generation's snapshot, less the `erased` keys, unless that has been done."""
    marker = _marker(generation, model)
    if backend.get([marker])[0] is not None:
        return
    graph = Graph(snapshot_of(generation))
    gone = np.isin(graph.keys, np.array(erased, np.uint64))
    scores = model.compute(graph, np.flatnonzero(gone).tolist()).astype("<f4")
    for rows in np.array_split(np.flatnonzero(~gone), len(graph) // _NODES_PER_BATCH + 1):
        keys = generation.keys(_kind(model), graph.keys[rows])
        backend.put({key: row.tobytes() for key, row in zip(keys, scores[rows], strict=True)})
    # Last, so that no half of them is ever served. Their age is that of the data, not of the computation.
    backend.put({marker: repr(graph.written).encode()})


def read(view: View, model: SnapshotModel, nodes: NDArray[np.int64]) -> NDArray[np.float32]:
    """[nodes, width], with NaN for a node that came after the snapshot was written."""
    generation, keys = view.generation, nodes.view(np.uint64)
    *rows, marker = view.get([*generation.keys(_kind(model), keys), _marker(generation, model)])
    _require(marker)
    absent = np.full(model.width, np.nan, "<f4").tobytes()
    return np.frombuffer(bytearray().join(row or absent for row in rows), "<f4").reshape(-1, model.width)


def age(view: View, model: SnapshotModel) -> float:
    """Seconds since the snapshot was written. Raises `MismatchError` if the model has not scored it."""
    written = float(_require(view.get([_marker(view.generation, model)])[0]))
    return round(max(time.time() - written, 0), 3)


def _require(marker: bytes | None) -> bytes:
    if marker is None:
        raise MismatchError(
            "This GRAND model has not scored the published graph. `ringfence promote VERSION` has it do so."
        )
    return marker


def _kind(model: SnapshotModel) -> bytes:
    return f"s{model.name}:".encode()


def _marker(generation: Generation, model: SnapshotModel) -> bytes:
    return prefix_of(generation.name) + _kind(model)
