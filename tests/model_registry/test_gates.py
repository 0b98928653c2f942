from dataclasses import replace

import numpy as np
import pytest

from model_registry import evidence
from model_registry.evidence import gather
from model_registry.gates import judge
from ringfence.errors import MismatchError
from ringfence.graph.build import write_graph
from ringfence.graph.contents import Part
from ringfence.graph.schema import NO_LABEL
from tests.graphs import plain_graph
from tests.service.running import quick_model

NODES = 1500
PARTS = np.resize(np.array([Part.TRAIN, Part.VAL, Part.TEST], np.int8), NODES)
CONTENTS = replace(plain_graph(NODES, 4000), splits={"s": PARTS})


@pytest.fixture(scope="module")
def variant(tmp_path_factory):
    return lambda **changes: write_graph(replace(CONTENTS, **changes), tmp_path_factory.mktemp("g") / "graph")


@pytest.fixture(scope="module")
def graph(variant):
    return variant()


@pytest.fixture(scope="module")
def noise(variant):
    return variant(values=np.random.default_rng(0).permutation(CONTENTS.values))


@pytest.fixture(scope="module")
def champion(graph):
    return quick_model(graph, split="s")


@pytest.mark.parametrize(("split", "kind"), [("s", "unseen"), (None, "out-of-fold")])
def test_a_worse_model_fails_and_a_better_or_equal_one_passes(graph, noise, split, kind):
    good, bad = quick_model(graph, split=split), quick_model(noise, split=split)
    verdicts = [judge(*pair, graph) for pair in [(bad, good), (good, bad), (good, good)]]
    assert [verdict.result for verdict in verdicts] == ["fail", "pass", "pass"]
    assert verdicts[0].reason.startswith("It is worse")
    assert all(f"{kind} labels" in verdict.reason for verdict in verdicts)


def test_a_model_gains_nothing_by_remembering_its_labels(graph, noise, champion):
    assert judge(quick_model(noise), champion, noise).figures["auprc_candidate"] < 0.35


def test_the_splits_val_is_the_evidence_and_its_test_labels_change_nothing(graph, variant, champion):
    candidate = quick_model(graph, seed=1, split="s")
    flipped = np.where((PARTS == Part.TEST) & (graph.labels >= 0), 1 - graph.labels, graph.labels)
    verdict = judge(candidate, champion, graph)
    assert verdict.figures["labels"] == np.count_nonzero((PARTS == Part.VAL) & (graph.labels >= 0))
    assert judge(candidate, champion, variant(labels=flipped)) == verdict


def test_with_too_few_labels_it_says_what_to_run(variant, champion):
    frauds = np.flatnonzero((PARTS != Part.TRAIN) & (CONTENTS.labels == 1))
    labels = CONTENTS.labels.copy()
    labels[frauds[9:]] = NO_LABEL
    verdict = judge(champion, champion, variant(labels=labels))
    assert verdict.result == "too few labels"
    assert "--force" in verdict.reason


def test_a_jump_in_alerts_passes_only_if_the_labels_support_it(graph, champion):
    flood, timid = replace(champion, threshold=0.0), replace(champion, threshold=0.9)
    refused = judge(flood, champion, graph)
    assert (refused.result, judge(champion, timid, graph).result) == ("fail", "pass")
    assert "flags 100.00%" in refused.reason


def test_a_mismatch_stops_a_candidate_and_disqualifies_a_champion(graph, variant, champion):
    renamed = variant(schema=replace(CONTENTS.schema, classes=("good", "bad")))
    with pytest.raises(MismatchError, match="good, bad"):
        judge(champion, champion, renamed)
    assert judge(quick_model(renamed), champion, renamed).result == "pass"


def test_a_sampled_class_keeps_its_weight(graph, champion, monkeypatch):
    whole = gather(champion, champion, graph)
    monkeypatch.setattr(evidence, "MAX_PER_CLASS", 100)
    sampled = gather(champion, champion, graph)
    assert len(sampled.labels) < len(whole.labels)
    assert np.bincount(sampled.labels, sampled.weights) == pytest.approx(np.bincount(whole.labels))
