"""The ConsisGAD detector (Chen et al., ICLR 2024): the encoder g and the predictor P of the paper."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from ringfence.errors import InputError
from ringfence.graph.schema import DAY, NO_LABEL, Needs
from ringfence.graph.shares import share_of
from ringfence.graph.subgraph import Level, Subgraph
from ringfence.models.backbone import BACKBONES, Backbone
from ringfence.models.encoding import UNFITTED, Encoder, Scaler, Scaling
from ringfence.models.neighbours import Emphasis, Neighbours, neighbours_of
from ringfence.models.noise import row_keys
from ringfence.models.published import PublishedLayer, initialise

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
    backbone: Backbone = "homophily"
    hidden: int | None = None
    hidden_dropout: float = 0.0


class ConsisGAD(nn.Module):
    """A `Subgraph` to class probabilities, with one layer of its backbone for each hop."""

    encodings: Tensor | None = None  # `encode` of every node of one source, if that was worked out ahead.

    def __init__(self, needs: Needs, architecture: Architecture, scalers: Sequence[Scaler]) -> None:
        """The first scaler is for every node. Any others are for a scored node joined to its context."""
        super().__init__()
        self.needs, self.architecture = needs, architecture
        width, relations = architecture.width, len(needs.relations)
        encoding = (width, architecture.hidden or width, architecture.noise, architecture.hidden_dropout)
        self.node_encoder = Encoder(scalers[:1], *encoding)
        self.context_encoder = Encoder(scalers[1:], *encoding) if needs.context else None
        published = architecture.backbone == "published"
        self.emphasis: Emphasis = torch.positive
        if published:
            layers = [PublishedLayer(width, relations, architecture.hidden_dropout) for _ in needs.fanouts]
            self.layers = nn.ModuleList(layers)
        else:
            layer, self.emphasis = BACKBONES[architecture.backbone]
            edge_features = (needs.kind == "transactions") + needs.labels * architecture.classes
            self.layers = nn.ModuleList(layer(width, relations, edge_features) for _ in needs.fanouts)
        self.layers_read = len(self.layers) if published else 1  # By the predictor, counting from the last.
        self.embedding_width = (1 + self.layers_read) * width
        self.predictor = _predictor(architecture, self.embedding_width)
        if published:
            initialise(self)

    @classmethod
    def untrained(cls, needs: Needs, architecture: Architecture, sample: Subgraph) -> Self:
        """Random weights, and scalers fitted to the batch of `sample`."""
        categorical = [place for place, column in enumerate(needs.columns) if column.kind == "category"]
        own = _raw_inputs(sample.levels[0]).cpu()
        scalers = [Scaler.fit(architecture.scaling, own, categorical)]
        if architecture.scaling in UNFITTED:
            # The paper's inputs hold no degrees, and unscaled ones would swamp the features.
            scalers[0].scale[len(needs.columns) :] = 0
        if needs.context:
            # "Far above the usual" is the evidence in a history, and logarithms and quantiles flatten it.
            joined = torch.cat([own, sample.context.cpu()], 1)
            scalers += [Scaler.fit(how, joined, categorical) for how in (architecture.scaling, "linear")]
        return cls(needs, architecture, scalers)

    @torch.inference_mode()
    def predict(self, subgraph: Subgraph) -> Tensor:
        """[batch, classes] probabilities, from a subgraph with at least this model's fan-outs."""
        return self.classify(self.forward(subgraph)).softmax(1)

    def forward(self, subgraph: Subgraph) -> Tensor:
        """[batch, embedding_width]: each node's own state, joined to the output of the layers read.

        Given one rank's `Portion` of a batch, these are the embeddings of the whole batch.
        """
        subgraph = subgraph.narrow(self.needs.fanouts)
        states = self._encode(subgraph)
        own, outputs = states[0], []
        hops = [self._neighbours(subgraph, hop) for hop in range(len(subgraph.hops))]
        for layer in self.layers:
            states = list(map(layer, states, states[1:], hops))
            outputs.append(states[0])
        return share_of(subgraph).whole(torch.cat([own, *outputs[-self.layers_read :]], 1))

    def classify(self, embeddings: Tensor) -> Tensor:
        """[batch, classes] logits (equation 1)."""
        if self.training:
            embeddings = nn.functional.dropout(embeddings, self.architecture.dropout)
        logits: Tensor = self.predictor(embeddings)
        return logits

    def encode(self, level: Level) -> Tensor:
        """[n, width] states of nodes, before any layer."""
        states: Tensor = self.node_encoder(_raw_inputs(level))
        return states

    def _encode(self, subgraph: Subgraph) -> list[Tensor]:
        """[n, width] for each level."""
        keys = row_keys(subgraph) if self.training else None
        if self.encodings is None:
            raw = [_raw_inputs(level) for level in subgraph.levels]
            encoded = self.node_encoder(torch.cat(raw), keys and torch.cat(keys))
            states = list(encoded.split([level.shape[0] for level in raw]))
        else:
            raw = [_raw_inputs(subgraph.levels[0])]
            states = [self.encodings.index_select(0, level.nodes) for level in subgraph.levels]
        if self.context_encoder is not None:
            states[0] = self.context_encoder(torch.cat([raw[0], subgraph.context], 1), keys and keys[0])
        return states

    def _neighbours(self, subgraph: Subgraph, hop: int) -> Neighbours:
        index, features = subgraph.hops[hop].index, []
        if self.needs.kind == "transactions":
            features.append((subgraph.ages(hop) / DAY).log1p_().unsqueeze(3))
        if self.needs.labels:
            # Farther nodes are shared by the batch, and what may be seen of a label differs by scored node.
            labels = subgraph.visible_labels() if hop == 0 else torch.full_like(index, NO_LABEL)
            classes = torch.arange(self.architecture.classes, device=index.device)
            features.append((labels.unsqueeze(3) == classes).float())
        joined = torch.cat(features, 3) if features else None
        return neighbours_of(subgraph, hop, len(self.needs.relations), self.emphasis, joined)

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        description = {
            "format": FORMAT,
            "needs": asdict(self.needs),
            "architecture": asdict(self.architecture),
            "scalers": [module.shape for module in self.modules() if isinstance(module, Scaler)],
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
            model = cls(needs, architecture, [Scaler(*shape) for shape in saved["scalers"]])
            model.load_state_dict(load_file(folder / WEIGHTS))
        except (OSError, ValueError, KeyError, TypeError, RuntimeError, SafetensorError) as error:
            raise InputError(f"The network in {folder} is missing or damaged: {error}") from error
        return model.eval()


def _predictor(architecture: Architecture, inputs: int) -> nn.Module:
    """Equation 1, after a hidden layer if there is one. It starts undecided."""
    hidden = architecture.hidden
    last = nn.Linear(hidden or inputs, architecture.classes)
    for parameter in last.parameters():
        nn.init.zeros_(parameter)
    if hidden is None:
        return last
    dropout = nn.Dropout(architecture.hidden_dropout)
    return nn.Sequential(nn.Linear(inputs, hidden), nn.ELU(), dropout, nn.LayerNorm(hidden), last)


def _raw_inputs(level: Level) -> Tensor:
    return torch.cat([level.values, level.degrees], 1)
