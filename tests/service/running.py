"""`ringfence serve` as a process of its own, over a real Redis and a registry."""

import os
import re
import subprocess
import sys
from functools import cached_property

import httpx
from prometheus_client.parser import text_string_to_metric_families

from model_registry.registry import Registry
from ringfence.graph.build import write_graph
from ringfence.graph.source import FolderSource
from ringfence.scoring.scorer import headline, score_nodes
from ringfence.settings import Settings
from ringfence.store.publish import publish
from ringfence.store.store import Store
from service.client import Client
from tests.servers import RedisServer, wait_until
from training.config import TrainConfig
from training.fitting import fit


def quick_model(graph, seed=0, split=None):
    return fit(
        graph, TrainConfig(model="forest", seed=seed, forest={"trees": 5, "rounds": 5}), split=split
    ).model


def offline_scores(model, graph, ids):
    source = FolderSource(graph)
    return headline(score_nodes(model, source, source.locate(ids)[0])).tolist()


def read_metrics(deployment, key="unused"):
    """Each series, by its name and then its labels' values in order."""
    text = httpx.get(f"{deployment.url}/metrics", headers={"Authorization": f"Bearer {key}"}, timeout=60).text
    families = text_string_to_metric_families(text)
    return {(s.name, *sorted(s.labels.values())): s.value for family in families for s in family.samples}


class Deployment:
    def __init__(self, folder, *options, **variables):
        self.folder, self.redis, self.log = folder, RedisServer(folder / "redis"), folder / "log"
        own = {"RINGFENCE_HOME": str(folder), "RINGFENCE_STORE": self.redis.url}
        self.variables = {**own, "MLFLOW_TRACKING_URI": "", "RINGFENCE_API_KEYS": "", **variables}
        self.options = options
        tracking_uri = self.variables["MLFLOW_TRACKING_URI"] or None
        self.store_url = self.variables["RINGFENCE_STORE"]
        self.registry = Registry(Settings(home=folder, store=self.store_url, tracking_uri=tracking_uri))

    def __enter__(self):
        self.redis.start()
        command = [sys.executable, "-m", "ringfence_cli", "serve", "--port", "0", *self.options]
        with self.log.open("w") as log:
            self.process = subprocess.Popen(
                command, env=os.environ | self.variables, stdout=subprocess.PIPE, stderr=log, text=True
            )
        self.url = re.search(r"http://\S+", self.process.stdout.readline())[0]
        self.port = httpx.URL(self.url).port
        self.http = httpx.Client(base_url=self.url, timeout=60)
        return self

    def __exit__(self, *_):
        self.process.terminate()
        self.process.communicate(timeout=60)
        self.redis.kill()

    @cached_property
    def client(self):
        return Client(self.url)

    def publish(self, contents, name="graph"):
        self.graph = write_graph(contents, self.folder / name)
        with Store(self.store_url) as store:
            return publish(self.graph, store, home=self.folder, discard_writes=True)

    def launch(self, contents):
        """Publish a graph, promote a model of it, and wait until that serves."""
        self.publish(contents)
        self.model = quick_model(self.graph)
        self.version = self.registry.promote(self.registry.register(self.model))
        wait_until(lambda: self.http.get("/readyz").is_success)
        return self

    def await_version(self, version):
        wait_until(lambda: self.http.get("/model").json().get("model_version") == str(version))

    def await_log(self, text):
        wait_until(lambda: text in self.log.read_text())
