"""Progress bars for long jobs. They go to standard error, and only when it is a terminal."""

from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext
from typing import TypeVar

from rich.console import Console
from rich.progress import track

T = TypeVar("T")


def progress(items: Iterable[T], description: str, total: int | None = None) -> Iterable[T]:
    console = Console(stderr=True)
    if not console.is_terminal:
        return items
    return track(items, description, total, console=console, transient=True)


def working(description: str) -> AbstractContextManager[object]:
    """A spinner, for a step that cannot be counted."""
    console = Console(stderr=True)
    return console.status(description) if console.is_terminal else nullcontext()
