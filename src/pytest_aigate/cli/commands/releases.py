"""The commands that try out releases: `compare` on the cases, and `replay` on real traffic."""

import shutil
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

import click

from pytest_aigate.cli import frame
from pytest_aigate.cli.frame import Invocation, Result, echo, progress_bar
from pytest_aigate.cli.log_options import Encoding, Log, log_reader
from pytest_aigate.cli.parameters import File, Folder, Positive
from pytest_aigate.util.errors import ConfigError
from pytest_aigate.util.text import counted


@frame.command(profile=True)
def compare_command(
    invocation: Invocation,
    candidates: Sequence[str],
    *,
    baseline: str | None = None,
    repetitions: int | None = None,
    concurrency: int | None = None,
    report_dir: Folder | None = None,
    resume: bool = False,
    dataset: Sequence[str] = (),
) -> Result:
    """Gate several models or prompts, and recommend the cheapest one that passes.

    Each CANDIDATE is a name under [releases], or a short form such as openai:MODEL. They share the
    baseline's first answers to each case, and one [budget]. It exits 0 if a candidate passed and
    every candidate could be gated.

    \b
      aigate compare small medium new-prompt --baseline production

    Options:
      --baseline RELEASE  The release that your users have today. Default: `baseline` under [run].
      --repetitions N     How many times each release answers each case, before any follow-up.
      --concurrency N     The most calls to make at once.
      --report-dir        Where to write the reports. Default: aigate-report/compare, beside
                          gate.toml.
      --resume            Continue the last comparison of these candidates, without paying again for
                          what it finished.
    """
    from pytest_aigate.calls import termination
    from pytest_aigate.reports import folder
    from pytest_aigate.reports.comparison import terminal_lines
    from pytest_aigate.workbench.compare.session import PAGE, ComparisonSession, clear_reports

    report_dir = (report_dir or invocation.default_report_dir / "compare").absolute()
    given = {"baseline": baseline, "repetitions": repetitions, "concurrency": concurrency}
    overrides = {**given, "datasets": list(dataset) or None}
    with ExitStack() as held:
        held.enter_context(folder.holding(report_dir))
        clear_reports(report_dir)  # a comparison that is refused must not leave an earlier one
        project = invocation.load_project(
            {key: value for key, value in overrides.items() if value is not None}
        )
        options = {**given, "dataset": dataset, "profile": invocation.profile}
        session = ComparisonSession(project, candidates, options, report_dir, resume=resume)
        if resume and not session.resumes:
            click.echo("There was no comparison to resume, so this is a new one.", err=True)
        held.callback(termination.end_like_ctrl_c())
        with suppress(KeyboardInterrupt):  # what has been paid for is still reported
            for turn, candidate in enumerate(session.to_gate, 1):
                verb = "Keeping" if session.is_finished(candidate) else "Gating"
                echo([f"{verb} {candidate.name} ({turn} of {len(candidates)})"], err=True)
                with progress_bar(len(project.cases)) as step:
                    session.gate(candidate, step)
                if session.was_interrupted:
                    break
        comparison = session.finish()
    lines = terminal_lines(comparison, shutil.get_terminal_size().columns, report_dir / PAGE)
    return Result(comparison, lines, comparison.exit_status)


@frame.command(profile=True)
def replay_command(
    invocation: Invocation,
    files: Sequence[Log],
    *,
    candidate: str | None = None,
    expect: Sequence[str] = (),
    out: File | None = None,
    resume: bool = False,
    sample: Positive | None = None,
    seed: int = 0,
    field: Sequence[str] = (),
    skip_invalid: bool = False,
    encoding: Encoding | None = None,
    report_dir: Folder | None = None,
) -> Result:
    """Gate a candidate on logged traffic or exported traces, or score production's own answers.

    With --candidate, real requests are sent to it, and their side effects happen again. It writes
    the usual reports and exits with the verdict's status.

    \b
      aigate replay traffic.jsonl --candidate preview --sample 200
      aigate replay traces.json --expect 'tools: {forbidden: [delete_account]}'

    Options:
      --candidate RELEASE  Send the requests to this release.
      --expect CHECKS      Checks for every answer, as in a case. Default: 'refusal: false' and
                           'no_pii: true'.
      --out                Without --candidate: write the failures here. Default: beside the run's
                           journal.
      --resume             Continue the last replay, if it stopped early, without paying again for
                           its finished requests.
    """
    from pytest_aigate.calls import termination
    from pytest_aigate.cli.announce import verdict_result
    from pytest_aigate.cli.output_capture import held_back
    from pytest_aigate.reports import folder
    from pytest_aigate.run.hooks_without_pytest import plugin_manager
    from pytest_aigate.workbench.replay import cases, session

    path, profile = invocation.config_path, invocation.profile
    report_dir = report_dir or invocation.default_report_dir
    with ExitStack() as held:
        held.enter_context(folder.holding(report_dir))
        folder.clear(report_dir)  # a replay that is refused must not leave an earlier PASS behind
        _require_a_usable(out, files, candidate)
        logged = cases.LoggedCases(path, plugin_manager(path, profile), profile)
        project = logged.project
        named = project.resolver.resolve(candidate, "--candidate") if candidate else None
        with log_reader(project, field, skip_invalid, encoding) as reader:
            events = reader.events_of(*files)
            traffic = cases.read_traffic(reader, events, sample, seed, folds=named is not None)
        has_both_sides = named is not None and traffic.has_replies
        checks = logged.read_checks(expect, has_both_sides=has_both_sides)
        if named is None:
            traffic = cases.with_all_that_can_be_checked(traffic, checks)
        releases = session.releases_of(traffic, named, project.root)
        logged.take(traffic, checks, files[0], is_shadow=named is not None)
        run = session.open_replay(logged, has_baseline=has_both_sides, resume=resume)
        held.callback(run.close)
        kept = len(run.briefing.finished)
        requests = counted(len(run.cases) - kept, "request")
        doing = f"Sending {requests} to {named.name}." if named else f"Scoring {requests}."
        resuming = [f"Keeping the results of {counted(kept, 'request')}."] if kept else []
        # To standard error, so that --json prints nothing but the report.
        echo([f"Read {reader.amount_read}.", *reader.left_out(), *resuming, doing], err=True)
        held.callback(termination.end_like_ctrl_c())
        with (
            held_back(project.privacy, hide=project.privacy.hides_text) as screen,
            progress_bar(len(project.cases), screen=screen) as step,
        ):
            session.replay(run, releases, step)
        finished = run.finish(report_dir)
    result = verdict_result(invocation, finished, report_dir, project.root)
    if named is None and run.journal and not run.journal.must_halt:
        failures = session.failure_events(run.journal.path, traffic, project.privacy)
        echo(session.write_failures(failures, run.journal.path, out), err=True)
    return result


def _require_a_usable(out: Path | None, files: Sequence[Path], candidate: str | None) -> None:
    if out and candidate:
        raise ConfigError("--out takes production's failures; remove it, or remove --candidate")
    if out and out.exists() and any(file.exists() and out.samefile(file) for file in files):
        raise ConfigError(f"--out: {out} is the log itself; choose another file")
