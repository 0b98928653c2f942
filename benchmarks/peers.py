"""Tree ensembles on a node's features and the means of its whole one-hop and two-hop neighbourhoods.

GADBench (Tang et al., 2023) found this family the strongest, so accuracy is reported beside it.

    python -m benchmarks.peers DATA/tolokers --rate 0.01
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier
from sklearn.metrics import average_precision_score, roc_auc_score
from xgboost import XGBClassifier

from benchmarks.results import cached
from ringfence.graph.contents import Part
from training.label_rates import draw_split

SEEDS = range(5)
TREES = 200


def read_nodes(folder: Path) -> tuple[np.ndarray, np.ndarray]:
    """Features and labels, with -1 for none. A node's id is its row number."""
    nodes = pd.read_parquet(folder / "nodes.parquet")
    features = nodes.drop(columns=["id", "label"]).to_numpy(np.float32)
    return features, nodes["label"].fillna(-1).to_numpy(np.int64)


def neighbourhood_means(folder: Path, features: np.ndarray) -> np.ndarray:
    edges = pd.read_parquet(folder / "edges.parquet")
    blocks = []
    for _, relation in edges.groupby(edges.get("relation", np.zeros(len(edges)))):
        ends = relation["src"], relation["dst"]
        one_way = sparse.csr_array((np.ones(len(relation), np.float32), ends), (len(features),) * 2)
        adjacency = one_way + one_way.T
        degrees = adjacency.sum(axis=1).clip(min=1)[:, None]
        means = features
        for _ in range(2):
            means = adjacency @ means / degrees
            blocks.append(means)
    return np.hstack(blocks)


def measure(folder: Path, rate: float, seed: int) -> dict[str, dict[str, float]]:
    """Test AUROC and AUPRC of each peer."""
    own, labels = read_nodes(folder)
    joined = np.hstack([own, neighbourhood_means(folder, own)])
    parts = draw_split(labels, rate, seed)
    train, test = parts[Part.TRAIN], parts[Part.TEST]
    figures = {}
    for name, peer, inputs in [
        ("random forest, no graph", RandomForestClassifier(TREES, random_state=seed), own),
        ("XGBoost", XGBClassifier(random_state=seed), joined),
        ("random forest", RandomForestClassifier(TREES, random_state=seed), joined),
        ("extra trees", ExtraTreesClassifier(TREES, random_state=seed), joined),
    ]:
        scores = peer.fit(inputs[train], labels[train]).predict_proba(inputs[test])[:, 1]
        figures[name] = {
            "auroc": roc_auc_score(labels[test], scores),
            "auprc": average_precision_score(labels[test], scores),
        }
    return figures


def peer_table(folder: Path, rate: float, cache: Path | None = None) -> pd.DataFrame:
    """One row a peer: its mean figures over the seeds, in percent."""
    runs = [
        cached(cache, f"peers-{folder.name}-{rate}-{seed}", lambda seed=seed: measure(folder, rate, seed))
        for seed in SEEDS
    ]
    return sum(pd.DataFrame(run).T for run in runs) * 100 / len(runs)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path, help="a folder with nodes.parquet and edges.parquet")
    parser.add_argument("--rate", type=float, default=0.01, help="the share of labels to train on")
    parser.add_argument("--cache", type=Path, help="a folder in which to keep results")
    arguments = parser.parse_args()
    print(peer_table(arguments.data, arguments.rate, arguments.cache).round(1))
