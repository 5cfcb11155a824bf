"""Tells people the outcome of a command that finishes a run."""

from __future__ import annotations

import shutil
from pathlib import Path

import click

from pytest_aigate.gate.report import Report
from pytest_aigate.reports import phrases, terminal
from pytest_aigate.reports.github import actions


def announce(report: Report, folder: Path, root: Path) -> None:
    """Print the summary. `report` comes from `shareable`; `root` is the folder of gate.toml."""
    for command in actions.inform(report, root):
        click.echo(terminal.fit_encoding(command))
    columns = shutil.get_terminal_size().columns
    heading = f" aigate: {phrases.title(report)} ".center(columns, "=")
    click.secho(heading, fg=terminal.colour_of(report.verdict), bold=True)
    width = min(columns, terminal.WIDEST)
    for line in (*terminal.summary(report, width), *terminal.closing(report, folder, width)):
        click.secho(terminal.fit_encoding(line.text), fg=line.colour, bold=line.bold)
