"""Every error that Ringfence raises on purpose. A message says what, where and what to do."""


class RingfenceError(Exception):
    """The base of them all."""


class InputError(RingfenceError):
    """A file, request or setting that cannot be used as it is."""


class ConflictError(RingfenceError):
    """A write or a command that contradicts what is already stored."""


class MismatchError(RingfenceError):
    """A model needs something that a graph lacks."""


class StoreError(RingfenceError):
    """The store is down, unsafe to write to or damaged. The same call may succeed later."""


class NotPublishedError(StoreError):
    """The store holds no graph."""


class RegistryError(RingfenceError):
    """MLflow is unreachable, or lacks the version that was asked for."""


class LostRankError(RingfenceError):
    """Another process of a distributed job died or fell silent."""
