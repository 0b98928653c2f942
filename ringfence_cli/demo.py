"""The steps of `ringfence demo`: from made-up data to a champion and a published graph."""

from collections.abc import Callable

import numpy as np

from model_registry.registry import Registry
from ringfence.graph.schema import NO_LABEL
from ringfence.graph.source import FolderSource
from ringfence.scoring.scorer import headline, score_nodes
from ringfence.settings import Settings
from ringfence.store.publish import publish
from ringfence.store.store import Store
from ringfence.tables.importing import import_graph
from ringfence.tables.synth import synthesize
from training.config import TrainConfig
from training.consisgad import ConsisGADConfig
from training.run import train

NODES, EDGES = 3_000, 20_000
STEPS = 100  # Of each network; few, so that the first score comes soon.


def prepare(settings: Settings, say: Callable[[str], object]) -> list[str]:
    """Fill the home of `settings`, and return two unlabelled nodes: a suspect and an ordinary one."""
    data, registry = settings.home / "data", Registry(settings)
    say(f"synth    {NODES:,} nodes and {EDGES:,} edges, with fraud rings")
    synthesize(data, nodes=NODES, edges=EDGES)
    say("import   the two tables as a graph")
    graph = import_graph(data / "nodes.parquet", data / "edges.parquet", settings.home / "graph").graph
    say("train    networks and forests, and a blend of the best")
    run = train(graph, TrainConfig(consisgad=ConsisGADConfig(steps=STEPS)), registry=registry)
    say("publish  the graph to an embedded store")
    with Store(settings.store_url) as store:
        publish(graph, store, home=settings.home)
    say(f"promote  version {registry.promote(run.version)}")
    unlabelled = np.flatnonzero(graph.labels == NO_LABEL)
    ranked = unlabelled[headline(score_nodes(run.model, FolderSource(graph), unlabelled)).argsort()]
    return [graph.ids[row].as_py() for row in (ranked[-1], ranked[len(ranked) // 2])]
