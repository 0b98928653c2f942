import csv
import json
from datetime import UTC, datetime
from math import isnan, nan

import numpy as np
import polars as pl
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from ringfence.errors import InputError
from ringfence.graph.keys import NO_LINK, category_code, link_key, node_key
from ringfence.graph.lists import transfer_tie
from ringfence.graph.schema import DAY, Column, Schema
from ringfence.graph.writes import EdgeWrite, LabelWrite, NodeWrite
from ringfence.tables.rows import RowReader

NOW = 19_000 * DAY
MOMENTS = st.datetimes(datetime(1990, 1, 1), datetime(2024, 1, 1), timezones=st.just(UTC))
BODY = {
    "time": MOMENTS,
    "amount": st.none() | st.floats(-1e30, 1e30),
    "count": st.none() | st.integers(-(2**62), 2**62),
    "online": st.none() | st.booleans(),
    "country": st.none() | st.sampled_from(["NA", "España", " a,b ", 'say "x"']),
    "opened": st.none() | st.datetimes(),
}
ACCOUNTS = st.integers(0, 3) | st.just(2**62 + 1)
QUICK = settings(max_examples=40, phases=[Phase.generate])  # Shrinking would take thousands of imports.
FORMATS = st.sampled_from(["csv", "jsonl", "parquet"])


def as_json(row):
    return {name: cell.isoformat() if isinstance(cell, datetime) else cell for name, cell in row.items()}


def as_text(row):
    return {name: "" if cell is None else str(cell) for name, cell in row.items()}


def save(folder, rows, form):
    path = folder / f"rows.{form}"
    if form == "parquet":
        pl.DataFrame(rows).write_parquet(path)
    elif form == "jsonl":
        path.write_text("".join(json.dumps(as_json(row)) + "\n" for row in rows))
    else:
        with path.open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows([rows[0], *(map(as_text(row).get, rows[0]) for row in rows)])
    return path


def tie(write):
    return transfer_tie(node_key(write.src), node_key(write.dst), write.fingerprint)


def bits(values, names):
    return np.float32([values.get(name, nan) for name in names]).tobytes()


@QUICK
@given(
    st.lists(
        st.fixed_dictionaries(BODY | {"card": st.none() | ACCOUNTS, "label": st.none() | st.booleans()}),
        min_size=1,
        max_size=6,
    ),
    FORMATS,
)
def test_a_live_transaction_is_bit_for_bit_its_import(desk, rows, form):
    rows = [{"id": number} | row for number, row in enumerate(rows)]
    graph = desk.transactions(save(desk.folder, rows, form)).graph
    reader = RowReader(graph.schema)
    writes = reader.transactions([as_json(row) for row in rows])
    assert writes == reader.transactions([as_text(row) for row in rows])
    assert [write.id for write in writes] == graph.ids.to_pylist()
    assert [write.time for write in writes] == graph.times.tolist()
    keys = graph.array("link_keys")[graph.array("links")[:, 0]]
    assert [write.links.get("card", NO_LINK) for write in writes] == keys.tolist()
    assert [int(write.label or -1) for write in writes] == graph.labels.tolist()
    names = [column.name for column in graph.schema.columns]
    assert b"".join(bits(write.values, names) for write in writes) == graph.values.tobytes()


@QUICK
@given(
    st.lists(st.fixed_dictionaries(BODY | {"src": ACCOUNTS, "dst": st.just(9)}), min_size=1, max_size=6),
    FORMATS,
)
def test_a_live_transfer_is_bit_for_bit_its_import(desk, rows, form):
    rows = [{"tx_id": number} | row for number, row in enumerate(rows)]
    graph = desk.transfers(save(desk.folder, rows, form)).graph
    reader = RowReader(graph.schema)
    writes = reader.transactions([as_json(row) for row in rows])
    assert writes == reader.transactions([as_text(row) for row in rows])
    live = {(write.time, tie(write), bits(write.amounts, graph.schema.amounts)) for write in writes}
    times, ties, amounts = map(graph.array, ("entry_times", "entry_ties", "entry_amounts"))
    assert live == set(zip(times.tolist(), ties.tolist(), map(bytes, amounts), strict=True))


@pytest.fixture
def payments(desk):
    rows = "id;time;card;amount;country;note;state\na;31/01/2024;7;1,5;ES;x;bad\nb;01/02/2024;7;2;FR;y;ok\n"
    return RowReader(desk.transactions(rows, ignore=["note"], label="state", fraud=["bad"]).graph.schema)


def test_a_live_row_follows_the_notation_of_the_file(payments):
    row = {
        "id": 7,
        "time": "02/01/1970",
        "card": 7,
        "amount": "1.000,5",
        "country": "new",
        "note": 1,
        "state": "BAD",
    }
    (write,) = payments.transactions([row])
    assert (write.id, write.time, write.label) == ("7", DAY, "1")
    assert write.values == {"amount": 1000.5, "country": category_code("new")}
    assert write.links == {"card": link_key("card", "7")}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"amuont": 1}, '"amuont" is unknown'),
        ({"id": None}, "id is missing"),
        ({"id": "\ud800"}, "id .* is not valid Unicode"),
        ({"time": None}, "time is missing"),
        ({"time": "2999-01-01"}, "time .* in the future"),
        ({"amount": "lots"}, 'amount "lots" is not a number'),
        ({"amount": 10**400}, "amount .* is past the limit"),
        ({"amount": [1]}, "amount must be text, a number or a boolean"),
        ({"card": "4111" * 200}, "card is longer than 512 bytes"),
        ({"state": "maybe"}, 'state "maybe" is not one of the labels'),
    ],
)
def test_a_bad_row_is_refused_by_row_and_column(payments, change, message):
    good = {"id": "c", "time": "2024-02-01"}
    with pytest.raises(InputError, match=f"^Row 2: {message}"):
        payments.transactions([good, good | change])


@given(
    st.sampled_from(["id", "time", "card", "amount", "country", "state"]),
    st.text() | st.floats() | st.integers(),
)
def test_any_cell_is_read_or_refused_clearly(column, cell):
    columns = (Column("amount"), Column("country", "category"), Column("state", "date"))
    reader = RowReader(Schema(kind="transactions", columns=columns, relations=("card",), timed=True))
    try:
        (write,) = reader.transactions([{"id": "a", "time": 1, column: cell}])
    except InputError as error:
        refusal = str(error)
    else:
        refusal = None
        assert np.isfinite(list(write.values.values())).all()
    assert refusal is None or refusal.startswith(f"Row 1: {column} ")


def test_a_label_is_evidence_from_its_own_time_if_it_has_one(payments):
    rows = [
        {"id": 7, "label": 1},
        {"id": "a", "label": "ok", "time": "1970-01-02"},
        {"id": "a", "label": None},
    ]
    assert payments.labels(rows, NOW) == [
        LabelWrite("7", "1", NOW, None),
        LabelWrite("a", "0", DAY, DAY),
        LabelWrite("a", None, NOW, None),
    ]
    with pytest.raises(InputError, match="label is missing"):
        payments.labels([{"id": "a"}], NOW)


def test_nodes_and_edges_are_read_as_their_files_were(desk):
    graph = desk.graph("id,x,since\n7,0.1,2020-02-03 04:05\n", "src,dst,relation\n7,7,p\n7,7,q\n").graph
    reader = RowReader(graph.schema)
    values = dict(zip(["x", "since"], graph.values[0].tolist(), strict=True))
    node = {"id": 7, "features": {"x": 0.1, "since": "2020-02-03T04:05"}}
    assert reader.nodes([node], NOW) == [NodeWrite("7", values, NOW)]
    assert isnan(reader.nodes([{"id": 7, "features": {"x": None}}], NOW)[0].values["x"])
    assert reader.edges([{"src": 7, "dst": "b", "relation": "q"}]) == [EdgeWrite("7", "b", "q")]
    with pytest.raises(InputError, match='relation must be one of "p", "q"'):
        reader.edges([{"src": 7, "dst": "b"}])
    with pytest.raises(InputError, match="Use POST /nodes"):
        reader.transactions([])


def test_a_route_of_another_kind_points_to_the_right_one(payments):
    for call in (lambda: payments.nodes([], NOW), lambda: payments.edges([])):
        with pytest.raises(InputError, match="Use POST /transactions"):
            call()
