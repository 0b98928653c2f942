from pathlib import Path
from typing import Annotated, Literal

import typer


def command(
    graph: Annotated[Path, typer.Argument(help="A folder from `import` or `export`.")],
    retain: Annotated[
        str | None,
        typer.Option(help="Keep only this much of the transactions' past scorable, such as 90d; or `all`."),
    ] = None,
    supersede: Annotated[
        bool, typer.Option("--supersede", help="Take a new import in place of exports that hold live writes.")
    ] = False,
    discard_writes: Annotated[
        bool, typer.Option("--discard-writes", help="Drop the live writes and labels that GRAPH lacks.")
    ] = False,
) -> None:
    """Load a graph into the store and switch to it, keeping live writes."""
    from ringfence.errors import StoreError
    from ringfence.graph.folder import Graph
    from ringfence.store.publish import publish
    from ringfence.store.store import Store
    from ringfence.tables.times import read_duration

    span: int | Literal["all"] | None = "all" if retain == "all" else None
    if retain is not None and span is None:
        span = read_duration(retain, None, "--retain")
    opened = Graph(graph)
    with Store() as store:
        generation = publish(opened, store, retain=span, supersede=supersede, discard_writes=discard_writes)
        held = len(opened) if opened.times is None else int((opened.times >= generation.since).sum())
        share = f"{held:,} of its " * (held < len(opened))
        print(f"Published {graph} ({share}{len(opened):,} nodes) as generation {generation.name}.")
        try:
            store.backend.check(durable=True)
        except StoreError as error:
            typer.echo(f"Warning: {error}", err=True)
