"""Memory, CPU and latency of `ringfence serve`, minute by minute, under a steady mix of scores and writes.

    python -m benchmarks.soak DATA [--minutes 20] [--rate 30] [--labels 0.01] [--work FOLDER]

DATA holds nodes.parquet and edges.parquet, with ids from 0. The service has the default model, Redis and
keys. Any request that fails ends the run.
"""

import random
import secrets
import time
from collections.abc import Callable
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import psutil
import typer

from benchmarks.serving import prepare_graph, ringfence
from ringfence.graph.folder import Graph
from service.client import Client, Edge, Label, Node
from tests.servers import wait_until
from tests.service.running import Deployment, read_metrics

SCRAPE_SECONDS = 15
HEADER = (
    "Minute",
    "Requests",
    "Service, MB",
    "Redis, MB",
    "CPU a request, ms",
    "Score: median, ms",
    "p99",
    "Write: median, ms",
    "p99",
)


class Mix:
    """Four requests in five score, and one writes. New nodes keep coming, as they do in use."""

    def __init__(self, client: Client, graph: Graph) -> None:
        rng, serial, schema = random.Random(0), count(), graph.schema

        def old() -> int:
            return rng.randrange(len(graph))

        def new() -> str:
            return f"new-{next(serial)}"

        self._rng = rng
        self._requests: list[tuple[str, int, Callable[[], object]]] = [
            ("score", 77, lambda: client.score([old()])),
            ("other", 2, lambda: client.score([old() for _ in range(100)])),
            ("other", 1, lambda: client.score([old()], explain=True)),
            ("write", 7, lambda: client.nodes([Node(old(), {schema.columns[0].name: rng.random()})])),
            ("write", 7, lambda: client.edges([Edge(new(), old(), schema.relations[0])])),
            ("write", 5, lambda: client.labels([Label(old(), int(rng.random() < 0.1))])),
            ("write", 1, lambda: client.erase(f"new-{rng.randrange(next(serial) + 1)}")),
        ]

    def send(self) -> tuple[str, float]:
        """One request's kind, and its milliseconds."""
        ((kind, _, call),) = self._rng.choices(self._requests, [share for _, share, _ in self._requests])
        started = time.perf_counter()
        call()
        return kind, 1000 * (time.perf_counter() - started)


def one_minute(mix: Mix, rate: int, scrape: Callable[[], object]) -> list[tuple[str, float]]:
    started, sent = time.monotonic(), []
    for number in range(60 * rate):
        time.sleep(max(started + number / rate - time.monotonic(), 0))
        sent.append(mix.send())
        if number % (SCRAPE_SECONDS * rate) == 0:
            scrape()
    return sent


def soak(service: Deployment, mix: Mix, key: str, minutes: int, rate: int) -> None:
    process = psutil.Process(service.process.pid)
    print("|", " | ".join(HEADER), "|\n" + "| --- " * len(HEADER) + "|")
    for minute in range(1, minutes + 1):
        before = sum(process.cpu_times()[:2])
        sent = one_minute(mix, rate, lambda: read_metrics(service, key))
        figures = [
            process.memory_info().rss / 1e6,
            service.redis.client.info()["used_memory"] / 1e6,
            1000 * (sum(process.cpu_times()[:2]) - before) / len(sent),
        ]
        for wanted in ("score", "write"):
            figures += np.percentile([ms for kind, ms in sent if kind == wanted], [50, 99]).tolist()
        print(f"| {minute} | {len(sent):,} |", " | ".join(f"{each:.1f}" for each in figures), "|", flush=True)


def main(
    data: Path, minutes: int = 20, rate: int = 30, labels: float = 0.01, work: Path | None = None
) -> None:
    key = secrets.token_hex()
    with TemporaryDirectory() as scratch:
        home = prepare_graph(data, work or Path(scratch), "blend", labels)
        with Deployment(home, RINGFENCE_API_KEYS=key) as service, Client(service.url, api_key=key) as client:
            ringfence(home, "publish", home / "graph", store=service.redis.url)
            wait_until(lambda: service.http.get("/readyz").is_success)
            soak(service, Mix(client, Graph(home / "graph")), key, minutes, rate)


if __name__ == "__main__":
    typer.run(main)
