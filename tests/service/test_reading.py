import json
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from service.client import Edge, Node
from service.messages import MAX_ITEMS
from tests.service.running import offline_scores

IDS = [f"n{row}" for row in range(200)]


@pytest.fixture(scope="module")
def expected(served):
    return dict(zip(IDS, offline_scores(served.model, served.graph, IDS), strict=True))


def scores_of(reply):
    return [entry.score for entry in reply.scores]


@settings(max_examples=25)
@given(ids=st.lists(st.sampled_from(IDS) | st.text("xyz/é\n", max_size=3), max_size=12))
def test_any_ids_get_their_offline_scores_in_order(served, expected, ids):
    reply = served.client.score(ids)
    assert [entry.node_id for entry in reply.scores] == ids
    assert scores_of(reply) == pytest.approx([expected.get(node) for node in ids], abs=1e-5)


def test_a_reply_has_the_documented_fields(served, expected):
    assert served.http.post("/score", json={"node_ids": ["n1", "nobody"]}).json() == {
        "model_version": "1",
        "graph_id": served.graph.id,
        "scores": [
            {
                "node_id": "n1",
                "score": pytest.approx(expected["n1"]),
                "flagged": expected["n1"] >= served.model.threshold,
            },
            {
                "node_id": "nobody",
                "score": None,
                "flagged": None,
                "error": "The published graph has no node with this id.",
            },
        ],
    }


def test_a_number_and_its_text_are_one_node_and_blanks_are_trimmed_as_at_import(served):
    served.client.nodes([Node(7, {"f0": 2.0})])
    number, text, padded, other = scores_of(served.client.score([7, "7", " 7 ", "07"]))
    assert 0 < number == text == padded < 1
    assert other is None


def test_the_largest_request_is_scored_whole(served, expected):
    ids = [IDS[place % 200] if place % 2 else f"x{place}" for place in range(MAX_ITEMS)]
    assert scores_of(served.client.score(ids)) == pytest.approx(
        [expected.get(node) for node in ids], abs=1e-5
    )


def test_explaining_adds_reasons_and_leaves_the_score(served, expected):
    unknown, known = served.client.score(["nobody", "n3"], explain=True).scores
    assert unknown.reasons is None
    assert known.score == pytest.approx(expected["n3"], abs=1e-5)
    features = {reason.name for reason in known.reasons if reason.kind == "feature"}
    assert features & {"f0", "f1", "f2"}
    assert served.client.score(["nobody"], explain=True).scores[0].error


def test_a_hub_keeps_its_score_alone_and_in_any_batch(served):
    served.client.edges([Edge("hub", f"spoke{number}", "a") for number in range(2000)])
    (alone,) = scores_of(served.client.score(["hub"]))
    batched = [scores_of(served.client.score([*IDS[:size], "hub"]))[-1] for size in range(0, 200, 10)]
    assert batched == pytest.approx([alone] * 20, abs=1e-5)


def test_clients_that_hang_up_disturb_nobody(served, expected):
    def ask(row):
        body = json.dumps({"node_ids": [IDS[row - 1]]}).encode()
        request = b"POST /score HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n%s" % (
            len(body),
            body,
        )
        with socket.create_connection(("127.0.0.1", served.port)) as quitter:
            quitter.sendall(request if row % 2 else request[:-5])
        (entry,) = served.client.score([IDS[row]]).scores
        return entry.node_id, entry.score

    with ThreadPoolExecutor(8) as pool:
        assert dict(pool.map(ask, range(200))) == pytest.approx(expected, abs=1e-5)
    assert "Traceback" not in served.log.read_text()
