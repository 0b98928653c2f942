"""The service's own environment variables."""

from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic import Field, field_validator

from ringfence.errors import InputError
from ringfence.graph.schema import SECOND
from ringfence.settings import Settings
from ringfence.tables.times import read_duration

MAX_WINDOWS = 4


class ServiceSettings(Settings):
    """Each is read from `RINGFENCE_` and its name in capitals."""

    # `read:KEY`, `write:KEY` or, for both rights, `KEY`, with commas between.
    api_keys: str | None = Field(default=None, repr=False)
    cache: bool = True
    cache_mb: int = Field(default=512, ge=1)
    drift_windows: str = "1h,24h"
    shadow_share: float = 0.1
    audit: Path | None = None

    @field_validator("shadow_share", mode="wrap")
    @classmethod
    def _check_share(cls, value: object, as_float: Any) -> float:
        try:
            if 0 <= (share := float(as_float(value))) <= 1:
                return share
        except ValueError:
            pass
        raise InputError(f"RINGFENCE_SHADOW_SHARE must be a number from 0 to 1, not {value!r}.")

    def model_post_init(self, context: Any, /) -> None:
        if len(self.windows) > MAX_WINDOWS or min(self.windows.values()) < 1:
            raise InputError(f"RINGFENCE_DRIFT_WINDOWS takes 1 to {MAX_WINDOWS} spans of at least 1s.")

    @cached_property
    def windows(self) -> dict[str, float]:
        """The seconds of each drift window, by the text that names it."""
        names = (name.strip() for name in self.drift_windows.split(","))
        spans = {read_duration(name, None, "RINGFENCE_DRIFT_WINDOWS") / SECOND: name for name in names}
        return {name: seconds for seconds, name in spans.items()}
