from pathlib import Path
from typing import Annotated

import typer


def command(
    version: Annotated[int | None, typer.Argument(min=1, help="The newest by default.")] = None,
    graph: Annotated[
        Path | None, typer.Option(help="Judge on this folder's labels, and not on the published graph's.")
    ] = None,
    force: Annotated[
        bool, typer.Option("--force", help="Promote whatever the comparison says. This is recorded.")
    ] = False,
) -> None:
    """Make a version the champion, if it passes the gates. Running services switch to it."""
    from model_registry.promotion import promote
    from ringfence.graph.folder import Graph

    done = promote(version, graph=Graph(graph) if graph else None, force=force)
    forced = "" if done.verdict.result == "pass" else f", by force ({done.verdict.result})"
    print(f"Version {done.version} is the champion{forced}. {done.verdict.reason}")
