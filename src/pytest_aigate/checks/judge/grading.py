"""The `rubric` check: one call scores every dimension from 1 to 5."""

import re
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, JsonValue, model_validator

from pytest_aigate.checks.base import REFERENCE, Sample, numbered
from pytest_aigate.checks.judge import prompts, rubrics
from pytest_aigate.checks.judge.base import Judged, Opinion
from pytest_aigate.checks.judge.client import Judge
from pytest_aigate.checks.judge.question import Question, answer_text, passages, request_text
from pytest_aigate.checks.judge.rubrics import RUBRICS, Dimension, Rubric, Score
from pytest_aigate.checks.judge.settings import JUDGE
from pytest_aigate.config.settings import Settings
from pytest_aigate.records.metrics import Metric
from pytest_aigate.util.errors import ConfigError
from pytest_aigate.util.models import CRITERIA_NAMES, PASS_MARK_NAMES, Strict, Text, Texts
from pytest_aigate.util.text import digest, quoted, suggestion

_NAME = re.compile(r"[A-Za-z0-9_.-]*[A-Za-z0-9]")
_NO_ISSUE = re.compile(r"(?i)(?:none|n/?a|no(?: critical)? issues?)(?: found| identified)?\.?")
_GRADE = {"reason": str, "score": rubrics.SCORES}


class ExpectedRubric(Strict):
    name: Text | None = None
    """A [rubrics.NAME] table, `general` or `satisfaction`. By default, task_type chooses."""
    criteria: Texts = Field(default=[], validation_alias=CRITERIA_NAMES)
    """A sentence, or several, each of which must reach the minimum."""
    min_score: Score | None = Field(default=None, validation_alias=PASS_MARK_NAMES)
    """The score from which it passes, in place of the rubric's own."""

    @model_validator(mode="after")
    def _one_rubric(self) -> Self:
        if self.name and self.criteria:
            raise ValueError("it has both name and criteria; keep one")
        if not all(each.strip() for each in self.criteria):
            raise ValueError("a criterion is blank; write what a good answer does")
        return self


def _as_expected(value: object) -> object:
    if value is True:
        return {}
    if isinstance(value, str):
        return {"name" if _NAME.fullmatch(value) else "criteria": value}
    if isinstance(value, list) and value:
        return {"criteria": value}
    if not isinstance(value, dict | ExpectedRubric):
        raise ValueError("write a sentence, a rubric's name, or true; a minimum goes in min_score")
    return value


@lru_cache(maxsize=256)
def _from_sentences(sentences: tuple[str, ...], minimum: float) -> Rubric:
    if len(sentences) == 1:
        return Rubric(description=sentences[0])
    dimensions = (Dimension(description=sentence, min_score=minimum) for sentence in sentences)
    return Rubric(dimensions=numbered(dimensions, "criterion_"))


def chosen_rubric(
    expected: ExpectedRubric, task_type: str | None, settings: Settings
) -> tuple[str | None, Rubric]:
    """The rubric, and its name unless it is written in the case."""
    if expected.criteria:
        minimum = expected.min_score or rubrics.PASS_MARK
        return None, _from_sentences(tuple(expected.criteria), minimum)
    named = {rubrics.GENERAL: rubrics.general()} | (settings[RUBRICS] or {})
    name = expected.name
    if name is None:
        claiming = (each for each, rubric in named.items() if task_type in rubric.task_types)
        name = next(claiming, task_type if task_type and task_type in named else rubrics.GENERAL)
    # It is chosen only by its name, never by a task type.
    named.setdefault(rubrics.SATISFACTION, rubrics.satisfaction())
    if name not in named:
        raise ConfigError(
            f"there is no [rubrics.{name}]; add it, write a whole sentence, "
            f"or {suggestion(name, named)}"
        )
    return name, named[name]


def named_dimensions(
    expected: ExpectedRubric, task_type: str | None, settings: Settings
) -> dict[str, Dimension]:
    """The dimensions that have a metric and can be calibrated. A rubric of sentences has none."""
    name, rubric = chosen_rubric(expected, task_type, settings)
    return rubric.dimensions if name else {}


class RubricCheck(Judged[ExpectedRubric]):
    key = "rubric"
    reads_of_a_simulation = "transcript"
    expects = Annotated[
        ExpectedRubric,
        BeforeValidator(_as_expected, json_schema_input_type=bool | Texts | ExpectedRubric),
    ]
    description = "Judged from 1 to 5: a sentence, a rubric's name, or true to go by task_type."
    scale = (1.0, 5.0)
    shows_files = True
    tables = (JUDGE, RUBRICS)
    tasks = (prompts.RUBRIC,)
    all_metrics = (
        Metric("mean_score", "Mean rubric score.", low=1, high=5),
        Metric("lowest_score", "The lowest rubric score.", low=1, high=5, method="lowest"),
    )

    async def assess(self, judge: Judge, expected: ExpectedRubric, sample: Sample) -> Opinion:
        name, rubric = chosen_rubric(expected, sample.task_type, sample.resources.settings)
        reply = await judge.ask(_question(rubric, sample), sample.spend, sample.draw)
        grades = reply["dimensions"] if rubric.dimensions else {"": reply}
        dimensions = rubric.dimensions or {"": Dimension()}
        weighted = sum(each.weight * grades[key]["score"] for key, each in dimensions.items())
        score = round(weighted / sum(each.weight for each in dimensions.values()), 9)
        minimum = self.pass_mark(expected, sample.task_type, sample.resources.settings)

        issues = [each for each in reply["critical_issues"] if not _NO_ISSUE.fullmatch(each)]
        below_minimum = [
            key for key, d in dimensions.items() if grades[key]["score"] < (d.min_score or 0)
        ]
        weakest = below_minimum or [min(grades, key=lambda key: grades[key]["score"])]
        reasons = [f"critical issue: {each}" for each in issues]
        reasons.append(f"scored {score:.3g} of 5, and needs {minimum:g}")
        for key in weakest:
            floor = f", below its minimum of {dimensions[key].min_score:g}" if below_minimum else ""
            title = key if name else quoted(dimensions[key].description)
            label = f"{title} scored {grades[key]['score']}{floor}: " if key else ""
            reasons.append(label + grades[key]["reason"])
        metrics = {"mean_score": score, "lowest_score": score}
        if name:
            metrics |= {rubrics.metric_name(key): grades[key]["score"] for key in rubric.dimensions}
        details = {"rubric": name, "dimensions": grades, "critical_issues": issues}
        return Opinion(
            score,
            minimum,
            "; ".join(filter(None, reasons)),
            veto=bool(issues or below_minimum),
            metrics=metrics,
            details=details if rubric.dimensions or issues else None,
        )

    def prepare(self, expected: ExpectedRubric, task_type: str | None, settings: Settings) -> None:
        chosen_rubric(expected, task_type, settings)
        super().prepare(expected, task_type, settings)

    def metrics(
        self, expected: ExpectedRubric, task_type: str | None, settings: Settings
    ) -> Iterable[Metric]:
        yield from self.all_metrics
        with suppress(ConfigError):  # `prepare` reports it, with the case's place
            for each in named_dimensions(expected, task_type, settings):
                description = f"Mean rubric score for {each}."
                yield Metric(rubrics.metric_name(each), description, low=1, high=5)

    def manifest(self, settings: Settings) -> dict[str, JsonValue]:
        named = {rubrics.GENERAL: rubrics.general()} | (settings[RUBRICS] or {})
        hashes: Any = {name: digest([each.text, each.model_dump()]) for name, each in named.items()}
        return super().manifest(settings) | {"rubrics": hashes}

    def pass_mark(
        self, expected: ExpectedRubric, task_type: str | None, settings: Settings
    ) -> float:
        return expected.min_score or chosen_rubric(expected, task_type, settings)[1].min_score

    def subject(self, expected: ExpectedRubric, task_type: str | None, settings: Settings) -> str:
        """Each named rubric is calibrated by itself. All rubrics of sentences share one
        calibration.
        """
        with suppress(ConfigError):
            if name := chosen_rubric(expected, task_type, settings)[0]:
                return f"{self.key} {name}"
        return self.key

    def manifest_hash(self, subject: str, settings: Settings) -> str:
        """Editing one rubric leaves the others calibrated."""
        manifest: dict[str, Any] = self.manifest(settings)
        built_in = {rubrics.SATISFACTION: digest(rubrics.satisfaction().text)}
        rubric = (built_in | manifest.pop("rubrics")).get(subject.partition(" ")[2])
        return digest([subject, self.version, manifest, rubric])


def _question(rubric: Rubric, sample: Sample) -> Question:
    reply = sample.reply
    sample.require("complete trace", "trace")
    calls = [each.model_dump(exclude_none=True) for each in reply.tool_calls or ()]
    material = {
        "request": request_text(sample),
        "reference": sample.expect[REFERENCE],
        **numbered(passages(reply), "evidence_"),
        "tool_calls": quoted(calls) if calls else None,
        "answer": answer_text(reply),
    }
    grades = {"dimensions": dict.fromkeys(rubric.dimensions, _GRADE)} if rubric.dimensions else None
    shape = (grades or _GRADE) | {"critical_issues": list}
    task = prompts.RUBRIC.format(rubric=rubric.text)
    return Question("rubric", task, material, shape, files=sample.files)
