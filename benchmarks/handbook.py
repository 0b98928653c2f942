"""The protocol of the Fraud Detection Handbook (Le Borgne et al., 2022), on its simulated transactions.

A week trains, a week passes while its labels arrive, and the next week is the test. Each test day leaves
out the cards that were by then known to be compromised.

    python -m benchmarks.handbook DATA/handbook [--model consisgad] [--start 2018-06-27]
"""

import argparse
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import average_precision_score, roc_auc_score

from benchmarks.results import cached
from ringfence.graph.contents import Part
from ringfence.graph.folder import Graph
from ringfence.graph.source import FolderSource
from ringfence.scoring.scorer import score_nodes
from ringfence.tables.importing import ImportOptions, import_transactions
from training.config import TrainConfig
from training.evaluation import calibration_error
from training.fitting import fit

WEEK = 7
CARDS_A_DAY = 100


def import_handbook(data: Path, out: Path) -> Graph:
    return import_transactions(
        data / "transactions.parquet",
        out,
        id="TRANSACTION_ID",
        time="TX_DATETIME",
        links=["CUSTOMER_ID", "TERMINAL_ID"],
        label_delay="7d",
        options=ImportOptions(label="TX_FRAUD"),
    ).graph


def three_weeks(data: Path, graph: Graph, start: str) -> pd.DataFrame:
    """Each transaction's `day`, `card`, `fraud`, graph `row`, and whether it is `tested`."""
    table = pd.read_parquet(data / "transactions.parquet")
    table["day"] = (table["TX_DATETIME"] - pd.Timestamp(start)).dt.days
    table = table[table["day"].between(0, 3 * WEEK - 1)]
    table = table.rename(columns={"CUSTOMER_ID": "card", "TX_FRAUD": "fraud"})
    first_fraud = table["card"].map(table[table["fraud"] == 1].groupby("card")["day"].min())
    return table.assign(
        row=graph.rows(table["TRANSACTION_ID"].astype(str).tolist()),
        tested=(table["day"] >= 2 * WEEK) & ~(first_fraud < table["day"] - WEEK),
    )


def card_precision(test: pd.DataFrame) -> float:
    """The daily share of frauds among the highest-scored cards that have not been caught yet."""
    caught, shares = set(), []
    for _, day in test.groupby("day"):
        cards = day[~day["card"].isin(caught)].groupby("card")[["score", "fraud"]].max()
        checked = cards.nlargest(CARDS_A_DAY, "score")
        caught.update(checked.index[checked["fraud"] == 1])
        shares.append(checked["fraud"].mean())
    return float(np.mean(shares))


def figures(test: pd.DataFrame, probabilities: np.ndarray) -> dict[str, float]:
    scores = probabilities[:, 1]
    return {
        "auroc": roc_auc_score(test["fraud"], scores),
        "average precision": average_precision_score(test["fraud"], scores),
        "card precision": card_precision(test.assign(score=scores)),
        "ece": calibration_error(test["fraud"].to_numpy(), probabilities),
    }


def measure(graph: Graph, weeks: pd.DataFrame, kind: str, seed: int) -> dict[str, float]:
    """The split has no val part, so members are chosen within the training week."""
    parts = np.zeros(len(graph), np.int8)
    parts[weeks["row"][weeks["day"] < WEEK]] = Part.TRAIN
    model, test = fit(graph, TrainConfig(model=kind, seed=seed), split=parts).model, weeks[weeks["tested"]]
    # The delay is a week, so no test label is old enough to be seen.
    return figures(test, score_nodes(model, FolderSource(graph), test["row"].to_numpy(copy=True)))


def measure_peer(weeks: pd.DataFrame, seed: int) -> dict[str, float]:
    """A forest on the table's own columns: the amount, the time of day, and the two ids as numbers."""
    inputs = weeks[["TX_AMOUNT", "card", "TERMINAL_ID"]].assign(hour=weeks["TX_DATETIME"].dt.hour)
    train, test = weeks["day"] < WEEK, weeks["tested"]
    forest = RandomForestClassifier(100, min_samples_leaf=5, random_state=seed)
    return figures(weeks[test], forest.fit(inputs[train], weeks["fraud"][train]).predict_proba(inputs[test]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path, help="a folder with transactions.parquet")
    parser.add_argument("--model", default="blend")
    parser.add_argument("--start", default="2018-07-25", help="the first training day; tune on earlier ones")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--cache", type=Path, help="a folder in which to keep results")
    arguments = parser.parse_args()
    with TemporaryDirectory() as scratch:
        graph = import_handbook(arguments.data, Path(scratch) / "graph")
        weeks = three_weeks(arguments.data, graph, arguments.start)
        test = weeks[weeks["tested"]]
        print(f"Testing on {len(test):,} transactions with {test['fraud'].sum()} frauds.")
        for who, run in [
            ("own columns", partial(measure_peer, weeks)),
            (arguments.model, partial(measure, graph, weeks, arguments.model)),
        ]:
            name = f"handbook-{arguments.start}-{who}"
            runs = [cached(arguments.cache, f"{name}-{s}", partial(run, s)) for s in range(arguments.seeds)]
            print(who, pd.DataFrame(runs).agg(["mean", "min", "max"]).round(4), sep="\n")


if __name__ == "__main__":
    main()
