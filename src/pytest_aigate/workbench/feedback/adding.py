"""`aigate feedback add`: from events to a file of drafts, and a recording of their replies."""

import heapq
import random
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Protocol, TypeVar

from pytest_aigate.cases.case import Case
from pytest_aigate.cases.golden_set import shown_path
from pytest_aigate.releases.recorded.recording import recording_line
from pytest_aigate.run.loading import Project
from pytest_aigate.util.errors import ConfigError
from pytest_aigate.util.text import counted, listed
from pytest_aigate.workbench.drafts.writing import DraftWriter
from pytest_aigate.workbench.feedback.drafts import FINGERPRINT_LENGTH, Draft, fingerprint
from pytest_aigate.workbench.feedback.events import Event, EventReader

_PRAISE = ("thumbs_up", "like", "upvote")
_HEADER = """Drafts from production. Each is skipped, and git ignores it, until it is approved.
Read each for personal data that masking cannot recognise, such as names. Then add its
checks under `expect` and run: aigate approve ID"""


@dataclass
class Added:
    drafts: list[str] = field(default_factory=list)
    file: str | None = None
    duplicates: int = 0
    known: list[str] = field(default_factory=list)
    """The golden cases that some of the duplicates repeat."""
    praise: int = 0
    recording: str | None = None
    recorded: int = 0

    def lines(self) -> Iterator[str]:
        if self.praise:
            yield f"Skipped {counted(self.praise, 'thumbs-up event')}."
        if self.duplicates:
            known = f" (already in the golden set: {listed(self.known)})" if self.known else ""
            yield f"Dropped {counted(self.duplicates, 'duplicate')}{known}."
        if self.recording:
            drafts = counted(self.recorded, "draft")
            yield f"Kept the replies of {drafts}. Approval adds them to {self.recording}."
        if not self.drafts:
            yield "No new drafts."
            return
        yield f"Wrote {counted(len(self.drafts), 'draft')} to {self.file}:"
        yield f"  {listed(self.drafts)}"
        yield "Git ignores them until they are approved."
        yield "Read them for names and other personal data, add expectations, then run:"
        yield f"  aigate approve {self.drafts[0]}"


def add(
    project: Project,
    reader: EventReader,
    events: Iterable[Event],
    *,
    sample: int | None,
    seed: int,
    tags: Sequence[str],
    recording: Path | None,
) -> Added:
    writer, added = DraftWriter(project, tags), Added()

    def draft_of(event: Event) -> Draft | None:
        try:
            return Draft.of(event, "traffic" if sample else "feedback", project.privacy)
        except ValueError as error:
            reader.reject(event.place, error)
            return None

    if sample:
        drafts = sample_of(events, draft_of, sample, seed)
    else:
        first: dict[str, Draft] = {}
        for event in events:
            if event.kind in _PRAISE:
                added.praise += 1
            elif (new := draft_of(event)) and first.setdefault(new.fingerprint, new) is not new:
                first[new.fingerprint].absorb(new)
                added.duplicates += 1
        drafts = list(first.values())
    reader.raise_problems()
    drafts = _without_known(drafts, writer.golden, added)
    if not drafts:
        return added

    added.drafts = [draft.id for draft in drafts]
    for draft in drafts:
        if recording and draft.reply is not None:  # approval moves the reply to this recording
            draft.provenance["recording"] = shown_path(recording, project.root)
    file = writer.prepare([draft.as_case() for draft in drafts], "feedback", _HEADER)
    # The recording goes first: once the drafts exist, a second try would skip their events.
    if recording and (lines := recording_lines(drafts, file.cases)):
        added.recorded = writer.write_replies(recording, lines)
        added.recording = shown_path(recording, project.root)
    added.file = writer.write(file)
    return added


class _Question(Protocol):
    @property
    def fingerprint(self) -> str: ...


Q = TypeVar("Q", bound=_Question)


def sample_of(
    events: Iterable[Event], draft_of: Callable[[Event], Q | None], size: int, seed: int
) -> list[Q]:
    """A random sample of `size` different questions, in which a common one is likelier.

    Each line gets a random number, and the highest win. Only lines that are in the lead at some
    point are masked, so memory does not grow with the log.
    """
    lots = random.Random(seed)
    leaders: dict[str, tuple[float, Q]] = {}
    bar = 0.0

    def best() -> list[tuple[float, Q]]:
        return heapq.nlargest(size, leaders.values(), key=lambda entry: entry[0])

    for event in events:
        if (lot := lots.random()) >= bar and (draft := draft_of(event)):
            if lot >= leaders.get(draft.fingerprint, (0.0,))[0]:
                leaders[draft.fingerprint] = lot, draft
            if len(leaders) >= 2 * size:
                kept = best()
                leaders, bar = {entry[1].fingerprint: entry for entry in kept}, kept[-1][0]
    return [draft for _, draft in best()]


def _without_known(drafts: list[Draft], golden: list[Case], added: Added) -> list[Draft]:
    known = {case.id[-FINGERPRINT_LENGTH:]: case.id for case in golden}
    known |= {fingerprint(case.input, case.context): case.id for case in golden}
    new = []
    for draft in drafts:
        if case := known.get(draft.fingerprint) or known.get(draft.unmasked_fingerprint):
            added.known.append(case)
            added.duplicates += 1
        else:
            new.append(draft)
    return new


def recording_lines(drafts: list[Draft], cases: list[Case]) -> dict[str, bytes]:
    lines = {}
    for draft, case in zip(drafts, cases, strict=True):
        if draft.reply is None:
            continue
        when = None
        with suppress(ValueError):  # a log may spell its times in any way
            when = datetime.fromisoformat(draft.provenance.get("time", ""))
        try:
            lines[case.id] = recording_line(case, [draft.reply], recorded_at=when)
        except ValueError as error:
            raise ConfigError(f"{draft.provenance['file']}: {error}") from None
    return lines
