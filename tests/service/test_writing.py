from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from itertools import count

import pytest

from ringfence.graph.schema import DAY, SECOND
from service.client import Edge, Label, Node, ServiceError
from tests.graphs import START, transactions_graph
from tests.service.running import Deployment, quick_model

MINUTES = count()


@pytest.fixture(scope="module")
def payments(tmp_path_factory):
    with Deployment(tmp_path_factory.mktemp("payments")) as deployment:
        yield deployment.launch(transactions_graph())


def payment(name, **cells):
    time = datetime.fromtimestamp((START + 61 * DAY) / SECOND + 60 * next(MINUTES), UTC)
    return {"id": name, "time": time, "card": "0", "shop": "never seen", "amount": 2.5, "risk": 1.0, **cells}


def score_of(deployment, node):
    return deployment.client.score([node]).scores[0].score


def test_a_write_is_seen_by_the_next_score(served):
    assert served.client.nodes([Node("new", {"f0": -2, "f1": -2, "f2": -2})]).written == 1
    low = score_of(served, "new")
    served.client.nodes([Node("new", {"f0": 3, "f1": 3, "f2": 3})])
    assert score_of(served, "new") > low
    served.client.edges([Edge("new", "newer", "a")])
    assert score_of(served, "newer") is not None


def test_a_request_with_one_bad_row_writes_nothing(served):
    with pytest.raises(ServiceError, match=r"Row 2.*f9") as refusal:
        served.client.nodes([Node("good", {"f0": 1}), Node("bad", {"f9": 1})])
    assert refusal.value.status == 422
    assert score_of(served, "good") is None


def test_a_label_can_be_given_and_withdrawn_but_not_made_up(served):
    assert served.client.labels([Label("labelled", 1), Label("withdrawn", None)]).written == 2
    with pytest.raises(ServiceError, match="perhaps"):
        served.client.labels([Label("labelled", "perhaps")])


@pytest.mark.parametrize("node", ["a/b", "/c/", "..", "50%2F", "é?#", "two\nlines"])
def test_any_id_is_erased_and_stays_erased(served, node):
    served.client.nodes([Node(node), Node(node + "x")])
    assert score_of(served, node) is not None
    served.client.erase(node)
    served.client.nodes([Node(node)])
    assert score_of(served, node) is None
    assert score_of(served, node + "x") is not None


@pytest.mark.parametrize(("path", "status"), [("%FF", 422), ("%20", 422), ("x" * 513, 422), ("", 404)])
def test_what_is_no_id_erases_nothing(served, path, status):
    assert served.http.delete(f"/nodes/{path}").status_code == status


def test_a_rehearsal_gives_the_score_and_stores_nothing(payments):
    row = payment("rehearsed")
    rehearsal = payments.client.transactions([row], write=False)
    assert score_of(payments, "rehearsed") is None
    assert payments.client.transactions([row]) == rehearsal
    assert score_of(payments, "rehearsed") == pytest.approx(rehearsal.scores[0].score, abs=1e-5)


def test_bad_requests_never_fail_the_good_ones_that_share_their_commit(payments):
    taken = payment("taken")
    payments.client.transactions([taken])
    rows = [
        row
        for n in range(20)
        for row in (payment(f"good{n}"), taken | {"amount": 9}, payment("x", amount="lots"))
    ]

    def send(row):
        try:
            return payments.client.transactions([row]).scores[0].node_id
        except ServiceError as error:
            return error.status

    with ThreadPoolExecutor(12) as pool:
        assert list(pool.map(send, rows)) == [each for n in range(20) for each in (f"good{n}", 409, 422)]
    assert all(entry.score for entry in payments.client.score([f"good{n}" for n in range(20)]).scores)


def test_an_erased_transaction_gets_no_score(payments):
    payments.client.erase("erased")
    (entry,) = payments.client.transactions([payment("erased")]).scores
    assert entry.score is None
    assert "erased" in entry.error


def test_a_retry_gets_the_first_decision_even_from_a_newer_model(payments):
    row = payment("retried")
    first = payments.client.transactions([row])
    version = payments.registry.promote(payments.registry.register(quick_model(payments.graph, seed=1)))
    payments.await_version(version)
    (retry,) = payments.client.transactions([row]).scores
    assert (retry.score, retry.flagged) == (first.scores[0].score, first.scores[0].flagged)
    assert retry.model_version == first.model_version != str(version)
