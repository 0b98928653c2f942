"""The journal: every live write, in the order committed. With the snapshot it holds everything."""

import secrets
from collections.abc import Iterator, Sequence

import msgspec
from xxhash import xxh3_64_intdigest

from ringfence.errors import StoreError
from ringfence.graph.folder import JournalMark
from ringfence.graph.writes import Write
from ringfence.store.backend import Backend

_TOKEN_BYTES = 8
_ENTRIES_PER_READ = 64
_decoder = msgspec.msgpack.Decoder(list[Write])


def entry_key(position: int) -> bytes:
    return b"rf:journal:%d" % position


def encode_writes(writes: Sequence[Write]) -> bytes:
    return msgspec.msgpack.encode(writes) if writes else b""


def decode_writes(encoded: bytes) -> list[Write]:
    return _decoder.decode(encoded) if encoded else []


def new_entry(writes: Sequence[Write]) -> bytes:
    """The random token tells this entry from one at the same position in another store, or a restored one."""
    return secrets.token_bytes(_TOKEN_BYTES) + encode_writes(writes)


def writes_of(entry: bytes) -> list[Write]:
    return decode_writes(entry[_TOKEN_BYTES:])


def chained(digest: int, entry: bytes) -> int:
    """The digest of a journal, from that of the entries before its last."""
    return xxh3_64_intdigest(entry[:_TOKEN_BYTES], digest)


def mark_at(backend: Backend, position: int) -> JournalMark | None:
    entry, _ = backend.get([entry_key(position)])
    return None if entry is None else JournalMark(position, entry[:_TOKEN_BYTES].hex())


def entries(backend: Backend, after: int, through: int) -> Iterator[bytes | None]:
    """A stretch of the journal. One that has been trimmed is None.

    Reads grow, so that a caller who stops at some number of bytes has not been sent many times that.
    """
    count = 4
    while positions := range(after + 1, min(after + count, through) + 1):
        yield from backend.get(list(map(entry_key, positions)))[:-1]
        after, count = positions[-1], min(2 * count, _ENTRIES_PER_READ)


def read_writes(backend: Backend, after: int, through: int) -> Iterator[list[Write]]:
    """The writes of a stretch of the journal, some entries at a time."""
    writes = []
    for position, entry in enumerate(entries(backend, after, through), after + 1):
        if entry is None:
            raise StoreError(f"Journal entry {position} is gone; a publish may have trimmed it. Try again.")
        writes += writes_of(entry)
        if position == through or (position - after) % _ENTRIES_PER_READ == 0:
            yield writes
            writes = []
