"""`aigate merge`: one verdict from the shards of a run."""

from __future__ import annotations

from pathlib import Path

import click

from pytest_aigate.cli.common import (
    config_option,
    config_path,
    deliver_and_exit,
    json_option,
    load_project,
    profile_option,
)
from pytest_aigate.config.locate import DEFAULT_REPORT_DIR
from pytest_aigate.errors import ConfigError


@click.command()
@click.argument(
    "places",
    metavar="DIR...",
    nargs=-1,
    required=True,
    type=click.Path(readable=False, path_type=Path),
)
@click.option(
    "--report-dir",
    type=click.Path(file_okay=False, path_type=Path),
    help="Default: aigate-report, beside gate.toml.",
)
@config_option
@profile_option
@json_option
def command(
    places: tuple[Path, ...],
    report_dir: Path | None,
    config: Path | None,
    profile: str | None,
    as_json: bool,
) -> None:
    """Gate the shards of a run as one, and exit with the verdict's status.

    Each DIR is a shard's report folder, or a folder that holds several. A missing, repeated or
    foreign shard is ERROR.

    \b
      pytest --aigate-shard=1/2 --aigate-report-dir=shards/1
      pytest --aigate-shard=2/2 --aigate-report-dir=shards/2
      aigate merge shards
    """
    from pytest_aigate.reports import folder
    from pytest_aigate.reports.announce import announce
    from pytest_aigate.runs.merge import merge
    from pytest_aigate.runs.shards import SHARD_RESULTS
    from pytest_aigate.runs.withhold import HOOK_FAILED, withhold_pass

    report_dir = report_dir or config_path(config).parent / DEFAULT_REPORT_DIR
    if not (report_dir / SHARD_RESULTS).exists():  # a shard's results were paid for
        folder.clear(report_dir)
    project = load_project(config, profile)
    try:
        report, journal = merge(places, project.root, project.privacy)
        if profile and profile != report.setup.profile and report.verdict != "ERROR":
            raise ConfigError(
                f"--profile: the shards did not run with '{profile}', and a merge applies their "
                f"rules; run them with --aigate-profile={profile}"
            )
        report = folder.shareable(report, project.privacy)
        folder.write(report_dir, report, journal, project.privacy)
    except OSError as error:
        raise ConfigError(f"{error.filename or project.root}: {error.strerror}") from None
    if as_json:
        click.echo(report.model_dump_json())
    else:
        announce(report, report_dir, project.root)
    try:
        deliver_and_exit(project, report)
    except SystemExit as ending:
        if ending.code:
            withhold_pass(journal, HOOK_FAILED)
        raise
