"""An import works a piece at a time, and where the pieces are cut must change nothing."""

import tracemalloc

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ringfence.errors import InputError
from ringfence.tables.importing import import_transactions, import_transfers

SIZES = [
    "ringfence.graph.build._CHUNK",
    "ringfence.graph.disk.CHUNK_BYTES",
    "ringfence.graph.lists._CHUNK",
    "ringfence.tables.files.BATCH_ROWS",
    "ringfence.tables.index._SEARCHED",
    "ringfence.tables.table.PIECE_ROWS",
]


def outcome(run, size=None, marks=2):
    with pytest.MonkeyPatch.context() as patch:
        if size:
            patch.setattr("ringfence.graph.sorting._MARKS", marks)
            for name in SIZES:
                patch.setattr(name, size)
        try:
            imported = run()
        except InputError as error:
            return str(error)
    return imported.graph.id, imported.summary, imported.warnings


def messy_rows(seed, count):
    """With tied times, repeated rows, a hub in `a` and `b`, and cells missing."""
    random = np.random.default_rng(seed)

    def cells(values, missing=0.15):
        drawn = pl.Series(np.take(values, (random.random(count) ** 3 * len(values)).astype(int)))
        return drawn.scatter(np.flatnonzero(random.random(count) < missing), None)

    columns = {
        "id": range(count),
        "time": cells(range(1, 6), 0),
        "a": cells(list("pqrstuvw")),
        "b": cells(list("qpxyz"), 0),
        "amount": cells(["1", "2.5", "$3"]),
        "kind": cells(["cash", "card", "wire"]),
        "label": cells([0, 1]),
    }
    return pl.DataFrame(columns)[random.integers(count, size=count)]


@settings(max_examples=25)
@given(seed=st.integers(0, 10**6), count=st.integers(1, 60), size=st.integers(2, 9))
def test_transactions_in_tiny_pieces_give_the_graph_of_one_piece(desk, seed, count, size):
    rows = desk.file("rows.csv", messy_rows(seed, count).write_csv())

    def run():
        return import_transactions(rows, desk.out, id="id", time="time", links=["a", "b"])

    assert isinstance(whole := outcome(run), tuple)
    assert outcome(run, size) == whole


@settings(max_examples=25)
@given(seed=st.integers(0, 10**6), count=st.integers(1, 60), size=st.integers(2, 9), timed=st.booleans())
def test_transfers_in_tiny_pieces_give_the_graph_of_one_piece(desk, seed, count, size, timed):
    rows = desk.file("rows.csv", messy_rows(seed, count).write_csv())

    def run():
        return import_transfers(rows, desk.out, src="a", dst="b", time="time" if timed else None)

    assert isinstance(whole := outcome(run), tuple)
    assert outcome(run, size) == whole


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (",,1,5,1", "row 6: src and dst are both empty (2 more rows like it)"),
        ("a,b,,5,1", "row 6: time is empty (2 more rows like it)"),
        ("a,b,1,five,1", 'row 6: amount "five" is not a number (2 more rows like it)'),
        ("a,b,1,5,one", 'row 6: fee "one" is not a number (2 more rows like it)'),
    ],
)
def test_a_refusal_counts_the_bad_rows_of_every_piece(desk, bad, message):
    rows = "src,dst,time,amount,fee\n" + ("a,b,1,5,2\na,b,2,6,3\n" * 2 + bad + "\n") * 3
    assert message in outcome(lambda: desk.transfers(rows), 2)


def test_kinds_are_judged_on_the_whole_column(desk):
    rows = "src,dst,time,note,paid\n" + "".join(f"a,b,{n},no. {n % 110},{'fy'[n > 99]}\n" for n in range(120))
    _, summary, _ = outcome(lambda: desk.transfers(rows), 7)
    assert "note  ignored (nearly every value differs)" in summary
    assert "paid  boolean" in summary


def array_peak(run):
    """Of NumPy's arrays and Python's objects, in pieces of a few thousand rows."""
    outcome(run)  # Or modules that are imported at first use would count.
    tracemalloc.start()
    try:
        assert isinstance(outcome(run, 4096, marks=32), tuple)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_memory_does_not_follow_the_transfers_even_of_one_hub(desk):

    def peak(count):
        random = np.random.default_rng(0)
        columns = {"src": random.integers(1, 99, size=count), "dst": 0, "amount": random.random(count)}
        pl.DataFrame(columns).write_parquet(rows := desk.folder / "rows.parquet")
        return array_peak(lambda: desk.transfers(rows, time=None))

    assert peak(100_000) < 1.2 * peak(20_000)


def test_memory_does_not_follow_the_links(desk):
    links = pl.DataFrame(np.random.default_rng(0).integers(500, size=(30_000, 8)))
    links.with_row_index("id").with_columns(time=1).write_parquet(rows := desk.folder / "rows.parquet")

    def peak(names):
        return array_peak(lambda: import_transactions(rows, desk.out, id="id", time="time", links=names))

    assert peak(links.columns) < 1.2 * peak(links.columns[:1])
