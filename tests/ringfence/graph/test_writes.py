import time

import pytest

from ringfence.errors import InputError
from ringfence.graph.build import write_graph
from ringfence.graph.keys import node_key
from ringfence.graph.schema import DAY
from ringfence.graph.writes import Erasure, TransactionWrite, TransferWrite
from ringfence.store.export import export
from ringfence.store.publish import publish
from ringfence.store.store import Store
from tests.graphs import START, transactions_graph, transfers_graph

YEAR = 365 * DAY


@pytest.fixture
def store(tmp_path):
    """Its newest transaction is ten years before START, and so years before today."""
    contents = transactions_graph()
    contents.structure.times[:] -= 10 * YEAR
    with Store() as opened:
        publish(write_graph(contents, tmp_path / "graph"), opened)
        yield opened


def clock(store):
    return store.state()[1].clock


def payments(*times):
    return [TransactionWrite(f"t{at}", at, {}, {}) for at in times]


def test_a_mistyped_year_is_refused_with_its_request_and_leaves_the_clock(store):
    newest = clock(store)
    with pytest.raises(InputError, match=f"'t{newest + YEAR}' is dated 364 days after the newest"):
        store.write(payments(newest + YEAR, newest + DAY))
    assert clock(store) == newest


def test_a_backfill_may_span_years_in_any_order(store):
    newest = clock(store)
    store.write(payments(*range(newest + 3 * YEAR, newest, -100 * DAY), newest - 5 * YEAR))
    assert clock(store) == newest + 3 * YEAR


def test_traffic_of_today_may_follow_an_old_history_and_erasing_it_turns_the_clock_back(store, tmp_path):
    newest, now = clock(store), time.time_ns() // 1000
    store.write(payments(now))
    assert clock(store) == now
    store.write([Erasure(node_key(f"t{now}"))])
    publish(export(store, tmp_path / "exported"), store)
    assert clock(store) == newest


def test_a_transfer_may_leap_since_no_label_waits_on_its_time(tmp_path):
    contents = transfers_graph()
    contents.structure.times[:] -= 10 * YEAR
    with Store() as store:
        publish(write_graph(contents, tmp_path / "graph"), store)
        store.write([TransferWrite("n0", "n1", START - YEAR, 0, {})])
        assert clock(store) == START - YEAR
