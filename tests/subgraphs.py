"""Subgraphs in a form that does not depend on the source, for comparing two of them."""

import numpy as np

from ringfence.graph.needs import offered
from ringfence.graph.source import FolderSource


def seen(source, ids, fanouts=(4, 2)):
    """Everything that a model could read about `ids`, as a dict of arrays."""
    nodes, found = source.locate(ids)
    if not found.any():
        return {"found": found}
    subgraph = source.subgraph(nodes, offered(source.schema, fanouts, labels=True))
    batch = subgraph.levels[0]
    view = {"found": found, "values": batch.values, "degrees": batch.degrees, "context": subgraph.context}
    view["ages"] = subgraph.ages()
    for depth in range(1, len(fanouts) + 1):
        ends, level = subgraph.paths(depth), subgraph.levels[depth]
        rows = ends.index[ends.mask]
        view[f"mask {depth}"], view[f"labels {depth}"] = ends.mask, subgraph.visible_labels(depth)
        view[f"ids {depth}"] = np.array(source.ids(level.nodes))[rows.numpy()].tolist()
        view[f"values {depth}"], view[f"degrees {depth}"] = level.values[rows], level.degrees[rows]
    return {name: np.asarray(part) for name, part in view.items()}


def assert_same(one, other):
    assert one.keys() == other.keys()
    for name in one:
        np.testing.assert_array_equal(one[name], other[name], err_msg=name)


def assert_store_equals(store, graph, ids=None, fanouts=(4, 2)):
    """To the last bit, so that every model gives the same scores."""
    ids = graph.ids.to_pylist() if ids is None else ids
    assert_same(
        store.read(lambda source: seen(source, ids, fanouts)), seen(FolderSource(graph), ids, fanouts)
    )
