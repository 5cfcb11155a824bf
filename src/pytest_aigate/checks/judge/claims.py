"""Splits a text into claims, and asks a judge one yes-or-no question about each of many items."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Protocol

from pydantic import JsonValue

from pytest_aigate.calls.caller import together
from pytest_aigate.checks.base import Sample, numbered
from pytest_aigate.checks.judge import prompts
from pytest_aigate.checks.judge.client import Judge
from pytest_aigate.checks.judge.question import Question, request_text
from pytest_aigate.util.text import clip, listed, quoted

_MOST_IN_ONE_CALL = 100  # a strict schema may hold 1,000 enum values, and replies have a limit


class ClaimFinding(NamedTuple):
    text: str
    holds: bool
    reason: str


class Poll(NamedTuple):
    task: str
    item: str
    """What the prompt calls each thing that it asks about."""
    verdict: str

    async def ask(
        self, judge: Judge, items: Sequence[str], material: Mapping[str, str], sample: Sample
    ) -> list[ClaimFinding]:
        """The reply has a key for each item, so a skipped item cannot shift the others."""

        async def batch(texts: Sequence[str]) -> list[ClaimFinding]:
            named = numbered(texts, f"{self.item}_")
            shape = {name: {"reason": str, self.verdict: ("yes", "no")} for name in named}
            question = Question(f"{self.item}s", self.task, {**material, **named}, shape)
            reply = await judge.ask(question, sample.spend, sample.draw)
            return [
                ClaimFinding(text, reply[name][self.verdict] == "yes", reply[name]["reason"])
                for name, text in named.items()
            ]

        starts = range(0, len(items), _MOST_IN_ONE_CALL)
        batches = await together(batch(items[i : i + _MOST_IN_ONE_CALL]) for i in starts)
        return [finding for each in batches for finding in each]


_STATED = Poll(prompts.STATED, "fact", "stated")
USEFUL = Poll(prompts.USEFUL, "passage", "useful")
_SUPPORTED = Poll(prompts.SUPPORTED, "claim", "supported")


class ClaimChecker(Protocol):
    """Answers the three questions that the checks on claims ask."""

    async def claims_in(self, text: str, sample: Sample) -> list[str]:
        """What does this text claim?"""

    async def supported(
        self, claims: Sequence[str], sources: Sequence[str], sample: Sample
    ) -> list[ClaimFinding]:
        """Which of these claims do the sources support?"""

    async def stated(self, facts: Sequence[str], answer: str, sample: Sample) -> list[ClaimFinding]:
        """Which of these facts does the answer state?"""


class AskedJudge(NamedTuple):
    """A `ClaimChecker` that puts each question to a judge."""

    judge: Judge

    async def claims_in(self, text: str, sample: Sample) -> list[str]:
        """The judge sees no evidence here, which would tempt it to correct the claims."""
        if not text.strip():
            return []
        material = {"request": request_text(sample), "text": text}
        shape = {"claims": list}
        question = Question("claims", prompts.CLAIMS, material, shape, is_quoted_later=True)
        reply = await self.judge.ask(question, sample.spend, sample.draw)
        return list(dict.fromkeys(reply["claims"]))

    async def supported(
        self, claims: Sequence[str], sources: Sequence[str], sample: Sample
    ) -> list[ClaimFinding]:
        if not any(each.strip() for each in sources):
            return unsupported(claims)
        return await _SUPPORTED.ask(self.judge, claims, numbered(sources, "source_"), sample)

    async def stated(self, facts: Sequence[str], answer: str, sample: Sample) -> list[ClaimFinding]:
        material = {"request": request_text(sample), "answer": answer}
        return await _STATED.ask(self.judge, facts, material, sample)


def unsupported(claims: Sequence[str]) -> list[ClaimFinding]:
    return [ClaimFinding(claim, False, "there is nothing to support it") for claim in claims]


def share_holding(findings: Sequence[ClaimFinding]) -> float:
    return sum(each.holds for each in findings) / len(findings)


def naming(findings: Sequence[ClaimFinding], *, holding: bool) -> str:
    chosen = (each for each in findings if each.holds == holding)
    return listed([f"{quoted(clip(f.text, 200))} ({clip(f.reason, 200)})" for f in chosen], 3)


def as_details(findings: Sequence[ClaimFinding], verdict: str) -> JsonValue:
    return [{"text": clip(f.text, 500), verdict: f.holds, "reason": f.reason} for f in findings]
