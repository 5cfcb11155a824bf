"""`aigate regate`: another policy over a stored run."""

from __future__ import annotations

from pathlib import Path

import click

from pytest_aigate.cli.common import config_option, json_option, profile_option

report_dir_option = click.option(
    "--report-dir",
    type=click.Path(file_okay=False, path_type=Path),
    help="Default: the project's aigate-report.",
)


@click.command()
@click.argument("run")
@config_option
@profile_option
@report_dir_option
@json_option
def command(
    run: str, config: Path | None, profile: str | None, report_dir: Path | None, as_json: bool
) -> None:
    """Gate a stored run again under today's rules and waivers, with no calls.

    It writes the usual reports and exits with the verdict's status. The stored run keeps its own
    verdict. RUN is a run's id or the start of one, `last`, or the path of a journal.

    \b
      aigate regate last --config stricter.toml
    """
    from pytest_aigate.reports.announce import announce
    from pytest_aigate.review.regate import regate
    from pytest_aigate.review.stored_run import StoredRun

    stored = StoredRun.open(run, config, profile, report_dir)
    report = stored.publish(regate(stored.start, stored.entries, stored.project))
    if as_json:
        click.echo(report.model_dump_json())
    else:
        announce(report, stored.report_dir, stored.project.root)
    raise SystemExit(report.exit_status)
