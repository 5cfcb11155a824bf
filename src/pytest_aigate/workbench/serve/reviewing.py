"""`aigate review` for people without a terminal: what is open in a run, and their decisions."""

from typing import Any

from pytest_aigate.gate.spot_check import SPOT_CHECK
from pytest_aigate.privacy.filter import Privacy
from pytest_aigate.records.report import RuleResult
from pytest_aigate.reports import folder
from pytest_aigate.reports.case_phrases import check_label
from pytest_aigate.reports.phrases import private_link, rule_message
from pytest_aigate.run.loading import Project
from pytest_aigate.store.journal import journal_path, read_journal
from pytest_aigate.tools.review import facts
from pytest_aigate.tools.review.session import Item, Review, UndecidedAnswer, choices
from pytest_aigate.tools.review.stored_run import StoredRun
from pytest_aigate.util.text import counted, digest, printable
from pytest_aigate.workbench.serve import schemas
from pytest_aigate.workbench.serve.catalog import Catalog
from pytest_aigate.workbench.serve.jobs import log, mark_current, report_folder, writing_reports
from pytest_aigate.workbench.serve.results import Results
from pytest_aigate.workbench.serve.schemas import Refusal

ANSWERS_ON_A_PAGE = 20
_MOST_CASES_NAMED = 20


class Reviews:
    def __init__(self, catalog: Catalog, results: Results) -> None:
        self._catalog, self._results, self._root = catalog, results, catalog.config.parent

    def show(self, run_id: str, offset: int) -> schemas.RunReview:
        review, project = self._open(run_id)
        return _view(review, project.privacy, offset)

    def decide(self, run_id: str, request: schemas.DecisionRequest) -> schemas.RunReview:
        """Keeps all of the decisions or none, and gives the run its new verdict."""
        with writing_reports:
            review, project = self._open(run_id)
            _rule_on_items(review, request)
            try:
                saved, finished = review.save()
            except OSError as error:
                raise Refusal(503, f"the decisions cannot be stored: {error.strerror}") from None
            if finished:
                mark_current(project, run_id)
                outcome = f"{counted(len(saved), 'decision')}, and now {finished.report.verdict}"
                for line in (outcome, *finished.complaints):
                    log.info("run %s: %s", run_id, line)
        return _view(review, project.privacy, 0)

    def _open(self, run_id: str) -> tuple[Review, Project]:
        if not self._results.run(run_id).reviewable:
            raise Refusal(409, "this run has nothing that can be reviewed here", run_id)
        self._catalog.offers()  # a decision is never made under the last gate.toml that worked
        journal = journal_path(self._root, run_id)
        start, entries = read_journal(journal)
        project = self._catalog.project_to_show(start)
        reports = report_folder(self._root, run_id)
        return Review(StoredRun(journal, start, entries, project, reports)), project


def _answers(review: Review) -> list[facts.Answer]:
    """Those that are open, and then those that have been decided."""
    answers: list[facts.Answer] = [*review.answers, *review.sampled]
    return [*filter(review.is_open, answers), *filter(review.decision_on, answers)]


def _rules(review: Review) -> list[RuleResult]:
    """A spot check is settled by reading its answers, and is never waved through from here."""
    return [each for each in review.violations if each.rule != SPOT_CHECK]


def _key(review: Review, item: Item) -> str:
    """Names the item as it stands, so that nobody overrules a decision that they have not seen."""
    made = review.decision_on(item)
    return digest([item.subject, made and (made.outcome, made.at.timestamp())])


def _rule_on_items(review: Review, request: schemas.DecisionRequest) -> None:
    answers = {_key(review, each): each for each in _answers(review)}
    rules = {_key(review, each): each for each in _rules(review)}
    for key, outcome in request.decisions.items():
        if (item := answers.get(key) or rules.get(key)) is None:
            raise Refusal(409, "an item has been decided or has changed meanwhile; read it again")
        if outcome not in choices(item):
            raise Refusal(422, f"decisions: {item.label} is no comparison; accept or reject it")
    for key in filter(answers.__contains__, request.decisions):
        review.rule_on(answers[key], request.decisions[key], request.by, request.reason)
    # A decision on a rule holds for its figures, which the decisions on answers may have changed.
    standing = {each.subject for each in _rules(review)}
    for key in filter(rules.__contains__, request.decisions):
        if rules[key].subject in standing:
            review.rule_on(rules[key], request.decisions[key], request.by, request.reason)
        elif request.decisions[key] == "reject":
            problem = f"these decisions on answers change {rules[key].label}, which you reject"
            raise Refusal(422, f"{problem}; record the answers first")


def _view(review: Review, privacy: Privacy, offset: int) -> schemas.RunReview:
    answers, rules = _answers(review), _rules(review)
    report = folder.shareable(review.report, privacy)

    def shared(item: Item) -> dict[str, Any]:
        made = review.decision_on(item)
        decision = made and vars(privacy.masked(made))
        return {"key": _key(review, item), "choices": choices(item), "decision": decision}

    def answer_item(item: facts.Answer) -> schemas.AnswerItem:
        undecided = item if isinstance(item, UndecidedAnswer) else None
        hidden = facts.is_hidden(item, privacy)
        texts = {} if hidden else facts.texts(item, privacy, both_answers=True)
        return schemas.AnswerItem(
            **shared(item),
            kind="undecided" if undecided else "sampled",
            case=printable(item.result.id),
            side=undecided.question.side if undecided else "candidate",
            check=check_label(undecided.question.check) if undecided else None,
            hidden=hidden,
            texts={label: printable(text.replace("\r\n", "\n")) for label, text in texts.items()},
            link=private_link(report, item.result.id),
        )

    def rule_item(item: RuleResult) -> schemas.RuleItem:
        return schemas.RuleItem(
            **shared(item),
            rule=item.rule,
            slice=item.slice,
            message=printable(privacy.mask(rule_message(item))),
            cases=item.cases[:_MOST_CASES_NAMED],
            case_count=len(item.cases),
        )

    return schemas.RunReview(
        keys=[_key(review, each) for items in (answers, rules) for each in items],
        decided_elsewhere=len(review.unsaved),
        answers=list(map(answer_item, answers[offset : offset + ANSWERS_ON_A_PAGE])),
        answer_count=len(answers),
        open_answers=sum(map(review.is_open, answers)),
        rules=list(map(rule_item, rules)),
    )
