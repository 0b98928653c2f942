import numpy as np
import pytest

from ringfence.errors import InputError
from ringfence.graph.build import write_graph
from ringfence.graph.contents import Part
from tests.graphs import plain_graph, transactions_graph
from training.label_rates import split_at_rate


def test_a_rate_trains_on_that_share_of_each_class_and_divides_the_rest_one_to_two(tmp_path):
    graph = write_graph(plain_graph(2000), tmp_path / "graph")
    parts = split_at_rate(graph, 0.1, seed=0)
    assert (parts[graph.labels < 0] == Part.NONE).all()
    for label in (0, 1):
        counts = np.bincount(parts[graph.labels == label])
        assert counts / counts.sum() == pytest.approx([0, 0.1, 0.3, 0.6], abs=0.01)
    assert (parts == split_at_rate(graph, 0.1, seed=0)).all()
    assert (parts != split_at_rate(graph, 0.1, seed=1)).any()


def test_transactions_are_tested_only_after_every_label_used_had_arrived(tmp_path):
    graph = write_graph(transactions_graph(), tmp_path / "graph")
    parts, delay = split_at_rate(graph, 0.5, seed=0), graph.schema.label_delay
    train, val, test = (graph.times[parts == part] for part in (Part.TRAIN, Part.VAL, Part.TEST))
    assert train.max() < val.min()
    assert val.max() + delay < test.min()
    assert test.max() + delay <= graph.newest_time


@pytest.mark.parametrize(("rate", "cause"), [(5, "between 0 and 1"), (np.nan, "between"), (0.001, "too few")])
def test_a_rate_that_cannot_be_met_is_refused(rate, cause, tmp_path):
    with pytest.raises(InputError, match=cause):
        split_at_rate(write_graph(plain_graph(), tmp_path / "graph"), rate, seed=0)


def test_a_history_too_short_to_test_on_is_refused(tmp_path):
    with pytest.raises(InputError, match="the test part has 0 labels"):
        split_at_rate(write_graph(transactions_graph(days=20), tmp_path / "graph"), 0.5, seed=0)
