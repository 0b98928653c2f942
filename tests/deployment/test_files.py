"""What can be checked of the compose file and the manifests with no container tools."""

import shutil
import stat
import subprocess
from pathlib import Path

import pytest
import yaml
from typer.main import get_command

from ringfence_cli.main import app
from service.settings import ServiceSettings

ROOT = Path(__file__).parents[2]
COMPOSE = (ROOT / "docker-compose.yml").read_text()
SERVICES = yaml.safe_load(COMPOSE)["services"]


def pods(node):
    if isinstance(node, dict):
        if "containers" in node:
            yield node
        for value in node.values():
            yield from pods(value)


DOCUMENTS = [
    each for file in sorted(ROOT.glob("k8s/*/*.yaml")) for each in yaml.safe_load_all(file.read_text())
]
PODS = [pod for document in DOCUMENTS for pod in pods(document)]
CONTAINERS = [container for pod in PODS for container in pod["containers"]]
COMMANDS = [each.get("command") or each.get("args") or [""] for each in [*SERVICES.values(), *CONTAINERS]]


@pytest.fixture
def make_secrets(tmp_path):
    (tmp_path / "scripts").mkdir()
    script = shutil.copy(ROOT / "scripts/make-secrets", tmp_path / "scripts")

    def run():
        subprocess.run(script, check=True)
        return dict(line.split("=") for line in (tmp_path / ".env").read_text().split())

    return run


def test_secrets_are_distinct_private_and_made_once(make_secrets, tmp_path):
    secrets = make_secrets()
    assert len(set(secrets.values())) == len(secrets)
    assert stat.S_IMODE((tmp_path / ".env").stat().st_mode) == 0o600
    assert make_secrets() == secrets


def test_secrets_join_a_file_written_by_hand(make_secrets, tmp_path):
    (tmp_path / ".env").write_text("API_KEY=mine\nDEMO=off")
    assert make_secrets().items() > {"API_KEY": "mine", "DEMO": "off"}.items()


def test_no_secret_has_a_default_and_the_manifests_ask_for_the_same_ones(make_secrets):
    names = make_secrets().keys()
    assert all(f"${{{name}:?" in COMPOSE and f"${{{name}:-" not in COMPOSE for name in names)
    sources = [each.get("valueFrom", {}) for container in CONTAINERS for each in container.get("env", ())]
    keys = [source["secretKeyRef"] for source in sources if "secretKeyRef" in source]
    assert {key["key"] for key in keys if not key.get("optional")} == names
    assert "Secret" not in {document["kind"] for document in DOCUMENTS}


def test_one_line_of_the_env_file_turns_on_the_audit_record_in_both_stacks(monkeypatch):
    assert SERVICES["service"]["environment"]["RINGFENCE_AUDIT"] == "${AUDIT:-}"
    (setting,) = (
        each for one in CONTAINERS for each in one.get("env", ()) if each["name"] == "RINGFENCE_AUDIT"
    )
    assert setting["valueFrom"]["secretKeyRef"] == {"name": "ringfence", "key": "AUDIT", "optional": True}
    monkeypatch.setenv("RINGFENCE_AUDIT", "")  # What Compose passes without that line.
    assert ServiceSettings().audit is None


def test_compose_publishes_its_ports_on_loopback_alone():
    ports = [port for service in SERVICES.values() for port in service.get("ports", ())]
    assert {port.split(":")[0] for port in ports} == {"127.0.0.1"}


def test_both_redis_servers_sync_every_write_and_never_evict():
    in_compose, in_kubernetes = (command for command in COMMANDS if command[0] == "redis-server")
    for command in in_compose, in_kubernetes:
        assert "--appendonly yes --appendfsync always --maxmemory-policy noeviction" in " ".join(command)


def test_compose_and_kubernetes_run_the_same_releases():
    pulled = {service["image"] for service in SERVICES.values() if "image" in service}
    assert pulled == {container["image"] for container in CONTAINERS if ":" in container.get("image", "")}


@pytest.mark.parametrize("command", [each for each in COMMANDS if "ringfence" in each], ids=" ".join)
def test_every_ringfence_command_line_parses(command):
    name, *arguments = command[command.index("ringfence") + 1 :]
    parsed = get_command(app).commands[name].make_context(name, arguments)
    assert not parsed.args
