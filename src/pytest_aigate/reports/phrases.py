"""The sentences about a whole run that every rendering of a report shares."""

import re
import shlex
from collections.abc import Iterator
from urllib.parse import quote

from pytest_aigate.gate.formatting import money, points
from pytest_aigate.gate.safeguards import COLLAPSE
from pytest_aigate.privacy.filter import HIDDEN
from pytest_aigate.records.behaviour import Behaviour
from pytest_aigate.records.case_info import ALL
from pytest_aigate.records.changes import BASE, CANNOT_START, EDITED_CASE, NOTHING_CHANGED
from pytest_aigate.records.coverage import Coverage
from pytest_aigate.records.journal_entries import Verdict
from pytest_aigate.records.report import Report, RuleResult
from pytest_aigate.records.sides import LOGGED
from pytest_aigate.records.spending import Spending
from pytest_aigate.util.text import counted

HOW_TO_SEE_TEXT = 'Text is hidden; run the case locally, or set text = "show" under [report].'
_MEANINGS = {
    "FAIL": "The candidate must not ship.",
    "NEEDS_REVIEW": "A person has to decide whether the candidate ships.",
    "ERROR": "This run cannot support a verdict.",
    None: "This run does not decide whether the candidate ships.",
}
_MEANINGS_FOR_PRODUCTION = {
    "PASS": "Production's answers breach no blocking rule.",
    "FAIL": "Production's answers breach a blocking rule.",
    "NEEDS_REVIEW": "A person has to look at production's answers.",
}


def title(report: Report) -> str:
    if not report.verdict:
        return f"no verdict: {why_no_verdict(report)}"
    verdict = f"{report.verdict} ({report.reason})" if report.reason else report.verdict
    part = part_gated(report)
    return f"{verdict}, covering only {part_of_the_cases(part)}" if part else verdict


def part_gated(report: Report) -> Coverage | None:
    """The coverage of a run that gave its verdict on a part of the golden set."""
    is_partial = report.coverage and report.coverage.is_partial
    return report.coverage if is_partial and report.verdict and report.cases else None


def part_of_the_cases(coverage: Coverage) -> str:
    """How much of the golden set ran, such as "4 of 60 cases"."""
    more = "more than " if coverage.has_uncounted_cases else ""
    return f"{coverage.cases:,} of {more}{counted(coverage.golden_cases, 'case')}"


def why_no_verdict(report: Report) -> str:
    if report.shard:
        return f"shard {report.shard[0]} of {report.shard[1]}"
    return "only part of the golden set ran"


def meaning(report: Report) -> str:
    """What the verdict asks of its reader."""
    part, has_violations = part_gated(report), bool(report.violations)
    said = meaning_of(report.verdict, report.reason, part, has_violations=has_violations)
    if (candidate := report.releases.get("candidate")) and candidate.kind == LOGGED:
        said = _MEANINGS_FOR_PRODUCTION.get(report.verdict or "", said)
    missing = report.slices[ALL].missing if report.verdict != "ERROR" else 0
    return f"{said} {counted(missing, 'case')} could not be finished." if missing else said


def meaning_of(
    verdict: Verdict | None, reason: str | None, coverage: Coverage | None, *, has_violations: bool
) -> str:
    """`meaning`, for a run of which only the history's summary is at hand."""
    if reason == NOTHING_CHANGED:
        return "Nothing that the gate watches has changed, so no case ran."
    part = part_of_the_cases(coverage) if coverage and coverage.is_partial else None
    if verdict != "PASS":
        return _MEANINGS[verdict] + (f" This run covers only {part}." if part else "")
    held = "No blocking rule is breached" if has_violations else "No rule is breached"
    if part:
        return f"{held}, but this run covers only {part}."
    return f"{held}. The candidate may ship."


def _how_to_accept(report: Report) -> str | None:
    """The command that accepts all that blocks, if there is one."""
    cases = {case.id: case for case in report.cases}
    names: dict[str, None] = {}
    for result in (result for result in report.violations if result.blocks):
        is_about_cases = result.rule in (COLLAPSE, "max_pass_rate_regression") or (
            result.verdict == "FAIL" and result.rule.endswith("_regression")
        )
        can_take_each = result.cases and all(
            name in cases and not report.why_not_acceptable(cases[name]) for name in result.cases
        )
        if result.rule == EDITED_CASE or (
            is_about_cases and can_take_each and BASE not in result.covers
        ):
            names |= dict.fromkeys(result.cases)
        elif result.verdict == "NEEDS_REVIEW":
            names[f"--rule={result.label}"] = None
        else:
            return None
    return shlex.join(["aigate", "accept", report.run_id, *names, "--reason", "WHY"])


def next_steps(report: Report) -> Iterator[str | None]:
    if report.verdict == "NEEDS_REVIEW":
        yield f"Next: aigate review {report.run_id}"
    elif report.verdict in ("FAIL", "ERROR"):
        yield "Next: mend the cause, and run the gate again."
    elif report.shard:
        yield "Next: aigate merge, with every shard's report folder"
    if report.verdict in ("FAIL", "NEEDS_REVIEW") and (command := _how_to_accept(report)):
        yield f"If this is intended: {command}"


def comparison(report: Report) -> str:
    if report.changes and report.changes.nothing_watched:
        return (
            f"No watched file, dependency, case or setting differs from {report.changes.baseline}"
        )
    names = " → ".join(release.name for release in report.releases.values())
    alone = " (no baseline)" if len(report.releases) == 1 else ""
    profile = f", profile {report.setup.profile}" if report.setup.profile else ""
    cases = counted(len(report.cases), "case")
    return f"{names}{alone}, {cases}{profile}" if names else f"{cases}{profile}"


def rule_name(rule: RuleResult) -> str:
    name = rule.rule if rule.slice == ALL else f"{rule.rule} on {rule.slice}"
    return f"{name} (default)" if rule.default else name


def with_items_named(text: str) -> str:
    """An assertion's stored name, `contains (2)`, reads like a count: it is the list's item 2."""
    return re.sub(r"(?<=\w) \((\d+)\)", r" (item \1)", text)


def rule_message(rule: RuleResult | Behaviour) -> str:
    names_assertions = isinstance(rule, RuleResult) and rule.rule == EDITED_CASE
    return with_items_named(rule.message) if names_assertions else rule.message


def rule_detail(rule: RuleResult | Behaviour) -> str:
    return rule_message(rule) + ("" if rule.detail in ("", HIDDEN) else f": {rule.detail}")


def private_link(report: Report, case_id: str = "") -> str | None:
    if not (link := report.sharing.link):
        return None
    for name, value in (("{run_id}", report.run_id), ("{case_id}", case_id)):
        link = link.replace(name, quote(value, safe=""))
    return quote(link, safe="%/:?#&=+,;@!~*")


def hidden_text(report: Report) -> str | None:
    """How to see what was left out, when something was."""
    if not report.sharing.hidden:
        return None
    link = private_link(report)
    return f"Text is hidden; see it at {link}" if link else HOW_TO_SEE_TEXT


def duration(seconds: float) -> str:
    minutes, seconds = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    if hours:
        return f"{hours} h {minutes} min"
    return f"{minutes} min {seconds} s" if minutes else f"{max(seconds, 1)} s"


def remarks(report: Report) -> Iterator[str]:
    for rule in report.rules:
        if rule.within_noise:
            where = "below the floor" if rule.rule.startswith("min_") else "past the limit"
            yield (
                f"{rule_name(rule)} is {where}, but within noise: chance could explain that, "
                f"so it does not block ({rule.message})."
            )
    for waiver in report.waivers:
        check = f" ({waiver.check})" if waiver.check else ""
        yield f"Waived until {waiver.until}: {waiver.case}{check}: {waiver.reason}"
    yield from (note for note in report.notes if not note.startswith(CANNOT_START))


def sensitivity(report: Report) -> str | None:
    """How large a regression must be to block. It follows the words "can detect"."""
    change = report.slices[ALL].change
    if report.verdict in (None, "ERROR") or change is None or change.detectable_breaks is None:
        return None
    regression = f"a regression that breaks {counted(change.detectable_breaks, 'case')} or more"
    if change.detectable_drop is None:
        return f"{regression}, but not cases that only fail more often than before"
    return (
        f"{regression}, or one that makes many cases fail more often and lowers the "
        f"pass rate by {points(change.detectable_drop)} points"
    )


def cost_of(spent: Spending, role: str | None = None) -> str | None:
    """The cost of one role's calls or of all, with its currency. None if no call has a price."""
    roles = [role] if role else list(spent.calls)
    if not any(each in spent.cost for each in roles):
        return None
    about = "about " if any(map(spent.estimated.get, roles)) else ""
    amount = f"{money(sum(spent.cost.get(each, 0) for each in roles))} {spent.currency}"
    return ("over " if any(map(spent.unpriced.get, roles)) else about) + amount


def spending(report: Report) -> str:
    spent, parts = report.spending, []
    for role in ("baseline", "candidate", "judge", "simulator"):
        if calls := spent.calls.get(role):
            cost = cost_of(spent, role)
            parts.append(f"{calls:,} {role}" + (f" (cost {cost})" if cost else ""))
    hits, misses = (spent.counts.get(f"cache_{each}", 0) for each in ("hits", "misses"))
    cache = f"; judge cache: {hits:,} hits, {misses:,} misses" if hits or misses else ""
    return (", ".join(parts) or "none") + cache


def calls_made(spending: Spending) -> Iterator[str]:
    calls, cached = sum(spending.calls.values()), spending.counts.get("cache_hits", 0)
    if calls or cached:
        over = "over " if any(spending.unpriced.values()) else ""
        cost = f", costing {over}{money(sum(spending.cost.values()))}" if spending.cost else ""
        from_cache = f", and took {cached:,} from the cache" if cached else ""
        yield f"Made {counted(calls, 'call')} to a model{cost}{from_cache}."
