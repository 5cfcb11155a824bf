"""The summary of a run: one document, which the terminal, report.md and the page all show.

To add a section, write a function from the report to a `Section`, and name it in `_SECTIONS`.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from pytest_aigate.privacy.filter import HIDDEN
from pytest_aigate.records.changes import CANNOT_START
from pytest_aigate.records.report import CaseReport, Excuse, Report, RuleResult
from pytest_aigate.reports import case_phrases, phrases, tables
from pytest_aigate.reports.document import (
    Block,
    CaseEntry,
    Cases,
    Diff,
    Document,
    Link,
    Names,
    Note,
    Notes,
    Section,
)
from pytest_aigate.reports.html import address_of_cases
from pytest_aigate.util.text import clip, counted, listed, quoted

# The titles of the sections that the page puts in a place of their own, or draws in its own way.
# The page does not show the blocks of those that it draws, which are `_DRAWN` in page/layout.py.
REASONS = "Why"
NEXT_STEP = "What to do"
CAUTIONS = "Cautions"
SLICES = "Slices"
REUSE = "Reuse"
OUTCOMES = "What became of the cases"
EXCUSES = "Failures that were let through"
OTHER_CASES = "Other cases that changed"
METRICS = "Metrics"
LIMITS = "Notes and limits"

_NOT_A_PROOF = (
    "A PASS means that no rule was breached. It does not mean that nothing is wrong: it says "
    "nothing of what the golden cases and their checks do not cover."
)


def summarise(report: Report) -> Document:
    """`report` comes from `folder.shareable`, so it holds no text that is to be hidden."""
    return Document(
        title=f"AI quality gate: {phrases.title(report)}",
        conclusion=phrases.meaning(report),
        sections=[section(report) for section in _SECTIONS],
        footer=f"Run {report.run_id}.",
    )


def _changes(report: Report) -> Section:
    blocks: list[Block] = [Note(phrases.comparison(report)), Names("Changed", _differences(report))]
    if changes := report.changes:
        unnamed = changes.file_count - len(changes.files)
        files = changes.files or ["none"]
        blocks.append(Names(f"Files changed since {changes.commit[:7]}", files, unnamed))
        cases = {
            "added": changes.added_cases,
            "edited": changes.edited_cases,
            "deleted": changes.deleted_cases,
        }
        blocks += [Names(f"Cases {what} ({len(ids):,})", ids) for what, ids in cases.items()]
        blocks.append(Names("Rules edited", changes.edited_rules))
    return Section("What changed", blocks)


def _differences(report: Report) -> list[str]:
    """How the two manifests differ. Empty when neither release has one to compare."""
    differences = [
        f"{key} {old or 'none'} → {new or 'none'}"
        for key, (old, new) in report.differences.items()
        # A revision's commit says nothing where the files that differ from it are listed.
        if not (report.changes and key == "git_commit" and new is None)
    ]
    if differences or report.changes or len(report.releases) < 2:
        return differences
    releases = report.releases.values()
    keys = {key for release in releases for key in (*release.declared, *release.echoed)}
    return ["nothing; the two manifests are the same"] if keys - {"content_hash"} else []


def _behaviour(report: Report) -> Section:
    """What stands above as a reason or a cause is not said again."""
    reasons = {rule.rule for rule in report.violations}
    causes = {change.key for group in case_phrases.by_cause(report) for _, change in group}
    blocks: list[Block] = []
    for each in report.behaviour:
        if each.key not in causes and not (each.needs_review and each.kind in reasons):
            text = phrases.rule_detail(each)
            blocks += [Note(text, each.kind, cases=each.cases), Diff(each.diff)]
    rest = len(blocks[2 * _MOST_BEHAVIOURS :]) // 2
    more = Note(f"And {rest:,} more, under behaviour in report.json." if rest else None)
    return Section("What the candidate does differently", [*blocks[: 2 * _MOST_BEHAVIOURS], more])


def _reasons(report: Report) -> Section:
    findings = [finding(rule) for rule in report.violations]
    intended = [f"{case.id}: {listed(case.intended)}" for case in report.cases if case.intended]
    intended = list(map(phrases.with_items_named, intended))
    heading = "Intended changes, which only the candidate meets (check that they are right)"
    blocks: list[Block] = [Notes(findings, brief=6, noun="breached rule"), Names(heading, intended)]
    return Section(REASONS, blocks)


def finding(rule: RuleResult) -> Note:
    return Note(
        clip(phrases.rule_detail(rule), 1000),
        label=phrases.rule_name(rule),
        verdict=rule.verdict,
        cases=rule.cases,
    )


def _next_step(report: Report) -> Section:
    steps = [Note(step, is_command=True) for step in phrases.next_steps(report)]
    hidden = phrases.hidden_text(report)
    where = Note(hidden and Link(hidden, url=phrases.private_link(report)))
    return Section(NEXT_STEP, [*steps, where])


def _cautions(report: Report) -> Section:
    cautions = [*report.cautions, *(note for note in report.notes if note.startswith(CANNOT_START))]
    return Section(CAUTIONS, [Note(caution, is_caution=True) for caution in cautions])


def _slices(report: Report) -> Section:
    if not report.releases:
        return Section(SLICES, [])
    key = tables.slice_key(report) if "baseline" in report.releases else None
    headlines = [
        Note(figures + tables.headline_details(report, name), tables.HEADLINE_LABELS[name])
        for name, figures in tables.headline_metrics(report).items()
    ]
    blocks: list[Block] = [tables.slice_table(report), Note(key), *headlines]
    return Section(SLICES, blocks, is_detail=report.verdict is None)


def _causes(report: Report) -> Section:
    """A component is only a guess, and is named where no request shows the cause."""
    heading = "Broken in the form that they had before this change"
    groups: list[Block] = [case_group(report, heading, report.broken_old_forms)]
    explained: set[str] = set()
    for group in case_phrases.by_cause(report):
        change = next((change for _, change in group if change.diff), group[0][1])
        cause = f"the model got other {change.part}{change.place and f', from {change.place}'}"
        heading = f"Likely cause: {cause} ({counted(len(group), 'case')})"
        groups += [case_group(report, heading, (case for case, _ in group)), Diff(change.diff)]
        explained.update(case.id for case, _ in group)
    for component, cases in case_phrases.regressions(report).items():
        rest = [case for case in cases if case.id not in explained]
        heading = f"Likely cause: {component}" if component else "No cause found"
        groups.append(case_group(report, f"{heading} ({counted(len(rest), 'case')})", rest))
    missing = [
        Note(f"{listed(ids, 3)}: {cause}", f"Missing ({len(ids):,})")
        for cause, ids in case_phrases.missing_causes(report).items()
    ]
    return Section("Cases to look at", [*groups, Notes(missing, brief=3, noun="cause")])


def case_group(report: Report, heading: str, cases: Iterable[CaseReport]) -> Cases:
    entries = []
    for case in cases:
        url, on_page = phrases.private_link(report, case.id), address_of_cases(case=case.id)
        state, evidence = case_phrases.case_state(case), case_phrases.case_evidence(case)
        name = Link(case.id, url=url, on_page=on_page)
        entries.append(CaseEntry(name, state, evidence, place=f"{case.file}:{case.line}"))
    return Cases(heading, entries)


def _outcomes(report: Report) -> Section:
    # The broken cases are named above, by component, and most of those that fail are among them.
    notes = [
        Note(each.text, heading, cases=() if each.change in ("broken", "failing") else each.cases)
        for heading, statements in compared(report).items()
        for each in statements
    ]
    return Section(OUTCOMES, notes)


def _reuse(report: Report) -> Section:
    if (reuse := report.reuse) is None:
        return Section(REUSE, [])
    text = f"{reuse.untouched:,} of {counted(len(report.cases), 'case')} untouched"
    if reuse.recorded_at:
        cost = f" ({reuse.saved_cost:.3g} {report.spending.currency})" if reuse.saved_cost else ""
        days = max((report.started_at - reuse.recorded_at).days, 0)
        text += (
            f". {reuse.replayed:,} ran only on kept replies, which saved about "
            f"{counted(round(reuse.saved_calls), 'model call')}{cost}. Their results describe the "
            f"model as recorded on {reuse.recorded_at:%Y-%m-%d}, {counted(days, 'day')} ago"
        )
    blocks: list[Block] = [Note(f"{text}.", REUSE)]
    if reuse.unseen:
        why = f"In {counted(reuse.unseen, 'case')} no model call was seen, so nothing is kept."
        blocks.append(Note(f"{why} A client that is built on `requests`, for one, is not seen."))
    if reuse.unsteady:
        why = f"In {counted(reuse.unsteady, 'case')} the baseline does not repeat itself, as in"
        blocks.append(Note(f"{why}: {reuse.varying}"))
    if reuse.pattern not in ("", HIDDEN):
        pattern = quoted(reuse.pattern) if "'" in reuse.pattern else f"'{reuse.pattern}'"
        advice = f"If that does not matter, add under [reuse]: ignore = [{pattern}]"
        blocks.append(Note(advice, is_command=True))
    return Section(REUSE, blocks)


def _excuses(report: Report) -> Section:
    """Chance is the one excuse that the gate can be wrong about, so one such answer is shown."""
    if report.verdict != "PASS":
        return Section(EXCUSES, [])
    counts = Counter(excuse for case in report.cases for excuse in case.excused)
    found = filter(counts.get, _EXCUSES_IN_WORDS)
    reasons = [f"{counted(counts[each], 'case')} {_EXCUSES_IN_WORDS[each]}" for each in found]
    chance = [case for case in report.cases if "chance" in case.excused and case.diagnosis]
    example = case_phrases.by_urgency(chance, set())[:1]
    shown = case_group(report, "A failure that was put down to chance", example)
    return Section(EXCUSES, [Note("; ".join(reasons), "Let through"), shown])


def _other_cases(report: Report) -> Section:
    named = {case.id for cases in case_phrases.regressions(report).values() for case in cases}
    worse = [case for case in report.cases if case.change == "worse" and case.id not in named]
    fixed = [Note(name) for statement in by_change(report, "fixed") for name in statement.cases]
    blocks: list[Block] = [Notes(fixed, "Fixed"), case_group(report, "Worse in some trials", worse)]
    return Section(OTHER_CASES, blocks, is_detail=True)


def _metrics(report: Report) -> Section:
    makers = tables.metric_table, tables.score_table, tables.win_rate_table
    return Section(METRICS, [make(report) for make in makers], is_detail=True)


def _limits(report: Report) -> Section:
    blocks: list[Block] = [
        Notes([Note(remark) for remark in phrases.remarks(report)], brief=10),
        Notes([Note(text) for text in not_checked(report)], "Not checked", brief=6),
        Note(phrases.sensitivity(report), "Can detect"),
        Note(phrases.spending(report), "Calls"),
    ]
    return Section(LIMITS, blocks, lead=_NOT_A_PROOF)


_SECTIONS = (
    _reasons,
    _cautions,
    _causes,
    _behaviour,
    _changes,
    _next_step,  # the page's first screen has the sections up to this one
    _outcomes,
    _excuses,
    _reuse,
    _slices,
    _other_cases,
    _metrics,
    _limits,
)


_MOST_NAMED = 3
_MOST_BEHAVIOURS = 6
_EXCUSES_IN_WORDS: dict[Excuse, str] = {
    "known": "with a failure that the baseline has too",
    "chance": "whose failure did not come back often enough to count",
    "outage": "run again after an outage",
    "margin": "within your margins and limits",
    "decision": "waived, accepted or reviewed",
}
_CHANGES_IN_WORDS = {
    "broken": "{are} now broken",
    "partly broken": "{are} now partly broken, failing more often than chance explains",
    "worse": "did worse in some trials, which may be chance",
    "fixed": "{are} now fixed",
    "better": "did better in some trials, which may be chance",
}


@dataclass(frozen=True)
class Statement:
    text: str
    count: int | None
    """How many cases it is about. None if that is not known."""
    cases: Sequence[str] = ()
    """Their ids, if they are in the report."""
    change: str | None = None

    @property
    def with_names(self) -> str:
        return f"{self.text} ({listed(self.cases, _MOST_NAMED)})" if self.cases else self.text


def by_change(report: Report, *changes: str) -> list[Statement]:
    """A statement for each of these changes that any case had."""
    found: dict[str, list[str]] = defaultdict(list)
    redefined = case_phrases.improved_by_their_edit(report)
    for case in (case for case in report.cases if case.id not in redefined):
        found["partly broken" if case.partly_broken else str(case.change)].append(case.id)
    statements = []
    for change in filter(found.get, changes):
        ids = found[change]
        words = _CHANGES_IN_WORDS[change].format(are="is" if len(ids) == 1 else "are")
        text = f"{counted(len(ids), 'case')} {words}"
        statements.append(Statement(text, len(ids), ids, change))
    return statements


def failing(report: Report) -> list[Statement]:
    """One statement, or none if the candidate fails no case."""
    cases = list(filter(case_phrases.fails, report.cases))
    if not cases:
        return []
    text = f"the candidate fails {len(cases):,} of {counted(len(report.cases), 'case')}"
    always = sum(not case.candidate.passed for case in cases)
    if always < len(cases):
        sometimes = f"{len(cases) - always:,} in some"
        text += f", {always:,} in every trial and {sometimes}" if always else " in some trials"
    # A slip of the baseline is no excuse for a case that broke, nor is a failure that an edit made.
    redefined = case_phrases.improved_by_their_edit(report)
    excusable = (case for case in cases if not (case_phrases.broke(case) or case.id in redefined))
    baselines = (case.baseline for case in excusable if case.baseline)
    if shared := sum(baseline.passed < baseline.runs for baseline in baselines):
        text += f"; the baseline fails {shared:,} of these too"
    return [Statement(text, len(cases), [case.id for case in cases], "failing")]


def not_run(report: Report) -> Iterator[Statement]:
    if report.verdict is None:
        yield Statement("the rest of the golden set", None)
    elif part := phrases.part_gated(report):
        left_out = None if part.has_uncounted_cases else part.golden_cases - part.cases
        cases = "cases" if left_out is None else counted(left_out, "case")
        yield Statement(f"the {cases} outside {part.selection}", left_out)
    if missing := [case.id for case in report.cases if case.change == "missing"]:
        text = f"{counted(len(missing), 'missing case')}, which could not be finished"
        yield Statement(text, len(missing), missing, "missing")
    for status, count in report.skipped.items():
        yield Statement(counted(count, f"{status} case"), count)


def compared(report: Report) -> dict[str, list[Statement]]:
    """What became of the cases that ran, by heading. Empty if none was finished."""
    if all(case.change == "missing" for case in report.cases):
        return {}
    if "baseline" not in report.releases:
        return {"Failing": failing(report)}
    return {
        "Got worse": by_change(report, "broken", "partly broken", "worse"),
        "Improved": by_change(report, "fixed", "better"),
        "Failing": failing(report),
    }


def not_checked(report: Report) -> list[str]:
    """The cases that were not run, and then whatever else the verdict does not cover."""
    unverified = (
        f"the {side}'s {listed(release.unverified)}: declared, but never echoed in a reply"
        for side, release in report.releases.items()
        if release.unverified
    )
    cases = (statement.with_names for statement in not_run(report))
    return [*cases, *report.not_checked, *unverified]
