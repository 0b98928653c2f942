"""Who may call the service: the holders of keys or, if there are none, programs on this machine."""

import hmac
import re
from collections.abc import Mapping
from hashlib import sha256
from typing import Literal

from starlette.exceptions import HTTPException

from ringfence.errors import InputError

Right = Literal["read", "write"]

_ENTRY = re.compile(r"(?:(read|write):)?([!-9;-~]+)")  # Printable ASCII but for the colon.
_LOOPBACK_HOST = re.compile(rb"(localhost|127(\.\d+){3}|\[::1])(:\d+)?", re.IGNORECASE)


class Access:
    def __init__(self, api_keys: str | None) -> None:
        self._keys: list[tuple[bytes, tuple[str, ...]]] = []
        for place, text in enumerate(api_keys.split(",") if api_keys else (), 1):
            entry = _ENTRY.fullmatch(text.strip())
            if entry is None:
                raise InputError(
                    f"RINGFENCE_API_KEYS, entry {place}: write KEY, read:KEY or write:KEY, "
                    "where KEY is printable ASCII with no space, comma or colon."
                )
            right, key = entry.groups()
            self._keys.append((sha256(key.encode()).digest(), (right,) if right else ("read", "write")))

    @property
    def keyed(self) -> bool:
        return bool(self._keys)

    def check(self, headers: Mapping[bytes, bytes], right: Right) -> None:
        """Raise a 401 or 403 unless the request has `right`."""
        if not self._keys:
            # A web page can point its own domain at 127.0.0.1, but the browser still sends that name.
            if not _LOOPBACK_HOST.fullmatch(headers.get(b"host", b"localhost")):
                raise HTTPException(
                    403, "Without RINGFENCE_API_KEYS, the Host must be localhost or 127.0.0.1."
                )
            return
        scheme, _, key = headers.get(b"authorization", b"").partition(b" ")
        # Digests have one length and every one is compared, so the time taken tells nothing of any key.
        digest = sha256(key.strip()).digest()
        held = [name for known, rights in self._keys if hmac.compare_digest(known, digest) for name in rights]
        if not held or scheme.lower() != b"bearer":
            detail = "Send a valid API key in the header `Authorization: Bearer KEY`."
            raise HTTPException(401, detail, {"WWW-Authenticate": "Bearer"})
        if right not in held:
            raise HTTPException(403, f"This key may not {right}.")
