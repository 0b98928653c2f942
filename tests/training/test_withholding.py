from dataclasses import replace

import numpy as np

from model_registry.evidence import gather
from ringfence.graph.build import write_graph
from ringfence.graph.contents import Part
from ringfence.graph.maturity import matured
from ringfence.graph.schema import ALWAYS, DAY, NO_LABEL
from tests.graphs import START, plain_graph, transactions_graph
from tests.service.running import quick_model
from training.withholding import withhold


def test_of_transactions_the_newest_matured_days_are_withheld_and_are_what_the_gates_use(tmp_path):
    graph = write_graph(transactions_graph(2000), tmp_path / "graph")
    early = np.where(graph.times < START + 30 * DAY, Part.TRAIN, Part.NONE).astype(np.int8)
    champion = quick_model(graph, split=early)
    parts = withhold(graph, champion)
    withheld = parts == Part.TEST
    assert ((parts == Part.NONE) == ~matured(graph)).all()
    assert START + 38 * DAY < graph.times[parts == Part.TRAIN].max() < graph.times[withheld].min()
    evidence = gather(quick_model(graph, split=parts), champion, graph)
    assert (len(evidence.labels), evidence.out_of_fold) == (withheld.sum(), False)


def test_of_labels_that_came_a_class_at_a_time_the_newer_half_of_each_is_withheld(tmp_path):
    contents = plain_graph(1000)
    late = (np.arange(1000) >= 700) & (contents.labels != NO_LABEL)
    first = replace(contents, labels=np.where(late, NO_LABEL, contents.labels).astype(np.int16))
    times = np.where(late, START + contents.labels.astype(int) * DAY + np.arange(1000), ALWAYS)
    graph = write_graph(replace(contents, label_times=times), tmp_path / "graph")
    withheld = withhold(graph, quick_model(write_graph(first, tmp_path / "first"))) == Part.TEST
    assert late[withheld].all()
    for label in (0, 1):
        rows = np.flatnonzero(late & (graph.labels == label))
        count = withheld[rows].sum()
        assert 0.45 < count / len(rows) < 0.55
        assert withheld[rows[-count:]].all()


def test_with_no_new_labels_all_of_them_train(tmp_path):
    graph = write_graph(plain_graph(), tmp_path / "graph")
    assert (withhold(graph, quick_model(graph)) == Part.TRAIN).all()
