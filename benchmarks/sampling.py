"""Neighbour sampling with feature gathering, against DGL's sampler, on one thread.

    python -m benchmarks.sampling GRAPH...

Both draw up to 16 neighbours per node and relation, and gather the features of every node.
"""

import argparse
import statistics
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from ringfence.graph.dgl import load_dgl, to_dgl
from ringfence.graph.folder import Graph
from ringfence.graph.source import FolderSource

FANOUT = 16
BATCHES = (160, 1024)
ROUNDS, CALLS = 9, 30

Sampler = Callable[[Tensor], object]


def ringfence_sampler(graph: Graph) -> Sampler:
    source, needs, generator = FolderSource(graph), graph.needs((FANOUT,)), torch.Generator()
    return lambda seeds: source.subgraph(seeds, needs, generator)


def dgl_sampler(graph: Graph) -> Sampler:
    """`NeighborSampler` called directly, since a `DataLoader` would only add to its time."""
    peer = to_dgl(graph).formats("csc")
    features = peer.ndata["feature"]
    peer.ndata.clear()
    sampler = load_dgl().dataloading.NeighborSampler([FANOUT])
    return lambda seeds: features.index_select(0, sampler.sample_blocks(peer, seeds)[0])


def microseconds(sampler: Sampler, batches: list[Tensor]) -> float:
    start = time.process_time()
    for seeds in batches:
        sampler(seeds)
    return (time.process_time() - start) / len(batches) * 1e6


def compare(graph: Graph) -> None:
    samplers = dgl_sampler(graph), ringfence_sampler(graph)
    random = np.random.default_rng(0)

    def distinct(size: int) -> Tensor:
        return torch.from_numpy(random.choice(len(graph), size, replace=False))

    for size in BATCHES:
        # The two take turns, so that both meet the same noise.
        rounds = [
            [microseconds(each, [distinct(size) for _ in range(CALLS)]) for each in samplers]
            for _ in range(ROUNDS)
        ]
        theirs, ours = map(statistics.median, zip(*rounds, strict=True))
        print(f"| {graph.path.name} | {size:,} | {theirs:,.0f} | {ours:,.0f} | {theirs / ours:.1f}x |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument(
        "graphs", nargs="+", type=Path, metavar="GRAPH", help="a folder from `ringfence import`"
    )
    graphs = parser.parse_args().graphs
    torch.set_num_threads(1)
    load_dgl().utils.set_num_threads(1)
    print("| Graph | Batch | DGL, µs | Ringfence, µs | Ratio |\n| --- | --- | --- | --- | --- |")
    for path in graphs:
        compare(Graph(path))


if __name__ == "__main__":
    main()
