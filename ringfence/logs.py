"""Logs on standard error: a JSON object a line or, on a terminal, plain text. Neither holds a secret."""

import json
import logging
import os
import re
import sys
from datetime import UTC, datetime
from traceback import format_tb

from ringfence.errors import RingfenceError

_PACKAGES = ("ringfence", "model_registry", "training", "service")
_STANDARD = {*vars(logging.makeLogRecord({})), "message", "asctime", "color_message"}
_PASSWORDS = re.compile(r"(://[^\s:/]*:)\S+(?=@)|\b((?:password|pwd)=)[^\s&;]+", re.IGNORECASE)


class Formatter(logging.Formatter):
    """Whatever a call passes as `extra` becomes a field."""

    def __init__(self, *, plain: bool) -> None:
        super().__init__()
        self._plain = plain

    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC)
        message, error = _message(record), record.exc_info and record.exc_info[1]
        texts = {"message": message, "error": _describe(error)} if error else {"message": message}
        texts = {name: _PASSWORDS.sub(r"\1\2***", text) for name, text in texts.items()}
        if self._plain:
            return f"{time:%H:%M:%S} {record.levelname:<7} " + "\n".join(texts.values())
        head = {"time": time.isoformat(timespec="milliseconds"), "level": record.levelname.lower()}
        extra = {name: value for name, value in vars(record).items() if name not in _STANDARD}
        return json.dumps(head | {"logger": record.name, "pid": os.getpid()} | texts | extra, default=str)


def configure_logging() -> None:
    """For a long-running process. Ringfence logs from INFO up, and its libraries from WARNING up."""
    handler = logging.StreamHandler()
    handler.setFormatter(Formatter(plain=sys.stderr.isatty()))
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.captureWarnings(True)
    logging.getLogger("urllib3").setLevel(logging.ERROR)  # It would log every retry while MLflow is down.
    for package in _PACKAGES:
        logging.getLogger(package).setLevel(logging.INFO)


def _message(record: logging.LogRecord) -> str:
    if not (isinstance(record.args, tuple) and record.args):
        return record.getMessage()
    hidden = (type(each).__qualname__ if unforeseen(each) else each for each in record.args)
    return str(record.msg) % tuple(hidden)


def unforeseen(value: object) -> bool:
    """Whether it is an error whose text may hold a user's value, such as a card number, and is not logged."""
    return isinstance(value, BaseException) and not isinstance(value, RingfenceError | OSError | ImportError)


def _describe(error: BaseException) -> str:
    cause = error.__cause__ or (None if error.__suppress_context__ else error.__context__)
    text = "" if unforeseen(error) else f": {error}"
    own = "".join([*format_tb(error.__traceback__), type(error).__qualname__, text])
    return f"{_describe(cause)}\nwhich led to\n{own}" if cause else own
