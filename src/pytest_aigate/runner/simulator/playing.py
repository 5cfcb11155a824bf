"""Asks the simulator how a user responds to a reply."""

from collections.abc import Sequence

from pytest_aigate.calls.resources import Resources
from pytest_aigate.calls.spending import CaseSpend
from pytest_aigate.cases.case import Case, SimulatedUser
from pytest_aigate.checks.judge.client import Judge
from pytest_aigate.records.conversation import UserResponse
from pytest_aigate.records.journal_entries import Note
from pytest_aigate.records.reply import Reply
from pytest_aigate.records.sides import Side
from pytest_aigate.runner.simulator.question import next_message
from pytest_aigate.runner.simulator.settings import (
    configured_simulator,
    simulator_settings,
)
from pytest_aigate.util.errors import EvaluatorError
from pytest_aigate.util.text import encodable


class Simulator(Judge):
    """A model that is asked as a judge is, from within the slot of a release's conversation."""

    role = "simulator"
    spends_as = "simulator"
    cache_is_counted_as = "simulator_cache"

    def __init__(self, resources: Resources) -> None:
        """Raises ConfigError."""
        super().__init__(simulator_settings(resources.settings), resources)


class PlayedUser:
    """The user in one conversation."""

    def __init__(self, simulator: Simulator, user: SimulatedUser, draw: int) -> None:
        """Two conversations with one `draw` get the same message for as long as they are alike."""
        self._simulator, self._user, self._draw = simulator, user, draw
        self.max_turns = user.max_turns
        self._said = [user.opening]
        self._parting: UserResponse | None = None
        """How the conversation ends, once the user's last message has been answered."""

    async def respond(self, replies: Sequence[Reply], spend: CaseSpend) -> UserResponse:
        """To the last of the replies. Raises only RunStopped: a fault here is not the release's."""
        if self._parting:  # asking again could start the task anew, and repeat its side effects
            return self._parting
        model = self._simulator.settings.model
        question = next_message(self._user, self._said, [each.output for each in replies])
        try:
            turn = await self._simulator.ask(question, spend, self._draw)
        except EvaluatorError as error:
            why = encodable(str(error))
            return UserResponse(
                ending="simulator_fault", reason=why, model=model, retryable=error.retryable
            )
        goes_on = turn["status"] == "continue"
        ending = UserResponse(
            ending="max_turns" if goes_on else turn["status"], reason=turn["reason"], model=model
        )
        if not turn["message"] or len(replies) >= self.max_turns:
            return ending
        # A message that ends the conversation may also be the "yes" that the agent was waiting for.
        self._parting = None if goes_on else ending
        self._said.append(turn["message"])
        return UserResponse(message=turn["message"], model=model)


class SimulatedUsers:
    """Those that one release talks to, or talked to when it was stored."""

    def __init__(self, side: Side, resources: Resources, *, is_live: bool) -> None:
        """Raises ConfigError, before any call. A stored release needs no simulator."""
        self._side, self._resources = side, resources
        configured = configured_simulator(resources.settings)
        self._model = configured.model if configured else None
        self._noted: set[str] = set()
        if is_live:
            resources.get(Simulator)

    def new(self, case: Case) -> PlayedUser:
        assert case.user is not None
        return PlayedUser(self._resources.get(Simulator), case.user, case.draw)

    def note_another_simulator(self, stored: Sequence[Reply]) -> None:
        response = stored[0].simulated_user if stored else None
        if response and self._model and response.model not in (self._model, *self._noted):
            self._noted.add(response.model)
            message = (
                f"The {self._side}'s stored users were played by {response.model}, and the "
                f"simulator is now {self._model}; that can look like a change in the release."
            )
            self._resources.caller.keep(Note(message=message))
