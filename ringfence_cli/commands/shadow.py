from typing import Annotated

import typer


def command(
    version: Annotated[int | None, typer.Argument(min=1, help="The newest by default.")] = None,
    stop: Annotated[bool, typer.Option("--stop", help="Have no challenger.")] = False,
) -> None:
    """Make a version the challenger, which scores a share of live traffic and changes no reply."""
    from model_registry.registry import Registry

    if stop and version:
        raise typer.BadParameter("Give a version or --stop, not both.")
    if stop:
        Registry().stop_shadowing()
        print("There is no challenger.")
    else:
        print(f"Version {Registry().shadow(version)} is the challenger. See ringfence_shadow_* in /metrics.")
