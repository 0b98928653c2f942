"""Bounds a request's line and headers, which uvicorn's fast parser would collect without end."""

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from service.messages import MAX_HEAD_BYTES


class BoundedHeads(HttpToolsProtocol):
    """A head is read before its key is checked, so anyone who can connect could otherwise fill the memory."""

    _held = 0  # Bytes that have arrived since the parser last handed something over.

    def data_received(self, data: bytes) -> None:
        self._held += len(data)
        super().data_received(data)
        if self._held > MAX_HEAD_BYTES and not self.transport.is_closing():
            self.send_400_response(f"The path and headers are over {MAX_HEAD_BYTES // 2**10} KiB.")

    def on_headers_complete(self) -> None:
        self._held = 0
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._held = 0
        super().on_body(body)
