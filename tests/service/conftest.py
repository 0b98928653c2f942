import pytest

from tests.graphs import plain_graph
from tests.service.running import Deployment


@pytest.fixture(scope="session")
def served(tmp_path_factory):
    """Shared by many tests, so none may change the nodes n0 to n199 or the champion."""
    with Deployment(tmp_path_factory.mktemp("served")) as deployment:
        yield deployment.launch(plain_graph())
