"""The entry point: gathers the commands and turns Ringfence's errors into one line and exit status 1."""

import atexit
import gc
import importlib
import os
import pkgutil
import sys

import typer

from ringfence.errors import RingfenceError
from ringfence_cli import commands

app = typer.Typer(
    help="Graph fraud scoring. The usual order is import, train, publish, promote, serve; demo does it all.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

# A command imports what it runs inside its own function, so that --help stays quick.
for found in pkgutil.iter_modules(commands.__path__):
    module = importlib.import_module(f"{commands.__name__}.{found.name}")
    app.command(found.name.removesuffix("_"))(module.command)


def main() -> None:
    # torch and MLflow bring a great many objects, which collections would walk as they load, and at exit.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    # By default, OpenMP's threads spin while they wait, which is ten times slower if cores are shared.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    try:
        app()
    except (RingfenceError, OSError) as error:
        sys.exit(f"Error: {error}")
