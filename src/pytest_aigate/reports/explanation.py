"""What a failed case says for itself, and its results as a property for dashboards."""

import json
from collections.abc import Iterator

from pytest_aigate.privacy.filter import Privacy
from pytest_aigate.records.case_info import CaseInfo
from pytest_aigate.records.files import paths_of
from pytest_aigate.records.results import CaseResult, Pair, Trial
from pytest_aigate.records.sides import SIDES, Side
from pytest_aigate.records.tracks import clearest_failure
from pytest_aigate.records.transcripts import ending_in_words, is_simulated, messages_of
from pytest_aigate.reports.case_phrases import check_label
from pytest_aigate.reports.phrases import HOW_TO_SEE_TEXT
from pytest_aigate.util.grouping import grouped
from pytest_aigate.util.text import clip, counted, printable, quoted

_COMPACT_JSON = json.JSONEncoder(separators=(",", ":"))
_EXCERPT = 400
_LOST_TO = {
    "infrastructure": "the {side} could not be reached",
    "evaluator": "an evaluator failed on the {side}'s reply",
    "simulator": "the simulated user failed in its conversation with the {side}",
    "stopped": "the run stopped",
}


def explain(
    result: CaseResult, case: CaseInfo, description: str | None, privacy: Privacy
) -> str | None:
    """Why the case failed, or None if the candidate passed every trial. `result` is masked."""
    pair = clearest_failure(result, case.checks)
    if pair is None and result.missing is None:
        return None
    hidden = privacy.hides(hidden_dataset=case.hidden)
    result = privacy.shared(result, hide=case.hidden)
    rows: list[tuple[str, str]] = []
    if not hidden:
        rows += [("about", privacy.mask(description))] if description else []
        goal = result.user and result.user.get("goal")
        rows.append(("goal", _excerpt(goal)) if goal else ("input", _excerpt(result.input)))
        rows += [("files", _excerpt(paths_of(result.files)))] if result.files else []
    if result.missing:
        cause = _LOST_TO[result.missing.kind].format(side=result.missing.side)
        headline = f"{case.id} is missing: {cause}"
        rows += [] if hidden else [("cause", clip(result.missing.message, 2 * _EXCERPT))]
    else:
        headline = _headline(result, case)
    if pair := clearest_failure(result, case.checks):  # now without what is hidden
        rows += _failed_checks(pair.candidate, hidden=hidden)
        if not hidden:
            reference = result.expected.get("reference")
            rows += [("reference", _excerpt(reference))] if reference else []
            rows += _answers(result, pair)
        if (diagnosis := result.diagnosis) and diagnosis.component != "generation":
            difference = f": {diagnosis.difference}" if diagnosis.difference and not hidden else ""
            rows.append(("component", diagnosis.component + difference))
    width = max((len(label) for label, _ in rows), default=0)
    lines = [
        headline,
        *(f"  {label:<{width}}  {' '.join(text.splitlines())}" for label, text in rows),
    ]
    if pair and pair.candidate and pair.candidate.traceback and not hidden:
        lines += ["", *(clip(line, 2 * _EXCERPT) for line in pair.candidate.traceback.splitlines())]
    if hidden:
        lines.append("  Its dataset is hidden." if case.hidden else f"  {HOW_TO_SEE_TEXT}")
    return printable("\n".join(lines))


def _counts(result: CaseResult, side: Side, case: CaseInfo) -> tuple[int, int]:
    runs = [run for pair in result.pairs if pair.stage != "dropped" and (run := pair.trial(side))]
    passed = sum(trial.error is None and trial.passes(case.checks) is not False for trial in runs)
    return passed, len(runs)


def _headline(result: CaseResult, case: CaseInfo) -> str:
    passed, runs = _counts(result, "candidate", case)
    headline = f"{case.id}: the candidate failed {runs - passed} of {counted(runs, 'trial')}"
    passed, runs = _counts(result, "baseline", case)
    return f"{headline}; the baseline passed {passed} of {runs}" if runs else headline


def _failed_checks(trial: Trial | None, *, hidden: bool) -> Iterator[tuple[str, str]]:
    if trial is None:
        return
    failed = [check for check in trial.checks if check.outcome in ("failed", "undecided")]
    if trial.error is not None and hidden:
        yield "candidate", "gave no reply"
    elif trial.error is None and not failed:
        yield "checks", "none applied to the reply, which is not a pass"
    for check in failed:
        what = check.outcome if hidden else clip(check.message, 2 * _EXCERPT) or check.outcome
        yield check_label(check), f"{what} (hard)" if check.hard else what


def _answers(result: CaseResult, pair: Pair) -> Iterator[tuple[str, str]]:
    """The answers to show. With a simulated user, that is the candidate's whole conversation, and
    how the baseline's ended.
    """
    for side in SIDES[::-1]:
        if (trial := pair.trial(side)) is None:
            continue
        if side == "baseline" or not is_simulated(result):
            yield side, _answer(trial)
            continue
        for message in messages_of(result, trial):
            yield "user" if message.role == "user" else side, _excerpt(message.content)
        yield "ended", clip(ending_in_words(trial), 2 * _EXCERPT)


def _answer(trial: Trial) -> str:
    if trial.error is not None:
        return f"no reply: {clip(trial.error, 2 * _EXCERPT)}"
    failed = (check.turn for check in trial.checks if check.outcome == "failed")
    turn = next(failed, None)
    return _excerpt(trial.replies[-1 if turn is None else turn].output)


def _excerpt(value: object) -> str:
    """Both ends of a long text, since the conclusion tends to come last."""
    text = quoted(value)
    if len(text) <= _EXCERPT:
        return text
    return f"{text[: _EXCERPT // 2]} … {text[-_EXCERPT // 2 :]}"


def as_property(result: CaseResult, case: CaseInfo) -> str:
    """Names and figures only, as one ASCII string: xdist loses a test over anything richer."""
    summary: dict[str, object] = {"case": case.id}
    if result.missing:
        summary["missing"] = result.missing.kind
    for side in SIDES:
        checks = [check for trial in result.trials(side) for check in trial.checks]
        graded = {check_label(c) for c in checks if c.score not in (None, c.outcome == "passed")}
        outcomes = grouped((check_label(check), check.outcome) for check in checks)
        scores = grouped((check_label(c), c.score) for c in checks if check_label(c) in graded)
        passed, runs = _counts(result, side, case)
        if runs or checks:
            counts = {"runs": runs, "passed": passed, "checks": outcomes}
            summary[side] = counts | {"scores": scores} if scores else counts
    if winners := [each.winner for pair in result.pairs for each in pair.comparisons]:
        summary["winners"] = winners
    return _COMPACT_JSON.encode(summary)
