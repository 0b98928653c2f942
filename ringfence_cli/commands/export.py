from pathlib import Path
from typing import Annotated

import typer


def command(
    out: Annotated[Path | None, typer.Option(help="The graph folder to write.")] = None,
    dgl: Annotated[Path | None, typer.Option(help="A file to write for dgl.load_graphs.")] = None,
    graph: Annotated[
        Path | None, typer.Option(help="With --dgl: this folder, not the published graph.")
    ] = None,
    base: Annotated[
        Path | None, typer.Option(help="The published graph's folder, if its snapshot is on another machine.")
    ] = None,
) -> None:
    """Write the published graph, with its live writes and labels, to a folder or a DGL file."""
    from tempfile import TemporaryDirectory

    from ringfence.errors import InputError
    from ringfence.graph.folder import Graph
    from ringfence.store.export import export
    from ringfence.store.store import Store

    if bool(out) == bool(dgl):
        raise InputError("Give either --out for a graph folder, or --dgl for a DGL file.")
    if graph and (out or base):
        raise InputError("--graph goes with --dgl alone.")
    with TemporaryDirectory() as scratch:
        if graph:
            found = Graph(graph)
        else:
            with Store() as store:
                found = export(store, out or Path(scratch, "graph"), base=base)
        if dgl:
            from ringfence.graph.dgl import write_dgl  # Imports torch, which a folder does without.

            write_dgl(found, dgl)
    print(f"Exported {len(found):,} nodes, {(found.labels >= 0).sum():,} of them labelled, to {out or dgl}.")
