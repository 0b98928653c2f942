"""The compose file. `scripts/check-images` builds the images and runs the tests that need them."""

import os
import shutil

import httpx
import pytest
import redis

from service.client import Client
from tests.deployment.compose import SECRETS, Stack, configure
from tests.deployment.prometheus import Queries
from tests.servers import wait_until

SERVICE = "http://127.0.0.1:8000"

pytestmark = pytest.mark.skipif(not shutil.which("docker-compose"), reason="needs docker-compose")


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    if not os.environ.get("RINGFENCE_TEST_IMAGES"):
        pytest.skip("run by scripts/check-images")
    with Stack(tmp_path_factory.mktemp("stack")) as stack:
        stack.up()
        stack.await_health("service")
        yield stack


@pytest.fixture
def client(stack):
    with Client(SERVICE, api_key=stack.secrets["API_KEY"]) as client:
        yield client


def test_the_file_is_valid():
    run = configure(dict.fromkeys(SECRETS, "secret"))
    assert (run.returncode, run.stderr) == (0, "")


@pytest.mark.parametrize("missing", SECRETS)
def test_nothing_starts_with_an_empty_secret(missing):
    run = configure(dict.fromkeys(SECRETS, "secret") | {missing: ""})
    assert run.returncode != 0
    assert f"{missing} is missing a value: run scripts/make-secrets" in run.stderr


def test_the_image_scores_and_not_as_root(stack, client):
    assert 0 < client.score([7]).scores[0].score < 1
    assert stack.run("service", "id", "-u").stdout == b"10001\n"


def test_the_image_starts_without_compiling(stack):
    program = (
        "from ringfence.models.trees import _walk; print(len(_walk.stats.cache_hits), _walk.stats.cache_path)"
    )
    found = stack.run("service", "python", "-c", program, check=True).stdout
    assert found.startswith(b"1 /opt/venv/")


def test_the_service_and_redis_ask_for_their_secrets(stack):
    assert httpx.post(f"{SERVICE}/score", json={"node_ids": [7]}).status_code == 401
    as_prometheus = {"Authorization": f"Bearer {stack.secrets['READ_KEY']}"}
    assert httpx.delete(f"{SERVICE}/nodes/7", headers=as_prometheus).status_code == 403
    with pytest.raises(redis.AuthenticationError):
        redis.Redis("127.0.0.1", protocol=2).ping()


def test_the_demo_fills_the_dashboard_and_leaves_no_alert_pending(stack):
    prometheus = Queries("http://127.0.0.1:9090")
    prometheus.check_dashboard(seconds=300)
    # An alert that was pending until the first retraining clears only at the next evaluation.
    wait_until(lambda: not prometheus.query("ALERTS"))


def test_a_second_start_seeds_nothing(stack, client):
    before = stack.run("retrainer", "ringfence", "models", check=True).stdout
    stack.start("seed")
    assert stack.processes["seed"].wait(120) == 0
    assert stack.run("retrainer", "ringfence", "models").stdout == before


def test_mlflow_is_restored_from_a_tar_file_while_the_service_goes_on(stack, client):
    before = client.score([7]).model_version
    stack.stop("mlflow")
    archive = stack.run("mlflow", "tar", "-c", ".", check=True).stdout
    shutil.rmtree(stack.folder / "mlflow")
    assert client.score([7]).model_version == before
    stack.run("mlflow", "tar", "-x", input=archive, check=True)
    stack.start("mlflow")
    stack.await_health("mlflow")
    assert stack.stop("service") == 0
    stack.start("service")
    stack.await_health("service")
    assert client.score([7]).model_version == before


def test_no_secret_is_logged(stack):
    logs = "".join(map(stack.log, stack.services))
    assert not [name for name, secret in stack.secrets.items() if secret in logs]
