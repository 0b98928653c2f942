"""What the two papers' benchmarks share: finding data, running trials side by side, and resuming."""

import argparse
import json
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from functools import cache
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from matplotlib.figure import Figure
from xxhash import xxh3_64_hexdigest

from benchmarks.results import cached
from ringfence.graph.build import write_graph
from ringfence.graph.contents import Part
from ringfence.graph.dgl import from_dgl, read_dgl
from ringfence.graph.folder import MANIFEST, Graph
from ringfence.graph.schema import NO_LABEL
from training.device import choose_device
from training.label_rates import draw_split

REVISION = 1  # Raise it when training changes, so that no earlier run is taken for a current one.
UNLABELLED = {"amazon": 3305}  # The file gives its first nodes a label of 0, although they have none.


@dataclass(frozen=True)
class Trial:
    """One training run. Studies that ask for the same one share it."""

    graph: str
    labels: str | float  # The name of a split, or the share of labels to train on.
    seed: int
    config: Any
    noise: float = 0  # Random edges to add, as a share of the real ones.
    tags: dict[str, Any] = field(default_factory=dict, repr=False)  # Its place in a table or figure.

    @property
    def name(self) -> str:
        return f"{self.graph}-{xxh3_64_hexdigest(repr(self).encode(), REVISION)}"

    def rows(self, graph: Graph) -> list[np.ndarray]:
        """Those that train, validate and test."""
        if not isinstance(self.labels, str):
            labels = np.where(np.arange(len(graph)) < UNLABELLED.get(self.graph, 0), NO_LABEL, graph.labels)
            return list(draw_split(labels, self.labels, self.seed).values())
        parts = np.where(graph.labels >= 0, graph.splits[self.labels], Part.NONE)
        return [np.flatnonzero(parts == part) for part in (Part.TRAIN, Part.VAL, Part.TEST)]


Measure = Callable[[Trial, Graph, torch.device], dict[str, Any]]


class Bench:
    """Runs trials until its time is up, and keeps each one's figures in a file of its own."""

    def __init__(self, arguments: argparse.Namespace, measure: Measure, sets: Sequence[str]) -> None:
        """`sets` names the data sets that the studies know."""
        self.data, self.out, self.seeds = arguments.data, arguments.out, range(arguments.seeds)
        self._only, self._measure = arguments.graphs, measure
        found = self.having(sets)
        if missing := [name for name in self._only or (() if found else sets) if name not in found]:
            raise SystemExit(
                f"Cannot run on {', '.join(missing)}. A set must be in {self.data}, "
                f"and be one of {', '.join(sets)}."
            )
        self._device = choose_device(arguments.device)
        self._deadline = time.time() + 60 * arguments.minutes
        self._pool = ProcessPoolExecutor(arguments.jobs, get_context("spawn"), _prepare_worker)
        (self.out / "runs").mkdir(parents=True, exist_ok=True)

    def having(self, names: Iterable[str]) -> list[str]:
        """Those of the named data sets that are there, and were asked for."""
        return [name for name in names if (self.data / name).exists() and name in (self._only or [name])]

    def graph(self, name: str) -> Graph:
        return _open(self.data / name, self.out / "graphs" / name)

    def run(self, trials: Iterable[Trial]) -> pd.DataFrame:
        """A row for each trial that is done: its graph, seed, tags and figures."""
        trials = list(trials)
        wanted = {trial.name: trial for trial in trials if not self._file(trial).exists()}
        # Seed by seed, so that a run which is cut short still fills every cell.
        jobs = [
            self._pool.submit(
                _run, self._measure, each, self.graph(each.graph).path, self._device, self.out, self._deadline
            )
            for each in sorted(wanted.values(), key=lambda trial: trial.seed)
            if time.time() < self._deadline
        ]
        for job in jobs:
            job.result()
        done = [trial for trial in trials if self._file(trial).exists()]
        if len(done) < len(trials):
            print(f"{len(done)} of {len(trials)} runs are done. The same command goes on with the rest.")
        return pd.DataFrame(
            {"graph": each.graph, "seed": each.seed} | each.tags | json.loads(self._file(each).read_text())
            for each in done
        )

    def write(self, name: str, table: str) -> None:
        print(f"\n## {name}\n\n{table}", flush=True)
        (self.out / f"{name}.md").write_text(table + "\n", "utf-8")

    def draw(
        self, name: str, panels: Sequence[Any], paint: Callable[[Any, Any], None], columns: int = 3
    ) -> None:
        """A figure on which `paint(axes, panel)` draws each panel."""
        columns = min(columns, len(panels))
        rows = -(-len(panels) // columns)
        figure = Figure((4 * columns, 3.2 * rows), layout="constrained")
        for place, panel in enumerate(panels, 1):
            paint(figure.add_subplot(rows, columns, place), panel)
        handles, labels = figure.axes[0].get_legend_handles_labels()
        if handles:
            figure.legend(handles, labels, loc="outside lower center", ncols=2 * columns, frameon=False)
        figure.savefig(self.out / f"{name}.png", dpi=90)

    def _file(self, trial: Trial) -> Path:
        return self.out / "runs" / f"{trial.name}.json"


def parser(description: str, studies: Iterable[str]) -> argparse.ArgumentParser:
    made = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    made.add_argument("data", type=Path, help="holds each set by name: parquet tables, a graph or a DGL file")
    made.add_argument("--out", type=Path, required=True, help="for tables, figures and finished runs")
    made.add_argument("--studies", nargs="+", choices=list(studies), default=list(studies))
    made.add_argument("--graphs", nargs="+", help="only these data sets")
    made.add_argument("--seeds", type=int, default=5)
    made.add_argument("--device", default="auto")
    made.add_argument("--jobs", type=int, default=1, help="runs side by side, each on one thread")
    made.add_argument("--minutes", type=float, default=np.inf, help="start no run after this long")
    return made


@cache
def _open(source: Path, folder: Path) -> Graph:
    for path in (source, folder):
        if (path / MANIFEST).is_file():
            return Graph(path)
    if source.is_file():
        return write_graph(from_dgl(read_dgl(source)), folder)
    from ringfence.tables.importing import import_graph  # A machine that only trains may lack polars.

    nodes, edges, splits = (source / f"{name}.parquet" for name in ("nodes", "edges", "splits"))
    return import_graph(nodes, edges, folder, splits=splits if splits.exists() else None).graph


def _prepare_worker() -> None:
    torch.set_num_threads(1)
    # Adam's decay takes the weights of unused inputs down to where a CPU's arithmetic is many times slower.
    torch.set_flush_denormal(True)


def _run(
    measure: Measure, trial: Trial, graph: Path, device: torch.device, out: Path, deadline: float
) -> None:
    def timed() -> dict[str, Any]:
        started = time.perf_counter()
        return measure(trial, _open(graph, graph), device) | {"seconds": time.perf_counter() - started}

    if time.time() < deadline:
        cached(out / "runs", trial.name, timed)
