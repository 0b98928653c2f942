"""Quick training settings, and graphs with a split."""

from dataclasses import replace

import numpy as np

from ringfence.graph.contents import Links, Part
from tests.graphs import plain_graph, transactions_graph, transfers_graph
from training.config import TrainConfig

KINDS = {"graph": plain_graph, "transfers": transfers_graph, "transactions": transactions_graph}


def quick(model="forest", **settings):
    small = {"forest": {"trees": 5, "rounds": 8, "fanout": 8}, "consisgad": {"steps": 3, "fanouts": (4,)}}
    return TrainConfig(model=model, **small | settings)


def with_split(contents):
    """Adds the split "s": half to train, a quarter each to val and test, in order of time if there is one."""
    count = len(contents.labels)
    timed = isinstance(contents.structure, Links)
    rank = (
        contents.structure.times.argsort().argsort() if timed else np.random.default_rng(0).permutation(count)
    )
    parts = np.array([Part.TRAIN, Part.TRAIN, Part.VAL, Part.TEST], np.int8)[4 * rank // count]
    return replace(contents, splits={"s": parts})
