"""Tells people the outcome of a command that finishes a run."""

from __future__ import annotations

import shutil
from pathlib import Path

import click

from pytest_aigate.gate.report import Report
from pytest_aigate.reports import phrases, terminal


def announce(report: Report, folder: Path, root: Path) -> None:
    """Print the summary. `report` comes from `shareable`; `root` is the folder of gate.toml."""
    width = shutil.get_terminal_size().columns
    heading = f" aigate: {phrases.title(report)} ".center(width, "=")
    click.secho(heading, fg=terminal.colour_of(report.verdict), bold=True)
    for line in terminal.summary(report, min(width, 120)):
        click.secho(terminal.fit_encoding(line.text), fg=line.colour, bold=line.bold)
    click.echo(f"Reports: {folder}")
