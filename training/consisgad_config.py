"""The settings of ConsisGAD and of its variants."""

from dataclasses import dataclass
from typing import Literal

from ringfence.errors import InputError
from ringfence.graph.schema import WHOLE
from ringfence.models.backbone import Backbone
from ringfence.models.consisgad import Architecture
from ringfence.models.encoding import Scaling
from training.ranges import check_settings

Augmentation = Literal["learned", "drophidden", "dropedge", "dropinput", "dropnode"]
Distance = Literal["euclidean", "cosine"]

MOST_HOPS, MOST_NEIGHBOURS = 4, 32
RANGES = {
    "width": (2, 1024),
    "hidden": (2, 1024),
    "hidden_dropout": (0, 0.95),
    "dropout": (0, 0.95),
    "noise": (0, 10),
    "steps": (1, 10**7),
    "checks": (1, 10**7),
    "patience": (1, 10**7),
    "labelled_batch": (1, 2**16),
    "unlabelled_batch": (0, 2**16),
    "balance": (0, 1),
    "learning_rate": (1e-6, 1),
    "weight_decay": (0, 10),
    "averaging": (0, 0.9999),
    "consistency_weight": (0, 100),
    "normal_threshold": (0, 1),
    "fraud_threshold": (0, 1),
    "drop_ratio": (0, 0.95),
    "temperature": (1e-6, 10),
    "label_consistency_weight": (0, 100),
    "diversity_weight": (0, 100),
    "augmenter_learning_rate": (1e-6, 1),
}


@dataclass(frozen=True, kw_only=True)
class ConsisGADConfig:
    """The network and its training. docs/consisgad.md explains each setting."""

    scaling: Scaling = "log"
    fanouts: tuple[int | Literal["all"], ...] = (16,)
    labels: bool | None = None
    backbone: Backbone = "homophily"
    width: int = 32
    hidden: int | None = None
    hidden_dropout: float = 0.0
    dropout: float = 0.3
    noise: float = 0.3

    steps: int | None = None
    checks: int = 16
    patience: int = 6
    labelled_batch: int | None = None
    unlabelled_batch: int = 128
    balance: float = 0.5
    optimizer: Literal["adamw", "adam"] = "adamw"
    learning_rate: float = 0.005
    weight_decay: float = 1.0
    averaging: float = 0.95

    consistency_weight: float = 2.0
    normal_threshold: float = 0.9  # τ_n
    fraud_threshold: float = 0.7  # τ_a
    exact_labels: bool = False
    augmentation: Augmentation = "learned"
    mask_own: bool = True
    drop_ratio: float = 0.2  # ξ
    temperature: float = 0.1  # t
    label_consistency_weight: float = 1.0  # α
    diversity_weight: float = 1.0
    distance: Distance = "euclidean"
    augmenter_learning_rate: float = 0.005

    def __post_init__(self) -> None:
        check_settings(self, "consisgad", RANGES)
        whole = set(self.hops) == {WHOLE}
        if not 1 <= len(self.hops) <= MOST_HOPS or not (
            whole or all(1 <= k <= MOST_NEIGHBOURS for k in self.hops)
        ):
            raise InputError(
                f"consisgad.fanouts must be 1 to {MOST_HOPS} numbers from 1 to {MOST_NEIGHBOURS}, "
                f'or "all" for every hop, not {list(self.fanouts)}.'
            )
        if whole and self.labels:
            raise InputError('consisgad.labels needs sampled neighbours, and not a fan-out of "all".')
        if self.backbone == "published" and not whole:
            raise InputError(
                'consisgad.backbone "published" needs a fan-out of "all". For samples, use "homophily-sum".'
            )
        if self.augmentation == "learned" and (1 + self.mask_own) * self.width * self.drop_ratio < 1:
            raise InputError(f"consisgad.drop_ratio {self.drop_ratio} masks nothing at width {self.width}.")

    @property
    def hops(self) -> tuple[int, ...]:
        """The fan-outs as `Needs` has them."""
        return tuple(WHOLE if k == "all" else k for k in self.fanouts)

    def architecture(self, classes: int) -> Architecture:
        return Architecture(
            classes=classes,
            scaling=self.scaling,
            width=self.width,
            dropout=self.dropout,
            noise=self.noise,
            backbone=self.backbone,
            hidden=self.hidden,
            hidden_dropout=self.hidden_dropout,
        )
