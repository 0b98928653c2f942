"""The Redis Cluster back end, where no command can span slots.

Keys are spread over a few lanes, each one slot. A commit stores its changes under one key, beside the
state; that is the moment it holds. They are then applied lane by lane, and the state moves last. Whoever
finds changes pending finishes them, and each lane's fence turns away a slow applier of an older commit.
The first commit sets every fence, so a lane with none is on a shard that has lost its keys.
"""

import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache, cached_property
from itertools import chain, count
from typing import Any
from zlib import crc32

import msgspec
from redis import RedisCluster
from redis.crc import REDIS_CLUSTER_HASH_SLOTS, key_slot
from redis.exceptions import RedisClusterException, RedisError

from ringfence.errors import StoreError
from ringfence.store.backend import PAGE, STATE, Changes
from ringfence.store.redis import (
    CHANGE,
    CHECK_EVERY,
    EVEN_IF_FULL,
    FULL,
    LEASE,
    REPLICA_WAIT_MS,
    check_replicated,
    check_server,
    commit_script,
    connect,
    online_replicas,
    pages,
    reporting_failures,
    script_arguments,
    server_fullness,
)

LANES = 64
_STATE, _PENDING, _COUNTER = (b"{rf}" + name for name in (STATE, b"rf:pending", b"rf:commits"))
_FENCE = b"rf:fence"
_LOST = "A shard of the cluster has lost its keys. Flush the others, and `ringfence publish` the last export."

# Commits are numbered by the clock, so that the numbers pass every fence even if this shard has lost writes.
_PROPOSE = """
if redis.call('EXISTS', KEYS[2]) == 1 or (redis.call('GET', KEYS[1]) or '') ~= ARGV[1] then return 0 end
local now = redis.call('TIME')
local number = math.max(now[1] * 1e6 + now[2], (redis.call('GET', KEYS[3]) or 0) + 1)
redis.call('MSET', KEYS[2], ARGV[2], KEYS[3], string.format('%.0f', number))
return number
"""
_SET_FENCE = f"""{EVEN_IF_FULL}
redis.call('SETNX', KEYS[1], 0)
"""
# Once a commit holds, no lack of memory may leave it half applied. An applier that is turned away still
# writes, since WAIT covers only its own connection's writes.
_APPLY = f"""{EVEN_IF_FULL}{CHANGE}
local fence = redis.call('GET', KEYS[1])
if not fence then return redis.error_reply('ERR {_LOST}') end
if tonumber(fence) < tonumber(ARGV[1]) then change(1) else redis.call('SET', KEYS[1], fence) end
"""
_FINISH = f"""{EVEN_IF_FULL}
if redis.call('GET', KEYS[3]) == ARGV[1] and redis.call('DEL', KEYS[2]) == 1 then
    redis.call('SET', KEYS[1], ARGV[2])
end
"""
_pending = msgspec.msgpack.Decoder(tuple[bytes, dict[bytes, bytes | None]])


@cache
def _tags() -> list[bytes]:
    """One hash tag in each equal range of slots, so that shards of equal size get equal shares."""
    tags: dict[int, bytes] = {}
    for number in count():
        tag = b"{%d}" % number
        tags.setdefault(key_slot(tag) * LANES // REDIS_CLUSTER_HASH_SLOTS, tag)
        if len(tags) == LANES:
            break
    return [tags[lane] for lane in range(LANES)]


def _by_lane(keys: Iterable[bytes]) -> dict[bytes, list[bytes]]:
    lanes, tags = defaultdict(list), _tags()
    for key in keys:
        lanes[tags[crc32(key) % LANES]].append(key)
    return lanes


def _lane_changes(changes: Changes) -> dict[bytes, tuple[list[bytes], list[bytes]]]:
    lanes = _by_lane(changes)
    return {tag: script_arguments({tag + key: changes[key] for key in keys}) for tag, keys in lanes.items()}


class ClusterBackend:
    def __init__(self, url: str) -> None:
        self._url = url
        self._infos: dict[str, dict[str, Any]] = {}
        self._infos_expire = self._mend_at = 0.0

    @cached_property
    def _redis(self) -> Any:
        """Made at first use, because it asks the cluster for its slots."""
        return connect(RedisCluster, self._url)

    @reporting_failures
    def get(self, keys: Sequence[bytes]) -> list[bytes | None]:
        self._mend()
        lanes = _by_lane(keys)
        replies = self._run(
            [("MGET", *(tag + key for key in (*lane, _FENCE))) for tag, lane in lanes.items()]
        )
        unfenced = [tag for tag, reply in zip(lanes, replies, strict=True) if reply.pop() is None]
        state = self._redis.get(_STATE)
        # The fence is read again, in case the first commit came in between.
        if state and unfenced and not self._redis.exists(unfenced[0] + _FENCE):
            raise StoreError(_LOST)
        found = dict(zip(chain.from_iterable(lanes.values()), chain.from_iterable(replies), strict=True))
        return [*map(found.__getitem__, keys), state]

    @reporting_failures
    def put(self, changes: Changes) -> None:
        lanes = _lane_changes(changes).values()
        self._run(
            [("EVAL", f"{CHANGE} change(1)", len(keys), *keys, *values) for keys, values in lanes], wait=True
        )

    @reporting_failures
    def commit(self, expected: bytes | None, state: bytes, changes: Changes) -> bool:
        if changes and self.fullness() >= 1:
            raise StoreError(FULL)
        script, proposal = commit_script(_PROPOSE, changes), msgspec.msgpack.encode((state, changes))
        if expected is None:
            self._run([("EVAL", _SET_FENCE, 1, tag + _FENCE) for tag in _tags()], wait=True)
        (number,) = self._run(
            [("EVAL", script, 3, _STATE, _PENDING, _COUNTER, expected or b"", proposal)], wait=True
        )
        if number:
            self._apply(number, state, changes)
        else:
            self._finish_pending()
        return bool(number)

    @reporting_failures
    def lease(self, key: bytes, holder: bytes, seconds: float) -> bool:
        taken = bool(self._redis.eval(LEASE, 1, key, holder, round(seconds * 1000)))
        if taken and seconds:
            self._finish_pending()  # The last holder may have died halfway through a commit.
        return taken

    @reporting_failures
    def scan(self, prefix: bytes) -> Iterator[list[bytes]]:
        tagged = self._redis.scan_iter(match=b"{*}" + prefix + b"*", count=PAGE)
        keys = (key.partition(b"}")[2] for key in tagged)
        return pages(key for key in keys if key.startswith(prefix))

    @reporting_failures
    def check(self, *, durable: bool) -> None:
        for info in self._primaries().values():
            check_server(info, durable=durable)

    @reporting_failures
    def fullness(self) -> float:
        return max(map(server_fullness, self._primaries().values()))

    def close(self) -> None:
        if "_redis" in vars(self):
            self._redis.close()

    def _mend(self) -> None:
        """Now and then, finish a dead writer's commit, which readers would see half of until the next."""
        if time.monotonic() < self._mend_at:
            return
        self._mend_at = time.monotonic() + CHECK_EVERY
        try:
            self._finish_pending()
        except (RedisError, RedisClusterException):
            # A client forgets the address that it was given, and every node that it knows may have moved.
            if "_redis" in vars(self):
                with suppress(RedisError, RedisClusterException):
                    self._redis = connect(RedisCluster, self._url)
            raise

    def _finish_pending(self) -> None:
        pending, number = self._redis.mget(_PENDING, _COUNTER)
        if pending is not None:
            self._apply(int(number), *_pending.decode(pending))

    def _apply(self, number: int, state: bytes, changes: Changes) -> None:
        lanes = _lane_changes(changes).items()
        self._run(
            [
                ("EVAL", _APPLY, 1 + len(keys), tag + _FENCE, *keys, number, *values)
                for tag, (keys, values) in lanes
            ],
            wait=True,
        )
        self._run([("EVAL", _FINISH, 3, _STATE, _PENDING, _COUNTER, number, state)], wait=True)

    def _run(self, commands: Sequence[tuple[Any, ...]], *, wait: bool = False) -> list[Any]:
        """One pipeline. With `wait`, each primary that it touches then waits for its replicas."""
        client = self._redis
        pipeline, touched = client.pipeline(), {}
        for command in commands:
            pipeline.execute_command(*command)
            if wait:
                node = client.get_node_from_key(command[3])
                touched[node.name] = node
        infos = self._primaries(touched) if wait else {}
        if not infos.keys() >= touched.keys():
            raise StoreError("The cluster is failing over. Try again.")
        replicas = {name: online_replicas(infos[name]) for name in touched}
        awaited = {name: number for name, number in replicas.items() if number}
        for name, number in awaited.items():
            pipeline.execute_command("WAIT", number, REPLICA_WAIT_MS, target_nodes=touched[name])
        replies = pipeline.execute()
        for acknowledged, number in zip(replies[len(commands) :], awaited.values(), strict=True):
            check_replicated(acknowledged, number)
        return list(replies[: len(commands)])

    def _primaries(self, needed: Iterable[str] = ()) -> dict[str, dict[str, Any]]:
        """Each primary's INFO, asked for again after a while or a failover."""
        if time.monotonic() >= self._infos_expire or not self._infos.keys() >= set(needed):
            self._infos = {
                node.name: self._redis.info(target_nodes=node) for node in self._redis.get_primaries()
            }
            self._infos_expire = time.monotonic() + CHECK_EVERY
        return self._infos
