"""Runs the compose file's services under buildah: their own commands, settings, volumes and order."""

import json
import os
import secrets
import signal
import subprocess
import time
from contextlib import ExitStack
from graphlib import TopologicalSorter
from pathlib import Path

from tests.servers import wait_until

ROOT = Path(__file__).parents[2]
SECRETS = ("REDIS_PASSWORD", "API_KEY", "READ_KEY", "GRAFANA_PASSWORD")
# The user and the entry point of each published image that Debian has a stand-in for. It has no Grafana.
STAND_INS = {"redis": ("999", []), "prometheus": ("65534", ["prometheus"])}


def output(*command):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.strip()


def configure(variables):
    command = ["docker-compose", "--env-file", os.devnull, "config", "--format", "json"]
    return subprocess.run(
        command, cwd=ROOT, env={"PATH": os.environ["PATH"], **variables}, capture_output=True, text=True
    )


class Stack(ExitStack):
    """Every name resolves to 127.0.0.1, where the services' ports happen to differ."""

    def __init__(self, folder):
        super().__init__()
        self.folder, self.secrets = folder, {name: secrets.token_hex() for name in SECRETS}
        self.config = json.loads(configure(self.secrets).stdout)
        self.services = {name: each for name, each in self.config["services"].items() if name != "grafana"}
        self.processes, self._containers = {}, {}

    def up(self):
        self._resolve_names()
        needs = {name: service.get("depends_on", {}) for name, service in self.services.items()}
        for name in TopologicalSorter(needs).static_order():
            for other, dependency in needs[name].items():
                if dependency["condition"] == "service_healthy":
                    self.await_health(other)
                else:
                    assert self.processes[other].wait(600) == 0, self.log(other)
            self.start(name)

    def start(self, name):
        with (self.folder / f"{name}.log").open("a") as log:
            command = self._command(name, self.services[name].get("command"))
            self.processes[name] = subprocess.Popen(command, stdout=log, stderr=log)
        self.callback(self.stop, name)

    def stop(self, name):
        """SIGTERM goes to the container's first process, as it does from an engine."""
        process = self.processes[name]
        if process.poll() is None:
            pid = process.pid
            while "buildah" in output("ps", "-o", "args=", str(pid)).split()[0]:
                pid = int(output("pgrep", "--parent", str(pid)).split()[0])
            os.kill(pid, signal.SIGTERM)
        return process.wait(60)

    def run(self, name, *command, **options):
        """As `docker compose run --no-deps`."""
        return subprocess.run(self._command(name, command), capture_output=True, timeout=300, **options)

    def await_health(self, name):
        def healthy():
            time.sleep(2)
            assert self.processes[name].poll() is None, self.log(name)
            return self.run(name, *self.services[name]["healthcheck"]["test"][1:]).returncode == 0

        wait_until(healthy, 300)

    def log(self, name):
        return (self.folder / f"{name}.log").read_text()

    def _resolve_names(self):
        aliases = [alias for each in self.services.values() for alias in _aliases(each)]
        records = [f"--host-record={name},127.0.0.1" for name in [*self.services, *aliases]]
        options = (
            "--no-daemon --conf-file= --no-resolv --no-hosts --listen-address=127.0.0.1 --bind-interfaces"
        )
        self.callback(self.enter_context(subprocess.Popen(["dnsmasq", *options.split(), *records])).kill)

    def _command(self, name, command):
        service = self.services[name]
        if "build" in service:
            image = f"ringfence-{service['build']['target']}"
            built = json.loads(output("buildah", "inspect", "--type", "image", image))["OCIv1"]["config"]
            user, command = built["User"], [*built["Entrypoint"], *(command or built["Cmd"])]
        else:
            image, (user, entry) = "ringfence-stand-in", STAND_INS[name]
            command = [*entry, *command]
        if image not in self._containers:
            self._containers[image] = output("buildah", "from", "--pull-never", "--dns=127.0.0.1", image)
            self.callback(output, "buildah", "rm", self._containers[image])
        variables = {"OMP_NUM_THREADS": os.environ["OMP_NUM_THREADS"], **service.get("environment", {})}
        options = [f"--env={key}={value}" for key, value in variables.items()]
        options += [f"--volume={mount}" for mount in self._mounts(service, int(user.split(":")[0]))]
        return [
            "buildah",
            "run",
            "--network=host",
            f"--user={user}",
            *options,
            self._containers[image],
            *command,
        ]

    def _mounts(self, service, user):
        for volume in service.get("volumes", ()):
            if volume["type"] == "bind":
                yield f"{volume['source']}:{volume['target']}:ro"
            else:
                (folder := self.folder / volume["source"]).mkdir(exist_ok=True)
                os.chown(folder, user, user)
                yield f"{folder}:{volume['target']}"
        for secret in service.get("secrets", ()):
            name = secret["source"]
            (self.folder / name).write_text(self.secrets[self.config["secrets"][name]["environment"]])
            yield f"{self.folder / name}:/run/secrets/{name}:ro"


def _aliases(service):
    return (service["networks"]["default"] or {}).get("aliases", ())
