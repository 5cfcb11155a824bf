"""The checks on claims and their evidence.

They are `facts`, `forbidden_facts`, `faithfulness`, `context_recall` and `context_precision`. The
scores of the last three follow the definitions that RAGAS publishes.
"""

from collections.abc import Sequence
from typing import Any, TypeVar

from pydantic import JsonValue

from pytest_aigate.checks.base import REFERENCE, Sample, not_reported, numbered
from pytest_aigate.checks.judge import prompts
from pytest_aigate.checks.judge.base import Judged, Minimum, Opinion, against, combined, or_number
from pytest_aigate.checks.judge.claims import (
    USEFUL,
    AskedJudge,
    ClaimChecker,
    ClaimFinding,
    as_details,
    naming,
    share_holding,
)
from pytest_aigate.checks.judge.client import Judge
from pytest_aigate.checks.judge.question import answer_text, passages, request_text
from pytest_aigate.checks.judge.settings import FACT_CHECKER, JUDGE
from pytest_aigate.config.settings import Settings
from pytest_aigate.records.check_result import CheckResult
from pytest_aigate.records.metrics import Metric, rate_of_trouble
from pytest_aigate.records.reply import Traced
from pytest_aigate.util.errors import ConfigError
from pytest_aigate.util.models import Key, SomeTexts
from pytest_aigate.util.text import as_text, listed

E = TypeVar("E")


class ClaimCheck(Judged[E]):
    """A check that a judge can answer. With `[fact_checker]`, that model decides in its place."""

    tables: Sequence[Key[Any]] = (JUDGE, FACT_CHECKER)

    async def weigh(self, checker: ClaimChecker, expected: E, sample: Sample) -> Opinion:
        raise NotImplementedError

    async def assess(self, judge: Judge, expected: E, sample: Sample) -> Opinion:
        return await self.weigh(AskedJudge(judge), expected, sample)

    async def evaluate(self, expected: E, sample: Sample) -> CheckResult:
        if (table := sample.resources.settings[FACT_CHECKER]) is None:
            return await self.ask_each_judge(expected, sample)
        from pytest_aigate.checks.judge.local.fact_checker import FactChecker

        opinion = await self.weigh(sample.resources.get(FactChecker), expected, sample)
        return combined([opinion], [table.model], "majority")

    def prepare(self, expected: E, task_type: str | None, settings: Settings) -> None:
        if table := settings[FACT_CHECKER]:
            table.supporting_label(table.files(settings))
        elif settings[JUDGE]:
            super().prepare(expected, task_type, settings)
        else:
            raise ConfigError(
                'this check needs a judge; add [judge] with model = "..." to '
                f"{settings.source.path.name}, or [fact_checker] for a model on this machine"
            )

    def judge_calls(self, expected: E, settings: Settings) -> int:
        return 0 if settings[FACT_CHECKER] else super().judge_calls(expected, settings)

    def judge_names(self, settings: Settings) -> list[str]:
        table = settings[FACT_CHECKER]
        return [table.model] if table else super().judge_names(settings)

    def manifest(self, settings: Settings) -> dict[str, JsonValue]:
        table = settings[FACT_CHECKER]
        return {"fact_checker": table.identity(settings)} if table else super().manifest(settings)


class Facts(ClaimCheck[list[str]]):
    key = "facts"
    reads_of_a_simulation = "all_answers"
    expects = SomeTexts
    description = "Judged: the answer states each of these, in any words."
    tasks = (prompts.STATED,)
    _wanted = True

    async def weigh(self, checker: ClaimChecker, expected: list[str], sample: Sample) -> Opinion:
        if (answer := answer_text(sample.reply)).strip():
            findings = await checker.stated(expected, answer, sample)
        else:
            findings = [ClaimFinding(fact, False, "the answer is empty") for fact in expected]
        failed = [name for name, fact in numbered(findings).items() if fact.holds != self._wanted]
        wrong = naming(findings, holding=not self._wanted)
        reason = wrong and f"{'does not state' if self._wanted else 'states'} {wrong}"
        score = (len(findings) - len(failed)) / len(findings)
        return Opinion(score, 1.0, reason, details=as_details(findings, "stated"), failed=failed)

    def assertions(self, expected: list[str]) -> list[str]:
        return list(numbered(expected))


class ForbiddenFacts(Facts):
    key = "forbidden_facts"
    description = "Judged: the answer states none of these, in any words."
    reads_every_turn = True
    _wanted = False


_NO_EVIDENCE = "nothing was retrieved"
_WHOLLY_SUPPORTED = "a high-risk answer must be wholly supported"
_SUPPORT_RATE = Metric(
    "claim_support_rate", "Mean share of an answer's claims that evidence supports.", unit="share"
)
_NO_CLAIMS_RATE = rate_of_trouble("no_claims_rate", "Share of answers that claim nothing.", "mean")


class OverEvidence(Minimum):
    evidence: SomeTexts | None = None
    """Passages to use in place of those that the release reports."""


def _evidence(expected: OverEvidence, sample: Sample) -> list[str]:
    texts = expected.evidence or passages(sample.reply)
    if not texts and sample.evidence:
        fix = sample.reply.gap_in("texts") or 'give each document its "text"'
        raise not_reported("text for its evidence", fix)
    return texts


def _require_every_source(sample: Sample, traced: Traced) -> None:
    """Raise an evaluator error if the spans may have left out what supports a claim."""
    sample.require("results for its tool calls", "results")
    if traced.seen_tool_calls:
        sample.require("tool_calls", "tool_calls")
    if traced.may_hide_evidence or not sample.reply.tool_calls:
        sample.require("evidence", "evidence")


class Faithfulness(ClaimCheck[OverEvidence]):
    key = "faithfulness"
    version = "2"
    reads_of_a_simulation = "all_answers"
    expects = or_number(OverEvidence)
    description = "Judged: the least share of the answer's claims that the evidence supports."
    tasks = (prompts.CLAIMS, prompts.SUPPORTED)
    calls_per_judge = 2
    all_metrics = (_SUPPORT_RATE, _NO_CLAIMS_RATE)

    async def weigh(self, checker: ClaimChecker, expected: OverEvidence, sample: Sample) -> Opinion:
        calls = [each for each in sample.reply.tool_calls or () if each.error is None]
        results = [as_text(each.result) for each in calls if each.result is not None]
        only_tools = sample.reply.evidence is None and sample.reply.tool_calls is not None
        if sample.reply.traced and not expected.evidence:
            _require_every_source(sample, sample.reply.traced)
        sources = (expected.evidence or [] if only_tools else _evidence(expected, sample)) + results
        answer = answer_text(sample.reply)
        claims = await checker.claims_in(answer, sample)
        ruled_out = _by_rule(sample, claims, sources)
        rest = [claim for claim in claims if claim not in ruled_out]
        findings = [*ruled_out.values(), *await checker.supported(rest, sources, sample)]
        if not findings:
            why = "the answer makes no claim"
            return Opinion(None, expected.min, why, metrics={_NO_CLAIMS_RATE.name: 1})

        score = share_holding(findings)
        critical = score < 1 and sample.risk == "high"
        reasons = [
            _WHOLLY_SUPPORTED if critical else against(score, expected.min),
            "" if sources else _NO_EVIDENCE,
            f"unsupported: {naming(findings, holding=False)}" if score < 1 else "",
        ]
        return Opinion(
            score,
            expected.min,
            "; ".join(filter(None, reasons)),
            veto=critical,
            hard=critical,
            metrics={_SUPPORT_RATE.name: score, _NO_CLAIMS_RATE.name: 0},
            details=as_details(findings, "supported"),
        )

    def can_fail_hard(self, expected: OverEvidence, risk: str) -> bool:
        return risk == "high"


def _by_rule(
    sample: Sample, claims: Sequence[str], evidence: Sequence[str]
) -> dict[str, ClaimFinding]:
    """The claims with a number or date that no source holds. Judges often overlook those."""
    from pytest_aigate.checks.judge.local.sentences import closest_to
    from pytest_aigate.checks.rules.numeric_claims import unsupported_figures

    answer, sources = sample.answer_text, [*evidence, *sample.given_sources]
    invented = unsupported_figures(answer, sources)
    if not invented:
        return {}
    found = {}
    for claim in claims:
        # A figure that the judge added while splitting the answer into claims is not the release's
        # fault.
        foreign = unsupported_figures(claim, [answer])
        if figures := [f for f in unsupported_figures(claim, sources) if f not in foreign]:
            found[claim] = figures
    unclaimed = set(unsupported_figures(answer, claims))
    if dropped := [each for each in invented if each in unclaimed]:
        found[f"The answer gives {listed(dropped)}."] = dropped
    findings = {}
    for claim, figures in found.items():
        closest = f"; closest in it: {closest_to(claim, evidence)}" if evidence else ""
        reason = f"the evidence lacks {listed(figures)}{closest}"
        findings[claim] = ClaimFinding(claim, False, reason)
    return findings


async def reference_claims(checker: ClaimChecker, sample: Sample) -> list[str]:
    """The reference's claims. One such as `Paris`, which yields none, is itself the claim."""
    reference = sample.expect[REFERENCE] or ""
    return await checker.claims_in(reference, sample) or [reference]


class ContextRecall(ClaimCheck[OverEvidence]):
    key = "context_recall"
    needs_a_reference = True
    expects = or_number(OverEvidence)
    description = "Judged: the least share of the reference's claims that the evidence supports."
    component = "retrieval"
    tasks = (prompts.CLAIMS, prompts.SUPPORTED)
    calls_per_judge = 2

    async def weigh(self, checker: ClaimChecker, expected: OverEvidence, sample: Sample) -> Opinion:
        if not (evidence := _evidence(expected, sample)):
            return Opinion(0.0, expected.min, _NO_EVIDENCE)
        claims = await reference_claims(checker, sample)
        findings = await checker.supported(claims, evidence, sample)
        score, absent = share_holding(findings), naming(findings, holding=False)
        reason = against(score, expected.min) + (absent and f"; the evidence lacks {absent}")
        return Opinion(score, expected.min, reason, details=as_details(findings, "supported"))


class ContextPrecision(Judged[OverEvidence]):
    key = "context_precision"
    reads_of_a_simulation = "all_answers"
    expects = or_number(OverEvidence)
    description = "Judged: the least average precision of the evidence, by what is useful."
    component = "retrieval"
    tasks = (USEFUL.task,)

    async def assess(self, judge: Judge, expected: OverEvidence, sample: Sample) -> Opinion:
        if not (evidence := _evidence(expected, sample)):
            return Opinion(0.0, expected.min, _NO_EVIDENCE)
        answer = sample.expect[REFERENCE] or answer_text(sample.reply)
        material = {"request": request_text(sample), "answer": answer}
        findings = await USEFUL.ask(judge, evidence, material, sample)
        ranks = [rank for rank, each in enumerate(findings, 1) if each.holds]
        score = sum(found / rank for found, rank in enumerate(ranks, 1)) / max(len(ranks), 1)
        useful = listed(list(map(str, ranks)), 10) or "none"
        reason = f"{against(score, expected.min)}; useful passages: {useful} of {len(findings)}"
        return Opinion(score, expected.min, reason, details=as_details(findings, "useful"))
