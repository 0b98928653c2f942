"""Which labels are final enough to learn from, and to judge by."""

import numpy as np
from numpy.typing import NDArray

from ringfence.graph.folder import Graph


def matured(graph: Graph) -> NDArray[np.bool_]:
    """The rows whose label delay had passed by the newest transaction."""
    if graph.times is None or graph.schema.label_delay is None:
        return np.ones(len(graph), bool)
    return graph.times + graph.schema.label_delay <= graph.newest_time


def trusted_labels(graph: Graph) -> NDArray[np.int64]:
    """Inside the label delay, only a fraud label is final. After it, no label may mean legitimate."""
    labels = graph.labels.astype(np.int64)
    if graph.times is None or graph.schema.legitimate_after is None:
        return labels
    return np.where(matured(graph), labels.clip(min=0), labels)


def usable_rows(graph: Graph) -> NDArray[np.bool_]:
    """Newer rows have had their quick chargebacks and nothing else, so they would skew the fraud rate."""
    return matured(graph) if graph.schema.unlabelled_legitimate else np.ones(len(graph), bool)
