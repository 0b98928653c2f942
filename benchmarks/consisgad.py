"""The tables and figures of ConsisGAD (Chen et al., 2024).

python -m benchmarks.consisgad DATA --out results/consisgad [--epochs 8] [--base default]

DATA may hold amazon_upu, yelpchi and tolokers, the nine graphs of the paper's Table 8, and the paper's own
four sets as DGL files named amazon, yelp, tfinance and tsocial. Whatever it lacks is left out.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
import torch
from sklearn.metrics import average_precision_score, f1_score, roc_auc_score

from benchmarks import homophily, table_8
from benchmarks.studies import Bench, Trial, parser
from ringfence.graph.folder import Graph
from ringfence.graph.source import FolderSource
from ringfence.models.consisgad import ConsisGAD
from training.consisgad import ConsisGADConfig, Run, fit_consisgad
from training.presets import PRESETS
from training.spread import draw_dots, draw_lines, label_rate_axis, markdown, summarise

FIGURES = ["auroc", "auprc", "macro_f1"]
STEPS_AN_EPOCH = 128
CHUNK = 4096

# Each set's preset and label rate and, for the paper's own, its published figures (Tables 1 and 2).
FRAUD_SETS = {
    "amazon_upu": ("published", 0.01, ""),
    "yelpchi": ("published-yelpchi", 0.01, ""),
    "tolokers": ("published", 0.01, ""),
    "amazon": ("published", 0.01, "93.9 / 83.3 / 90.0"),
    "yelp": ("published-yelpchi", 0.01, "83.4 / 47.3 / 69.7"),
    "tfinance": ("published-tfinance", 0.01, "95.3 / 86.6 / 91.0"),
    "tsocial": ("published-tsocial", 0.0001, "94.3 / 58.4 / 78.1"),
}
ALONE = {"unlabelled_batch": 0}
ABLATIONS = {
    "ConsisGAD": {},
    "backbone alone": ALONE,
    "no label consistency": {"label_consistency_weight": 0},
    "no diversity": {"diversity_weight": 0},
    "exact labels": {"exact_labels": True},
}
NOISES = {
    name: {"augmentation": name.lower()} for name in ("DropNode", "DropEdge", "DropInput", "DropHidden")
}
BACKBONES = {
    f"{name}{suffix}": {"backbone": backbone} | changes
    for name, backbone in (("GCN", "gcn"), ("GraphSAGE", "sage"), ("MLP", "mlp"))
    for suffix, changes in (("", {}), (" alone", ALONE))
}
RATES = (0.01, 0.03, 0.05, 0.1, 0.4)
SWEEPS = {
    "label_consistency_weight": (0.1, 1.0, 10.0),
    "drop_ratio": (0.1, 0.3, 0.5),
    "normal_threshold": (0.89, 0.95, 0.99),
    "fraud_threshold": (0.79, 0.85, 0.91),
}


@dataclass(frozen=True)
class Watched:
    """A run that is looked into after each of its checks, and is not stopped early."""

    config: ConsisGADConfig


def measure(trial: Trial, graph: Graph, device: torch.device) -> dict[str, Any]:
    labels, (train, val, test) = graph.labels, trial.rows(graph)
    source = FolderSource(graph, np.isin(np.arange(len(graph)), train), device=device)
    torch.manual_seed(trial.seed)
    if trial.graph in table_8.PUBLISHED:
        best = table_8.fit_full_batch(source, train, val, trial.config)
        right = predict(best.model, source, test).argmax(1) == labels[test]
        return {"val_accuracy": best.merit, "accuracy": right.mean(), "step": best.step}
    if isinstance(trial.config, Watched):
        return watch(Run(source, train, labels[train], trial.config.config), test)
    model = fit_consisgad(source, train, val, trial.config, seed=trial.seed).model.to(device)
    held, scores = predict(model, source, val), predict(model, source, test)
    cuts = np.quantile(held[:, 1], np.linspace(0.5, 0.995, 34))
    threshold = max(cuts, key=lambda cut: macro_f1(labels[val], held[:, 1] >= cut))
    return {
        "val_auroc": roc_auc_score(labels[val], held[:, 1]),
        "val_auprc": average_precision_score(labels[val], held[:, 1]),
        "auroc": roc_auc_score(labels[test], scores[:, 1]),
        "auprc": average_precision_score(labels[test], scores[:, 1]),
        "macro_f1": macro_f1(labels[test], scores[:, 1] >= threshold),
    }


def predict(model: ConsisGAD, source: FolderSource, rows: np.ndarray) -> np.ndarray:
    chunks = (source.subgraph(nodes, model.needs) for nodes in torch.tensor(rows).split(CHUNK))
    return torch.cat([model.predict(chunk) for chunk in chunks]).cpu().numpy()


def macro_f1(labels: np.ndarray, predicted: np.ndarray) -> float:
    return float(f1_score(labels, predicted, average="macro"))


def watch(run: Run, test: np.ndarray) -> dict[str, Any]:
    """Figure 10, on test nodes that pass the thresholds and on all of them, and then Figure 3."""
    model, labels, interval = (
        run.trainer.average,
        run.source.graph.labels[test],
        run.steps // run.config.checks,
    )
    curve = []
    for step in range(interval, run.steps + 1, interval):
        run.step(interval)
        scores = predict(model, run.source, test)
        guesses = scores.argmax(1)
        sure = scores.max(1) >= run.trainer.thresholds.cpu().numpy()[guesses]
        quality = macro_f1(labels[sure], guesses[sure]) if sure.any() else np.nan
        curve.append((step, quality, macro_f1(labels, guesses), sure.mean()))
    return {"curve": curve, "edges": homophily.edge_map(model, run.source, test)}


class Studies:
    def __init__(self, bench: Bench, base: str, epochs: int) -> None:
        self.bench, self.base, self.epochs = bench, base, epochs
        self.graphs = bench.having(FRAUD_SETS)

    def config(self, graph: str) -> ConsisGADConfig:
        if self.base == "default":
            return ConsisGADConfig()
        schedule = {"steps": self.epochs * STEPS_AN_EPOCH, "checks": self.epochs}
        return ConsisGADConfig(**PRESETS[FRAUD_SETS[graph][0]] | schedule)

    def trial(self, graph: str, seed: int, changes: dict[str, Any], rate: float = 0, **tags: Any) -> Trial:
        return Trial(
            graph, rate or FRAUD_SETS[graph][1], seed, replace(self.config(graph), **changes), tags=tags
        )

    def variants(self, name: str, variants: dict[str, dict[str, Any]]) -> None:
        runs = self.bench.run(
            self.trial(graph, seed, changes, variant=variant)
            for graph, (variant, changes), seed in product(
                self.graphs, ({"ConsisGAD": {}} | variants).items(), self.bench.seeds
            )
        )
        if len(runs):
            table = summarise(runs, ["graph", "variant"], [*FIGURES, "val_auroc", "val_auprc"])
            published = [
                FRAUD_SETS[row.graph][2] * (row.variant == "ConsisGAD") for row in table.itertuples()
            ]
            self.bench.write(name, markdown(table.assign(published=published) if any(published) else table))
            self.by_graph(name, runs, lambda axes, own: draw_dots(axes, own, "auprc", "variant"))

    def label_rate(self) -> None:
        runs = self.bench.run(
            self.trial(graph, seed, ABLATIONS[variant], rate, variant=variant, labels=rate)
            for graph, rate, variant, seed in product(
                self.graphs, RATES, list(ABLATIONS)[:2], self.bench.seeds
            )
        )

        def paint(axes: Any, own: pd.DataFrame) -> None:
            draw_lines(axes, own, "labels", "auprc", "variant")
            label_rate_axis(axes, RATES)

        if len(runs):
            self.bench.write("label-rate", markdown(summarise(runs, ["graph", "labels", "variant"], FIGURES)))
            self.by_graph("label-rate", runs, paint)

    def sensitivity(self) -> None:
        runs = self.bench.run(
            self.trial(graph, seed, {setting: value}, setting=setting, value=value)
            for setting, values in SWEEPS.items()
            for graph, value, seed in product(self.graphs, values, self.bench.seeds)
        )

        def paint(axes: Any, setting: str) -> None:
            draw_lines(axes, runs[runs["setting"] == setting], "value", "auroc", "graph")
            axes.set(xlabel=setting, xscale="log" if setting.endswith("weight") else "linear")

        if len(runs):
            self.bench.write("sensitivity", markdown(summarise(runs, ["setting", "graph", "value"], FIGURES)))
            self.bench.draw("sensitivity", runs["setting"].unique(), paint, columns=4)

    def pseudo_labels(self) -> None:
        trials = (self.trial(graph, 0, {}) for graph in self.graphs)
        runs = self.bench.run(replace(trial, config=Watched(trial.config)) for trial in trials)

        def paint(axes: Any, own: pd.DataFrame) -> None:
            steps, confident, every, _ = np.transpose(own["curve"].iloc[0])
            axes.plot(
                steps, 100 * np.stack([confident, every], 1), label=["confident nodes", "all test nodes"]
            )
            axes.set(xlabel="step", ylabel="macro F1 (%)")

        if len(runs):
            means = [100 * np.nanmean(curve, axis=0)[1:] for curve in runs["curve"]]
            table = pd.DataFrame(
                means, runs["graph"], ["confident nodes", "all test nodes", "share confident"]
            )
            self.bench.write("pseudo-labels", markdown(table.round(1).reset_index()))
            self.by_graph("pseudo-labels", runs, paint)
            self.by_graph("edges", runs, lambda axes, own: homophily.draw_edges(axes, own["edges"].iloc[0]))

    def homophily(self) -> None:
        bench = self.bench
        for name, graphs, paint in [
            ("homophily", self.graphs, homophily.draw_ratios),
            ("neighbour-labels", bench.having(list(table_8.PUBLISHED)[3:]), homophily.draw_neighbour_labels),
        ]:
            if graphs:
                bench.draw(
                    name, graphs, lambda axes, graph, paint=paint: paint(axes, bench.graph(graph), graph)
                )

    def by_graph(self, name: str, runs: pd.DataFrame, paint: Callable[[Any, pd.DataFrame], None]) -> None:
        def panel(axes: Any, graph: str) -> None:
            paint(axes, runs[runs["graph"] == graph])
            axes.set(title=graph)

        self.bench.draw(name, runs["graph"].unique(), panel)


STUDIES: dict[str, Callable[[Studies], None]] = {
    "table-8": lambda studies: table_8.study(studies.bench),
    "ablations": lambda studies: studies.variants("ablations", ABLATIONS),
    "augmentations": lambda studies: studies.variants("augmentations", NOISES),
    "backbones": lambda studies: studies.variants("backbones", BACKBONES),
    "label-rate": Studies.label_rate,
    "sensitivity": Studies.sensitivity,
    "pseudo-labels": Studies.pseudo_labels,
    "homophily": Studies.homophily,
}

if __name__ == "__main__":
    options = parser(__doc__, STUDIES)
    options.add_argument(
        "--base", choices=["published", "default"], default="published", help="what is varied"
    )
    options.add_argument("--epochs", type=int, default=100, help="of the published schedule")
    arguments = options.parse_args()
    studies = Studies(
        Bench(arguments, measure, [*FRAUD_SETS, *table_8.PUBLISHED]), arguments.base, arguments.epochs
    )
    for study in arguments.studies:
        STUDIES[study](studies)
