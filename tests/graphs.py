"""Small random graphs of each kind."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from ringfence.graph.contents import Contents, Edges, Links, Transfers
from ringfence.graph.keys import NO_LINK, link_key
from ringfence.graph.schema import ALWAYS, DAY, NO_LABEL, Column, Schema

START = 20_000 * DAY


def _nodes(rng, count, columns):
    labels = (rng.random(count) < 0.2).astype(np.int16)
    values = (rng.normal(size=(count, columns)) + labels[:, None]).astype(np.float32)
    values[rng.random(values.shape) < 0.05] = np.nan
    labels[rng.random(count) < 0.3] = NO_LABEL
    return {"ids": pa.array([f"n{row}" for row in range(count)]), "values": values, "labels": labels}


def _skewed(rng, nodes, count):
    """Low rows are hubs, and high ones often have no edge."""
    return (rng.random(count) ** 3 * nodes).astype(np.int32)


def plain_graph(nodes=200, edges=800, relations=("a", "b"), seed=0):
    rng = np.random.default_rng(seed)
    schema = Schema(kind="graph", columns=tuple(Column(f"f{i}") for i in range(3)), relations=relations)
    relation = rng.integers(len(relations), size=edges).astype(np.int16)
    structure = Edges(_skewed(rng, nodes, edges), _skewed(rng, nodes, edges), relation)
    return Contents(schema=schema, structure=structure, **_nodes(rng, nodes, 3))


def transfers_graph(accounts=100, transfers=600, seed=0):
    rng = np.random.default_rng(seed)
    schema = Schema(
        kind="transfers", columns=(Column("age"),), relations=("in", "out"), amounts=("amount",), timed=True
    )
    structure = Transfers(
        _skewed(rng, accounts, transfers),
        _skewed(rng, accounts, transfers),
        START + rng.integers(60, size=transfers) * DAY,
        rng.integers(2**63, size=transfers).astype(np.uint64),
        rng.lognormal(3, size=(transfers, 1)).astype(np.float32),
    )
    return Contents(schema=schema, structure=structure, **_nodes(rng, accounts, 1))


def dated_accounts():
    contents = transfers_graph()
    days = np.random.default_rng(0).integers(60, size=len(contents.labels))
    return replace(contents, label_times=np.where(contents.labels >= 0, START + days * DAY, ALWAYS))


def transactions_graph(transactions=600, cards=20, days=60, delay=7 * DAY, seed=0):
    rng = np.random.default_rng(seed)
    schema = Schema(
        kind="transactions",
        columns=(Column("amount"), Column("risk")),
        relations=("card", "shop"),
        amounts=("amount",),
        timed=True,
        label_delay=delay,
        unlabelled_legitimate=delay is not None,
    )
    keys = np.array(
        [
            [link_key(name, str(key)) for key in _skewed(rng, cards, transactions)]
            for name in schema.relations
        ],
        np.uint64,
    ).T.copy()
    keys[rng.random(keys.shape) < 0.05] = NO_LINK
    times = START + rng.integers(days * 24, size=transactions) * (DAY // 24)
    return Contents(schema=schema, structure=Links(times, keys), **_nodes(rng, transactions, 2))
