"""Writes a file that says what went wrong in pytest, for the program that started it.

`workbench/child_pytest.py` loads this with `-p`, and reads the file. It is loaded before any
conftest.py, so it imports nothing else of ours.
"""

import json
from collections.abc import Generator
from pathlib import Path

import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--outcome-file", type=Path, help="Where to say what went wrong, as JSON.")


@pytest.hookimpl(wrapper=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> Generator[None, None, None]:
    writer = OutcomeWriter(early_config.known_args_namespace.outcome_file)
    early_config.pluginmanager.register(writer)
    try:
        return (yield)
    except Exception as error:
        writer.write("usage", f"a conftest.py or a plugin cannot be loaded: {error}")
        raise


class OutcomeWriter:
    """Keeps the first error. Of a test file's or an internal error it leaves out the message, which
    may quote text that the project hides.
    """

    def __init__(self, path: Path) -> None:
        self._path, self._has_written = path, False

    def write(self, error: str, message: str) -> None:
        if not self._has_written:
            self._has_written = True
            self._path.write_text(json.dumps({"format": 1, "error": error, "message": message}))

    @pytest.hookimpl(wrapper=True)
    def pytest_cmdline_main(self) -> Generator[None, object, object]:
        try:
            return (yield)
        except pytest.UsageError as error:
            self.write("usage", "\n".join(map(str, error.args)))
            raise

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            self.write("collection", f"pytest could not collect {report.nodeid}")

    def pytest_internalerror(self, excinfo: pytest.ExceptionInfo[BaseException]) -> None:
        self.write("internal", f"pytest or a plugin crashed with {excinfo.typename}")
