"""Accuracy on three public tables of transfers, beside a forest on each table's own columns.

    python -m benchmarks.transfers DATA [--model consisgad]

The peer is given each transfer as a row, once for either account, with that account's label and columns.
An account's score is the mean over its rows.
"""

import argparse
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestClassifier

from benchmarks.peers import SEEDS
from benchmarks.results import cached
from ringfence.graph.contents import Part
from ringfence.graph.folder import Graph
from ringfence.tables.importing import import_transfers
from training.config import TrainConfig
from training.evaluation import ranking
from training.fitting import fit
from training.label_rates import draw_split, split_at_rate

RATE = 0.4


@dataclass(frozen=True)
class Table:
    file: str
    src: str
    dst: str
    time: str
    labels: str


TABLES = {
    "amlsim": Table("transactions.csv", "sourceNodeId", "targetNodeId", "time", "accounts.csv"),
    "eth_phishing": Table("transactions.parquet", "From", "To", "TimeStamp", "labels.csv"),
    "bitcoin_otc": Table("ratings.csv", "src", "dst", "time", "labels.csv"),
}


def own_columns(file: Path, table: Table, graph: Graph) -> tuple[np.ndarray, np.ndarray]:
    """The account of each of the peer's rows, and its inputs."""
    transfers = (pd.read_csv if file.suffix == ".csv" else pd.read_parquet)(file).dropna()
    numbers = transfers.drop(columns=[table.src, table.dst]).to_numpy(np.float64)
    accounts = np.concatenate(
        [graph.rows(transfers[end].astype(str).tolist()) for end in (table.src, table.dst)]
    )
    receives = np.repeat([0, 1], len(transfers))
    given = graph.values[accounts, : len(graph.schema.columns)]
    return accounts, np.column_stack([np.tile(numbers, (2, 1)), receives, given])


def measure_peer(file: Path, table: Table, graph: Graph, seed: int) -> dict[str, float]:
    parts = draw_split(graph.labels, RATE, seed)
    accounts, inputs = own_columns(file, table, graph)
    train, test = (np.isin(accounts, parts[part]) for part in (Part.TRAIN, Part.TEST))
    forest = RandomForestClassifier(100, min_samples_leaf=5, max_samples=0.25, random_state=seed)
    votes = forest.fit(inputs[train], graph.labels[accounts[train]]).predict_proba(inputs[test])
    scores = pd.DataFrame(votes).groupby(accounts[test]).mean().reindex(parts[Part.TEST])
    return ranking(graph.labels[parts[Part.TEST]], scores.fillna(scores.mean()).to_numpy())


def measure(graph: Graph, model: str, seed: int) -> dict[str, float]:
    metrics = fit(graph, TrainConfig(model=model, seed=seed), split=split_at_rate(graph, RATE, seed)).metrics
    return {name: metrics[f"test_{name}"] for name in ("auroc", "auprc", "ece")}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path, help=f"a folder that holds {', '.join(TABLES)}")
    parser.add_argument("--sets", nargs="+", choices=TABLES, default=list(TABLES))
    parser.add_argument("--model", default="blend")
    parser.add_argument("--cache", type=Path, help="a folder in which to keep results")
    arguments = parser.parse_args()
    rows = {}
    for name in arguments.sets:
        table, folder = TABLES[name], arguments.data / name
        with TemporaryDirectory() as scratch:
            columns = {"src": table.src, "dst": table.dst, "time": table.time}
            file, out = folder / table.file, Path(scratch) / "graph"
            graph = import_transfers(file, out, labels=folder / table.labels, **columns).graph
            for who, run in [
                ("own columns", partial(measure_peer, file, table, graph)),
                (arguments.model, partial(measure, graph, arguments.model)),
            ]:
                runs = [cached(arguments.cache, f"{who}-{name}-{seed}", partial(run, seed)) for seed in SEEDS]
                rows[name, who] = pd.DataFrame(runs).mean() * 100
    print(pd.DataFrame.from_dict(rows, orient="index").to_string(float_format="%.1f", na_rep=""))


if __name__ == "__main__":
    main()
