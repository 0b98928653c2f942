"""GRAND (Feng et al., NeurIPS 2020): mixed-order propagation, then a small classifier."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from itertools import pairwise
from pathlib import Path
from typing import Self

import numpy as np
import safetensors.torch
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from xxhash import xxh3_64_hexdigest

from ringfence.errors import InputError
from ringfence.graph.folder import Graph
from ringfence.graph.schema import Needs
from ringfence.graph.subgraph import Subgraph
from ringfence.models.classifiers import MIXERS, Classifier
from ringfence.models.encoding import Scaler, Scaling
from ringfence.models.propagation import Adjacency, WholeGraph

FORMAT = 1
FILE = "grand.safetensors"
HEADS = 8
MOMENTUM = 1 - 0.9**4  # One update for all the augmentations follows as closely as the usual one for each.


@dataclass(frozen=True, kw_only=True)
class Architecture:
    classes: int
    scaling: Scaling
    order: int
    classifier: Classifier
    layers: int
    width: int
    dropout: float
    batch_norm: bool


class GrandNetwork(nn.Module):
    """Propagation is linear, so (ĀX)W = Ā(XW): it runs on the first layer's few outputs, not the inputs."""

    centre: Tensor  # [inputs] The first layer reads (ĀX − centre) · scale · gain + shift.
    scale: Tensor  # [inputs]

    def __init__(self, architecture: Architecture, scaler: Scaler) -> None:
        super().__init__()
        self.architecture, self.scaler = architecture, scaler
        hidden = [architecture.width] * (architecture.layers - 1)
        shapes = list(pairwise([scaler.outputs, *hidden, architecture.classes]))
        self.weights = nn.ParameterList(nn.init.xavier_uniform_(torch.empty(shape)) for shape in shapes)
        self.biases = nn.ParameterList(torch.zeros(outputs) for _, outputs in shapes)
        mixer, dropout = MIXERS[architecture.classifier], architecture.dropout
        self.mixers = nn.ModuleList(mixer(width, HEADS, dropout) for width in hidden)
        self.mixers.append(mixer(architecture.classes, 1, dropout))
        norm = nn.BatchNorm1d if architecture.batch_norm else nn.Identity
        self.norms = nn.ModuleList(norm(width, momentum=MOMENTUM) for width in hidden)
        self.gain = nn.Parameter(torch.ones(scaler.outputs), requires_grad=architecture.batch_norm)
        self.shift = nn.Parameter(torch.zeros(scaler.outputs), requires_grad=architecture.batch_norm)
        self.register_buffer("centre", torch.zeros(scaler.outputs))
        self.register_buffer("scale", torch.ones(scaler.outputs))

    def projection(self) -> Tensor:
        """[inputs, width] the first layer's weights, with the inputs' scale folded in."""
        weights: Tensor = self.weights[0] * (self.scale * self.gain)[:, None]
        return weights

    def offsets(self) -> Tensor:
        """[inputs, width] what each input adds to the first layer's outputs when it is zero."""
        offsets: Tensor = self.weights[0] * (self.shift - self.centre * self.scale * self.gain)[:, None]
        return offsets

    def classify(self, propagated: Tensor, adjacency: Adjacency) -> Tensor:
        """[n, samples, classes] logits, from ĀX · `projection()` as [n, samples, width]."""
        states: Tensor = propagated + self.offsets().sum(0)
        for layer, norm in enumerate(self.norms):
            states = (self.mixers[layer](states, adjacency) + self.biases[layer]).relu_()
            states = norm(states.flatten(0, 1)).view(states.shape)
            states = nn.functional.dropout(states, self.architecture.dropout, self.training)
            states = states @ self.weights[layer + 1]
        logits: Tensor = self.mixers[-1](states, adjacency) + self.biases[-1]
        return logits

    def forward(self, inputs: Tensor, adjacency: Adjacency) -> Tensor:
        """The last line of Algorithm 1: [n, classes] logits from [n, inputs] scaled values, unperturbed."""
        propagated = adjacency.mixed_order(inputs @ self.projection(), self.architecture.order)
        return self.classify(propagated[:, None], adjacency)[:, 0]

    @torch.inference_mode()
    def predict(self, graph: WholeGraph) -> Tensor:
        """[n, classes] probabilities."""
        return self.forward(self.scaler(graph.values), graph.adjacency).softmax(1)


class Grand:
    """A trained network as a `SnapshotModel`: it scores a whole graph, and sources look the scores up."""

    def __init__(self, encoded: bytes) -> None:
        tensors = safetensors.torch.load(encoded)
        saved = json.loads(tensors.pop("description").numpy().tobytes())
        if saved["format"] != FORMAT:
            raise InputError(f"This GRAND model has format {saved['format']}, not {FORMAT}. Train it again.")
        needs, architecture = Needs.from_dict(saved["needs"]), Architecture(**saved["architecture"])
        scaler = Scaler(architecture.scaling, len(needs.columns), saved["flags"])
        self.network = GrandNetwork(architecture, scaler).eval()
        self.network.load_state_dict(tensors)
        self.encoded, self.name = encoded, xxh3_64_hexdigest(encoded)
        self.width = architecture.classes
        self.needs = replace(needs, snapshot=self)
        self._latest: tuple[str, NDArray[np.float32]] | None = None

    @classmethod
    def of(cls, network: GrandNetwork, needs: Needs) -> Self:
        description = {
            "format": FORMAT,
            "needs": asdict(needs),
            "architecture": asdict(network.architecture),
            "flags": network.scaler.flags,
        }
        text = torch.frombuffer(bytearray(json.dumps(description).encode()), dtype=torch.uint8)
        return cls(safetensors.torch.save(network.state_dict() | {"description": text}))

    def compute(self, graph: Graph, without: Sequence[int] = ()) -> NDArray[np.float32]:
        return self.network.predict(WholeGraph.read(graph, self.needs, without=without)).numpy()

    def look_up(self, graph: Graph, rows: NDArray[np.int64]) -> NDArray[np.float32]:
        latest = self._latest
        if latest is None or latest[0] != graph.id:
            latest = self._latest = graph.id, self.compute(graph)
        return latest[1][rows]

    def predict(self, subgraph: Subgraph) -> Tensor:
        """[batch, classes] probabilities; NaN for a node that is newer than the store's snapshot."""
        assert subgraph.snapshot is not None, "Every source gives the snapshot that the needs name."
        return subgraph.snapshot

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        (folder / FILE).write_bytes(self.encoded)

    @classmethod
    def load(cls, folder: Path) -> Self:
        return cls((folder / FILE).read_bytes())
