import pytest
from fastapi.openapi.models import OpenAPI
from jsonschema import ValidationError, validate

CALLS = [
    ("post", "/score", {"node_ids": ["n0", 7, "nobody"], "explain": True}),
    ("post", "/score", {"node_ids": [1.5]}),
    ("post", "/score", {"node_ids": [], "surplus": 1}),
    ("post", "/nodes", {"nodes": [{"id": "described", "features": {"f0": None}, "time": "2020-01-01"}]}),
    ("post", "/edges", {"edges": [{"src": "described", "dst": "too", "relation": "a"}]}),
    ("post", "/labels", {"labels": [{"id": "described", "label": None}]}),
    ("post", "/labels", {"labels": [{"id": "described"}]}),
    ("post", "/transactions", {"transactions": [{"a": []}]}),
    ("delete", "/nodes/{id}", None),
    ("get", "/model", None),
    ("get", "/drift", None),
    ("get", "/healthz", None),
    ("get", "/readyz", None),
]


@pytest.fixture(scope="module")
def schema(served):
    return served.http.get("/openapi.json").json()


def fits(schema, described, value):
    try:
        validate(
            value, described["content"]["application/json"]["schema"] | {"components": schema["components"]}
        )
    except ValidationError:
        return False
    return True


def test_the_schema_is_openapi_and_has_every_route(schema):
    assert set(OpenAPI.model_validate(schema).paths) == {path for _, path, _ in CALLS} | {"/metrics"}


@pytest.mark.parametrize(("method", "path", "body"), CALLS)
def test_the_schema_tells_what_is_accepted_and_what_comes_back(served, schema, method, path, body):
    operation, response = schema["paths"][path][method], served.http.request(method, path, json=body)
    assert response.is_success == (body is None or fits(schema, operation["requestBody"], body))
    assert fits(schema, operation["responses"][str(response.status_code)], response.json())
