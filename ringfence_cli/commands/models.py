from typing import Annotated

import typer

SHOWN = ("auroc", "auprc")


def command(
    as_json: Annotated[bool, typer.Option("--json", help="Print every parameter and metric.")] = False,
) -> None:
    """List the registered versions, with their aliases and metrics."""
    import msgspec
    from rich.console import Console
    from rich.table import Table

    from model_registry.registry import Registry

    versions = Registry().versions()
    if as_json:
        print(msgspec.json.encode(versions).decode())
    elif not versions:
        print("No model is registered. Run `ringfence train` first.")
    else:
        names = sorted({name for version in versions for name in version.metrics if name.endswith(SHOWN)})
        table = Table(
            "version", "aliases", "gate", "model", "created (UTC)", *names, box=None, pad_edge=False
        )
        for version in versions:
            figures = [f"{version.metrics[name]:.3f}" if name in version.metrics else "" for name in names]
            created = f"{version.created:%Y-%m-%d %H:%M}"
            aliases = ", ".join(version.aliases)
            table.add_row(str(version.number), aliases, version.gate, version.kind, created, *figures)
        Console(markup=False, emoji=False, width=200).print(table)
