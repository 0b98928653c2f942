"""Loading a graph into the store beside the one being served, and switching to it."""

import shutil
from contextlib import suppress
from pathlib import Path
from typing import Literal

from ringfence.errors import ConflictError, InputError, StoreError
from ringfence.graph.folder import Graph
from ringfence.graph.schema import ALWAYS
from ringfence.settings import Settings
from ringfence.store import generations
from ringfence.store.archive import Archive
from ringfence.store.builder import Builder
from ringfence.store.layout import Generation
from ringfence.store.standing import after_generation, in_empty_store
from ringfence.store.store import Store

_SUPERSEDE = (
    "Publish that folder or a later export. If this one is a newer import that should replace it, "
    "pass --supersede: writes since the last export are kept."
)


def publish(
    graph: Graph,
    store: Store,
    *,
    retain: int | Literal["all"] | None = None,
    supersede: bool = False,
    discard_writes: bool = False,
    home: Path | None = None,
    replaces: str | None = None,
) -> Generation:
    """Serve `graph`, with the live writes that it lacks applied on top. Safe to kill at any point.

    `retain` is how far behind the newest transaction, in microseconds, one can still be scored; by default
    it stays as it was. `supersede` takes a graph that lacks the writes of earlier exports, and
    `discard_writes` drops the journal's too; erasures always stand. A snapshot of the graph is kept in
    `home` (by default RINGFENCE_HOME), for `export`. With `replaces`, only that generation gives way.
    """
    if isinstance(retain, int) and graph.schema.kind != "transactions":
        raise InputError("--retain is for transactions; other graphs need their whole history to be scored.")
    store.backend.check(durable=False)
    archive = Archive(home or Settings().home, store.address)
    with generations.publish_lease(store):
        state = generations.begin(store)
        name = state.building
        try:
            if replaces not in (None, state.generation):
                raise ConflictError("Another graph was published meanwhile. Run it again.")
            orphans = [] if state.generation else archive.held()
            if state.generation:
                served = store.describe(state)
                standing = after_generation(
                    graph, store.backend, state, served, discard_writes=discard_writes
                )
                retain = served.retain if retain is None and graph.schema.kind == "transactions" else retain
            else:
                standing = in_empty_store(graph, orphans)
            if standing.lacking and not (supersede or discard_writes):
                holder = standing.lacking[0]
                raise ConflictError(f"{graph.path} lacks live writes that {holder} holds. {_SUPERSEDE}")
            for path in filter(Path.exists, standing.superseded):
                archive.set_aside(Graph(path))
            generations.drop_unread(store, archive)
            snapshot = archive.add(graph, name)
            generation = _describe(snapshot, name, standing.position, None if retain == "all" else retain)
            Builder(store, generation, snapshot).build(orphans)
        except (Exception, KeyboardInterrupt):
            # Half a graph may be what fills the store. If that is down, the next publish clears up.
            with suppress(StoreError):
                generations.give_up(store, name)
                generations.drop_unread(store, archive)
            raise
        for orphan in orphans:
            shutil.rmtree(orphan.path, ignore_errors=True)
        generations.drop_unread(store, archive)
    return generation


def _describe(snapshot: Graph, name: str, position: int, retain: int | None) -> Generation:
    return Generation(
        name=name,
        schema=snapshot.schema,
        graph_id=snapshot.id,
        nodes=len(snapshot),
        snapshot=str(snapshot.path),
        position=position,
        mark=snapshot.journal,
        retain=retain,
        since=ALWAYS if retain is None else max(snapshot.newest_time - retain, ALWAYS),
    )
