"""Follows the registry's champion and challenger, so that a promotion needs no restart."""

import logging
import threading
from abc import ABC, abstractmethod
from time import monotonic
from typing import NamedTuple

from model_registry.registry import CHALLENGER, Registry
from ringfence.errors import RegistryError, RingfenceError
from ringfence.logs import unforeseen
from ringfence.models.model import Model
from ringfence.models.tracing import traced
from ringfence.store.store import Store
from service.metrics import Metrics

POLL_SECONDS = 1.0
RELOAD_SECONDS = 10.0  # Between downloads of a version that did not load.

logger = logging.getLogger(__name__)


class Loaded(NamedTuple):
    version: int
    model: Model


class Follower(ABC):
    """The last version under an alias that loaded and fitted the graph. Nothing else ever takes its place."""

    def __init__(self, registry: Registry, store: Store, metrics: Metrics) -> None:
        self._registry, self._store, self._metrics = registry, store, metrics
        self.loaded: Loaded | None = None
        self._candidate: Loaded | None = None
        self._failed_version, self._retry_at = 0, 0.0
        self._problem = ""
        self._closed = threading.Event()
        self._alias = type(self).__name__.lower()

    def start(self) -> None:
        threading.Thread(target=self._follow, name=self._alias, daemon=True).start()

    def close(self) -> None:
        self._closed.set()

    @abstractmethod
    def _wanted(self) -> int | None: ...

    @abstractmethod
    def _report(self, version: int) -> None: ...

    def _follow(self) -> None:
        while not self._closed.wait(POLL_SECONDS):
            self.refresh()

    def refresh(self) -> None:
        try:
            self._switch(self._wanted())
        except Exception as error:  # Whatever it is, this thread must live to see the next promotion.
            ours = isinstance(error, RingfenceError)  # A reply quotes less than the log: not even a path.
            problem = str(error) if ours else f"The service's log has the {type(error).__name__}."
            if problem != self._problem:
                state = f"Keeping version {self.loaded.version}" if self.loaded else "Not ready"
                logger.warning("%s (%s): %s", state, self._alias, error, exc_info=unforeseen(error))
            self._problem = problem
        self._report(self.loaded.version if self.loaded else 0)

    def _switch(self, version: int | None) -> None:
        if version is None:
            self.loaded, self._candidate, self._problem = None, None, ""
            return
        if self._candidate is None or self._candidate.version != version:
            if version == self._failed_version and monotonic() < self._retry_at:
                return
            self._failed_version, self._retry_at = version, monotonic() + RELOAD_SECONDS
            self._candidate = Loaded(version, traced(self._registry.load(version)[1]))
            self._failed_version = 0
        # One that does not fit stays the candidate, since the graph that it needs may be published next.
        self._store.check(self._candidate.model.needs)
        if self.loaded is not self._candidate:
            self.loaded = self._candidate
            logger.info("Serving version %d as the %s.", version, self._alias, extra={self._alias: version})
        self._problem = ""


class Champion(Follower):
    def get(self) -> Loaded:
        """Take it once for a batch, so that no reply mixes two versions."""
        if self.loaded is None:
            raise RegistryError(f"No model is serving. {self._problem}")
        return self.loaded

    def _wanted(self) -> int:
        return self._registry.champion()

    def _report(self, version: int) -> None:
        self._metrics.version.set(version)
        self._metrics.current.set(not self._problem)


class Challenger(Follower):
    def _wanted(self) -> int | None:
        return self._registry.aliases().get(CHALLENGER)

    def _report(self, version: int) -> None:
        self._metrics.challenger.set(version)
