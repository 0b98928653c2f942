"""Reads and decodes request bodies, refusing each kind of excess before it costs memory."""

import asyncio
from collections.abc import Mapping
from typing import TypeVar

import msgspec
from starlette.exceptions import HTTPException
from starlette.types import Message, Receive

from service.batching import OverloadedError
from service.messages import MAX_BODY_BYTES, MAX_BODY_VALUES

UPLOAD_SECONDS = 30
MAX_HELD_BYTES = 8 * MAX_BODY_BYTES  # Over all requests not yet answered. The queues count only rows.

T = TypeVar("T")


class BodyReader:
    def __init__(self) -> None:
        self._held = 0

    async def read(self, headers: Mapping[bytes, bytes], receive: Receive) -> bytes | bytearray:
        """`release` the body once it is answered. One that arrives in one piece is small, and always fits."""
        _check_size(int(headers.get(b"content-length", 0)))
        message = await receive()
        if not message.get("more_body"):
            self._held += len(whole := _chunk(message))
            return whole
        body = bytearray()
        try:
            async with asyncio.timeout(UPLOAD_SECONDS):
                while True:
                    chunk = _chunk(message)
                    body += chunk
                    self._held += len(chunk)
                    _check_size(len(body))
                    if not message.get("more_body"):
                        return body
                    if self._held > MAX_HELD_BYTES:
                        raise OverloadedError("Too many large requests are under way.")
                    message = await receive()
        except BaseException as error:
            self.release(body)
            if isinstance(error, TimeoutError):
                raise HTTPException(408, f"The body took over {UPLOAD_SECONDS} seconds to arrive.") from None
            raise

    def release(self, body: bytes | bytearray) -> None:
        self._held -= len(body)


def decode(body: bytes | bytearray, decoder: msgspec.json.Decoder[T]) -> T:
    """No message has a field of any type, so the decoder stops at the first value that is nested too deep."""
    # The decoder checks a list's length only once it has built it, and `{},` grows twentyfold in memory.
    if len(body) > MAX_BODY_VALUES and body.count(b",") >= MAX_BODY_VALUES:
        raise HTTPException(413, f"The body holds over {MAX_BODY_VALUES:,} values. Split the request.")
    try:
        return decoder.decode(body)
    except msgspec.ValidationError as error:
        raise HTTPException(422, str(error)) from None
    except msgspec.DecodeError as error:
        raise HTTPException(
            400, f"{error}. (NaN, Infinity and lone surrogates are not JSON either.)"
        ) from None
    except UnicodeDecodeError:
        raise HTTPException(400, "The body is not valid UTF-8.") from None


def _check_size(size: int) -> None:
    if size > MAX_BODY_BYTES:
        raise HTTPException(413, f"The body is over {MAX_BODY_BYTES // 2**20} MiB. Split the request.")


def _chunk(message: Message) -> bytes:
    if message["type"] == "http.disconnect":
        raise HTTPException(400, "The client hung up before the body ended.")
    body: bytes = message["body"]
    return body
