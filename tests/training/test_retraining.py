import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

from model_registry.registry import Registry
from ringfence.errors import RegistryError
from ringfence.graph.build import write_graph
from ringfence.graph.schema import DAY, NO_LABEL
from ringfence.graph.writes import LabelWrite, NodeWrite
from ringfence.settings import Settings
from ringfence.store.export import export
from ringfence.store.publish import publish
from ringfence.store.retrains import last_retrain
from ringfence.store.store import Store
from tests.fits import KINDS
from tests.graphs import START, plain_graph
from tests.servers import wait_until
from tests.service.running import quick_model
from training import retraining
from training.retraining import retrain

CONTENTS = plain_graph(1500, 4000)
KNOWN = 100  # The nodes whose labels the first champion has.
LABELS = [
    LabelWrite(f"n{row}", str(label), START, START)
    for row, label in enumerate(CONTENTS.labels)
    if row >= KNOWN and label != NO_LABEL
]


@pytest.fixture
def store(redis_url, monkeypatch):
    monkeypatch.setenv("RINGFENCE_STORE", redis_url)
    with Store() as opened:
        yield opened


@pytest.fixture
def registry(store, tmp_path):
    labels = np.where(np.arange(1500) < KNOWN, CONTENTS.labels, NO_LABEL).astype(np.int16)
    graph, registry = write_graph(replace(CONTENTS, labels=labels), tmp_path / "graph"), Registry()
    publish(graph, store)
    registry.promote(registry.register(quick_model(graph, seed=3)))
    return registry


def test_a_cycle_learns_new_labels_with_the_champions_settings_and_skips_when_nothing_is_new(
    registry, store, tmp_path
):
    assert retrain().outcome == "skipped"
    store.write(LABELS)
    cycle = retrain()
    assert (cycle.outcome, cycle.version, registry.champion()) == ("promoted", 2, 2)
    assert "unseen labels" in cycle.message
    assert registry.load(2)[1].lineage.settings == registry.load(1)[1].lineage.settings
    _, state = store.state()
    assert (state.position, last_retrain(store.backend).outcome) == (state.dropped, "promoted")
    assert (export(store, tmp_path / "after").labels == CONTENTS.labels).all()

    store.write(LABELS[:10])
    assert retrain().outcome == "skipped"
    registry.rollback()
    assert (retrain().outcome, registry.champion(), len(registry.versions())) == ("skipped", 1, 2)


def test_a_refused_candidate_leaves_the_champion_and_is_not_trained_again(registry, store):
    # The older labels, which the candidate learns from, are upside down. The newest judge it.
    frauds, others = ([write for write in LABELS if write.label == label] for label in "10")
    wrong = [LabelWrite(write.id, "0", START - 1, START) for write in frauds[60:]]
    wrong += [LabelWrite(write.id, "1", START - 1, START) for write in others[160:220]]
    store.write([*wrong, *frauds[:60], *others[:100]])
    assert [retrain().outcome, retrain().outcome] == ["refused", "skipped"]
    assert [(version.aliases, version.gate) for version in registry.versions()][1] == ((), "fail")


def test_a_failed_cycle_raises_and_is_recorded(store):
    with pytest.raises(RegistryError, match="ringfence promote"):
        retrain()
    last = last_retrain(store.backend)
    assert (last.outcome, last.succeeded) == ("failed", None)


def test_two_cycles_at_once_train_one_model(registry, store, monkeypatch):
    monkeypatch.setattr(retraining, "LEASE_SECONDS", 1.0)
    store.write(LABELS)
    with ThreadPoolExecutor(2) as pool:
        outcomes = sorted(pool.map(lambda _: retrain().outcome, range(2)))
    assert (outcomes, len(registry.versions())) == (["promoted", "skipped"], 2)


def test_the_next_cycle_finishes_the_work_of_a_killed_one(registry, store):
    store.write(LABELS)
    before, code = (
        store.generation().name,
        "import training.retraining as r; r.LEASE_SECONDS = 1; r.retrain()",
    )
    with subprocess.Popen([sys.executable, "-c", code]) as cycle:
        wait_until(lambda: store.generation().name != before)
        cycle.kill()
    store.write([NodeWrite("meanwhile", {}, START)])
    assert (retrain().outcome, store.generation().nodes) == ("promoted", 1501)
    assert not list(Settings().home.glob(".*draft"))


def test_the_schedule_outlives_failures_and_stops_on_sigterm(store):
    command = [sys.executable, "-m", "ringfence_cli", "retrain", "--every", "1s"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as schedule:
        lines = [json.loads(schedule.stderr.readline()) for _ in range(2)]
        schedule.terminate()
    assert ([line["outcome"] for line in lines], schedule.returncode) == (["failed"] * 2, 0)


@pytest.mark.parametrize("kind", ["transactions", "transfers", "three classes"])
def test_each_kind_of_graph_gets_a_verdict_on_labels_that_came_live(store, tmp_path, kind):
    if kind == "three classes":
        third = np.where((CONTENTS.labels == 0) & (CONTENTS.values[:, 0] < -1), 2, CONTENTS.labels)
        contents = replace(CONTENTS, schema=replace(CONTENTS.schema, classes=("0", "1", "2")), labels=third)
    else:
        contents = KINDS[kind](1500)
    graph, registry = write_graph(contents, tmp_path / "graph"), Registry()
    early = np.arange(len(graph)) < 500 if graph.times is None else graph.times < START + 20 * DAY
    publish(
        write_graph(replace(contents, labels=np.where(early, graph.labels, NO_LABEL)), tmp_path / "old"),
        store,
    )
    registry.promote(registry.register(quick_model(graph, split=early.astype(np.int8))))
    late = np.flatnonzero(~early & (graph.labels != NO_LABEL))
    store.write([LabelWrite(f"n{row}", str(graph.labels[row]), START + 70 * DAY, START) for row in late])
    cycle = retrain()
    assert (cycle.outcome, "unseen labels" in cycle.message) == ("promoted", True), cycle.message
