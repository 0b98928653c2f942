"""The Redis Cluster back end, where no command can span slots.

Keys are spread over a few lanes, each one slot. A commit stores its changes under one key, beside the
state; that is the moment it holds. They are then applied lane by lane, and the state moves last. Whoever
finds changes pending finishes them, and each lane's fence turns away a slow applier of an older commit.
"""

import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache, cached_property
from itertools import chain, count, islice
from typing import Any
from zlib import crc32

import msgspec
from redis import RedisCluster
from redis.crc import REDIS_CLUSTER_HASH_SLOTS, key_slot

from ringfence.store.backend import STATE, Changes
from ringfence.store.redis import (
    CHANGE,
    CHECK_EVERY,
    KEYS_PER_COMMAND,
    LEASE,
    REPLICA_WAIT_MS,
    check_replicated,
    check_server,
    connect,
    online_replicas,
    reporting_failures,
    script_arguments,
    server_fullness,
)

LANES = 64
_STATE, _PENDING, _COUNTER = (b"{rf}" + name for name in (STATE, b"rf:pending", b"rf:commits"))

_PROPOSE = """
if redis.call('EXISTS', KEYS[2]) == 1 or (redis.call('GET', KEYS[1]) or '') ~= ARGV[1] then return 0 end
redis.call('SET', KEYS[2], ARGV[2])
return redis.call('INCR', KEYS[3])
"""
_APPLY = f"""{CHANGE}
if tonumber(redis.call('GET', KEYS[1]) or 0) < tonumber(ARGV[1]) then change(1) end
"""
_FINISH = """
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
        self._infos_expire = 0.0

    @cached_property
    def _redis(self) -> Any:
        """Made at first use, because it asks the cluster for its slots."""
        return connect(RedisCluster, self._url)

    @reporting_failures
    def get(self, keys: Sequence[bytes]) -> list[bytes | None]:
        lanes = _by_lane(keys)
        replies = self._run([("MGET", *(tag + key for key in lane)) for tag, lane in lanes.items()])
        found = dict(zip(chain.from_iterable(lanes.values()), chain.from_iterable(replies), strict=True))
        return [*map(found.__getitem__, keys), self._redis.get(_STATE)]

    @reporting_failures
    def put(self, changes: Changes) -> None:
        lanes = _lane_changes(changes).values()
        self._run(
            [("EVAL", f"{CHANGE} change(1)", len(keys), *keys, *values) for keys, values in lanes], wait=True
        )

    @reporting_failures
    def commit(self, expected: bytes | None, state: bytes, changes: Changes) -> bool:
        proposal = msgspec.msgpack.encode((state, changes))
        (number,) = self._run(
            [("EVAL", _PROPOSE, 3, _STATE, _PENDING, _COUNTER, expected or b"", proposal)], wait=True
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
    def drop(self, prefix: bytes) -> None:
        found = self._redis.scan_iter(match=b"{*}" + prefix + b"*", count=KEYS_PER_COMMAND)
        while tagged := list(islice(found, KEYS_PER_COMMAND)):
            keys = (key.partition(b"}")[2] for key in tagged)
            self.put(dict.fromkeys(key for key in keys if key.startswith(prefix)))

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

    def _finish_pending(self) -> None:
        pending, number = self._redis.mget(_PENDING, _COUNTER)
        if pending is not None:
            self._apply(int(number), *_pending.decode(pending))

    def _apply(self, number: int, state: bytes, changes: Changes) -> None:
        lanes = _lane_changes(changes).items()
        self._run(
            [
                ("EVAL", _APPLY, 1 + len(keys), tag + b"rf:fence", *keys, number, *values)
                for tag, (keys, values) in lanes
            ],
            wait=True,
        )
        self._run([("EVAL", _FINISH, 3, _STATE, _PENDING, _COUNTER, number, state)], wait=True)

    def _run(self, commands: Sequence[tuple[Any, ...]], *, wait: bool = False) -> list[Any]:
        """One pipeline. With `wait`, each primary that it touches then waits for its replicas."""
        pipeline, touched = self._redis.pipeline(), {}
        for command in commands:
            pipeline.execute_command(*command)
            if wait:
                node = self._redis.get_node_from_key(command[3])
                touched[node.name] = node
        replicas = {name: online_replicas(self._primaries(touched)[name]) for name in touched}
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
