"""Real servers on loopback, for tests and benchmarks."""

import shutil
import signal
import socket
import subprocess
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import redis

from ringfence.settings import Settings
from ringfence.store.backend import drop
from ringfence.store.store import Store

_given = set()


def free_port():
    """Never the same one twice: a cluster picks all its ports before it binds any."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        if (port := probe.getsockname()[1]) in _given:
            return free_port()
    _given.add(port)
    return port


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with suppress(redis.RedisError):
            if result := condition():
                return result
        time.sleep(0.02)
    raise TimeoutError(f"{condition} did not come true in {seconds} s")


class RedisServer:
    """A Redis with AOF on, which can be killed and started again on the same files and port."""

    def __init__(self, folder, *options):
        self.folder, self.port, self.options = Path(folder), free_port(), options
        self.url = f"redis://127.0.0.1:{self.port}"
        self.client = redis.Redis.from_url(self.url, protocol=2, socket_timeout=10)

    def start(self):
        self.folder.mkdir(parents=True, exist_ok=True)
        command = ["redis-server", "--bind", "127.0.0.1", "--port", str(self.port), "--dir", self.folder]
        command += ["--save", "", "--appendonly", "yes", *self.options]
        # It ignores SIGXFSZ as Python does, so that a limit on file size acts like a full disk.
        self.process = subprocess.Popen(command, stdout=subprocess.DEVNULL, restore_signals=False)
        wait_until(self.client.ping)
        return self

    def pause(self):
        """It keeps its connections and answers nothing, like one behind a broken network."""
        self.process.send_signal(signal.SIGSTOP)

    def resume(self):
        self.process.send_signal(signal.SIGCONT)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.kill()


@contextmanager
def redis_cluster(folder, primaries, *options, spares=0):
    """Yields the servers, once they agree on who holds which slots. The last `spares` hold none."""
    with ExitStack() as stack:
        buses = [str(free_port()) for _ in range(primaries + spares)]
        options += ("--cluster-enabled", "yes", "--cluster-announce-ip", "127.0.0.1", "--cluster-port")
        servers = [stack.enter_context(RedisServer(Path(folder, bus), *options, bus)) for bus in buses]
        for number, server in enumerate(servers[:primaries]):
            first, past = (16384 * end // primaries for end in (number, number + 1))
            server.client.execute_command("CLUSTER ADDSLOTSRANGE", first, past - 1)
            server.client.execute_command("CLUSTER SET-CONFIG-EPOCH", number + 1)
        for server in servers[1:]:
            server.client.execute_command("CLUSTER MEET", "127.0.0.1", servers[0].port, buses[0])
        for server in servers:
            wait_until(lambda s=server: s.client.execute_command("CLUSTER INFO")["cluster_state"] == "ok")
        yield servers


def cluster_url(servers):
    return servers[0].url.replace("redis://", "redis+cluster://")


def empty(store_url):
    """As if the store had been flushed."""
    if store_url.startswith("sqlite"):
        with Store(store_url) as store:
            drop(store.backend, b"rf")
    else:
        client = redis.RedisCluster if "+cluster" in store_url else redis.Redis
        with client.from_url(store_url.replace("+cluster", "")) as connected:
            connected.flushall()


def start_afresh(store_url):
    """An empty store, and no snapshot of what it held."""
    empty(store_url)
    shutil.rmtree(Settings().home / "snapshots", ignore_errors=True)
