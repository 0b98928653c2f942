"""Means and ranges over sampled neighbours, added up one neighbour at a time and in their order."""

import numpy as np
from numpy.typing import NDArray

from ringfence.compiled import compiled

Floats = NDArray[np.float64]

LARGEST = 1e30  # scikit-learn refuses infinities, and sums its float32 inputs to look for them.


@compiled("f8[:, :, :, ::1](f4[:, ::1], f8[:, ::1], i8[:, :, :], b1[:, :, :], f4[:, ::1], f8[:, ::1])")
def summarise(
    raw: NDArray[np.float32],
    derived: Floats,
    index: NDArray[np.int64],
    mask: NDArray[np.bool_],
    own_raw: NDArray[np.float32],
    own_derived: Floats,
) -> Floats:
    """[4, n, relations, width] summaries of the rows that a hop's `index` and `mask` pick. NaN is left out.

    A row is one of `raw`, bounded, and then one of `derived`. The first summary is the neighbours' mean. The
    rest are the mean, least and greatest with the node's own row among them, and need such rows.
    """
    (nodes, relations, slots), split = index.shape, raw.shape[1]
    width, ranged = split + derived.shape[1], len(own_raw) > 0
    out = np.empty((4 if ranged else 1, nodes, relations, width))
    row, total, count = np.empty(width), np.empty(width), np.empty(width)
    least, most = np.empty(width), np.empty(width)
    for node in range(nodes):
        for relation in range(relations):
            for column in range(width):
                total[column], count[column], least[column], most[column] = 0, 0, np.inf, -np.inf
            for slot in range(slots + ranged):
                if slot == slots:
                    for column in range(width):
                        out[0, node, relation, column] = total[column] / count[column]
                elif not mask[node, relation, slot]:
                    continue
                far = node if slot == slots else index[node, relation, slot]
                for column in range(split):
                    value = own_raw[far, column] if slot == slots else raw[far, column]
                    row[column] = LARGEST if value > LARGEST else -LARGEST if value < -LARGEST else value
                for column in range(width - split):
                    row[split + column] = own_derived[far, column] if slot == slots else derived[far, column]
                for column in range(width):
                    present = row[column] == row[column]
                    total[column] += row[column] if present else 0.0
                    count[column] += present
                for column in range(width if ranged else 0):
                    least[column] = row[column] if row[column] < least[column] else least[column]
                    most[column] = row[column] if row[column] > most[column] else most[column]
            for column in range(width):
                out[int(ranged), node, relation, column] = total[column] / count[column]
            for column in range(width if ranged else 0):
                out[2, node, relation, column] = least[column] if count[column] else np.nan
                out[3, node, relation, column] = most[column] if count[column] else np.nan
    return out


@compiled("f8[:, :, ::1](i8[:, :, :], f8[::1])")
def label_shares(labels: NDArray[np.int64], priors: Floats) -> Floats:
    """[n, relations, classes - 1]: each class's share of the labels from 0 up, drawn to its prior.

    Not counts, since a model that trained on a split's labels is served with every label visible.
    """
    shares = np.empty((labels.shape[0], labels.shape[1], len(priors) - 1))
    for node in range(labels.shape[0]):
        for relation in range(labels.shape[1]):
            for wanted in range(1, len(priors)):
                count = known = 0
                for slot in range(labels.shape[2]):
                    count += labels[node, relation, slot] == wanted
                    known += labels[node, relation, slot] >= 0
                shares[node, relation, wanted - 1] = (count + priors[wanted]) / (known + 1)
    return shares
