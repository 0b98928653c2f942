"""A real Prometheus on loopback, with the configuration, rules and dashboard in monitoring/."""

import json
import math
import re
import subprocess
import time
from contextlib import suppress
from pathlib import Path

import httpx
import yaml

from tests.servers import free_port, wait_until

MONITORING = Path(__file__).parents[2] / "monitoring"


def read_yaml(name):
    return yaml.safe_load((MONITORING / name).read_text())


def alert_rules():
    return [rule for group in read_yaml("alerts.yml")["groups"] for rule in group["rules"]]


def dashboard_panels():
    panels = json.loads((MONITORING / "grafana/dashboards/ringfence.json").read_text())["panels"]
    return [panel for panel in panels if panel["type"] != "row"]


def dashboard_queries():
    """With Grafana's one variable filled in."""
    targets = [target for panel in dashboard_panels() for target in panel["targets"]]
    return [target["expr"].replace("$__rate_interval", "10m") for target in targets]


class Queries:
    """Asks the Prometheus at `url`."""

    def __init__(self, url):
        self.url = url

    def query(self, expression):
        return [float(series["value"][1]) for series in self._series(expression)]

    def firing(self):
        return {series["metric"]["alertname"] for series in self._series('ALERTS{alertstate="firing"}')}

    def check_dashboard(self, seconds=30):
        """Every query of the dashboard, and every metric that an alert reads, must come to give a number."""
        metrics = {name for rule in alert_rules() for name in re.findall(r"ringfence_\w+", rule["expr"])}

        empty, deadline = [*dashboard_queries(), *sorted(metrics)], time.monotonic() + seconds
        while empty := [each for each in empty if not any(map(math.isfinite, self.query(each)))]:
            assert time.monotonic() < deadline, "No data from:\n" + "\n".join(empty)
            time.sleep(1)

    def _series(self, expression):
        reply = httpx.get(f"{self.url}/api/v1/query", params={"query": expression})
        assert reply.is_success, f"{expression}: {reply.text}"
        return reply.json()["data"]["result"]


class Prometheus(Queries):
    """Scrapes one service every second, and fires alerts without their wait."""

    def __init__(self, folder, service_url, key=None):
        self._address = f"127.0.0.1:{free_port()}"
        super().__init__(f"http://{self._address}")
        self._folder = Path(folder) / "prometheus"
        self._folder.mkdir(parents=True)
        config = read_yaml("prometheus.yml")
        config["global"] = {"scrape_interval": "1s", "evaluation_interval": "1s"}
        (job,) = config["scrape_configs"]
        del job["dns_sd_configs"]
        job["static_configs"] = [{"targets": [service_url.removeprefix("http://")]}]
        job["authorization"] = {"credentials": key or "unused"}
        rules = {"groups": [{"name": "all", "rules": [rule | {"for": "0s"} for rule in alert_rules()]}]}
        (self._folder / "prometheus.yml").write_text(yaml.safe_dump(config))
        (self._folder / "alerts.yml").write_text(yaml.safe_dump(rules))

    def __enter__(self):
        command = ["prometheus", "--config.file=prometheus.yml", "--storage.tsdb.path=data"]
        with (self._folder / "log").open("w") as log:
            self._process = subprocess.Popen(
                [*command, f"--web.listen-address={self._address}"], cwd=self._folder, stderr=log
            )
        try:
            wait_until(self._scraped)
        except TimeoutError:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.wait()

    def _scraped(self):
        time.sleep(0.2)
        with suppress(httpx.TransportError):
            return httpx.get(f"{self.url}/-/ready").is_success and self.query("up == 1")
