"""Where Ringfence keeps its state, read from the environment."""

from pathlib import Path
from typing import Self

from pydantic import Field, ModelWrapValidatorHandler, ValidationError, model_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from ringfence.errors import InputError


class Settings(BaseSettings):
    """`RINGFENCE_HOME`, `RINGFENCE_STORE` and `MLFLOW_TRACKING_URI`; each can also be passed by name."""

    model_config = SettingsConfigDict(
        env_prefix="RINGFENCE_", env_ignore_empty=True, frozen=True, populate_by_name=True
    )

    home: Path = Path(".ringfence")
    # Either address can hold a password, so neither is in the repr.
    store: str | None = Field(default=None, repr=False)
    tracking_uri: str | None = Field(default=None, validation_alias="MLFLOW_TRACKING_URI", repr=False)

    @model_validator(mode="wrap")
    @classmethod
    def _name_the_variable(cls, given: object, validate: ModelWrapValidatorHandler[Self]) -> Self:
        try:
            return validate(given)
        except ValidationError as error:
            faults = (f"RINGFENCE_{str(each['loc'][0]).upper()}: {each['msg']}." for each in error.errors())
            raise InputError(" ".join(faults)) from None  # The cause quotes the value, which may be a secret.

    @property
    def store_url(self) -> str:
        return self.store or f"sqlite:///{self.home.resolve() / 'store.db'}"
