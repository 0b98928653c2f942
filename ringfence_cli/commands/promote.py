from typing import Annotated

import typer


def command(
    version: Annotated[int | None, typer.Argument(min=1, help="The newest by default.")] = None,
) -> None:
    """Make a version the champion. Running services switch to it."""
    from model_registry.registry import Registry

    print(f"Version {Registry().promote(version)} is the champion.")
