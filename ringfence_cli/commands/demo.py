from typing import Annotated

import typer


def command(
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free one.")] = 8000,
) -> None:
    """Make data, train, publish, promote and serve, all in a temporary folder."""
    import json
    from pathlib import Path
    from tempfile import TemporaryDirectory

    from ringfence_cli.demo import prepare
    from service.server import listen, serve, url_of
    from service.settings import ServiceSettings

    with TemporaryDirectory(prefix="ringfence-demo-") as home:
        # Given by name, so that the environment cannot point the demo at a real store, registry or log.
        settings = ServiceSettings(home=Path(home), store=None, tracking_uri=None, api_keys=None, audit=None)
        with listen("127.0.0.1", port, settings) as listener:
            body, url = json.dumps({"node_ids": prepare(settings, typer.echo)}), url_of(listener)
            typer.echo(f"serve    until Ctrl+C. Open {url}/docs, or score a suspect and an ordinary node:\n")
            typer.echo(f"  curl {url}/score -H 'Content-Type: application/json' -d '{body}'\n")
            serve(listener, settings)
