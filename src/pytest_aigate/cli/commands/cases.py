"""The commands that bring in and tend cases: `import`, `feedback`, `audit` and `approve`."""

from collections.abc import Sequence
from typing import Annotated, Literal

import click

from pytest_aigate.cli import frame
from pytest_aigate.cli.frame import Invocation, Result
from pytest_aigate.cli.log_options import Encoding, Log, log_reader
from pytest_aigate.cli.parameters import ExistingFile, File, Positive
from pytest_aigate.util.errors import ConfigError
from pytest_aigate.util.text import counted

_RECORDING = "recordings/production.jsonl"
_Source = Literal[
    "promptfoo", "deepeval", "ragas", "openai-evals", "langsmith", "langfuse", "adk", "table"
]
_Check = Literal[
    "exact", "starts_with", "contains", "number", "overlap", "similar", "answer_correctness", "none"
]


def _field_and_heading(text: str) -> tuple[str, str]:
    name, sign, heading = text.partition("=")
    if not sign:
        raise click.BadParameter(f"write '{text}' as FIELD=HEADING, such as input=Question")
    return name, heading


_Column = Annotated[tuple[str, str], _field_and_heading]


@frame.command()
def import_command(
    invocation: Invocation,
    file: ExistingFile,
    *,
    out: File | None = None,
    from_: _Source | None = None,
    column: Sequence[_Column] = (),
    check: _Check | None = None,
    sheet: str | None = None,
    replace: bool = False,
    encoding: Encoding | None = None,
) -> Result:
    """Turn another tool's tests, or a spreadsheet, into golden cases.

    Reads promptfoo, DeepEval, Ragas, OpenAI Evals, LangSmith, Langfuse and Google ADK files, public
    benchmarks, and your own CSV or xlsx. Whatever cannot be converted is listed, with its place in
    the file. Code in FILE is never run.

    \b
      aigate import promptfooconfig.yaml --out golden/support.yaml
      aigate import faq.xlsx --column input=Frage --column expected=Antwort

    Options:
      --out                   The case file to write. Default: named after FILE, in the golden
                              folder.
      --from TOOL             One of promptfoo, deepeval, ragas, openai-evals, langsmith, langfuse,
                              adk, table. Default: told from the content.
      --column FIELD=HEADING  Which column, or dotted path, holds input, expected, output, id, tags
                              or a check. Give it again for another field.
      --check NAME            How a reply is compared with the expected answer: exact, starts_with,
                              contains, number, overlap, similar, answer_correctness or none.
      --sheet NAME            The sheet of a workbook to read.
      --replace               Overwrite files that already exist.
    """
    from pytest_aigate.workbench.importers.importing import import_file
    from pytest_aigate.workbench.importers.sources import ImportOptions
    from pytest_aigate.workbench.reading.decoding import Decoder

    project = invocation.load_project()
    options = ImportOptions(from_, column, check, sheet, Decoder(encoding))
    imported = import_file(file, out, options, project, replace=replace)
    return Result(imported, imported.lines())


@frame.command()
def add_command(
    invocation: Invocation,
    files: Sequence[Log],
    *,
    recording: File | None = None,
    tag: Sequence[str] = (),
    sample: Positive | None = None,
    seed: int = 0,
    field: Sequence[str] = (),
    skip_invalid: bool = False,
    encoding: Encoding | None = None,
) -> Result:
    """Write draft cases from logged events or exported traces, with personal data masked.

    \b
    An event is a line such as:
      {"type": "thumbs_down", "input": "...", "output": "...", "comment": "..."}

    \b
      aigate feedback add events.jsonl
      aigate feedback add traffic.jsonl --sample 200 --seed 7

    Options:
      --recording  Approval adds the logged replies to this file. Default with --sample:
                   recordings/production.jsonl.
      --tag        Give every draft this tag.
    """
    from pytest_aigate.workbench.feedback import adding

    project = invocation.load_project()
    recording = recording or (project.root / _RECORDING if sample else None)
    with log_reader(project, field, skip_invalid, encoding) as reader:
        events = reader.events_of(*files)
        added = adding.add(
            project, reader, events, sample=sample, seed=seed, tags=tag, recording=recording
        )
    counts = {"read": reader.read, "invalid": reader.invalid, "notes": list(reader.left_out())}
    lost = {"problems": reader.problems, "unused_keys": sorted(reader.unused)}
    lines = [f"Read {reader.amount_read}.", *reader.left_out(), *added.lines()]
    return Result(counts | vars(added) | lost, lines)


@click.group("feedback", commands=[add_command])
def feedback_command() -> None:
    """Turn production failures into golden cases.

    \b
      aigate feedback add events.jsonl
      aigate approve thumbs-down-1a2b3c4d5e --expect 'contains: 30 days'
    """


@frame.command(profile=True, short_help="Find the cases that would not notice a broken release.")
def audit_command(
    invocation: Invocation,
    run: str | None = None,
    *,
    log: Sequence[ExistingFile] = (),
    judged: bool = False,
    show_text: bool = False,
    field: Sequence[str] = (),
    skip_invalid: bool = False,
    encoding: Encoding | None = None,
) -> Result:
    """Damage the passing replies of a stored run, and list the cases that still pass.

    RUN is a run's id or the path of its journal. Default: the last run. No release is called.

    \b
      aigate audit
      aigate audit last --log traffic.jsonl --json

    Options:
      --log        Also list the topics of this traffic log that no case covers.
      --judged     Also ask the judge about damaged replies that the other checks pass. This makes
                   paid calls.
      --show-text  Show text that the privacy settings hide.
    """
    from pytest_aigate.store.runs import find_run, journals
    from pytest_aigate.workbench.audit import Auditor, describe_audit
    from pytest_aigate.workbench.probing.checker import with_rules_alone

    if (field or skip_invalid or encoding) and not log:
        raise ConfigError("--encoding, --field and --skip-invalid go with --log; add it")
    project = invocation.load_project()
    only_the_log = log and run is None and not journals(project.root)
    journal = None if only_the_log else find_run(project.root, run or "last")
    project.prepare(project.cases if judged else list(map(with_rules_alone, project.cases)))
    remarks: list[str] = []
    with project.open_run() as calls:
        auditor = Auditor(project, calls, judged=judged, show_text=show_text)
        if log:
            with log_reader(project, field, skip_invalid, encoding) as reader:
                auditor.find_uncovered(log, reader)
            remarks += reader.left_out()
        if journal:
            with frame.progress_bar(auditor.read(journal), "Damaging") as step:
                auditor.damage(step)
    return Result(auditor.audit, [*remarks, *describe_audit(auditor.audit)])


@frame.command()
def approve_command(
    invocation: Invocation, ids: Sequence[str] = (), *, expect: Sequence[str] = ()
) -> Result:
    """Approve draft cases, so that runs include them.

    With no ID, it shows each draft in turn and asks what to do. In an ID, * stands for any text. A
    draft needs a check before it can be approved.

    \b
      aigate approve
      aigate approve 'traffic-*' --expect 'pairwise: true'

    Options:
      --expect YAML  Add this check to each draft, written as in a case: 'contains: 30 days'.
    """
    from pytest_aigate.cases.golden_set import shown_path
    from pytest_aigate.cases.lock import lock_path
    from pytest_aigate.cli.draft_prompts import walk
    from pytest_aigate.workbench.drafts.approving import Approval
    from pytest_aigate.workbench.drafts.moving import move_approved

    if expect and not ids:
        raise ConfigError("--expect: name the drafts that get the check, or '*' for all")
    session = Approval(project := invocation.load_project())
    if ids:
        session.approve_named(ids, expect)
    else:
        walk(session)
    cases, rejected = session.approved, [case.id for case in session.rejected]
    moved, problems = move_approved(project)
    lock = lock_path(project.settings.source.path)
    approved = [
        {
            "id": case.id,
            "version": case.version,
            "file": shown_path(moved.get(case.id, case.path), project.root),
        }
        for case in cases
    ]
    needs_lock = bool(cases or moved) and lock.exists()
    if ids:
        lines = ["Approved {id}, version {version}, in {file}.".format(**row) for row in approved]
    else:
        left = counted(len(session.drafts) - len(cases) - len(rejected), "draft")
        lines = [f"\nApproved {len(cases):,} and rejected {len(rejected):,}; {left} left."]
    for name in dict.fromkeys(shown_path(path, project.root) for path in moved.values()):
        lines.append(f"Git no longer ignores the approved cases: commit {name}.")
    if needs_lock:
        lines.append(f"The golden set now differs from {lock.name}: run `aigate lock`.")
    data = {"approved": approved, "rejected": rejected, "needs_lock": needs_lock}
    return Result(data, lines, complaints=problems)
