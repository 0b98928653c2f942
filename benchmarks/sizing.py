"""Time, peak memory and bytes stored for each command, on a synthetic graph of a given size.

    python -m benchmarks.sizing NODES EDGES [--work FOLDER] [--plain]

With --plain, the plain service's Redis layout is loaded too, to compare memory.
"""

import json
import os
import subprocess
import sys
import time
from pathlib import Path
from resource import struct_rusage
from tempfile import TemporaryDirectory

import typer

from benchmarks.serving import RINGFENCE, environment
from ringfence.graph.folder import Graph
from tests.servers import RedisServer


def run_timed(name: str, command: list[object], env: dict[str, str]) -> tuple[float, struct_rusage, str]:
    """A command's seconds, use of resources and output."""
    started = time.perf_counter()
    with subprocess.Popen(list(map(str, command)), env=env, stdout=subprocess.PIPE, text=True) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{name} failed.")
    return time.perf_counter() - started, usage, output


def measured(name: str, command: list[object], env: dict[str, str]) -> tuple[float, str]:
    """Print a command's row of the table. Returns its seconds and its output."""
    seconds, usage, output = run_timed(name, command, env)
    cpu = usage.ru_utime + usage.ru_stime
    print(f"| {name} | {seconds:.1f} | {cpu:.1f} | {usage.ru_maxrss / 1e6:.2f} |", flush=True)
    return seconds, output


def main(nodes: int, edges: int, features: int = 32, work: Path | None = None, plain: bool = False) -> None:
    with TemporaryDirectory() as scratch, RedisServer(Path(scratch, "redis")) as redis:
        work = work or Path(scratch)
        data, graph, env = work / "data", work / "graph", environment(work / "home", redis.url)
        size = ["--nodes", nodes, "--edges", edges, "--features", features]
        print("| Command | Seconds | CPU seconds | Peak GB |\n| --- | --- | --- | --- |")
        measured("synth", [*RINGFENCE, "synth", *size, "--out", data], env)
        steps = {
            "import": ["--nodes", data / "nodes.parquet", "--edges", data / "edges.parquet", "--out", graph],
            "train": [graph, "--json"],
            "publish": [graph],
            "promote": ["--force"],
            "score": [graph, "--out", work / "scores.parquet"],
        }
        results = {name: measured(name, [*RINGFENCE, name, *rest], env) for name, rest in steps.items()}
        print(f"\nFrom import to scores: {sum(seconds for seconds, _ in results.values()):.0f} s")
        print(json.dumps(json.loads(results["train"][1]), indent=1))

        opened = Graph(graph)
        bare = 4 * (opened.values.size + len(opened.members))
        sizes = {"Bare payload": bare, "Graph folder": sum(file["bytes"] for file in opened.files.values())}
        sizes["Redis"] = redis.client.info()["used_memory"]
        if plain:
            from benchmarks.plain_service import fill

            redis.client.flushall()
            fill(data, redis.url)
            sizes["Redis, plain service"] = redis.client.info()["used_memory"]
        for name, count in sizes.items():
            print(
                f"{name}: {count / 1e6:,.0f} MB, {count / nodes:.0f} bytes a node, {count / bare:.2f}x bare"
            )


if __name__ == "__main__":
    typer.run(main)
