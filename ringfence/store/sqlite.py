"""The embedded back end: one SQLite file, shared by the processes of one machine."""

import sqlite3
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from ringfence.errors import StoreError
from ringfence.store.backend import PAGE, STATE, TIMEOUT, Changes

_KEYS_PER_QUERY = 16_384  # SQLite allows 32,766 parameters.
_RETRY_SECONDS = 0.005
_SET_UP = """
PRAGMA page_size = 16384;
PRAGMA journal_mode = WAL;
PRAGMA mmap_size = 2147418112;
CREATE TABLE IF NOT EXISTS entries (key BLOB PRIMARY KEY, value BLOB NOT NULL) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS leases (key BLOB PRIMARY KEY, holder BLOB NOT NULL, expires REAL NOT NULL);
"""


class SqliteBackend:
    def __init__(self, path: str) -> None:
        self._path = Path(path)
        self._idle: list[sqlite3.Connection] = []
        self._opening = threading.Lock()

    def get(self, keys: Sequence[bytes]) -> list[bytes | None]:
        wanted = [*keys, STATE]
        found: dict[bytes, bytes] = {}
        with self._transaction("DEFERRED") as db:
            for at in range(0, len(wanted), _KEYS_PER_QUERY):
                part = wanted[at : at + _KEYS_PER_QUERY]
                # Powers of two, so that a handful of prepared statements serves every size.
                size = 1 << (len(part) - 1).bit_length()
                query = f"SELECT key, value FROM entries WHERE key IN (?{',?' * (size - 1)})"
                found.update(db.execute(query, part + part[-1:] * (size - len(part))))
        return list(map(found.get, wanted))

    def put(self, changes: Changes) -> None:
        with self._transaction("IMMEDIATE") as db:
            _change(db, changes)

    def commit(self, expected: bytes | None, state: bytes, changes: Changes) -> bool:
        with self._transaction("IMMEDIATE", synchronous="FULL") as db:
            (current,) = db.execute("SELECT (SELECT value FROM entries WHERE key = ?)", [STATE]).fetchone()
            if current != expected:
                return False
            _change(db, {**changes, STATE: state})
            return True

    def lease(self, key: bytes, holder: bytes, seconds: float) -> bool:
        with self._transaction("IMMEDIATE") as db:
            now = time.time()
            taken = db.execute(
                "INSERT INTO leases VALUES (:key, :holder, :until) ON CONFLICT (key) DO UPDATE "
                "SET holder = :holder, expires = :until WHERE holder = :holder OR expires <= :now",
                {"key": key, "holder": holder, "until": now + seconds, "now": now},
            )
            return taken.rowcount == 1

    def scan(self, prefix: bytes) -> Iterator[list[bytes]]:
        least, past = prefix, prefix[:-1] + bytes([prefix[-1] + 1])
        while True:
            with self._transaction("DEFERRED") as db:
                page = "SELECT key FROM entries WHERE key >= ? AND key < ? ORDER BY key LIMIT ?"
                keys = [key for (key,) in db.execute(page, [least, past, PAGE])]
            if not keys:
                return
            yield keys
            least = keys[-1] + b"\0"

    def check(self, *, durable: bool) -> None:
        """SQLite never evicts, and each commit is synced."""

    def fullness(self) -> float:
        return 0.0

    def close(self) -> None:
        while self._idle:
            self._idle.pop().close()

    @contextmanager
    def _transaction(self, kind: str, synchronous: str = "NORMAL") -> Iterator[sqlite3.Connection]:
        try:
            db = self._connection()
            if kind == "IMMEDIATE":
                db.execute(f"PRAGMA synchronous = {synchronous}")
            with db:
                db.execute(f"BEGIN {kind}")
                yield db
        except (sqlite3.Error, OSError) as error:
            raise StoreError(f"The store at {self._path} failed: {error}") from error
        self._idle.append(db)

    def _connection(self) -> sqlite3.Connection:
        with self._opening:
            if self._idle:
                return self._idle.pop()
            self._path.parent.mkdir(parents=True, exist_ok=True)
            db = sqlite3.connect(self._path, timeout=TIMEOUT, isolation_level=None, check_same_thread=False)
            _set_up(db)
            return db


def _set_up(db: sqlite3.Connection) -> None:
    """Turning a new file to WAL upgrades a read lock, and there SQLite fails at once rather than wait."""
    deadline = time.monotonic() + TIMEOUT
    while True:
        try:
            db.executescript(_SET_UP)
            return
        except sqlite3.OperationalError as error:
            if not error.sqlite_errorname.startswith("SQLITE_BUSY") or time.monotonic() > deadline:
                raise
        time.sleep(_RETRY_SECONDS)


def _change(db: sqlite3.Connection, changes: Changes) -> None:
    db.executemany(
        "REPLACE INTO entries VALUES (?, ?)", [pair for pair in changes.items() if pair[1] is not None]
    )
    db.executemany(
        "DELETE FROM entries WHERE key = ?", [[key] for key, value in changes.items() if value is None]
    )
