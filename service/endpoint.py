"""One route as a bare ASGI application.

FastAPI's own handling of a request (middleware, dependencies, pydantic) costs more than scoring one node
in a batch does, so a route checks access, decodes, calls and encodes for itself.
"""

import logging
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import cache, cached_property
from time import perf_counter
from typing import Any, get_type_hints
from urllib.parse import unquote_to_bytes

import msgspec
from starlette.exceptions import HTTPException
from starlette.types import Receive, Scope, Send

from ringfence.errors import ConflictError, InputError, RingfenceError
from service.access import Access, Right
from service.bodies import BodyReader, decode
from service.messages import Problem
from service.metrics import Metrics

JSON = b"application/json"
TEXT = b"text/plain; version=0.0.4; charset=utf-8"
MAX_DETAIL = 1000  # Characters. A message may quote the request.

logger = logging.getLogger(__name__)
_encode = msgspec.json.Encoder().encode


@dataclass(frozen=True)
class Route:
    """The handler takes the decoded `request`, the `node_id` that ends the path, or nothing.

    Its annotations and docstring become the OpenAPI schema. It returns a message, or bytes of plain text.
    """

    method: str
    path: str
    handler: Callable[..., Awaitable[Any]]
    right: Right | None
    statuses: tuple[int, ...] = ()  # Those that the handler's own errors lead to.

    @cached_property
    def types(self) -> dict[str, Any]:
        return get_type_hints(self.handler)


class Endpoint:
    def __init__(self, route: Route, access: Access, bodies: BodyReader, metrics: Metrics) -> None:
        self._route, self._access, self._bodies = route, access, bodies
        self._decoder = msgspec.json.Decoder(route.types["request"]) if "request" in route.types else None
        self._timer = cache(lambda status: metrics.requests.labels(route.path, status))

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        started = perf_counter()
        try:
            reply = await self._answer(scope, receive)
            status, headers = 200, []
        except Exception as error:
            refusal = _refusal(error)
            reply, status = Problem(refusal.detail[:MAX_DETAIL]), refusal.status_code
            headers = [(name.encode(), value.encode()) for name, value in (refusal.headers or {}).items()]
        kind, body = (TEXT, reply) if isinstance(reply, bytes) else (JSON, _encode(reply))
        headers += (b"content-type", kind), (b"content-length", b"%d" % len(body))
        seconds = perf_counter() - started
        await send({"type": "http.response.start", "status": status, "headers": headers})
        await send({"type": "http.response.body", "body": body})
        self._timer(status).observe(seconds)

    async def _answer(self, scope: Scope, receive: Receive) -> Any:
        route, headers = self._route, dict(scope["headers"])
        if route.right:
            self._access.check(headers, route.right)
        if self._decoder is None:
            return await (route.handler(_path_id(scope)) if "node_id" in route.types else route.handler())
        # A browser lets any page post a form or plain text here, but asks us first before it posts JSON.
        if (
            route.right == "write"
            and headers.get(b"content-type", b"").split(b";")[0].strip().lower() != JSON
        ):
            raise HTTPException(415, "Send the header `Content-Type: application/json`.")
        body = await self._bodies.read(headers, receive)
        try:
            return await route.handler(decode(body, self._decoder))
        finally:
            self._bodies.release(body)


def _path_id(scope: Scope) -> str:
    # The server's own decoding replaces bad bytes, which would name another node.
    try:
        return unquote_to_bytes(scope["raw_path"]).split(b"/", 2)[2].decode()
    except UnicodeDecodeError:
        raise InputError("The id is not valid UTF-8.") from None


def _refusal(error: Exception) -> HTTPException:
    match error:
        case HTTPException():
            return error
        case InputError():
            return HTTPException(422, str(error))
        case ConflictError():
            return HTTPException(409, str(error))
        case RingfenceError():
            return HTTPException(503, str(error), {"Retry-After": "1"})
    logger.error("A request failed.", exc_info=error)
    return HTTPException(500, "The service failed. Its log has the cause.")
