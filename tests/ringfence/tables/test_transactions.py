import pytest

from ringfence.errors import InputError
from ringfence.graph.keys import NO_LINK, link_key
from ringfence.graph.schema import DAY, HOUR

HEADER = "id,time,card,amount,label\n"
ROWS = HEADER + "a,1,4111,5,0\nb,2,4111,,1\n"


def test_link_values_stay_text_and_are_stored_only_as_hashes(desk):
    cards = ["007", "7", "NA", "41111111111111111111", "41111111111111111112", ""]
    graph = desk.transactions(
        "id,time,card\n" + "".join(f"{n},1,{card}\n" for n, card in enumerate(cards))
    ).graph
    keys = graph.array("link_keys")[graph.array("links")[:, 0]]
    assert keys.tolist() == [*(link_key("card", card) for card in cards[:-1]), NO_LINK]
    assert not any(b"4111111" in file.read_bytes() for file in graph.path.iterdir())


def test_an_error_never_shows_a_link_value(desk):
    for card in ("4111" * 200, "4111,extra"):
        with pytest.raises(InputError, match="row 2") as caught:
            desk.transactions(f"id,time,card\n1,1,{card}\n")
        assert "4111" not in str(caught.value)


def test_exact_repeats_collapse(desk):
    imported = desk.transactions(ROWS + "b,2,4111,,1\na,1,4111,5.0,0\n")
    assert imported.graph.ids.to_pylist() == ["a", "b"]
    assert "2 repeated rows dropped" in imported.summary


@pytest.mark.parametrize("row", ["a,9,4111,5,0", "a,1,4112,5,0", "a,1,4111,,0", "a,1,4111,5,1"])
def test_the_same_id_with_another_body_is_refused(desk, row):
    with pytest.raises(InputError, match='row 4: id "a"'):
        desk.transactions(ROWS + row)


@pytest.mark.parametrize(
    ("rows", "delay", "unlabelled", "legitimate"),
    [
        (ROWS, "7d", None, True),
        (ROWS, None, None, False),
        (ROWS, "7d", "unknown", False),
        (ROWS + "c,3,4111,1,\n", "7d", None, False),
        (ROWS + "c,3,4111,1,\n", "7d", "legitimate", True),
    ],
    ids=range(5),
)
def test_unlabelled_is_legitimate_by_default_only_with_all_labels_and_a_delay(
    desk, rows, delay, unlabelled, legitimate
):
    schema = desk.transactions(rows, delay=delay, unlabelled=unlabelled).graph.schema
    assert schema.unlabelled_legitimate is legitimate


def test_a_bare_delay_is_in_the_unit_of_the_times(desk):
    assert desk.transactions(ROWS, delay="7").graph.schema.label_delay == 7 * DAY
    assert desk.transactions(ROWS, delay="7", time_unit="h").graph.schema.label_delay == 7 * HOUR
    with pytest.raises(InputError, match="needs a number and a unit"):
        desk.transactions(HEADER + "a,2024-01-01,4111,5,0\n", delay="7")


def test_a_delay_that_may_mean_months_is_not_taken_for_minutes(desk):
    with pytest.raises(InputError, match="months or minutes"):
        desk.transactions(ROWS, delay="2M")


def test_a_chargebacks_file_gives_labels_and_their_times(desk):
    graph = desk.transactions("id,time,card\na,1,c\nb,2,c\n", labels="id,fraud,time\nb,1,30\n").graph
    assert (graph.labels.tolist(), graph.label_times[1]) == ([-1, 1], 30 * DAY)


def test_a_date_counts_the_days_before_its_transaction(desk):
    graph = desk.transactions("id,time,card,opened\na,2024-01-31 12:00,c,2024-01-01\n").graph
    assert graph.values.tolist() == [[30.5]]


def test_amounts_are_named_or_evident(desk):
    rows = "id,time,card,age,TotalPrice\na,1,c,30,5\n"
    assert desk.transactions(rows).graph.schema.amounts == ("TotalPrice",)
    assert desk.transactions(rows, amount=["age"]).graph.schema.amounts == ("age",)
    with pytest.raises(InputError, match="for --amount"):
        desk.transactions(rows, amount=["card"])
