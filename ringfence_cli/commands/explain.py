from pathlib import Path
from typing import Annotated

from typer import Argument, Option


def command(
    node_id: Annotated[str, Argument(metavar="ID", help="The node, account or transaction.")],
    graph: Annotated[Path | None, Option(help="Read this folder, and not the published graph.")] = None,
    version: Annotated[int | None, Option(help="By default, the champion.")] = None,
    as_json: Annotated[bool, Option("--json", help="Print the result as JSON.")] = False,
) -> None:
    """Show the features, relations and neighbours that moved one score most."""
    import json
    from dataclasses import asdict

    from model_registry.registry import Registry
    from ringfence.graph.folder import Graph
    from ringfence.graph.source import FolderSource
    from ringfence.scoring.reasons import explain_id
    from ringfence.store.store import Store

    version, model = Registry().load(version)
    if graph:
        found = explain_id(model, FolderSource(Graph(graph)), node_id)
    else:
        with Store() as store:
            found = store.read(lambda source: explain_id(model, source, node_id))
    if as_json:
        print(json.dumps({"model_version": str(version), **asdict(found)}))
        return
    print(f"Version {version} scores {node_id} at {found.score:.3f}{' and flags it' * found.flagged}.")
    for reason in found.reasons:
        print(f"  {reason}")
