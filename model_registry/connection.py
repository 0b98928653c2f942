"""Reaches MLflow, and turns its failures into a quick `RegistryError` that shows no password."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from urllib.parse import unquote

from mlflow import MlflowClient
from mlflow.exceptions import MlflowException
from mlflow.store.artifact.artifact_repo import ArtifactRepository
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository
from mlflow.store.db.db_types import DATABASE_ENGINES
from sqlalchemy import URL, NullPool, create_engine
from sqlalchemy.exc import SQLAlchemyError

from ringfence.errors import RegistryError
from ringfence.scratch import scratch_in
from ringfence.settings import Settings

CONNECT_SECONDS = 5
_DATABASE = "mlflow.db"
_PASSWORDS = re.compile(r"://[^:/]*:(.+)@|(?:password|pwd)=([^&;]+)", re.IGNORECASE)


class Connection:
    """MLflow at `MLFLOW_TRACKING_URI` or, without one, embedded in the home. Connects on first use."""

    def __init__(self, settings: Settings) -> None:
        self._home = settings.home.resolve()
        self._embedded = settings.tracking_uri is None
        self.uri = settings.tracking_uri or _sqlite_uri(self._home / _DATABASE)

    @property
    def artifact_root(self) -> str | None:
        """Where runs keep their files, or None to leave that to the server."""
        return (self._home / "artifacts").as_uri() if self._embedded else None

    def artifact_uri(self, run_id: str) -> str:
        """Of a run's files. MLflow records absolute paths, which go wrong once a home is moved or copied."""
        root = self.artifact_root
        return f"{root}/{run_id}/artifacts" if root else self._client.get_run(run_id).info.artifact_uri

    def artifacts(self, run_id: str) -> ArtifactRepository:
        return get_artifact_repository(self.artifact_uri(run_id), self.uri)

    @contextmanager
    def client(self) -> Iterator[MlflowClient]:
        try:
            yield self._client
        except (MlflowException, SQLAlchemyError, OSError, ImportError, ValueError) as error:
            # The cause is dropped because its message, which a traceback would print, has the address.
            raise RegistryError(self._hide_passwords(f"MLflow at {self.uri} failed: {error}")) from None

    @cached_property
    def _client(self) -> MlflowClient:
        if self._embedded and not (self._home / _DATABASE).exists():
            self._create_database()
        dialect = re.split("[+:]", self.uri)[0]
        if dialect in DATABASE_ENGINES:
            # MLflow would retry a database for 100 seconds, and has no setting for that.
            option = "connect_timeout" if dialect in ("postgresql", "mysql") else "timeout"
            engine = create_engine(self.uri, poolclass=NullPool, connect_args={option: CONNECT_SECONDS})
            engine.connect().close()
        return MlflowClient(self.uri, self.uri)

    def _create_database(self) -> None:
        """Aside, because MLflow cannot open a database whose creation was interrupted, or is going on."""
        from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

        with scratch_in(self._home) as scratch:
            uri = _sqlite_uri(scratch / _DATABASE)
            SqlAlchemyStore(uri, (self._home / "artifacts").as_uri()).engine.dispose()
            with suppress(FileExistsError):  # Another process was quicker.
                (self._home / _DATABASE).hardlink_to(scratch / _DATABASE)

    def _hide_passwords(self, text: str) -> str:
        for in_authority, in_query in _PASSWORDS.findall(self.uri):
            password = in_authority or in_query
            text = text.replace(password, "***").replace(unquote(password), "***")
        return text


def _sqlite_uri(file: Path) -> str:
    """Escaped, since a % or ? in the path would name another file."""
    return str(URL.create("sqlite", database=str(file)))
