import socket
import traceback
from pathlib import Path

import pytest

from model_registry.registry import Registry
from ringfence.errors import RegistryError
from ringfence.settings import Settings
from tests.graphs import plain_graph
from tests.model_registry.running import mlflow_server
from tests.servers import free_port
from tests.service.running import Deployment, offline_scores

PASSWORD = "hunter%402"


@pytest.mark.parametrize("scheme", ["http", "postgresql", "mistyped"])
def test_an_unreachable_mlflow_is_an_error_that_shows_no_password(scheme):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        with pytest.raises(RegistryError, match=address) as error:
            Registry(Settings(tracking_uri=f"{scheme}://me:{PASSWORD}@{address}")).versions()
    assert "hunter" not in "".join(traceback.format_exception(error.value))


def test_a_database_that_cannot_be_opened_is_not_retried(tmp_path):
    with pytest.raises(RegistryError, match="unable to open"):
        Registry(Settings(tracking_uri=f"sqlite:///{tmp_path}")).versions()


def test_a_service_loads_from_a_real_server_and_keeps_its_model_when_that_goes_down(tmp_path):
    port = free_port()
    with Deployment(tmp_path, MLFLOW_TRACKING_URI=f"http://me:{PASSWORD}@127.0.0.1:{port}") as service:
        with mlflow_server(tmp_path, port):
            with pytest.raises(RegistryError, match="ringfence train"):
                service.registry.promote()
            service.launch(plain_graph())
            assert [(v.number, v.aliases) for v in service.registry.versions()] == [(1, ("champion",))]
        service.await_log("Keeping version 1")
        expected = offline_scores(service.model, service.graph, ["n0"])
        assert [service.client.score(["n0"]).scores[0].score] == pytest.approx(expected, abs=1e-5)
        assert service.http.get("/readyz").is_success
    assert "hunter" not in service.log.read_text()


def test_an_interrupted_first_use_leaves_no_half_made_database(monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        patch.setattr("mlflow.store.db.utils._upgrade_db", interrupt)
        Registry().aliases()
    assert not (Settings().home / "mlflow.db").exists()
    assert Registry().aliases() == {}


def test_a_home_whose_name_looks_like_part_of_a_url_holds_its_own_database(tmp_path):
    home = tmp_path / "feature%2Fx?y"
    assert Registry(Settings(home=home)).aliases() == {}
    assert [path.relative_to(tmp_path) for path in tmp_path.rglob("*.db")] == [Path(home.name, "mlflow.db")]
