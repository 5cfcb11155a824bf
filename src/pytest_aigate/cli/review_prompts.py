"""Shows a person each open item of a review, and asks what they decide."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

import click

from pytest_aigate.cli.frame import echo_facts
from pytest_aigate.gate.spot_check import SPOT_CHECK
from pytest_aigate.privacy.filter import Privacy
from pytest_aigate.records.journal_entries import Decision
from pytest_aigate.records.report import RuleResult
from pytest_aigate.reports.case_phrases import check_label
from pytest_aigate.reports.phrases import rule_message, title
from pytest_aigate.store.decisions_file import decisions_path
from pytest_aigate.tools.review.facts import is_hidden, texts
from pytest_aigate.tools.review.session import Item, Review, SampledAnswer, choices
from pytest_aigate.util.text import listed, printable

_OF_THE_REPORT = {"run_id", "verdict", "reason", "decisions"}


@dataclass(frozen=True)
class Display:
    privacy: Privacy
    show_text: bool
    """The person asked to see the text, even where the settings hide it."""

    def facts(self, item: Item) -> dict[str, str]:
        """What a person needs in order to decide, by label."""
        if isinstance(item, RuleResult):
            found = {"problem": rule_message(item), "cases": listed(item.cases, 20)}
            return {label: text for label, text in found.items() if text}
        found = {"text": "hidden; add --show-text to see it here"}
        if self.show_text or not is_hidden(item, self.privacy):
            found = texts(item, self.privacy)
        if isinstance(item, SampledAnswer):
            return found
        return {"check": check_label(item.question.check)} | found

    def show(self, item: Item) -> None:
        click.secho(f"\n{printable(item.label)}", bold=True)
        echo_facts(self.facts(item).items(), label_width=10)

    def closing(self, review: Review, saved: Sequence[Decision], *, in_full: bool) -> None:
        items, report = review.open_items(), review.report
        for item in items if in_full else ():
            self.show(item)
        names = list(dict.fromkeys(item.label for item in items))
        lines = [f"Open to review: {listed(names, 20) or 'nothing'}."]
        if any(each.case for each in saved):
            path = decisions_path(review.config)
            lines.append(f"Commit {path.name}, so that the decisions on cases hold in later runs.")
        elif not saved:
            lines.append(f"Run {report.run_id}: {title(report)}.")
        if (stored := review.stored_verdict) != report.verdict:
            lines.append(f"That is by today's rules. The stored run keeps its verdict, {stored}.")
        click.echo(printable("\n".join(["", *lines])))

    def as_json(self, review: Review) -> dict[str, object]:
        report = review.report.model_dump(mode="json", include=_OF_THE_REPORT)
        items = review.open_items()
        rows = [
            {"name": each.label, "choices": choices(each), **self.facts(each)} for each in items
        ]
        return report | {"stored_verdict": review.stored_verdict, "open": rows}


def _meaning(item: Item) -> str:
    if isinstance(item, RuleResult):
        return "[a]ccept for this run, [r]eject the release"
    if isinstance(item, SampledAnswer):
        return "[a]ccept the answer, [r]eject it and the release"
    if item.question.side:
        return "[a]ccept the answer, [r]eject it"
    return "The candidate's answer: [a]ccept as equal, [r]eject as worse, [p]refer it"


def walk(review: Review, display: Display, by: str) -> None:
    """Ask about each item. Quitting, Ctrl-C and the end of input all keep what was decided."""
    reason = None
    with suppress(click.Abort):
        for item in _in_turn(review):
            display.show(item)
            outcomes = {each[0]: each for each in choices(item)}
            allowed = click.Choice([*outcomes, "s", "q"], case_sensitive=False)
            key = click.prompt(
                f"{_meaning(item)}, [s]kip, [q]uit", type=allowed, show_choices=False
            )
            if key == "q":
                return
            if key != "s":
                reason = click.prompt("Why", default=reason, value_proc=_some_words)
                review.rule_on(item, outcomes[key], by, reason)
                review.keep_case_decisions()


def _in_turn(review: Review) -> Iterator[Item]:
    """The violations are worked out last, since decisions on cases may settle them."""
    yield from filter(review.is_open, review.answers)
    yield from filter(review.is_open, review.sampled)
    # The spot check is not offered, or skipping its answers would lead to accepting them unread.
    violations = (each for each in review.violations if each.rule != SPOT_CHECK)
    yield from filter(review.is_open, violations)


def _some_words(text: str) -> str:
    if not text.strip():
        raise click.BadParameter("give a reason")
    return text.strip()
