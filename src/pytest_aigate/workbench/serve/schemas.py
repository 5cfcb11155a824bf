"""What the API takes and gives. The docstrings end up in its OpenAPI description."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, StringConstraints

from pytest_aigate.records.journal_entries import DatasetInfo, Ruling
from pytest_aigate.records.metrics import Unit
from pytest_aigate.records.sides import Side
from pytest_aigate.util.models import Strict
from pytest_aigate.workbench.history.queries import SlicePoint
from pytest_aigate.workbench.history.summary import DatasetProgress, RunFacts, RunResults

Status = Literal["QUEUED", "RUNNING", "COMPLETED", "FAILED", "CANCELLED", "INTERRUPTED"]
Name = Annotated[str, Field(min_length=1, max_length=200)]


class Refusal(Exception):
    """A request that is answered with this status and a `Problem`."""

    def __init__(self, status: int, detail: str, run_id: str | None = None) -> None:
        super().__init__(detail)
        self.status, self.run_id = status, run_id


class _Body(Strict):
    model_config = ConfigDict(defer_build=False)  # or the first request waits for it


class RunRequest(_Body):
    """What is left out comes from gate.toml."""

    candidate: Name
    """The name of a [releases.NAME] table."""
    baseline: Name | None = None
    """Likewise, or the baseline of gate.toml as the list of profiles gives it."""
    profile: Name | None = None
    """The name of a [profiles.NAME] table."""
    datasets: Annotated[list[Name], Field(max_length=100)] | None = None
    """Each as ID or ID@VERSION."""
    repetitions: Annotated[int, Field(strict=True, ge=1, le=5)] | None = None
    """Screening pairs for each case."""
    concurrency: Annotated[int, Field(strict=True, ge=1)] | None = None
    """Calls in flight; at most what gate.toml allows."""


class Answer(BaseModel):
    model_config = ConfigDict(
        use_attribute_docstrings=True, json_schema_serialization_defaults_required=True
    )


class Problem(Answer):
    detail: str
    run_id: str | None = None
    """With 409, the run that is in the way."""


class Accepted(Answer):
    run_id: str
    status: Literal["QUEUED"] = "QUEUED"


class Run(RunResults, RunFacts, Answer):
    status: Status
    """COMPLETED means that the run reached its end. It says nothing about the verdict."""
    meaning: str | None = None
    """The verdict in a sentence, as the reports have it."""
    part: str | None = None
    """For a run on a part of the golden set, such as "4 of 60 cases"."""
    error: str | None = None
    """Why the run FAILED."""
    request: RunRequest | None = None
    """None for a run that this service did not start."""
    created_at: datetime
    cancelling: bool = False
    """It has been told to stop, and is RUNNING until its processes are gone."""
    resumable: bool = False
    resume_obstacle: str | None = None
    """Why a run that lacks cases is not `resumable` as the project is now."""
    reviewable: bool = False
    """It waits for a person's decisions, or has some that can be changed."""
    progress: list[DatasetProgress] = []
    differences: dict[str, tuple[str, str]] = {}
    """The keys that the two releases' manifests give different values, the baseline's first."""
    reports: dict[str, str] = {}
    """The path of each report, by its file's name."""


class RunPage(Answer):
    items: list[Run]
    """Newest first."""
    total: int
    limit: int
    offset: int


class Profile(Answer):
    """What a request may name, and what it gets when it names nothing."""

    name: str | None
    """None stands for gate.toml without a profile."""
    releases: list[str]
    baseline: str | None
    candidate: str | None
    datasets: list[DatasetInfo]
    default_datasets: list[str]
    repetitions: int
    concurrency: int


class Trends(Answer):
    metric: str
    unit: Unit
    """A `share` of 0.5 is 50%."""
    metrics: list[str]
    """Those that these runs produced."""
    candidates: list[str]
    profiles: list[str]
    """These two lists hold what the trends can be filtered by."""
    slices: dict[str, list[SlicePoint]]
    """Oldest first."""


class DecisionRequest(_Body):
    decisions: dict[Name, Ruling]
    """One of an item's `choices`, by the item's `key`."""
    by: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=200)]
    """Who decides. It is recorded, and not verified."""
    reason: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=2000)]


class GoldenCase(Answer):
    id: str
    status: str
    hash: str
    place: str
    facts: list[tuple[str, str]]
    """What it asks and checks, by label. Empty if its text is hidden."""
    weakness: list[str]
    """In the list of weak cases: the damage that it lets through, and what would catch that."""


class CasePage(Answer):
    items: list[GoldenCase]
    total: int
    remark: str | None
    """In the list of weak cases: what the audit covered."""


class DraftDecision(_Body):
    case: Annotated[str, Field(max_length=1000)]
    hash: Name
    """That of the draft as it was read. If it has been edited since, the answer is 409."""
    outcome: Literal["approve", "reject"]
    contains: Annotated[str, StringConstraints(strip_whitespace=True, max_length=2000)] = ""
    """Words that the answer must contain. They become a check of the approved case."""


class MadeDecision(Answer):
    outcome: Ruling
    by: str
    reason: str
    at: datetime


class _Item(Answer):
    key: str
    """It changes with the item's figures and with its decision. An outdated key gets 409."""
    choices: list[Ruling]
    decision: MadeDecision | None
    """None while the item is open. To change a decision, make it again."""


class AnswerItem(_Item):
    kind: Literal["undecided", "sampled"]
    """A judge left the answer undecided, or a spot check drew it."""
    case: str
    side: Side | None
    """Whose answer is in question. None for a comparison of the two."""
    check: str | None
    hidden: bool
    """The case's text is hidden, so `texts` is empty."""
    texts: dict[str, str]
    """Any of input, expected, reference, evidence, tools, baseline, candidate and judge."""
    link: str | None
    """The private page that `link` under [report] names."""


class RuleItem(_Item):
    rule: str
    slice: str
    message: str
    cases: list[str]
    """The first of the cases behind it, worst first."""
    case_count: int


class RunReview(Answer):
    keys: list[str]
    """Those of all items, on every page."""
    decided_elsewhere: int
    """Decisions on the same answers in another run. The next request applies them to this one."""
    answers: list[AnswerItem]
    """One page of them. Those that are open come first."""
    answer_count: int
    open_answers: int
    rules: list[RuleItem]
