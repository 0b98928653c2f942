"""The newest matured labels, which retraining keeps from the candidate so that the gates can use them."""

import numpy as np
from numpy.typing import NDArray

from model_registry.evidence import MIN_RARE, rare_count
from ringfence.graph.contents import Part
from ringfence.graph.folder import Graph
from ringfence.graph.maturity import trusted_labels, usable_rows
from ringfence.graph.schema import NO_LABEL
from ringfence.models.model import Model
from ringfence.scoring.traffic import unseen_rows

MOST_RARE = 200  # Enough to judge by. More would only leave the candidate staler.


def withhold(graph: Graph, champion: Model) -> NDArray[np.int8]:
    """Each row's `Part`. `TEST` is the newer half of the labels that the champion was not fitted on.

    Sizes count the labels outside the commonest class, and a quarter of all those is the most that is
    withheld. If that leaves too few to judge by, all of them train.
    """
    labels, usable = trusted_labels(graph), usable_rows(graph)
    parts = np.where(usable, Part.TRAIN, Part.NONE).astype(np.int8)
    labelled = usable & (labels != NO_LABEL)
    fresh = np.flatnonzero(labelled & unseen_rows(champion, graph))
    rare = rare_count(labels[fresh])
    wanted = min(max(rare // 2, MIN_RARE), rare, MOST_RARE, rare_count(labels[labelled]) // 4)
    if wanted < MIN_RARE:
        return parts

    times = graph.label_times if graph.times is None else graph.times
    newest_first = fresh[np.lexsort((graph.keys[fresh], times[fresh]))[::-1]]
    classes = labels[newest_first]
    if graph.times is None:
        # Labels often come a class at a time, so a stretch of time could hold only one.
        for label, count in enumerate(np.bincount(classes)):
            parts[newest_first[classes == label][: -(-count * wanted // rare)]] = Part.TEST
    else:
        start = times[newest_first[classes != np.bincount(classes).argmax()][wanted - 1]]
        parts[usable & (times >= start)] = Part.TEST
    return parts
