"""Decides what is supported or stated with the model of `[fact_checker]`."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import lru_cache, partial
from typing import Any, Literal, NamedTuple

from pytest_aigate.calls.caller import together
from pytest_aigate.calls.resources import Resources
from pytest_aigate.checks.base import Sample
from pytest_aigate.checks.judge.cache import Cache
from pytest_aigate.checks.judge.claims import ClaimFinding, unsupported
from pytest_aigate.checks.judge.local import models, sentences
from pytest_aigate.checks.judge.local.models import BatchedModel, ModelFiles, if_foreign
from pytest_aigate.checks.judge.question import last_question
from pytest_aigate.checks.judge.settings import FACT_CHECKER
from pytest_aigate.util.text import clip, digest, encodable, quoted

Pair = tuple[str, str]
"""A passage and a claim."""

_MOST_TOKENS = 512


class EntailmentModel:
    """Gives the probability that a passage supports a claim."""

    def __init__(self, files: ModelFiles, supporting_label: int) -> None:
        import torch
        from transformers import AutoModelForSequenceClassification, AutoTokenizer

        self._tokenizer = AutoTokenizer.from_pretrained(
            files.name, revision=files.revision, trust_remote_code=False
        )
        model, loading = AutoModelForSequenceClassification.from_pretrained(
            files.name, revision=files.revision, trust_remote_code=False, output_loading_info=True
        )
        if missing := loading["missing_keys"]:  # the library would fill them with random numbers
            raise ValueError(f"its files lack weights, such as {min(missing)}")
        self._model = model.float().eval().to("cuda" if torch.cuda.is_available() else "cpu")
        self._label = supporting_label
        self._room = min(self._tokenizer.model_max_length, _MOST_TOKENS)

    def __call__(self, pairs: list[Pair]) -> list[float]:
        import torch

        passages, claims = map(list, zip(*pairs, strict=True))
        tokens = self._tokenizer(passages, claims, padding=True, return_tensors="pt", verbose=False)
        if tokens["input_ids"].shape[1] > self._room:
            is_alone = len(pairs) == 1
            return [self._in_halves(*pair) if is_alone else self([pair])[0] for pair in pairs]
        with torch.inference_mode():
            logits = self._model(**tokens.to(self._model.device)).logits
        return list(logits.softmax(-1)[:, self._label].tolist())

    def _in_halves(self, passage: str, claim: str) -> float:
        """Split text that has too many tokens, such as a table of numbers.

        Either half of a passage may give the support. Both halves of a claim need it.
        """
        if len(passage) >= len(claim):
            return max(self([(half, claim) for half in _overlapping_halves(passage)]))
        return min(self([(passage, half) for half in _overlapping_halves(claim)]))


def _overlapping_halves(text: str) -> tuple[str, str]:
    size = len(text) * 3 // 5
    return text[:size], text[-size:]


_MOST_WORDS_IN_A_SHORT_ANSWER = 4
_SENTENCES_TRIED_ALONE = 3
_PASSAGES_IN_A_ROUND = 3


class _Text(NamedTuple):
    """The text in which support for claims is looked for."""

    role: Literal["evidence", "answer"]
    windows: tuple[str, ...]


class _Support(NamedTuple):
    """How well a claim is supported. It holds no text, so that none gets into the cache."""

    probability: float
    window: int
    """The index of the window that supports the claim, or else of the one closest to it."""


class FactChecker:
    """A `ClaimChecker` that needs no key, and sends no text anywhere."""

    def __init__(self, resources: Resources) -> None:
        settings = resources.settings[FACT_CHECKER]
        assert settings is not None
        self.settings, self._name = settings, f"the fact checker '{settings.model}'"
        self._identity = digest(settings.identity(resources.settings))
        self._cache = resources.get(Cache)
        files = settings.files(resources.settings)
        self._model: BatchedModel[Pair, float] = BatchedModel(
            self._name,
            partial(EntailmentModel, files, settings.supporting_label(files)),
            lambda pair: len(pair[0]) + len(pair[1]),
            resources,
        )

    async def claims_in(self, text: str, sample: Sample) -> list[str]:
        return sentences.claims_in(encodable(text))

    async def supported(
        self, claims: Sequence[str], sources: Sequence[str], sample: Sample
    ) -> list[ClaimFinding]:
        windows = dict.fromkeys(each for source in sources for each in _windows_of(source))
        return await self._findings(claims, _Text("evidence", tuple(windows)), sample)

    async def stated(self, facts: Sequence[str], answer: str, sample: Sample) -> list[ClaimFinding]:
        """A short answer such as "Yes." or "30 days" is read together with its question.

        A fact that follows from the question alone does not count as stated.
        """
        findings = await self._findings(facts, _Text("answer", _windows_of(answer)), sample)
        opening = re.split(r"[.,!;:](?:\s|$)|\n", answer.strip(), maxsplit=1)[0].strip("*_")
        question = sentences.sentences_of(last_question(sample))[-2:]
        is_short = len(opening.split()) <= _MOST_WORDS_IN_A_SHORT_ANSWER
        if is_short and question and question[-1].endswith("?"):
            asked = " ".join(question)
            for index, finding in enumerate(findings):
                if not finding.holds and await self._answers(asked, opening, finding.text, sample):
                    reason = f"it answers {quoted(clip(asked, 100))} with {quoted(opening)}"
                    findings[index] = ClaimFinding(finding.text, True, reason)
        return findings

    async def _answers(self, question: str, reply: str, fact: str, sample: Sample) -> bool:
        async def follows_from(answer: str) -> bool:
            exchange = _Text("answer", (encodable(f"{question} {answer}."),))
            return (await self._findings([fact], exchange, sample))[0].holds

        return await follows_from(reply) and not await follows_from("I do not know")

    async def _findings(
        self, claims: Sequence[str], text: _Text, sample: Sample
    ) -> list[ClaimFinding]:
        if not text.windows:
            return unsupported(claims)
        of_the_text = digest([self._identity, text.role, text.windows])
        on_disk, check = self.settings.cache, partial(_as_stored, windows=len(text.windows))

        async def finding(claim: str) -> ClaimFinding:
            key = digest([of_the_text, claim])
            work = partial(self._work_out, encodable(claim), text)
            stored = await self._cache.get(key, sample.spend, work, on_disk=on_disk, check=check)
            found = _Support(**stored)
            closest = sentences.closest_to(claim, [text.windows[found.window]])
            reason = f"support {found.probability:.2f}; closest in the {text.role}: {closest}"
            return ClaimFinding(claim, found.probability >= self.settings.threshold, reason)

        return await together(map(finding, claims))

    async def _work_out(self, claim: str, text: _Text) -> dict[str, Any]:
        """A fact that is too long to be read at once is as well supported as its weakest part."""
        parts = await together(self._support(each, text) for each in sentences.parts_of(claim))
        return min(parts, key=lambda each: each.probability)._asdict()

    async def _support(self, claim: str, text: _Text) -> _Support:
        """Stops at the first passage that supports the claim."""
        choose = partial(self._passages_to_try, claim, text)
        passages, unread = await models.in_the_language_thread(choose)
        probability, later = 0.0, range(1, len(passages), _PASSAGES_IN_A_ROUND)
        for start, end in zip([0, *later], [*later, None], strict=True):
            tried = passages[start:end]
            scores = await self._model.run([(passage, claim) for passage, _ in tried])
            for (_, window), score in zip(tried, scores, strict=True):
                if score >= self.settings.threshold:
                    return _Support(score, window)
                probability = max(probability, score)
        if unread:
            raise models.unknown_language(self._name, *unread)
        return _Support(probability, passages[0][1])

    def _passages_to_try(
        self, claim: str, text: _Text
    ) -> tuple[list[tuple[str, int]], tuple[str, str] | None]:
        """The passages to try, the likeliest first, each with the index of its window.

        Also returns a text in a foreign language with that language's code, if it puts a "no" in
        doubt.

        Single sentences are tried too, since these models often miss in a long passage what they
        would find in a short one. Any sentence of an answer may state a forbidden fact, so all are
        tried, and all must be readable. In the evidence, a few foreign passages are ignored. They
        would turn every unsupported claim into an error, and the gate tolerates some of those.
        """
        languages, is_answer = tuple(self.settings.languages), text.role == "answer"
        if found := if_foreign(claim, languages):
            raise models.unknown_language(self._name, *found)
        foreign = [if_foreign(window, languages) for window in text.windows]
        windows = {each: at for at, each in enumerate(text.windows) if foreign[at] is None}
        alone = {sentence: at for each, at in windows.items() for sentence in each.split("\n")}
        if is_answer:
            foreign += [if_foreign(sentence, languages) for sentence in alone]
        elif 2 * len(windows) > len(text.windows):
            foreign = []

        def closest_first(passages: dict[str, int]) -> list[tuple[str, int]]:
            return sorted(
                passages.items(), key=lambda each: -sentences.shared_words(claim, each[0])
            )

        chosen = closest_first(alone)[: None if is_answer else _SENTENCES_TRIED_ALONE]
        passages = list(dict.fromkeys([*chosen, *closest_first(windows)]))
        return passages, next(filter(None, foreign), None)


@lru_cache(maxsize=1024)
def _windows_of(text: str) -> tuple[str, ...]:
    return tuple(sentences.windows_of(encodable(text)))


def _as_stored(value: Any, windows: int) -> dict[str, Any]:
    match value:
        case {"probability": float(probability), "window": int(window)} if 0 <= window < windows:
            return {"probability": probability, "window": window}
    raise ValueError("not the support of a claim")
