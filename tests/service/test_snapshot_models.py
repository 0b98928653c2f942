import pytest

from ringfence.errors import MismatchError
from tests.fits import quick, with_split
from tests.graphs import plain_graph
from tests.service.running import Deployment, offline_scores
from training.run import train


def test_grand_is_trained_promoted_served_republished_and_rolled_back(tmp_path):
    with Deployment(tmp_path) as deployment:
        registry = deployment.launch(with_split(plain_graph())).registry
        run = train(deployment.graph, quick("grand", grand={"epochs": 20}), split="s", registry=registry)

        def score(*ids, **options):
            return deployment.http.post("/score", json={"node_ids": ids, **options}).json()

        with pytest.raises(MismatchError, match="cannot shadow"):
            registry.shadow(run.version)
        deployment.await_version(registry.promote(run.version))
        deployment.http.post("/nodes", json={"nodes": [{"id": "new"}]}).raise_for_status()
        reply = score("n1", "new", "nobody", explain=True)
        known, newer, unknown = reply["scores"]
        assert [known["score"]] == pytest.approx(
            offline_scores(run.model, deployment.graph, ["n1"]), abs=1e-5
        )
        assert known["reasons"] == []
        assert (newer["score"], newer["flagged"]) == (None, None)
        assert "newer than the model's snapshot" in newer["error"]
        assert "no node" in unknown["error"]
        assert reply["snapshot_age"] > 0

        deployment.publish(plain_graph(seed=1), "other")
        expected = offline_scores(run.model, deployment.graph, ["n1"])
        assert [score("n1")["scores"][0]["score"]] == pytest.approx(expected, abs=1e-5)

        deployment.await_version(registry.rollback())
        assert "snapshot_age" not in score("n1")
