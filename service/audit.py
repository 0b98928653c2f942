"""The audit record: a line of JSON for each reply that holds scores."""

import os
import re
import secrets
from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import AbstractContextManager
from datetime import UTC, datetime
from itertools import count
from pathlib import Path
from typing import BinaryIO

import msgspec
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ringfence.errors import InputError
from service.periodic import periodically

FLUSH_SECONDS = 0.25
MAX_WAITING_BYTES = 64 * 2**20

_HEADER = b"x-request-id"
_REQUEST_ID = re.compile(rb"[!-~]{1,128}")
_encode_lines = msgspec.json.Encoder().encode_lines


class Record(msgspec.Struct, tag_field="audit", tag=1, gc=False):
    """The tag is the format's version."""

    time: datetime
    request_id: str
    route: str
    reply: msgspec.Raw  # As it was sent, so that it is not encoded twice.


def open_audit(path: Path) -> BinaryIO:
    """Only its owner may read a new file, since the ids in it can be account numbers."""
    try:
        return open(path, "ab", opener=lambda name, flags: os.open(name, flags, 0o600))
    except OSError as error:
        raise InputError(f"Cannot write to RINGFENCE_AUDIT: {error}") from error


class Audit:
    """Records wait in memory for a moment, so that a slow disk delays no reply."""

    def __init__(self, path: Path, count_dropped: Callable[[int], None]) -> None:
        self._path, self._count_dropped = path, count_dropped
        self._waiting: deque[Record] = deque()
        self._bytes_in = self._bytes_out = 0  # Two counts, so that each has one thread that writes it.
        self._own_ids = map(f"{secrets.token_hex(6)}-{{}}".format, count(1))

    def running(self) -> AbstractContextManager[None]:
        return periodically("audit record", FLUSH_SECONDS, self._flush)

    def identify(self, scope: Scope) -> str:
        """The request's `X-Request-ID`, or a new one."""
        given: bytes | None = dict(scope["headers"]).get(_HEADER)
        return given.decode() if given and _REQUEST_ID.fullmatch(given) else next(self._own_ids)

    def add(self, request_id: str, route: str, reply: bytes) -> None:
        if self._bytes_in - self._bytes_out > MAX_WAITING_BYTES:
            self._count_dropped(1)
        else:
            self._bytes_in += len(reply)
            self._waiting.append(Record(datetime.now(UTC), request_id, route, msgspec.Raw(reply)))

    def _flush(self) -> None:
        records = [self._waiting.popleft() for _ in range(len(self._waiting))]
        if not records:
            return
        self._bytes_out += sum(len(record.reply) for record in records)
        lines = _encode_lines(records)
        if b'"reasons":' in lines:
            lines = _encode_lines(map(_without_reasons, records))
        try:
            # Opened each time, so that the file can be rotated by moving it.
            with open_audit(self._path) as file:
                os.lockf(file.fileno(), os.F_LOCK, 0)  # A pipe would mix long writes from several workers.
                file.write(lines)
        except (InputError, OSError):
            self._count_dropped(len(records))
            raise


class Audited:
    """An endpoint whose replies carry the request's id and, if they hold scores, are recorded."""

    def __init__(self, endpoint: ASGIApp, audit: Audit) -> None:
        self._endpoint, self._audit = endpoint, audit

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request_id, scored = self._audit.identify(scope), False

        def record(message: Message) -> Awaitable[None]:
            nonlocal scored
            if "status" in message:
                scored = message["status"] == 200
                message["headers"].append((_HEADER, request_id.encode()))
            elif scored:
                self._audit.add(request_id, scope["path"], message["body"])
            return send(message)

        await self._endpoint(scope, receive, record)


def _without_reasons(record: Record) -> Record:
    """They quote the values of features."""
    reply = msgspec.json.decode(record.reply)
    for entry in reply["scores"]:
        entry.pop("reasons", None)
    return msgspec.structs.replace(record, reply=msgspec.Raw(msgspec.json.encode(reply)))
