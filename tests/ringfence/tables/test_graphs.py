import polars as pl
import pytest

from ringfence.errors import InputError
from ringfence.graph.contents import Part
from ringfence.tables import files

NODES = "id,x,label\na,1,1\nb,2,0\nc,3,\n"
TRICKY_IDS = [
    "007",
    "7",
    "7.0",
    "1e5",
    "NA",
    "12345678901234567890",
    "12345678901234567891",
    "a:b",
    "{x}",
    "é",
]


def test_edges_once_twice_reversed_or_looped_give_the_same_graph(desk):
    once = desk.graph(NODES, "src,dst\na,b\nb,c\n").graph
    again = desk.graph(NODES, "src,dst\nc,b\na,b\nb,a\na,b\nc,c\n").graph
    assert again.id == once.id
    assert once.edge_counts == {"edge": 2}


def test_ids_stay_the_text_they_were(desk):
    edges = "src,dst\n" + "".join(f"007,{other}\n" for other in TRICKY_IDS[1:])
    graph = desk.graph("id\n" + "\n".join(TRICKY_IDS), edges).graph
    assert graph.ids.to_pylist() == TRICKY_IDS
    assert graph.edge_counts == {"edge": len(TRICKY_IDS) - 1}


def test_integer_float_and_text_ids_meet(desk):
    pl.DataFrame({"src": [7], "dst": [8.0]}).write_parquet(desk.folder / "e.parquet")
    assert desk.graph("id\n7\n8\n", desk.folder / "e.parquet").graph.edge_counts == {"edge": 1}
    pl.DataFrame({"src": [7], "dst": [1e19]}).write_parquet(desk.folder / "e.parquet")
    with pytest.raises(InputError, match="has lost digits"):
        desk.graph("id\n7\n8\n", desk.folder / "e.parquet")


def test_relations_met_in_later_batches_keep_their_edges(desk, monkeypatch):
    monkeypatch.setattr(files, "BATCH_ROWS", 1)
    edges = pl.DataFrame({"src": list("aaab"), "dst": list("bcbc"), "relation": list("zzmz")})
    edges.write_parquet(desk.folder / "e.parquet")
    graph = desk.graph(NODES, desk.folder / "e.parquet").graph
    assert list(graph.edge_counts.items()) == [("m", 1), ("z", 3)]


def test_the_id_and_the_label_are_never_features(desk):
    graph = desk.graph(NODES, labels="id,label\nc,1\nb,1\n").graph
    assert [column.name for column in graph.schema.columns] == ["x"]
    assert graph.labels.tolist() == [1, 1, 1]


def test_splits_go_by_id(desk):
    splits = desk.graph(NODES, splits="id,s,note\nc,train,x\na,TEST,y\n").graph.splits
    assert {name: parts.tolist() for name, parts in splits.items()} == {
        "s": [Part.TEST, Part.NONE, Part.TRAIN]
    }


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        (
            {"edges": "src,dst\na,b\na,z\na,y\n"},
            r'edges.csv, row 3: dst "z" is not in nodes.csv \(1 more row',
        ),
        ({"edges": "src,dst\na,\n"}, "row 2: dst is empty"),
        ({"edges": "one,two\na,b\n"}, "name it with --from"),
        (
            {"edges": "src,dst,relation\n" + "".join(f"a,b,{n}\n" for n in range(33))},
            "more than 32 relations",
        ),
        ({"nodes": "id\na\nb\na\n"}, 'row 4: id "a" is in an earlier row too'),
        ({"nodes": "id\n" + "é" * 257}, "longer than 512 bytes"),
        ({"labels": "id,label\nz,1\n"}, 'labels.csv, row 2: id "z" is not in nodes.csv'),
        ({"splits": "id,s\na,train\nb,tset\n"}, 'row 3: s "tset" is not train, val, test or empty'),
    ],
    ids=range(8),
)
def test_a_bad_table_is_refused_and_the_old_graph_stays(desk, tables, message):
    before = desk.graph(NODES).graph
    with pytest.raises(InputError, match=message):
        desk.graph(**{"nodes": NODES} | tables)
    before.verify()
