"""Dates, plain-number times and durations, all as microseconds. A time with no zone is UTC."""

import re
import time
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from typing import Literal

from ringfence.errors import InputError
from ringfence.graph.schema import DAY, HOUR, SECOND
from ringfence.tables.cells import CellError, as_word

DateOrder = Literal["day-first", "month-first"]
TimeUnit = Literal["ns", "us", "ms", "s", "m", "h", "d", "excel", "yyyymmdd"]

UNIT_NAMES: dict[TimeUnit, str] = {
    "ns": "nanoseconds",
    "us": "microseconds",
    "ms": "milliseconds",
    "s": "seconds",
    "m": "minutes",
    "h": "hours",
    "d": "days",
    "excel": "spreadsheet serial days",
    "yyyymmdd": "dates written as YYYYMMDD",
}

_EPOCH, _NAIVE_EPOCH = datetime(1970, 1, 1, tzinfo=UTC), datetime(1970, 1, 1)
_EXCEL_1970 = 25_569
_LENGTHS = {"us": 1, "ms": 1000, "s": SECOND, "m": 60 * SECOND, "h": HOUR, "d": DAY, "w": 7 * DAY}
_LIMIT = 3_000_000 * DAY  # Past the year 9999, which some systems write for "never".
_MICROSECOND = timedelta(microseconds=1)
_NUMBER = re.compile(r"[-+]?\d{1,30}+(?P<inexact>(?:[.,]\d*)?(?:[eE][-+]?\d+)?)")
_DAY_AND_CLOCK = re.compile(r"(.{6,30}?)(?:[ T,]+(\d\d?:\d\d.{0,30}))?")
_PLAIN_DAYS = ("%Y %m %d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%d %b %y")
_ORDERED_DAYS = {"day-first": ("%d %m %Y", "%d %m %y"), "month-first": ("%m %d %Y", "%m %d %y"), None: ()}
_CLOCKS = [
    clock + zone
    for zone in ("", "%z")
    for clock in ("%H:%M:%S", "%H:%M", "%H:%M:%S.%f", "%I:%M:%S%p", "%I:%M%p")
]


def latest_allowed() -> int:
    """A later time is a mistake, and one such write would outrank every true one."""
    return time.time_ns() // 1000 + DAY


def as_time(order: DateOrder | None, unit: TimeUnit | None, cell: object) -> int | None:
    """With no `unit`, a plain number counts from 1970 in the unit that its size suggests."""
    if (text := as_word(cell)) is None:
        return None
    if unit == "yyyymmdd" or (number := read_count(text)) is None:
        return read_date(order, text)
    unit = unit or epoch_unit(number)
    if unit == "ns":
        moment = number // 1000
    elif unit == "excel":  # Serial days are rounded, so finer than a second is noise.
        moment = round((number - _EXCEL_1970) * 86_400, 0) * SECOND
    else:
        moment = number * _LENGTHS[unit]
    if not abs(moment) < _LIMIT:
        raise CellError(f"is out of range for a time in {UNIT_NAMES[unit]}")
    return round(moment)


def read_count(text: str) -> float | None:
    """The plain number that `text` is, if any. A whole one stays an int, which keeps every digit."""
    if not (match := _NUMBER.fullmatch(text)):
        return None
    if not match["inexact"]:
        return int(text)
    number = float(text.replace(",", "."))
    return int(number) if number.is_integer() else number


def epoch_unit(size: float) -> TimeUnit:
    """Each unit's range of sizes covers the years 1973 to 5138."""
    return "s" if size < 1e11 else "ms" if size < 1e14 else "us" if size < 1e17 else "ns"


def read_date(order: DateOrder | None, text: str) -> int:
    text = text.removesuffix(" UTC").removesuffix(" GMT")
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        if parts := _DAY_AND_CLOCK.fullmatch(text):
            day, clock = _read_day(order, parts[1]), _read_clock(parts[2] or "0:00")
            if day is not None and clock is not None:
                return day + clock
        raise CellError(
            f"is not a {order + ' ' if order else ''}date. Write it like 2024-01-31 or 2024-01-31T09:30:00Z"
        ) from None
    return _since_1970(moment)


def read_duration(text: str, unit: TimeUnit | None, flag: str = "The duration") -> int:
    """A span such as 7d or 36h, given to `flag`. A bare number is in `unit`, if there is one."""
    match = re.fullmatch(r"(\d{1,20}(?:\.\d+)?) ?(us|ms|s|m|h|d|w)?", text.strip().lower())
    name = (match and match[2]) or ("d" if unit in ("excel", "yyyymmdd") else unit)
    if not match or not name:
        raise InputError(f"{flag} {text!r} needs a number and a unit, such as 7d, 36h or 90m.")
    if text.rstrip().endswith("M"):
        raise InputError(f"{flag} {text!r} may mean months or minutes. Write it like 30d or 90m.")
    duration = round(float(match[1]) * (1e-3 if name == "ns" else _LENGTHS[name]))
    if duration > 3650 * DAY:
        raise InputError(f"{flag} {text!r} is longer than ten years.")
    return duration


def _since_1970(moment: datetime) -> int:
    return (moment - (_EPOCH if moment.tzinfo else _NAIVE_EPOCH)) // _MICROSECOND


# strptime is slow, but a column of millions of times has few distinct days and clock readings.
@lru_cache(2**16)
def _read_day(order: DateOrder | None, text: str) -> int | None:
    return _first_fit(re.sub(r"[-/., ]+", " ", text), [*_ORDERED_DAYS[order], *_PLAIN_DAYS])


@lru_cache(2**17)
def _read_clock(text: str) -> int | None:
    return _first_fit("1970" + "".join(text.split()), ["%Y" + clock for clock in _CLOCKS])


def _first_fit(text: str, layouts: list[str]) -> int | None:
    for layout in layouts:
        try:
            return _since_1970(datetime.strptime(text, layout))
        except ValueError:
            continue
    return None
