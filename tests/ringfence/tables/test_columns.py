from datetime import date

import numpy as np
import polars as pl
import pytest
from numpy import nan
from numpy.testing import assert_array_equal

from ringfence.errors import InputError
from ringfence.graph.keys import category_code
from ringfence.graph.schema import DAY, HOUR, SECOND
from ringfence.tables.rows import RowReader

NOON = 1_706_702_400 * SECOND  # 2024-01-31T12:00:00Z
JANUARY_31 = NOON // DAY


@pytest.mark.parametrize(
    ("cells", "kind", "values"),
    [
        (["1", "", "NA", "n/a", "NaN", "1e2"], "number", [1, nan, nan, nan, nan, 100]),
        (["1,234.5", "$12", "(5.75)", "5.75-", "−2"], "number", [1234.5, 12, -5.75, -5.75, -2]),
        (["1.234", "12,5", "1\u00a0234,5 €"], "number", [1234, 12.5, 1234.5]),
        (["TRUE", "no", "", "1"], "boolean", [1, 0, nan, 1]),
        (
            ["2024-01-31", "31 Jan 2024", "2024/01/31 12:00"],
            "date",
            [JANUARY_31, JANUARY_31, JANUARY_31 + 0.5],
        ),
        (["[none]", "web"], "category", [category_code("[none]"), category_code("web")]),
        (["US", "NA", ""], "category", [category_code("US"), category_code("NA"), nan]),
        (["Espan\u0303a", "España"], "category", [category_code("España")] * 2),
    ],
)
def test_a_column_gets_its_kind_and_values(desk, cells, kind, values):
    graph = desk.column(*cells).graph
    assert graph.schema.columns[0].kind == kind
    assert_array_equal(graph.values[:, 0], np.float32(values))


def test_parquet_types_are_kinds(desk):
    frame = pl.DataFrame({"id": [1], "a": [True], "b": [date(2024, 1, 31)], "c": [2], "d": [[1.0]]})
    frame.write_parquet(desk.folder / "nodes.parquet")
    imported = desk.graph(desk.folder / "nodes.parquet")
    assert [column.kind for column in imported.graph.schema.columns] == ["boolean", "date", "number"]
    assert imported.graph.values.tolist() == [[1, JANUARY_31, 2]]
    assert "ignored (not plain values)" in imported.summary


@pytest.mark.parametrize("cell", ["oops", "#DIV/0!", "1_0", "inf", "1e39", "3.5 kg"])
def test_a_stray_cell_among_numbers_is_an_error_with_its_row(desk, cell):
    with pytest.raises(InputError, match=r"nodes\.csv, row 4: x .* \(1 more row like it\)"):
        desk.column("1", "2", cell, cell)
    assert not desk.out.exists()


def test_an_ambiguous_decimal_mark_names_the_column_and_the_flag(desk):
    with pytest.raises(InputError, match=r'column "x".*--decimal point or --decimal comma'):
        desk.column("1,234", "7")
    assert desk.column("1,234", decimal="point").graph.values[0, 0] == 1234
    assert desk.column("1,250", decimal="comma").graph.values[0, 0] == 1.25


def test_each_file_has_its_own_decimal_mark(desk):
    graph = desk.transfers("src;dst;time;amount\na;b;1;2,5\n", accounts="id,balance\na,1.250\n").graph
    assert (graph.array("entry_amounts")[0, 0], graph.values[0, 0]) == (2.5, 1.25)


def test_an_ambiguous_date_names_the_column_and_the_flag(desk):
    with pytest.raises(InputError, match=r'column "x".*--date-order day-first or --date-order month-first'):
        desk.column("01/02/2024")
    assert desk.column("01/02/2024", date_order="day-first").graph.values[0, 0] == JANUARY_31 + 1
    assert desk.column("02/01/2024", "01/31/2024").graph.values[0, 0] == JANUARY_31 + 1


def test_flags_and_names_make_numbers_categories(desk):
    graph = desk.graph(
        "id,mcc,shop_id,note\na,5411,1,x\nb,742,1,y\nc,742,2,z\n", categorical=["mcc"], ignore=["note"]
    ).graph
    assert [(column.name, column.categories) for column in graph.schema.columns] == [
        ("mcc", ("742", "5411")),
        ("shop_id", ("1", "2")),
    ]


@pytest.mark.parametrize("flag", ["ignore", "categorical"])
def test_a_mistyped_column_is_refused(desk, flag):
    with pytest.raises(InputError, match=f'no column "y" for --{flag}'):
        desk.column("1", **{flag: ["y"]})


def test_free_text_is_left_out(desk):
    assert "nearly every value differs" in desk.column(*(f"name {n}" for n in range(200))).summary


def test_two_spellings_of_a_category_get_a_warning(desk):
    assert '"FRANCE", "France"' in desk.column("France", "FRANCE").warnings[0]


@pytest.mark.parametrize(
    ("cell", "options", "time"),
    [
        ("2024-01-31 12:00:00", {}, NOON),
        ("2024-01-31T17:30:00.000001+05:30", {}, NOON + 1),
        ("2024-01-31T07:00-0500", {}, NOON),
        ("2024-01-31T12:00:00.000001999Z", {}, NOON + 1),
        ("2024-01-31 12:00:00 UTC", {}, NOON),
        ("1/31/2024 1:00 PM", {}, NOON + HOUR),
        ("31.01.2024 12:00:00", {}, NOON),
        ("20240131", {}, NOON - 12 * HOUR),
        ("1706702400.5", {}, NOON + SECOND // 2),
        ("1706702400000", {}, NOON),
        ("1706702400000001", {}, NOON + 1),
        ("1706702400000001999", {}, NOON + 1),
        ("149", {}, 149 * DAY),
        ("149", {"time_unit": "h"}, 149 * HOUR),
        ("45322.5", {"time_unit": "excel"}, NOON),
    ],
)
def test_a_time_is_a_date_or_a_plain_number(desk, cell, options, time):
    graph = desk.transactions(f"id,time,card\n1,{cell},c\n", **options).graph
    (live,) = RowReader(graph.schema).transactions([{"id": 1, "time": cell}])
    assert graph.times[0] == live.time == time


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        ("", "row 2: time is empty"),
        ("2024-02-30", "is not a date"),
        ("2999-01-01", "more than a day in the future"),
        ("1e99", "out of range"),
        ("45322.5", "--time-unit excel"),
    ],
)
def test_a_bad_time_is_refused(desk, cell, message):
    with pytest.raises(InputError, match=message):
        desk.transactions(f"id,time,card\n1,{cell},c\n")
