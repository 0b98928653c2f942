import json
import os
import shlex
import subprocess
import sys

import httpx


def test_the_demo_answers_its_own_curl_line_and_leaves_nothing_behind(tmp_path):
    (scratch := tmp_path / "scratch").mkdir()
    real = {name: f"sqlite:///{tmp_path / name}" for name in ("RINGFENCE_STORE", "MLFLOW_TRACKING_URI")}
    variables = (
        os.environ | real | {"RINGFENCE_API_KEYS": "real", "RINGFENCE_AUDIT": "audit", "TMPDIR": str(scratch)}
    )
    command = [sys.executable, "-m", "ringfence_cli", "demo", "--port", "0"]
    with subprocess.Popen(command, cwd=tmp_path, env=variables, stdout=subprocess.PIPE, text=True) as demo:
        try:
            _, url, *_, body = shlex.split(next(line for line in demo.stdout if "curl" in line))
            suspect, ordinary = httpx.post(url, json=json.loads(body), timeout=60).json()["scores"]
        finally:
            demo.terminate()
    assert (suspect["flagged"], ordinary["flagged"]) == (True, False)
    assert demo.returncode == 0
    assert list(tmp_path.iterdir()) == [scratch]
    assert not list(scratch.glob("ringfence*"))
