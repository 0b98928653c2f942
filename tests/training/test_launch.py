import ipaddress
import json
import os
import shutil
import signal
import subprocess
import sys
from contextlib import suppress

import numpy as np
import psutil
import pytest
from torch import distributed

from model_registry.registry import Registry
from ringfence.errors import InputError, LostRankError
from ringfence.graph.build import write_graph
from ringfence.graph.partition import Partition
from ringfence.graph.partitioning import partition
from ringfence.graph.ranks import Ranks
from ringfence.graph.source import FolderSource
from ringfence.scoring.scorer import score_nodes
from tests.fits import quick, with_split
from tests.graphs import plain_graph, transfers_graph
from tests.ranks import on_ranks
from training.checkpoints import Checkpoint, Checkpoints
from training.job import Job
from training.launch import device_of, fit_on_ranks, open_graph

CONFIG = quick("consisgad", consisgad={"steps": 6, "fanouts": (4,)}, scalings=("log",))


@pytest.fixture
def graph(tmp_path):
    return write_graph(with_split(transfers_graph()), tmp_path / "graph")


def other_ranks():
    return [child for child in psutil.Process().children() if "training.launch" in child.cmdline()]


def listening(process):
    return {each.laddr for each in process.net_connections("tcp") if each.status == psutil.CONN_LISTEN}


def test_a_job_that_loses_a_rank_resumes_and_gives_the_same_model(graph, tmp_path, monkeypatch):
    save, saved_at, addresses, earlier = Checkpoint.save, [], set(), listening(psutil.Process())

    def save_and_kill(checkpoint, parts, notes):
        save(checkpoint, parts, notes)
        saved_at.append(notes["step"])
        if len(saved_at) == 3:
            (other,) = other_ranks()
            addresses.update(listening(other) | listening(psutil.Process()) - earlier)
            other.kill()

    def run(checkpoints=None):
        return fit_on_ranks(
            graph, CONFIG, ranks=2, split=graph.splits["s"], device="cpu", checkpoints=checkpoints
        )

    monkeypatch.setattr(Checkpoint, "save", save_and_kill)
    environment = dict(os.environ)
    with pytest.raises(LostRankError, match="Run it again to resume"):
        run(Checkpoints(tmp_path / "saved"))
    resumed, unbroken = run(Checkpoints(tmp_path / "saved")), run()

    assert saved_at[:6] == [1, 2, 3, 4, 5, 6]
    assert resumed.curves == unbroken.curves
    np.testing.assert_array_equal(resumed.predictions["test"].model, unbroken.predictions["test"].model)
    assert resumed.model.reference is not None
    assert addresses
    assert all(ipaddress.ip_address(address.ip).is_loopback for address in addresses)
    assert not other_ranks()
    assert all(
        os.environ.get(name) == environment.get(name) for name in ("GLOO_SOCKET_IFNAME", "OMP_NUM_THREADS")
    )


@pytest.mark.parametrize("chosen", [False, True])
def test_parts_are_written_beside_the_graph_unless_tmpdir_is_set(graph, tmp_path, monkeypatch, chosen):
    def full_disk(graph, parts, out):
        raise OSError(out)

    monkeypatch.setattr("training.launch.partition", full_disk)
    monkeypatch.setattr("tempfile.tempdir", None)
    (tmp_path / "large").mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "large")) if chosen else monkeypatch.delenv("TMPDIR", False)
    with pytest.raises(OSError, match="parts") as raised:
        fit_on_ranks(graph, CONFIG, ranks=2, device="cpu")
    scratch = raised.value.args[0].parent
    assert scratch.parent == (tmp_path / "large" if chosen else tmp_path)
    assert not scratch.exists()


def test_a_rank_that_fails_later_says_why_whatever_the_folder_is_called(graph, tmp_path, monkeypatch):
    (folder := tmp_path / "data#2?").mkdir()
    monkeypatch.setattr("training.launch.gettempdir", lambda: folder)
    parts = partition(graph, 2, tmp_path / "parts").path
    with (parts / "part-1.offsets.npy").open("r+b") as file:
        file.seek(-1, os.SEEK_END)
        file.write(b"\x01")
    with pytest.raises(LostRankError, match=r"part-1\.offsets\.npy"):
        fit_on_ranks(Partition(parts, Ranks(0, 2)), quick(), ranks=2, split="s")


def test_a_rank_that_cannot_start_says_why(graph, tmp_path):
    parts = partition(graph, 2, tmp_path / "parts").path
    (parts / "part-1.members.npy").unlink()
    with pytest.raises(LostRankError, match=r"Rank 1 ended .*part-1.members.npy is missing"):
        fit_on_ranks(open_graph(parts, 2), CONFIG, ranks=2, device="cpu")


@pytest.mark.parametrize(
    ("config", "ranks", "fault"),
    [(CONFIG, 0, "from 1 to"), (CONFIG, 999, "from 1 to"), (quick("grand"), 2, "GRAND")],
)
def test_what_cannot_be_spread_is_refused_before_any_rank_starts(graph, config, ranks, fault):
    with pytest.raises(InputError, match=fault):
        fit_on_ranks(graph, config, ranks=ranks)


def join_with_own_seed(ranks, parts, rendezvous):
    distributed.destroy_process_group()
    job = Job(CONFIG.model_copy(update={"seed": ranks.rank}), None, "cpu", None)
    with pytest.raises(InputError, match="Rank 1 differs from rank 0"):
        job.join(Partition(parts, ranks), rendezvous, device_of("cpu"))


def test_ranks_with_different_options_refuse_to_train(graph, tmp_path):
    on_ranks(2, join_with_own_seed, partition(graph, 2, tmp_path / "parts").path, tmp_path / "meet")


# Two new network namespaces, joined by a virtual wire and to nothing else.
TWO_MACHINES = """
set -e
unshare --net sleep 600 >/dev/null 2>&1 & peer=$!
trap 'kill $peer' EXIT
while [ "$(readlink /proc/$peer/ns/net)" = "$(readlink /proc/$$/ns/net)" ]; do sleep 0.01; done
there="nsenter --target $peer --net"
ip link add wire type veth peer name wire netns $peer
ip link set lo up; ip address add 10.0.0.1/24 dev wire; ip link set wire up
$there ip link set lo up; $there ip address add 10.0.0.2/24 dev wire; $there ip link set wire up
[ $# = 0 ] && exit
export GLOO_SOCKET_IFNAME=wire
torchrun="-m torch.distributed.run --nnodes 2 --nproc-per-node 1 --master-addr 10.0.0.1 --master-port 29500"
python=$1; shift
(cd machine-1; $there "$python" $torchrun --node-rank 1 "$@") & other=$!
(cd machine-0; "$python" $torchrun --node-rank 0 "$@")
wait $other
"""


def on_two_machines(folder, *command):
    namespaces = ["unshare", "--user", "--map-root-user", "--net", "sh", "-c", TWO_MACHINES, "sh", *command]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(namespaces, cwd=folder, text=True, start_new_session=True, **pipes) as process:
        try:
            return *process.communicate(timeout=600), process.returncode
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGTERM)


def test_torchrun_trains_across_network_namespaces_and_registers_one_ordinary_model(tmp_path):
    if not shutil.which("unshare") or on_two_machines(tmp_path)[-1]:
        pytest.skip("needs network namespaces")
    graph = write_graph(with_split(plain_graph()), tmp_path / "graph")
    parts = partition(graph, 2, tmp_path / "parts").path
    for rank in (0, 1):
        others = shutil.ignore_patterns(f"part-{1 - rank}.*")
        shutil.copytree(parts, tmp_path / f"machine-{rank}" / "parts", ignore=others)
    (tmp_path / "quick.toml").write_text("consisgad.steps = 4\nforest.trees = 5\nforest.rounds = 5")

    train = [
        "-m",
        "ringfence_cli",
        "train",
        "parts",
        "--split=s",
        "--device=cpu",
        "--config=../quick.toml",
        "--json",
    ]
    output, errors, status = on_two_machines(tmp_path, sys.executable, *train)
    assert status == 0, errors
    version, model = Registry().load(json.loads(output)["version"])
    assert [each.number for each in Registry().versions()] == [version]
    assert model.lineage.graph_id == graph.id
    assert np.isfinite(score_nodes(model, FolderSource(graph), np.arange(len(graph)))).all()
