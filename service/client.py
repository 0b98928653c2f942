"""A typed client of the service. It imports neither torch nor FastAPI.

with Client("http://127.0.0.1:8000") as client:
    print(client.score(["a", 7]).scores[0].score)
"""

from collections.abc import Iterable, Mapping
from typing import Self, TypeVar
from urllib.parse import quote

import httpx
import msgspec

from ringfence.errors import RingfenceError
from service.messages import Edge, Id, Label, ModelInfo, Node, Problem, Scores, Written

__all__ = ["Client", "Edge", "Label", "Node", "ServiceError"]

T = TypeVar("T")


class ServiceError(RingfenceError):
    """A refusal or, with no `status`, no answer. After a 503 or no answer, it is safe to send again."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


class Client:
    """Keeps its connections open, and can be shared between threads. Every call raises `ServiceError`."""

    def __init__(
        self, url: str = "http://127.0.0.1:8000", *, api_key: str | None = None, timeout: float = 30.0
    ) -> None:
        headers = {"Content-Type": "application/json"} | (
            {"Authorization": f"Bearer {api_key}"} if api_key else {}
        )
        self._http = httpx.Client(base_url=url, headers=headers, timeout=timeout)

    def score(self, node_ids: Iterable[Id], *, explain: bool = False) -> Scores:
        if isinstance(node_ids, str):
            raise TypeError("Pass a list of ids: one string would be scored letter by letter.")
        return self._call("POST", "/score", Scores, {"node_ids": list(node_ids), "explain": explain})

    def transactions(self, rows: Iterable[Mapping[str, object]], *, write: bool = True) -> Scores:
        """Store and score rows with the imported file's columns. Dates go as ISO 8601, and NaN as null."""
        return self._call(
            "POST", "/transactions", Scores, {"transactions": list(map(dict, rows)), "write": write}
        )

    def nodes(self, nodes: Iterable[Node]) -> Written:
        return self._call("POST", "/nodes", Written, {"nodes": list(nodes)})

    def edges(self, edges: Iterable[Edge]) -> Written:
        return self._call("POST", "/edges", Written, {"edges": list(edges)})

    def labels(self, labels: Iterable[Label]) -> Written:
        return self._call("POST", "/labels", Written, {"labels": list(labels)})

    def erase(self, node_id: Id) -> Written:
        # Dots too are escaped, or the id ".." would be taken for a step up the path.
        return self._call("DELETE", "/nodes/" + quote(str(node_id), safe="").replace(".", "%2E"), Written)

    def model(self) -> ModelInfo:
        return self._call("GET", "/model", ModelInfo)

    def close(self) -> None:
        self._http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _call(self, method: str, path: str, reply: type[T], body: object = None) -> T:
        content = None if body is None else msgspec.json.encode(body)
        try:
            response = self._http.request(method, path, content=content)
        except httpx.TransportError as error:
            raise ServiceError(f"The service did not answer: {error}") from error
        try:
            if response.is_success:
                return msgspec.json.decode(response.content, type=reply)
            detail = msgspec.json.decode(response.content, type=Problem).detail
        except msgspec.DecodeError:
            detail = (
                f"The reply, {response.status_code} {response.reason_phrase}, did not come from Ringfence."
            )
        raise ServiceError(detail, response.status_code)
