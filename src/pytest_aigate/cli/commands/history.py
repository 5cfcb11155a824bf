"""The commands that keep and share runs: `history`, `publish`, `serve` and `prune`."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from contextlib import closing
from datetime import UTC, datetime, timedelta
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import click

from pytest_aigate.cli import frame
from pytest_aigate.cli.frame import Invocation, Result
from pytest_aigate.cli.parameters import Count, Folder, Positive
from pytest_aigate.config.locate import DEFAULT_REPORT_DIR
from pytest_aigate.util.errors import ConfigError
from pytest_aigate.util.text import counted, listed, printable

if TYPE_CHECKING:
    from pytest_aigate.workbench.history.database import Database
    from pytest_aigate.workbench.history.filling import Journal

_WORTH_A_BAR_BYTES = 10_000_000


@frame.command(as_json=False)
def serve_command(
    invocation: Invocation,
    *,
    port: Annotated[int, click.IntRange(0, 65535)] = 8000,
    host: str = "127.0.0.1",
    allow_host: Sequence[str] = (),
    max_running: Positive = 1,
    max_queued: Count = 20,
) -> Result:
    """Start and watch runs over HTTP, and on a web page.

    A request can name only the releases, profiles and datasets of this project.

    \b
      aigate serve --port 8000
      curl --json '{"candidate": "preview"}' localhost:8000/api/v1/evaluation-runs

    Options:
      --port             The port to listen on. 0 picks a free one.
      --host ADDRESS     The address to listen on. To let other machines in, also set a token in
                         AIGATE_SERVE_TOKEN.
      --allow-host NAME  A host name by which others reach the service. It needs the token. Give it
                         again to add another.
      --max-running N    The most runs that go on at once.
      --max-queued N     The most runs that may wait for their turn.
    """
    if sys.platform == "win32":
        raise ConfigError("the service needs Linux or macOS; on Windows, use WSL or a container")
    if not all(map(find_spec, ("fastapi", "uvicorn"))):
        raise ConfigError('the service needs more packages: pip install "pytest-aigate[server]"')
    from pytest_aigate.workbench.child_pytest import TOKEN_VARIABLE
    from pytest_aigate.workbench.serve.guards import Access
    from pytest_aigate.workbench.serve.server import serve

    access = Access(host.lower(), os.environ.get(TOKEN_VARIABLE, "").strip(), allow_host)
    serve(invocation.config_path, access, port, max_running, max_queued)
    return Result(None, [])


@frame.command()
def history_command(
    invocation: Invocation,
    *,
    slice_: str | None = None,
    case: str | None = None,
    flaky: bool = False,
    metric: str | None = None,
    candidate: str | None = None,
    profile: str | None = None,
    limit: Annotated[int, click.IntRange(1, 10_000)] = 20,
    local: bool = False,
) -> Result:
    """List runs, trends by slice and by case, and the cases that flake most.

    \b
      aigate history
      aigate history --slice refunds --metric p95_latency
      aigate history --case refund-window --limit 50

    Options:
      --slice NAME         Show the trend of one slice, run by run.
      --case ID            Show the results of one case, run by run.
      --flaky              List only the cases that sometimes pass and sometimes fail, at greater
                           length.
      --metric NAME        The metric that the trends show. Default: pass_rate.
      --candidate RELEASE  Only the runs of this candidate.
      --profile NAME       Only the runs with this profile.
      --limit N            Look at the latest N runs.
      --local              Show this folder's runs, even if [history] names a team database.
    """

    from pytest_aigate.reports import terminal
    from pytest_aigate.workbench.history import views
    from pytest_aigate.workbench.history.database import Database
    from pytest_aigate.workbench.history.queries import History

    if (slice_ is not None) + (case is not None) + flaky > 1:
        raise click.UsageError("give only one of --slice, --case and --flaky")
    if metric and (flaky or case is not None):
        raise click.UsageError("--metric is for slices; remove it")
    project = Invocation(invocation.config, profile).load_project()
    with closing(Database(project, local=local)) as database:
        going = _catch_up(database, project.root)
        history = History(database, limit, profile, candidate)
        if case is not None:
            data, sections = views.of_case(history, case)
        elif slice_ is not None:
            data, sections = views.of_slice(history, slice_, metric or "pass_rate")
        elif flaky:
            data, sections = views.of_flaky_cases(history)
        else:
            data, sections = views.overview(history, metric, going)
    return Result(data, terminal.render(sections))


@frame.command(profile=True)
def publish_command(
    invocation: Invocation, runs: Sequence[str] = (), *, report_dir: Folder | None = None
) -> Result:
    """Send runs to the team's history database.

    RUN is an id, the start of one, or `last`. Without one, it sends every run except shards and
    runs of hand-picked cases. Sending a run twice does no harm. The database is `url` under
    [history]. It gets names and figures, and no user's text.

    \b
      aigate publish
      aigate publish last

    Options:
      --report-dir  The report whose page gets the team's trend. Default: aigate-report.
    """
    from pytest_aigate.reports import folder
    from pytest_aigate.reports.page import trend
    from pytest_aigate.store.runs import find_run, journals
    from pytest_aigate.workbench.history import filling
    from pytest_aigate.workbench.history.database import Database
    from pytest_aigate.workbench.history.queries import History

    project = invocation.load_project()
    if project.settings.tables.history.url is None:
        raise ConfigError(
            f"{project.settings.source.path.name} names no team's database; add [history] with "
            'url = "${HISTORY_URL}", and put a PostgreSQL URL in that variable. '
            "`aigate history` shows this folder's runs without one"
        )
    paths = list(dict.fromkeys(find_run(project.root, name) for name in runs))
    found = list(filling.identify(paths or journals(project.root)))
    with closing(Database(project)) as database:
        waiting = filling.outstanding(database, found)
        chosen = [each for each in waiting if runs or filling.is_for_the_team(each.path)]
        problems = _fill_visibly(database, chosen)
        if (report_dir := report_dir or project.root / DEFAULT_REPORT_DIR).is_dir():
            folder.redraw_trend(report_dir, History(database, trend.RUNS_TO_LOOK_AT).pass_rates())
    sent = len(chosen) - len(problems)
    known, left_out = len(found) - len(waiting), len(waiting) - len(chosen)
    parts = [f"Published {counted(sent, 'run')} to {database.name}"]
    parts += [f"{known:,} already there"] if known else []
    parts += [f"{left_out:,} left out as subsets or shards"] if left_out else []
    data = {"published": sent, "unchanged": known, "left_out": left_out, "problems": problems}
    complaints = [] if invocation.as_json else [f"Not published: {problem}" for problem in problems]
    return Result(data, ["; ".join(parts) + "."], int(bool(problems)), complaints)


@frame.command()
def prune_command(
    invocation: Invocation,
    *,
    keep: Count | None = None,
    older_than: Annotated[int, click.IntRange(0, 36500)] | None = None,
    dry_run: bool = False,
) -> Result:
    """Remove old runs, to free disk space.

    With both options, a run is removed only if both allow it. It never removes the last run that
    passed, a run that gate.toml names, or one that is still going.

    \b
      aigate prune --keep 50 --older-than 30

    Options:
      --keep N           Keep the last N runs.
      --older-than DAYS  Remove only runs older than this, and cached judge verdicts that were not
                         used for as long.
      --dry-run          List what would be removed, and remove nothing.
    """
    from pytest_aigate.workbench.prune import prune

    if keep is None and older_than is None:
        raise ConfigError("say which runs to keep: pass --keep N, --older-than DAYS, or both")
    before = None if older_than is None else datetime.now(UTC) - timedelta(days=older_than)
    result = prune(invocation.config_path, keep, before, dry_run=dry_run)
    what = counted(len(result.removed), "run")
    if result.cache_entries:
        what += f" and {counted(result.cache_entries, 'cached verdict')}"
    verb = "Would remove" if dry_run else "Removed"
    lines = [f"{verb} {what} ({result.bytes / 1e6:,.1f} MB), leaving {result.kept:,}."]
    if result.removed:
        lines.append(f"  {listed(result.removed, 20)}")
    lines += [f"Kept {name}: {why}." for name, why in result.spared.items()]
    return Result({"dry_run": dry_run} | result.model_dump(), lines)


def _fill_visibly(database: Database, waiting: Sequence[Journal]) -> list[str]:
    from pytest_aigate.workbench.history import filling

    if sum(each.size for each in waiting) < _WORTH_A_BAR_BYTES:
        return filling.fill(database, waiting)
    with click.progressbar(waiting, label="Reading runs", file=sys.stderr) as bar:
        return filling.fill(database, bar)


def _catch_up(database: Database, root: Path) -> set[str]:
    """Add new journals to the local database, and return the ids of the runs still going.

    A team's database is left alone, since looking at the history must not publish anything.
    """
    from pytest_aigate.store.runs import is_going, journals
    from pytest_aigate.workbench.history import filling

    found = list(filling.identify(journals(root)))
    waiting = filling.outstanding(database, found)
    going = {each.path.stem for each in found if is_going(each.path)}
    if database.is_local:
        filling.forget_others(database, found)
        for problem in _fill_visibly(database, waiting):
            click.echo(printable(f"Left out: {problem}"), err=True)
    elif unsent := sum(filling.is_for_the_team(each.path) for each in waiting):
        fix = "send them with `aigate publish`, or see them with --local"
        click.echo(f"{database.name} lacks {counted(unsent, 'run')} from here; {fix}.", err=True)
    return going
