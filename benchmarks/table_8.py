"""ConsisGAD's Table 8: its backbone alone, on graphs that are not about fraud.

The protocol is the paper's, which follows Maurya et al. (2022): two layers and nothing else changed,
row-normalised features, full batches, and a grid of rates and decays. The step and the point of the grid
are both chosen by validation accuracy.
"""

import math
from collections import Counter
from dataclasses import replace
from itertools import product

import torch
from torch import Tensor

from benchmarks.studies import Bench, Trial
from ringfence.graph.source import FolderSource
from training.batches import Rows
from training.consisgad import ConsisGADConfig, Run
from training.presets import PRESETS
from training.replay import Replayed
from training.spread import markdown, summarise
from training.stopping import Best

PUBLISHED = {
    "cora": 86.32,
    "citeseer": 75.83,
    "pubmed": 89.39,
    "chameleon": 44.82,
    "wisconsin": 86.47,
    "texas": 83.24,
    "cornell": 83.51,
    "cornell_fsgnn": 83.51,  # The files that the paper used, whose nodes are those of Texas.
    "squirrel": 33.08,
    "actor": 37.38,
}
TWO_LAYERS = replace(
    ConsisGADConfig(**PRESETS["published"]),
    unlabelled_batch=0,
    scaling="shares",
    fanouts=("all", "all"),
    steps=1500,
    patience=100,
)
GRID = {
    f"{rate}, {decay}": replace(TWO_LAYERS, learning_rate=rate, weight_decay=decay)
    for rate, decay in product((0.1, 0.01, 0.001), (0.01, 0.001, 0.0001))
}
SPLITS = 10
TUNING_NODES = 2000  # The grid is tried on as many splits as it takes to have this many validation nodes.
POINT = "rate, decay"


def fit_full_batch(source: FolderSource, train: Rows, val: Rows, config: ConsisGADConfig) -> Best:
    """Validates after each step, and stops after `config.patience` of them with no gain in accuracy."""
    labels = source.graph.labels
    run = Run(source, train, labels[train], config)
    model = run.trainer.average
    taught, held = (source.subgraph(torch.tensor(rows), run.needs) for rows in (train, val))
    targets, answers = (torch.tensor(labels[rows], device=source.device).long() for rows in (train, val))

    def step_and_validate() -> Tensor:
        run.trainer.step(taught, targets)
        return (model.predict(held).argmax(1) == answers).float().mean()

    epoch, best, last_gain = Replayed(step_and_validate, source.device), Best(model), 0
    for step in range(1, run.steps + 1):
        accuracy = epoch().item()
        if accuracy > best.merit:
            last_gain = step
        best.offer(model, accuracy, step)
        if step - last_gain >= config.patience:
            break
    return best


def trials(graph: str, point: str, splits: int) -> list[Trial]:
    return [Trial(graph, f"s{n}", n, GRID[point], tags={POINT: point}) for n in range(splits)]


def tune(bench: Bench) -> dict[str, str]:
    """The best point of the grid, for each graph whose runs are all done."""
    wanted = []
    for graph in bench.having(PUBLISHED):
        val = Trial(graph, "s0", 0, None).rows(bench.graph(graph))[1]
        splits = min(math.ceil(TUNING_NODES / len(val)), SPLITS)
        wanted += [trial for point in GRID for trial in trials(graph, point, splits)]
    tried, counts = bench.run(wanted), Counter(trial.graph for trial in wanted)
    return {
        graph: runs.groupby(POINT, sort=False)["val_accuracy"].mean().idxmax()
        for graph, runs in (tried.groupby("graph", sort=False) if len(tried) else ())
        if len(runs) == counts[graph]
    }


def study(bench: Bench) -> None:
    runs = bench.run(trial for best in tune(bench).items() for trial in trials(*best, SPLITS))
    if len(runs):
        table = summarise(runs, ["graph", POINT], ["val_accuracy", "accuracy"])
        bench.write("table-8", markdown(table.assign(published=table["graph"].map(PUBLISHED))))
