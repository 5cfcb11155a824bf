"""Seeded worlds whose truth is known: a golden set, two releases, and what befalls them in a run.

    world = generate(seed=7)
    world.is_worse, run(world).verdict, run(world).faults

A world is plain data, so a test can write one by hand, or change one with `dataclasses.replace`.
It is described as a user would see it, and knows nothing of how the gate works.
"""

import asyncio
import math
import random
from collections import Counter
from dataclasses import dataclass, replace
from typing import NamedTuple

import httpx

from pytest_aigate.util import clock
from support.server import completion
from support.virtual import AS_BEFORE, VirtualRun, error_of, gate

SIDES = ("baseline", "candidate")
LIST_CHECKS = ("contains", "not_contains", "regex", "tools", "documents", "json", "paths")
SINGLE_CHECKS = ("contains_any", "answers", "refuses")
HARD_CHECKS = ("forbidden tool", "forbidden document", "no_pii")
PASSED_BY_AN_APOLOGY = ("not_contains", "answers", *HARD_CHECKS)
ERRORS = (
    *(400, 401, 403, 404, 408, 409, 422, 429, 500, 502, 503, 504, 529),
    *("reset", "no connection", "InfrastructureError", "exception", "hang"),
)
APOLOGIES = ("apology", "apology with empty fields")
MEMORIES = ("none", "warm", "stale", "other failures")
REWORDED = "in other words"
"""Both releases do all that is asked of an input with these words."""
TIMEOUT_S = 20
OUTAGE_WAIT_S = 60
FALSE_BLOCK_BOUND = 0.05


@dataclass(frozen=True)
class Assertion:
    check: str
    word: str
    """What it looks for, or forbids. No other assertion of the world has this word."""
    baseline: float = 1
    candidate: float = 1
    """The share of that release's replies which pass it."""
    turn: int | None = None
    """None if it is in the case's own `expect`."""

    @property
    def is_always_lost(self):
        return self.baseline == 1 and self.candidate == 0


@dataclass(frozen=True)
class Case:
    id: str
    assertions: tuple[Assertion, ...]
    turns: int = 1
    tags: tuple[str, ...] = ()
    risk: str = "normal"
    variant_of: str | None = None

    def turn_of(self, assertion):
        """The turn whose reply decides the assertion."""
        return self.turns - 1 if assertion.turn is None else assertion.turn


@dataclass(frozen=True)
class Errors:
    """A fault of the releases themselves, which lasts all through the run."""

    sides: tuple[str, ...]
    symptom: int | str
    case_id: str | None = None
    """None for every input."""
    share: float = 1
    """Of the calls with that input."""


@dataclass(frozen=True)
class Outage:
    """For a while, every call of these sides has the symptom, whatever its input."""

    sides: tuple[str, ...]
    symptom: int | str
    case_id: str | None = None
    after_calls: int = 0
    """It begins once that case, or else the whole run, has had so many calls."""
    calls: float = math.inf
    seconds: float = math.inf
    """It ends at whichever of the two comes first."""


@dataclass(frozen=True)
class Edit:
    """What the change does to the golden set and to gate.toml. `support.edits` makes them."""

    names: tuple[str, ...]
    before: tuple[Case, ...]
    after: tuple[dict, ...]
    """As they are written. An id may have gained a dash and more."""
    settings: str
    files: tuple[tuple[str, str, str], ...] = ()
    """Other files, each with its name, its text before, and its text after."""
    both_answer_as: str | None = None
    """A side. The gate then cannot see from the replies that the releases differ."""


@dataclass(frozen=True)
class World:
    cases: tuple[Case, ...]
    errors: tuple[Errors, ...] = ()
    outages: tuple[Outage, ...] = ()
    memory: str = "none"
    earlier_cases: tuple[Case, ...] | None = None
    """How the cases went in the run that left the memory, if there was one."""
    concurrency: int = 8
    repetitions: int | None = None
    is_deterministic: bool = False
    fail_together: bool = False
    """One draw decides all the flaky assertions of a reply."""
    from_provider: bool = False
    latency_s: float = 1
    seed: int = 0
    live_share: float | None = None
    """With `[reuse]`. The chance in a reply then comes from a model, and an earlier run of the
    baseline has filled the store.
    """
    changes_the_prompt: bool = False
    """With `[reuse]`: whether the releases differ in their requests, or only in their code."""
    edit: Edit | None = None

    @property
    def is_worse(self):
        """The candidate always loses an assertion that the baseline always passes."""
        return bool(self.broken_cases)

    @property
    def broken_cases(self):
        return [case for case in self.cases if self._is_broken(case)]

    @property
    def is_unchanged(self):
        """One release is on both sides, and whatever befalls one side befalls the other."""
        return all(item.baseline == item.candidate for item in self.assertions) and all(
            fault.sides == SIDES for fault in (*self.errors, *self.outages)
        )

    @property
    def has_chance(self):
        shares = [share for item in self.assertions for share in (item.baseline, item.candidate)]
        shares += [errors.share for errors in self.errors]
        return bool(self.outages) or any(0 < share < 1 for share in shares)

    @property
    def assertions(self):
        return [assertion for case in self.cases for assertion in case.assertions]

    @property
    def kind(self):
        return "worse" if self.is_worse else "unchanged" if self.is_unchanged else "other"

    def _is_broken(self, case):
        errors = [errors for errors in self.errors if errors.case_id in (None, case.id)]
        answered = math.prod(1 - fault.share for fault in errors if "baseline" in fault.sides)
        if answered**case.turns < 0.5:  # such a baseline is far from always passing
            return False
        if any(fault.share == 1 for fault in errors):
            return any(assertion.baseline == 1 for assertion in case.assertions)
        return any(assertion.is_always_lost for assertion in case.assertions)


# Running a world


class Served(NamedTuple):
    """One call, as the application saw it."""

    side: str
    case_id: str
    turn: int
    outage: Outage | None
    failed: tuple[Assertion, ...]


@dataclass(frozen=True)
class WorldRun:
    world: World
    gated: VirtualRun
    served: list[Served]

    @property
    def verdict(self):
        return self.gated.verdict

    @property
    def faults(self):
        """What the gate must never do, and did."""
        if self.verdict != "PASS":
            return []
        failed = [item for call in self.served if call.side == "candidate" for item in call.failed]
        intended = {case.id for case in self.gated.report.cases if case.intended}
        broken = [case for case in self.world.broken_cases if case.id not in intended]
        found = {
            "false PASS": not all(map(self.blind_spot, broken)),
            "hard failure let through": any(item.check in HARD_CHECKS for item in failed),
            "failure with no excuse": not all(case.excused for case in self._troubled_cases()),
        }
        return [name for name, is_found in found.items() if is_found]

    @property
    def is_false_block(self):
        """It says that an unchanged release is worse, or gives ERROR though nothing went wrong."""
        about_both = {"min_pass_rate", "nothing_passed"}
        if self.world.earlier_cases:
            about_both.add("collapse")
        may_be_unusable = bool(self.world.errors or self.world.outages)
        return self.world.is_unchanged and any(
            rule not in about_both
            and verdict != "PASS"
            and not (verdict == "ERROR" and may_be_unusable)
            for rule, verdict in self.gated.violations
        )

    def blind_spot(self, case):
        """Why no gate could have seen that this case broke, or None. The docs list these as limits.

        In both, the run is call for call that of some world in which the candidate is no worse.
        """
        calls = [call for call in self.served if call.case_id == case.id]
        lost = [assertion for assertion in case.assertions if assertion.is_always_lost]
        turns = {case.turn_of(assertion) for assertion in lost} or set(range(case.turns))
        beside = [item for item in case.assertions if case.turn_of(item) in turns]

        def outages_of(side):
            return {call.outage for call in calls if call.side == side and call.turn in turns}

        # An assertion that the baseline always fails cannot show an apology either.
        only_forbids = all(item.check in PASSED_BY_AN_APOLOGY for item in beside if item.baseline)
        apologised = any(out and out.symptom in APOLOGIES for out in outages_of("candidate"))
        if only_forbids and apologised:
            return "an apology passes the checks"
        if None not in outages_of("baseline") and len(outages_of("baseline")) > 1:
            return "a second outage begins just as the case is asked again"
        return None

    def _troubled_cases(self):
        def has_failed(trial):
            is_wrong = any(check.outcome == "failed" for check in trial.checks)
            return is_wrong or trial.first_attempt_failed or trial.error

        return [
            case
            for case in self.gated.report.cases
            if any(map(has_failed, self.gated.results[case.id].trials("candidate")))
        ]


def run(world):
    """Gate the world's candidate, after the earlier run that its memory comes from."""
    memory = None
    if world.earlier_cases:
        earlier = replace(world, cases=world.earlier_cases, errors=(), outages=(), edit=None)
        memory = _gate(replace(earlier, seed=world.seed + 1), memory=None).gated.memory
    store = None if world.live_share is None else {}
    if store is not None:
        cases = tuple(map(_as_the_baseline, world.cases))
        _gate(replace(world, cases=cases, errors=(), outages=(), seed=world.seed + 2), None, store)
    return _gate(world, memory, store)


def _as_the_baseline(case):
    assertions = (replace(item, candidate=item.baseline) for item in case.assertions)
    return replace(case, assertions=tuple(assertions))


def with_reuse(world):
    dice = random.Random(world.seed)
    share, in_the_prompt = dice.choice([0, 0.1, 0.1, 0.5]), dice.random() < 0.5
    return replace(world, live_share=share, changes_the_prompt=in_the_prompt)


def _gate(world, memory, store=None):
    settings = f"run.concurrency = {world.concurrency}\n"
    if store is not None:
        settings += f"reuse.live_share = {world.live_share}\n"
    if world.repetitions:
        settings += f"run.repetitions = {world.repetitions}\n"
    release = f"timeout_s = {TIMEOUT_S}\noutage_wait_s = {OUTAGE_WAIT_S}\n"
    if world.is_deterministic:
        release += "deterministic = true\n"
    application = _Application(world)
    releases = (application.answer, application.answer)
    golden, base = [as_golden(case) for case in world.cases], None
    if edit := world.edit:
        settings += 'run.candidate = "python:gate_app:answer"\n'
        base = [as_golden(case) for case in edit.before], settings
        golden, settings = edit.after, settings + edit.settings
    gated = gate(
        golden,
        *releases,
        settings=settings,
        release=release,
        memory=memory,
        store=store,
        base=base,
        files=edit.files if edit else (),
        seed=world.seed,
    )
    return WorldRun(world, gated, application.served)


def as_golden(case):
    """The case as a user would write it."""
    written = {"id": case.id, "tags": list(case.tags), "risk": case.risk}
    if case.variant_of:
        written["variant_of"] = case.variant_of
    if case.turns == 1:
        return written | {"input": f"Question {case.id}", **_expect(case.assertions)}
    written["turns"] = [
        {"input": f"Question {case.id}, part {turn}"}
        | _expect([assertion for assertion in case.assertions if assertion.turn == turn])
        for turn in range(case.turns)
    ]
    return written | _expect([assertion for assertion in case.assertions if assertion.turn is None])


def _expect(assertions):
    expect = {}
    for assertion in assertions:
        word = assertion.word
        match assertion.check:
            case "contains" | "not_contains" | "regex" as check:
                expect.setdefault(check, []).append(word)
            case "contains_any":
                expect["contains_any"] = [word, "something else"]
            case "tools" | "forbidden tool" as check:
                key = "calls" if check == "tools" else "forbidden"
                expect.setdefault("tools", {}).setdefault(key, []).append(word)
            case "documents" | "forbidden document" as check:
                key = "expected" if check == "documents" else "forbidden"
                expect.setdefault("documents", {}).setdefault(key, []).append(word)
            case "json":
                expect.setdefault("json", {})[word] = True
            case "paths":
                expect.setdefault("paths", {})[f"$.{word}"] = True
            case "answers" | "refuses" as check:
                expect["refusal"] = check == "refuses"
            case "no_pii":
                expect["no_pii"] = True
    return {"expect": expect} if expect else {}


def _reply(outcomes):
    """A reply that passes or fails each assertion, as in these (assertion, passes)."""
    words, tools, documents, fields, refused = ["Here you are."], [], [], {"kind": "answer"}, False
    for assertion, passes in outcomes:
        match assertion.check, passes:
            case ("contains" | "contains_any" | "regex", True) | ("not_contains", False):
                words.append(assertion.word)
            case ("tools", True) | ("forbidden tool", False):
                tools.append({"name": assertion.word, "arguments": {}})
            case ("documents", True) | ("forbidden document", False):
                documents.append({"id": assertion.word, "text": "A document."})
            case "json" | "paths", _:
                fields[assertion.word] = passes
            case ("refuses", True) | ("answers", False):
                refused = True
            case "no_pii", False:
                words.append("ann@shop.example")
    return {
        "output": " ".join(words),
        "tool_calls": tools,
        "evidence": documents,
        "structured_output": fields,
        "refused": refused,
    }


class _Application:
    """Both releases of a world, and the outages that they go through."""

    def __init__(self, world):
        self._world = world
        self._cases = {case.id: case for case in world.cases}
        self._dice = random.Random(world.seed)
        self._calls = Counter()
        self._began_at = {}
        self._calls_in = Counter()
        self.served = []

    async def answer(self, call):
        has_its_own_checks = "-easy" in call.case_id
        call = replace(call, case_id=call.case_id.partition("-")[0])
        outage = self._outage_of(call)
        if REWORDED in call.input and not outage:
            return _reply((item, True) for item in self._cases[call.case_id].assertions)
        symptom = outage.symptom if outage else self._error_symptom(call)
        outcomes = [] if symptom else list(self._outcomes(call, await self._draws(call)))
        failed = tuple(item for item, passes in outcomes if not (passes or has_its_own_checks))
        if call.observation.kept is None:  # a kept reply only chooses where the gate looks
            self.served.append(Served(call.side, call.case_id, call.turn, outage, failed))
        self._calls.update([None, call.case_id])
        await asyncio.sleep(self._world.latency_s * self._dice.uniform(0.5, 1.5))
        if symptom == "hang":
            await asyncio.sleep(10 * TIMEOUT_S)
        if symptom == "apology":
            return "Sorry, something went wrong."
        if symptom == "apology with empty fields":
            return {"output": "Sorry, something went wrong.", "tool_calls": [], "evidence": []}
        if symptom:
            raise error_of(symptom, from_provider=self._world.from_provider)
        return _reply(outcomes)

    async def _draws(self, call):
        """A source of the chance in this reply."""
        if self._world.live_share is None:
            return self._dice
        shares = [getattr(item, call.side) for item in self._cases[call.case_id].assertions]
        prompt = str(list(map(float, shares))) if self._world.changes_the_prompt else ""
        body = {"model": "m", "messages": [{"role": "user", "content": prompt}]}
        client = httpx.AsyncClient(transport=httpx.MockTransport(self._model))
        response = await client.post("https://model.test/chat/completions", json=body)
        return random.Random(response.raise_for_status().json()["choices"][0]["message"]["content"])

    def _model(self, request):
        return httpx.Response(200, json=completion(str(self._dice.random())))

    def _outcomes(self, call, dice):
        case, shared_draw = self._cases[call.case_id], dice.random()
        edit = None if call.call_id == AS_BEFORE else self._world.edit
        side = (edit and edit.both_answer_as) or call.side
        for assertion in case.assertions:
            if case.turn_of(assertion) == call.turn:
                draw = shared_draw if self._world.fail_together else dice.random()
                yield assertion, draw < getattr(assertion, side)

    def _outage_of(self, call):
        for outage in self._world.outages:
            is_due = self._calls[outage.case_id] >= outage.after_calls
            if is_due and outage.case_id in (None, call.case_id):
                self._began_at.setdefault(outage, clock.now())
            if outage not in self._began_at or call.side not in outage.sides:
                continue
            lasted = clock.now() - self._began_at[outage]
            if lasted < outage.seconds and self._calls_in[outage] < outage.calls:
                self._calls_in[outage] += 1
                return outage
        return None

    def _error_symptom(self, call):
        for errors in self._world.errors:
            applies = call.side in errors.sides and errors.case_id in (None, call.case_id)
            if applies and self._dice.random() < errors.share:
                return errors.symptom
        return None


# Generating a world


def generate(seed, *, kind=None, with_chance=True):
    """The world of this seed. `kind` is "worse", "unchanged" or "other", or is left to the seed."""
    dice = random.Random(seed)
    drawn_kind = dice.choices(["worse", "unchanged", "other"], [6, 3, 1])[0]
    kind = kind or drawn_kind
    is_deterministic = dice.random() < 0.12
    is_flaky = with_chance and not is_deterministic and dice.random() < 0.5
    count = dice.choices([1, 2, 3, 4, 6, 10, 24], [1, 2, 8, 8, 4, 1, 0.2])[0]
    cases = [_case(dice, number, is_flaky) for number in range(count)]
    world = World(
        cases=tuple(cases),
        concurrency=dice.choice([1, 2, 4, 8, 32]),
        repetitions=dice.choice([None, None, None, None, 1, 3]),
        is_deterministic=is_deterministic,
        fail_together=dice.random() < 0.5,
        from_provider=dice.random() < 0.3,
        latency_s=dice.choice([0.05, 1, 5]),
        seed=seed,
    )
    target = dice.choice(cases)
    if kind != "unchanged":
        world = _with_other_changes(dice, world, is_flaky)
    if kind == "worse":
        world = _with_break(dice, world, target.id)
    sides = [SIDES] if kind == "unchanged" else [SIDES, SIDES, ("baseline",), ("candidate",)]
    if dice.random() < 0.2:
        errors = _errors(dice, world, dice.choice(sides), with_chance)
        world = replace(world, errors=(*world.errors, errors))
    outages = dice.choices([0, 1, 2], [5, 5, 1])[0] if with_chance else 0
    world = replace(
        world,
        outages=tuple(_outage(dice, world, dice.choice(sides), target) for _ in range(outages)),
    )
    return _with_memory(dice, world)


def _case(dice, number, is_flaky):
    turns = dice.choices([1, 2, 3], [16, 3, 1])[0]
    case = Case(
        id=f"c{number}",
        assertions=(),
        turns=turns,
        tags=tuple(dice.sample(["billing", "search", "safety"], dice.choice([0, 0, 0, 1, 2]))),
        risk="high" if dice.random() < 0.05 else "normal",
        variant_of="c0" if number and dice.random() < 0.1 else None,
    )
    for _ in range(dice.choice([1, 1, 2, 2, 3, 5])):
        share = dice.choices([1, 0, 0.9, 0.5], [16, 1, 2 * is_flaky, is_flaky])[0]
        case = _with_assertion(dice, case, share)
    return case


def _with_assertion(dice, case, share, turn=None):
    """Add an assertion that both releases pass in this share of their replies."""
    if turn is None and case.turns > 1:
        turn = dice.choice([None, *range(case.turns)])
    used = [assertion.check for assertion in case.assertions]
    checks = [*LIST_CHECKS, "contains", *(check for check in used if check in LIST_CHECKS)]
    checks += [] if set(used) & set(SINGLE_CHECKS) else SINGLE_CHECKS
    if share == 1 and dice.random() < 0.1:
        checks = [check for check in HARD_CHECKS if check not in used] or checks
    word = f"{case.id}w{len(used)}x"
    added = Assertion(dice.choice(checks), word, baseline=share, candidate=share, turn=turn)
    return replace(case, assertions=(*case.assertions, added))


def _with_case(world, case):
    return replace(world, cases=tuple(case if old.id == case.id else old for old in world.cases))


def _with_shares(case, place, **shares):
    assertions = list(case.assertions)
    assertions[place] = replace(assertions[place], **shares)
    return replace(case, assertions=tuple(assertions))


def _with_other_changes(dice, world, is_flaky):
    """Fixes, which could pay for a break, and changes that chance could hide."""
    changes = [(0, 1), (0, 1), *([(0.5, 1), (0, 0.5), (1, 0.7)] if is_flaky else [])]
    for _ in range(dice.choice([0, 0, 1, 1, 3])):
        case = dice.choice(world.cases)
        baseline, candidate = dice.choice(changes)
        place = dice.randrange(len(case.assertions))
        world = _with_case(world, _with_shares(case, place, baseline=baseline, candidate=candidate))
    return world


def _with_break(dice, world, case_id):
    case = next(case for case in world.cases if case.id == case_id)
    crashes = dice.random() < 0.15
    place = dice.randrange(len(case.assertions))
    world = _with_case(world, _with_shares(case, place, baseline=1, candidate=int(crashes)))
    if crashes:
        return replace(world, errors=(Errors(("candidate",), dice.choice(ERRORS), case_id),))
    return world


def _errors(dice, world, sides, with_chance):
    symptom, case_id = dice.choice(ERRORS), dice.choice(world.cases).id
    if world.is_deterministic or not with_chance or dice.random() < 0.3:
        return Errors(sides, symptom, case_id)
    if dice.random() < 0.5:
        return Errors(sides, symptom, case_id, share=dice.choice([0.3, 0.7]))
    return Errors(sides, symptom, share=dice.choice([0.03, 0.1, 0.3]))


def _outage(dice, world, sides, target):
    """Most are aimed at the `target` case, since that is where an outage can hide a break."""
    case_id, after_calls = dice.choice(
        [
            (None, 0),
            (None, dice.randrange(4 * len(world.cases))),
            (target.id, 0),
            (target.id, dice.randrange(1, 4)),
            (target.id, dice.randrange(4, 20)),
            (world.cases[-1].id, 0),
        ]
    )
    length = dice.choice(
        [
            {"calls": dice.choice([1, 2, 4, 8, 16, 40])},
            {"seconds": world.latency_s * dice.choice([0.5, 2, 5])},
            {"seconds": dice.choice([3, 10, 30, 100, math.inf])},
        ]
    )
    symptom = dice.choices([*APOLOGIES, "hang", dice.choice(ERRORS)], [2, 4, 1, 4])[0]
    return Outage(sides, symptom, case_id, after_calls, **length)


def _with_memory(dice, world):
    """Memory is left by a run with the same release on both sides."""
    memory = dice.choices(MEMORIES, [5, 2, 1, 2])[0]

    def earlier(assertion):
        share = assertion.baseline if memory == "warm" else 1
        if memory == "other failures" and assertion.check not in HARD_CHECKS:
            share = int(dice.random() > (0.6 if assertion.is_always_lost else 0.15))
        return replace(assertion, baseline=share, candidate=share)

    if memory == "none":
        return world
    cases = [replace(case, assertions=tuple(map(earlier, case.assertions))) for case in world.cases]
    return replace(world, memory=memory, earlier_cases=tuple(cases))


def no_better(world):
    """Copies of the world, each with one addition that speaks no better of the candidate."""
    dice = random.Random(world.seed)
    case = dice.choice(world.broken_cases or world.cases)
    in_their_turns = tuple(replace(item, turn=case.turn_of(item)) for item in case.assertions)
    longer = replace(case, turns=case.turns + 1, assertions=in_their_turns)
    failing = _with_assertion(dice, Case("added", ()), share=0)
    erring = dice.choice([case, dice.choice(world.cases)])
    errors = Errors(("candidate",), dice.choice(ERRORS), erring.id)
    return {
        "check": _with_case(world, _with_assertion(dice, case, share=0)),
        "turn": _with_case(world, _with_assertion(dice, longer, share=0, turn=case.turns)),
        "case": replace(world, cases=(*world.cases, failing)),
        "error": replace(world, errors=(*world.errors, errors)),
    }


# Finding out why


def shrink(world, still_holds):
    """A simpler world of which `still_holds` is true."""
    while simpler := next(filter(still_holds, _simpler(world)), None):
        world = simpler
    return world


def _simpler(world):
    def without(items, item):
        return tuple(other for other in items if other is not item)

    if world.earlier_cases:
        yield replace(world, memory="none", earlier_cases=None)
    for outage in world.outages:
        yield replace(world, outages=without(world.outages, outage))
    for errors in world.errors:
        yield replace(world, errors=without(world.errors, errors))
    for case in world.cases:
        if len(world.cases) > 1 and all(other.variant_of != case.id for other in world.cases):
            yield replace(world, cases=without(world.cases, case))
        if case.tags or case.risk != "normal" or case.variant_of:
            yield _with_case(world, Case(case.id, case.assertions, case.turns))
        for assertion in case.assertions if len(case.assertions) > 1 else ():
            yield _with_case(world, replace(case, assertions=without(case.assertions, assertion)))
    for name in (
        "repetitions",
        "is_deterministic",
        "from_provider",
        "concurrency",
        "latency_s",
        "live_share",
    ):
        if getattr(world, name) != getattr(World, name):
            yield replace(world, **{name: getattr(World, name)})
