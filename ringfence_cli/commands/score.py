from pathlib import Path
from typing import Annotated

from typer import Argument, Option


def command(
    graph: Annotated[Path, Argument(help="A folder made by import or export.")],
    out: Annotated[Path, Option(help="The .csv or .parquet file to write.")],
    version: Annotated[int | None, Option(help="By default, the champion.")] = None,
) -> None:
    """Score every node of a graph, with all its known labels as evidence."""
    from model_registry.registry import Registry
    from ringfence.graph.folder import Graph
    from ringfence.scoring.batch import score_graph

    opened = Graph(graph)
    version, model = Registry().load(version)
    flagged = score_graph(model, opened, out)
    print(f"Version {version} scored {len(opened):,} nodes into {out}.")
    if len(model.classes) == 2:
        print(f"{flagged:,} reach its threshold of {model.threshold:.3g}.")
