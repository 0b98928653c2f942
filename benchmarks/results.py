"""Keeps the figures of a long benchmark on disk, so that it can be stopped and resumed."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any


def cached(folder: Path | None, name: str, measure: Callable[[], Any]) -> Any:
    """What `measure` returns, taken from `folder` if an earlier run left it there."""
    if folder is None:
        return measure()
    file = folder / f"{name}.json"
    if not file.exists():
        folder.mkdir(parents=True, exist_ok=True)
        file.write_text(json.dumps(measure()))
    return json.loads(file.read_text())
