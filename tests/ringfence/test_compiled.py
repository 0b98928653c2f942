import os
import subprocess
import sys

PROGRAM = """
import resource, signal, sys
from ringfence.compiled import compiled

if sys.argv[1:]:
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))

@compiled("i8(i8)")
def early(number):
    return number + 1

@compiled()
def late(number):
    return number + 2

print(early(1), late(1), len(early.stats.cache_hits) + len(late.stats.cache_hits))
"""


def test_machine_code_is_kept_and_a_full_disk_or_damaged_file_only_costs_compiling_it(tmp_path):
    (tmp_path / "program.py").write_text(PROGRAM)

    def run(*arguments):
        command = [sys.executable, tmp_path / "program.py", *arguments]
        return subprocess.check_output(
            command, env=os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}, text=True
        )

    assert [run("full"), run(), run()] == ["2 3 0\n", "2 3 0\n", "2 3 2\n"]
    for index in tmp_path.rglob("*.nbi"):
        index.write_bytes(b"")
    assert run() == "2 3 0\n"
