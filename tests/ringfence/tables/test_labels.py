import pytest

from ringfence.errors import InputError
from ringfence.graph.schema import ALWAYS, DAY


def nodes(*labels):
    return "id,label\n" + "".join(f"{place},{label}\n" for place, label in enumerate(labels))


@pytest.mark.parametrize(
    ("cells", "options", "labels"),
    [
        (["1.0", "0", "", "NaN"], {}, [1, 0, -1, -1]),
        (["True", "false"], {}, [1, 0]),
        (["Fraud", "legit", "unknown"], {}, [1, 0, -1]),
        (["1", "0", "-1"], {}, [1, 0, -1]),
        (["1", "2", "3"], {"fraud": ["1"], "unknown": ["3"]}, [1, 0, -1]),
        (["0", "1"], {"fraud": ["0"]}, [1, 0]),
        (["ok", "stolen", "fake"], {"legitimate": ["ok"]}, [0, 1, 1]),
        (["1", ""], {"unlabelled": "legitimate"}, [1, 0]),
    ],
)
def test_label_values_mean_fraud_legitimate_or_unknown(desk, cells, options, labels):
    graph = desk.graph(nodes(*cells), **options).graph
    assert (graph.schema.classes, graph.labels.tolist()) == (("0", "1"), labels)


def test_several_values_are_classes_in_numeric_order(desk):
    graph = desk.graph(nodes(10, 2, 0, "")).graph
    assert (graph.schema.classes, graph.labels.tolist()) == (("0", "2", "10"), [2, 1, 0, -1])
    assert desk.graph(nodes("normal", "dos", "scan"), multiclass=True).graph.labels.tolist() == [2, 0, 1]


@pytest.mark.parametrize(
    ("cells", "options", "message"),
    [
        (["1", "2"], {}, "Say what they mean with --fraud"),
        (["1", "-1"], {}, "Say what they mean with --fraud"),
        (["fraud", "legit", "pending"], {}, "Say what they mean with --fraud"),
        (["a", "b", "c"], {"fraud": ["a"], "legitimate": ["b"]}, 'the labels "c"'),
        (["a", "b"], {"fraud": ["A!"]}, "has no label"),
        (["a", "b"], {"fraud": ["a"], "unknown": ["a"]}, "two of --fraud"),
        (range(101), {}, "101 distinct labels"),
    ],
)
def test_doubtful_labels_are_never_guessed(desk, cells, options, message):
    with pytest.raises(InputError, match=message):
        desk.graph(nodes(*cells), **options)


@pytest.mark.parametrize("header", ["nodeid,isFraud", "address,label", "wallet,Class"])
def test_a_labels_file_needs_no_flags(desk, header):
    assert desk.graph("id\na\nb\n", labels=f"{header}\nb,1\n").graph.labels.tolist() == [-1, 1]


def test_flags_settle_the_columns_of_a_labels_file(desk):
    labels = "who,by,bad\nb,a,1\n"
    with pytest.raises(InputError, match="name it with --label-id"):
        desk.graph("id\na\nb\n", labels=labels, label="bad")
    graph = desk.graph("id\na\nb\n", labels=labels, label="bad", label_id="who").graph
    assert graph.labels.tolist() == [-1, 1]


def test_a_label_time_with_no_labels_file_is_refused_and_not_taken_for_a_feature(desk):
    with pytest.raises(InputError, match="--label-time names a column of a --labels file"):
        desk.transactions("id,time,card,label,reported\na,1,c,1,9\n", label_time="reported")


def test_the_latest_of_two_labels_wins_and_a_tie_is_refused(desk):
    graph = desk.graph("id\na\nb\n", labels="id,label,reported_at\na,1,9\na,0,3\n").graph
    assert (graph.labels.tolist(), graph.label_times.tolist()) == ([1, -1], [9 * DAY, ALWAYS])
    with pytest.raises(InputError, match='row 3: id "a" has another label'):
        desk.graph("id\na\n", labels="id,label\na,1\na,0\n")


def test_columns_that_give_the_label_away_are_named_with_their_auroc(desk):
    rows = [
        f"{n},{n},{int(n < 20)},{'ab'[n < 20]},{'5' * (n < 20)},{n % 7},c{n // 2},{int(n < 20)}"
        for n in range(90)
    ]
    warnings = desk.graph("id,row,copy,status,refund,noise,rare,label\n" + "\n".join(rows)).warnings
    assert [warning.split('"')[1] for warning in warnings] == ["row", "copy", "status", "refund"]
    assert all("AUROC 1.000" in warning for warning in warnings)
