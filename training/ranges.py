"""Checks the settings of a learner, which are plain dataclasses so that training can do without pydantic."""

from collections.abc import Mapping
from typing import Literal, get_args, get_origin, get_type_hints

from ringfence.errors import InputError


def check_settings(config: object, section: str, ranges: Mapping[str, tuple[float, float]]) -> None:
    """Raise `InputError` unless each number is in its range, and each choice is among its `Literal`s."""
    for name, hint in get_type_hints(type(config)).items():
        value = getattr(config, name)
        if get_origin(hint) is Literal and value not in get_args(hint):
            raise InputError(f"{section}.{name} must be one of {get_args(hint)}, not {value!r}.")
        if name in ranges and value is not None and not ranges[name][0] <= value <= ranges[name][1]:
            raise InputError(
                "{}.{} must be from {} to {}, not {}.".format(section, name, *ranges[name], value)
            )
