"""Throughput and latency of `ringfence serve`, as ratios of the plain service's in the same run.

    python -m benchmarks.serving DATA [--handbook FOLDER] [--work FOLDER]

DATA holds nodes.parquet and edges.parquet, with ids from 0. FOLDER holds the Fraud Detection Handbook's
transactions.parquet. Each service has one worker, and shares the machine with wrk and a Redis with AOF on.
"""

import json
import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import timedelta
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Annotated

import httpx
import numpy as np
import polars as pl
import typer

from tests.servers import RedisServer, free_port, wait_until

RINGFENCE = [sys.executable, "-m", "ringfence_cli"]
SCRIPT = Path(__file__).with_name("replay.lua")
LOADS = {"1 id, 64 connections": (1, 64), "100 ids, 64 connections": (100, 64), "1 id, 1 connection": (1, 1)}
HISTORY = timedelta(days=45)
REPLAYED = 150_000

Figures = dict[str, float]


def wrk(url: str, bodies: list[str], connections: int, seconds: int) -> Figures:
    with TemporaryDirectory() as folder:
        file = Path(folder, "bodies.jsonl")
        file.write_text("\n".join(bodies))
        options = ["-t1", f"-c{connections}", f"-d{seconds}s", "--timeout", "10s", "-s", str(SCRIPT)]
        output = subprocess.check_output(["wrk", *options, url, "--", file], text=True, timeout=seconds + 60)
    figures: Figures = json.loads(output.splitlines()[-1])
    if figures["failures"]:
        sys.exit(f"{figures['failures']} requests to {url} failed.")
    # wrk hangs up on its last requests, and they must not run on into the next measurement.
    httpx.post(
        url, content=bodies[0], headers={"Content-Type": "application/json"}, timeout=30
    ).raise_for_status()
    return figures | {"rate": figures["requests"] / figures["seconds"]}


def environment(home: Path, store: str = "") -> dict[str, str]:
    """Nothing of the user's own store, registry or keys."""
    own = {"RINGFENCE_HOME": str(home), "RINGFENCE_STORE": store}
    return {**os.environ, **own, "MLFLOW_TRACKING_URI": "", "RINGFENCE_API_KEYS": ""}


def ringfence(home: Path, *arguments: object, store: str = "") -> None:
    command = [*RINGFENCE, *map(str, arguments)]
    subprocess.run(command, env=environment(home, store), stdout=sys.stderr, check=True)


def prepare(home: Path, importing: list[object], training: list[object]) -> Path:
    """Import and train, unless an earlier run has."""
    if not (home / "prepared").exists():
        ringfence(home, "import", *importing, "--out", home / "graph")
        ringfence(home, "train", home / "graph", *training)
        ringfence(home, "promote")
        (home / "prepared").touch()
    return home


def prepare_graph(data: Path, work: Path, model: str, labels: float) -> Path:
    nodes = pl.read_parquet(data / "nodes.parquet", columns=["id"])
    parts = np.random.default_rng(0).choice(["train", "val"], len(nodes), p=[labels, 1 - labels])
    nodes.with_columns(drawn=parts).write_parquet(splits := work / "splits.parquet")
    importing = ["--nodes", data / "nodes.parquet", "--edges", data / "edges.parquet", "--splits", splits]
    return prepare(work / f"{data.name}-{model}-{labels}", importing, ["--model", model, "--split", "drawn"])


def prepare_handbook(folder: Path, work: Path, model: str) -> tuple[Path, list[str]]:
    """A home that knows the first weeks, and the transactions that follow them, one to a body."""
    rows = pl.read_parquet(folder / "transactions.parquet").sort("TX_DATETIME")
    past = pl.col("TX_DATETIME") < pl.col("TX_DATETIME").min() + HISTORY
    rows.filter(past).write_parquet(history := work / "history.parquet")
    columns = "--id TRANSACTION_ID --time TX_DATETIME --link CUSTOMER_ID --link TERMINAL_ID --label TX_FRAUD"
    importing = ["--transactions", history, *columns.split(), "--label-delay", "7d"]
    later = rows.filter(~past).head(REPLAYED).drop("TX_FRAUD").write_ndjson().splitlines()
    home = prepare(work / f"handbook-{model}", importing, ["--model", model])
    return home, [f'{{"transactions":[{row}]}}' for row in later]


@contextmanager
def running(command: list[str], ready: str, env: dict[str, str] | None = None) -> Iterator[str]:
    """Yields the URL of a service whose command ends with its port."""
    port = free_port()

    def answers() -> bool:
        if process.poll() is not None:
            sys.exit(f"{' '.join(command)} {port} stopped.")
        with suppress(httpx.TransportError):
            return httpx.get(f"http://127.0.0.1:{port}{ready}").is_success
        return False

    with subprocess.Popen([*command, str(port)], env=env, stdout=subprocess.DEVNULL) as process:
        try:
            wait_until(answers)
            yield f"http://127.0.0.1:{port}"
        finally:
            process.terminate()


@contextmanager
def serving(home: Path) -> Iterator[str]:
    with TemporaryDirectory() as folder, RedisServer(folder) as redis:
        ringfence(Path(folder), "publish", home / "graph", store=redis.url)
        # Otherwise the rewrite of the AOF that a publish sets off would run into the measurement.
        wait_until(lambda: not redis.client.info()["aof_rewrite_in_progress"])
        with running([*RINGFENCE, "serve", "--port"], "/readyz", environment(home, redis.url)) as url:
            yield url


def score_bodies(data: Path, ids: int) -> list[str]:
    nodes = len(pl.read_parquet(data / "nodes.parquet", columns=["id"]))
    drawn = np.random.default_rng(0).integers(nodes, size=(100_000 // ids, ids)).astype(str)
    return [json.dumps({"node_ids": row}) for row in drawn.tolist()]


def report(load: str, rounds: list[tuple[Figures, Figures]]) -> None:
    """The median over rounds, each of which times the plain service and then ours."""
    cells = [load]
    for name, digits in (("rate", 0), ("median_ms", 2), ("p99_ms", 1)):
        plain, ours = (median(figures[name] for figures in side) for side in zip(*rounds, strict=True))
        cells.append(f"{plain:,.{digits}f} → {ours:,.{digits}f} ({ours / plain:.2f}x)")
    print("|", " | ".join(cells), "|", flush=True)


def time_scoring(plain: str, ours: str, data: Path, seconds: int, rounds: int) -> None:
    for load, (ids, connections) in LOADS.items():
        measure = partial(wrk, bodies=score_bodies(data, ids), connections=connections, seconds=seconds)
        report(load, [(measure(f"{plain}/score"), measure(f"{ours}/score")) for _ in range(rounds)])


def time_writing(plain: str, ours: str, data: Path, seconds: int, rounds: int, unsent: list[str]) -> None:
    """The plain service takes no writes, so it only scores."""
    bodies, timed = score_bodies(data, 1), []
    for _ in range(rounds):
        scoring, writing = (
            wrk(f"{plain}/score", bodies, 64, seconds),
            wrk(f"{ours}/transactions", unsent, 64, seconds),
        )
        timed.append((scoring, writing))
        # A transaction that is sent again is only looked up, so each round goes on from the last.
        if not (unsent := unsent[int(writing["requests"]) + 2 * 64 :]):
            sys.exit("The transactions ran out. Use fewer --seconds or --rounds.")
    report("1 new transaction, 64 connections", timed)


def main(
    data: Path,
    model: str = "blend",
    labels: Annotated[float, typer.Option(help="The share of DATA's nodes to train on.")] = 0.01,
    handbook: Annotated[Path | None, typer.Option(help="Time POST /transactions, not POST /score.")] = None,
    work: Annotated[Path | None, typer.Option(help="Keeps trained models between runs.")] = None,
    seconds: int = 3,
    rounds: Annotated[int, typer.Option(help="With 0, only train.")] = 3,
) -> None:
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(TemporaryDirectory()))
        (work := work or scratch).mkdir(parents=True, exist_ok=True)
        if handbook:
            home, unsent = prepare_handbook(handbook, work, model)
            measure = partial(time_writing, unsent=unsent)
        else:
            home, measure = prepare_graph(data, work, model, labels), partial(time_scoring)
        if rounds:
            redis = stack.enter_context(RedisServer(scratch))
            peer = [sys.executable, "-m", "benchmarks.plain_service", str(data), redis.url]
            plain, ours = stack.enter_context(running(peer, "/empty")), stack.enter_context(serving(home))
            print(
                "| Plain → Ringfence | Requests a second | Median, ms | p99, ms |",
                "| --- " * 4 + "|",
                sep="\n",
            )
            measure(plain, ours, data, seconds, rounds)


if __name__ == "__main__":
    typer.run(main)
