"""The manifests against a real Kubernetes API server on loopback. It has no nodes, so no pod runs."""

import json
import secrets
import shutil
import subprocess
import time
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.servers import free_port, wait_until

ROOT = Path(__file__).parents[2]
TOOLS = ("etcd", "kube-apiserver", "kubectl", "openssl")

pytestmark = pytest.mark.skipif(not all(map(shutil.which, TOOLS)), reason=f"needs {', '.join(TOOLS)}")


@pytest.fixture(scope="module")
def kubectl(tmp_path_factory):
    folder, token = tmp_path_factory.mktemp("cluster"), secrets.token_hex()
    etcd, peer, port = f"http://127.0.0.1:{free_port()}", f"http://127.0.0.1:{free_port()}", free_port()
    (folder / "tokens").write_text(f"{token},admin,1,system:masters")
    (folder / "config").touch()
    subprocess.run(["openssl", "genrsa", "-out", folder / "key"], check=True)
    servers = [
        f"etcd --listen-client-urls {etcd} --advertise-client-urls {etcd} --listen-peer-urls {peer}",
        f"kube-apiserver --etcd-servers {etcd} --bind-address 127.0.0.1 --secure-port {port} --cert-dir ."
        " --advertise-address 127.0.0.1 --endpoint-reconciler-type none --token-auth-file tokens"
        " --service-cluster-ip-range 10.0.0.0/24 --service-account-issuer test"
        " --service-account-key-file key --service-account-signing-key-file key",
    ]
    client = (
        f"kubectl --kubeconfig config --cache-dir cache --server https://127.0.0.1:{port} --token {token}"
    )
    client += " --certificate-authority apiserver.crt --request-timeout 60s --warnings-as-errors"

    def run(*arguments):
        return subprocess.run([*client.split(), *arguments], cwd=folder, capture_output=True, text=True)

    with ExitStack() as stack:
        log = stack.enter_context((folder / "log").open("w"))
        for server in servers:
            stack.callback(stack.enter_context(subprocess.Popen(server.split(), cwd=folder, stderr=log)).kill)
        wait_until(lambda: time.sleep(1) or run("get", "--raw", "/readyz").returncode == 0, 180)
        # A dry run does not create the namespace, whose labels make the server warn of a privileged pod.
        assert run("apply", "--filename", ROOT / "k8s/base/namespace.yaml").returncode == 0
        yield run


@pytest.fixture
def manifests(tmp_path):
    shutil.copytree(ROOT / "monitoring", tmp_path / "monitoring")
    return shutil.copytree(ROOT / "k8s", tmp_path / "k8s")


def dry_run(kubectl, folder):
    return kubectl("apply", "--dry-run=server", "--validate=strict", "--output=json", "--kustomize", folder)


def accepted(kubectl, folder):
    run = dry_run(kubectl, folder)
    assert run.returncode == 0, run.stderr
    return {(item["kind"], item["metadata"]["name"]): item for item in json.loads(run.stdout)["items"]}


def edit(file, old, new):
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new))


def test_the_server_accepts_the_system_and_its_pods_find_their_configuration(kubectl, manifests):
    objects = accepted(kubectl, manifests)
    for reader in ("StatefulSet", "prometheus"), ("Deployment", "grafana"):
        source = objects[reader]["spec"]["template"]["spec"]["volumes"][0]["configMap"]
        files = objects["ConfigMap", source["name"]]["data"]
        assert {item["key"] for item in source.get("items", ())} <= files.keys()


def test_the_server_accepts_retraining_on_gpus(kubectl, manifests):
    edit(manifests / "kustomization.yaml", "# components:\n#   - gpu", "components: [gpu]")
    job = accepted(kubectl, manifests)["CronJob", "retrain"]["spec"]["jobTemplate"]
    (container,) = job["spec"]["template"]["spec"]["containers"]
    ranks = container["args"][container["args"].index("--ranks") + 1]
    assert container["resources"]["limits"]["nvidia.com/gpu"] == ranks


def test_the_server_accepts_the_training_job(kubectl, manifests):
    job = accepted(kubectl, manifests / "train-job")["Job", "train"]["spec"]
    (container,) = job["template"]["spec"]["containers"]
    assert job["parallelism"] == job["completions"]
    assert f"--nnodes={job['completions']}" in container["args"]
    assert f"--nproc-per-node={container['resources']['limits']['nvidia.com/gpu']}" in container["args"]


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [("readinessProbe", "readynessProbe", "unknown field"), ("runAsNonRoot: true", "", "PodSecurity")],
)
def test_the_dry_run_catches_a_misspelt_field_and_a_pod_that_may_be_root(
    kubectl, manifests, old, new, complaint
):
    edit(manifests / "base/service.yaml", old, new)
    run = dry_run(kubectl, manifests)
    assert run.returncode != 0
    assert complaint in run.stderr
