import gzip
from decimal import Decimal
from uuid import NAMESPACE_OID, uuid5

import polars as pl
import pyarrow as pa
import pytest
from pyarrow.parquet import write_table

from ringfence.errors import InputError
from ringfence.tables import files
from ringfence.tables.files import read_table

PLAIN = "id,city\n007,Málaga\n7,\n"
ROWS = [{"id": "007", "city": "Málaga"}, {"id": "7", "city": None}]
LINES = '{"id": "007", "city": "Málaga"}\n{"id": 7}\n'


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("plain.csv", PLAIN),
        ("windows.CSV", "\ufeff" + PLAIN.replace("\n", "\r\n")),
        ("mac.csv", PLAIN.replace("\n", "\r")),
        ("semicolons.csv", PLAIN.replace(",", ";")),
        ("tabs.tsv", PLAIN.replace(",", "\t")),
        ("spaced [1].csv", PLAIN.replace(",", " , ")),
        ("quoted.csv", '"id","city"\n"007","Málaga"\n"7",""'),
        ("typed.csv", 'id, "city"\n "007", "Málaga" \n7, ""\n'),
        ("gaps.csv", "id,city\n\n007,Málaga\n   \n7,\n,\n\n"),
        ("title.csv", "\ufeffMy report,\n,\n\n# Exported: today\n" + PLAIN),
        ("excel.csv", "sep=;\r\n" + PLAIN.replace(",", ";")),
        ("packed.csv.gz", gzip.compress(PLAIN.encode())),
        ("lines.jsonl", "\ufeff" + LINES + "\n"),
        ("lines.ndjson.gz", gzip.compress(LINES.encode())),
    ],
    ids=lambda value: value if isinstance(value, str) and "\n" not in value and "\r" not in value else "",
)
def test_every_way_of_saving_a_table_reads_alike(desk, name, content):
    assert read_table(desk.file(name, content)).frame.to_dicts() == ROWS


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_is_asked_for_and_then_read(desk, encoding):
    path = desk.file("a.csv", PLAIN.encode(encoding))
    with pytest.raises(InputError, match="--encoding"):
        read_table(path)
    assert read_table(path, encoding).frame.to_dicts() == ROWS


def test_a_quote_after_a_blank_opens_a_cell_and_any_other_is_text(desk):
    cells = {
        ' "say ""no"""': 'say "no"',
        ' 5" nail': '5" nail',
        ' "a" or "b"': '"a" or "b"',
        '"""x"""': '"x"',
    }
    table = read_table(desk.file("a.csv", "id,x\n" + "".join(f"1,{cell}\n" for cell in cells)))
    assert table["x"].to_list() == list(cells.values())


def test_parquet_decimals_and_dictionaries_become_their_text(tmp_path):
    frame = pl.DataFrame(
        {"a": [Decimal("12345678901234567890")], "b": pl.Series(["x"], dtype=pl.Categorical)}
    )
    frame.write_parquet(tmp_path / "a.parquet")
    assert read_table(tmp_path / "a.parquet").frame.rows() == [("12345678901234567890", "x")]


@pytest.mark.parametrize("arrow_schema", [True, False])
def test_parquet_uuids_give_the_graph_of_their_text(desk, arrow_schema):
    *ids, card = (uuid5(NAMESPACE_OID, name) for name in "abcd")
    text = desk.transactions(f"id,time,card\n{ids[0]},1,{card}\n{ids[1]},2,\n{ids[2]},3,{card}\n").graph
    table = pa.table(
        {
            "id": pa.array([each.bytes for each in ids], pa.uuid()),
            "time": [1, 2, 3],
            "card": pa.array([card.bytes, None, card.bytes], pa.uuid()),
        }
    )
    write_table(table, desk.folder / "a.parquet", store_schema=arrow_schema)
    assert desk.transactions(desk.folder / "a.parquet").graph.id == text.id


@pytest.mark.parametrize("name", ["*", "^c.*$"])
@pytest.mark.parametrize("cells", [[1.5, 2], ["x", "y"], pa.array([b"a" * 16, b"b" * 16], pa.uuid())])
def test_a_column_named_like_a_pattern_is_a_column_like_any_other(desk, name, cells):
    def shape(column):
        write_table(
            pa.table({"id": [1, 2], "time": [1, 2], "card": [7, 7], column: cells}), desk.folder / "a.parquet"
        )
        return desk.transactions(desk.folder / "a.parquet").graph.values.shape

    assert shape(name) == shape("plain") == (2, 1)


@pytest.mark.parametrize("name", ["*", "^c.*$"])
def test_a_csv_column_named_like_a_pattern_has_its_own_values(desk, name):
    graph = desk.transactions(f'id,time,card,{name}\n1,1,7,3\n2,2,7, "4"\n').graph
    assert (graph.schema.columns[0].name, graph.values.tolist()) == (name, [[3], [4]])


def test_a_parquet_time_with_an_offset_is_its_instant_and_a_duration_is_no_time(desk):
    def imported(kind):
        table = pa.table({"id": [1], "time": pa.array([7], kind), "card": ["c"]})
        write_table(table, desk.folder / "a.parquet")
        return desk.transactions(desk.folder / "a.parquet")

    assert imported(pa.timestamp("us", "+05:30")).graph.times.tolist() == [7]
    with pytest.raises(InputError, match='"time" holds Duration'):
        imported(pa.duration("us"))


def test_a_folder_is_one_table_whose_errors_name_the_file(desk):
    desk.file("parts/1.csv", "id,x\na,1\nb,2\n")
    desk.file("parts/_SUCCESS", "")
    desk.file("parts/.1.csv", "junk")
    pl.DataFrame({"x": [3], "id": ["c"]}).write_parquet(desk.folder / "parts/2.parquet")
    assert desk.graph(desk.folder / "parts").graph.values.tolist() == [[1], [2], [3]]
    desk.file("parts/3.csv", "Title\nid,x\n  \nd,oops\n")
    with pytest.raises(InputError, match=r'3\.csv, row 4: x "oops" is not a number'):
        desk.graph(desk.folder / "parts")
    desk.file("parts/3.csv", "id,y\nd,4\n")
    with pytest.raises(InputError, match='differ in columns "x", "y"'):
        desk.graph(desk.folder / "parts")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "", "is empty"),
        ("a.csv", "id,x\n", "has no rows"),
        ("a.csv", "id,x,x\n1,2,3\n", 'repeats "x"'),
        ("a.csv", "id,x\n1,2\n3\n", "row 3: 1 cell"),
        ("a.csv", "My report\n\nid,x\n \n1,2,3\n", "row 5: 3 cells, not 2. Row 3 must name the columns"),
        ("a.csv", 'id,x\n1, "a, b"\n', "row 2: 3 cells.*with no blank before"),
        ("a.csv.gz", gzip.compress(PLAIN.encode())[:-12], "cannot be read"),
        ("a.parquet", "not parquet", "cannot be read"),
        ("a.jsonl", '{"id": 1}\n{"id": \n', "row 2: each line must be one JSON object"),
        ("a.json", '[{"id": 1}]', "this is an array"),
        ("a.xlsx", "", r"ends in \.csv"),
    ],
    ids=range(11),
)
def test_a_broken_file_is_refused_with_its_cause(desk, name, content, message):
    with pytest.raises(InputError, match=message):
        read_table(desk.file(name, content))


def test_too_many_columns_are_refused(desk):
    names = ",".join(f"c{place}" for place in range(files.MAX_COLUMNS + 1))
    with pytest.raises(InputError, match="the limit is 10,000"):
        read_table(desk.file("a.csv", f"{names}\n{names}\n"))


@pytest.mark.parametrize(
    ("content", "warning"),
    [('id,x\n1,"a\n2,b\n3,c\n', "row 2: the last cell runs over"), ("id,x\n1,2\nTotal,2\n", "row of totals")],
)
def test_a_valid_but_suspect_file_gets_a_warning(desk, content, warning):
    assert warning in desk.graph(content).warnings[0]
