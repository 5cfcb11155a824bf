"""Runs the gate in a pytest process of its own, for `aigate compare` and the service.

So the run gets the project's fixtures and hooks, and no run can change what another imports. The
process runs under `supervisor.py`, which ends it when this one ends.
"""

import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pydantic import ValidationError

from pytest_aigate.calls import supervisor
from pytest_aigate.calls.termination import kill_group
from pytest_aigate.records.report import Report
from pytest_aigate.records.stops import StopReason
from pytest_aigate.reports import folder as reports
from pytest_aigate.run.loading import Project
from pytest_aigate.store.journal import JournalLine
from pytest_aigate.util import environment
from pytest_aigate.util.errors import USAGE_ERROR_PREFIX
from pytest_aigate.util.files import write_whole
from pytest_aigate.util.models import Record
from pytest_aigate.util.text import clip, printable

TOKEN_VARIABLE = "AIGATE_SERVE_TOKEN"
CUT_OFF = "the run was cut off before pytest had ended"
"""Why a PASS is withheld and checked again: a fixture may yet have failed."""

_POLL_S = 0.2
_NOT_INHERITED = ("PYTEST_ADDOPTS", "PYTEST_XDIST_", "GITHUB_STEP_SUMMARY", TOKEN_VARIABLE)


class PytestError(Record):
    """What `plugin/outcome.py` writes."""

    format: Literal[1]
    error: Literal["usage", "collection", "internal"]
    message: str


@dataclass(frozen=True)
class PytestOutcome:
    exit_status: int
    report: Report | None = None
    error: PytestError | None = None
    was_interrupted: bool = False
    """Ctrl-C was pressed in this process."""

    @property
    def was_stopped(self) -> bool:
        """pytest was told to stop or was killed, so its own exit status was never seen."""
        return self.exit_status == supervisor.STOPPED or self.exit_status < 0

    @property
    def refusal(self) -> str | None:
        """What is wrong with the project's files or the options, if that stopped the run."""
        if self.error and self.error.error == "usage":
            return self.error.message
        if self.report and self.report.reason == StopReason.BAD_CONFIGURATION:
            return self.report.violations[0].message
        return None

    @property
    def ending(self) -> str:
        """How pytest ended, in words."""
        return self.error.message if self.error else f"pytest exited with {self.exit_status}"


class JournalFollower:
    """Reads a journal while another process writes it."""

    def __init__(self, journal: Path) -> None:
        self._journal = journal
        self.lines_read = self._offset = 0

    def new_lines(self) -> Iterator[JournalLine]:
        """The whole lines that were added since the last look."""
        with suppress(FileNotFoundError), self._journal.open("rb") as file:
            file.seek(self._offset)
            for content in file:
                if not content.endswith(b"\n"):
                    return
                self.lines_read += 1
                line = JournalLine(self._journal, self.lines_read, self._offset, content)
                self._offset += len(content)
                yield line


def run_pytest(
    project: Project,
    options: Mapping[str, object],
    *,
    folder: Path,
    report_dir: Path,
    log: Path,
    on_poll: Callable[[], object],
    should_stop: Callable[[], bool] = lambda: False,
    cwd: Path | None = None,
) -> PytestOutcome:
    """Returns once no process of the run is left.

    `options` are pytest's, without `--aigate-`: a list gives one several times, and True gives a
    flag. `folder` is the run's own, under `.aigate`. pytest's output is masked and put in `log`.
    """
    outcome_file = folder / "outcome.json"
    outcome_file.unlink(missing_ok=True)
    reports.clear(report_dir)
    command = _command(project, {**options, "report-dir": report_dir}, folder, outcome_file)
    variables = environment.at_start()  # this process has imported conftest.py since
    with tempfile.TemporaryFile() as output:
        process = subprocess.Popen(
            [sys.executable, "-P", supervisor.__file__, str(folder / "lock"), *command],
            cwd=cwd if project.golden_path.exists() else project.root,
            env={k: v for k, v in variables.items() if not k.startswith(_NOT_INHERITED)},
            stdin=subprocess.PIPE,
            bufsize=0,
            stdout=output,
            stderr=subprocess.STDOUT,
            start_new_session=True,  # so that the supervisor outlives a signal to our group
        )
        was_interrupted = _wait_for(process, on_poll, should_stop)
        output.seek(0)
        printed = output.read().decode(errors="replace")
    with suppress(OSError):
        log.parent.mkdir(exist_ok=True)
        write_whole(log, printable(project.privacy.mask(printed)))
    return PytestOutcome(
        exit_status=process.returncode,
        report=reports.read(report_dir),
        error=_take_error(outcome_file, project),
        was_interrupted=was_interrupted,
    )


def _command(
    project: Project, options: Mapping[str, object], folder: Path, outcome_file: Path
) -> list[str]:
    command = [
        *(sys.executable, "-m", "pytest", "-q", "--color=no", "--tb=short"),
        *("-p", "aigate", "-p", "pytest_aigate.plugin.outcome", f"--outcome-file={outcome_file}"),
        # addopts could name another release, lift the budget with a profile, or select cases.
        *("-o", "addopts=", "-o", f"cache_dir={folder / 'cache'}"),
        f"--aigate-config={project.settings.source.path}",
    ]
    for name, given in options.items():
        for value in given if isinstance(given, list | tuple) else [given]:
            if value is True:
                command.append(f"--aigate-{name}")
            elif value is not None and value is not False:
                command.append(f"--aigate-{name}={value}")
    if project.golden_path.exists():
        return [*command, str(project.golden_path)]
    # Every dataset is remote. The plugin adds them to `testpaths`, and this folder holds no test.
    empty = folder.relative_to(project.root).as_posix()
    return [*command, f"--rootdir={project.root}", "-o", f"testpaths={empty}"]


def _wait_for(
    process: subprocess.Popen[bytes], on_poll: Callable[[], object], should_stop: Callable[[], bool]
) -> bool:
    """Returns whether Ctrl-C was pressed. After it, pytest may take its time, until a second."""
    assert process.stdin is not None
    try:
        while process.returncode is None and not should_stop():
            with suppress(subprocess.TimeoutExpired):
                process.wait(_POLL_S)
            on_poll()
    except KeyboardInterrupt:
        with suppress(OSError, KeyboardInterrupt):
            process.stdin.write(b"\n")
            process.wait()
        return True
    finally:
        process.stdin.close()
        process.wait()
        if process.returncode < 0:  # the supervisor itself was killed
            kill_group(process.pid)
    return False


def _take_error(outcome_file: Path, project: Project) -> PytestError | None:
    """Removes the file, since nothing in it is masked."""
    try:
        error = PytestError.model_validate_json(outcome_file.read_bytes())
    except (FileNotFoundError, ValidationError):  # pytest may be killed while it writes
        return None
    outcome_file.unlink()
    message = project.privacy.mask(error.message.removeprefix(USAGE_ERROR_PREFIX))
    return error.model_copy(update={"message": clip(printable(message), 2000)})
