"""Random histories of writes, and a plain statement of the graph that each should end as."""

import math
import random

import numpy as np
import pyarrow as pa

from ringfence.graph.contents import Contents, Edges, Links, Transfers
from ringfence.graph.keys import link_key, node_key
from ringfence.graph.schema import ALWAYS, DAY
from ringfence.graph.writes import EdgeWrite, Erasure, LabelWrite, NodeWrite, TransactionWrite, TransferWrite
from tests.graphs import START, plain_graph, transactions_graph, transfers_graph

SCHEMAS = {make().schema.kind: make().schema for make in (plain_graph, transfers_graph, transactions_graph)}
IDS = [f"n{number}" for number in range(90)]


def history(kind, seed, length=400):
    """Writes that an import could hold, and then others that only come live. Few times, so many ties."""
    rng = random.Random(seed)

    def node():
        return IDS[int(rng.random() ** 4 * len(IDS))]

    def time():
        return START + rng.randrange(100) * DAY // 2

    def number():
        return math.nan if rng.random() < 0.1 else float(np.float32(rng.lognormvariate(2, 2)))

    def transaction(node_id):
        links = {name: link_key(name, str(int(rng.random() ** 2 * 4))) for name in ("card", "shop")}
        links = {name: key for name, key in links.items() if rng.random() < 0.9}
        values = {"amount": number(), "risk": number()}
        return TransactionWrite(node_id, time(), values, links, rng.choice([None, "0", "1"]))

    if kind == "graph":
        structure = [EdgeWrite(node(), rng.choice(IDS), rng.choice("aab")) for _ in range(length)]
    elif kind == "transfers":
        structure = [
            TransferWrite(node(), rng.choice([node(), None, *IDS[:9]]), time(), draw, {"amount": draw / 4})
            for draw in rng.choices(range(3), k=length)
        ]
    else:
        structure = [transaction(node_id) for node_id in IDS[:-5]]
    others = [Erasure(node_key(node())) for _ in range(rng.randrange(3))]
    for _ in range(60):
        at = time()
        others.append(LabelWrite(rng.choice([node(), *IDS[-2:]]), rng.choice([None, "0", "1"]), at, at))
        if kind != "transactions":
            columns = [column.name for column in SCHEMAS[kind].columns]
            others.append(NodeWrite(node(), {name: number() for name in rng.choices(columns, k=2)}, time()))
    return structure, others


def imported(kind, writes):
    """The tables that a user would import after all these writes."""
    schema = SCHEMAS[kind]

    def only(sort):
        return [write for write in writes if isinstance(write, sort)]

    erased = {write.key for write in only(Erasure)}
    named = {end for write in only(EdgeWrite | TransferWrite) for end in (write.src, write.dst)}
    named |= {write.id for write in only(NodeWrite | TransactionWrite)}
    if kind == "transfers":
        named |= {write.id for write in only(LabelWrite)}
    ids = sorted(node_id for node_id in named - {None} if node_key(node_id) not in erased)
    row = {node_id: number for number, node_id in enumerate(ids)}

    values = np.full((len(ids), len(schema.columns)), np.nan, np.float32)
    labels, label_times = np.full(len(ids), -1, np.int16), np.full(len(ids), ALWAYS)
    pairs = [write for write in only(EdgeWrite | TransferWrite) if write.src in row and write.dst in row]
    src, dst = (np.array([row[getattr(write, end)] for write in pairs], np.int32) for end in ("src", "dst"))
    if kind == "graph":
        structure = Edges(src, dst, np.array(["ab".index(write.relation) for write in pairs], np.int16))
    elif kind == "transfers":
        times = np.array([write.time for write in pairs], np.int64)
        fingerprints = np.array([write.fingerprint for write in pairs], np.uint64)
        amounts = np.array([write.amounts["amount"] for write in pairs], np.float32)[:, None]
        structure = Transfers(src, dst, times, fingerprints, amounts)
    else:
        rows = [next(write for write in only(TransactionWrite) if write.id == node_id) for node_id in ids]
        values[:] = [[write.values["amount"], write.values["risk"]] for write in rows]
        labels[:] = [int(write.label or -1) for write in rows]
        keys = np.array(
            [[write.links.get(name, 0) for name in schema.relations] for write in rows], np.uint64
        )
        structure = Links(np.array([write.time for write in rows]), keys)

    for number, column in enumerate(schema.columns):
        sets = [(w.time, w.values[column.name], w.id) for w in only(NodeWrite) if column.name in w.values]
        for _, value, node_id in sorted(sets, key=lambda s: (s[0], np.nan_to_num(s[1], nan=-np.inf))):
            if node_id in row:
                values[row[node_id], number] = value
    for time, label, node_id in sorted((w.time, int(w.label or -1), w.id) for w in only(LabelWrite)):
        if node_id in row:
            labels[row[node_id]], label_times[row[node_id]] = label, time
    # A label is known from when its class was first reported; a row's own label always was.
    known = label_times.copy()
    for node_id, number in row.items():
        said = [
            w
            for w in only(LabelWrite | TransactionWrite)
            if w.id == node_id and w.label == str(labels[number])
        ]
        known[number] = min((getattr(write, "known", ALWAYS) for write in said), default=known[number])
    return Contents(
        schema=schema,
        ids=pa.array(ids),
        values=values,
        labels=labels,
        label_times=label_times,
        label_known=known,
        structure=structure,
    )
