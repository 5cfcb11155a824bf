"""The report folder: holding it against other runs, writing its files, and reading them back."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path

from pydantic import ValidationError
from pydantic_core import to_json

from pytest_aigate.privacy.filter import Privacy
from pytest_aigate.records.case_info import ALL
from pytest_aigate.records.journal_entries import Entry
from pytest_aigate.records.report import REPORT_FORMAT, Report
from pytest_aigate.records.results import CaseResult
from pytest_aigate.reports import markdown
from pytest_aigate.reports.page import layout, trend
from pytest_aigate.reports.summary import summarise
from pytest_aigate.store.journal import flag_masked, read_journal
from pytest_aigate.store.merge import SHARD_RESULTS, write_results
from pytest_aigate.util import files
from pytest_aigate.util.errors import ConfigError

_held: set[Path] = set()


@contextmanager
def holding(folder: Path) -> Iterator[None]:
    """Keeps two runs from writing to one folder, where a PASS could replace a FAIL.

    Raises ConfigError if another process holds the folder, and OSError if it cannot be made.
    """
    files.self_ignoring_folder(folder)
    place = folder.resolve()
    if place in _held:
        yield
        return
    with files.claiming_folder(folder) as is_ours:
        if not is_ours:
            raise ConfigError(
                f"another run is writing its reports to {folder}; wait for it, or give this one "
                "a folder of its own with --aigate-report-dir"
            )
        _held.add(place)
        try:
            yield
        finally:
            _held.discard(place)


_FILES = ("report.json", "report.md", "report.html", "metrics.prom", SHARD_RESULTS)


def clear(folder: Path) -> None:
    """Remove an earlier run's reports, and nothing else: the folder may be the user's own."""
    fix = "choose another --aigate-report-dir"
    with files.blaming(folder, fix), holding(folder) if folder.is_dir() else nullcontext():
        for name in _FILES:
            (folder / name).unlink(missing_ok=True)


def read(folder: Path) -> Report | None:
    """`folder` may also be the report.json in it. None when the run left no report."""
    path = folder if folder.is_file() else folder / "report.json"
    try:
        report = Report.model_validate_json(path.read_bytes())
    except FileNotFoundError:
        return None
    except OSError as error:
        raise ConfigError(f"{path}: {error.strerror}") from None
    except ValidationError:
        report = None
    if report is None or report.format != REPORT_FORMAT or ALL not in report.slices:
        raise ConfigError(f"{path}: not a report that this pytest-aigate wrote; run the gate again")
    return report


def shareable(report: Report, privacy: Privacy) -> Report:
    """The report without the text that must not be shown. Every output starts from this one."""
    update: dict[str, object] = {
        "sharing": privacy.sharing,
        "waivers": [privacy.masked(each) for each in report.waivers],
    }
    if not privacy.hides_text and any(case.hidden for case in report.cases):
        update["cases"] = [privacy.shared(case, hide=case.hidden) for case in report.cases]
        update["violations"] = [privacy.shared(each, hide=True) for each in report.violations]
    return privacy.shared(report.model_copy(update=update))


def shareable_entries(journal: Path, privacy: Privacy) -> Iterator[Entry]:
    """A journal's records, one at a time, without the text that must not be shown."""
    start, entries = read_journal(journal)
    hidden = {case.id for case in start.cases if case.hidden}
    yield privacy.shared(start)
    for entry in entries:
        hide = entry.id in hidden if isinstance(entry, CaseResult) else bool(hidden)
        yield flag_masked(entry, privacy.shared(entry, hide=hide))


def write(folder: Path, report: Report, journal: Path, privacy: Privacy, root: Path) -> None:
    """`report` comes from `shareable`. report.json is written last: if it is there, all are.

    `root` is the folder of gate.toml, under which the images of cases are found.
    """
    from pytest_aigate.reports import prometheus  # its client is slow to import

    with holding(folder):
        (folder / "report.json").unlink(missing_ok=True)
        if report.scope == "shard":
            with suppress(ConfigError):  # the journal could not be written, and the report says so
                write_results(folder, shareable_entries(journal, privacy), report)
        summary, trends = summarise(report), trend.from_journals(journal.parent)
        page = layout.render(report, summary, journal, privacy, trends, root)
        files.write_whole(folder / "report.html", page)
        files.write_whole(folder / "report.md", markdown.render(summary))
        files.write_whole(folder / "metrics.prom", prometheus.render(report))
        files.write_whole(folder / "report.json", to_json(report))


def redraw_trend(folder: Path, trends: trend.Trends) -> None:
    """Give a finished page the trend from a team's history, which a CI machine's journals lack."""
    page = folder / "report.html"
    with suppress(ConfigError, OSError):  # the page keeps the trend that it has
        if report := read(folder):
            files.write_whole(page, trend.redrawn(page.read_bytes(), report, trends))
