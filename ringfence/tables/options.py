"""What a user may say about their files. Each field is the `ringfence import` flag of the same name."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, get_args

from ringfence.errors import InputError
from ringfence.tables.cells import DecimalMark
from ringfence.tables.times import DateOrder, TimeUnit

Unlabelled = Literal["legitimate", "unknown"]


@dataclass(frozen=True, kw_only=True)
class ImportOptions:
    """Whatever is left out is worked out from the files, or asked for if they leave it in doubt."""

    ignore: Sequence[str] = ()
    categorical: Sequence[str] = ()
    amount: Sequence[str] = ()

    label: str | None = None
    label_id: str | None = None
    label_time: str | None = None
    fraud: Sequence[str] = ()
    legitimate: Sequence[str] = ()
    unknown: Sequence[str] = ()
    multiclass: bool = False
    unlabelled: Unlabelled | None = None

    decimal: DecimalMark | None = None
    date_order: DateOrder | None = None
    time_unit: TimeUnit | None = None
    encoding: str = "utf-8"

    def __post_init__(self) -> None:
        for flag, value, choices in (
            ("--unlabelled", self.unlabelled, get_args(Unlabelled)),
            ("--decimal", self.decimal, get_args(DecimalMark)),
            ("--date-order", self.date_order, get_args(DateOrder)),
            ("--time-unit", self.time_unit, get_args(TimeUnit)),
        ):
            if value not in (None, *choices):
                raise InputError(f"{flag} must be one of {', '.join(choices)}, not {value!r}.")
        for name in ("ignore", "categorical", "amount", "fraud", "legitimate", "unknown"):
            if isinstance(getattr(self, name), str):
                raise InputError(f"{name} takes a list of names, not one string.")
        if self.multiclass and (self.fraud or self.legitimate):
            raise InputError("--multiclass keeps every label value, so leave out --fraud and --legitimate.")
        try:
            "".encode(self.encoding)
        except LookupError:
            raise InputError(f"--encoding {self.encoding!r} is unknown. Try cp1252 or utf-16.") from None
