"""How far removing a node's top three reasons moves its score, beside removing three things at random.

    python -m benchmarks.reasons DATA/tolokers [--rate 0.05]

Nodes are the highest-scored of the test part. The cost is timed with no store and no HTTP, which plain
and explained requests pay alike, so a request's ratio is lower.
"""

import argparse
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch

from benchmarks.accuracy import import_folder, split_of
from ringfence.graph.source import FolderSource
from ringfence.graph.subgraph import Subgraph
from ringfence.models.model import Model
from ringfence.models.profile import features
from ringfence.scoring.reasons import Suspects, amounts, explain_nodes, shortlist
from ringfence.scoring.removal import Removals
from ringfence.scoring.scorer import score_nodes
from training.fitting import fit

NODES = 200
REMOVED = 3


def shift(model: Model, subgraph: Subgraph, suspects: Suspects, chosen: np.ndarray) -> float:
    """The mean change of score when the `chosen` [batch, REMOVED] suspects go together."""
    removals = Removals.none(subgraph, 1)
    for suspect in np.unique(chosen):
        suspects.mark(removals, subgraph, suspect, np.flatnonzero((chosen == suspect).any(axis=1)))
    without = model.predict(removals.apply(subgraph, model.needs, model.profile.typical))
    return float((model.predict(subgraph) - without)[:, 1].abs().mean())


def everything(subgraph: Subgraph) -> tuple[Suspects, dict[str, np.ndarray]]:
    """Every feature, relation and neighbour, and for each kind which of them a node has."""
    present = {"feature": np.ones(features(subgraph).shape, bool)}
    if subgraph.hops:
        mask = subgraph.hops[0].mask
        present |= {"relation": mask.any(2).numpy(), "neighbour": mask.flatten(1).numpy()}
    kinds = [kind for kind, each in present.items() for _ in each.T]
    return Suspects(kinds, np.hstack([np.indices(each.shape)[1] for each in present.values()])), present


def largest(scores: np.ndarray) -> np.ndarray:
    return np.argsort(-scores)[:, :REMOVED]


def seconds(job: Callable[[], object]) -> float:
    times = []
    for _ in range(15):
        start = time.process_time()
        job()
        times.append(time.process_time() - start)
    return float(np.median(times))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path, help="a folder with nodes.parquet and edges.parquet")
    parser.add_argument("--rate", type=float, default=0.05)
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    with TemporaryDirectory() as scratch:
        graph = import_folder(arguments.data, Path(scratch) / "graph")
        result = fit(graph, split=split_of(arguments.data, graph, arguments.rate, seed=0))
        model, test, source = result.model, result.predictions["test"], FolderSource(graph)
        rows = test.rows[np.argsort(-test.model[:, 1])[:NODES]]
        subgraph = source.subgraph(torch.from_numpy(rows), model.needs)

        listed, (all_things, present) = shortlist(model, subgraph), everything(subgraph)
        uniform = np.hstack([*present.values()])
        by_kind = np.hstack([each / each.sum(axis=1, keepdims=True).clip(min=1) for each in present.values()])
        race = np.random.default_rng(0).exponential(size=uniform.shape)
        for name, suspects, merits in [
            ("top three reasons", listed, np.abs(amounts(model, subgraph, listed))),
            ("top three of an exhaustive search", all_things, np.abs(amounts(model, subgraph, all_things))),
            ("three at random", all_things, uniform / race),
            ("three at random, each kind as likely", all_things, by_kind / race),
        ]:
            print(f"{name:38}{shift(model, subgraph, suspects, largest(merits)):.3f}")
        for batch in (rows[:1], rows[:100]):
            explained, plain = (
                seconds(partial(job, model, source, batch)) for job in (explain_nodes, score_nodes)
            )
            print(f"explaining {len(batch)} costs {1 + explained / plain:.1f} plain scorings")


if __name__ == "__main__":
    main()
