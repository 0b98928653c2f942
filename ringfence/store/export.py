"""The published graph with its live writes, as a new graph folder."""

from pathlib import Path

from ringfence.errors import InputError, StoreError
from ringfence.graph.build import check_replaceable, write_graph
from ringfence.graph.fold import fold
from ringfence.graph.folder import MANIFEST, Graph
from ringfence.graph.writes import Erasure, Write
from ringfence.store import journal
from ringfence.store.archive import snapshot_of
from ringfence.store.generations import erased_keys
from ringfence.store.store import Store


def export(store: Store, out: Path | str, *, base: Path | None = None) -> Graph:
    """Fold the journal into the snapshot that `publish` kept, or into `base`, a copy of that graph."""
    check_replaceable(Path(out))
    _, state = store.state()
    generation = store.describe(state)
    path = base or snapshot_of(generation)
    if base is None and not (path / MANIFEST).exists():
        raise InputError(f"The published graph's snapshot is not at {path}. Pass its folder as --base.")
    graph = Graph(path)
    if graph.id != generation.graph_id:
        raise InputError(f"{path} is graph {graph.id}, but the published one is {generation.graph_id}.")
    graph.verify()

    writes: list[Write] = [
        *map(Erasure, erased_keys(store, generation)),
        *journal.decode_writes(graph.carried),
    ]
    for stretch in journal.read_writes(store.backend, generation.position, state.position):
        writes += stretch
    mark = generation.mark
    if state.position > generation.position and not (mark := journal.mark_at(store.backend, state.position)):
        raise StoreError("A publish trimmed the journal during the export. Run it again.")
    contents, carried = fold(graph, writes)
    return write_graph(contents, out, journal=mark, carried=journal.encode_writes(carried))
