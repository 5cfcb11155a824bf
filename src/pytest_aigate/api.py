"""The checks of a golden case, for an ordinary test that has a reply of its own."""

import asyncio
import atexit
import json
import os
import threading
from collections.abc import Mapping
from concurrent.futures import Future
from dataclasses import dataclass, field
from datetime import date
from decimal import Decimal
from enum import Enum
from pathlib import Path
from typing import Any

from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from pytest_aigate.calls.spending import CaseSpend
from pytest_aigate.cases.case import Case, Input
from pytest_aigate.cases.case_file import CaseFile
from pytest_aigate.cases.expect import ExpectReader
from pytest_aigate.cases.writer import yaml_text
from pytest_aigate.config.locate import CONFIG_NAME, nearest_config
from pytest_aigate.guest.snapshot import drain, drain_async, is_pending
from pytest_aigate.records.check_result import CheckResult
from pytest_aigate.records.results import Trial
from pytest_aigate.records.stops import RunStopped
from pytest_aigate.releases.base import Answer
from pytest_aigate.replies.reading import read_reply
from pytest_aigate.replies.values import UnreadableReply
from pytest_aigate.reports.phrases import HOW_TO_SEE_TEXT
from pytest_aigate.run import current_pytest_run
from pytest_aigate.run.engine import Run
from pytest_aigate.run.hooks_without_pytest import plugin_manager
from pytest_aigate.run.loading import Project
from pytest_aigate.run.spec import Channel, RunSpec
from pytest_aigate.runner.no_answer import failed_if_no_answer
from pytest_aigate.runner.scoring import Scorer
from pytest_aigate.util.errors import CallError, ConfigError, EvaluatorError
from pytest_aigate.util.text import clip, printable, quoted

_EXCERPT = 800


@dataclass(frozen=True)
class Checked:
    """What the checks found. It is true when the reply passed, so `assert` works on it."""

    passed: bool
    """No check failed, and at least one applied."""
    results: Mapping[str, CheckResult] = field(repr=False)
    """By `expect` key."""
    message: str
    """Why it did not pass; else empty. It follows `[report] text`."""

    def __bool__(self) -> bool:
        return self.passed


def check_reply(reply: object, /, *, input: Input = "", **expect: Any) -> Checked:
    """Apply the keys of a case's `expect` to anything that a Python release may return.

    Raises ConfigError for an expectation that a case file could not hold, and EvaluatorError when
    a check reaches no result, which is neither a pass nor a failure.
    """
    __tracebackhide__ = True
    return _checked(_checker().submit(reply, input, expect).result())


async def check_reply_async(reply: object, /, *, input: Input = "", **expect: Any) -> Checked:
    """`check_reply`, leaving the event loop free while a judge answers."""
    __tracebackhide__ = True
    reply = await drain_async(reply)  # here, since a stream may be tied to the caller's loop
    return _checked(await asyncio.wrap_future(_checker().submit(reply, input, expect)))


def assert_reply(reply: object, /, *, input: Input = "", **expect: Any) -> Checked:
    """`check_reply`, raising AssertionError unless the reply passes."""
    __tracebackhide__ = True
    return _asserted(check_reply(reply, input=input, **expect))


async def assert_reply_async(reply: object, /, *, input: Input = "", **expect: Any) -> Checked:
    """`assert_reply`, leaving the event loop free while a judge answers."""
    __tracebackhide__ = True
    return _asserted(await check_reply_async(reply, input=input, **expect))


def _checked(outcome: Checked | Exception) -> Checked:
    """Errors are raised here, so that a traceback ends at the user's own line."""
    __tracebackhide__ = True
    if isinstance(outcome, Exception):
        raise outcome.with_traceback(None) from None
    return outcome


def _asserted(checked: Checked) -> Checked:
    __tracebackhide__ = True
    if not checked:
        raise AssertionError(checked.message)
    return checked


class _Checker:
    """One for each process, on its own loop: all tests share a judge's client, pace and budget."""

    def __init__(self, within: current_pytest_run.PytestRun) -> None:
        self._project = project = Project(within.config, within.manager, within.profile)
        self._expects = ExpectReader(project.extensions.evaluators)
        workers = int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", "1"))
        concurrency = project.settings.run.concurrency  # no call hook runs, so none lowers it
        spec = RunSpec(channel=Channel(), share=1 / workers, concurrency=concurrency)
        self.run = Run.open(project, spec)
        self._calls = self.run.calls  # opened now, while other threads are locked out

    def submit(
        self, reply: object, given: Input, expect: dict[str, Any]
    ) -> Future[Checked | Exception]:
        __tracebackhide__ = True
        if is_pending(reply):
            raise ConfigError("the reply has not come yet; await it, and use the _async function")
        return self._calls.start(self._check(drain(reply), given, expect))

    async def _check(
        self, reply: object, given: Input, expect: dict[str, Any]
    ) -> Checked | Exception:
        mask = self._project.privacy.mask
        try:
            case = self._case(given, expect)
            read = read_reply(reply, given, self._project.extensions.reply_hooks)
            answer = failed_if_no_answer(Answer([read]), case)
            trial = await Scorer(case, (), self._calls.resources, CaseSpend(case.id)).score(
                answer, 0
            )
        except ConfigError as error:
            return ConfigError(*map(mask, error.problems))
        except UnreadableReply as error:
            return ConfigError(mask(str(error)))
        except CallError as error:
            hides = self._project.privacy.hides_text
            return Checked(False, {}, "the reply is no answer" if hides else mask(str(error)))
        except RunStopped as stop:
            return EvaluatorError(mask(str(stop)), retryable=False)
        outcomes = {each.outcome for each in trial.checks}
        passed = bool(trial.passes(case.counted_checks))
        message = "" if passed else self._explain(trial)
        if "failed" not in outcomes and outcomes & {"error", "undecided"}:
            return EvaluatorError(message)
        return Checked(passed, {each.check: each for each in trial.checks}, message)

    def _case(self, given: Input, expect: dict[str, Any]) -> Case:
        """Through the reader of case files, so that both take and refuse the same things."""
        written = {"id": "reply", "status": "draft", "input": given, "expect": expect}
        content = yaml_text(json.loads(json.dumps(written, default=_as_plain)), null="").encode()
        root = self._project.root
        file = CaseFile(root / "reply.yaml", content, root, self._expects)
        if file.errors:
            raise ConfigError(*(str(error).removeprefix("expect: ") for error in file.errors))
        [case] = file.cases
        if not case.checks:
            raise ConfigError("nothing is checked; add a check, such as contains='30 days'")
        for check in case.checks:
            if check.evaluator.compares:
                raise ConfigError(f"{check.key} compares two releases; write it in a golden case")
            check.evaluator.prepare(check.expected, None, self._project.settings)
        return case

    def _explain(self, trial: Trial) -> str:
        privacy = self._project.privacy
        trial = privacy.masked(trial)
        rows = [
            (each.check, each.outcome, each.message)
            for each in trial.checks
            if each.outcome != "passed"
        ]
        outcomes = {outcome for _, outcome, _ in rows}
        if trial.error is not None:
            lines = ["the reply is no answer" + ("" if privacy.hides_text else f": {trial.error}")]
        elif "failed" in outcomes:
            lines = ["the reply failed its checks"]
        elif outcomes == {"not_applicable"}:
            lines = ["no check applied to the reply, which is not a pass"]
        else:
            lines = ["a check reached no result"]
        for key, outcome, message in rows:
            said = "" if privacy.hides_text or not message else f": {clip(message, _EXCERPT)}"
            lines.append(f"  {key} ({outcome.replace('_', ' ')}){said}")
        output = f"output: {quoted(clip(trial.replies[0].output, _EXCERPT))}"
        lines.append(f"  {HOW_TO_SEE_TEXT if privacy.hides_text else output}")
        return printable("\n".join(lines))


def _as_plain(value: object) -> object:
    if isinstance(value, Path | Decimal | date):
        return str(value)
    if isinstance(value, set | frozenset):
        return sorted(value, key=str)
    if isinstance(value, Enum | BaseModel):
        return to_jsonable_python(value)
    if isinstance(value, type) and issubclass(value, BaseModel):
        return value.model_json_schema()
    raise ConfigError(
        f"a {type(value).__name__} cannot be part of a case; give text, numbers, lists and dicts"
    )


_checkers: dict[current_pytest_run.PytestRun, _Checker] = {}
_making = threading.Lock()


def _checker() -> _Checker:
    with _making:
        if not current_pytest_run.runs:  # not under pytest
            config = nearest_config([Path.cwd()]) or Path.cwd() / CONFIG_NAME
            atexit.register(current_pytest_run.enter(plugin_manager(config), config, None))
        within = current_pytest_run.runs[-1]
        if within not in _checkers:
            _checkers[within] = _Checker(within)
            within.closing.callback(lambda: _checkers.pop(within).run.close())
        return _checkers[within]
