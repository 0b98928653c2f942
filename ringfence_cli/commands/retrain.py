from typing import Annotated

import typer


def command(
    every: Annotated[
        str | None, typer.Option(help="Keep running, and start a cycle this often, such as 6h or 1d.")
    ] = None,
    ranks: Annotated[int, typer.Option(min=1, help="Processes to train on, each with one partition.")] = 1,
    device: Annotated[str, typer.Option(help="auto, cpu or cuda.")] = "auto",
) -> None:
    """Train on the live writes and labels with the champion's settings, and promote what passes the gates."""
    import signal
    from contextlib import suppress

    from ringfence.graph.schema import SECOND
    from ringfence.logs import configure_logging
    from ringfence.tables.times import read_duration
    from training.retraining import retrain, retrain_every

    if every is None:
        print(retrain(ranks=ranks, device=device).message)
        return
    seconds = read_duration(every, None, "--every") / SECOND
    configure_logging()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        retrain_every(seconds, ranks=ranks, device=device)
