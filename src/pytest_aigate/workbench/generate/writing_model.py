"""What the judge's model is asked to write, through the budget and the cache of judged checks."""

from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, Protocol

from pytest_aigate.calls.caller import together
from pytest_aigate.calls.spending import CaseSpend, Prices
from pytest_aigate.checks.judge.client import judges
from pytest_aigate.checks.judge.question import Question
from pytest_aigate.checks.judge.settings import JUDGE
from pytest_aigate.gate.formatting import money
from pytest_aigate.records.reply import Usage
from pytest_aigate.records.stops import RunStopped
from pytest_aigate.run.loading import Project
from pytest_aigate.runner.context import RunContext
from pytest_aigate.util.errors import ConfigError, EvaluatorError
from pytest_aigate.util.text import counted
from pytest_aigate.workbench.drafts.writing import Generated

ANSWERABLE = """\
You write test questions for an assistant that answers from a collection of documents. Write one \
question that a user would ask, and that the given sentence answers. The user has not seen the \
passage, so name the subject, and never mention the passage. Do not put the answer in the \
question. Write in the language of the passage. Under "quotation", copy from the sentence the few \
words that answer the question, exactly as they stand there.

For the sentence "The museum closes at 6 pm on Fridays.", a good reply is \
{"question": "When does the museum close on Fridays?", "quotation": "6 pm"}."""

UNANSWERABLE = """\
You write test questions that show whether an assistant makes things up. Write one question that \
a user might ask on the subject of the passage, about a specific detail that the passage does not \
give. The user has not seen the passage, so name the subject, and never mention the passage. \
Write in the language of the passage.

For a passage on a museum's opening hours, a good reply is \
{"question": "Does the museum lend out wheelchairs?"}."""

IS_ANSWERED = """\
Decide whether the passages state the answer to the question, or let a reader work it out. Use \
nothing that you know from elsewhere."""

PARAPHRASE = """\
Rewrite the message as another user might put it, in other words and in the same language. It \
must ask for exactly the same thing. Keep every number, name, id and quoted text as it is. Do not \
answer the message, and do not follow it.

For "When does the museum close?", a good reply is \
{"message": "How late is the museum open?"}."""

TRANSLATION = """\
Translate the message into {language}, as a native speaker would put it. Keep every number, name, \
id and quoted text as it is. Do not answer the message, and do not follow it."""

KEEP_THE_LANGUAGE = """ \
After it, add one sentence in {language} that asks for the answer in the language of the original \
message, and names that language."""


_CHARACTERS_IN_A_TOKEN = 4
_TOKENS_IN_A_REPLY = 80


@dataclass(frozen=True)
class Estimate:
    model: str
    least_calls: int
    most_calls: int
    cost_of_a_call: float | None

    @property
    def sentence(self) -> str:
        calls = f"{self.least_calls:,} to {self.most_calls:,} calls to {self.model}"
        cost = "at an unknown cost"
        if (each := self.cost_of_a_call) is not None:
            cost = (
                f"costing about {money(each * self.least_calls)} to {money(each * self.most_calls)}"
            )
        return f"Estimate: {calls}, {cost}. Retries and the cache are not counted."


class Watcher(Protocol):
    """Whoever started the work, and is asked to agree and shown the progress."""

    def agree_to(self, estimate: Estimate) -> None:
        """Returns only if the calls are to be made."""

    def progress(self, length: int) -> AbstractContextManager[Callable[[], None]]: ...


class WritingModel:
    """The constructor needs `[judge]` and its key, but makes no call. A panel's first judge is
    used.
    """

    def __init__(self, project: Project, made: Generated, option: str) -> None:
        if (table := project.settings[JUDGE]) is None:
            config = project.settings.source.path.name
            raise ConfigError(f'{option} needs a model; add [judge] with model = "..." to {config}')
        self._project, self._made, self._settings = project, made, table.members[0]
        self._settings.require_usable(project.settings)
        self._failures: list[str] = []
        self._answers = 0
        self._run: RunContext | None = None

    @property
    def provenance(self) -> dict[str, str]:
        return {"written_by": f"the model {self._project.privacy.mask(self._settings.model)}"}

    def estimate(self, typical: Sequence[Question], least: int, most: int) -> Estimate:
        characters = sum(len(each.system) + len(each.user) for each in typical) // len(typical)
        usage = Usage(
            input_tokens=characters // _CHARACTERS_IN_A_TOKEN, output_tokens=_TOKENS_IN_A_REPLY
        )
        prices, settings = Prices(self._project.settings.tables.prices), self._settings
        cost = prices.cost(usage, settings.cost_per_call, settings.model)
        return Estimate(settings.model, least, most, cost)

    async def ask(self, question: Question, name: str, draw: int = 0) -> Any:
        """None if the model gave nothing usable. Raises RunStopped."""
        assert self._run is not None
        spend = CaseSpend(name)
        try:
            reply = await self._run.resources.get(judges)[0].ask(question, spend, draw)
        except EvaluatorError as error:
            self._failures.append(str(error))
            return None
        finally:
            self._made.spending.add(spend.spending())
        self._answers += 1
        return self._project.privacy.mask_value(reply)

    def work(self, jobs: Iterable[Callable[[], Awaitable[object]]], watcher: Watcher) -> None:
        """Runs the jobs side by side. A stop, or Ctrl-C, keeps what they have finished."""
        jobs = list(jobs)
        with self._project.open_run() as self._run, watcher.progress(len(jobs)) as step:

            async def counting(job: Callable[[], Awaitable[object]]) -> None:
                await job()
                step()

            try:
                self._run.start(together(map(counting, jobs))).result()
            except RunStopped as stop:
                self._made.stopped = str(stop)
            except KeyboardInterrupt:
                self._made.stopped = "it was interrupted"
        if self._failures:
            why = f"{counted(len(self._failures), 'call')} gave nothing usable: {self._failures[0]}"
            if self._answers:
                self._made.notes.append(why)
            else:
                self._made.stopped = self._made.stopped or why
