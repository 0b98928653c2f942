from pathlib import Path
from typing import Annotated

import typer


def command(
    out: Annotated[Path, typer.Option(help="The graph folder to write.")],
    base: Annotated[
        Path | None, typer.Option(help="The published graph's folder, if its snapshot is on another machine.")
    ] = None,
) -> None:
    """Write the published graph, with its live writes and labels, to a folder."""
    from ringfence.store.export import export
    from ringfence.store.store import Store

    with Store() as store:
        graph = export(store, out, base=base)
    print(f"Exported {len(graph):,} nodes, {(graph.labels >= 0).sum():,} of them labelled, to {out}.")
