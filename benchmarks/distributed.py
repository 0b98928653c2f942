"""Training on several ranks: accuracy, a rank's memory, and how much of what it reads is remote.

    python -m benchmarks.distributed GRAPH [--split NAME] [--ranks 1 2 4] [--method hash metis] [--seeds 3]

Without a split, the labels are dealt 40% to train, 20% to validation and 40% to test. Every run has a fresh
process, which is rank 0 and is the one measured. Memory is read from /proc, so this needs Linux.
"""

import argparse
import re
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import product
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import numpy as np
import pandas as pd

from benchmarks.results import cached
from ringfence.graph.folder import Graph
from ringfence.graph.partitioning import Method, partition
from ringfence.graph.ranks import Ranks
from training.config import TrainConfig
from training.label_rates import split_at_rate
from training.launch import fit_on_ranks, open_graph


def measure(folder: Path, ranks: int, split: str | None, config: TrainConfig) -> dict[str, float]:
    graph, ask, reads = open_graph(folder, ranks), Ranks.ask, np.zeros(2)

    def counting(self: Ranks, owners: np.ndarray, *question: object) -> object:
        reads[:] += np.count_nonzero(owners != self.rank), len(owners)
        return ask(self, owners, *question)

    start = time.perf_counter()
    with patch.object(Ranks, "ask", counting):
        parts = split or split_at_rate(graph, 0.4, 0)
        metrics = fit_on_ranks(graph, config, ranks=ranks, split=parts, device="cpu").metrics
    return {
        "test AUPRC": 100 * metrics["test_auprc"],
        "remote reads, %": 100 * reads[0] / max(reads[1], 1),
        "peak MB": int(re.findall(r"VmHWM:\s+(\d+)", Path("/proc/self/status").read_text())[0]) * 1024 / 1e6,
        "seconds": time.perf_counter() - start,
    }


def trial(
    graph: Graph, ranks: int, method: Method, split: str | None, config: TrainConfig
) -> dict[str, float]:
    with TemporaryDirectory() as scratch, ProcessPoolExecutor(1, get_context("spawn")) as pool:
        folder = (
            graph.path if ranks == 1 else partition(graph, ranks, Path(scratch, "parts"), method=method).path
        )
        return pool.submit(measure, folder, ranks, split, config).result()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("graph", type=Graph, help="a folder from `ringfence import`")
    parser.add_argument("--split")
    parser.add_argument("--model", help="as for `ringfence train`")
    parser.add_argument("--config", type=Path, help="as for `ringfence train`")
    parser.add_argument("--ranks", type=int, nargs="+", default=[1, 2, 4])
    parser.add_argument("--method", nargs="+", choices=["hash", "metis"], default=["hash"])
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--results", type=Path, help="a folder that keeps finished runs")
    given = parser.parse_args()
    rows = []
    for ranks, method, seed in product(given.ranks, given.method, range(given.seeds)):
        config = TrainConfig.load(given.config, model=given.model, seed=seed)
        cut = method if ranks > 1 else "whole"
        name = f"{given.graph.id}-{given.split}-{config.model}-{ranks}-{cut}-{seed}"
        figures = cached(given.results, name, partial(trial, given.graph, ranks, method, given.split, config))
        rows.append({"ranks": ranks, "method": cut} | figures)
    runs = pd.DataFrame(rows).groupby(["ranks", "method"])
    print(runs.mean().assign(**{"AUPRC's standard error": runs["test AUPRC"].sem()}).round(1).to_string())


if __name__ == "__main__":
    main()
