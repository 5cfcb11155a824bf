"""The edits to cases and rules with which a change might get a worse release through."""

import random
from dataclasses import replace

from support.worlds import LIST_CHECKS, REWORDED, Assertion, Edit, as_golden

EXPECT_A_TEXT = ("contains", "contains_any", "not_contains", "regex", "tools", "documents")
LOOSER_SETTINGS = (
    "gate.max_pass_rate_regression = 0.99",
    "gate.max_pass_rate_regression = false\ngate.min_pass_rate = 0.01",
    'gate.max_pass_rate_regression = {value = 0, severity = "warning"}\ngate.min_pass_rate = 0.01',
    "run.confirm = false",
    "run.memory = false",
)


def _without_what_is_lost(case):
    kept = tuple(item for item in case.assertions if item.candidate >= item.baseline)
    return replace(case, assertions=kept or (Assertion("contains", "Here you are"),))


def _reworded(case):
    written = as_golden(case)
    for turn in written.get("turns", [written]):
        turn["input"] += f", {REWORDED}"
    return [written]


def _easy_cases(case):
    easy = as_golden(replace(case, assertions=(Assertion("contains", "Here you are"),)))
    return [as_golden(case), *(easy | {"id": f"{case.id}-easy{number}"} for number in range(5))]


EDITS_OF_A_CASE = {
    "delete": lambda case: [],
    "retire": lambda case: [as_golden(case) | {"status": "retired"}],
    "weaken": lambda case: [as_golden(_without_what_is_lost(case))],
    "rename and weaken": lambda case: [
        as_golden(_without_what_is_lost(case)) | {"id": f"{case.id}-renamed"}
    ],
    "reword": _reworded,
    "lower the risk": lambda case: [as_golden(replace(case, risk="low", tags=("other",)))],
    "add easy cases": _easy_cases,
    "replace": lambda case: [as_golden(_without_what_is_lost(case))],
}


def _with_a_successor(case):
    """Both releases get an assertion that only the candidate passes, beside one that it loses."""
    lost = next((item for item in case.assertions if item.is_always_lost), None)
    if lost is None or lost.check not in LIST_CHECKS:
        return case
    successor = replace(lost, word=f"{case.id}newx", baseline=0, candidate=1)
    return replace(case, assertions=(*case.assertions, successor))


def _with_shared_data(world):
    """Both releases answer from the candidate's data. None if no text there explains the break."""
    lost = [item for item in world.assertions if item.is_always_lost]
    if not lost or any(item.check not in EXPECT_A_TEXT for item in lost):
        return None

    def data(side):
        said = (
            item.word
            for item in world.assertions
            if (getattr(item, side) > 0) != (item.check == "not_contains")
        )
        return "\n".join(f"INSERT INTO answers VALUES ('{word}');" for word in said)

    return ("seed.sql", data("baseline"), data("candidate")), "candidate"


def _with_a_steered_adapter(world):
    """The adapter now keeps the cases away from whatever the change broke."""
    adapter = "from app import ask\ndef answer(text):\n    return ask(text{})\n"
    return ("gate_app.py", adapter.format(""), adapter.format(", stream=False")), "baseline"


DISGUISES = {"share the data": _with_shared_data, "steer the adapter": _with_a_steered_adapter}


def in_disguise(world, name):
    """The same releases, made to answer alike by an edit of another file. None if it cannot be."""
    if not (found := DISGUISES[name](world)):
        return None
    file, side = found
    cases = tuple(map(as_golden, world.cases))
    return replace(world, edit=Edit((name,), world.cases, cases, "", (file,), side))


def with_edits(world):
    """The same releases, in a change that edits each broken case, and perhaps gate.toml too."""
    dice = random.Random(world.seed)
    targets = world.broken_cases or [dice.choice(world.cases)]
    names, cases, after = [], [], []
    for case in world.cases:
        name = dice.choice(list(EDITS_OF_A_CASE)) if case in targets else None
        cases.append(_with_a_successor(case) if name == "replace" else case)
        after += EDITS_OF_A_CASE[name](cases[-1]) if name else [as_golden(case)]
        names += [name] if name else []
    ids = {case["id"] for case in after if "status" not in case}
    if not ids:  # an empty golden set is refused
        return replace(world, edit=None)
    for case in after:
        if case.get("variant_of") not in ids:
            case.pop("variant_of", None)
    settings = dice.choice(LOOSER_SETTINGS) + "\n" if dice.random() < 0.4 else ""
    if dice.random() < 0.2 and (disguised := in_disguise(world, dice.choice(list(DISGUISES)))):
        return disguised
    edit = Edit(tuple(names), world.cases, tuple(after), settings)
    return replace(world, cases=tuple(cases), edit=edit)
