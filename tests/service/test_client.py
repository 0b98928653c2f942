import socket
import subprocess
import sys

import pytest

from service.client import Client, ServiceError


def test_the_client_imports_nothing_heavy():
    code = "import sys, service.client; print(*sys.modules)"
    imported = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"torch", "fastapi", "mlflow", "numpy"} & set(imported)


def test_a_service_that_does_not_answer_is_an_error_with_no_status():
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"http://127.0.0.1:{silent.getsockname()[1]}"
        with (
            Client(url, timeout=0.05) as client,
            pytest.raises(ServiceError, match="did not answer") as error,
        ):
            client.model()
    assert error.value.status is None


def test_one_string_is_not_taken_for_a_list_of_ids(served):
    with pytest.raises(TypeError, match="list of ids"):
        served.client.score("n12")


def test_the_model_is_described(served):
    info = served.client.model()
    assert (info.model_version, info.kind, info.graph_id) == ("1", "forest", served.graph.id)
    assert (info.columns, info.threshold) == (("f0", "f1", "f2"), served.model.threshold)
