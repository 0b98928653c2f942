"""The steps of `ringfence demo`: from made-up data to a champion and a published graph."""

from collections.abc import Callable

import numpy as np

from model_registry.registry import Registry
from ringfence.graph.folder import Graph
from ringfence.settings import Settings
from ringfence.store.publish import publish
from ringfence.store.store import Store
from ringfence.tables.importing import import_graph
from ringfence.tables.synth import synthesize
from training.run import train

NODES, EDGES = 3_000, 20_000


def prepare(settings: Settings, say: Callable[[str], object]) -> list[str]:
    """Fill the home of `settings`, and return two ids worth scoring: a fraud's and a legitimate node's."""
    data, folder = settings.home / "data", settings.home / "graph"
    say(f"synth    {NODES:,} nodes and {EDGES:,} edges, with fraud rings")
    synthesize(data, nodes=NODES, edges=EDGES)
    say("import   the two tables as a graph")
    import_graph(data / "nodes.parquet", data / "edges.parquet", out=folder)
    graph, registry = Graph(folder), Registry(settings)
    say("train    the default model")
    run = train(graph, registry=registry)
    say("publish  the graph to an embedded store")
    with Store(settings.store_url) as store:
        publish(graph, store, home=settings.home)
    say(f"promote  version {registry.promote(run.version)}")
    return [graph.ids[np.argmax(graph.labels == label)].as_py() for label in (1, 0)]
