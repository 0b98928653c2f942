"""Writes an archive of everything that a release stores, with the scores that the release gave.

It calls the code of the release that made format 1, and its archive is never made again. A new format gets
an archive of its own, from this script brought up to date:

    PYTHONPATH=RELEASE OMP_NUM_THREADS=1 python -P make.py v1.tar.xz
"""

import json
import sqlite3
import sys
import tarfile
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import numpy as np
import polars as pl

from ringfence.graph.keys import node_key
from ringfence.graph.partitioning import partition
from ringfence.graph.source import FolderSource
from ringfence.graph.writes import Erasure
from ringfence.scoring.live import score_ids, submit
from ringfence.scoring.scorer import score_nodes
from ringfence.store import layout
from ringfence.store.export import export
from ringfence.store.publish import crowning, publish
from ringfence.store.store import Store
from ringfence.tables.importing import ImportOptions, import_graph, import_transactions, import_transfers
from ringfence.tables.rows import RowReader
from training.config import TrainConfig
from training.launch import fit_on_ranks

START, HOUR = 1_700_000_000, 3600
NOW = (START + 2000 * HOUR) * 10**6
NODES = 120
ERASED = ["n3", "n5"]  # The first before the export that is published, the second after it.
SMALL = {
    "forest": {"trees": 4, "rounds": 8},
    "consisgad": {"steps": 30, "width": 4},
    "grand": {"epochs": 30, "width": 4},
}
random = np.random.default_rng(0)


def some(prefix, among, count):
    """Skewed, so that the first few have lists too long for one record or page."""
    return [f"{prefix}{number}" for number in (random.random(count) ** 4 * among).astype(int)]


def times(count):
    return START + random.integers(1500, size=count) * HOUR


def nodes(count, classes):
    label = random.integers(classes, size=count)
    amount = random.lognormal(3 + label).round(2)
    return pl.DataFrame(
        {
            "id": [f"n{row}" for row in range(count)],
            "amount": pl.Series(np.where(random.random(count) < 0.1, np.nan, amount), nan_to_null=True),
            "plan": np.array(["free", "basic", "plus", "pro"])[label + random.integers(2, size=count)],
            "label": pl.Series(label).scatter(range(0, count, 4), None),
        }
    )


def csv(scratch, name, table):
    pl.DataFrame(table).write_csv(scratch / f"{name}.csv")
    return scratch / f"{name}.csv"


def plain(scratch, out, classes=2):
    edges = {"src": some("n", NODES, 500), "dst": some("n", NODES, 500)}
    edges["relation"] = random.choice(["pays", "knows"], 500, p=[0.8, 0.2])
    return import_graph(csv(scratch, "nodes", nodes(NODES, classes)), csv(scratch, "edges", edges), out)


def transfers(scratch, out):
    rows = {"src": some("n", NODES, 600), "dst": some("n", NODES, 600), "time": times(600)}
    rows["amount"] = random.lognormal(3, size=600).round(2)
    labels = csv(scratch, "labels", nodes(NODES, 2).rename({"amount": "balance"}))
    return import_transfers(csv(scratch, "transfers", rows), out, time="time", labels=labels)


def transactions(scratch, out):
    links = {"card": pl.Series(some("c", 20, 300)), "shop": pl.Series(some("s", 8, 300)).scatter([7], None)}
    file = csv(scratch, "payments", nodes(300, 2).with_columns(time=times(300), **links))
    options = ImportOptions(unlabelled="legitimate")
    return import_transactions(
        file, out, id="id", time="time", links=list(links), label_delay="7d", options=options
    )


def live_rows(kind, turn):
    """Rows for each route. A turn's new node is `live{turn}`."""
    new, time = f"live{turn}", START + (1500 + turn) * HOUR
    labels = [{"id": f"n{10 + turn}", "label": 1}, {"id": "n1", "label": None}, {"id": "late", "label": 1}]
    if kind == "transactions":
        row = {"id": new, "time": time, "amount": 80.5, "plan": "plus", "card": "c0", "shop": "s1"}
        return {"transactions": [row], "labels": labels}
    if kind == "transfers":
        return {"transactions": [{"src": new, "dst": "n0", "time": time, "amount": 9.5}], "labels": labels}
    return {
        "nodes": [{"id": new, "features": {"plan": "pro"}}, {"id": "n2", "features": {"amount": 7 + turn}}],
        "edges": [{"src": new, "dst": "n0", "relation": "pays"}],
        "labels": labels,
    }


def write_live(store, model, turn):
    schema = store.generation().schema
    reader, rows = RowReader(schema), live_rows(schema.kind, turn)
    requests = [
        getattr(reader, route)(each, *[NOW + turn] * (route in ("nodes", "labels")))
        for route, each in rows.items()
    ]
    for outcome in submit(store, model, 1, [*requests, [Erasure(node_key(ERASED[turn]))]]):
        if isinstance(outcome, Exception):
            raise outcome
    return rows


def train(graph, kind):
    """Every candidate is kept, so that one blend holds each kind of member."""
    with patch("training.blending.choose_weights", lambda votes, *_: np.full(len(votes), 1 / len(votes))):
        return fit_on_ranks(graph, TrainConfig(model=kind, **SMALL), device="cpu").model


def by_id(ids, probabilities):
    return dict(zip(ids, probabilities.astype(float).round(7).tolist(), strict=True))


def write_case(folder, scratch, importer, kinds):
    graph = importer(scratch, folder / "graph").graph
    partition(graph, 2, folder / "parts")
    models = {kind: train(graph, kind) for kind in kinds}
    ids, recorded = graph.ids.to_pylist(), {"folder": {}, "store": {}}
    for kind, model in models.items():
        model.save(folder / kind)
        recorded["folder"][kind] = by_id(ids, score_nodes(model, FolderSource(graph), np.arange(len(ids))))

    with Store(f"sqlite:///{folder / 'home' / 'store.db'}") as store:
        publish(graph, store, home=folder / "home")
        write_live(store, models["blend"], 0)
        with crowning(store, models[kinds[-1]].needs):
            pass
        publish(export(store, scratch / "exported"), store, home=folder / "home")
        recorded["last rows"] = write_live(store, models["blend"], 1)
        ids = np.array([*ids, "live0", "live1", "late"])
        for kind, model in models.items():
            scores = score_ids(store, model, ids.tolist())
            recorded["store"][kind] = by_id(ids[scores.found].tolist(), scores.probabilities)
        # The home is about to move, and its copy of the graph is then found by name alone.
        generation = store.generation()
        moved = replace(generation, snapshot=Path(generation.snapshot).name)
        store.backend.put({layout.description_key(moved.name): moved.encode()})
    vacuum(folder / "home" / "store.db")
    (folder / "recorded.json").write_text(json.dumps(recorded))


def vacuum(database):
    """Free pages would keep deleted values, with the old path among them."""
    with closing(sqlite3.connect(database)) as connection:
        connection.execute("VACUUM")


def anonymous(entry):
    return entry.replace(uid=0, gid=0, uname="", gname="", mtime=START, deep=False)


def main(out):
    cases = {
        "graph": (plain, ["blend", "grand"]),
        "classes": (partial(plain, classes=3), ["blend"]),
        "transfers": (transfers, ["blend"]),
        "transactions": (transactions, ["blend"]),
    }
    with TemporaryDirectory() as scratch, tarfile.open(out, "w:xz") as archive:
        for name, (importer, kinds) in cases.items():
            write_case(Path(scratch, name), Path(scratch), importer, kinds)
            archive.add(Path(scratch, name), name, filter=anonymous)


if __name__ == "__main__":
    main(sys.argv[1])
