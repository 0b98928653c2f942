"""A real MLflow server on loopback."""

import os
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress

import httpx

from tests.servers import wait_until


@contextmanager
def mlflow_server(folder, port):
    def answers():
        with suppress(httpx.TransportError):
            return httpx.get(f"http://127.0.0.1:{port}/health").is_success

    command = [sys.executable, *f"-m mlflow server --host 127.0.0.1 --port {port} --workers 1".split()]
    command += ["--backend-store-uri", f"sqlite:///{folder / 'server.db'}"]
    variables = os.environ | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    with subprocess.Popen(command, cwd=folder, env=variables, start_new_session=True) as server:
        try:
            wait_until(answers, 120)
            yield
        finally:
            os.killpg(server.pid, signal.SIGKILL)
