"""Checkpoints, from which a killed job resumes. Rank 0 alone touches the files."""

import json
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load, save
from torch import Generator, Tensor, nn
from torch.optim import Optimizer
from xxhash import xxh3_64

from ringfence.errors import InputError
from ringfence.graph.ranks import Ranks

FORMAT = 2


def fingerprint(*parts: object) -> int:
    """A hash of arrays, and of anything whose `repr` says all about it."""
    digest = xxh3_64()
    for part in parts:
        digest.update(part.tobytes() if isinstance(part, np.ndarray) else repr(part).encode())
    return digest.intdigest()


@dataclass(frozen=True)
class Checkpoint:
    """The saved state of one network's training. Every rank must call `restore`.

    Of `parts`, modules, optimisers, generators and tensors are kept, and must be alike on every rank.
    """

    file: Path
    ranks: Ranks

    def save(self, parts: dict[str, object], notes: dict[str, Any]) -> None:
        if self.ranks.rank:
            return
        tensors = {"notes": torch.tensor(list(json.dumps(notes).encode()), dtype=torch.uint8)}
        for name, part in parts.items():
            tensors |= {f"{name}/{key}": tensor.cpu().clone() for key, tensor in self._state(part).items()}
        self.file.parent.mkdir(parents=True, exist_ok=True)
        draft = self.file.with_suffix(".draft")
        with draft.open("wb") as file:
            file.write(save(tensors))
            file.flush()
            os.fsync(file.fileno())
        draft.replace(self.file)

    def restore(self, parts: dict[str, object]) -> dict[str, Any] | None:
        """Put `parts` back as they were saved, and give the notes; None if nothing was saved."""
        here = not self.ranks.rank and self.file.exists()
        if not (saved := self.ranks.broadcast(self.file.read_bytes() if here else b"")):
            return None
        try:
            tensors = load(saved)
        except SafetensorError as error:
            raise InputError(f"The checkpoint {self.file} is damaged. Delete it to start afresh.") from error
        for name, part in parts.items():
            prefix = f"{name}/"
            self._set(
                part, {key.removeprefix(prefix): t for key, t in tensors.items() if key.startswith(prefix)}
            )
        return dict(json.loads(tensors["notes"].numpy().tobytes()))

    def _state(self, part: object) -> dict[str, Tensor]:
        if isinstance(part, nn.Module):
            return part.state_dict()
        if isinstance(part, Optimizer):
            state = part.state_dict()["state"]
            return {f"{number}.{key}": value for number in state for key, value in state[number].items()}
        if isinstance(part, Generator):
            return {"state": part.get_state()}
        return {"value": part} if isinstance(part, Tensor) else {}

    def _set(self, part: object, saved: dict[str, Tensor]) -> None:
        if isinstance(part, nn.Module):
            part.load_state_dict(saved)
        elif isinstance(part, Optimizer):
            state: dict[int, dict[str, Tensor]] = {}
            for key, tensor in saved.items():
                number, name = key.split(".")
                state.setdefault(int(number), {})[name] = tensor
            part.load_state_dict(part.state_dict() | {"state": state})
        elif isinstance(part, Generator):
            part.set_state(saved["state"])
        elif isinstance(part, Tensor):
            part.copy_(saved["value"])


@dataclass(frozen=True)
class Checkpoints:
    """A folder with a checkpoint for each network that a job trains. Jobs may share it."""

    folder: Path
    _used: set[Path] = field(default_factory=set)

    def of(self, ranks: Ranks, *identity: object) -> Checkpoint:
        """`identity` is all that decides the network, so that no other run's state is ever taken up."""
        file = self.folder / f"network-{fingerprint(FORMAT, ranks.count, *identity):016x}.safetensors"
        self._used.add(file)
        return Checkpoint(file, ranks)

    def clear(self) -> None:
        """Delete this job's checkpoints, once its model is safe."""
        for file in self._used:
            file.unlink(missing_ok=True)
