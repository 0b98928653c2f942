"""For scoring a whole graph: a network encodes each node once, and not once for every node next to it."""

import copy
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryFile

import numpy as np
import torch

from ringfence.graph.source import FolderSource
from ringfence.models.consisgad import ConsisGAD
from ringfence.models.model import Learner, Model
from ringfence.progress import progress

CHUNK_VALUES = 2**18


def with_encodings(model: Model, source: FolderSource, scratch: Path) -> Model:
    """The same model, for this source alone.

    The encodings are mapped from a nameless file in `scratch`, so they need memory only while it is free.
    """

    def encoded(learner: Learner) -> Learner:
        if not isinstance(learner, ConsisGAD):
            return learner
        count, width = len(source.graph), learner.architecture.width
        with TemporaryFile(dir=scratch) as file, torch.no_grad():
            size = CHUNK_VALUES // max(len(learner.needs.columns), width) + 1
            for start in progress(range(0, count, size), "Encoding"):
                level = source.as_neighbours(np.arange(start, min(start + size, count)), learner.needs)
                file.write(learner.encode(level).numpy().tobytes())
            file.flush()
            learner = copy.copy(learner)
            learner.encodings = torch.from_numpy(np.memmap(file, np.float32, "r+", shape=(count, width)))
        return learner

    return replace(
        model, members=tuple(replace(each, learner=encoded(each.learner)) for each in model.members)
    )
