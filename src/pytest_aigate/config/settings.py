"""The tables of gate.toml."""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar, cast

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from pytest_aigate.config.locate import CASE_SUFFIXES
from pytest_aigate.config.source import Source
from pytest_aigate.privacy.filter import TextPolicy
from pytest_aigate.records.policy import Waiver
from pytest_aigate.records.spending import LIBRARY_CURRENCY
from pytest_aigate.util.models import (
    AnyCase,
    Count,
    Key,
    NonNegative,
    Positive,
    PositiveCount,
    Share,
    Strict,
    Text,
    Texts,
    as_list,
)

T = TypeVar("T")
Repetitions = Annotated[PositiveCount, Field(le=5)]
CaseSource = Annotated[Literal["golden", "synthetic", "production", "incident"], AnyCase]


class RunSettings(Strict):
    golden: Text = "golden"
    """The folder of case files."""
    baseline: Text | None = None
    """The release in production: a name under [releases], or a short form."""
    candidate: Text | None = None
    """The release that wants to ship."""
    repetitions: Repetitions = 2
    """Screening pairs for each case."""
    high_risk_repetitions: Repetitions = 5
    """Screening pairs for each high-risk case."""
    confirm: bool = True
    """Run more pairs of a case that did not pass every time."""
    memory: bool = True
    """Remember which cases always pass, and save most of the baseline's calls on them."""
    concurrency: Annotated[PositiveCount, Field(le=1024)] = 16
    """Calls in flight, over all workers."""
    fail_fast: bool = False
    """Stop at the first hard failure."""
    review_exit_code: Annotated[PositiveCount, Field(le=255)] = 2
    """The exit status of NEEDS_REVIEW."""
    concurrent_fixtures: Texts = []
    """Fixtures and conftest hooks that do not affect the releases, so cases may overlap."""
    isolate: bool | None = None
    """Whether each Python release gets its own process. Unset, those from two modules do."""
    watch: Texts = []
    """As in ["**", "!README.md"]. If only files marked with ! differ, nothing is called."""
    tags: Texts = []
    """Gate only the cases with one of these tags."""
    datasets: Texts = []
    """Gate only these datasets, each as ID or ID@VERSION."""
    sources: Annotated[list[CaseSource], BeforeValidator(as_list)] = []
    """Gate only the cases from these sources."""
    max_case_age_days: PositiveCount | None = None
    """A case whose `reviewed` date is older than this is stale."""

    def repetitions_for(self, risk: str) -> int:
        return max(self.repetitions, self.high_risk_repetitions if risk == "high" else 1)


def _currency(code: str) -> str:
    if not re.fullmatch(r"[A-Za-z]{3}", code):
        raise ValueError("write the currency's three-letter code, such as EUR")
    return code.upper()


class BudgetSettings(Strict):
    max_run_cost: NonNegative | None = None
    """The most that releases, judges and the simulator together may cost."""
    max_case_cost: NonNegative | None = None
    """The most that one case may cost, over all its trials."""
    max_calls: Count | None = None
    """The most calls to releases, judges and the simulator, retries included."""
    max_judge_calls: Count | None = None
    """The most calls to judges and embedding models."""
    max_simulator_calls: Count | None = None
    """The most calls to the model that plays users."""
    max_duration_s: Positive | None = None
    """No call starts after this many seconds."""
    currency: Annotated[str, AfterValidator(_currency)] = LIBRARY_CURRENCY
    """The currency of every cost. The built-in prices are used only with USD."""


def _link(url: str) -> str:
    if not re.fullmatch(r"(https?://|\$\{\w+\})([^\s{}]|\{(run_id|case_id)\}|\$\{\w+\})*", url):
        raise ValueError(
            "write an http(s) address; its only placeholders are {run_id} and {case_id}"
        )
    return url


class ReportSettings(Strict):
    text: Annotated[TextPolicy, AnyCase] = "auto"
    """Users' text in shared output. `auto` hides it when CI is set."""
    junit_properties: bool = True
    """Write evaluator results into JUnit XML, which strict schemas refuse."""
    link: Annotated[str, AfterValidator(_link)] | None = None
    """A private page that shows hidden text. `{run_id}` and `{case_id}` are filled in."""
    untested: Texts = []
    """What the team knows that no case tests. Every report lists it under "Not checked"."""


def _pattern(pattern: str) -> str:
    try:
        if re.fullmatch(pattern, "") is None:
            return pattern
    except re.error as error:
        raise ValueError(f"not a regular expression ({error})") from None
    raise ValueError("it matches empty text; write what must be there, as in 'Time: \\S+'")


_Pattern = Annotated[Text, AfterValidator(_pattern)]


class ReuseSettings(Strict):
    max_age_days: Positive = 7
    """A kept reply that is older is not used."""
    live_share: Share = 0.1
    """The share of untouched cases that runs live all the same. 0 is for runs with no key."""
    ignore: Annotated[list[_Pattern], BeforeValidator(as_list)] = []
    """Regular expressions for text in a request or a reply that does not matter, such as a time."""


class HistorySettings(Strict):
    url: Text | None = None
    """A team's database, such as postgresql://user:${PASSWORD}@host/name. Default: local SQLite."""
    project: Annotated[Text, Field(max_length=100)] = "default"
    """Keeps this project's runs apart from others in the same database."""


def _address(url: str) -> str:
    if not url.lower().startswith(("http://", "https://", "${")):
        raise ValueError("not an HTTP address; write it like https://host/path")
    return url


def _file_safe(name: str) -> str:
    if not re.fullmatch(r"\w[\w. -]{0,99}", name):
        raise ValueError("name a dataset with letters, digits, spaces, '.', '_' and '-'")
    return name


def _yaml_file(path: str) -> str:
    if not path.lower().endswith(CASE_SUFFIXES):
        raise ValueError("name a .yaml file")
    return path


class DatasetSettings(Strict):
    url: Annotated[Text, AfterValidator(_address)] | None = None
    """Serves the dataset as one case file. It is fetched once a run."""
    headers: dict[str, str] = {}
    """Sent with the request, such as a token from the environment."""
    timeout_s: Annotated[Positive, Field(le=600)] = 3.0
    """How long the whole download may take."""
    fallback: Annotated[Text, AfterValidator(_yaml_file)] | None = None
    """The case file to use when the `url` gives no answer."""
    hidden: bool = False
    """Keep the text of these cases out of every report, whatever their file says."""

    @model_validator(mode="after")
    def _all_keys_act(self) -> DatasetSettings:
        if self.url is None and (without_effect := self.model_fields_set - {"hidden"}):
            raise ValueError(f"{min(without_effect)} needs a url; add one, or remove the key")
        return self


class Price(Strict):
    input: NonNegative
    """Cost of a million input tokens."""
    output: NonNegative = 0.0
    """Cost of a million output tokens."""
    cached_input: NonNegative | None = None
    """Cost of a million cached input tokens, if that differs."""


class Tables(Strict):
    """gate.toml with the profile applied, without the tables that evaluators add."""

    run: RunSettings = Field(default_factory=RunSettings)
    """What to run, and how often."""
    releases: dict[str, dict[str, Any]] = {}
    gate: dict[str, Any] = {}
    budget: BudgetSettings = Field(default_factory=BudgetSettings)
    """Limits that stop the run."""
    report: ReportSettings = Field(default_factory=ReportSettings)
    """What the reports show."""
    reuse: ReuseSettings | None = None
    """Keep the model's replies, and pay only for the cases that a change touches."""
    history: HistorySettings = Field(default_factory=HistorySettings)
    """Where past runs are kept."""
    datasets: dict[Annotated[str, AfterValidator(_file_safe)], DatasetSettings] = {}
    """Datasets that are fetched or hidden, by id."""
    prices: dict[str, Price] = {}
    """What each model costs, by its name."""
    waivers: list[Waiver] = []
    """Known faults, each listed in every report until its date."""


@dataclass(frozen=True)
class Settings:
    source: Source
    tables: Tables
    added: dict[str, Any]
    """The validated tables that evaluators declare, by name."""
    profile: str | None = None
    profiles: tuple[str, ...] = ()
    """The names of all profiles."""
    overridden: tuple[str, ...] = ()
    """The keys of [run] that were set on the command line."""

    @property
    def root(self) -> Path:
        """The folder that paths in gate.toml are relative to."""
        return self.source.path.parent

    @property
    def run(self) -> RunSettings:
        return self.tables.run

    def __getitem__(self, table: Key[T]) -> T | None:
        """An evaluator's table, or None when gate.toml lacks it."""
        self.source.require_environment(table.name)
        return cast("T | None", self.added.get(table.name))


TRACE_ID = re.compile(r"\{\{\s*trace_id\s*\}\}")


def _trace_address(url: str) -> str:
    is_http = url.lower().startswith(("http://", "https://", "${"))
    if not is_http or not (TRACE_ID.search(url) or "${" in url) or "{{" in TRACE_ID.sub("", url):
        raise ValueError("write it like https://HOST/api/traces/{{trace_id}}")
    return url


def _sendable(headers: dict[str, str]) -> dict[str, str]:
    for name, value in headers.items():
        is_a_name = re.fullmatch(r"[\w-]+", name, re.ASCII)
        if not (is_a_name and re.fullmatch(r"[ -~]*", value.strip())):
            raise ValueError(f"the header '{name}' holds a character that HTTP does not allow")
    return {name: value.strip() for name, value in headers.items()}


class TraceSettings(Strict):
    host: Text = "127.0.0.1"
    """The address on which spans are received. A service in a container cannot reach loopback."""
    port: Annotated[PositiveCount, Field(le=65535)] = 4318
    """Where spans are received, as OTLP over HTTP."""
    url: Annotated[str, AfterValidator(_trace_address)] | None = None
    """Ask Tempo or Jaeger for each trace at this address, in place of receiving spans."""
    headers: Annotated[dict[str, str], AfterValidator(_sendable)] = {}
    """Sent to `url`, such as a token from the environment."""
    wait_s: Annotated[Positive, Field(le=3600)] = 30
    """The longest that a call's spans are waited for, after its reply."""
    settle_s: NonNegative = 6
    """The shortest such wait. Keep it above the time between any service's batches of spans."""
    assume_complete: bool = False
    """Trust that no span is lost on its way, in a trace that lacks the models' messages."""
    never_run: Texts = ["final_result*"]
    """Tools that a model asks for but that never run, such as one that only carries its answer."""

    @model_validator(mode="after")
    def _all_keys_act(self) -> Self:
        given = self.model_fields_set
        if self.url and given & {"host", "port"}:
            raise ValueError("spans are either received on a port or fetched from a url; keep one")
        if self.headers and not self.url:
            raise ValueError("headers needs a url; add one, or remove the key")
        if "settle_s" in given and self.settle_s > self.wait_s:
            raise ValueError(f"settle_s is over wait_s, which is {self.wait_s:g}; raise that too")
        return self


TRACES: Key[TraceSettings] = Key(
    "traces", TraceSettings, "How the spans of a release with `traces = true` get here."
)


def trace_settings(settings: Settings | None) -> TraceSettings:
    """The table, or its defaults. `Sources` checks that the variables in it are set."""
    given: TraceSettings | None = settings.added.get(TRACES.name) if settings else None
    return given or _defaults()


@cache
def _defaults() -> TraceSettings:
    return TraceSettings()
