import subprocess
import sys

import pytest

UNUSED = {"--help": {"torch", "mlflow"}, "export --out out": {"torch", "mlflow"}, "models": {"torch"}}


@pytest.mark.parametrize("line", UNUSED)
def test_a_command_loads_no_heavy_library_that_it_does_not_use(line, tmp_path):
    command = [sys.executable, "-X", "importtime", "-m", "ringfence_cli", *line.split()]
    lines = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stderr.splitlines()
    loaded = {each.rpartition("|")[2].strip() for each in lines}
    assert "typer" in loaded
    assert not loaded & UNUSED[line]
