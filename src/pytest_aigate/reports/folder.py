"""The report folder. The plugin, `aigate merge` and `aigate regate` all finish a run here."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from pytest_aigate.errors import ConfigError
from pytest_aigate.files import self_ignoring_folder, write_whole
from pytest_aigate.gate.records import Entry
from pytest_aigate.gate.report import Report
from pytest_aigate.privacy import Privacy
from pytest_aigate.reports import markdown
from pytest_aigate.running.results import CaseResult
from pytest_aigate.runs.journal import JournalWriter, read_journal, serialise

SHARD_RESULTS = "results.jsonl"
_FILES = ("report.json", "report.md", "report.html", "metrics.prom", SHARD_RESULTS)


def clear(folder: Path) -> None:
    """Remove an earlier run's reports, and nothing else: the folder may be the user's own."""
    try:
        for name in _FILES:
            (folder / name).unlink(missing_ok=True)
    except OSError as error:
        raise ConfigError(
            f"{folder}: {error.strerror}; choose another --aigate-report-dir"
        ) from None


def shareable(report: Report, privacy: Privacy) -> Report:
    """The report without the text that must not be shown. Every output starts from this one."""
    if privacy.hides_text or not any(case.hidden for case in report.cases):
        return privacy.shared(report)
    update = {
        "cases": [privacy.shared(case, hide=case.hidden) for case in report.cases],
        "violations": [privacy.shared(each, hide=True) for each in report.violations],
    }
    return report.model_copy(update=update)


def shareable_entries(journal: Path, privacy: Privacy) -> Iterator[Entry]:
    """A journal's records, one at a time, without the text that must not be shown."""
    start, entries = read_journal(journal)
    hidden = {case.id for case in start.cases if case.hidden}
    yield privacy.shared(start)
    for entry in entries:
        hide = entry.id in hidden if isinstance(entry, CaseResult) else bool(hidden)
        yield privacy.shared(entry, hide=hide)


def write(folder: Path, report: Report, journal: Path, privacy: Privacy) -> None:
    """`report` comes from `shareable`. report.json is written last: if it is there, all are."""
    self_ignoring_folder(folder)
    if report.scope == "shard":
        results = JournalWriter(folder / SHARD_RESULTS)
        for entry in shareable_entries(journal, privacy):
            results.append(serialise(entry, privacy))
        results.close()
    write_whole(folder / "report.md", markdown.render(report))
    write_whole(folder / "report.json", report.model_dump_json())
