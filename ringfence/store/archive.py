"""Snapshots: the home's copies of published graphs. With the journal, they record every live write."""

import shutil
from pathlib import Path

from xxhash import xxh3_64_hexdigest

from ringfence.errors import ConflictError, InputError
from ringfence.graph.build import replacing
from ringfence.graph.folder import MANIFEST, Graph
from ringfence.settings import Settings
from ringfence.store.layout import Generation

_SNAPSHOTS = "snapshots"


def snapshot_of(generation: Generation) -> Path:
    """In this process's home if that has it, as a moved one does; otherwise where `publish` put it."""
    recorded = Path(generation.snapshot)
    here = Settings().home / _SNAPSHOTS / recorded.name
    return here if here.exists() else recorded


class Archive:
    """One store's snapshots. A home may hold those of several stores."""

    def __init__(self, home: Path, address: str) -> None:
        self._home, self._store = home.resolve(), _digest(address)

    def add(self, graph: Graph, generation: str) -> Graph:
        """A verified copy. Links would not do: copying over the user's folder would change them too."""
        path = self._home / _SNAPSHOTS / f"{_digest(generation)}-{self._store}"
        with replacing(path) as folder:
            try:
                for name in (MANIFEST, *graph.files):
                    shutil.copy2(graph.path / name, folder / name)
                if (copy := Graph(folder)).id != graph.id:
                    raise ConflictError(f"{graph.path} was replaced during the publish. Run it again.")
                copy.verify()
            except (InputError, FileNotFoundError):
                graph.verify()  # Names the user's file, if that is where the damage is.
                raise
        return Graph(path)

    def remove(self, generation: str) -> None:
        for path in (self._home / _SNAPSHOTS).glob(f"{_digest(generation)}-*"):
            shutil.rmtree(path, ignore_errors=True)

    def held(self) -> list[Graph]:
        """Beside an empty store, these are what it held before it was emptied."""
        graphs = []
        for path in (self._home / _SNAPSHOTS).glob(f"[!.]*-{self._store}"):
            try:
                graphs.append(Graph(path))
            except InputError:
                continue  # Half removed.
        return graphs

    def set_aside(self, snapshot: Graph) -> None:
        """Keep a snapshot whose live writes the next graph lacks, where no publish will remove it."""
        shutil.copytree(snapshot.path, self._home / "superseded" / snapshot.id, dirs_exist_ok=True)


def _digest(text: str) -> str:
    """Names of generations differ by case, which some file systems ignore."""
    return xxh3_64_hexdigest(text.encode())
