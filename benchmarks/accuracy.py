"""Test accuracy on binary graphs at several label rates, beside the best of `benchmarks.peers`.

python -m benchmarks.accuracy DATA/amazon_upu DATA/tolokers --rates 0.01 0.05 0.4 [--model consisgad]
"""

import argparse
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from benchmarks.peers import SEEDS, peer_table, read_nodes
from benchmarks.results import cached
from ringfence.graph.folder import Graph
from ringfence.tables.importing import import_graph
from training.config import TrainConfig
from training.fitting import fit
from training.label_rates import draw_split


def import_folder(data: Path, out: Path) -> Graph:
    return import_graph(data / "nodes.parquet", data / "edges.parquet", out).graph


def split_of(data: Path, graph: Graph, rate: float, seed: int) -> np.ndarray:
    """The peers' split, by the graph's rows."""
    parts = np.zeros(len(graph), np.int8)
    for part, ids in draw_split(read_nodes(data)[1], rate, seed).items():
        parts[graph.rows(list(map(str, ids)))] = part
    return parts


def measure(data: Path, graph: Graph, model: str, rate: float, seed: int) -> dict[str, object]:
    result = fit(graph, TrainConfig(model=model, seed=seed), split=split_of(data, graph, rate, seed))
    return result.metrics | {"members": {member.name: member.weight for member in result.model.members}}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path, nargs="+", help="folders with nodes.parquet and edges.parquet")
    parser.add_argument("--rates", type=float, nargs="+", default=[0.01])
    parser.add_argument("--model", default="blend")
    parser.add_argument("--cache", type=Path, help="a folder in which to keep results")
    arguments = parser.parse_args()
    rows = {}
    for data in arguments.data:
        with TemporaryDirectory() as scratch:
            graph = import_folder(data, Path(scratch) / "graph")
            for rate in arguments.rates:
                name = f"{arguments.model}-{data.name}-{rate}"
                run = partial(measure, data, graph, arguments.model, rate)
                runs = pd.DataFrame(cached(arguments.cache, f"{name}-{s}", partial(run, s)) for s in SEEDS)
                peers = peer_table(data, rate, arguments.cache)["auprc"]
                rows[data.name, rate] = {
                    "AUROC": 100 * runs["test_auroc"].mean(),
                    "AUPRC": 100 * runs["test_auprc"].mean(),
                    "spread": 100 * runs["test_auprc"].std(),
                    "ECE": 100 * runs["test_ece"].mean(),
                    "worst ECE": 100 * runs["test_ece"].max(),
                    "best peer": peers.idxmax(),
                    "its AUPRC": peers.max(),
                    "lead": 100 * runs["test_auprc"].mean() - peers.max(),
                }
    table = pd.DataFrame.from_dict(rows, orient="index")
    print(table.to_string(float_format="%.1f"))
    print(
        f"Lead over the best peer: {table['lead'].mean():.1f} on average, {table['lead'].min():.1f} at least."
    )


if __name__ == "__main__":
    main()
