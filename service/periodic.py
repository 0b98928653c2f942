"""Work that is kept off the path of a reply."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from ringfence.logs import unforeseen

logger = logging.getLogger(__name__)


@contextmanager
def periodically(name: str, seconds: float, job: Callable[[], None]) -> Iterator[None]:
    """Run `job` in a thread, with pauses of `seconds`, and a last time on leaving.

    A failure ends nothing, and is logged once however long it lasts.
    """
    closed = threading.Event()

    def repeat() -> None:
        problem, last = "", False
        while not last:
            last = closed.wait(seconds)
            try:
                job()
                problem = ""
            except Exception as error:
                if problem != (problem := repr(error)):
                    logger.warning("The %s failed. %s", name, error, exc_info=unforeseen(error))

    thread = threading.Thread(target=repeat, name=name, daemon=True)
    thread.start()
    try:
        yield
    finally:
        closed.set()
        thread.join()
