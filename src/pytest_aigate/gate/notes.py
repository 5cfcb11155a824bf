"""What a report says besides its verdict."""

from collections.abc import Iterator, Sequence

from pytest_aigate.gate.case_evidence import CaseEvidence
from pytest_aigate.gate.formatting import percent
from pytest_aigate.gate.ledger import Ledger
from pytest_aigate.records.acceptance import Acceptance
from pytest_aigate.records.journal_entries import Decision
from pytest_aigate.records.report import PositionBias
from pytest_aigate.records.spending import Spending
from pytest_aigate.records.tracks import WHOLE_CASE
from pytest_aigate.util.grouping import grouped
from pytest_aigate.util.text import counted, listed

_PAST = {"accept": "accepted", "reject": "rejected", "prefer": "preferred"}


def on_run(ledger: Ledger) -> Iterator[str]:
    start = ledger.start
    yield from sorted(ledger.notes)
    for waiver in start.policy.expired_waivers:
        yield f"The waiver for {waiver.case} ended on {waiver.until}."
    if start.base and start.base.unguarded:
        files = listed(start.base.unguarded)
        yield f"This change edits {files}, which can steer the gate. Only code review guards that."
    drift = "a provider's drift looks like a regression"
    for release in ledger.releases["baseline"][:1]:
        if release.stored and release.stored_at:
            age = counted(max((start.started_at - release.stored_at).days, 0), "day")
            yield f"The baseline was recorded {age} ago; {drift}."
        elif release.stored:
            yield f"The baseline is a recording of unknown age; {drift}."
    if stale := sorted(case.id for case in ledger.cases.values() if case.stale):
        yield f"{counted(len(stale), 'case')} past max_case_age_days: {listed(stale)}."


def position_bias(spending: Spending) -> PositionBias | None:
    if not (judged := spending.counts.get("pairwise_judged")):
        return None
    agree, first, second = (
        spending.counts.get(f"pairwise_{name}", 0) / judged
        for name in ("consistent", "first", "second")
    )
    return PositionBias(comparisons=judged, orders_agree=agree, first=first, second=second)


def on_judge(ledger: Ledger, bias: PositionBias | None) -> Iterator[str]:
    yield from (caveat.message for caveat in ledger.start.caveats if not caveat.needs_review)
    if bias:
        yield (
            f"Position bias: the judge's two orders agreed in {percent(bias.orders_agree)} of "
            f"{counted(bias.comparisons, 'comparison')}; it chose the first answer both times in "
            f"{percent(bias.first)}, and the second in {percent(bias.second)}."
        )
    if calls := ledger.spending.counts.get("judge_calls_without_schema"):
        yield (
            f"The judge was asked without a JSON schema in {counted(calls, 'call')}; "
            "its replies were still checked."
        )


def on_simulator(ledger: Ledger) -> Iterator[str]:
    faults = [
        case
        for case, conversations in sorted(ledger.conversations.items())
        for each in conversations
        if each.ending == "simulator_fault"
    ]
    if faults:
        yield (
            f"The simulator failed in {counted(len(faults), 'conversation')}, which no release is "
            f"blamed for: {listed(list(dict.fromkeys(faults)), 3)}."
        )
    views = (ledger.summaries[case].reported for case in sorted(ledger.conversations))
    if idle := [view.info.id for view in views if view.neither_passed]:
        yield (
            f"Neither release passed with the simulated user of {listed(idle, 3)}, so no "
            "regression could show there; see in the transcripts whether it played its part."
        )


def on_known_failures(summaries: Sequence[CaseEvidence]) -> Iterator[str]:
    """An assertion that neither release passes cannot show a regression, however vital it is."""
    cases: dict[str, list[str]] = {}
    for summary in summaries:
        counts = summary.reported.pair_counts
        if counts and summary.has_trouble and not (summary.doubts or counts.disagreements.steady):
            names = (name for name in counts.tracks.failed_by_both if name != WHOLE_CASE)
            for check in dict.fromkeys(name.split()[0] for name in names):
                cases.setdefault(check, []).append(summary.info.id)
    if cases:
        where = "; ".join(f"{check} in {listed(ids, 3)}" for check, ids in sorted(cases.items()))
        yield (
            f"Both releases failed this in every trial, so it guards nothing: {where}. "
            "Mend the application or the case."
        )


def on_undecided(summaries: Sequence[CaseEvidence]) -> Iterator[str]:
    if names := [each.info.id for each in summaries if each.doubts]:
        yield f"The judge left {counted(len(names), 'case')} undecided: {listed(names, 3)}."


def on_review(decisions: Sequence[Decision]) -> Iterator[str]:
    groups = grouped(((d.at.date(), d.by, d.outcome, d.reason), d.about) for d in decisions)
    for (day, by, outcome, reason), names in groups.items():
        about = listed(list(dict.fromkeys(names)))
        yield f"Review of {day}: {by} {_PAST[outcome]} {about}: {reason}"


def on_acceptances(acceptances: Sequence[Acceptance]) -> Iterator[str]:
    groups: dict[str, list[str]] = {}
    for each in {each.key: each for each in acceptances}.values():
        terms = f"until {each.until}, by {each.by}: {each.reason}"
        groups.setdefault(terms, []).append(each.case or f"the rule {each.rule}")
    for terms, names in groups.items():
        yield f"Accepted as worse: {listed(names, 20)}, {terms}"


def idle_checks(summaries: Sequence[CaseEvidence]) -> Iterator[str]:
    cases = grouped((key, summary.info.id) for summary in summaries for key in summary.idle)
    for key, names in sorted(cases.items()):
        yield f"{key} in {listed(names, 3)}: it applied to no reply of the candidate"
