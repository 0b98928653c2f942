"""The OpenAPI schema, made from the very types that decode requests and encode replies."""

from collections.abc import Sequence
from inspect import getdoc
from typing import Any

import msgspec

from ringfence.graph.schema import MAX_ID_BYTES
from service.endpoint import Route
from service.messages import Problem

_MEANINGS = {
    400: "The body is not JSON in UTF-8.",
    401: "The API key is missing or wrong.",
    403: "The key lacks the right or, with no keys set, the Host is not this machine.",
    408: "The body took too long to arrive.",
    409: "The request contradicts what is stored. Nothing was written.",
    413: "The body is too large.",
    415: "The Content-Type is not application/json.",
    422: "A field is missing, unknown or past its limit. Nothing was written.",
    503: "No model is ready, the store is down or the queue is full. Send it again after Retry-After.",
}


def describe(routes: Sequence[Route], *, keyed: bool) -> dict[str, Any]:
    """The schema's `paths` and `components`."""
    named = [kind for route in routes for kind in route.types.values() if issubclass(kind, msgspec.Struct)]
    kinds = [*named, Problem]
    references, schemas = msgspec.json.schema_components(kinds, ref_template="#/components/schemas/{name}")
    content: dict[type, Any] = {bytes: {"text/plain": {"schema": {"type": "string"}}}}
    content |= {
        kind: {"application/json": {"schema": ref}} for kind, ref in zip(kinds, references, strict=True)
    }
    return {
        "paths": {route.path: {route.method.lower(): _operation(route, content, keyed)} for route in routes},
        "components": {"schemas": schemas, "securitySchemes": {"key": {"type": "http", "scheme": "bearer"}}},
    }


def _operation(route: Route, content: dict[type, Any], keyed: bool) -> dict[str, Any]:
    summary, _, description = (getdoc(route.handler) or "").partition("\n\n")
    operation: dict[str, Any] = {
        "operationId": route.handler.__name__,
        "summary": summary,
        "description": description,
    }
    statuses = set(route.statuses)
    if route.right:
        statuses |= {401, 403} if keyed else {403}
        operation["security"] = [{"key": [route.right]}] if keyed else []
    if "request" in route.types:
        statuses |= {400, 408, 413, 422, 503} | ({415} if route.right == "write" else set())
        operation["requestBody"] = {"required": True, "content": content[route.types["request"]]}
    if "node_id" in route.types:
        statuses.add(422)
        schema = {"type": "string", "minLength": 1, "maxLength": MAX_ID_BYTES}
        operation["parameters"] = [{"name": "id", "in": "path", "required": True, "schema": schema}]
    operation["responses"] = {"200": {"description": "Done.", "content": content[route.types["return"]]}} | {
        str(status): {"description": _MEANINGS[status], "content": content[Problem]}
        for status in sorted(statuses)
    }
    return operation
