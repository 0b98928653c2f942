"""Time and peak memory of every command, route and public Python call, by input and by store. Linux only.

    python -m benchmarks.interfaces HANDBOOK [--nodes 100000] [--transactions 200000] [--work FOLDER]

HANDBOOK holds the Fraud Detection Handbook's transactions.parquet. With --work, a stopped run goes on.
This process imports nothing heavy, since Linux starts a child's peak memory at its parent's.
"""

import json
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl
import psutil
import typer

from benchmarks.results import cached
from benchmarks.serving import HANDBOOK_COLUMNS, RINGFENCE, environment, running
from benchmarks.sizing import run_timed
from tests.servers import RedisServer

SMALL = 3_000
EDGES_PER_NODE = 10
UNSENT = 50_000

Costs = dict[str, tuple[float, float]]  # Seconds and peak MB, by interface.


class Bench:
    """One input, in a folder that is also its home. The stages run in the order of the methods."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.graph = folder, folder / "graph"

    def import_graph(self, nodes: int) -> Costs:
        data = self.folder / "data"
        tables = ["--nodes", data / "nodes.parquet", "--edges", data / "edges.parquet"]
        return self._commands(
            {
                "--help": [],
                "synth": ["--nodes", nodes, "--edges", EDGES_PER_NODE * nodes, "--out", data],
                "import": [*tables, "--out", self.graph],
            }
        )

    def import_transactions(self, handbook: Path, count: int) -> Costs:
        self.folder.mkdir(parents=True, exist_ok=True)
        rows, history = pl.scan_parquet(handbook / "transactions.parquet"), self.folder / "history.parquet"
        rows.head(count).sink_parquet(history)
        rows.slice(count, UNSENT).drop("TX_FRAUD").sink_parquet(self.folder / "unsent.parquet")
        return self._commands({"import": ["--transactions", history, *HANDBOOK_COLUMNS, "--out", self.graph]})

    def train(self) -> Costs:
        return self._commands({"train": [self.graph], "promote": []})

    def use_folder(self) -> Costs:
        scoring = {"score": [self.graph, "--out", self.folder / "scores.parquet"], "models": []}
        return self._commands(scoring | {"partition": [self.graph, "--parts", 4]}) | self._calls()

    def use_store(self, name: str) -> Costs:
        with RedisServer(self.folder / "redis") if name == "Redis" else nullcontext() as redis:
            store = redis.url if redis else ""
            costs = self._commands({"publish": [self.graph, "--discard-writes"], "explain": [7]}, store)
            with self._started(["serve"], store) as (url, process, cost):
                costs |= {"serve, until ready": cost} | self._calls(url, process.pid, store=store)
            costs |= self._commands({"export": ["--out", self.folder / "exported"]}, store)
        return {f"{interface}; {name}": cost for interface, cost in costs.items()}

    def maintain(self) -> Costs:
        """With forests, so that what is timed is not one more default training. The store is SQLite."""
        file = self.folder / "graph.dgl"
        return self._commands(
            {
                "train --model forest": [self.graph],
                "shadow": [],
                "promote --force": [],
                "retrain": [],
                "rollback": [],
                "compare --seeds 1": [self.graph, "forest", "--out", self.folder / "compared"],
                "export --dgl": [file, "--graph", self.graph],
                "import --dgl": [file, "--out", self.folder / "from-dgl"],
            }
        )

    def demo(self) -> Costs:
        with self._started(["demo"]) as (_, _, cost):
            return {"demo, until ready": cost}

    def _commands(self, commands: dict[str, list[object]], store: str = "") -> Costs:
        costs = {}
        for name, rest in commands.items():
            seconds, usage, _ = run_timed(name, [*RINGFENCE, *name.split(), *rest], self._variables(store))
            costs[name] = seconds, usage.ru_maxrss / 1000
        return costs

    def _calls(self, *service: object, store: str = "") -> Costs:
        command = [sys.executable, "-m", "benchmarks.calls", self.folder, *service]
        costs: Costs = json.loads(run_timed("A call", command, self._variables(store))[2])
        return costs

    @contextmanager
    def _started(
        self, command: list[str], store: str = ""
    ) -> Iterator[tuple[str, psutil.Process, tuple[float, float]]]:
        started = time.perf_counter()
        with running([*RINGFENCE, *command, "--port"], "/readyz", self._variables(store)) as url:
            seconds = time.perf_counter() - started
            (process,) = (child for child in psutil.Process().children() if "--port" in child.cmdline()[-2:])
            yield url, process, (seconds, process.memory_info().rss / 1e6)

    def _variables(self, store: str) -> dict[str, str]:
        return environment(self.folder, store)


def stages(bench: Bench, importing: Callable[[], Costs]) -> dict[str, Callable[[], Costs]]:
    stores = {name: partial(bench.use_store, name) for name in ("SQLite", "Redis")}
    return {"import": importing, "train": bench.train, "folder": bench.use_folder, **stores}


def show(cost: tuple[float, float] | None) -> str:
    if cost is None:
        return ""
    seconds, peak = cost
    taken = f"{seconds:.2f} s" if seconds >= 0.1 else f"{1000 * seconds:.1f} ms"
    return f"{taken}, {peak:,.0f} MB"


def main(handbook: Path, nodes: int = 100_000, transactions: int = 200_000, work: Path | None = None) -> None:
    with TemporaryDirectory() as scratch:
        work = (work or Path(scratch)).resolve()
        small, large, timed = (Bench(work / name) for name in ("small", "large", "transactions"))
        inputs = {
            f"{SMALL:,} nodes": stages(small, partial(small.import_graph, SMALL)) | {"demo": small.demo},
            f"{nodes:,} nodes": stages(large, partial(large.import_graph, nodes))
            | {"maintain": large.maintain},
            f"{transactions:,} transactions": stages(
                timed, partial(timed.import_transactions, handbook, transactions)
            ),
        }
        columns: dict[str, Costs] = {name: {} for name in inputs}
        for name, steps in inputs.items():
            for stage, measure in steps.items():
                columns[name] |= cached(work / "results", f"{name}, {stage}", measure)
    print("| Interface |", " | ".join(columns), "|\n" + "| --- " * (1 + len(columns)) + "|")
    names = [name for costs in columns.values() for name in costs]
    calls = [name.partition(";")[0] for name in names]
    # Routes come last, and the two stores stand together.
    order = {name: (" /" in call, calls.index(call)) for name, call in zip(names, calls, strict=True)}
    for interface in sorted(order, key=order.__getitem__):
        print(f"| {interface} |", " | ".join(show(costs.get(interface)) for costs in columns.values()), "|")


if __name__ == "__main__":
    typer.run(main)
