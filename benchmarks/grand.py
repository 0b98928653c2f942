"""The tables and figures of GRAND (Feng et al., 2020), on cora, citeseer and pubmed.

python -m benchmarks.grand DATA --out results/grand
"""

import time
from collections.abc import Callable
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
import torch

from benchmarks.plain_grand import plain_epoch
from benchmarks.studies import Bench, Trial, parser
from ringfence.graph.folder import Graph
from ringfence.models.propagation import Adjacency, WholeGraph
from training.grand import GrandConfig, Trainer, fit_grand
from training.spread import draw_lines, markdown, summarise

AUTHORS = {
    "cora": GrandConfig(),
    "citeseer": GrandConfig(
        consistency_weight=0.7, temperature=0.3, order=2, samples=2, input_dropout=0, dropout=0.2
    ),
    "pubmed": GrandConfig(
        temperature=0.2,
        order=5,
        input_dropout=0.6,
        dropout=0.8,
        batch_norm=True,
        learning_rate=0.2,
        patience=100,
    ),
}

# Each row of the poster's table: what it changes, and its accuracy on the three graphs.
VARIANTS: dict[str, tuple[dict[str, Any], tuple[float, ...]]] = {
    "GRAND": ({}, (85.4, 75.4, 82.7)),
    "dropout": ({"perturbation": "dropout"}, (84.9, 75.0, 81.7)),
    "DropEdge": ({"perturbation": "dropedge"}, (84.5, 74.4, 80.9)),
    "with a GCN": ({"classifier": "gcn"}, (84.5, 74.2, 80.0)),
    "with a GAT": ({"classifier": "gat"}, (84.3, 73.2, 79.2)),
    "no consistency": ({"consistency_weight": 0}, (84.4, 73.1, 80.9)),
    "one augmentation": ({"samples": 1}, (84.7, 74.8, 81.0)),
    "no sharpening": ({"temperature": 1}, (84.6, 72.2, 81.6)),
    "no consistency or DropNode": ({"consistency_weight": 0, "drop_rate": 0}, (83.2, 70.3, 78.5)),
}

# With no propagation, noise or consistency, what is left is the classifier.
PLAIN = GrandConfig(order=0, drop_rate=0, samples=1, consistency_weight=0, patience=100)
GCN = replace(PLAIN, classifier="gcn", width=16, epochs=200)
GAT = replace(
    PLAIN, classifier="gat", width=64, input_dropout=0.6, dropout=0.6, learning_rate=0.005, epochs=600
)

RATES = {"cora": (0.01, 0.03, 0.05), "citeseer": (0.01, 0.03, 0.05), "pubmed": (0.001, 0.003, 0.005)}
PUBLISHED_AT_RATES = {
    "GCN": (62.8, 76.1, 79.6, 63.4, 70.6, 72.2, 71.5, 77.5, 80.8),
    "GAT": (64.3, 77.2, 80.8, 64.4, 70.4, 72.0, 72.0, 77.6, 80.6),
    "GRAND": (69.1, 79.5, 83.0, 65.3, 72.3, 73.8, 74.7, 81.4, 83.8),
}
NOISE = (0, 0.1, 0.25, 0.5, 1)
STEPS = (2, 4, 6, 8, 10)
TIMED_EPOCHS = 5


def measure(trial: Trial, graph: Graph, device: torch.device) -> dict[str, Any]:
    whole = WholeGraph.read(graph, graph.needs(()), device=device)
    if trial.noise:
        added = round(trial.noise * sum(graph.edge_counts.values()))
        src, dst = torch.tensor(np.random.default_rng(trial.seed).integers(len(graph), size=(2, added)))
        real = whole.adjacency
        ends = torch.cat([real.rows, src.to(device)]), torch.cat([real.columns, dst.to(device)])
        whole = replace(whole, adjacency=Adjacency.of(*ends, len(graph)))
    train, val, test = trial.rows(graph)
    fit = fit_grand(whole, graph.labels, train, val, trial.config, seed=trial.seed)
    right = fit.model.network.to(device).predict(whole).argmax(1).cpu().numpy() == graph.labels
    curves = {name: fit.curves[name][::10] for name in ("train_loss", "val_loss")}
    return {"accuracy": right[test].mean(), "val_accuracy": right[val].mean(), **curves}


def models(graph: str) -> dict[str, GrandConfig]:
    return {"GCN": GCN, "GAT": GAT, "GRAND": AUTHORS[graph]}


def variant_runs(bench: Bench, variants: dict[str, dict[str, Any]], graphs: list[str]) -> pd.DataFrame:
    return bench.run(
        Trial(graph, "public", seed, replace(AUTHORS[graph], **changes), tags={"variant": name})
        for graph, (name, changes), seed in product(graphs, variants.items(), bench.seeds)
    )


def tabulate(bench: Bench, name: str, variants: list[str]) -> None:
    runs = variant_runs(bench, {each: VARIANTS[each][0] for each in variants}, bench.having(AUTHORS))
    if len(runs):
        table = summarise(runs, ["graph", "variant"], ["accuracy"])
        published = [VARIANTS[row.variant][1][list(AUTHORS).index(row.graph)] for row in table.itertuples()]
        bench.write(name, markdown(table.assign(published=published)))


def label_rate(bench: Bench) -> None:
    runs = bench.run(
        Trial(graph, rate, seed, config, tags={"model": name, "label rate": rate})
        for graph in bench.having(AUTHORS)
        for rate, (name, config), seed in product(RATES[graph], models(graph).items(), bench.seeds)
    )
    if len(runs):
        table = summarise(runs, ["graph", "label rate", "model"], ["accuracy"])
        cells = [(graph, rate) for graph, rates in RATES.items() for rate in rates]
        published = [PUBLISHED_AT_RATES[row[2]][cells.index(tuple(row[:2]))] for row in table.to_numpy()]
        bench.write("label-rate", markdown(table.assign(published=published)))


def generalisation(bench: Bench) -> None:
    """Losses without noise, on training and validation nodes, for the first seed."""
    parts = {"GRAND": {}, "no consistency": {"consistency_weight": 0}, "no DropNode": {"drop_rate": 0}}
    runs = variant_runs(bench, parts, bench.having(["cora"]))

    def paint(axes: Any, run: Any) -> None:
        for label, curve in (("training nodes", run.train_loss), ("validation nodes", run.val_loss)):
            axes.plot(*np.transpose(curve), label=label)
        axes.set(title=run.variant, xlabel="epoch", ylabel="cross-entropy", ylim=(0, 2))

    if len(runs):
        gaps = [min(val[1] for val in run.val_loss) for run in runs.itertuples()]
        table = summarise(runs, ["variant"], ["accuracy"])
        least = runs.assign(least=gaps).groupby("variant", sort=False)["least"].mean().round(3)
        bench.write("generalisation", markdown(table.assign(least_val_loss=least.to_numpy())))
        bench.draw("generalisation", list(runs.drop_duplicates("variant").itertuples()), paint)


def sweep(bench: Bench, name: str, x: str, values: tuple[float, ...], vary: Callable[..., Trial]) -> None:
    """GRAND beside a GCN and a GAT on Cora, as `vary(trial, value)` changes one thing."""
    runs = bench.run(
        vary(Trial(graph, "public", seed, config, tags={"model": model, x: value}), value)
        for graph in bench.having(["cora"])
        for value, (model, config), seed in product(values, models(graph).items(), bench.seeds)
    )
    if len(runs):
        bench.write(name, markdown(summarise(runs, [x, "model"], ["accuracy"])))
        bench.draw(name, [runs], lambda axes, runs: draw_lines(axes, runs, x, "accuracy", "model"))


def deepened(trial: Trial, steps: int) -> Trial:
    setting = "order" if trial.config.order else "layers"
    return replace(trial, config=replace(trial.config, **{setting: steps}))


def speed(bench: Bench) -> None:
    """An epoch with its validation, on the CPU. The peer takes the faster of two sparse layouts."""

    def milliseconds(epoch: Callable[[], Any]) -> float:
        times = []
        for _ in range(1 + TIMED_EPOCHS):
            started = time.perf_counter()
            epoch()
            times.append(time.perf_counter() - started)
        return 1000 * float(np.median(times[1:]))

    rows = []
    for name in bench.having(AUTHORS):
        graph = bench.graph(name)
        train, val, _ = Trial(name, "public", 0, None).rows(graph)
        trainer = Trainer(WholeGraph.read(graph, graph.needs(())), graph.labels, train, val, AUTHORS[name])
        ours = milliseconds(trainer.epoch)
        peer = min(milliseconds(plain_epoch(trainer, form)) for form in (torch.sparse_coo, torch.sparse_csr))
        rows.append({"graph": name, "Ringfence (ms)": ours, "plain (ms)": peer, "ratio": peer / ours})
    bench.write("speed", markdown(pd.DataFrame(rows).round(1)))


STUDIES: dict[str, Callable[[Bench], None]] = {
    "accuracy": lambda bench: tabulate(bench, "accuracy", ["GRAND"]),
    "variants": lambda bench: tabulate(bench, "variants", list(VARIANTS)),
    "label-rate": label_rate,
    "generalisation": generalisation,
    "robustness": lambda bench: sweep(
        bench, "robustness", "random edges per real edge", NOISE, lambda trial, x: replace(trial, noise=x)
    ),
    "over-smoothing": lambda bench: sweep(bench, "over-smoothing", "propagation steps", STEPS, deepened),
    "speed": speed,
}

if __name__ == "__main__":
    arguments = parser(__doc__, STUDIES).parse_args()
    bench = Bench(arguments, measure, list(AUTHORS))
    for study in arguments.studies:
        STUDIES[study](bench)
