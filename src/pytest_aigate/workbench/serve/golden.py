"""The project's cases for people without a terminal: all of them, the weak ones and the drafts."""

import threading
from functools import lru_cache
from pathlib import Path
from typing import Literal

from pytest_aigate.cases.case import Case
from pytest_aigate.cases.golden_set import shown_path
from pytest_aigate.run.loading import Project
from pytest_aigate.store.journal import open_journal
from pytest_aigate.store.runs import ending, journals
from pytest_aigate.util.errors import ConfigError
from pytest_aigate.util.text import counted, printable, quoted
from pytest_aigate.workbench.audit import Audit, Auditor, weakness
from pytest_aigate.workbench.drafts.approving import Approval
from pytest_aigate.workbench.drafts.moving import move_approved
from pytest_aigate.workbench.probing.checker import with_rules_alone
from pytest_aigate.workbench.serve.catalog import EVERY_CASE, Catalog
from pytest_aigate.workbench.serve.jobs import log
from pytest_aigate.workbench.serve.schemas import CasePage, DraftDecision, GoldenCase, Refusal

Which = Literal["all", "drafts", "weak"]
_CASES_ON_A_PAGE = 20


class GoldenCases:
    def __init__(self, catalog: Catalog) -> None:
        self._catalog, self._root = catalog, catalog.config.parent
        self._deciding, self._auditing = threading.Lock(), threading.Lock()
        # The page asks every few seconds, so these are kept until the project changes.
        self._reader = lru_cache(1)(lambda _changed_at: Approval(self._load()))
        self._audit = lru_cache(1)(self._damage)

    def _load(self) -> Project:
        return self._catalog.load(None, EVERY_CASE)

    def page(self, which: Which, containing: str, offset: int) -> CasePage:
        self._catalog.offers()
        reader = self._reader(self._catalog.changed_at)
        weak, remark = self._weak_cases() if which == "weak" else ({}, None)
        wanted = (c for c in reader.project.golden if containing.casefold() in c.id.casefold())
        found = [case for case in wanted if which != "drafts" or case.status == "draft"]
        found = [case for case in found if which != "weak" or case.id in weak]
        found.sort(key=lambda case: case.id != containing)

        def view(case: Case) -> GoldenCase:
            facts = () if self._hides(case) else reader.open(case).facts()
            mask = reader.project.privacy.mask
            return GoldenCase(
                id=printable(case.id),
                status=case.status,
                hash=case.hash,
                place=printable(f"{shown_path(case.path, self._root)}:{case.line}"),
                facts=[(label, printable(mask(text))) for label, text in facts if text],
                weakness=list(map(printable, weak.get(case.id, ()))),
            )

        items = map(view, found[offset : offset + _CASES_ON_A_PAGE])
        return CasePage(items=list(items), total=len(found), remark=remark)

    def _hides(self, case: Case) -> bool:
        """A case belongs to no one profile, so the strictest decides."""
        offers = self._catalog.offers().values()
        return any(each.project.privacy.hides(hidden_dataset=case.hidden) for each in offers)

    def _weak_cases(self) -> tuple[dict[str, list[str]], str]:
        for journal in reversed(journals(self._root)):
            if (end := ending(journal)) and end.verdict not in (None, "ERROR") and end.pass_rates:
                with self._auditing:
                    audit = self._audit(journal, self._catalog.changed_at)
                weak = {case.id: list(weakness(case)) for case in audit.weak_cases}
                left_out = sum(map(len, (audit.never_pass, *audit.not_audited.values())))
                return weak, (
                    "A weak case still passes when a good answer is damaged. With the answers of "
                    f"run {audit.run_id}, {counted(audit.audited, 'case')} could be tested, and "
                    f"{left_out:,} could not."
                )
        return {}, "Finding weak cases takes the answers of a run that reached a verdict."

    def _damage(self, journal: Path, _changed_at: object) -> Audit:
        """No judge is asked, so looking at the page costs nothing."""
        project = self._load()
        shown_under = self._catalog.project_to_show(open_journal(journal)[0])
        project.privacy.hides_text |= shown_under.privacy.hides_text
        project.prepare(list(map(with_rules_alone, project.cases)))
        with project.open_run() as calls:
            auditor = Auditor(project, calls, judged=False, show_text=False)
            auditor.read(journal)
            auditor.damage(step=lambda: None)
        return auditor.audit

    def decide(self, request: DraftDecision) -> None:
        with self._deciding:
            session = Approval(project := self._load())
            case = next((each for each in session.drafts if each.id == request.case), None)
            if case is None or case.hash != request.hash:
                raise Refusal(409, "this draft has been decided or edited meanwhile; read it again")
            if self._hides(case):
                raise Refusal(409, "the text of this draft is hidden; use `aigate approve`")
            try:
                _decide(session, case, request)
                _, problems = move_approved(project)
            except ConfigError as error:
                raise Refusal(422, str(error)) from None
        for line in (f"draft {printable(case.id)}: {request.outcome}", *problems):
            log.info("%s", line)


def _decide(session: Approval, case: Case, request: DraftDecision) -> None:
    """A request can add only words to look for, since other checks read files or run code."""
    draft, lock = session.open(case), session.project.lock_file
    if request.outcome == "reject":
        return session.reject(draft)
    if lock.exists():  # every later run would end in ERROR
        fix = "use `aigate approve` and then `aigate lock`"
        raise Refusal(409, f"{lock.name} freezes the cases; {fix}")
    if request.contains:
        if "contains" in draft.checks:
            raise Refusal(422, "this draft says already what the answer must contain")
        session.add_check(draft, f"contains: {quoted(request.contains)}")
    return session.approve(draft)
