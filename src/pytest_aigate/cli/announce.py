"""Tells people the verdict of a command that finishes a run, and what any other has spent."""

import shutil
from pathlib import Path

import click

from pytest_aigate.cli.frame import Invocation, Result, echo
from pytest_aigate.records.report import Report
from pytest_aigate.reports import phrases, terminal
from pytest_aigate.reports.github import actions
from pytest_aigate.reports.summary import summarise
from pytest_aigate.run.finishing import FinishedRun


def verdict_result(
    invocation: Invocation, finished: FinishedRun, folder: Path, root: Path
) -> Result:
    """Ends a command with the run's summary or report, and its exit status."""
    if not invocation.as_json:
        announce(finished.report, folder, root)
    return Result(finished.report, [], finished.exit_status, finished.complaints)


def announce(report: Report, folder: Path, root: Path) -> None:
    """Print the summary of a report that is safe to show. `root` is the folder of gate.toml."""
    for command in actions.inform(report, root):
        click.echo(command)
    columns = shutil.get_terminal_size().columns
    heading = f" aigate: {phrases.title(report)} ".center(columns, "=")
    click.secho(heading, fg=terminal.colour_of(report.verdict), bold=True)
    width = min(columns, terminal.WIDEST)
    summary = summarise(report)
    echo(terminal.render(summary.sections, width))
    echo(terminal.closing(summary, report.verdict, folder))
