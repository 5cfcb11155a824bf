"""Judges the rows of a calibration file now, with the project's own judge and checks."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from pydantic import ValidationError

from pytest_aigate.calls.caller import together
from pytest_aigate.calls.files.attachment import Attachment
from pytest_aigate.calls.spending import CaseSpend
from pytest_aigate.cases.case import Case
from pytest_aigate.cases.files import FileFinder
from pytest_aigate.checks.base import REFERENCE, Check, Expect, Sample
from pytest_aigate.checks.judge import approvals
from pytest_aigate.checks.judge.base import Judged
from pytest_aigate.checks.judge.grading import ExpectedRubric, named_dimensions
from pytest_aigate.checks.judge.grounding import OverEvidence
from pytest_aigate.checks.judge.question import require_seen
from pytest_aigate.checks.judge.rubrics import metric_name
from pytest_aigate.checks.judge.settings import judge_settings
from pytest_aigate.records.check_result import CheckResult
from pytest_aigate.records.spending import Spending
from pytest_aigate.replies.reading import read_reply
from pytest_aigate.replies.values import UnreadableReply
from pytest_aigate.run.loading import Project
from pytest_aigate.runner.evaluator_errors import guarded_result
from pytest_aigate.util.errors import CallError, ConfigError
from pytest_aigate.util.models import Key, as_list
from pytest_aigate.util.text import as_text, listed, suggestion
from pytest_aigate.util.validation import flaws
from pytest_aigate.workbench.calibrate.labels import FORMS, Kind, Label
from pytest_aigate.workbench.calibrate.measure import human_kind, measure
from pytest_aigate.workbench.calibrate.rows import LabelledRow, refuse

_CHOICES = {"baseline": "A", "candidate": "B", "tie": "tie"}
_OF_THE_REPLY = ("structured_output", "tool_calls", "evidence")


def judged_checks(project: Project) -> dict[str, Judged[Any]]:
    evaluators = project.extensions.evaluators
    return {key: each for key, each in evaluators.items() if isinstance(each, Judged)}


def named_check(project: Project, key: str) -> Judged[Any]:
    checks = judged_checks(project)
    if key not in checks:
        raise ConfigError(f"'{key}' is not a check that asks a judge; {suggestion(key, checks)}")
    return checks[key]


@dataclass(frozen=True)
class _Job:
    row: LabelledRow
    expected: Any
    samples: list[Sample]
    """What is judged: one sample, or two for a comparison."""


class LiveCalibration:
    """The constructor checks every row, so that a bad file is refused before any paid call."""

    def __init__(
        self, project: Project, rows: Sequence[LabelledRow], key: str | None, rubric: str | None
    ) -> None:
        self.project, self._rubric = project, rubric
        self._kind, self._finder = human_kind(rows), FileFinder(project.root)
        self._context = project.open_run()
        self._written = self._golden_checks()
        self.check = named_check(project, key or self._implied_key(rows))
        self._require_fitting_labels(rows)
        self._value: Key[Any] = Key(self.check.key, self.check.expects)
        self._jobs, problems = [], []
        for row in rows:
            try:
                self._jobs += [self._job(self._with_its_case(row))] if row.human else []
            except (ValueError, CallError, UnreadableReply) as error:
                problems.append(f"{row.place}: {error}")
        refuse(problems)
        for job in self._jobs:
            self.check.prepare(job.expected, job.samples[0].task_type, project.settings)
        approvals.kept(project.settings)
        self.spending = Spending(currency=project.settings.tables.budget.currency)

    def _golden_checks(self) -> dict[str, dict[str, tuple[Any, Case]]]:
        """The golden set's judged checks, by key and case id. A row with none of its own uses
        these.
        """
        project = self.project
        found: dict[str, dict[str, tuple[Any, Case]]] = {}
        for case in project.golden if project.golden_path.exists() else ():
            for check in case.checks:
                if check.judged and isinstance(check.evaluator, Judged):
                    found.setdefault(check.key, {})[case.id] = (check.expected, case)
        return found

    def _implied_key(self, rows: Sequence[LabelledRow]) -> str:
        if self._rubric or self._kind == "preference":
            return "rubric" if self._kind != "preference" else "pairwise"
        checks = judged_checks(self.project)
        named = {str(row.texts["check"]).strip() for row in rows if row.texts.get("check")}
        named = named or {key for row in rows for key in checks if _field(row, key) is not None}
        if len(named) > 1:
            raise ConfigError(f"the rows name {listed(sorted(named))}; choose one with --check")
        in_use = [key for key in self._written if not checks[key].compares]
        return next(iter(named), in_use[0] if len(in_use) == 1 else "rubric")

    def _require_fitting_labels(self, rows: Sequence[LabelledRow]) -> None:
        key, (low, high) = self.check.key, self.check.scale
        if self.check.compares != (self._kind == "preference"):
            raise ConfigError(
                f"{key} cannot be compared with labels that are {FORMS[self._kind]}; "
                "A, B and tie go with --check pairwise"
            )
        refuse(
            f"{row.place}: human: {label:g} is outside the scale of {key}; "
            f"write {low:g} to {high:g}, or pass and fail"
            for row in rows
            for label in row.human
            if self._kind == "score" and isinstance(label, float) and not low <= label <= high
        )

    def _with_its_case(self, row: LabelledRow) -> LabelledRow:
        """A row that has the id of a golden case need not repeat what the case says."""
        _, case = self._written.get(self.check.key, {}).get(row.id, (None, None))
        if case is None:
            return row
        of_the_case = {
            "input": case.input,
            "files": [file.path_in_project for file in case.files],
            REFERENCE.name: case.expect[REFERENCE],
            "task_type": case.task_type,
            "risk": case.risk,
        }
        absent = {name: each for name, each in of_the_case.items() if _field(row, name) is None}
        return replace(row, texts=row.texts | absent)

    def _expectation(self, row: LabelledRow) -> Any:
        """What to judge the row by: the option, the row's own, the golden set's, or the default."""
        key = self.check.key
        written = self._rubric or _field(row, key)
        if written is None and (golden := self._written.get(key)):
            if row.id in golden:
                return golden[row.id][0]
            first, _ = next(iter(golden.values()))
            if all(expected == first for expected, _ in golden.values()):
                return first
        if written is None and key.endswith("facts"):
            raise ValueError(f"`{key}` is missing; list them in the row")
        value = True if written is None or str(written).lower() == "true" else written
        try:
            return self._value.adapter.validate_python(value)
        except ValidationError as error:
            raise ValueError(f"{key}: {flaws(error, value)[0].message}") from None

    def _job(self, row: LabelledRow) -> _Job:
        expected, task_type = self._expectation(row), _field(row, "task_type")
        reference = _field(row, REFERENCE.name)
        modifiers = {} if reference is None else {REFERENCE.name: as_text(reference)}
        expect = Expect((Check(self.check, expected, None, False),), modifiers)
        self.check.validate(expected, expect)
        outputs = ("output_a", "output_b") if self.check.compares else ("output",)
        if absent := [name for name in outputs if row.texts.get(name) is None]:
            raise ValueError(f"it has neither `judge` nor `{absent[0]}`; add one")
        extras = {name: each for name in _OF_THE_REPLY if (each := _field(row, name)) is not None}
        if isinstance(extras.get("evidence"), str):
            extras["evidence"] = [extras["evidence"]]
        if isinstance(expected, OverEvidence) and not expected.evidence:
            has_tools = self.check.key == "faithfulness" and "tool_calls" in extras
            if "evidence" not in extras and not has_tools:
                raise ValueError("`evidence` is missing; add it, as [] if nothing was retrieved")
        if self.check.key == "answer_relevancy" and _field(row, "input") is None:
            raise ValueError("`input` is missing; add the question that was asked")
        spend, risk = CaseSpend(row.id), str(_field(row, "risk") or "normal").strip().lower()
        files = self._files_of(row)
        samples = [
            Sample(
                case_id=row.id,
                input=_field(row, "input") or "",
                reply=read_reply({"output": row.texts[name]} | extras),
                expect=expect,
                task_type=task_type and str(task_type),
                risk=risk,
                draw=0,
                resources=self._context.resources,
                spend=spend,
                files=files,
            )
            for name in outputs
        ]
        return _Job(self._with_its_dimensions(row, expected, samples[0]), expected, samples)

    def _files_of(self, row: LabelledRow) -> list[Attachment]:
        """The judge must see what it would see in a run. Paths start from the project's folder."""
        listed: Any = as_list(_field(row, "files") or [])
        files = []
        for name in "\n".join(map(as_text, listed)).splitlines() if self.check.shows_files else ():
            try:
                files.append(self._finder.find(name, self.project.root))
            except ValueError as error:
                raise ValueError(f"files: '{name}' {error}") from None
        for judge in judge_settings(self.project.settings).members if files else ():
            require_seen(judge, files)
        return files

    def _with_its_dimensions(self, row: LabelledRow, expected: Any, sample: Sample) -> LabelledRow:
        """The row, with its dimensions spelled as in the rubric and given their pass marks."""
        if not row.dimensions:
            return row
        settings, known = self.project.settings, {}
        if isinstance(expected, ExpectedRubric):
            known = named_dimensions(expected, sample.task_type, settings)
        spellings = {metric_name(name): name for name in known}
        dimensions = {}
        for written, scores in row.dimensions.items():
            if (name := spellings.get(metric_name(written))) is None:
                fix = suggestion(written, known)
                raise ValueError(f"'{written}' is not a dimension of this row's rubric; {fix}")
            usual = self.check.pass_mark(expected, sample.task_type, settings)
            dimensions[name] = replace(scores, pass_mark=known[name].min_score or usual)
        return replace(row, dimensions=dimensions)

    def run(self) -> list[LabelledRow]:
        """Judge every row. Raises RunStopped, and the verdicts so far are then in the cache."""
        with self._context:
            return self._context.start(together(map(self._judge, self._jobs))).result()

    async def _judge(self, job: _Job) -> LabelledRow:
        check, samples = self.check, job.samples
        ask: Any = check.compare if check.compares else check.evaluate
        bound = Check(check, job.expected, None, False)
        result, _ = await guarded_result(bound, partial(ask, job.expected, *samples))
        self.spending.add(samples[0].spend.spending())
        passes = {"passed": True, "failed": False}.get(result.outcome)
        return replace(
            job.row,
            judge=_verdicts(result, self._kind),
            judge_passes=passes,
            pass_mark=check.pass_mark(job.expected, samples[0].task_type, self.project.settings),
            reason=result.message,
            dimensions={
                name: replace(each, judge=[result.metrics.get(metric_name(name))])
                for name, each in job.row.dimensions.items()
            },
        )

    def keep(self, rows: Sequence[LabelledRow]) -> list[tuple[approvals.Calibration, list[str]]]:
        """Store a calibration for each rubric among these rows. Returns each with its shortfalls.

        An outage says nothing about a judge's opinions, so it leaves an earlier result in place.
        """
        settings = self.project.settings
        subjects: dict[str, list[LabelledRow]] = {}
        for job, row in zip(self._jobs, rows, strict=True):
            subject = self.check.subject(job.expected, job.samples[0].task_type, settings)
            subjects.setdefault(subject, []).append(row)
        measured = {subject: measure(its_rows) for subject, its_rows in subjects.items()}
        records = [
            approvals.Calibration(
                subject=subject,
                manifest_hash=self.check.manifest_hash(subject, settings),
                judges=self.check.judge_names(settings),
                on=self.project.today,
                **figures.model_dump(),
            )
            for subject, figures in measured.items()
            if not figures.has_outage
        ]
        if records:
            approvals.keep(records, settings)
        return [(each, measured[each.subject].shortfalls) for each in records]


def _field(row: LabelledRow, name: str) -> Any:
    """None for an empty cell. A check may stand under `expect`, as it does in a case."""
    expect = row.texts.get("expect")
    value = row.texts.get(name, expect.get(name) if isinstance(expect, dict) else None)
    return None if value == "" else value


def _verdicts(result: CheckResult, kind: Kind) -> list[Label | None]:
    if result.outcome == "error":
        return [None]
    if kind == "preference":
        votes: Any = result.details or ()
        orders: Any = votes[0]["orders"] if len(votes) == 1 else [result.winner]
        return [_CHOICES.get(each, "undecided") for each in orders]
    if kind == "score":
        return [result.score]
    # An answer with nothing to check does not fail a release, so here it counts as a pass.
    return [{"failed": "fail", "undecided": "undecided"}.get(result.outcome, "pass")]
