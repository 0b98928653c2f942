"""Where a file or folder is made before it is moved into place."""

import fcntl
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

_SUFFIX = ".ringfence-draft"
_LOCK = ".lock"


@contextmanager
def scratch_in(folder: Path) -> Iterator[Path]:
    """A hidden temporary folder in `folder`. Any that a killed command left there is removed first."""
    folder.mkdir(parents=True, exist_ok=True)
    for left in folder.glob(f".*{_SUFFIX}/{_LOCK}"):
        with suppress(OSError), left.open("r+") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            shutil.rmtree(left.parent)
    with TemporaryDirectory(_SUFFIX, ".", folder) as name, Path(name, ".new").open("w") as lock:
        # The system drops the lock when its process dies. It gets its name only once it is held.
        with suppress(OSError):  # Some network file systems have no locks; nothing is then removed.
            fcntl.flock(lock, fcntl.LOCK_EX)
            Path(lock.name).rename(Path(name, _LOCK))
        yield Path(name)
