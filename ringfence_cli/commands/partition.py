from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option


def command(
    graph: Annotated[Path, Argument(help="A folder made by import or export.")],
    parts: Annotated[int, Option(help="One for each rank that will train.")],
    out: Annotated[Path | None, Option(help="The folder to write; by default GRAPH.parts.")] = None,
    method: Annotated[
        Literal["hash", "metis"], Option(help="metis keeps neighbours together, and needs DGL and memory.")
    ] = "hash",
) -> None:
    """Cut a graph into parts, for training on several machines."""
    from ringfence.graph.folder import Graph
    from ringfence.graph.partitioning import partition

    cut = partition(Graph(graph), parts, out or f"{graph.resolve()}.parts", method=method)
    print(f"Wrote {cut.path}: {parts} parts of {min(cut.nodes):,} to {max(cut.nodes):,} nodes.")
    print(f"{cut.cut:.1%} of the edges cross between parts.")
