"""Drift, live quality, shadow scoring and the audit record, on two workers."""

import json
import stat
from dataclasses import replace

import httpx
import numpy as np
import pytest

from ringfence.graph.schema import DAY, NO_LABEL
from ringfence.scoring.traffic import describe_traffic
from tests.graphs import START, plain_graph, transactions_graph, transfers_graph
from tests.servers import wait_until
from tests.service.running import Deployment, offline_scores, quick_model, read_metrics

NODES = 1000
IDS = [f"n{row}" for row in range(NODES)]


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    folder = tmp_path_factory.mktemp("monitored")
    variables = {"RINGFENCE_AUDIT": str(folder / "audit"), "RINGFENCE_SHADOW_SHARE": "0.5"}
    with Deployment(folder, "--workers", "2", **variables) as deployment:
        yield deployment


def launch(fleet, contents):
    fleet.publish(contents)
    model = quick_model(fleet.graph)
    fleet.model = replace(model, reference=describe_traffic(model, fleet.graph))
    fleet.version = fleet.registry.promote(fleet.registry.register(fleet.model))
    await_both(fleet, f"version {fleet.version} as the champion")


def await_both(fleet, text):
    wait_until(lambda: fleet.log.read_text().count(text) == 2)


def post(fleet, route, **body):
    """On a new connection, which either worker may take."""
    return httpx.post(fleet.url + route, json=body, timeout=60).raise_for_status().json()


def drift(fleet):
    return httpx.get(f"{fleet.url}/drift").raise_for_status().json()


def window(fleet, scores):
    wait_until(lambda: all(each["scores"] == scores for each in drift(fleet)["windows"]))
    return drift(fleet)["windows"][0]


def await_outcomes(fleet, **expected):
    expected = {"caught": 0, "false_alarm": 0, "missed": 0, "cleared": 0} | expected
    wait_until(lambda: drift(fleet)["quality"][0]["outcomes"] == expected)
    return drift(fleet)["quality"][0]


def statuses(window):
    return {signal["name"]: signal["status"] for signal in [window["score"], *window["features"]]}


def test_usual_traffic_is_stable_and_a_shifted_feature_is_named(fleet):
    launch(fleet, plain_graph(NODES, 3000))
    assert set(statuses(window(fleet, 0)).values()) == {"not enough data"}
    assert not [name for name, *_ in read_metrics(fleet) if name.endswith(("_psi", "_rate"))]

    replies = [post(fleet, "/score", node_ids=[*IDS[at::10], "nobody"]) for at in range(10)]
    flagged = sum(bool(entry["flagged"]) for reply in replies for entry in reply["scores"])
    usual = window(fleet, NODES)
    assert set(statuses(usual).values()) == {"stable"}
    assert (usual["alert_rate"], usual["unknown_rate"]) == (flagged / NODES, 10 / 1010)
    assert usual["reference_alert_rate"] == pytest.approx(usual["alert_rate"])

    post(fleet, "/nodes", nodes=[{"id": node, "features": {"f1": 50}} for node in IDS])
    for rounds in (2, 3, 4):
        post(fleet, "/score", node_ids=IDS)
        shifted = window(fleet, rounds * NODES)
    assert [feature["status"] for feature in shifted["features"]] == ["drifted", "stable", "stable"]
    metrics = read_metrics(fleet)
    assert metrics["ringfence_drift_alarm", "1h", "feature"] == 1
    assert metrics["ringfence_feature_psi", "1h", "f1"] == shifted["features"][0]["psi"]
    assert 0 < metrics[("ringfence_newest_write_age_seconds",)] < 60


def test_a_nodes_decision_is_kept_while_its_label_is_corrected_withdrawn_and_erased(fleet):
    launch(fleet, plain_graph(NODES, 3000))
    unlabelled = [node for node, label in zip(IDS, fleet.graph.labels, strict=True) if label == NO_LABEL]
    order = np.argsort(offline_scores(fleet.model, fleet.graph, unlabelled))
    low, lower, high = (unlabelled[order[place]] for place in (1, 0, -1))
    fitted = IDS[np.argmax(fleet.graph.labels == 1)]

    def label(time, **labels):
        post(fleet, "/labels", labels=[{"id": id, "label": it, "time": time} for id, it in labels.items()])

    label(20, **{high: 1, low: 1, lower: 0, fitted: 1, "nobody": 1})
    quality = await_outcomes(fleet, caught=1, missed=1, cleared=1)
    assert (quality["precision"], quality["recall"]) == (1, 0.5)
    label(10, **{lower: 1})
    label(30, **{high: 0, low: None})
    await_outcomes(fleet, false_alarm=1, cleared=1)
    fleet.http.delete(f"/nodes/{high}")
    assert await_outcomes(fleet, cleared=1)["precision"] is None


def test_transactions_count_once_and_are_judged_when_their_label_delay_has_passed(fleet):
    launch(fleet, transactions_graph())

    def row(name, day, risk):
        return {
            "id": name,
            "time": START + day * DAY,
            "amount": risk,
            "risk": risk,
            "card": name,
            "shop": name,
        }

    rows = [row(f"t{number}", 61, number % 5 - 1) for number in range(20)]
    flags = [entry["flagged"] for entry in post(fleet, "/transactions", transactions=rows)["scores"]]
    post(fleet, "/transactions", transactions=rows)
    post(fleet, "/labels", labels=[{"id": rows[flags.index(True)]["id"], "label": 1}])
    await_outcomes(fleet)
    post(fleet, "/transactions", transactions=[row("later", 69, 0)])
    await_outcomes(fleet, caught=1, false_alarm=sum(flags) - 1, cleared=flags.count(False))


def test_busy_accounts_coming_up_more_often_is_not_drift(fleet):
    launch(fleet, transfers_graph(2000, 8000))
    rng = np.random.default_rng(1)
    pairs = (rng.random((200, 2)) ** 3 * 2000).astype(int).tolist()
    count = 0
    for src, dst in pairs:
        row = {"src": f"n{src}", "dst": f"n{dst}", "time": START + 59 * DAY, "amount": rng.lognormal(3)}
        count += len(fleet.http.post("/transactions", json={"transactions": [row]}).json()["scores"])
    assert statuses(window(fleet, count))["in: transfers"] == "stable"


def test_a_challenger_scores_its_share_and_changes_no_reply(fleet):
    launch(fleet, plain_graph())
    before = post(fleet, "/score", node_ids=IDS[:1])
    window(fleet, 1)
    version = fleet.registry.shadow(fleet.registry.register(replace(fleet.model, threshold=2.0)))
    await_both(fleet, f"version {version} as the challenger")
    assert post(fleet, "/score", node_ids=IDS[:1] * 2)["scores"] == before["scores"] * 2
    highest = IDS[np.argmax(offline_scores(fleet.model, fleet.graph, IDS[:200]))]
    post(fleet, "/score", node_ids=[highest] * 100)
    wait_until(lambda: read_metrics(fleet)["ringfence_shadow_score_count", "challenger"] == 51)
    metrics = read_metrics(fleet)
    assert metrics[("ringfence_shadow_disagreements_total",)] in (50, 51)
    sums = [metrics["ringfence_shadow_score_sum", model] for model in ("champion", "challenger")]
    assert sums[0] == pytest.approx(sums[1])
    fleet.registry.stop_shadowing()
    wait_until(lambda: read_metrics(fleet)[("ringfence_challenger_version",)] == 0)


def test_the_audit_record_ties_each_score_to_its_request_model_and_graph(fleet):
    launch(fleet, plain_graph())
    audit = fleet.folder / "audit"
    audit.touch()
    audit.rename(fleet.folder / "rotated")
    named = fleet.http.post("/score", json={"node_ids": IDS}, headers={"X-Request-ID": 'a"b'})
    explained = fleet.http.post("/score", json={"node_ids": ["n1"], "explain": True})
    refused = fleet.http.post("/score", json={}, headers={"X-Request-ID": "x" * 200})
    names = [reply.headers["X-Request-ID"] for reply in (named, explained, refused)]
    wait_until(lambda: audit.exists() and names[1] in audit.read_text())

    records = {record["request_id"]: record for record in map(json.loads, audit.read_text().splitlines())}
    assert (names[0], len(set(names)), names[2] in records) == ('a"b', 3, False)
    assert records['a"b']["reply"] == named.json()
    reply = records[names[1]]["reply"]
    assert (reply["model_version"], reply["graph_id"]) == (str(fleet.version), fleet.graph.id)
    assert set(reply["scores"][0]) == {"node_id", "score", "flagged"}
    assert stat.S_IMODE(audit.stat().st_mode) == 0o600


def test_with_the_store_down_metrics_still_answer_and_every_log_line_is_json(fleet):
    launch(fleet, plain_graph())
    fleet.redis.kill()
    try:
        assert read_metrics(fleet)[("ringfence_store_up",)] == 0
        assert fleet.http.get("/drift").status_code == 503
    finally:
        fleet.redis.start()
    assert read_metrics(fleet)[("ringfence_store_up",)] == 1
    assert all(json.loads(line)["message"] for line in fleet.log.read_text().splitlines())
