"""The Redis back end, and what it shares with the one for Redis Cluster."""

import time
from collections.abc import Callable, Iterator, Sequence
from functools import wraps
from itertools import chain, islice
from typing import Any, ParamSpec, TypeVar

import hiredis
from redis import Redis
from redis.backoff import NoBackoff
from redis.exceptions import ConnectionError as RedisConnectionError
from redis.exceptions import OutOfMemoryError, RedisClusterException, RedisError
from redis.retry import Retry

from ringfence.errors import InputError, StoreError
from ringfence.store.backend import PAGE, STATE, TIMEOUT, Changes

P = ParamSpec("P")
T = TypeVar("T")

REPLICA_WAIT_MS = 2000
CHECK_EVERY = 1.0
FULL = "Redis is out of memory. Raise its maxmemory; a publish needs room for two graphs."

# The first line of a script that runs even in a full Redis. Making room takes a lease and a change of state.
EVEN_IF_FULL = "#!lua flags=allow-oom"

# In a script, KEYS[first] onwards take the values ARGV[first] onwards, and those beyond ARGV are deleted.
CHANGE = """
local function change(first)
    for i = first, #KEYS do
        if ARGV[i] then redis.call('SET', KEYS[i], ARGV[i]) else redis.call('DEL', KEYS[i]) end
    end
end
"""
# Redis refuses a script for lack of memory only at its first write, so the changes are all or nothing.
_COMMIT = f"""{CHANGE}
if (redis.call('GET', KEYS[1]) or '') ~= ARGV[1] then return 0 end
change(2)
return 1
"""
LEASE = f"""{EVEN_IF_FULL}
local holder = redis.call('GET', KEYS[1])
if holder and holder ~= ARGV[1] then return 0 end
if ARGV[2] == '0' then redis.call('DEL', KEYS[1]) else redis.call('SET', KEYS[1], ARGV[1], 'PX', ARGV[2]) end
return 1
"""


def reporting_failures(method: Callable[P, T]) -> Callable[P, T]:
    @wraps(method)
    def reporting(*args: P.args, **kwargs: P.kwargs) -> T:
        try:
            return method(*args, **kwargs)
        except OutOfMemoryError:
            raise StoreError(FULL) from None  # With no cause, since Redis itself still answers.
        except (RedisError, RedisClusterException) as error:
            # A pipeline's message starts with the command, which holds users' data.
            cause = str(error).rpartition("of pipeline caused error: ")[2]
            raise StoreError(f"Redis failed: {cause}") from error

    return reporting


def pages(keys: Iterator[bytes]) -> Iterator[list[bytes]]:
    return iter(reporting_failures(lambda: list(islice(keys, PAGE))), [])


def connect(client: Any, url: str, **options: Any) -> Any:
    """A client that reconnects once, at once. That is safe: no command here does harm when repeated."""
    retry = Retry(NoBackoff(), 1, supported_errors=(RedisConnectionError,))
    try:
        return client.from_url(
            url, protocol=2, socket_timeout=TIMEOUT, socket_connect_timeout=TIMEOUT, retry=retry, **options
        )
    except ValueError:
        raise InputError("RINGFENCE_STORE is not a valid address; percent-encode its password.") from None


def commit_script(script: str, changes: Changes) -> str:
    """A commit that changes only the state adds nothing to the memory in use."""
    return script if changes else EVEN_IF_FULL + script


def script_arguments(changes: Changes) -> tuple[list[bytes], list[bytes]]:
    """Keys and values in the order that `CHANGE` reads them."""
    values = {key: value for key, value in changes.items() if value is not None}
    return [*values, *(key for key, value in changes.items() if value is None)], [*values.values()]


def check_server(info: dict[str, Any], *, durable: bool) -> None:
    # The volatile policies evict only keys that expire, and those are leases, which nothing depends on.
    if info["maxmemory"] and info["maxmemory_policy"].startswith("allkeys"):
        raise StoreError(
            f"Redis may evict keys (maxmemory-policy {info['maxmemory_policy']}). Set it to noeviction."
        )
    if durable and not info["aof_enabled"]:
        raise StoreError("Redis would lose writes in a restart. Set `appendonly yes` to take writes.")


def server_fullness(info: dict[str, Any]) -> float:
    """As Redis itself counts it, without the buffers for its AOF and replicas."""
    used = info["used_memory"] - info["mem_not_counted_for_evict"]
    return float(used / info["maxmemory"]) if info["maxmemory"] else 0.0


def online_replicas(info: dict[str, Any]) -> int:
    """A replica that is still loading its first copy cannot acknowledge, and is not waited for."""
    return sum(info[f"slave{number}"]["state"] == "online" for number in range(info["connected_slaves"]))


def check_replicated(acknowledged: int, replicas: int) -> None:
    if acknowledged < replicas:
        raise StoreError(f"Only {acknowledged} of {replicas} Redis replicas took the write. Send it again.")


class RedisBackend:
    def __init__(self, url: str) -> None:
        self._redis = connect(Redis, url, socket_read_size=1 << 20)
        self._idle: list[Any] = []
        self._info: dict[str, Any] = {}
        self._info_expires = 0.0

    def get(self, keys: Sequence[bytes]) -> list[bytes | None]:
        values: list[bytes | None] = self._send((b"MGET", *keys, STATE))[0]
        return values

    def put(self, changes: Changes) -> None:
        keys, values = script_arguments(changes)
        if values:
            self._send((b"MSET", *chain.from_iterable(zip(keys, values, strict=False))))
        if len(keys) > len(values):
            self._send((b"UNLINK", *keys[len(values) :]))

    def commit(self, expected: bytes | None, state: bytes, changes: Changes) -> bool:
        keys, values = script_arguments({STATE: state, **changes})
        replicas = online_replicas(self._server())
        # WAIT covers the writes of its own connection, so the two are sent together.
        committed, *acknowledged = self._send(
            (b"EVAL", commit_script(_COMMIT, changes), 1 + len(keys), STATE, *keys, expected or b"", *values),
            *[(b"WAIT", replicas, REPLICA_WAIT_MS)] * bool(replicas),
        )
        check_replicated(sum(acknowledged), replicas)
        return bool(committed)

    def lease(self, key: bytes, holder: bytes, seconds: float) -> bool:
        return bool(self._send((b"EVAL", LEASE, 1, key, holder, round(seconds * 1000)))[0])

    def scan(self, prefix: bytes) -> Iterator[list[bytes]]:
        return pages(self._redis.scan_iter(match=prefix + b"*", count=PAGE))

    def check(self, *, durable: bool) -> None:
        check_server(self._server(), durable=durable)

    @reporting_failures
    def fullness(self) -> float:
        return server_fullness(self._server())

    def close(self) -> None:
        self._redis.close()

    @reporting_failures
    def _send(self, *commands: Any) -> list[Any]:
        """Straight down a connection: the client's work per call and per key costs more than Redis's own."""
        pool, packed = self._redis.connection_pool, list(map(hiredis.pack_command, commands))
        try:
            connection = self._idle.pop()
        except IndexError:
            connection = pool.get_connection()

        def exchange() -> list[Any]:
            connection.send_packed_command(packed)
            return [connection.read_response() for _ in packed]

        try:
            replies: list[Any] = connection.retry.call_with_retry(exchange, lambda _: connection.disconnect())
        except BaseException:
            connection.disconnect()  # A reply may be left unread, which the next caller must not get.
            raise
        finally:
            self._idle.append(connection)
        return replies

    @reporting_failures
    def _server(self) -> dict[str, Any]:
        """From INFO and not CONFIG, which hosted services often turn off."""
        if time.monotonic() >= self._info_expires:
            self._info, self._info_expires = self._redis.info(), time.monotonic() + CHECK_EVERY
        return self._info
