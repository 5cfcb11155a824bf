"""A change does not judge itself: the base's cases and rules judge the same replies.

What only they block needs review, since the edit that lets it through may be right or wrong.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from copy import copy
from functools import partial

from pytest_aigate.gate.acceptances import what_broke
from pytest_aigate.gate.case_evidence import CaseEvidence
from pytest_aigate.gate.excuses import Excuses
from pytest_aigate.gate.policy import in_slices
from pytest_aigate.gate.rules import Rulebook
from pytest_aigate.records.case_info import ALL
from pytest_aigate.records.changes import BASE, EDITED_CASE, Base
from pytest_aigate.records.report import RuleResult
from pytest_aigate.util.text import counted, listed

Apply = Callable[[Rulebook], list[RuleResult]]

_COULD_HIDE_A_BREAK = "one could hide a break in the other"
_ABOUT_BOTH_RELEASES = (
    *("max_baseline_error_rate", "min_cases", "no_cases", "no_rule"),
    *("collapse", "evaluator", "silent_users"),
)
"""These would block the baseline too, so an edit that lifts them hides nothing of the candidate."""


def judged_by_the_base(
    book: Rulebook, today: Sequence[RuleResult], apply: Apply
) -> Iterator[RuleResult]:
    """`today` is what `apply` gave for today's cases and rules."""
    base = book.ledger.start.base
    if base is None:
        return
    if base.unusable:
        message = f"the cases and rules of {base.name} cannot judge this change: {base.unusable}"
        yield RuleResult(rule=BASE, verdict="NEEDS_REVIEW", message=message, covers=[base.commit])
        return
    if base.edited_settings:
        how = "chooses or grades its replies"
        yield _edited_too(how, base.edited_settings, _COULD_HIDE_A_BREAK)
    if base.edited_call:
        yield from _edited_call(base, book, apply)
    old_forms = book.ledger.old_forms()
    if broken := [form for form in old_forms if hidden_breaks(form)]:
        yield _edited_cases(broken, book)
    unbroken = [form for form in old_forms if not (what_broke(form) or form.replaced)]
    if base.policy and base.is_edited:
        cases = [*_unedited(base, book), *unbroken]
        yield from _by_its_rules(_rulebook_of(base, book, cases), base, today, apply)


def _edited_too(how: str, edits: Mapping[str, str], finding: str) -> RuleResult:
    return RuleResult(
        rule=BASE,
        verdict="NEEDS_REVIEW",
        message=f"this change edits the application, and also how the gate {how}: "
        f"{listed(list(edits))}; {finding}",
        covers=[f"{name}: {value}" for name, value in edits.items()],
    )


def _edited_call(base: Base, book: Rulebook, apply: Apply) -> Iterator[RuleResult]:
    """The edit hides nothing if the application does as well when it is called as before."""
    review = partial(_edited_too, "calls it", base.edited_call)
    forms = list(book.ledger.called_as_before.values())
    needed = [*(case.info for case in _unedited(base, book)), *base.old_forms]
    if not all(info.id in book.ledger.called_as_before for info in needed):
        yield review(f"it could not be called as before, so {_COULD_HIDE_A_BREAK}")
        return
    book = _rulebook_of(base, book, forms)
    results = apply(book)
    results += Excuses(book, results).violations()
    worse = (each for each in results if each.blocks and not _would_block_the_baseline(each, book))
    if result := next(worse, None):
        broken = [f"{name} in '{form.info.id}'" for form in forms for name in what_broke(form)]
        how = f"breaks {listed(broken, 3)}" if broken else f"breaches {result.label}"
        yield review(f"called as before, the application {how}")


def hidden_breaks(form: CaseEvidence) -> list[str]:
    """What broke in an old form, and was neither replaced nor accepted."""
    accepted = form.acceptance.covers or () if form.acceptance else ()
    return [name for name in what_broke(form) if name not in (*form.replaced, *accepted)]


def _edited_cases(broken: Sequence[CaseEvidence], book: Rulebook) -> RuleResult:
    def in_words(form: CaseEvidence) -> str:
        edit = "edits" if form.info.id in book.ledger.cases else "takes out"
        return f"it {edit} '{form.info.id}', and breaks its {listed(hidden_breaks(form), 3)}"

    more = f"; and {len(broken) - 3:,} more" if broken[3:] else ""
    return RuleResult(
        rule=EDITED_CASE,
        verdict="NEEDS_REVIEW",
        actual=len(broken),
        threshold=0,
        message=f"this change breaks {counted(len(broken), 'case')} that it also edits or takes "
        f"out: {'; '.join(map(in_words, broken[:3]))}{more}",
        cases=[form.info.id for form in broken],
        covers=[f"{form.info.id}: {name}" for form in broken for name in hidden_breaks(form)],
    )


def _unedited(base: Base, book: Rulebook) -> list[CaseEvidence]:
    is_new = base.new_cases
    return [case for case in book.slices[ALL] if case.info.id not in is_new]


def _rulebook_of(base: Base, book: Rulebook, cases: list[CaseEvidence]) -> Rulebook:
    ledger = copy(book.ledger)
    ledger.start = ledger.start.model_copy(update={"policy": base.policy, "base": None})
    return Rulebook(ledger, in_slices(cases, lambda case: case.info.tags))


def _by_its_rules(
    book: Rulebook, base: Base, today: Sequence[RuleResult], apply: Apply
) -> Iterator[RuleResult]:
    edits = [
        *base.edited_rules,
        *([f"{counted(len(base.old_forms), 'case')} edited or taken out"] * bool(base.old_forms)),
        *([f"{counted(len(base.added), 'case')} added"] * bool(base.added)),
    ]
    for result in apply(book) if book.slices[ALL] else ():
        is_known = any(
            other.blocks and other.label == result.label and {*result.covers} <= {*other.covers}
            for other in today
        )
        if result.blocks and not is_known and not _would_block_the_baseline(result, book):
            update = {
                "verdict": "NEEDS_REVIEW",
                "reason": None,
                "message": f"by the cases and rules of {base.name}, {result.message}. This change "
                f"edits them: {listed(edits)}",
                "covers": [BASE, *result.covers],
            }
            yield result.model_copy(update=update)


def _would_block_the_baseline(result: RuleResult, book: Rulebook) -> bool:
    is_a_poor_baseline = result.rule == "min_pass_rate" and result.default
    if result.rule in _ABOUT_BOTH_RELEASES or result.reason == "NOTHING_PASSED":
        return True
    if not book.ledger.has_baseline:
        return False
    rules = (rule for rule in book.rules if (rule.key, rule.slice) == (result.rule, result.slice))
    return is_a_poor_baseline or any(map(book.blocks_the_baseline, rules))
