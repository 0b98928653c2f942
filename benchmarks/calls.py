"""For `benchmarks.interfaces`: times each route of a running service, and each public Python call."""

import json
import os
import re
import sys
import time
from collections.abc import Callable, Iterator
from itertools import count
from pathlib import Path
from statistics import median

import httpx
import numpy as np
import pandas as pd
import polars as pl

from model_registry.registry import Registry
from ringfence.graph.folder import Graph
from ringfence.graph.source import FolderSource
from ringfence.graph.writes import LabelWrite
from ringfence.scoring.live import score_ids
from ringfence.scoring.reasons import explain_id
from ringfence.scoring.scorer import score_nodes
from ringfence.settings import Settings
from ringfence.store.store import Store
from service.client import Client, Edge, Label, Node
from service.messages import MAX_ITEMS

REPEATS = 21
ENOUGH_SECONDS = 0.3
EXPLAINED = 1000

Calls = Iterator[tuple[str, Callable[[], object]]]


def cost(call: Callable[[], object], pid: int) -> tuple[float, float]:
    """The median seconds of as many calls as fit, and the most MB that process `pid` held meanwhile."""
    Path(f"/proc/{pid}/clear_refs").write_text("5")  # Resets the high-water mark.
    seconds: list[float] = []
    while len(seconds) < REPEATS and sum(seconds) < ENOUGH_SECONDS:
        started = time.perf_counter()
        call()
        seconds.append(time.perf_counter() - started)
    (peak,) = re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    return median(seconds), int(peak) / 1000


def drawing(graph: Graph) -> Callable[[int], list[str]]:
    rng, ids = np.random.default_rng(0), graph.ids.to_numpy(zero_copy_only=False)
    return lambda size: rng.choice(ids, size).tolist()


def routes(url: str, graph: Graph, unsent: Path) -> Calls:
    client, http, draw, schema = Client(url), httpx.Client(base_url=url), drawing(graph), graph.schema
    new = map("new-{}".format, count())
    for size in (1, 100, MAX_ITEMS):
        yield f"POST /score, {size:,}", lambda size=size: client.score(draw(size))
    for size in (1, EXPLAINED):
        yield f"POST /score, {size:,} explained", lambda size=size: client.score(draw(size), explain=True)
    if schema.kind == "transactions":
        rows = pl.read_parquet(unsent).iter_rows(named=True)
        writes = {
            "POST /transactions": lambda ids: client.transactions(next(rows) for _ in ids),
            "POST /transactions, not stored": lambda ids: client.transactions(
                (next(rows) for _ in ids), write=False
            ),
        }
    else:
        feature, relation = schema.columns[0].name, schema.relations[0]
        writes = {
            "POST /nodes": lambda ids: client.nodes(Node(node, {feature: 0.5}) for node in ids),
            "POST /edges": lambda ids: client.edges(Edge(next(new), node, relation) for node in ids),
        }
    labels = dict(zip(graph.ids.to_pylist(), graph.labels.clip(0).tolist(), strict=True))
    writes["POST /labels"] = lambda ids: client.labels(Label(node, labels[node]) for node in ids)
    for name, write in writes.items():
        for size in (1, MAX_ITEMS):
            yield f"{name}, {size:,}", lambda write=write, size=size: write(draw(size))
    yield "DELETE /nodes/{id}", lambda: client.erase(*draw(1))
    for path in ("/model", "/drift", "/metrics", "/healthz", "/readyz"):
        yield f"GET {path}", lambda path=path: http.get(path).raise_for_status()


def store_calls(graph: Graph) -> Calls:
    store, (_, model), draw = Store(), Registry().load(), drawing(graph)
    for size in (1, MAX_ITEMS):
        yield f"score_ids, {size:,}", lambda size=size: score_ids(store, model, draw(size))
    now = time.time_ns() // 1000
    yield "Store.write, 1", lambda: store.write([LabelWrite(*draw(1), "0", now, now)])


def folder_calls(graph: Graph) -> Calls:
    import mlflow  # After `model_registry`, which turns its telemetry off.

    registry, source, draw = Registry(), FolderSource(graph), drawing(graph)
    _, model = registry.load()
    yield "Graph", lambda: Graph(graph.path)
    yield "Registry.load", registry.load
    yield "Registry.versions", registry.versions
    for size in (1, MAX_ITEMS):
        yield f"score_nodes, {size:,}", lambda size=size: score_nodes(model, source, graph.rows(draw(size)))
    yield "explain_id", lambda: explain_id(model, source, *draw(1))
    mlflow.set_tracking_uri(f"sqlite:///{Settings().home / 'mlflow.db'}")
    pyfunc, where = mlflow.pyfunc.load_model("models:/ringfence@champion"), {"source": str(graph.path)}
    for size in (1, MAX_ITEMS):
        yield (
            f"pyfunc, {size:,}",
            lambda size=size: pyfunc.predict(pd.DataFrame({"node_id": draw(size)}), where),
        )


def main(folder: str, url: str = "", service: str = "") -> None:
    """Print the costs as JSON: given a service's URL and pid, of what uses a store; else of the rest."""
    graph, own = Graph(Path(folder, "graph")), os.getpid()
    groups = [(folder_calls(graph), own)]
    if url:
        groups = [
            (store_calls(graph), own),
            (routes(url, graph, Path(folder, "unsent.parquet")), int(service)),
        ]
    print(json.dumps({name: cost(call, pid) for calls, pid in groups for name, call in calls}))


if __name__ == "__main__":
    main(*sys.argv[1:])
