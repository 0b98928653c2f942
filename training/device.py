"""Where training runs."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from ringfence.errors import InputError


def choose_device(name: str = "auto") -> torch.device:
    """The device for `auto`, `cpu` or `cuda`. `auto` is the GPU if there is one."""
    if name not in ("auto", "cpu", "cuda"):
        raise InputError(f"The device must be auto, cpu or cuda, not {name!r}.")
    if name != "cpu" and torch.cuda.is_available():
        return torch.device("cuda", torch.cuda.current_device())
    if name == "cuda":
        cause = "finds no GPU" if torch.version.cuda else "was built without CUDA"
        raise InputError(f"Cannot train on cuda: torch {torch.__version__} {cause}. Use --device cpu.")
    return torch.device("cpu")


@contextmanager
def threads(count: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)
