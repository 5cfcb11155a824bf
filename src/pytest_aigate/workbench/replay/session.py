"""Runs a replay, and writes what production answered badly as events for `aigate feedback add`."""

import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from pytest_aigate.cases import unapproved
from pytest_aigate.privacy.filter import Privacy
from pytest_aigate.records.results import CaseResult
from pytest_aigate.records.sides import Side
from pytest_aigate.records.stops import RunStopped, StopReason
from pytest_aigate.releases.resolve import NamedRelease
from pytest_aigate.run.engine import Run
from pytest_aigate.run.spec import RunSpec
from pytest_aigate.store.journal import read_journal
from pytest_aigate.util.command_lines import shell_word, typed_path
from pytest_aigate.util.errors import ConfigError
from pytest_aigate.util.files import blaming, write_whole
from pytest_aigate.util.text import counted, encodable, quoted
from pytest_aigate.workbench.feedback.masking import Masker
from pytest_aigate.workbench.replay.cases import LoggedCases, LoggedRelease, Request, Traffic

MARK = "AIGATE_REPLAY"
"""The variable by which a function or a command can tell a replay from a user's request."""

_OF_THE_REPLY = {"output", "structured_output", "tool_calls", "evidence"}


def releases_of(
    traffic: Traffic, candidate: NamedRelease | None, root: Path
) -> dict[Side, NamedRelease]:
    production = NamedRelease("production (logged)", LoggedRelease(traffic.requests, root))
    if candidate is None and not traffic.has_replies:
        raise ConfigError(
            "the log holds no reply to score; say where they are, as with --field output=$.a.b, "
            "or give a --candidate to answer the requests"
        )
    if candidate and traffic.has_replies:
        return {"baseline": production, "candidate": candidate}
    return {"candidate": candidate or production}


def open_replay(logged: LoggedCases, *, has_baseline: bool, resume: bool) -> Run:
    spec = RunSpec(
        is_a_replay=True,
        has_baseline=has_baseline,
        resume=resume,
        resume_option="--resume",
        while_masking=logged.while_masking,
    )
    return Run.open(logged.project, spec)


def replay(run: Run, releases: Mapping[Side, NamedRelease], on_case: Callable[[], object]) -> None:
    """Raises ConfigError only before any call."""
    before, os.environ[MARK] = os.environ.get(MARK), "1"
    try:
        run.use(releases)
        try:
            run.run_all(on_case)
        except KeyboardInterrupt:
            message = "the replay was interrupted; continue with --resume"
            run.stop(RunStopped(StopReason.RUN_INTERRUPTED, message))
        run.end_calls()
    finally:
        os.environ.pop(MARK, None)
        os.environ.update({} if before is None else {MARK: before})


def failure_events(journal: Path, traffic: Traffic, privacy: Privacy) -> list[bytes]:
    """Production's failures. They are read from the journal, which has those before a resume."""
    _, entries = read_journal(journal)
    events = {
        entry.id: _failure_event(traffic.requests[entry.id], entry, privacy)
        for entry in entries
        if isinstance(entry, CaseResult)
    }
    return list(filter(None, events.values()))


def _failure_event(request: Request, result: CaseResult, privacy: Privacy) -> bytes | None:
    """The failure as a masked line of JSON, or None if no check failed."""
    trial = next(result.trials("candidate"), None)
    if trial is None:
        return None
    problems = [f"{c.check}: {c.message}" for c in trial.checks if c.outcome == "failed"]
    if not (problems := problems or ([trial.error] if trial.error else [])):
        return None
    event = request.event
    fields = {
        "type": "failed_check",
        "id": event.id or event.place,
        "time": event.time,
        "input": event.input,
        "context": event.context,
        "tags": event.tags,
        "correction": event.correction,
        "comment": "; ".join(problems),
    }
    fields = {key: value for key, value in fields.items() if value}
    for reply in request.replies[:1]:
        fields |= reply.model_dump(mode="json", include=_OF_THE_REPLY, exclude_none=True)
    return encodable(f"{quoted(Masker(privacy, event.logged).mask(fields))}\n").encode()


def write_failures(failures: Sequence[bytes], journal: Path, out: Path | None) -> list[str]:
    """Returns what to tell the user."""
    path = out or journal.with_name("failures.jsonl")
    if out:  # the usual place is in a folder that git ignores
        unapproved.hide_from_git(out)
    if failures or out:  # an earlier replay's failures must not pass for this one's
        with blaming(f"{path} cannot be written"):
            write_whole(path, failures)
    written = f"Wrote {counted(len(failures), 'failure')} as events. To make drafts:"
    return [written, f"  aigate feedback add {shell_word(typed_path(path))}"] if failures else []
