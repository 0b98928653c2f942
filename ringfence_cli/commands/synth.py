from pathlib import Path
from shlex import quote
from typing import Annotated

import typer


def command(
    nodes: Annotated[int, typer.Option(help="How many nodes; their ids count from 0.")],
    edges: Annotated[int, typer.Option(help="How many distinct edges.")],
    out: Annotated[Path, typer.Option(help="The folder for nodes.parquet and edges.parquet.", metavar="DIR")],
    features: Annotated[int, typer.Option(help="How many features a node has.")] = 32,
    seed: Annotated[int, typer.Option(help="The same seed gives the same graph.")] = 0,
) -> None:
    """Make a synthetic graph with fraud rings, ready to import."""
    from ringfence.tables.synth import synthesize

    synthesize(out, nodes=nodes, edges=edges, features=features, seed=seed)
    files = " ".join(f"--{name} {quote(str(out / f'{name}.parquet'))}" for name in ("nodes", "edges"))
    graph = "imported" if out.resolve().is_relative_to(Path("graph").resolve()) else "graph"
    typer.echo(f"Wrote {nodes:,} nodes and {edges:,} edges. Next:\n  ringfence import {files} --out {graph}")
