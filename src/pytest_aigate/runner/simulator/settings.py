"""The `[simulator]` table of gate.toml."""

from typing import Self

from pydantic import JsonValue, model_validator

from pytest_aigate.checks.judge.settings import JUDGE, JudgeModel, laid_over
from pytest_aigate.config.settings import Settings
from pytest_aigate.util.errors import ConfigError
from pytest_aigate.util.models import Key
from pytest_aigate.util.text import digest

_AGAINST_CHANCE = ("temperature", "top_p", "top_k", "seed")


class SimulatorSettings(JudgeModel):
    model: str = ""
    """The model that plays users. Like every key here, it defaults to the judge's."""

    @model_validator(mode="after")
    def _answers_at_once(self) -> Self:
        if self.batch:
            raise ValueError("batch: a conversation cannot wait for a batch; remove it")
        if "sees" in self.model_fields_set:
            raise ValueError("sees: a simulated user is shown no files; remove it")
        return self


SIMULATOR: Key[SimulatorSettings] = Key(
    "simulator", SimulatorSettings, "The model that plays a case's `user`. By default, the judge."
)


def simulator_settings(settings: Settings) -> JudgeModel:
    """Raises ConfigError."""
    own, judge = settings[SIMULATOR] or SimulatorSettings(), settings[JUDGE]
    if not (own.model or own.target or judge):
        raise ConfigError(
            "a case with `user` needs a model to play that user; add [simulator] or [judge] "
            f'with model = "..." to {settings.source.path.name}'
        )
    base: JudgeModel = own
    if judge:
        first = judge.members[0]
        # What keeps a judge steady would make every pair meet the very same user.
        params = {name: each for name, each in first.params.items() if name not in _AGAINST_CHANCE}
        base = first.model_copy(update={"batch": False, "params": params})
    try:
        return laid_over(base, own)
    except ValueError as error:
        raise ConfigError(f"{settings.source.path.name}: [simulator]: {error}") from None


def configured_simulator(settings: Settings) -> JudgeModel | None:
    """None if gate.toml names none, or one that lacks an environment variable."""
    try:
        return simulator_settings(settings)
    except ConfigError:
        return None


def simulator_manifest(settings: Settings) -> dict[str, JsonValue]:
    """All that decides what a simulated user says, in the form of an evaluator's manifest."""
    from pytest_aigate.runner.simulator.question import INSTRUCTIONS

    model = configured_simulator(settings)
    return {
        "id": "simulator",
        "version": "1",
        "prompts": digest(INSTRUCTIONS),
        "simulator": model.identity(settings) if model else None,
    }
