"""Requests drawn from the service's own OpenAPI schema, on each kind of graph."""

from urllib.parse import quote

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis_jsonschema import from_schema
from jsonschema import Draft202012Validator

from tests.fits import KINDS
from tests.service.running import Deployment

ROUTES = ["/score", "/transactions", "/nodes", "/edges", "/labels"]
REFUSED = {"graph": ["/transactions"], "transfers": ["/edges"], "transactions": ["/nodes", "/edges"]}
EXAMPLES = 40
IDS = st.sampled_from(["n0", "n1", "n2", "new", 7])
TIMES = st.sampled_from(["2024-11-01", "0001-01-01", "2024-11-01T23:59:60+14:00", 0, -1e10, 1.73e9])
NUMBERS = st.floats(-1e30, 1e30) | st.sampled_from([None, 1e30, -1e30, 1e-320, 2**63])
# What a row of each kind of graph can hold. The schema allows any names, and few of those get past the door.
CELLS = {
    "graph": {"f0": NUMBERS, "f1": NUMBERS},
    "transfers": {"src": IDS, "dst": IDS, "time": TIMES, "amount": NUMBERS},
    "transactions": {"id": st.integers(), "time": TIMES, "card": st.just("0"), "amount": NUMBERS},
}
FEATURES = {"graph": CELLS["graph"], "transfers": {"age": NUMBERS}, "transactions": {}}
FIELDS = {
    **dict.fromkeys(["id", "src", "dst", "node_ids"], IDS),
    "time": TIMES,
    "relation": st.just("a"),
    "label": st.sampled_from([0, 1, None]),
}


@pytest.fixture(scope="module")
def started(tmp_path_factory):
    with Deployment(tmp_path_factory.mktemp("fuzzing")) as deployment:
        deployment.schema = deployment.http.get("/openapi.json").json()
        yield deployment


@pytest.fixture(scope="module", params=KINDS)
def service(started, request):
    started.launch(KINDS[request.param]()).await_version(started.version)
    yield started
    assert "Traceback" not in started.log.read_text()


def call(service, method, route, path=None, body=None):
    """The status must be a stated one, which 500 is not, and the body must fit that status's schema."""
    response = service.http.request(method, path or route, json=body)
    stated = service.schema["paths"][route][method]["responses"]
    assert str(response.status_code) in stated.keys() - {"503"}, response.text
    schema = stated[str(response.status_code)]["content"]["application/json"]["schema"]
    Draft202012Validator(schema | {"components": service.schema["components"]}).validate(response.json())
    for entry in response.json().get("scores", ()):
        assert "error" in entry or 0 <= entry["score"] <= 1
    return response


def bodies(service, route):
    """Whatever the schema allows, with most fields then set to something that the graph knows."""
    kind, described = service.graph.schema.kind, service.schema["paths"][route]["post"]["requestBody"]
    schema = described["content"]["application/json"]["schema"] | {"components": service.schema["components"]}
    scalars = from_schema({"type": ["string", "number", "boolean", "null"]})

    def row(cells):
        return st.fixed_dictionaries({name: mostly(each, scalars) for name, each in cells.items()})

    known = FIELDS | {"features": row(FEATURES[kind]), "transactions": row(CELLS[kind])}

    def steered(value, name=None):
        if isinstance(value, list):
            return st.tuples(*(steered(item, name) for item in value[:3])).map(list)
        if name in known:
            return mostly(known[name], st.just(value))
        if isinstance(value, dict):
            return st.fixed_dictionaries({field: steered(each, field) for field, each in value.items()})
        return st.just(value)

    return from_schema(schema).flatmap(lambda body: mostly(steered(body), st.just(body)))


def mostly(usual, rare):
    return st.integers(0, 5).flatmap(lambda die: rare if die == 5 else usual)


@pytest.mark.parametrize("route", ROUTES)
def test_every_reply_is_one_that_the_schema_states(service, route):
    @settings(max_examples=EXAMPLES)
    @given(bodies(service, route))
    def fuzz(body):
        replies.append(call(service, "post", route, body=body).json())

    replies = []
    fuzz()
    taken = any(reply.get(field) for reply in replies for field in ("written", "overruled", "scores"))
    assert taken == (route not in REFUSED[service.graph.schema.kind])
    # What was written must also be fit to read.
    assert call(service, "post", "/score", body={"node_ids": ["n0", "n1", "new"], "explain": True}).is_success


def test_any_id_can_be_erased_and_every_other_route_then_answers(service):
    described = service.schema["paths"]
    assert {route for route in described if "post" in described[route]} == set(ROUTES)

    @settings(max_examples=EXAMPLES)
    @given(from_schema(described["/nodes/{id}"]["delete"]["parameters"][0]["schema"]) | IDS.map(str))
    def fuzz(node):
        call(service, "delete", "/nodes/{id}", "/nodes/" + quote(node, safe="").replace(".", "%2E"))

    fuzz()
    for route in ("/model", "/drift", "/healthz", "/readyz"):
        assert call(service, "get", route).is_success
