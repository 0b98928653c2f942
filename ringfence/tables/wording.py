"""Users' names and values: how they are compared, and how messages show them."""

import json
import re
from collections.abc import Iterable


def words(name: str) -> list[str]:
    """The lower-case words of a column name, whether it is written isFraud, IS_FRAUD or "is fraud"."""
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())


def plain(name: str) -> str:
    """A column name with no case or punctuation, as the usual names of columns are listed."""
    return "".join(words(name))


def quoted(value: object) -> str:
    """A user's value, short enough for a message and with no control characters."""
    text = str(value)
    return json.dumps(text if len(text) <= 60 else text[:57] + "...", ensure_ascii=not text.isprintable())


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def listed(values: Iterable[object], most: int = 12) -> str:
    names = [quoted(value) for value in values]
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")
