"""What every rank of a training job does, and how one that is started here is told."""

import json
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
import torch
from torch import distributed

from ringfence.errors import InputError, LostRankError
from ringfence.graph.folder import Graph
from ringfence.graph.partition import Partition
from ringfence.scoring.traffic import describe_traffic
from training.checkpoints import Checkpoints, fingerprint
from training.config import TrainConfig
from training.fitting import Fit, fit
from training.replicas import TIMEOUT
from training.splits import Split


@dataclass(frozen=True)
class Job:
    config: TrainConfig
    split: Split
    device: str
    checkpoints: Checkpoints | None

    def run(self, graph: Graph, device: torch.device) -> Fit:
        result = fit(graph, self.config, split=self.split, device=device, checkpoints=self.checkpoints)
        return replace(result, model=replace(result.model, reference=describe_traffic(result.model, graph)))

    def join(self, part: Partition, rendezvous: Path | None, device: torch.device) -> Fit:
        """Meet the other ranks at a file, or where torchrun says. Make sure of the same job, and run it."""
        ranks = part.ranks
        if device.type == "cuda":
            torch.cuda.set_device(device)
        try:
            # Not as a file:// address, which torch would cut at a # or ?.
            store = distributed.FileStore(str(rendezvous), ranks.count) if rendezvous else None  # type: ignore[attr-defined]
            distributed.init_process_group("gloo", None, TIMEOUT, ranks.count, ranks.rank, store)
            mine = fingerprint(
                part.id,
                part.layout,
                self.config.model_dump_json(),
                self.split,
                device.type,
                not self.checkpoints,
            )
            everyone = ranks.gather(np.array([mine], np.uint64))[:, 0]
            if len(odd := np.flatnonzero(everyone != everyone[0])):
                raise InputError(
                    f"Rank {odd[0]} differs from rank 0 in its partition, options or kind of device. "
                    "Run the same command on every machine, on copies of the same folder."
                )
            return self.run(part, device)
        except RuntimeError as error:
            # gloo's errors have no class of their own.
            if not isinstance(error, distributed.DistError) and "gloo" not in str(error):
                raise
            advice = (
                "Run it again to resume." if self.checkpoints else "With --checkpoints, a rerun would resume."
            )
            cause = str(error).splitlines()[0].split("] ", 1)[-1].split(". ")[0]
            raise LostRankError(
                f"Rank {ranks.rank} lost touch with another rank ({cause}). {advice}"
            ) from error
        finally:
            if distributed.is_initialized():
                distributed.destroy_process_group()

    def save(self, folder: Path) -> None:
        saved = {
            "config": self.config.model_dump(mode="json"),
            "split": self.split if isinstance(self.split, str) else None,
            "device": self.device,
            "checkpoints": self.checkpoints and str(self.checkpoints.folder),
        }
        (folder / "job.json").write_text(json.dumps(saved))
        if isinstance(self.split, np.ndarray):
            np.save(folder / "split.npy", self.split)

    @classmethod
    def load(cls, folder: Path) -> Self:
        saved = json.loads((folder / "job.json").read_text())
        split = np.load(folder / "split.npy") if (folder / "split.npy").exists() else saved["split"]
        checkpoints = saved["checkpoints"] and Checkpoints(Path(saved["checkpoints"]))
        return cls(TrainConfig.from_dict(saved["config"]), split, saved["device"], checkpoints)
