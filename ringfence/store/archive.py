"""The copies of published graphs, in the home. With the journal, they are the record of every live write."""

import shutil
from pathlib import Path

from xxhash import xxh3_64_hexdigest

from ringfence.errors import ConflictError, InputError
from ringfence.graph.build import replacing
from ringfence.graph.folder import MANIFEST, Graph
from ringfence.settings import Settings


def find(recorded: str) -> Path:
    """The snapshot that a generation names: in this process's home if that has it, as a moved one does."""
    here = Settings().home / "snapshots" / Path(recorded).name
    return here if here.exists() else Path(recorded)


class Archive:
    """One store's snapshots. A home may hold those of several stores."""

    def __init__(self, home: Path, address: str) -> None:
        self._home, self._store = home.resolve(), _digest(address)

    def path(self, generation: str) -> Path:
        return self._home / "snapshots" / f"{_digest(generation)}-{self._store}"

    def add(self, graph: Graph, generation: str) -> Graph:
        """A verified copy. Links would not do: copying over the user's folder would change them too."""
        graph.verify()
        with replacing(self.path(generation)) as folder:
            for name in (MANIFEST, *graph.files):
                shutil.copy2(graph.path / name, folder / name)
        snapshot = Graph(self.path(generation))
        if snapshot.id != graph.id:
            raise ConflictError(f"{graph.path} was replaced during the publish. Run it again.")
        snapshot.verify()
        return snapshot

    def remove(self, generation: str) -> None:
        for path in (self._home / "snapshots").glob(f"{_digest(generation)}-*"):
            shutil.rmtree(path, ignore_errors=True)

    def held(self) -> list[Graph]:
        """Beside an empty store, these are what it held before it was emptied."""
        graphs = []
        for path in (self._home / "snapshots").glob(f"[!.]*-{self._store}"):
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
