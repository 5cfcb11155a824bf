"""Makes cases of logged requests, and a release of the replies that production gave them."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import pluggy
from pydantic import ValidationError

from pytest_aigate.cases.case import Case
from pytest_aigate.cases.expect import ExpectReader
from pytest_aigate.cases.typed import Invalid
from pytest_aigate.checks.base import Expect
from pytest_aigate.checks.judge.settings import JUDGE
from pytest_aigate.gate.policy import FEWEST_PAIRS, read_policy, rule_keys
from pytest_aigate.privacy.filter import Privacy
from pytest_aigate.records.metrics import CASES, CORE_METRICS
from pytest_aigate.records.policy import Policy
from pytest_aigate.records.reply import Reply, Usage
from pytest_aigate.records.results import CaseResult
from pytest_aigate.records.sides import LOGGED
from pytest_aigate.releases.base import Answer, ReleaseSettings, StoredRelease
from pytest_aigate.run.loading import Project
from pytest_aigate.runner.kept_answers import waits_for_batches
from pytest_aigate.util.errors import ConfigError
from pytest_aigate.util.text import counted, digest
from pytest_aigate.util.yaml_reader import read_yaml
from pytest_aigate.workbench.drafts.approving import read_expectations
from pytest_aigate.workbench.feedback.adding import sample_of
from pytest_aigate.workbench.feedback.drafts import fingerprint, logged_reply
from pytest_aigate.workbench.feedback.events import Event, EventReader
from pytest_aigate.workbench.feedback.masking import MAX_DEPTH, Masker

_USUAL_CHECKS = {"refusal": "false", "no_pii": "true"}
_PAIRWISE = "pairwise"

MOST_REQUESTS = 100_000


@dataclass(slots=True)
class Request:
    """One logged request. It is not masked, since the candidate must get what production got."""

    event: Event
    replies: list[Reply]
    """Production's replies, one for each time that it got this request."""
    fingerprint: str
    spans_only: Reply | None
    """What an exported trace shows of a call whose answer it does not hold."""


@dataclass(frozen=True)
class Traffic:
    requests: dict[str, Request]
    """The requests, by case id. That id is the request's place in the log."""
    unanswered: list[Request]
    """Those that were left out for having no logged reply."""
    unrecorded_answers: int = 0
    """How many of `requests` have only their spans to be checked."""
    invalid: int = 0
    """How many lines or traces `--skip-invalid` left out."""

    @property
    def has_replies(self) -> bool:
        return any(request.replies for request in self.requests.values())


def read_traffic(
    reader: EventReader, events: Iterable[Event], sample: int | None, seed: int, *, folds: bool
) -> Traffic:
    """With `folds`, a request that was logged several times is one, with all of its replies."""

    def request_of(event: Event) -> Request | None:
        try:
            _require_shallow([event.input, event.context])
            logged = logged_reply(event)
            replies = [] if logged is None else [Reply.model_validate(logged)]
            spans_only = None if replies else _shown_by_spans(event)
        except ValidationError:
            reader.reject(event.place, ValueError("the logged reply is malformed"))
        except ValueError as error:
            reader.reject(event.place, error)
        else:
            return Request(event, replies, fingerprint(event.input, event.context), spans_only)
        return None

    found = sample_of(events, request_of, sample, seed) if sample else map(request_of, events)
    distinct: dict[str, Request] = {}
    for request in filter(None, found):
        first = distinct.setdefault(request.fingerprint if folds else request.event.place, request)
        if first is not request:
            first.replies += request.replies
        if len(distinct) > MOST_REQUESTS:
            raise ConfigError(f"the log holds over {MOST_REQUESTS:,} requests; take a --sample")
    reader.raise_problems()
    if not distinct:
        raise ConfigError("there is no request to replay; give a log, or traces with their content")
    answered = [request for request in distinct.values() if request.replies]
    left_out = [request for request in distinct.values() if answered and not request.replies]
    requests = {each.event.place: each for each in answered or distinct.values()}
    return Traffic(requests, left_out, invalid=reader.invalid)


def _shown_by_spans(event: Event) -> Reply | None:
    if not isinstance(traced := event.trace.get("traced"), dict):
        return None
    return Reply.model_validate(event.trace | {"traced": traced | {"has_no_reply": True}})


def _require_shallow(value: object, depth: int = 0) -> None:
    """Refuse a value too deep to mask, before any call is paid for."""
    if depth > MAX_DEPTH:
        raise ValueError(f"nested over {MAX_DEPTH} levels deep; flatten it")
    if isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            _require_shallow(each, depth + 1)


class LoggedRelease(StoredRelease[ReleaseSettings]):
    kind = LOGGED

    def __init__(self, requests: Mapping[str, Request], root: Path) -> None:
        super().__init__(ReleaseSettings(), root)
        self._requests = requests

    def identity(self) -> dict[str, Any]:
        """So that a replay is not resumed on a log whose replies have changed."""
        replies = (reply for request in self._requests.values() for reply in request.replies)
        return {"replies": digest([digest(reply.model_dump_json()) for reply in replies])}

    def stored_runs(self, case: Case) -> int:
        return len(self._requests[case.id].replies)

    def replay(self, case: Case, index: int) -> Answer:
        return Answer([self._requests[case.id].replies[index].model_copy(deep=True)])


def with_all_that_can_be_checked(traffic: Traffic, expect: Expect) -> Traffic:
    """Add the traces that hold no answer, if checks on tools or documents can still use them.

    A call that crashed may have run a forbidden tool.
    """
    need_no_answer = [check.evaluator.component in ("tool", "retrieval") for check in expect.checks]
    is_enough = any(need_no_answer) if traffic.has_replies else all(need_no_answer)
    every = {each.event.place: each for each in traffic.unanswered} | traffic.requests
    added = {
        place: replace(each, replies=[each.spans_only])
        for place, each in every.items()
        if is_enough and each.spans_only
    }
    answered = {place: each for place, each in every.items() if each.replies} | added
    left_out = [each for place, each in every.items() if place not in answered]
    return Traffic(answered, left_out, len(added), traffic.invalid) if added else traffic


def _require_replies_to_most(traffic: Traffic) -> None:
    """A verdict on a small part of the traffic would be taken for one on all of it."""
    kept, left_out = len(traffic.requests), len(traffic.unanswered)
    if left_out > kept:
        raise ConfigError(
            f"{left_out:,} of the {kept + left_out:,} requests have no logged reply, and would not "
            "be checked; say where the replies are, as with --field output=$.a.b, or move those "
            "requests to a log of their own and replay it with a --candidate"
        )


class _PersonalData:
    """A plugin, so that all that a replay writes or prints is masked as a draft would be."""

    def __init__(self) -> None:
        self._shapes_only = Privacy()
        self._current: ContextVar[Masker | None] = ContextVar("masker", default=None)

    def pytest_aigate_redact(self, text: str) -> str:
        return str((self._current.get() or Masker(self._shapes_only)).mask(text))

    @contextmanager
    def knowing(self, *values: object) -> Iterator[None]:
        """Inside this block, the personal fields among these values are masked in all text."""
        token = self._current.set(Masker(self._shapes_only, list(values)))
        try:
            yield
        finally:
            self._current.reset(token)


class LoggedCases:
    """The `CaseSource` of its project. It has cases once `take` has been called."""

    def __init__(self, config: Path, manager: pluggy.PluginManager, profile: str | None) -> None:
        self._personal_data = _PersonalData()
        manager.register(self._personal_data)
        # A request is sent again only to confirm a failure, since it may have side effects.
        self.project = Project(config, manager, profile, {"repetitions": 1}, case_source=self)
        self.cases: list[Case] = []
        self._unchecked: list[str] = []
        self._usual_rules: dict[str, float] = {}

    def read_checks(self, options: Sequence[str], *, has_both_sides: bool) -> Expect:
        """The checks of `--expect`, or else the usual ones, and `pairwise` wherever it is
        possible.
        """
        checks = read_expectations(options) or dict(_USUAL_CHECKS)
        if checks.get(_PAIRWISE) == "false":
            del checks[_PAIRWISE]
        elif _PAIRWISE in checks and not has_both_sides:
            raise ConfigError("--expect pairwise: it needs --candidate, and replies in the log")
        elif has_both_sides and _PAIRWISE not in checks:
            self.project.settings.source.require_environment(JUDGE.name)
            if JUDGE.name in self.project.settings.added:
                checks[_PAIRWISE] = "true"
            else:
                self._unchecked.append("which answer is better: pairwise needs a [judge]")
        if has_both_sides and checks.get("refusal", "").lower() == "false":
            # The pass rate cannot show a new refusal where production's answer fails another check.
            self._usual_rules["max_refusal_rate_regression"] = 0.0
        text = "\n".join(f"{key}: {value}" for key, value in checks.items()) or "{}"
        folders = {"root": self.project.root, "folder": Path.cwd()}
        try:
            written = read_yaml(text.encode()).documents[0]
            expect = ExpectReader(self.project.extensions.evaluators).read(written, None, folders)
        except Invalid as invalid:
            problems = (str(error).removeprefix("expect: ") for error in invalid.errors)
            raise ConfigError(*(f"--expect: {problem}" for problem in problems)) from None
        if not expect.checks:
            raise ConfigError("--expect: nothing is checked; add a check, such as 'no_pii: true'")
        return expect

    def take(self, traffic: Traffic, expect: Expect, log: Path, *, is_shadow: bool) -> None:
        """Make a case of each request. Call it before anything reads the cases."""
        _require_replies_to_most(traffic)
        self._traffic, self._is_shadow = traffic, is_shadow
        checks = digest(expect.content())
        self.cases = [self._case(each, expect, checks, log) for each in traffic.requests.values()]
        self.project.prepare(self.cases[:1])  # all have the same checks
        if waits_for_batches(self.cases[:1], self.project.settings):
            raise ConfigError(
                "a replay does not wait for a judge's batch, since users' text would be kept on "
                "disk meanwhile; use a --profile with judge = { batch = false }"
            )
        left_out = (
            (traffic.invalid, "invalid line", "of the log"),
            (len(traffic.unanswered), "request", "with no logged reply"),
            (traffic.unrecorded_answers, "answer", "that the traces do not hold"),
        )
        self._unchecked += [f"{counted(n, noun)} {which}" for n, noun, which in left_out if n]

    def _case(self, request: Request, expect: Expect, checks: str, log: Path) -> Case:
        event = request.event
        name, _, line = event.place.rpartition(":")
        with self._personal_data.knowing(event.logged if event.tags else None):
            tags = tuple(map(self.project.privacy.mask, event.tags))
        return Case(
            id=event.place,
            path=log.with_name(Path(name).name).absolute() if name else log.absolute(),
            line=int(line) if line.isdecimal() else 1,
            dataset=None,
            version="1",
            status="approved",
            source="production",
            task_type=None,
            risk="normal",
            tags=tags,
            reviewed=None,
            description=None,
            context=event.context,
            input=event.input,
            turns=(),
            expect=expect,
            hash=digest([event.input, event.context, checks]),
        )

    def while_masking(self, result: CaseResult) -> AbstractContextManager[None]:
        """For `RunSpec`: a result is masked with what its request's fields give away."""
        logged = self._traffic.requests[result.id].event.logged
        return self._personal_data.knowing(logged, result.model_dump())

    def policy(self) -> Policy:
        """The rules of `[gate]` that apply to a log. Waivers do not: they name golden cases."""
        infos = list(self.project.infos.values())
        gate = self._usual_rules | self._rules_that_apply(self.project.settings.tables.gate)
        tables = self.project.settings.tables.model_copy(update={"gate": gate, "waivers": []})
        settings = replace(self.project.settings, tables=tables)
        metrics = self.project.possible_metrics
        policy = read_policy(settings, metrics, infos, infos, self.project.today, whole=False)
        policy.not_checked += dict.fromkeys(self._unchecked)
        return policy

    def _rules_that_apply(self, table: Any, *, of_a_slice: bool = False) -> Any:
        if not isinstance(table, dict):
            return table
        kept = {}
        for key, value in table.items():
            if key == "slices" and isinstance(value, dict) and not of_a_slice:
                kept[key] = {
                    tag: self._rules_that_apply(rules, of_a_slice=True)
                    for tag, rules in value.items()
                }
            elif value is not False and (why := self._why_not(key, of_a_slice=of_a_slice)):
                self._unchecked.append(f"{key}: {why}")
            else:
                kept[key] = value
        return kept

    def _why_not(self, key: str, *, of_a_slice: bool) -> str | None:
        metric, kind = rule_keys(CORE_METRICS).get(key, (None, None))
        if metric is None:
            return None
        if metric == CASES or metric.name == "consistency":
            return "it is about the golden set"
        has_few_requests = len(self._traffic.requests) < FEWEST_PAIRS
        if metric.relative and kind == "regression" and (of_a_slice or has_few_requests):
            return f"it needs {FEWEST_PAIRS} requests, and is tested only over all of them"
        needs_the_log = kind == "regression" or not self._is_shadow
        if needs_the_log and metric.source in self._figures_not_logged:
            return f"the log does not give {metric.source} for every reply"
        return None

    @cached_property
    def _figures_not_logged(self) -> set[str]:
        lacking = set()
        for reply in (r for each in self._traffic.requests.values() for r in each.replies):
            usage = reply.usage or Usage()
            model = usage.model or (reply.manifest or {}).get("resolved_model")
            known = {
                "latency": reply.latency_ms is not None,
                "tokens": usage.tokens is not None,
                "cost": usage.cost is not None or (usage.tokens is not None and bool(model)),
            }
            lacking |= {name for name, is_known in known.items() if not is_known}
        return lacking
