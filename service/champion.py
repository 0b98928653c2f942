"""Follows the registry's champion, so that a promotion needs no restart."""

import logging
import threading
from time import monotonic
from typing import NamedTuple

from model_registry.registry import Registry
from ringfence.errors import RegistryError, RingfenceError
from ringfence.models.model import Model
from ringfence.store.store import Store
from service.metrics import Metrics

POLL_SECONDS = 1.0
RELOAD_SECONDS = 10.0  # Between downloads of a version that did not load.

logger = logging.getLogger(__name__)


class Loaded(NamedTuple):
    version: int
    model: Model


class Champion:
    """The last champion that loaded and fitted the published graph. Nothing else ever takes its place."""

    def __init__(self, registry: Registry, store: Store, metrics: Metrics) -> None:
        self._registry, self._store, self._metrics = registry, store, metrics
        self._serving: Loaded | None = None
        self._candidate: Loaded | None = None
        self._failed_version, self._retry_at = 0, 0.0
        self._problem = ""
        self._closed = threading.Event()
        self._refresh()
        threading.Thread(target=self._follow, name="champion", daemon=True).start()

    def get(self) -> Loaded:
        """Take it once for a batch, so that no reply mixes two versions."""
        if self._serving is None:
            raise RegistryError(f"No model is serving. {self._problem}")
        return self._serving

    def close(self) -> None:
        self._closed.set()

    def _follow(self) -> None:
        while not self._closed.wait(POLL_SECONDS):
            self._refresh()

    def _refresh(self) -> None:
        try:
            self._switch(self._registry.champion())
        except Exception as error:  # Whatever it is, this thread must live to see the next promotion.
            if str(error) != self._problem:
                state = f"Keeping version {self._serving.version}" if self._serving else "Not ready"
                logger.warning("%s: %s", state, error, exc_info=not isinstance(error, RingfenceError))
            self._problem = str(error)
        self._metrics.version.set(self._serving.version if self._serving else 0)
        self._metrics.current.set(not self._problem)

    def _switch(self, version: int) -> None:
        if self._candidate is None or self._candidate.version != version:
            if version == self._failed_version and monotonic() < self._retry_at:
                return
            self._failed_version, self._retry_at = version, monotonic() + RELOAD_SECONDS
            self._candidate = Loaded(*self._registry.load(version))
            self._failed_version = 0
        # One that does not fit stays the candidate, since the graph that it needs may be published next.
        self._store.check(self._candidate.model.needs)
        if self._serving is not self._candidate:
            self._serving = self._candidate
            logger.info("Serving version %d.", version)
        self._problem = ""
