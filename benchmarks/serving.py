"""Throughput and latency of `ringfence serve`, as ratios of the plain service's in the same run.

    python -m benchmarks.serving DATA [--handbook FOLDER] [--work FOLDER]

DATA holds nodes.parquet and edges.parquet, with ids from 0. FOLDER holds the Fraud Detection Handbook's
transactions.parquet. Each service has one worker, and shares the machine with wrk and a Redis with AOF on.
Ringfence runs with API keys, metrics and drift.
"""

import json
import os
import secrets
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
HANDBOOK_COLUMNS = [
    *("--id", "TRANSACTION_ID", "--time", "TX_DATETIME", "--link", "CUSTOMER_ID", "--link", "TERMINAL_ID"),
    *("--label", "TX_FRAUD", "--label-delay", "7d"),
]
KEY = secrets.token_hex()
HEADERS = {"Content-Type": "application/json", "Authorization": f"Bearer {KEY}"}
HISTORY = timedelta(days=45)
REPLAYED = 150_000
RANDOM = np.random.default_rng(0)

Figures = dict[str, float]


def wrk(url: str, requests: list[str], connections: int, seconds: int) -> Figures:
    """A request is a path, then a space and a body if it is a POST."""
    with TemporaryDirectory() as folder:
        file = Path(folder, "requests.txt")
        file.write_text("\n".join(requests))
        options = ["-t1", f"-c{connections}", f"-d{seconds}s", "--timeout", "10s", "-s", str(SCRIPT)]
        command = ["wrk", *options, url, "--", file, HEADERS["Authorization"]]
        output = subprocess.check_output(command, text=True, timeout=seconds + 60)
    figures: Figures = json.loads(output.splitlines()[-1])
    if figures["failures"]:
        sys.exit(f"{figures['failures']} requests to {url} failed.")
    # wrk hangs up on its last requests, and they must not run on into the next measurement.
    path, _, body = requests[0].partition(" ")
    method = "POST" if body else "GET"
    httpx.request(method, url + path, content=body, headers=HEADERS, timeout=30).raise_for_status()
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
    importing = ["--nodes", data / "nodes.parquet", "--edges", data / "edges.parquet"]
    if not labels:
        return prepare(work / f"{data.name}-{model}", importing, ["--model", model])
    nodes = pl.read_parquet(data / "nodes.parquet", columns=["id"])
    parts = np.random.default_rng(0).choice(["train", "val"], len(nodes), p=[labels, 1 - labels])
    nodes.with_columns(drawn=parts).write_parquet(splits := work / "splits.parquet")
    importing += ["--splits", splits]
    return prepare(work / f"{data.name}-{model}-{labels}", importing, ["--model", model, "--split", "drawn"])


def prepare_handbook(folder: Path, work: Path, model: str) -> tuple[Path, list[str]]:
    """A home that knows the first weeks, and the transactions that follow them, one to a body."""
    rows = pl.read_parquet(folder / "transactions.parquet").sort("TX_DATETIME")
    past = pl.col("TX_DATETIME") < pl.col("TX_DATETIME").min() + HISTORY
    rows.filter(past).write_parquet(history := work / "history.parquet")
    importing = ["--transactions", history, *HANDBOOK_COLUMNS]
    later = rows.filter(~past).head(REPLAYED).drop("TX_FRAUD").write_ndjson().splitlines()
    home = prepare(work / f"handbook-{model}", importing, ["--model", model])
    return home, [f'/transactions {{"transactions":[{row}]}}' for row in later]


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
            wait_until(answers, 600)
            yield f"http://127.0.0.1:{port}"
        finally:
            process.terminate()


@contextmanager
def serving(home: Path, cache: bool) -> Iterator[str]:
    with TemporaryDirectory() as folder, RedisServer(folder) as redis:
        ringfence(Path(folder), "publish", home / "graph", store=redis.url)
        # Otherwise the rewrite of the AOF that a publish sets off would run into the measurement.
        wait_until(lambda: not redis.client.info()["aof_rewrite_in_progress"])
        env = environment(home, redis.url) | {"RINGFENCE_API_KEYS": KEY, "RINGFENCE_CACHE": str(cache)}
        with running([*RINGFENCE, "serve", "--port"], "/readyz", env) as url:
            yield url


def score_requests(data: Path, ids: int) -> list[str]:
    """Drawn anew at each call, and enough that ids seldom repeat in a large graph."""
    nodes = len(pl.read_parquet(data / "nodes.parquet", columns=["id"]))
    drawn = RANDOM.integers(nodes, size=(100_000 if ids == 1 else 10_000, ids)).astype(str)
    return ["/score " + json.dumps({"node_ids": row}) for row in drawn.tolist()]


def settle(url: str) -> None:
    """Wait until the service has read the graph ahead, as far as it will."""
    wait_until(lambda: "cache_fills_total 0" not in httpx.get(f"{url}/metrics", headers=HEADERS).text, 120)


def with_writes(requests: list[str]) -> list[str]:
    """Every tenth request instead sets a value on a node that it would have scored."""
    mixed = requests.copy()
    for place in range(9, len(mixed), 10):
        node = json.loads(mixed[place].partition(" ")[2])["node_ids"][0]
        mixed[place] = "/nodes " + json.dumps({"nodes": [{"id": node, "features": {"f0": place % 7}}]})
    return mixed


def report(load: str, rounds: list[tuple[Figures, Figures]], ceiling: Figures) -> None:
    """The median over rounds, each of which times the plain service and then ours."""
    cells = [load]
    for name, digits in (("rate", 0), ("median_ms", 2), ("p99_ms", 1)):
        plain, ours = (median(figures[name] for figures in side) for side in zip(*rounds, strict=True))
        cells.append(f"{plain:,.{digits}f} → {ours:,.{digits}f} ({ours / plain:.2f}x)")
    cells.append(f"{median(ours['rate'] for _, ours in rounds) / ceiling['rate']:.0%}")
    print("|", " | ".join(cells), "|", flush=True)


def time_scoring(plain: str, ours: str, data: Path, seconds: int, rounds: int) -> None:
    """The plain service takes no writes, so it always only scores."""
    ceilings = {connections: wrk(plain, ["/empty"], connections, seconds) for connections in (1, 64)}
    for load, (ids, connections) in LOADS.items():
        measure, reads, mixed = partial(wrk, connections=connections, seconds=seconds), [], []
        for _ in range(rounds):
            wrk(ours, score_requests(data, 100), 8, 1)  # So that the scores kept are as they would be in use.
            requests = score_requests(data, ids)
            reads.append((peer := measure(plain, requests), measure(ours, requests)))
            if connections > 1:
                mixed.append((peer, measure(ours, with_writes(score_requests(data, ids)))))
        report(load, reads, ceilings[connections])
        if mixed:
            report(f"{load}, 10% writes", mixed, ceilings[connections])


def time_writing(plain: str, ours: str, data: Path, seconds: int, rounds: int, unsent: list[str]) -> None:
    requests, timed = score_requests(data, 1), []
    for _ in range(rounds):
        scoring, writing = wrk(plain, requests, 64, seconds), wrk(ours, unsent, 64, seconds)
        timed.append((scoring, writing))
        # A transaction that is sent again is only looked up, so each round goes on from the last.
        if not (unsent := unsent[int(writing["requests"]) + 2 * 64 :]):
            sys.exit("The transactions ran out. Use fewer --seconds or --rounds.")
    report("1 new transaction, 64 connections", timed, wrk(plain, ["/empty"], 64, seconds))


def main(
    data: Path,
    model: str = "blend",
    labels: Annotated[float, typer.Option(help="The share of nodes to train on; 0 for no split.")] = 0.01,
    handbook: Annotated[Path | None, typer.Option(help="Time POST /transactions, not POST /score.")] = None,
    work: Annotated[Path | None, typer.Option(help="Keeps trained models between runs.")] = None,
    cache: bool = True,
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
            redis = stack.enter_context(RedisServer(scratch, "--appendonly", "no"))
            peer = [sys.executable, "-m", "benchmarks.plain_service", str(data), redis.url]
            plain = stack.enter_context(running(peer, "/empty"))
            ours = stack.enter_context(serving(home, cache))
            if cache and not handbook:
                settle(ours)
            print("| Plain → Ringfence | Requests a second | Median, ms | p99, ms | Of the empty route |")
            print("| --- " * 5 + "|")
            measure(plain, ours, data, seconds, rounds)


if __name__ == "__main__":
    typer.run(main)
