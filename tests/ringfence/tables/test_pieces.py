"""An import works a piece at a time, and where the pieces are cut must change nothing."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ringfence.errors import InputError
from ringfence.tables.importing import import_transactions

SIZES = [
    "ringfence.graph.build._CHUNK",
    "ringfence.graph.disk.CHUNK_BYTES",
    "ringfence.graph.lists._CHUNK",
    "ringfence.graph.sorting._MARKS",
    "ringfence.tables.index._SEARCHED",
    "ringfence.tables.table.PIECE_ROWS",
]


def outcome(run, size=None):
    with pytest.MonkeyPatch.context() as patch:
        for name in SIZES if size else ():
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
