"""A throwaway PostgreSQL server on loopback, for one test session."""

import os
import secrets
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

PASSWORD = "correct-horse-battery"


def find_programs():
    """The folder that holds initdb and pg_ctl, or None."""
    on_path = shutil.which("initdb")
    installed = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    return (
        Path(on_path).resolve().parent if on_path else installed[-1].parent if installed else None
    )


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


class Postgres:
    def __init__(self, programs, folder):
        self._programs, self._folder, self.port = programs, folder, free_port()
        self._user = "nobody" if os.geteuid() == 0 else None  # PostgreSQL refuses to run as root
        (folder / "password").write_text(PASSWORD)
        if self._user:
            for path in (folder, folder / "password"):
                shutil.chown(path, self._user)
        options = ["--auth=password", "--pwfile=password", "--encoding=UTF8", "--no-locale"]
        self._run("initdb", "--username=gate", "--no-sync", *options)

    def _run(self, program, *args):
        command = [self._programs / program, "--pgdata", self._folder / "data", *args]
        done = subprocess.run(
            command, cwd=self._folder, user=self._user, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr

    def start(self):
        options = f"-h 127.0.0.1 -p {self.port} -k '' -c fsync=off"
        self._run("pg_ctl", "start", "--wait", "--log=log", "--options", options)

    def stop(self):
        self._run("pg_ctl", "stop", "--wait", "--mode=fast")

    def url(self, name):
        return f"postgresql://gate:{PASSWORD}@127.0.0.1:{self.port}/{name}"

    def new_database(self):
        """The URL of what looks like an empty one. A schema is far cheaper to make and remove."""
        import psycopg

        name = f"history_{secrets.token_hex(4)}"
        with psycopg.connect(self.url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE SCHEMA {name}")
        return f"{self.url('postgres')}?options=-csearch_path%3D{name}"


@contextmanager
def running_postgres(programs):
    # Not under pytest's temporary folder, which only its owner may enter.
    with tempfile.TemporaryDirectory(prefix="aigate-postgres-") as folder:
        server = Postgres(programs, Path(folder))
        server.start()
        try:
            yield server
        finally:
            server.stop()


@pytest.fixture(scope="session")
def postgres():
    programs = find_programs()
    if programs is None:
        refuse = pytest.fail if os.environ.get("AIGATE_TEST_REQUIRE_ALL") else pytest.skip
        refuse("PostgreSQL is not installed: no initdb on PATH or under /usr/lib/postgresql")
    with running_postgres(programs) as server:
        yield server
