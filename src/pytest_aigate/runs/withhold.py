"""Takes back a PASS that the gate's own caller was not given."""

from __future__ import annotations

from contextlib import closing, suppress
from pathlib import Path

from pytest_aigate.errors import ConfigError
from pytest_aigate.gate.records import Resumed, Stop
from pytest_aigate.runs.journal import JournalWriter, as_bytes
from pytest_aigate.runs.store import ending

PASS_WITHHELD = "PASS_WITHHELD"
HOOK_FAILED = "no rule was breached, but a pytest_aigate_report hook failed"


def withhold_pass(journal: Path, why: str) -> None:
    """Ends a passed run again, as ERROR, so that history and `run:latest` do not count it."""
    end = ending(journal)
    if end is None or end.verdict != "PASS":
        return
    stop = Stop(reason=PASS_WITHHELD, message=why)
    error = end.model_copy(update={"verdict": "ERROR", "reason": PASS_WITHHELD})
    # The caller is already failing, and has a better message than this error's.
    with suppress(OSError, ConfigError), closing(JournalWriter(journal)) as writer:
        writer.write(as_bytes(stop) + as_bytes(error))


def restore_pass(journal: Path) -> None:
    """For a caller that is about to deliver the run again."""
    if (end := ending(journal)) and end.reason == PASS_WITHHELD:
        passed = end.model_copy(update={"verdict": "PASS", "reason": None})
        with closing(JournalWriter(journal)) as writer:
            writer.write(as_bytes(Resumed(at=end.at)) + as_bytes(passed))
