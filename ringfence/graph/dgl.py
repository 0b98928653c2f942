"""All that Ringfence asks of DGL: its graphs and graph files, and METIS. Nothing else needs it installed."""

import io
import os
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import torch
from numpy.typing import NDArray

from ringfence.errors import InputError
from ringfence.graph.contents import Contents, Edges, Part
from ringfence.graph.folder import Graph
from ringfence.graph.schema import MAX_CLASSES, NO_LABEL, ONLY_RELATION, Column, Schema
from ringfence.scratch import scratch_in

DGLGraph = Any

_MASKS = {"train_mask": Part.TRAIN, "val_mask": Part.VAL, "test_mask": Part.TEST}
_IDS = "ringfence_id"  # DGL has no strings, so ids travel as rows of UTF-8 bytes, padded with zeros.
_UNNAMED = "_E"
_MAGIC = (0xDD2E4FF046B4A13F).to_bytes(8, "little")


def load_dgl() -> Any:
    os.environ.setdefault("DGLBACKEND", "pytorch")  # Or DGL writes its choice into the home folder.
    try:
        import dgl
    except ImportError as error:
        raise InputError(
            f"This needs DGL, which cannot be imported ({error}). It comes with Ringfence on Python 3.11."
        ) from error
    return dgl


def read_dgl(file: Path) -> DGLGraph:
    """The one graph in a file from `dgl.save_graphs`."""
    # Checked here because DGL would also take a URL, and answers a wrong file with a C++ stack trace.
    if not _is_dgl(file):
        raise InputError(f"{file} is not a DGL graph file. Write one with dgl.save_graphs.")
    dgl = load_dgl()
    try:
        graphs, _ = dgl.load_graphs(str(file.resolve()))
    except dgl.DGLError as error:
        raise InputError(f"{file} is damaged: {str(error).splitlines()[0]}") from error
    if len(graphs) != 1:
        raise InputError(f"{file} holds {len(graphs)} graphs. Save the one to import in a file of its own.")
    return graphs[0]


def write_dgl(graph: Graph, file: Path) -> None:
    """Write `to_dgl(graph)` to a file, whole or not at all."""
    if file.exists() and not (file.is_file() and _is_dgl(file)):
        raise InputError(f"{file} is not a DGL graph file, and would be lost. Choose another name.")
    graph.verify()
    converted = to_dgl(graph)
    with scratch_in(file.parent) as scratch:
        load_dgl().save_graphs(str((scratch / "graph").resolve()), [converted])
        (scratch / "graph").replace(file)


def from_dgl(graph: DGLGraph) -> Contents:
    """Node i gets the id "i" (or the one that `to_dgl` saved), and each edge type an undirected relation.

    It reads the node fields `feature` or `feat`, `label` (classes from 0, negative for none, or one-hot),
    and `train_mask`, `val_mask` and `test_mask`, or their plurals with a column for each split.
    """
    if len(graph.ntypes) != 1:
        raise InputError(
            f"The DGL graph has the node types {', '.join(graph.ntypes)}, and Ringfence scores one. "
            "Merge them with dgl.to_homogeneous, or keep one with dgl.metapath_reachable_graph."
        )
    count, fields = graph.num_nodes(), dict(graph.ndata)
    values, labels = _values(fields), _labels(fields, count)
    types = sorted(graph.etypes)
    ends = [[end.int().numpy(force=True) for end in graph.edges(etype=name)] for name in types]
    src, dst = map(np.concatenate, zip(*ends, strict=True))
    relation = np.arange(len(types), dtype=np.int16).repeat([len(each) for each, _ in ends])
    schema = Schema(
        kind="graph",
        columns=tuple(Column(f"f{number}") for number in range(values.shape[1])),
        relations=tuple(ONLY_RELATION if name == _UNNAMED else name for name in types),
        classes=tuple(map(str, range(max(labels.max(initial=0) + 1, 2)))),
    )
    return Contents(
        schema=schema,
        ids=_ids(fields, count),
        values=values,
        labels=labels,
        structure=Edges(src, dst, relation),
        splits=_splits(fields),
    )


def to_dgl(graph: Graph) -> DGLGraph:
    """The fields that `from_dgl` reads. Node i is row i, and a node's in-edges come from its neighbours."""
    schema, dgl = graph.schema, load_dgl()
    if schema.kind == "transactions":
        raise InputError(
            "Transactions are joined by shared keys and by time, which a DGL graph of one node type cannot "
            "hold. Only graphs from --nodes, --dgl or --transfers can be written for DGL."
        )
    lists = np.arange(len(graph.offsets) - 1).repeat(np.diff(graph.offsets))
    nodes, relations = np.divmod(lists, len(schema.relations))
    edges = {
        ("_N", _UNNAMED if schema.relations == (ONLY_RELATION,) else name, "_N"): (
            torch.from_numpy(graph.members[relations == number]).long(),
            torch.from_numpy(nodes[relations == number]),
        )
        for number, name in enumerate(schema.relations)
    }
    converted = dgl.heterograph(edges, {"_N": len(graph)})
    converted.ndata["feature"] = torch.tensor(graph.values)
    converted.ndata["label"] = torch.tensor(graph.labels, dtype=torch.int64)
    ids = graph.ids.cast(pa.large_binary()).to_numpy(zero_copy_only=False).astype(bytes)
    converted.ndata[_IDS] = torch.from_numpy(ids.view(np.uint8).reshape(len(graph), -1))
    if graph.splits:
        parts = torch.tensor(np.column_stack(list(graph.splits.values())))
        for name, part in _MASKS.items():
            converted.ndata[f"{name}s"] = (parts == part).to(torch.uint8)
    return converted


def metis(src: NDArray[Any], dst: NDArray[Any], vertices: int, parts: int) -> NDArray[np.int64]:
    """A part for each vertex: about as many in each, with few edges between them."""
    dgl = load_dgl()
    graph = dgl.graph((torch.from_numpy(src).long(), torch.from_numpy(dst).long()), num_nodes=int(vertices))
    with redirect_stdout(io.StringIO()):  # It prints its timings.
        return np.asarray(dgl.metis_partition_assignment(graph, parts))


def _is_dgl(file: Path) -> bool:
    with file.open("rb") as opened:
        return opened.read(len(_MAGIC)) == _MAGIC


def _ids(fields: dict[str, torch.Tensor], count: int) -> pa.Array:
    if _IDS not in fields:
        return pa.array(np.arange(count)).cast(pa.large_string())
    padded = fields[_IDS].contiguous().numpy(force=True)
    return pa.array(padded.view(f"S{padded.shape[1]}").ravel()).cast(pa.large_string())


def _values(fields: dict[str, torch.Tensor]) -> NDArray[np.float32]:
    features = fields.get("feature", fields.get("feat"))
    if features is None:
        raise InputError(f"The DGL graph has no node field `feature` or `feat`, only: {', '.join(fields)}.")
    values = features.unsqueeze(-1).flatten(1).float().numpy(force=True)
    if len(infinite := np.flatnonzero(np.isinf(values).any(axis=1))):
        raise InputError(f"Node {infinite[0]} of the DGL graph has an infinite feature. Use NaN for missing.")
    return values


def _labels(fields: dict[str, torch.Tensor], count: int) -> NDArray[np.int16]:
    table = (
        fields.get("label", torch.full((count,), NO_LABEL)).unsqueeze(-1).flatten(1).float().numpy(force=True)
    )
    if table.shape[1] == 1:
        labels = np.where(table[:, 0] >= 0, table[:, 0], NO_LABEL)
        bad = (labels != labels.round()) | (labels >= MAX_CLASSES)
    else:
        labels = np.where(table.any(axis=1), table.argmax(axis=1), NO_LABEL)
        bad = (np.count_nonzero(table, axis=1) > 1) | (labels >= MAX_CLASSES)
    if bad.any():
        raise InputError(
            f"Node {bad.argmax()} of the DGL graph has the label {table[bad.argmax()].squeeze().tolist()}. "
            f"A label is a whole number below {MAX_CLASSES}, or a one-hot row."
        )
    return labels.astype(np.int16)


def _splits(fields: dict[str, torch.Tensor]) -> dict[str, NDArray[np.int8]]:
    """The plural masks give the splits s0, s1 and so on, and the singular ones the split `public`."""
    splits: dict[str, NDArray[np.int8]] = {}
    for field, part in _MASKS.items():
        masks = {"public": fields[field]} if field in fields else {}
        if f"{field}s" in fields:
            masks |= {f"s{number}": mask for number, mask in enumerate(fields[f"{field}s"].T)}
        for name, mask in masks.items():
            chosen = mask.bool().numpy(force=True)
            parts = splits.setdefault(name, np.zeros(len(chosen), np.int8))
            if (twice := chosen & (parts != Part.NONE)).any():
                raise InputError(f"Node {twice.argmax()} of the DGL graph is in two masks of split {name}.")
            parts[chosen] = part
    return splits
