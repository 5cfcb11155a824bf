"""The history's tables, and opening its database with the schema brought up to date."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from sqlalchemy.exc import ArgumentError, DBAPIError

from pytest_aigate.run.loading import Project
from pytest_aigate.util.errors import ConfigError
from pytest_aigate.util.files import STATE_FOLDER, make_state_folder

REVISION = "0002"
"""The newest migration. Having it here means that most commands need not import Alembic."""
VERSION_TABLE = "aigate_version"
MIGRATIONS = Path(__file__).parent / "migrations"
LOCAL_FILE = "history.sqlite"
_MIGRATION_LOCK = int.from_bytes(b"aigate")
_URL_FORMS = "write sqlite:///FILE, or postgresql:// and then USER:PASSWORD@HOST/NAME"


metadata = sa.MetaData()
"""A change to these tables needs a migration, and `REVISION` must name it."""


def _of_a_run() -> sa.Column[int]:
    owner = sa.ForeignKey("aigate_runs.id", ondelete="CASCADE")
    return sa.Column("run", sa.Integer, owner, primary_key=True)


runs = sa.Table(
    "aigate_runs",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("project", sa.Text, nullable=False),
    # Users choose run ids, so two machines can use the same one. `origin` tells their runs apart.
    sa.Column("origin", sa.Text, nullable=False),
    sa.Column("journal_records", sa.Integer, nullable=False),
    sa.Column("journal_bytes", sa.BigInteger, nullable=False),
    sa.Column("run_id", sa.Text, nullable=False),
    sa.Column("started_at", sa.DateTime(timezone=True), nullable=False),
    sa.Column("duration_s", sa.Float),
    sa.Column("finished", sa.Boolean, nullable=False),
    sa.Column("scope", sa.Text, nullable=False),
    sa.Column("in_trends", sa.Boolean, nullable=False),
    sa.Column("profile", sa.Text),
    sa.Column("baseline", sa.Text),
    sa.Column("candidate", sa.Text),
    sa.Column("verdict", sa.Text),
    sa.Column("reason", sa.Text),
    sa.Column("cases", sa.Integer, nullable=False),
    sa.Column("baseline_pass_rate", sa.Float),
    sa.Column("candidate_pass_rate", sa.Float),
    sa.Column("datasets", sa.JSON, nullable=False),
    sa.Column("spending", sa.JSON, nullable=False),
    sa.Column("violations", sa.JSON, nullable=False),
    sa.Column("manifests", sa.JSON, nullable=False),
    sa.Column("coverage", sa.JSON),
    sa.Column("cautions", sa.JSON, nullable=False, server_default="[]"),
    sa.Column("decisions", sa.Integer, nullable=False, server_default="0"),
    sa.UniqueConstraint("project", "origin", name="aigate_runs_origin"),
    sa.Index("aigate_runs_by_time", "project", "started_at"),
)

slices = sa.Table(
    "aigate_slices",
    metadata,
    _of_a_run(),
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("cases", sa.Integer, nullable=False),
    sa.Column("missing", sa.Integer, nullable=False),
    sa.Column("baseline", sa.JSON, nullable=False),
    sa.Column("candidate", sa.JSON, nullable=False),
)

cases = sa.Table(
    "aigate_cases",
    metadata,
    _of_a_run(),
    sa.Column("case_id", sa.Text, primary_key=True),
    sa.Column("hash", sa.Text, nullable=False),
    sa.Column("change", sa.Text),
    sa.Column("component", sa.Text),
    sa.Column("baseline_runs", sa.Integer, nullable=False),
    sa.Column("baseline_passed", sa.Integer, nullable=False),
    sa.Column("candidate_runs", sa.Integer, nullable=False),
    sa.Column("candidate_passed", sa.Integer, nullable=False),
    sa.Column("failed_checks", sa.Text, nullable=False),
    sa.Column("flaked", sa.Boolean, nullable=False),
    sa.Column("outcome", sa.Text, nullable=False, server_default="passed"),
    sa.Index("aigate_cases_flaked", "run", "flaked", "case_id"),
    sqlite_with_rowid=False,
)


class Unavailable(ConfigError):
    """The database cannot be reached, or refuses what is asked of it."""


class Database:
    """One project's part of a history. Nothing connects before the first transaction."""

    def __init__(self, project: Project, *, local: bool = False) -> None:
        settings = project.settings
        self.privacy = project.privacy
        self.is_local = local or settings.tables.history.url is None
        """The local database mirrors the journals. A team's holds what was published."""
        if self.is_local:
            self.project = "local"
            url = sa.URL.create("sqlite", database=str(project.root / STATE_FOLDER / LOCAL_FILE))
        else:
            settings.source.require_environment("history")
            self.project = settings.tables.history.project
            place = settings.source.place(("history", "url"))
            url = _read_url(settings.tables.history.url or "", project.root, place)
        self.name = _name(url, project.root)
        """The database's name without any password, so it is safe to print."""
        self._root, self._migrated = project.root, False
        self._engine = _engine(url)

    @contextmanager
    def transaction(self) -> Iterator[sa.Connection]:
        try:
            if not self._migrated:
                self._prepare()
            with self._engine.begin() as connection:
                yield connection
        except (DBAPIError, OSError, sa.exc.TimeoutError) as error:
            self._migrated = False  # the database may be empty when it is back
            cause = str(getattr(error, "orig", error)).strip().partition("\n")[0]
            fix = (
                "if it is damaged, delete it: it is filled again from the journals"
                if self.is_local
                else "check that it is running, and `url` under [history]"
            )
            message = f"the history at {self.name} cannot be used: {cause}; {fix}"
            raise Unavailable(self.privacy.mask_secrets(message)) from None

    def close(self) -> None:
        self._engine.dispose()

    def _prepare(self) -> None:
        if self.is_local:
            make_state_folder(self._root)
        with self._engine.connect() as connection:
            current = _revision(connection) == REVISION
        if not current:
            with self._engine.begin() as connection:
                self._migrate(connection)
        self._migrated = True

    def _migrate(self, connection: sa.Connection) -> None:
        from alembic import command, util
        from alembic.config import Config

        # Two first publishers must not both create the tables.
        if connection.dialect.name == "sqlite":
            connection.exec_driver_sql("BEGIN IMMEDIATE")
        else:
            connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_MIGRATION_LOCK)))
        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
        try:
            if _revision(connection) is None:
                metadata.create_all(connection)
                command.stamp(config, "head")
            else:
                command.upgrade(config, "head")
        except util.CommandError:
            raise Unavailable(
                f"the history at {self.name} has schema {_revision(connection)}, "
                "which is not known; upgrade pytest-aigate"
            ) from None


def _revision(connection: sa.Connection) -> str | None:
    if not sa.inspect(connection).has_table(VERSION_TABLE):
        return None
    return connection.scalar(sa.select(sa.table(VERSION_TABLE, sa.column("version_num"))))


def _read_url(text: str, root: Path, place: str) -> sa.URL:
    """Errors never show the text, since any part of a malformed URL may be the password."""
    try:
        url = sa.make_url(text.strip())
    except (ArgumentError, ValueError):
        raise ConfigError(f"{place}: this is not a database URL; {_URL_FORMS}") from None
    kind = url.get_backend_name()
    if kind == "sqlite" and url.database and url.database != ":memory:":
        return sa.URL.create("sqlite", database=str(root / url.database))
    if kind not in ("postgres", "postgresql"):
        raise ConfigError(f"{place}: only PostgreSQL and SQLite files are supported; {_URL_FORMS}")
    if text.count("@") > 1:
        raise ConfigError(f"{place}: write an @ in the user's name or password as %40")
    return url.set(drivername="postgresql+psycopg")


def _name(url: sa.URL, root: Path) -> str:
    if url.get_backend_name() == "sqlite":
        path = Path(url.database or "")
        return str(path.relative_to(root) if path.is_relative_to(root) else path)
    return str(sa.URL.create("postgresql", host=url.host, port=url.port, database=url.database))


def _engine(url: sa.URL) -> sa.Engine:
    if url.get_backend_name() == "sqlite":
        # No pool, since an old connection would go on reading a file that has been deleted.
        engine = sa.create_engine(url, connect_args={"timeout": 60}, poolclass=sa.NullPool)
        sa.event.listen(engine, "connect", _enforce_foreign_keys)
        return engine
    url = url.update_query_dict({"connect_timeout": "10", **url.query})
    try:
        return sa.create_engine(url, pool_pre_ping=True)
    except ImportError:
        fix = 'pip install "pytest-aigate[postgres]"'
        raise ConfigError(f"a history in PostgreSQL needs its driver: {fix}") from None


def _enforce_foreign_keys(connection: Any, _: object) -> None:
    connection.execute("PRAGMA foreign_keys = ON")
