"""Where a folder stands against the live writes: which of them it holds, and which it would lose."""

from dataclasses import dataclass
from pathlib import Path

from ringfence.errors import ConflictError
from ringfence.graph.folder import Graph
from ringfence.store import journal
from ringfence.store.archive import snapshot_of
from ringfence.store.backend import Backend
from ringfence.store.layout import Generation, State

DISCARD = "Publish a graph from `ringfence export`, or pass --discard-writes to drop the live writes."


@dataclass(frozen=True)
class Standing:
    position: int  # The journal is replayed from after this entry.
    lacking: list[Path]  # The snapshots that hold live writes which the folder lacks.
    superseded: list[Path]  # Those, and any others that it is not proved to cover.


def after_generation(
    graph: Graph, backend: Backend, state: State, served: Generation, *, discard_writes: bool
) -> Standing:
    mark = graph.journal
    # A later export of this very store bears the mark of an entry that is still in the journal.
    ahead = mark and mark.position > served.position and mark == journal.mark_at(backend, mark.position)
    exported = mark if ahead else None
    lacking = [] if exported or served.mark in (None, mark) else [snapshot_of(served)]
    position = state.position if discard_writes else exported.position if exported else served.position
    old, new = served.schema, graph.schema
    if not exported and state.position > position and old.kind == "transfers" and old.amounts != new.amounts:
        raise ConflictError(f"{graph.path} has other amounts, so live transfers could count twice. {DISCARD}")
    return Standing(position, lacking, lacking)


def in_empty_store(graph: Graph, orphans: list[Graph]) -> Standing:
    """`orphans` are the snapshots of what the store held before it was emptied."""
    others = [orphan for orphan in orphans if orphan.journal not in (None, graph.journal)]
    lacking = [orphan.path for orphan in others if not _covers(graph, orphan)]
    return Standing(0, lacking, [orphan.path for orphan in others])


def _covers(graph: Graph, orphan: Graph) -> bool:
    """With the journal gone, an export covers another only if both its position and date are later."""
    if graph.journal is None or orphan.journal is None:
        return False
    return graph.journal.position > orphan.journal.position and graph.written > orphan.written
