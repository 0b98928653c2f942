import shutil
from dataclasses import replace

import numpy as np
import pytest

from ringfence.errors import ConflictError, InputError, MismatchError, NotPublishedError, StoreError
from ringfence.graph.build import write_graph
from ringfence.graph.folder import Graph
from ringfence.graph.keys import node_key
from ringfence.graph.schema import DAY
from ringfence.graph.source import FolderSource
from ringfence.graph.writes import EdgeWrite, Erasure, LabelWrite, NodeWrite
from ringfence.store import journal, layout, loading
from ringfence.store.export import export
from ringfence.store.publish import publish
from tests.graphs import plain_graph, transactions_graph
from tests.servers import empty
from tests.subgraphs import assert_same, assert_store_equals, seen


@pytest.fixture
def graph(tmp_path):
    return write_graph(plain_graph(), tmp_path / "graph")


@pytest.fixture
def other(tmp_path):
    return write_graph(plain_graph(seed=1), tmp_path / "other")


def holds(store, node_id):
    return store.read(lambda source: source.locate([node_id]))[1][0]


def first_value(store, node_id):
    return store.read(lambda source: seen(source, [node_id]))["values"][0, 0]


def test_an_empty_store_says_what_to_run(store, graph):
    with pytest.raises(NotPublishedError, match="ringfence publish"):
        holds(store, "n0")


def test_a_flushed_store_gives_an_error_and_not_unknown_ids(store, store_url, graph):
    publish(graph, store)
    assert holds(store, "n0")
    empty(store_url)
    with pytest.raises(NotPublishedError):
        holds(store, "n0")


def test_a_read_that_spans_a_switch_starts_again_on_the_new_generation(store, graph, other):
    old = publish(graph, store)

    def job(source):
        source.locate(["n0"])
        if source.generation.name == old.name:
            publish(other, store)
        return seen(source, ["n0", "n1"])

    assert_same(store.read(job), seen(FolderSource(other), ["n0", "n1"]))


def test_the_old_generation_and_its_snapshot_are_dropped(store, graph, other, tmp_path):
    old = publish(graph, store)
    publish(other, store)
    assert not any(store.backend.get(old.keys(layout.NODE, graph.keys))[:-1])
    assert len(list((tmp_path / "home/snapshots").iterdir())) == 1


def test_a_publish_that_dies_leaves_the_old_graph_and_the_next_clears_up(store, graph, other, monkeypatch):
    publish(graph, store)
    half_built = []

    def dying(graph, generation, batches=loading.batches):
        half_built.append(generation)
        yield next(batches(graph, generation))
        raise SystemExit

    with monkeypatch.context() as patch, pytest.raises(SystemExit):  # noqa: PT012
        patch.setattr(loading, "batches", dying)
        publish(other, store)
    assert_store_equals(store, graph)
    publish(other, store)
    assert_store_equals(store, other)
    assert not any(store.backend.get(half_built[0].keys(layout.NODE, other.keys))[:-1])


def test_a_new_import_gets_the_live_writes_replayed_over_it(store, graph, other):
    publish(graph, store)
    store.write([NodeWrite("live", {"f0": 2.5}, 5)])
    publish(other, store)
    assert first_value(store, "live") == 2.5


def test_the_journal_is_trimmed_behind_an_export_and_older_folders_are_then_refused(store, graph, tmp_path):
    publish(graph, store)
    store.write([NodeWrite("live", {}, 5)])
    early = export(store, tmp_path / "early")
    store.write([NodeWrite("later", {}, 5)])
    late = export(store, tmp_path / "late")
    publish(late, store)
    assert journal.mark_at(store.backend, 2) is None
    for stale in (graph, early):
        with pytest.raises(ConflictError, match="lacks live writes"):
            publish(stale, store)
    publish(late, store)
    assert holds(store, "later")
    publish(graph, store, discard_writes=True)
    assert not holds(store, "live")


def test_an_export_from_before_a_flush_does_not_hide_newer_writes(store, store_url, graph, tmp_path):
    publish(graph, store)
    store.write([NodeWrite("before", {}, 5)])
    exported = export(store, tmp_path / "exported")
    empty(store_url)
    publish(graph, store)
    store.write([NodeWrite("after", {}, 5)])
    publish(exported, store)
    assert holds(store, "before")
    assert holds(store, "after")


def test_a_graph_with_no_place_for_a_live_write_is_refused(store, graph, tmp_path):
    publish(graph, store)
    store.write([EdgeWrite("n0", "new", "b")])
    with pytest.raises(ConflictError, match="no relation 'b'"):
        publish(write_graph(plain_graph(relations=("a",)), tmp_path / "narrow"), store)
    assert holds(store, "new")


def test_an_older_write_still_loses_after_an_export_and_publish(store, graph, tmp_path):
    publish(graph, store)
    store.write([NodeWrite("n0", {"f0": 2.0}, 20), LabelWrite("n0", None, 20, 20)])
    publish(export(store, tmp_path / "first"), store)
    store.write([NodeWrite("n0", {"f0": 1.0, "f1": 7.0}, 10), LabelWrite("n0", "1", 10, 10)])
    second = export(store, tmp_path / "second")
    assert (second.values[0, :2].tolist(), second.labels[0]) == ([2.0, 7.0], -1)
    assert_store_equals(store, second)


def test_erased_stays_erased_through_replays_new_imports_and_a_new_store(store, store_url, graph, tmp_path):
    publish(graph, store)
    store.write([Erasure(node_key("n0"))])
    store.write([NodeWrite("n0", {"f0": 1.0}, 2**60), EdgeWrite("n0", "n1", "a")])
    assert not holds(store, "n0")
    publish(graph, store, discard_writes=True)
    assert not holds(store, "n0")
    exported = export(store, tmp_path / "exported")
    assert "n0" not in exported.ids.to_pylist()
    assert_store_equals(store, exported)
    empty(store_url)
    publish(exported, store)
    store.write([NodeWrite("n0", {}, 2**60)])
    empty(store_url)
    publish(graph, store)
    assert not holds(store, "n0")


def test_after_a_flush_an_older_folder_is_refused_for_the_snapshot(store, store_url, graph, tmp_path):
    publish(graph, store)
    store.write([NodeWrite("live", {}, 5)])
    snapshot = publish(export(store, tmp_path / "exported"), store).snapshot
    empty(store_url)
    with pytest.raises(ConflictError, match=f"lacks live writes that {snapshot} holds"):
        publish(graph, store)
    publish(Graph(snapshot), store)
    assert holds(store, "live")


def test_a_backup_from_before_an_earlier_flush_does_not_replace_newer_writes(
    store, store_url, graph, tmp_path
):
    publish(graph, store)
    for time in range(5):
        store.write([NodeWrite("early", {}, time)])
    backup = export(store, tmp_path / "backup")
    empty(store_url)
    publish(backup, store)
    store.write([NodeWrite("late", {}, 9)])
    publish(export(store, tmp_path / "later"), store)
    empty(store_url)
    with pytest.raises(ConflictError, match="lacks live writes"):
        publish(backup, store)


def test_a_refresh_does_not_replace_a_graph_that_was_published_meanwhile(store, graph, other, tmp_path):
    first = publish(graph, store)
    store.write([NodeWrite("live", {}, 5)])
    exported = export(store, tmp_path / "exported")
    publish(other, store)
    with pytest.raises(ConflictError, match="published meanwhile"):
        publish(exported, store, replaces=first.name)
    assert store.generation().graph_id == other.id


def test_a_new_import_can_supersede_an_export_and_keep_the_writes_since(store, graph, other, tmp_path):
    publish(graph, store)
    store.write([NodeWrite("exported", {}, 5)])
    publish(export(store, tmp_path / "exported"), store)
    store.write([NodeWrite("since", {}, 5)])
    publish(other, store, supersede=True)
    assert (holds(store, "exported"), holds(store, "since")) == (False, True)
    (kept,) = (tmp_path / "home/superseded").iterdir()
    assert "exported" in Graph(kept).ids.to_pylist()


def test_the_snapshot_outlives_a_copy_over_the_folder_and_a_move_of_the_home(
    store, graph, other, tmp_path, monkeypatch
):
    publish(graph, store)
    shutil.copytree(other.path, graph.path, dirs_exist_ok=True)
    monkeypatch.setenv("RINGFENCE_HOME", shutil.move(tmp_path / "home", str(tmp_path / "moved")))
    assert export(store, tmp_path / "out").id == graph.id


def test_a_publish_that_was_overtaken_leaves_no_keys(store, graph, other, monkeypatch):
    overtaken = []

    def stalling(graph, generation, batches=loading.batches):
        if not overtaken:
            overtaken.append(generation)
            monkeypatch.setattr(store.backend, "lease", lambda *_: True)  # As if its lease had run out.
            publish(other, store)
        yield from batches(graph, generation)

    monkeypatch.setattr(loading, "batches", stalling)
    with pytest.raises(ConflictError, match="took over"):
        publish(graph, store)
    assert not any(store.backend.get(overtaken[0].keys(layout.NODE, graph.keys))[:-1])
    assert_store_equals(store, other)


def test_a_label_that_awaits_its_node_is_carried_once(store, graph, tmp_path):
    publish(graph, store)
    store.write([LabelWrite("later", "1", time, time) for time in (7, 5, 9)])
    assert journal.decode_writes(export(store, tmp_path / "out").carried) == [LabelWrite("later", "1", 9, 5)]


def test_export_outlives_the_published_folder_and_can_be_pointed_at_a_copy(store, graph, other, tmp_path):
    publish(graph, store)
    shutil.move(graph.path, tmp_path / "moved")
    assert export(store, tmp_path / "out").id == graph.id
    shutil.rmtree(tmp_path / "home/snapshots")
    with pytest.raises(InputError, match="--base"):
        export(store, tmp_path / "out")
    with pytest.raises(InputError, match="the published one is"):
        export(store, tmp_path / "out", base=other.path)
    assert export(store, tmp_path / "out", base=tmp_path / "moved").id == graph.id


def test_a_damaged_folder_is_not_published(store, graph):
    with (graph.path / "values.npy").open("r+b") as file:
        file.seek(200)
        file.write(b"oops")
    with pytest.raises(InputError, match=r"values\.npy is missing or damaged"):
        publish(Graph(graph.path), store)


def test_a_missing_neighbour_gives_an_error_and_not_a_guess(store, graph):
    generation = publish(graph, store)
    store.backend.put({generation.key(layout.NODE, int(graph.keys[graph.members[0]])): None})
    with pytest.raises(StoreError, match="lacks keys"):
        first_value(store, "n0")


def test_a_model_that_needs_what_the_graph_lacks_is_refused(store, graph):
    publish(graph, store)
    store.check(graph.needs((32,)))
    with pytest.raises(MismatchError, match="relation 'c'"):
        store.check(replace(graph.needs((4,)), relations=("c",)))
    with pytest.raises(MismatchError, match="at most 32"):
        store.check(graph.needs((33,)))


def test_retain_drops_old_transactions_and_changes_no_recent_score(store, tmp_path):
    graph = write_graph(transactions_graph(1500, days=200), tmp_path / "graph")
    publish(graph, store, retain=10 * DAY)
    generation = publish(graph, store)
    ids, recent = np.array(graph.ids), graph.times >= graph.times.max() - 10 * DAY
    assert_store_equals(store, graph, ids[recent].tolist(), fanouts=(16,))
    assert not store.read(lambda source: source.locate(ids[~recent].tolist()))[1].any()
    assert sum(map(bool, store.backend.get(generation.keys(layout.NODE, graph.keys)))) < len(graph) / 3
    assert len(export(store, tmp_path / "out")) == len(graph)
    publish(graph, store, retain="all")
    assert_store_equals(store, graph)
