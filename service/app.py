"""The FastAPI application: its routes, and what lives as long as it does."""

import gc
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext
from importlib.metadata import version
from typing import Any

import torch
from fastapi import FastAPI
from starlette import routing
from starlette.convertors import PathConvertor, register_url_convertor
from starlette.types import ASGIApp, Receive, Scope, Send

from service.access import Access
from service.audit import Audit, Audited
from service.bodies import BodyReader
from service.endpoint import Endpoint, Route
from service.handlers import Handlers
from service.messages import Scores
from service.metrics import Metrics
from service.openapi import describe
from service.settings import ServiceSettings


class _AnyText(PathConvertor):
    regex = "(?s:.+)"  # An id may hold slashes and line breaks.


register_url_convertor("text", _AnyText())


class Service(FastAPI):
    """Run it with `service.server.serve`, which decides where it may listen."""

    def __init__(self, settings: ServiceSettings) -> None:
        super().__init__(
            title="Ringfence",
            version=version("ringfence"),
            lifespan=_lifespan,
            redoc_url=None,
            redirect_slashes=False,
        )
        access, bodies, metrics = Access(settings.api_keys), BodyReader(), Metrics()
        self.handlers = handlers = Handlers(settings, metrics)
        self.audit = Audit(settings.audit, metrics.audit_dropped.inc) if settings.audit else None
        routes = [
            Route("POST", "/score", handlers.score, "read"),
            Route("POST", "/transactions", handlers.transactions, "write", (409,)),
            Route("POST", "/nodes", handlers.nodes, "write"),
            Route("POST", "/edges", handlers.edges, "write"),
            Route("POST", "/labels", handlers.labels, "write"),
            Route("DELETE", "/nodes/{id}", handlers.erase, "write", (503,)),
            Route("GET", "/model", handlers.model, "read", (503,)),
            Route("GET", "/drift", handlers.drift, "read", (503,)),
            Route("GET", "/metrics", handlers.metrics, "read"),
            Route("GET", "/healthz", handlers.healthz, None),
            Route("GET", "/readyz", handlers.readyz, None, (503,)),
        ]
        self._description = describe(routes, keyed=access.keyed)
        self._posts: dict[str, ASGIApp] = {}
        for route in routes:
            endpoint: ASGIApp = Endpoint(route, access, bodies, metrics)
            if self.audit and route.types["return"] is Scores:
                endpoint = Audited(endpoint, self.audit)
            path = route.path.replace("{id}", "{id:text}")
            self.routes.append(routing.Route(path, endpoint, methods=[route.method]))
            if route.method == "POST":
                self._posts[route.path] = endpoint

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """A POST, which is nearly all of the traffic, goes straight to its endpoint."""
        endpoint = self._posts.get(scope["path"]) if scope.get("method") == "POST" else None
        await (endpoint or super().__call__)(scope, receive, send)

    def openapi(self) -> dict[str, Any]:
        return super().openapi() | self._description


@asynccontextmanager
async def _lifespan(app: Service) -> AsyncIterator[None]:
    # Batches are too small to share between threads; more cores are for more workers.
    torch.set_num_threads(1)
    with app.audit.running() if app.audit else nullcontext(), app.handlers.running():
        # torch and MLflow leave a great many objects, which every full collection would walk.
        gc.freeze()
        yield
