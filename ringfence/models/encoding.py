"""Raw column values to a network's first states. What is fitted here is saved with the model."""

import math
from collections.abc import Sequence
from typing import Literal, Self

import torch
from torch import Tensor, nn
from torch.nn.functional import elu

from ringfence.models.noise import dropout, keyed
from ringfence.models.quantiles import ranks

Scaling = Literal["log", "quantile", "linear", "shares", "none"]
UNFITTED = ("shares", "none")  # As the papers have it: a row divided by its sum, or the raw values.

QUANTILES = 128
VOCABULARY = 32  # The commonest categories of a column that get an input each.
LIMIT = 8.0  # No scaled value lies further from zero, however wild the raw one.
MISSING = math.inf  # NaN equals nothing, so it is compared as this.
FIRST_GAIN = 0.2  # A few labels cannot undo large random weights on columns that do not matter.


class Scaler(nn.Module):
    """[n, columns] raw values to [n, columns + flags] finite inputs.

    A number becomes sign(x)·log(1 + |x|), centred, or its quantile or itself, standardised; a missing one
    becomes zero. A flag marks a missing value or one common category. Rare and unseen ones raise none.
    """

    landmarks: Tensor  # [columns, 1] where each column is measured from, or [columns, QUANTILES]
    scale: Tensor  # [columns]
    shift: Tensor  # [columns]
    flag_columns: Tensor  # [flags] int64
    flag_values: Tensor  # [flags]

    def __init__(self, scaling: Scaling, columns: int, flags: int) -> None:
        super().__init__()
        self.scaling, self.flags, self.outputs = scaling, flags, columns + flags
        self.shape = (scaling, columns, flags)
        self.register_buffer("landmarks", torch.zeros(columns, QUANTILES if scaling == "quantile" else 1))
        self.register_buffer("scale", torch.ones(columns))
        self.register_buffer("shift", torch.zeros(columns))
        self.register_buffer("flag_columns", torch.zeros(flags, dtype=torch.int64))
        self.register_buffer("flag_values", torch.zeros(flags))

    @classmethod
    def fit(cls, scaling: Scaling, sample: Tensor, categorical: Sequence[int] = ()) -> Self:
        """Fit to [n, columns] raw values on the CPU; the columns in `categorical` hold category codes."""
        flags = [(column, code) for column in categorical for code in _commonest(sample[:, column])]
        flags += [(column, MISSING) for column in sample.isnan().any(0).nonzero().flatten().tolist()]
        scaler = cls(scaling, sample.shape[1], len(flags))
        scaler.flag_columns = torch.tensor([column for column, _ in flags], dtype=torch.int64)
        scaler.flag_values = torch.tensor([value for _, value in flags])
        if scaling in UNFITTED or not sample.numel():
            scaler.scale[list(categorical)] = 0
            return scaler

        numbers = sample.where(sample.isfinite(), math.nan)
        numbers[:, list(categorical)] = math.nan
        quantiles = numbers.nanquantile(torch.linspace(0, 1, QUANTILES), 0, interpolation="nearest").T
        quantiles = quantiles.nan_to_num().contiguous()
        # Starting at the end of the range that is nearest zero keeps years and dates from being flattened.
        origin = torch.zeros(1).clamp(quantiles[:, :1], quantiles[:, -1:])
        scaler.landmarks = quantiles if scaling == "quantile" else origin

        compressed = scaler._compress(numbers).double()
        mean = compressed.nanmean(0)
        spread = (compressed - mean).square().nanmean(0).sqrt()
        # A column that never varied has untrained weights, which must not meet a new value later.
        # Logarithms keep their size: a column that spans orders of magnitude then counts for more.
        scaler.scale = torch.where(spread > 0, 1 if scaling == "log" else 1 / spread, 0.0).float()
        scaler.shift = -mean.nan_to_num().float() * scaler.scale
        return scaler

    def forward(self, values: Tensor) -> Tensor:
        numbers = self._numbers(values)
        if not self.flags:
            return numbers
        flags = values.index_select(1, self.flag_columns).nan_to_num_(MISSING) == self.flag_values
        return torch.cat([numbers, flags], 1)

    def _numbers(self, values: Tensor) -> Tensor:
        if self.scaling in UNFITTED:
            raw = (values * self.scale).nan_to_num_()
            return nn.functional.normalize(raw, p=1) if self.scaling == "shares" else raw
        numbers = torch.addcmul(self.shift, self._compress(values), self.scale)
        return numbers.nan_to_num_().clamp_(-LIMIT, LIMIT)

    def _compress(self, values: Tensor) -> Tensor:
        """Tame the tails, keeping NaN."""
        if self.scaling == "quantile":
            return ranks(self.landmarks, values)
        offsets = values - self.landmarks.T
        return offsets.abs().log1p_().copysign_(offsets) if self.scaling == "log" else offsets


class Encoder(nn.Module):
    """[n, columns] raw values to [n, width] states: the scalers' outputs side by side, through an MLP."""

    def __init__(
        self, scalers: Sequence[Scaler], width: int, hidden: int, noise: float, dropout_rate: float
    ) -> None:
        super().__init__()
        self.scalers, self.noise, self.dropout_rate = nn.ModuleList(scalers), noise, dropout_rate
        self.first = nn.Linear(sum(scaler.outputs for scaler in scalers), hidden)
        self.first.weight.data *= FIRST_GAIN
        self.norm = nn.LayerNorm(hidden)
        self.second = nn.Linear(hidden, width)

    def forward(self, values: Tensor, keys: Tensor | None = None) -> Tensor:
        """With [n] `keys`, for training, there is noise and dropout."""
        inputs = torch.cat([scaler(values) for scaler in self.scalers], 1)
        if keys is None:
            return elu(self.second(self.norm(elu(self.first(inputs)))))
        if self.noise:
            # Noise keeps the network smooth between the few nodes that have labels.
            inputs.add_(keyed(Tensor.normal_, keys, inputs.shape[1]), alpha=self.noise)
        hidden = dropout(elu(self.first(inputs)), keys, self.dropout_rate)
        return dropout(elu(self.second(self.norm(hidden))), keys, self.dropout_rate)


def _commonest(codes: Tensor) -> list[float]:
    """A category seen once could only be memorised."""
    distinct, counts = torch.unique(codes[~codes.isnan()], return_counts=True)
    order = counts.argsort(descending=True, stable=True)[:VOCABULARY]
    return list(distinct[order][counts[order] > 1].tolist())
