"""Google ADK's test files and eval sets: conversations, with the tool calls of each turn."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pydantic import AliasChoices, BaseModel, ConfigDict, Field, ValidationError
from pydantic.alias_generators import to_camel, to_snake

from pytest_aigate.util.errors import ConfigError
from pytest_aigate.util.validation import flaws
from pytest_aigate.workbench.importers.found import Found, Test, answer_checks
from pytest_aigate.workbench.reading.decoding import Decoder
from pytest_aigate.workbench.reading.documents import Entry, read_documents

SOURCE = "adk"
_TOOLS, _WORDS = "tool_trajectory_avg_score", "response_match_score"
_MEANING = "final_response_match_v2"
_USUAL_CRITERIA = {_TOOLS: 1.0, _WORDS: 0.8}
_OWN_CALLS = ("adk_request_confirmation", "adk_request_credential")


class _Written(BaseModel):
    """ADK writes its keys in snake_case or in camelCase."""

    model_config = ConfigDict(alias_generator=to_camel, populate_by_name=True)


class _Call(_Written):
    name: str = Field(validation_alias=AliasChoices("name", "tool_name"))
    args: dict[str, Any] | None = Field(None, validation_alias=AliasChoices("args", "tool_input"))


class _Part(_Written):
    model_config = ConfigDict(extra="allow")

    text: str | None = None
    thought: bool | None = None
    function_call: _Call | None = None


class _Content(_Written):
    parts: list[_Part] | None = None

    @property
    def text(self) -> str:
        return "\n".join(part.text for part in self.parts or () if part.text and not part.thought)


class _Event(_Written):
    content: _Content | None = None


class _Steps(_Written):
    tool_uses: list[_Call] = []
    invocation_events: list[_Event] = []


class _Rubric(_Written):
    rubric_content: dict[str, str | None]


class _Turn(_Written):
    user_content: _Content | None = None
    final_response: _Content | None = None
    intermediate_data: _Steps | None = None
    rubrics: list[_Rubric] | None = None
    # The older format:
    query: str = ""
    reference: str | None = None
    expected_tool_use: list[_Call] | None = None

    @property
    def calls(self) -> list[_Call]:
        steps = self.intermediate_data or _Steps()
        contents = (event.content for event in steps.invocation_events if event.content)
        in_events = (part.function_call for each in contents for part in each.parts or ())
        calls = [*(self.expected_tool_use or ()), *steps.tool_uses, *filter(None, in_events)]
        return [call for call in calls if call.name not in _OWN_CALLS]


class _Scenario(_Written):
    starting_prompt: str
    conversation_plan: str = ""


class _Session(_Written):
    user_id: str | None = None
    state: dict[str, Any] | None = None
    events: list[Any] | None = None


class _Conversation(_Written):
    eval_id: str = Field("", validation_alias=AliasChoices("eval_id", "evalId", "name"))
    conversation: list[_Turn] | None = Field(
        None, validation_alias=AliasChoices("conversation", "data")
    )
    conversation_scenario: _Scenario | None = None
    session_input: _Session | None = Field(
        None, validation_alias=AliasChoices("session_input", "sessionInput", "initial_session")
    )
    rubrics: list[_Rubric] | None = None
    final_session_state: dict[str, Any] | None = None


def conversations_in(document: Entry) -> list[Entry]:
    """The conversations in an ADK document. Empty for any other document."""
    match document.value:
        case {"eval_cases": list()}:
            return document.at("eval_cases").each()
        case {"evalCases": list()}:
            return document.at("evalCases").each()
        case [{"name": _, "data": [{"query": _}, *_]}, *_]:
            return document.each()
        case [{"query": _} as first, *_] if (
            "expected_tool_use" in first or document.path.name.endswith(".test.json")
        ):
            return [document._replace(value={"conversation": document.value})]
    return []


def read(conversations: Sequence[Entry], path: Path, check: str | None, decoder: Decoder) -> Found:
    found = Found(str(path), SOURCE)
    criteria = _criteria(path.with_name("test_config.json"), found, decoder)
    for entry in conversations:
        try:
            written = _Conversation.model_validate(entry.value)
        except ValidationError as error:
            problems = (f"{entry.place}: {flaw}" for flaw in flaws(error, entry.value))
            raise ConfigError(*problems) from None
        found.tests.append(_test(written, entry.place, criteria, check))
    return found


def _criteria(path: Path, found: Found, decoder: Decoder) -> dict[str, dict[str, Any]]:
    """The criteria that ADK would apply to the replies, by the name of its metric."""
    written: Any = _USUAL_CRITERIA
    if path.is_file():
        [config] = read_documents(path, decoder)
        written = config.value.get("criteria") if isinstance(config.value, dict) else None
        if not isinstance(written, dict):
            raise ConfigError(f'{config.place}: it should be like {{"criteria": {{...}}}}')
        for name in sorted(written.keys() - {_TOOLS, _WORDS, _MEANING}):
            found.remark("not_imported", name, "no check means the same", config.place)
    tables = {name: e if isinstance(e, dict) else {"threshold": e} for name, e in written.items()}
    return {name: {to_snake(key): v for key, v in table.items()} for name, table in tables.items()}


def _test(
    written: _Conversation, place: str, criteria: dict[str, dict[str, Any]], check: str | None
) -> Test:
    test, session = Test(place, id=written.eval_id), written.session_input or _Session()
    if context := session.model_dump(include={"user_id", "state"}, exclude_none=True):
        test.keys["context"] = {key: value for key, value in context.items() if value}
    if session.events:
        test.hold_back("session_input.events", "write the earlier messages into the input")
    if written.final_session_state:
        test.remark("not_imported", "final_session_state", "no check reads an agent's state")
    for turn in written.conversation or ():
        said = turn.user_content
        if said and any(any((part.model_extra or {}).values()) for part in said.parts or ()):
            test.hold_back("user_content", "it holds more than text")
        test.turns.append(said.text if said else turn.query)
        test.turn_expects.append(_expect(turn, criteria, check, test))
    test.expect = _rubric(written.rubrics, test)
    if len(test.turns) == 1 and not test.expect.keys() & test.turn_expects[0].keys():
        test.input, test.expect = test.turns.pop(), test.turn_expects.pop() | test.expect
    elif not test.turns:
        scenario = written.conversation_scenario or _Scenario(starting_prompt="")
        test.input, plan = scenario.starting_prompt, scenario.conversation_plan
        if test.input.strip() and plan.strip():
            test.keys["user"] = {"opening": test.input, "goal": plan}
            test.expect = {"resolved": True} | test.expect
            test.hold_back("conversation_scenario", "see that its plan reads as the user's goal")
        else:
            test.hold_back("conversation", "it has no fixed turns; write what the user says")
    return test


def _expect(
    turn: _Turn, criteria: dict[str, dict[str, Any]], check: str | None, test: Test
) -> dict[str, Any]:
    expect = _rubric(turn.rubrics, test)
    if (trajectory := criteria.get(_TOOLS)) and (tools := _tools(turn.calls, trajectory)):
        expect["tools"] = tools
        if trajectory.get("threshold") != 1:
            test.hold_back(_TOOLS, "it lets some turns fail, and here every turn must pass")
    if not (answer := turn.final_response.text if turn.final_response else turn.reference):
        return expect
    expect |= answer_checks([answer], check or "none", test)
    if not check and _MEANING in criteria:
        expect["answer_correctness"] = True
        test.remark("approximate", _MEANING, "judged with other prompts")
    if not check and (minimum := criteria.get(_WORDS, {}).get("threshold")):
        expect["overlap"] = {"rouge1": minimum}
        why = "ADK stems words and takes the mean over turns, so it is more lenient; see --check"
        test.remark("approximate", _WORDS, why)
    return expect


def _tools(calls: list[_Call], criterion: dict[str, Any]) -> dict[str, Any]:
    match_type = str(criterion.get("match_type", 0)).upper().replace("-", "_").replace(" ", "_")
    tools: dict[str, Any] = {}
    if calls and criterion.get("ignore_args"):
        tools["calls"] = [call.name for call in calls]
    elif calls:
        tools["calls"] = [{"name": call.name, "arguments": call.args or {}} for call in calls]
        tools["arguments"] = "exact"
    if len(calls) > 1 and match_type not in ("2", "ANY_ORDER"):
        tools["order"] = "in_order"
    return tools | ({"max_calls": len(calls)} if match_type in ("0", "EXACT") else {})


def _rubric(rubrics: list[_Rubric] | None, test: Test) -> dict[str, Any]:
    criteria = [text for each in rubrics or () for text in each.rubric_content.values() if text]
    if criteria:
        test.remark("approximate", "rubrics", "judged with other prompts")
    return {"rubric": {"criteria": criteria}} if criteria else {}
