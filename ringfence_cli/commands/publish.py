from pathlib import Path
from typing import Annotated, Literal

import typer


def command(
    graph: Annotated[Path, typer.Argument(help="A folder from `import` or `export`.")],
    retain: Annotated[
        str | None,
        typer.Option(help="Keep only this much of the transactions' past scorable, such as 90d; or `all`."),
    ] = None,
    discard_writes: Annotated[
        bool, typer.Option("--discard-writes", help="Drop the live writes and labels that GRAPH lacks.")
    ] = False,
) -> None:
    """Load a graph into the store and switch to it, keeping live writes."""
    from ringfence.graph.folder import Graph
    from ringfence.store.publish import publish
    from ringfence.store.store import Store
    from ringfence.tables.times import read_duration

    span: int | Literal["all"] | None = "all" if retain == "all" else None
    if retain is not None and span is None:
        span = read_duration(retain, None, "--retain")
    with Store() as store:
        generation = publish(Graph(graph), store, retain=span, discard_writes=discard_writes)
    print(f"Published {graph} ({generation.nodes:,} nodes) as generation {generation.name}.")
