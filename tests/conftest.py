import os
import pkgutil
import shutil
from importlib import import_module
from pathlib import Path

import pytest
from hypothesis import settings
from support.project import Project
from support.server import Server

import pytest_aigate

REPOSITORY = Path(__file__).parents[1]
_OUTSIDE_INFLUENCES = ("CI", "GITHUB_", "OPENAI_", "PYTEST_XDIST_", "PYTEST_ADDOPTS", "COLUMNS")

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=100)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def _imported_once():
    """pytester forgets what an in-process run imports, and C extensions cannot load twice."""
    for module in pkgutil.walk_packages(pytest_aigate.__path__, "pytest_aigate."):
        if "__main__" not in module.name and ".migrations" not in module.name:
            import_module(module.name)
    for name in (
        "aiohttp",
        "genai_prices",
        "httpx",
        "httpx_sse",
        "jinja2",
        "jsonpath",
        "jsonschema",
        "openai",
        "openpyxl",
        "prometheus_client",
        "psycopg",
        "scipy.special",
        "scipy.stats",
        "sqlalchemy",
    ):
        import_module(name)


@pytest.fixture(autouse=True)
def _plain_environment(monkeypatch):
    for name in list(os.environ):
        if name.startswith(_OUTSIDE_INFLUENCES) or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")


@pytest.fixture
def project(pytester):
    return Project(pytester)


@pytest.fixture
def serve():
    """`serve(answer)` starts a server; `answer` takes a Request and returns a body or Response."""
    servers = []

    def start(answer, **options):
        servers.append(Server(answer, **options))
        return servers[-1]

    yield start
    for server in servers:
        server.stop()


@pytest.fixture
def public_data():
    """`public_data(name)` is the folder of a public data set. The test skips without it."""

    def folder(name):
        path = Path(os.environ.get("AIGATE_TEST_DATA", REPOSITORY.parent / "shared/data")) / name
        if not path.is_dir():
            pytest.skip(f"the public data set '{name}' is absent; see CONTRIBUTING.md")
        return path

    return folder


@pytest.fixture
def public_project(project, public_data):
    """`public_project(name)` is a project that holds a writable copy of that data set."""

    def copy(name):
        source = public_data(name)
        for path in filter(Path.is_file, source.rglob("*")):
            shutil.copyfile(path, project.write(path.relative_to(source), b""))
        return project

    return copy
