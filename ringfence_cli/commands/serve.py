from typing import Annotated

import typer


def command(
    host: Annotated[str, typer.Option(help="Any but loopback needs RINGFENCE_API_KEYS.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free one.")] = 8000,
    workers: Annotated[int, typer.Option(min=1, help="Processes; up to one for each core.")] = 1,
) -> None:
    """Serve the champion's scores from the published graph, and take live writes."""
    from service.server import listen, serve, url_of
    from service.settings import ServiceSettings

    settings = ServiceSettings()
    with listen(host, port, settings) as listener:
        print(f"Listening on {url_of(listener)} (its routes are described at /docs).", flush=True)
        serve(listener, settings, workers)
