"""Gates a comparison's candidates one after another, and writes its reports.

Whatever is wrong with a comparison is found before any call is paid for.
"""

import re
import shutil
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import combinations
from pathlib import Path

from pytest_aigate.cases.selection import coverage_of
from pytest_aigate.records.comparison import Comparison, ReleaseFigures
from pytest_aigate.records.sides import SIDES, Side
from pytest_aigate.records.spending import Spending
from pytest_aigate.records.stops import RunStopped, StopReason
from pytest_aigate.releases.base import StoredRelease
from pytest_aigate.releases.python import PythonRelease
from pytest_aigate.releases.resolve import NamedRelease
from pytest_aigate.reports import folder, markdown
from pytest_aigate.reports.comparison import summarise
from pytest_aigate.reports.page import comparison_page
from pytest_aigate.run.compared_run import require_one_baseline, spent_in
from pytest_aigate.run.finishing import write_reports
from pytest_aigate.run.loading import Project
from pytest_aigate.runner.preflight import least_spending, require_room
from pytest_aigate.store.journal import new_run_id
from pytest_aigate.store.recorded_run import read_run, withhold_pass
from pytest_aigate.store.runs import new_journal_set_apart
from pytest_aigate.util.errors import ConfigError
from pytest_aigate.util.files import write_whole
from pytest_aigate.util.text import digest
from pytest_aigate.workbench.child_pytest import CUT_OFF, JournalFollower, PytestOutcome, run_pytest
from pytest_aigate.workbench.compare import results, resuming
from pytest_aigate.workbench.compare.results import LOG, GatedCandidate, gated, without_a_verdict
from pytest_aigate.workbench.compare.resuming import Turn

MOST_CANDIDATES = 50
PAGE = "compare.html"
_MARKDOWN, _JSON = "compare.md", "compare.json"
_FOLDER_PREFIX = "candidate-"
_KEPT = "Finished before the comparison was resumed, and not called again."


@dataclass(frozen=True)
class Candidate:
    number: int
    typed: str
    name: str
    """As typed, with any secret masked."""

    @property
    def folder(self) -> str:
        plain = re.sub(r"[^A-Za-z0-9]+", "-", self.name)[:40].strip("-")
        return f"{_FOLDER_PREFIX}{self.number}-{plain}".rstrip("-")


class ComparisonSession:
    def __init__(
        self,
        project: Project,
        names: Sequence[str],
        options: Mapping[str, object],
        report_dir: Path,
        *,
        resume: bool,
    ) -> None:
        """`options` are passed on to pytest. Raises ConfigError, and calls no release."""
        self._project, self._options, self._report_dir = project, options, report_dir
        self._now = now = datetime.now(UTC)
        self._baseline = baseline = _resolve_baseline(project)
        releases = _resolve_candidates(project, names, baseline)
        project.prepare(project.cases)
        if stop := project.dataset_stop():
            raise ConfigError(stop.message)
        if not project.cases:
            raise ConfigError("there is no approved case to run; `aigate check` shows why")
        if baseline and isinstance(baseline.release, StoredRelease):
            _opens(project, baseline)
        can_be_opened = [_opens(project, each) for each in releases]
        _require_budget_for_all(project, baseline, releases)
        self._candidates = [
            Candidate(number, typed, project.privacy.mask(named.name))
            for number, (typed, named) in enumerate(zip(names, releases, strict=True), 1)
        ]
        self.to_gate = sorted(self._candidates, key=lambda each: can_be_opened[each.number - 1])
        """A candidate that may be set up wrong goes first, to be refused before any call."""
        self._gated: dict[Candidate, GatedCandidate] = {}
        self._reported_spending: dict[Candidate, Spending] = {}
        self.was_interrupted = False
        key = digest([project.settings.profile, *(each.name for each in self._candidates)])
        earlier = resuming.unfinished_comparison(project.root, key, len(names)) if resume else None
        self._turn = earlier or Turn(comparison=new_run_id(now), started_at=now, key=key)
        self.resumes = earlier is not None
        if self.resumes:
            self._require_unchanged(releases, can_be_opened)

    def _journal(self, candidate: Candidate) -> Path:
        return self._turn.journal(self._project.root, candidate.number)

    def _require_unchanged(
        self, releases: Sequence[NamedRelease], can_be_opened: Sequence[bool]
    ) -> None:
        """A release that opens only under pytest's fixtures is compared by its run, if it has one
        left to do.
        """
        project, changes = self._project, list[str]()
        baseline: dict[Side, str] = {}
        if self._baseline and _opens(project, self._baseline):
            baseline["baseline"] = self._baseline.fingerprint(project.privacy)
        for candidate, named, opens in zip(self._candidates, releases, can_be_opened, strict=True):
            journal, fingerprints = self._journal(candidate), dict(baseline)
            if opens:
                fingerprints["candidate"] = named.fingerprint(project.privacy)
            elif self.is_finished(candidate):
                changes.append(f"perhaps {candidate.name}, which cannot be opened without pytest")
            if journal.exists():
                changes += resuming.changes_since(journal, project, fingerprints)
        if changes:
            raise ConfigError(
                "the comparison cannot be resumed, since this changed: "
                f"{'; '.join(dict.fromkeys(changes))}. Undo that, or start again without --resume"
            )

    def is_finished(self, candidate: Candidate) -> bool:
        return resuming.finished_with(self._journal(candidate)) is not None

    def gate(self, candidate: Candidate, on_case: Callable[[], object]) -> None:
        """Raises ConfigError if its run cannot be resumed, or is refused before the comparison has
        made any call.
        """
        journal, report_dir = self._journal(candidate), self._report_dir / candidate.folder
        if (status := resuming.finished_with(journal)) is None:
            outcome = self._run(candidate, journal, report_dir, on_case)
        else:
            report = write_reports(self._project, read_run(journal).report, journal, report_dir)
            outcome = PytestOutcome(status, report)
        self._gated[candidate] = gated(candidate.name, candidate.folder, outcome, journal)
        if status is not None:
            self._gated[candidate].cautions.append(_KEPT)
        if outcome.report:
            self._reported_spending[candidate] = outcome.report.spending
        if outcome.refusal and not any(self._spending().calls.values()):
            raise ConfigError(f"{candidate.name}: {outcome.refusal}")
        self.was_interrupted |= outcome.was_interrupted

    def _run(
        self, candidate: Candidate, journal: Path, report_dir: Path, on_case: Callable[[], object]
    ) -> PytestOutcome:
        resumes, follower = journal.exists(), JournalFollower(journal)
        if resumes:
            withhold_pass(journal, CUT_OFF)
        elif not journal.parent.exists():
            new_journal_set_apart(self._project.root, "comparisons", journal.stem)
        self._turn.save(journal)
        seen: set[str | None] = {None}

        def count_cases() -> None:
            for line in follower.new_lines():
                if line.case_id not in seen:
                    seen.add(line.case_id)
                    on_case()

        own = {"candidate": candidate.typed, "run-id": journal.stem, "resume": resumes}
        outcome = run_pytest(
            self._project,
            {**self._options, **own, "comparison": self._now.timestamp()},
            folder=journal.parent,
            report_dir=report_dir,
            log=report_dir / LOG,
            on_poll=count_cases,
        )
        report, refusal = outcome.report, outcome.refusal
        if report and report.reason == StopReason.RELEASE_CHANGED:
            refusal = report.violations[0].message
        if resumes and refusal:  # the other candidates' results may rest on the same baseline
            raise ConfigError(f"{candidate.name}: {refusal.replace('--aigate-resume', '--resume')}")
        if report and report.verdict != "ERROR" and not outcome.was_stopped:
            status = 0 if outcome.exit_status == report.exit_status else outcome.exit_status
            self._turn.model_copy(update={"failure_status": status}).save(journal)
        return outcome

    def _spending(self) -> Spending:
        total = Spending(currency=self._project.settings.tables.budget.currency)
        for candidate in self._candidates:
            total.add(self._reported_spending.get(candidate) or spent_in(self._journal(candidate)))
        return total

    def finish(self) -> Comparison:
        project, run = self._project, self._project.settings.run
        interrupted = "the comparison was interrupted before its turn"
        runs = [
            self._gated.get(each) or without_a_verdict(each.name, interrupted)
            for each in self._candidates
        ]
        unmeasured = ReleaseFigures(name=self._baseline.name if self._baseline else "baseline")
        baseline = next((each.baseline for each in runs if each.baseline), unmeasured)
        recommended, recommendation = results.recommend(runs, baseline)
        comparison = Comparison(
            id=self._turn.comparison,
            started_at=self._turn.started_at,
            coverage=coverage_of(project.cases, project.golden_set, run),
            baseline=baseline,
            candidates=[each.result for each in runs],
            recommended=recommended,
            recommendation=recommendation,
            cautions=results.cautions(runs),
            spending=self._spending(),
            exit_status=results.exit_status(runs, run.review_exit_code),
        )
        comparison = project.privacy.shared(comparison)
        write_whole(self._report_dir / PAGE, comparison_page.render(comparison))
        write_whole(self._report_dir / _MARKDOWN, markdown.render(summarise(comparison)))
        write_whole(self._report_dir / _JSON, comparison.model_dump_json())
        return comparison


def clear_reports(report_dir: Path) -> None:
    """Remove an earlier comparison's reports, and nothing else: the folder may be the user's."""
    for name in (_JSON, _MARKDOWN, PAGE):
        (report_dir / name).unlink(missing_ok=True)
    for earlier in filter(Path.is_dir, report_dir.glob(f"{_FOLDER_PREFIX}[0-9]*")):
        folder.clear(earlier)
        (earlier / LOG).unlink(missing_ok=True)
        if [each.name for each in earlier.iterdir()] in ([], [".gitignore"]):
            shutil.rmtree(earlier, ignore_errors=True)


def _resolve_baseline(project: Project) -> NamedRelease | None:
    """None if only a fixture can name it, which the first run then checks."""
    settings = project.settings
    settings.source.require_environment("run")
    if not settings.run.baseline:
        return None
    is_typed = "baseline" in settings.overridden
    place = "--baseline" if is_typed else settings.source.place(("run", "baseline"))
    baseline = project.resolver.resolve(settings.run.baseline, place)
    require_one_baseline(baseline)
    return baseline


def _resolve_candidates(
    project: Project, names: Sequence[str], baseline: NamedRelease | None
) -> list[NamedRelease]:
    if len(names) > MOST_CANDIDATES:
        raise ConfigError(f"{len(names)} candidates are named; compare at most {MOST_CANDIDATES}")
    candidates, problems = [], list[str]()
    for name in names:
        try:
            candidates.append(project.resolver.resolve(name, "CANDIDATE"))
        except ConfigError as error:
            problems += error.problems
    for candidate in candidates:
        if candidate.release.follows_the_candidate:
            problems.append(f"{candidate.name} cannot be a candidate; name another release")
        elif baseline and baseline.release.is_same(candidate.release):
            problems.append(
                f"{candidate.name} is the same release as the baseline ({baseline.name}), which "
                "has a row of its own; leave it out"
            )
    for first, second in combinations(candidates, 2):
        if first.name == second.name or first.release.is_same(second.release):
            problems.append(f"{first.name} and {second.name} are the same release; leave one out")
    if problems:
        raise ConfigError(*dict.fromkeys(problems))
    return candidates


def _opens(project: Project, named: NamedRelease) -> bool:
    """Whether the release can be opened here. One that cannot may still need only a fixture."""
    if isinstance(named.release, PythonRelease):
        # Imported here, it would hold its memory, ports and locks while the runs need them.
        named.release.is_hosted = True
    try:
        with project.open_run() as context:
            context.open_releases({"candidate": named}, project.cases)
    except ConfigError:
        if isinstance(named.release, StoredRelease):
            raise
        return False
    return True


def _require_budget_for_all(
    project: Project, baseline: NamedRelease | None, candidates: Sequence[NamedRelease]
) -> None:
    """The baseline's screening calls count once. Stored releases must have been opened."""
    calls, cost = defaultdict[str, float](float), 0.0
    for candidate in candidates:
        releases: dict[Side, NamedRelease] = {"candidate": candidate}
        if baseline and (candidate is candidates[0] or isinstance(baseline.release, StoredRelease)):
            releases["baseline"] = baseline
        own_calls, own_cost = least_spending(
            project.cases, releases, project.settings, project.screening()
        )
        for role, least in own_calls.items():
            # Candidates that answer alike would share the calls of the judge and the simulator.
            calls[role] = calls[role] + least if role in SIDES else max(calls[role], least)
        cost += own_cost
    try:
        require_room(calls, cost, project.settings, Spending(), 1.0, "the comparison")
    except RunStopped as refusal:
        raise ConfigError(str(refusal)) from None
