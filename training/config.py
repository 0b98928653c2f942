"""Everything that decides which model a graph gives, and the TOML file that sets it."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from ringfence.errors import InputError
from ringfence.models.encoding import Scaling
from training.consisgad import ConsisGADConfig
from training.grand import GrandConfig
from training.presets import PRESETS, over_preset
from training.trees import ForestConfig


class TrainConfig(BaseModel):
    """docs/training.md explains each setting."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    model: Literal["blend", "consisgad", "forest", "grand"] = "blend"
    seed: int = Field(default=0, ge=0, lt=2**31)

    precision: float | None = Field(default=None, gt=0, le=1)
    alert_rate: float | None = Field(default=None, gt=0, le=1)
    top_k: int = Field(default=100, ge=1)

    max_rows: int = Field(default=40_000, ge=100)
    members: int = Field(default=3, ge=1)
    member_gain: float = Field(default=0.002, ge=0, le=1)
    second_hop_gain: float = Field(default=0.015, ge=0, le=1)

    scalings: tuple[Scaling, ...] = Field(default=("log", "quantile"), min_length=1)
    consisgad: ConsisGADConfig = ConsisGADConfig()
    forest: ForestConfig = ForestConfig()
    grand: GrandConfig = GrandConfig()

    def model_post_init(self, context: Any, /) -> None:
        if self.precision is not None and self.alert_rate is not None:
            raise InputError("A threshold can aim at a precision or at an alert rate. Give only one.")
        if self.model == "blend" and "all" in self.consisgad.fanouts:
            raise InputError('Forests read samples, so a fan-out of "all" needs --model consisgad.')

    @classmethod
    def from_dict(cls, settings: Mapping[str, Any]) -> Self:
        """From a parsed file or a model's `lineage.settings`."""
        try:
            return cls.model_validate(settings)
        except ValidationError as error:
            faults = (f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}" for fault in error.errors())
            raise InputError(f"Bad training settings. {'; '.join(faults)}.") from error

    @classmethod
    def load(cls, file: Path | None = None, **overrides: object) -> Self:
        """The defaults, then any preset, then the TOML file, then those overrides that are not None."""
        try:
            settings = tomllib.loads(file.read_text("utf-8-sig")) if file else {}
        except ValueError as error:
            raise InputError(f"{file} is not a TOML file: {error}") from error
        given = {name: value for name, value in overrides.items() if value is not None}
        if (preset := given.pop("preset", settings.pop("preset", None))) is not None:
            settings = _over_preset(settings, preset)
        network = settings.get("consisgad")
        if isinstance(network, dict) and "scaling" in network:
            settings.setdefault("scalings", [network["scaling"]])
        if given.keys() & {"precision", "alert_rate"}:
            settings |= {"precision": None, "alert_rate": None}
        return cls.from_dict(settings | given)


def _over_preset(settings: dict[str, Any], preset: object) -> dict[str, Any]:
    if not isinstance(preset, str) or preset not in PRESETS:
        raise InputError(f"The preset must be one of {', '.join(PRESETS)}, not {preset!r}.")
    own = settings.get("consisgad", {})
    return (
        {"model": "consisgad"}
        | settings
        | {"consisgad": over_preset(preset, own) if isinstance(own, dict) else own}
    )
