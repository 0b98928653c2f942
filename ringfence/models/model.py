"""The model that is registered and served: weighted members, a calibration and a threshold."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ringfence.errors import InputError
from ringfence.graph.folder import checksum
from ringfence.graph.schema import Needs
from ringfence.graph.subgraph import Subgraph
from ringfence.models.calibration import Calibration
from ringfence.models.consisgad import ConsisGAD
from ringfence.models.forest import Forest
from ringfence.models.grand import Grand
from ringfence.models.profile import Profile
from ringfence.models.reference import Reference

FORMAT = 1
CHECKSUMS = "checksums.json"

Learner = ConsisGAD | Forest | Grand
LEARNERS: dict[str, type[Learner]] = {"ConsisGAD": ConsisGAD, "Forest": Forest, "Grand": Grand}


def joint_needs(learners: Sequence[Learner]) -> Needs:
    """The smallest subgraph that serves them all."""
    needs = [learner.needs for learner in learners]
    depth = max(len(each.fanouts) for each in needs)
    fanouts = (max(each.fanouts[hop] for each in needs if hop < len(each.fanouts)) for hop in range(depth))
    snapshot = next((each.snapshot for each in needs if each.snapshot), None)
    return replace(
        needs[0], fanouts=tuple(fanouts), labels=any(each.labels for each in needs), snapshot=snapshot
    )


def predict_each(learners: Sequence[Learner], subgraph: Subgraph[Any]) -> NDArray[np.float64]:
    """[learners, batch, classes]. Forests fitted together differ only in their view, so they share inputs."""
    recipes = [learner.aggregates for learner in learners if isinstance(learner, Forest)]
    views = max(recipes, key=lambda recipe: recipe.view).compute(subgraph) if recipes else []
    votes = [
        one.vote(views)
        if isinstance(one, Forest)
        else one.predict(subgraph.tensors(len(one.needs.fanouts))).numpy()
        for one in learners
    ]
    return np.array(votes, np.float64)


@dataclass(frozen=True)
class Member:
    name: str
    weight: float
    learner: Learner


@dataclass(frozen=True, kw_only=True, eq=False)
class Lineage:
    """What a model was made from: enough to train it again, and to judge it on labels that it never saw."""

    graph_id: str
    split: str | None
    settings: dict[str, Any]  # Of `TrainConfig`.
    fitted: NDArray[np.uint64]  # The `node_key` of each node whose label fitted weights or trees.
    held_out: NDArray[np.uint64]  # Of those that selected, stopped and calibrated. The two may overlap.
    held_out_scores: NDArray[np.float32]  # [held out, classes], from learners that were not fitted on them.


@dataclass(frozen=True, kw_only=True, eq=False)
class Model:
    kind: str  # As given to `train --model`.
    classes: tuple[str, ...]
    members: tuple[Member, ...]
    calibration: Calibration
    threshold: float  # A score from this one up is flagged.
    profile: Profile
    lineage: Lineage
    reference: Reference | None = None  # What drift is measured against.

    @cached_property
    def needs(self) -> Needs:
        return joint_needs([member.learner for member in self.members])

    def predict(self, subgraph: Subgraph[Any]) -> Tensor:
        """[batch, classes] calibrated float32 probabilities."""
        votes = predict_each([member.learner for member in self.members], subgraph)
        return torch.from_numpy(self.blend(votes))

    def blend(self, votes: NDArray[np.float64]) -> NDArray[np.float32]:
        """The members' own [members, batch, classes] probabilities, weighted and calibrated."""
        return self.calibration.apply(np.add.reduce(votes * self._weights)).astype(np.float32)

    @cached_property
    def _weights(self) -> NDArray[np.float64]:
        return np.array([member.weight for member in self.members])[:, None, None]

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        for number, member in enumerate(self.members):
            member.learner.save(folder / f"member-{number}")
        self.profile.save(folder / "profile.npz")
        lineage = asdict(self.lineage)
        arrays = {name: lineage.pop(name) for name in ("fitted", "held_out", "held_out_scores")}
        np.savez(folder / "lineage.npz", **arrays)
        if self.reference:
            self.reference.save(folder)
        manifest = {
            "format": FORMAT,
            "kind": self.kind,
            "classes": self.classes,
            "members": [(each.name, each.weight, type(each.learner).__name__) for each in self.members],
            "calibration": asdict(self.calibration),
            "threshold": self.threshold,
            "lineage": lineage,
        }
        (folder / "model.json").write_text(json.dumps(manifest))
        files = (path for path in sorted(folder.rglob("*")) if path.is_file() and path.name != CHECKSUMS)
        checksums = {path.relative_to(folder).as_posix(): checksum(path) for path in files}
        (folder / CHECKSUMS).write_text(json.dumps(checksums))

    @classmethod
    def load(cls, folder: Path) -> Self:
        """Reads JSON, text, safetensors and plain arrays; it runs no code from the folder."""
        try:
            return cls._read(folder)
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise InputError(f"The model in {folder} is missing or damaged: {error}") from error

    @classmethod
    def _read(cls, folder: Path) -> Self:
        saved = json.loads((folder / "model.json").read_text())
        if saved["format"] != FORMAT:
            raise InputError(
                f"{folder} holds a model of format {saved['format']}, and this Ringfence reads {FORMAT}. "
                "Use the release that trained it, or train it again."
            )
        # A changed weight or threshold would load, and give wrong scores.
        for name, expected in json.loads((folder / CHECKSUMS).read_text()).items():
            if checksum(folder / name) != expected:
                raise ValueError(f"{name} differs from its checksum.")
        with np.load(folder / "lineage.npz") as arrays:
            lineage = Lineage(**saved["lineage"], **arrays)
        return cls(
            kind=saved["kind"],
            classes=tuple(saved["classes"]),
            members=tuple(
                Member(name, weight, LEARNERS[learner].load(folder / f"member-{number}"))
                for number, (name, weight, learner) in enumerate(saved["members"])
            ),
            calibration=Calibration(**{name: tuple(value) for name, value in saved["calibration"].items()}),
            threshold=saved["threshold"],
            profile=Profile.load(folder / "profile.npz"),
            lineage=lineage,
            reference=Reference.load(folder),
        )
