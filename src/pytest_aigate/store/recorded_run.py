"""Reads a run as it was recorded, and amends one that has ended. Reading applies no rule."""

from collections.abc import Mapping
from contextlib import closing, suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from pydantic import ValidationError

from pytest_aigate.gate.decide import measure
from pytest_aigate.gate.ledger import Ledger
from pytest_aigate.privacy.filter import Privacy
from pytest_aigate.records.case_info import CaseInfo
from pytest_aigate.records.journal_entries import (
    Entry,
    ReleaseInfo,
    Resumed,
    RunEnd,
    Stop,
    StoredReport,
)
from pytest_aigate.records.report import REPORT_FORMAT, Report, RuleResult
from pytest_aigate.records.results import CaseResult
from pytest_aigate.records.sides import Side
from pytest_aigate.records.stops import StopReason
from pytest_aigate.store.journal import (
    SUFFIX,
    JournalLine,
    JournalWriter,
    as_bytes,
    open_journal,
    read_journal,
    runs_folder,
)
from pytest_aigate.store.runs import ending
from pytest_aigate.util.errors import ConfigError
from pytest_aigate.util.text import suggestion
from pytest_aigate.util.validation import dotted

_MOST_CHOICES = 2000  # looking for a near miss among more takes seconds
_RUNS_TO_LOOK_AT = 5
_ENTRIES_TO_SAMPLE = 500
_NO_STORED_REPORT = (
    "an earlier version gave this verdict, and did not store which rules led to it; "
    "`aigate regate` applies today's rules"
)


class RecordedRun(NamedTuple):
    report: Report
    """Masked, but with users' text. A run that has not ended has no verdict in it."""
    end: RunEnd | None
    stops: list[Stop]
    """The stops that no resume has cleared."""
    records: int
    """How many lines the journal has."""


def read_run(journal: Path) -> RecordedRun:
    """The run's stored report. The lines of its cases are parsed only if there is none."""
    stops: list[Stop] = []
    records = 1
    end: RunEnd | None = None
    latest: JournalLine | None = None
    in_force: JournalLine | None = None
    for line in open_journal(journal)[1]:
        records += 1
        if line.holds_a_report:
            latest = line
        match line.entry() if line.case_id is None else None:
            case Stop() as stop:
                stops.append(stop)
                end, in_force = None, None  # it may withhold a PASS, so another ending must follow
            case Resumed():
                stops, end, latest, in_force = [], None, None, None
            case RunEnd() as last:
                end, in_force, latest = last, latest, None
    report = _parse(in_force) if in_force else _measured(journal, end)
    return RecordedRun(report, end, stops, records)


def _parse(line: JournalLine) -> Report:
    try:
        stored = StoredReport.model_validate_json(line.content).report
        if (found := stored.get("format")) != REPORT_FORMAT:
            raise line.damaged(f"report format {found} is not known; upgrade pytest-aigate")
        return Report.model_validate(stored)
    except ValidationError as error:
        first = error.errors(include_input=False)[0]
        raise line.damaged(f"{dotted(first['loc'])}: {first['msg']}") from None


def _measured(journal: Path, end: RunEnd | None) -> Report:
    """For a run that has not ended, and for journal formats 1 and 2, which store no report."""
    report = measure(Ledger(*read_journal(journal)))
    report.not_checked = []
    if end is None:
        return report
    report.verdict, report.reason = end.verdict, end.reason
    for name, rate in end.pass_rates.items():
        if name in report.slices:
            report.slices[name].candidate["pass_rate"] = rate
    is_explained = any(stop.verdict == end.verdict for stop in report.violations)
    if end.verdict and end.verdict != "PASS" and not is_explained:
        recorded = RuleResult(
            rule="recorded_verdict",
            verdict=end.verdict,
            reason=end.reason,
            message=_NO_STORED_REPORT,
        )
        report.violations.insert(0, recorded)
    return report


class Trace(NamedTuple):
    run_id: str
    info: CaseInfo
    releases: dict[Side, str]
    result: CaseResult
    """The result after the privacy filter, so it is safe to show."""
    hidden: bool


def find_trace(journal: Path, case_id: str, privacy: Privacy) -> Trace:
    """One case of the run, found without parsing the others."""
    start, lines = open_journal(journal)
    info = next((case for case in start.cases if case.id == case_id), None)
    if info is None:
        near = sorted((c.id for c in start.cases), key=lambda each: each[:3] != case_id[:3])
        fix = suggestion(case_id, near[:_MOST_CHOICES]) if near else "name another run"
        raise ConfigError(f"run {start.run_id} has no case '{case_id}'; {fix}")
    releases: dict[Side, str] = {}
    result = None
    for line in lines:
        match line.entry() if line.case_id in (None, case_id) else None:
            case ReleaseInfo() as release:
                releases[release.side] = release.name
            case CaseResult() as found if found.id == case_id:
                result = found
                if not result.missing:  # as in the report, the first finished result stands
                    break
    if result is None:
        raise ConfigError(f"case '{case_id}' did not run in {start.run_id}; name another run")
    # It is masked again, since a redaction hook may have been added after the run.
    shown = privacy.shared(privacy.masked(result), hide=info.hidden)
    return Trace(start.run_id, info, releases, shown, privacy.hides_text or info.hidden)


def earlier_costs(root: Path, names: Mapping[Side, str]) -> dict[str, float]:
    """The mean cost of a call by role, from the latest runs of the releases with these names."""
    costs: dict[str, float] = {}
    for path in sorted(runs_folder(root).glob(f"*{SUFFIX}"))[-_RUNS_TO_LOOK_AT:]:
        with suppress(ConfigError):
            start, entries = read_journal(path)
            ledger = Ledger(start, islice(entries, _ENTRIES_TO_SAMPLE))
            spent = ledger.spending
            means = {
                role: cost / spent.calls[role]
                for role, cost in spent.cost.items()
                if spent.calls.get(role) and not spent.unpriced.get(role)
            }
            by_name = {
                e.name: means[s] for s, used in ledger.releases.items() for e in used if s in means
            }
            costs |= {side: by_name[name] for side, name in names.items() if name in by_name}
            costs |= {role: means[role] for role in ("judge", "simulator") if role in means}
    return costs


def amend(journal: Path, ledger: Ledger, entry: Entry) -> None:
    """Add the entry to the ledger, and to the journal of a run that has ended."""
    ledger.add(entry)
    with closing(JournalWriter(journal)) as writer:
        writer.write(as_bytes(entry))


def withhold_pass(journal: Path, why: str) -> None:
    """Turn a stored PASS into ERROR, so that the history and `run:latest` do not count it."""
    end = ending(journal)
    if end is None or end.verdict != "PASS":
        return
    stop = Stop(reason=StopReason.PASS_WITHHELD, message=why)
    # The caller is already failing, and has a better message than this error's.
    with suppress(OSError, ConfigError), closing(JournalWriter(journal)) as writer:
        try:
            report = read_run(journal).report
        finally:
            writer.write(as_bytes(stop))  # by itself, this already undoes the PASS
        report.verdict, report.reason, report.rules = "ERROR", stop.reason, []
        report.violations = [RuleResult.of_stop(stop)]
        writer.write(as_bytes(report.for_the_journal()) + as_bytes(report.ending(end.at)))
