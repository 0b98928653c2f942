import numpy as np
import pytest
from numpy.testing import assert_array_equal

from ringfence.errors import InputError


def degrees(graph):
    return dict(zip(graph.ids.to_pylist(), np.diff(graph.offsets).reshape(-1, 2).tolist(), strict=True))


def test_in_and_out_are_kept_apart_and_dropped_rows_are_counted(desk):
    imported = desk.transfers("src,dst,time,amount\na,b,1,5\na,b,1,5\na,b,1,6\nb,a,1,5\nc,c,1,5\nd,,1,5\n")
    assert degrees(imported.graph) == {"a": [1, 2], "b": [2, 1], "c": [0, 0], "d": [0, 0]}
    assert "1 that lack an account; 1 that go to the sender itself; 1 that repeat" in imported.warnings[0]


@pytest.mark.parametrize(("name", "prefix"), [("tx_id", ""), ("reference", "0xab")])
def test_an_evident_id_tells_equal_transfers_apart(desk, name, prefix):
    graph = desk.transfers(f"{name},src,dst,amount\n{prefix}1,a,b,5\n{prefix}2,a,b,5\n", time=None).graph
    assert graph.edge_counts == {"in": 2, "out": 2}
    assert not graph.schema.timed


def test_quantities_flags_and_few_categories_are_summed_but_not_counters_or_labels(desk):
    rows = [f"a,b,{n},{1000 + n},{n * 7 % 10},{n % 2},{'AB'[n % 2]},c{n % 20},{n % 2}" for n in range(40)]
    graph = desk.transfers("src,dst,time,block,rating,failed,type,city,isFraud\n" + "\n".join(rows)).graph
    assert graph.schema.amounts == ("rating", "failed", "type=A", "type=B")


def test_a_category_spelled_in_two_ways_is_named_in_a_warning(desk):
    imported = desk.transfers("src,dst,time,type\na,b,1,Cash\na,b,2,cash\na,b,3,card\n")
    assert 'column "type" spells one value in two ways, "Cash", "cash"' in imported.warnings[0]


def test_labels_and_accounts_files_add_accounts_and_their_columns(desk):
    graph = desk.transfers(
        "src,dst,time\na,b,1\n",
        labels="id,label,age\nz,1,30\na,0,40\n",
        accounts="id,limit,label\ny,7,1\na,8,0\n",
    ).graph
    rows = graph.rows(["a", "b", "y", "z"])
    assert [column.name for column in graph.schema.columns] == ["age", "limit"]
    assert_array_equal(graph.values[rows, :2], [[40, 8], [np.nan, np.nan], [np.nan, 7], [30, np.nan]])
    assert graph.labels[rows].tolist() == [0, -1, -1, 1]


def test_an_account_described_in_two_ways_is_refused(desk):
    with pytest.raises(InputError, match='id "a" is in another row with other values'):
        desk.transfers("src,dst,time\na,b,1\n", accounts="id,age\na,1\na,2\n")
