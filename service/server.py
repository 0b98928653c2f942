"""Runs the service under uvicorn, in one process or several."""

import gc
import os
import signal
import socket
from contextlib import suppress
from functools import partial
from ipaddress import ip_address
from tempfile import TemporaryDirectory

import uvicorn
from starlette.types import ASGIApp
from uvicorn.supervisors import Multiprocess

from ringfence.errors import InputError
from ringfence.logs import configure_logging
from service.access import Access
from service.audit import open_audit
from service.batching import DEADLINE_SECONDS
from service.heads import BoundedHeads
from service.settings import ServiceSettings

SHUTDOWN_SECONDS = int(DEADLINE_SECONDS) + 1  # So that every request in flight gets its answer.
KEEP_ALIVE_SECONDS = 75  # Longer than clients and load balancers wait, so that they are the ones to close.
WORKER_SILENCE_SECONDS = 30  # A worker that is importing torch on a busy machine can be silent for long.


def listen(host: str, port: int, settings: ServiceSettings) -> socket.socket:
    """Take the port, or any free one for 0. Without API keys, only loopback is allowed."""
    keyed = Access(settings.api_keys).keyed
    try:
        # IPv4 first: of a name with both, that is the address that every client tries.
        family, *_, address = min(socket.getaddrinfo(host, port, type=socket.SOCK_STREAM))
        if not keyed and not ip_address(address[0]).is_loopback:
            raise InputError(f"To listen on {host}, which other machines can reach, set RINGFENCE_API_KEYS.")
        return socket.create_server(address, family=family)
    except (OSError, UnicodeError) as error:
        raise InputError(f"Cannot listen on {host}, port {port}: {error}. See --host and --port.") from None


def url_of(listener: socket.socket) -> str:
    host, port, *_ = listener.getsockname()
    return f"http://[{host}]:{port}" if listener.family == socket.AF_INET6 else f"http://{host}:{port}"


def serve(listener: socket.socket, settings: ServiceSettings, workers: int = 1) -> None:
    """Answer requests until SIGINT or SIGTERM. With several workers, one that dies is replaced."""
    configure_logging()
    if settings.audit:
        open_audit(settings.audit).close()
    config = uvicorn.Config(
        partial(_create, settings),
        factory=True,
        workers=workers,
        lifespan="on",
        http=BoundedHeads,
        ws="none",
        log_config=None,
        log_level="warning",
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=SHUTDOWN_SECONDS,
        timeout_worker_healthcheck=WORKER_SILENCE_SECONDS,
    )
    if workers == 1:
        # Having shut down, uvicorn raises the signal again, and SIGTERM would skip the caller's clean-up.
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        with suppress(KeyboardInterrupt):
            uvicorn.Server(config).run([listener])
        return
    with TemporaryDirectory(prefix="ringfence-metrics-") as folder:
        os.environ["PROMETHEUS_MULTIPROC_DIR"] = folder
        Multiprocess(config, [listener]).run()


def _create(settings: ServiceSettings) -> ASGIApp:
    # Requests free their objects by reference count, so frequent collections find nothing.
    gc.set_threshold(50_000)
    # Imported here, so that a process that only watches over workers holds neither torch nor MLflow.
    from service.app import Service

    configure_logging()
    return Service(settings)
