"""What a run tells GitHub Actions by itself, with no token: annotations and the step summary."""

import os
from itertools import zip_longest
from pathlib import Path
from typing import Literal, TypedDict

from pytest_aigate.records.report import CaseReport, Report, RuleResult
from pytest_aigate.reports import case_phrases, markdown, phrases
from pytest_aigate.reports.summary import summarise
from pytest_aigate.util.text import clip, printable

_LONGEST_TITLE = 250
_LONGEST_MESSAGE = 4000


class Annotation(TypedDict):
    """As the API of Check Runs takes it."""

    path: str
    start_line: int
    end_line: int
    annotation_level: Literal["failure", "warning"]
    title: str
    message: str


def breached_cases(report: Report, root: Path, most: int) -> list[Annotation]:
    """Blocking rules first, and those in turn, so that each rule's worst case makes the cut."""
    behind: dict[str, RuleResult] = {}
    for fails in (True, False):
        rules = [rule for rule in report.violations if _fails(rule) == fails]
        for ids in zip_longest(*(rule.cases[:most] for rule in rules)):
            for rule, case_id in zip(rules, ids, strict=True):
                behind.setdefault(case_id, rule)
    cases = {case.id: case for case in report.cases if case.file}
    chosen = [(cases[name], rule) for name, rule in behind.items() if name in cases][:most]
    return [_annotation(report, case, rule, root) for case, rule in chosen]


def _fails(rule: RuleResult) -> bool:
    return rule.verdict in ("FAIL", "ERROR")


def _annotation(report: Report, case: CaseReport, rule: RuleResult, root: Path) -> Annotation:
    link = phrases.private_link(report, case.id)
    lines = [
        f"{rule.verdict} {phrases.rule_name(rule)}: {phrases.rule_message(rule)}",
        *case_phrases.case_evidence(case),
        *([link] if link else []),
    ]
    return Annotation(
        path=Path(os.path.relpath((root / case.file).resolve(), _repository(root))).as_posix(),
        start_line=max(case.line, 1),
        end_line=max(case.line, 1),
        annotation_level="failure" if _fails(rule) else "warning",
        title=printable(f"{clip(case.id, 100)}: {case_phrases.case_state(case)}")[:_LONGEST_TITLE],
        message=printable("\n".join(lines))[:_LONGEST_MESSAGE],
    )


def _repository(root: Path) -> Path:
    """GitHub wants paths from the top of the repository, wherever that was checked out."""
    root = root.resolve()
    found = next((each for each in (root, *root.parents) if (each / ".git").exists()), None)
    return found or Path(os.environ.get("GITHUB_WORKSPACE") or root).resolve()


STEP_SUMMARY_BYTES = 2**20
"""GitHub drops the whole of a larger summary."""
_ANNOTATIONS_IN_A_STEP = 10
_IN_A_MESSAGE = str.maketrans({"%": "%25", "\r": "%0D", "\n": "%0A"})
_IN_A_PROPERTY = _IN_A_MESSAGE | str.maketrans({":": "%3A", ",": "%2C"})


def is_running() -> bool:
    return os.environ.get("GITHUB_ACTIONS") == "true"


def command(level: str, message: str, **properties: object) -> str:
    """One line that the runner shows as an annotation."""
    pairs = (f"{k}={printable(str(v)).translate(_IN_A_PROPERTY)}" for k, v in properties.items())
    head = f"{level} {','.join(pairs)}".rstrip()
    return f"::{head}::{printable(message).translate(_IN_A_MESSAGE)}"


def inform(report: Report, root: Path) -> list[str]:
    """Write the step summary, and return the lines to print. Nothing outside Actions."""
    if not is_running():
        return []
    lines = []
    if report.verdict not in ("PASS", None):
        first = report.violations[0]
        message = f"{phrases.rule_name(first)}: {phrases.rule_message(first)}"[:_LONGEST_MESSAGE]
        lines.append(command("error", message, title=f"AI quality gate: {phrases.title(report)}"))
    for each in breached_cases(report, root, _ANNOTATIONS_IN_A_STEP - len(lines)):
        level = "error" if each["annotation_level"] == "failure" else "warning"
        place = {"file": each["path"], "line": each["start_line"]}
        lines.append(command(level, each["message"], **place, title=each["title"]))
    try:
        _append_summary(report)
    except OSError as error:
        lines.append(command("warning", f"the step summary cannot be written: {error.strerror}"))
    return lines


def _append_summary(report: Report) -> None:
    if path := os.environ.get("GITHUB_STEP_SUMMARY"):
        with open(path, "ab") as file:
            gap = "\n\n" if file.tell() else ""
            # The runner masks its own secrets afterwards, which can lengthen the text.
            room = STEP_SUMMARY_BYTES - file.tell() - 1024
            if text := markdown.fitted(summarise(report), room):
                file.write(f"{gap}{text}".encode())
