"""The made-up graph and traffic of docker-compose.yml: `seed`, or `traffic URL`. Both are safe to repeat."""

import os
import random
import sys
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl

from ringfence.errors import NotPublishedError
from ringfence.tables.synth import synthesize
from service.client import Client, Label, Node, ServiceError

NODES, EDGES = 4_000, 25_000
PREFIX = "demo_"  # Of every feature, so that this graph is never mistaken for a real one.
LATE_LABELS = 400  # Kept out of training, to arrive with the traffic.
FIRST_LABELS = 200  # Of those, the ones sent at once, so that precision and recall show from the start.


def make_nodes(folder: Path) -> tuple[pl.DataFrame, list[Label]]:
    """The node table as it is imported, and the labels that it lacks. The edges are left in `folder`."""
    synthesize(folder, nodes=NODES, edges=EDGES)
    nodes = pl.read_parquet(folder / "nodes.parquet")
    late = nodes.drop_nulls("label").head(LATE_LABELS)
    early = pl.when(~pl.col("id").is_in(late["id"].to_list())).then("label")
    table = nodes.select("id", pl.exclude("id", "label").name.prefix(PREFIX), label=early)
    return table, [Label(*row) for row in late.select("id", "label").rows()]


def is_demo(columns: Iterable[str]) -> bool:
    return f"{PREFIX}f0" in columns


def seed() -> None:
    # Imported here, so that the traffic runs without torch and MLflow in its memory.
    from model_registry.promotion import promote
    from model_registry.registry import CHAMPION, Registry
    from ringfence.store.publish import publish
    from ringfence.store.store import Store
    from ringfence.tables.importing import import_graph
    from training.config import TrainConfig
    from training.run import train

    registry = Registry()
    with Store() as store, TemporaryDirectory() as scratch:
        with suppress(NotPublishedError):
            if not is_demo(column.name for column in store.generation().schema.columns):
                return
        if CHAMPION in registry.aliases():
            return
        folder = Path(scratch)
        make_nodes(folder)[0].write_parquet(folder / "early.parquet")
        graph = import_graph(folder / "early.parquet", folder / "edges.parquet", folder / "graph").graph
        publish(graph, store)
        champion, challenger = (train(graph, TrainConfig(model=kind)) for kind in ("blend", "forest"))
        promote(champion.version)
        registry.shadow(challenger.version)


def traffic(url: str) -> None:
    """Each second: five requests for scores and a write. About every tenth: a label, while they last."""
    with TemporaryDirectory() as scratch:
        table, labels = make_nodes(Path(scratch))
    features = table.drop("id", "label")
    with Client(url, api_key=os.environ["API_KEY"]) as client:
        while True:
            try:
                if not is_demo(client.model().columns):
                    return
                for _ in range(5):
                    client.score(random.sample(range(NODES + 20), 4))  # A few are unknown.
                node = random.randrange(NODES)
                client.nodes([Node(node, features.row(node, named=True))])
                count = FIRST_LABELS if len(labels) == LATE_LABELS else int(random.random() < 0.1)
                if due := labels[:count]:
                    client.labels(due)
                    del labels[:count]
            except ServiceError as error:
                print(error, file=sys.stderr)
            time.sleep(1)


if __name__ == "__main__" and os.environ.get("DEMO") != "off":
    match sys.argv[1:]:
        case ["seed"]:
            seed()
        case ["traffic", url]:
            traffic(url)
        case _:
            sys.exit(__doc__)
