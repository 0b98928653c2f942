import http.client
import json
import socket
from concurrent.futures import ThreadPoolExecutor, as_completed

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from service.bodies import MAX_HELD_BYTES
from service.messages import MAX_BODY_BYTES, MAX_BODY_VALUES, MAX_HEAD_BYTES, MAX_ITEMS

JSON = {"Content-Type": "application/json"}
BAD = {
    "empty": ("/score", b"", 400, "truncated"),
    "cut short": ("/score", b'{"node_ids": ["a"', 400, "truncated"),
    "no ids": ("/score", b"{}", 422, "node_ids"),
    "misspelt": ("/transactions", b'{"transactions": [], "wirte": false}', 422, "wirte"),
    "null id": ("/score", b'{"node_ids": ["a", null]}', 422, "node_ids[1]"),
    "float id": ("/score", b'{"node_ids": [1.5]}', 422, "node_ids[0]"),
    "long id": ("/score", b'{"node_ids": ["%s"]}' % (b"a" * 513), 422, "512"),
    "long number": ("/score", b'{"node_ids": [%s]}' % (b"9" * 5000), 422, "out of range"),
    "many ids": ("/score", json.dumps({"node_ids": [1] * (MAX_ITEMS + 1)}), 422, "10000"),
    "many values": ("/nodes", b'{"nodes": [%s]}' % (b"{}," * MAX_BODY_VALUES), 413, "1,000,000"),
    "nested": ("/transactions", b'{"transactions": [{"a": ' + b"[" * 100_000, 422, "got `array`"),
    "not UTF-8": ("/score", b'{"node_ids": ["\xff"]}', 400, "UTF-8"),
    "surrogate": ("/score", rb'{"node_ids": ["\ud800", "and more"]}', 400, "surrogate"),
    "NaN": ("/nodes", b'{"nodes": [{"id": "a", "features": {"f0": NaN}}]}', 400, "NaN"),
    "infinite": ("/nodes", b'{"nodes": [{"id": "a", "features": {"f0": 1e999}}]}', 422, "out of range"),
    "long name": ("/score", b'{"%s": 1}' % (b"a" * 100_000), 422, "unknown field"),
    "wrong kind": ("/transactions", b'{"transactions": [{}]}', 422, "POST /nodes"),
}


@pytest.mark.parametrize(("path", "body", "status", "cause"), BAD.values(), ids=BAD)
def test_a_bad_body_is_refused_with_its_cause(served, path, body, status, cause):
    response = served.http.post(path, content=body, headers=JSON)
    assert response.status_code == status
    assert cause in response.json()["detail"]
    assert len(response.content) < 2000


def test_an_oversized_body_is_refused_before_it_is_sent(served):
    connection = http.client.HTTPConnection("127.0.0.1", served.port, timeout=10)
    connection.request("POST", "/score", headers={"Content-Length": str(MAX_BODY_BYTES + 1)})
    assert connection.getresponse().status == 413
    connection.close()


def test_an_oversized_body_of_no_stated_length_is_refused(served):
    chunks = (b" " * 2**20 for _ in range(MAX_BODY_BYTES // 2**20 + 1))
    assert served.http.post("/score", content=chunks).status_code == 413


@pytest.mark.parametrize("start", [b"GET /", b"GET /healthz HTTP/1.1\r\nName: "], ids=["path", "header"])
def test_a_head_with_no_end_is_refused(served, start):
    with socket.create_connection(("127.0.0.1", served.port), timeout=60) as connection:
        connection.sendall(start.ljust(MAX_HEAD_BYTES + 1, b"a"))
        assert connection.makefile("rb").read().startswith(b"HTTP/1.1 400")


def test_large_bodies_cannot_pile_up_behind_a_stalled_store(served):
    body, fitting = b'{"node_ids": ["n0"]}'.ljust(MAX_BODY_BYTES), MAX_HELD_BYTES // MAX_BODY_BYTES
    with ThreadPoolExecutor(fitting + 2) as pool:
        served.redis.pause()
        try:
            sent = [pool.submit(served.http.post, "/score", content=body) for _ in range(fitting + 2)]
            assert "Too many large requests" in next(as_completed(sent)).result().text
        finally:
            served.redis.resume()
    assert served.http.post("/score", content=body).is_success


scalars = st.none() | st.booleans() | st.integers() | st.floats() | st.text("ab0-:. é\0", max_size=8)
BODIES = {
    "nodes": {"id": st.just("fuzzed"), "features": st.dictionaries(st.sampled_from(["f0", "f9"]), scalars)},
    "edges": {"src": st.just("fuzzed"), "dst": scalars, "relation": st.just("a") | scalars},
    "labels": {"id": st.just("fuzzed") | scalars, "label": scalars},
}


@pytest.mark.parametrize("name", BODIES)
@settings(max_examples=60)
@given(data=st.data())
def test_no_row_gives_a_server_error(served, name, data):
    row = data.draw(st.fixed_dictionaries(BODIES[name], optional={"time": scalars}))
    response = served.http.post(f"/{name}", content=json.dumps({name: [row]}), headers=JSON)
    assert response.status_code in (200, 400, 422)
    (entry,) = served.client.score(["fuzzed"]).scores
    assert entry.error or 0 <= entry.score <= 1
