"""The one way to finish a run: decide, hide what must not be shown, write, store and deliver.

pytest, `merge`, `regate`, `review` and the service all end here, so the exit status, the reports
and the journal cannot disagree.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from pytest_aigate.gate.decide import decide
from pytest_aigate.gate.ledger import Ledger
from pytest_aigate.records.journal_entries import Entry, Stop
from pytest_aigate.records.report import Report
from pytest_aigate.records.stops import StopReason
from pytest_aigate.reports import folder
from pytest_aigate.run.loading import Project
from pytest_aigate.util.text import describe, printable


@dataclass(frozen=True)
class FinishedRun:
    report: Report
    """The report after the privacy filter, so it is safe to show."""
    complaints: list[str]
    """What went wrong in the report hooks."""

    @property
    def exit_status(self) -> int:
        return self.report.exit_status or int(bool(self.complaints))


def finish_run(
    project: Project,
    ledger: Ledger,
    journal: Path,
    report_dir: Path,
    keep: Callable[[Entry], object],
    *,
    stored: Report | None = None,
) -> FinishedRun:
    """Decide the verdict, write the reports, store the report and call the report hooks.

    `keep` must add a record to `ledger`, and to the journal too if the report is to be stored.
    `stored` is the report of a run that has its verdict already, and only needs delivering again.
    """

    def conclude(report: Report) -> Report:
        try:
            shareable = write_reports(project, report, journal, report_dir)
        except OSError as error:
            message = f"the reports cannot be written to {report_dir}: {error.strerror}"
            keep(Stop(reason=StopReason.REPORT_UNWRITABLE, message=message))
            report = decide(ledger)
            shareable = folder.shareable(report, project.privacy)
        if ledger.ended_at and report is not stored:
            keep(project.privacy.masked(report).for_the_journal())
            keep(report.ending(ledger.ended_at))
        return shareable

    report = conclude(stored or decide(ledger))
    complaints = list(_deliver(project, report))
    if complaints and report.verdict == "PASS":
        message = "no rule was breached, but a pytest_aigate_report hook failed"
        keep(Stop(reason=StopReason.PASS_WITHHELD, message=message))
        report = conclude(decide(ledger))
    return FinishedRun(report, complaints)


def write_reports(project: Project, report: Report, journal: Path, report_dir: Path) -> Report:
    """Returns the report as it was written, without the text that must not be shown."""
    shareable = folder.shareable(report, project.privacy)
    folder.write(report_dir, shareable, journal, project.privacy, project.root)
    return shareable


def _deliver(project: Project, report: Report) -> Iterator[str]:
    for receive in project.extensions.report_receivers:
        try:
            receive(report=report)
        except Exception as error:
            yield f"pytest_aigate_report failed: {printable(project.privacy.mask(describe(error)))}"
