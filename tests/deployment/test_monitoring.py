"""The queries themselves are run against a live service by the life cycle's end-to-end test."""

import re
import subprocess

from tests.deployment.prometheus import MONITORING, alert_rules, dashboard_panels, read_yaml

ALERTS = {rule["alert"] for rule in alert_rules()}


def promtool(*arguments):
    run = subprocess.run(["promtool", *arguments], cwd=MONITORING, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr


def test_prometheus_accepts_its_configuration():
    promtool("check", "config", "--syntax-only", "prometheus.yml")


def test_alerts_fire_when_they_should_and_only_then():
    promtool("test", "rules", "alerts.test.yml")


def test_every_alert_is_seen_to_fire():
    cases = [
        case for test in read_yaml("alerts.test.yml")["tests"] for case in test.get("alert_rule_test", ())
    ]
    assert {case["alertname"] for case in cases if case.get("exp_alerts")} == ALERTS


def test_the_operations_page_has_a_row_for_every_alert():
    page = (MONITORING.parent / "docs/operations.md").read_text()
    assert set(re.findall(r"^\| `(Ringfence\w+)`", page, re.MULTILINE)) == ALERTS


def test_every_panel_reads_the_provisioned_data_source():
    (source,) = read_yaml("grafana/provisioning/datasources/prometheus.yml")["datasources"]
    assert {panel["datasource"]["uid"] for panel in dashboard_panels()} == {source["uid"]}
