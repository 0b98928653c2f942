"""A hub costs what any node costs, counted in round trips and bytes."""

from dataclasses import replace

import numpy as np
import pytest

from ringfence.graph.build import write_graph
from ringfence.graph.contents import Edges, Links
from ringfence.graph.history import context_names
from ringfence.graph.keys import link_key
from ringfence.graph.schema import DAY
from ringfence.graph.writes import EdgeWrite, TransactionWrite, TransferWrite
from ringfence.store.publish import publish
from tests.graphs import START, plain_graph, transactions_graph, transfers_graph
from tests.subgraphs import seen

pytestmark = pytest.mark.parametrize("store_url", ["redis"], indirect=True)
SIZE = 100_000


def traffic(server, job):
    """Commands that Redis ran for the job, and bytes both ways."""
    server.client.config_resetstat()
    job()
    info = server.client.info("stats")
    return info["total_commands_processed"], info["total_net_input_bytes"] + info["total_net_output_bytes"]


def star():
    edges = Edges(np.zeros(SIZE, np.int32), np.arange(SIZE, dtype=np.int32), np.zeros(SIZE, np.int16))
    return replace(plain_graph(SIZE), structure=edges), "n0", EdgeWrite("n0", "new", "a")


def exchange():
    contents = transfers_graph(1000, SIZE)
    contents.structure.dst[:] = 0
    return contents, "n0", TransferWrite("new", "n0", START + 30 * DAY, 1, {"amount": 5.0})


def busy_shop():
    """10,000 transactions a day for ten days, of which every hundredth is a fraud."""
    shop = link_key("shop", "busy")
    links = Links(
        START + np.arange(SIZE) * (DAY // 10_000), np.tile(np.array([0, shop], np.uint64), (SIZE, 1))
    )
    contents = replace(transactions_graph(SIZE), structure=links, labels=np.int16(np.arange(SIZE) % 100 == 0))
    return (
        contents,
        f"n{SIZE - 1}",
        TransactionWrite("new", START + 10 * DAY, {"amount": 5.0}, {"shop": shop}),
    )


@pytest.mark.parametrize("make", [star, exchange, busy_shop])
def test_reading_or_writing_a_hub_moves_a_few_pages(store, redis_server, tmp_path, make):
    contents, hub, write = make()
    publish(write_graph(contents, tmp_path / "graph"), store)
    for job in (lambda: store.read(lambda source: seen(source, [hub], (16,))), lambda: store.write([write])):
        commands, moved = traffic(redis_server, job)
        assert commands < 50
        assert moved < 80_000  # The hub's list alone is 800,000 bytes or more.


def test_a_key_with_ten_thousand_transactions_a_day_has_exact_counts_and_known_fraud(store, tmp_path):
    contents, _, write = busy_shop()
    publish(write_graph(contents, tmp_path / "graph"), store)
    store.write([write])
    context = store.read(lambda source: seen(source, ["new"], (16,)))["context"][0]
    named = dict(zip(context_names(contents.schema), context, strict=True))
    assert [named[f"shop: transactions in {span}"] for span in ("1h", "1d", "7d", "30d")] == [
        416,
        10_000,
        70_000,
        SIZE,
    ]
    assert [named[f"shop: known frauds in {span}"] for span in ("1d", "7d")] == [100, 300]
    assert named["shop: known fraud rate in 7d"] == np.float32(0.01)
    assert named["shop: transactions matured since the newest known fraud"] == 99
