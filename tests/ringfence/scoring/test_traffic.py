import numpy as np
import pytest

from ringfence.graph.build import write_graph
from ringfence.graph.schema import DAY
from ringfence.scoring import traffic
from ringfence.scoring.traffic import describe_traffic, typical_rows
from tests.graphs import transactions_graph
from tests.service.running import quick_model


def test_typical_transactions_span_the_last_week(tmp_path, monkeypatch):
    monkeypatch.setattr(traffic, "SAMPLE", 100)
    graph = write_graph(transactions_graph(3000), tmp_path / "graph")
    ages = (graph.newest_time - graph.times[typical_rows(graph)]) / DAY
    assert len(ages) == 100
    assert ages.min() < 1 < 6 < ages.max() <= 7


@pytest.mark.parametrize("delay", [7 * DAY, None])
def test_the_reference_of_transactions_holds_no_score_of_a_row_that_was_fitted_on(tmp_path, delay):
    contents = transactions_graph(2000, delay=delay)
    contents.labels[:] = contents.labels.clip(min=0)
    graph = write_graph(contents, tmp_path / "graph")
    model = quick_model(graph)
    unfitted = np.count_nonzero(~np.isin(graph.keys, model.lineage.fitted))
    assert describe_traffic(model, graph).counts[0, 0].sum() == (unfitted or len(model.lineage.held_out))
