"""The ConsisGAD detector (Chen et al., ICLR 2024): the encoder g and the predictor P of the paper."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from ringfence.errors import InputError
from ringfence.graph.schema import DAY, Needs
from ringfence.graph.subgraph import Level, Subgraph
from ringfence.models.backbone import HomophilyLayer, Neighbours
from ringfence.models.encoding import Scaler, Scaling

FORMAT = 1
DESCRIPTION, WEIGHTS = "consisgad.json", "consisgad.safetensors"


@dataclass(frozen=True, kw_only=True)
class Architecture:
    """With a model's `Needs`, all that it takes to build it again."""

    classes: int
    scaling: Scaling
    width: int
    dropout: float
    noise: float


class ConsisGAD(nn.Module):
    """A `Subgraph` to class probabilities, with one homophily layer for each hop."""

    def __init__(self, needs: Needs, architecture: Architecture, nodes: Scaler, context: Scaler) -> None:
        super().__init__()
        self.needs, self.architecture = needs, architecture
        width = architecture.width
        self.node_scaler, self.context_scaler = nodes, context
        self.node_encoder = _perceptron(nodes.outputs, width)
        self.context_encoder = _perceptron(nodes.outputs + context.outputs, width) if needs.context else None
        edge_features = (needs.kind == "transactions") + needs.labels * architecture.classes
        self.layers = nn.ModuleList(
            HomophilyLayer(width, len(needs.relations), edge_features) for _ in needs.fanouts
        )
        self.predictor = nn.Linear(2 * width, architecture.classes)
        for parameter in self.predictor.parameters():
            nn.init.zeros_(parameter)

    @classmethod
    def untrained(cls, needs: Needs, architecture: Architecture, sample: Subgraph) -> Self:
        """Random weights, and scalers fitted to the batch of `sample`."""
        categorical = [place for place, column in enumerate(needs.columns) if column.kind == "category"]
        nodes = Scaler.fit(architecture.scaling, _raw_inputs(sample.levels[0]).cpu(), categorical)
        return cls(needs, architecture, nodes, Scaler.fit(architecture.scaling, sample.context.cpu()))

    @torch.inference_mode()
    def predict(self, subgraph: Subgraph) -> Tensor:
        """[batch, classes] probabilities, from a subgraph with at least this model's fan-outs."""
        return self.classify(self.embed(subgraph)).softmax(1)

    def embed(self, subgraph: Subgraph) -> Tensor:
        """[batch, 2·width]: each node's own encoding, joined to the last layer's view of its neighbours."""
        subgraph = subgraph.narrow(self.needs.fanouts)
        states = self._encode(subgraph)
        own = states[0]
        hops = [self._neighbours(subgraph, hop) for hop in range(len(subgraph.hops))]
        for layer in self.layers:
            states = list(map(layer, states, states[1:], hops))
        return torch.cat([own, states[0]], 1)

    def classify(self, embeddings: Tensor) -> Tensor:
        """[batch, classes] logits (equation 1)."""
        if self.training:
            embeddings = nn.functional.dropout(embeddings, self.architecture.dropout)
        logits: Tensor = self.predictor(embeddings)
        return logits

    def _encode(self, subgraph: Subgraph) -> list[Tensor]:
        """[n, width] for each level."""
        raw = [_raw_inputs(level) for level in subgraph.levels]
        inputs = self._jitter(self.node_scaler(torch.cat(raw)))
        states = list(self.node_encoder(inputs).split([len(level) for level in raw]))
        if self.context_encoder is not None:
            context = self._jitter(self.context_scaler(subgraph.context))
            states[0] = self.context_encoder(torch.cat([inputs[: len(context)], context], 1))
        return states

    def _neighbours(self, subgraph: Subgraph, hop: int) -> Neighbours:
        index, mask = subgraph.hops[hop].index, subgraph.hops[hop].mask
        # A sample hides how many neighbours there are, and their plain sum lets hubs swamp the rest.
        weights = mask * (subgraph.levels[hop].degrees.log1p() / mask.sum(2).clamp_(min=1)).unsqueeze(2)
        features = []
        if self.needs.kind == "transactions":
            features.append((subgraph.ages(hop) / DAY).log1p_().unsqueeze(3))
        if self.needs.labels:
            # Farther nodes are shared by the batch, and what may be seen of a label differs by scored node.
            labels = subgraph.visible_labels() if hop == 0 else torch.full_like(index, -1)
            classes = torch.arange(self.architecture.classes, device=index.device)
            features.append((labels.unsqueeze(3) == classes).float())
        return Neighbours(index, weights, torch.cat(features, 3) if features else None)

    def _jitter(self, inputs: Tensor) -> Tensor:
        """Noise keeps the network smooth between the few nodes that have labels."""
        return (
            inputs.add(torch.randn_like(inputs), alpha=self.architecture.noise) if self.training else inputs
        )

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        description = {
            "format": FORMAT,
            "needs": asdict(self.needs),
            "architecture": asdict(self.architecture),
            "flags": [self.node_scaler.flags, self.context_scaler.flags],
        }
        save_file(self.state_dict(), folder / WEIGHTS)
        (folder / DESCRIPTION).write_text(json.dumps(description))

    @classmethod
    def load(cls, folder: Path) -> Self:
        try:
            saved = json.loads((folder / DESCRIPTION).read_text())
            if saved["format"] != FORMAT:
                raise InputError(
                    f"{folder} holds a network of format {saved['format']}, and this version of Ringfence "
                    f"reads format {FORMAT}. Upgrade Ringfence, or train again."
                )
            needs, architecture = Needs.from_dict(saved["needs"]), Architecture(**saved["architecture"])
            node_flags, context_flags = saved["flags"]
            nodes = Scaler(architecture.scaling, len(needs.columns) + len(needs.relations), node_flags)
            context = Scaler(architecture.scaling, len(needs.context), context_flags)
            model = cls(needs, architecture, nodes, context)
            model.load_state_dict(load_file(folder / WEIGHTS))
        except (OSError, ValueError, KeyError, TypeError, RuntimeError, SafetensorError) as error:
            raise InputError(f"The network in {folder} is missing or damaged: {error}") from error
        return model.eval()


def _perceptron(inputs: int, width: int) -> nn.Module:
    return nn.Sequential(
        nn.Linear(inputs, width), nn.ELU(), nn.LayerNorm(width), nn.Linear(width, width), nn.ELU()
    )


def _raw_inputs(level: Level) -> Tensor:
    return torch.cat([level.values, level.degrees], 1)
