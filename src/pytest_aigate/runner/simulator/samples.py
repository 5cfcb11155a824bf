"""What each check is shown of a simulated conversation."""

from dataclasses import replace

from pytest_aigate.cases.case import SimulatedUser
from pytest_aigate.checks.base import Evaluator, Sample
from pytest_aigate.checks.judge.question import answer_text
from pytest_aigate.records.reply import Reply, user_messages


def sample_for(
    evaluator: Evaluator[object], last: Sample, user: SimulatedUser, replies: list[Reply]
) -> Sample:
    """`last` is the sample that a scripted conversation would give."""
    said = user_messages(user.opening, replies)[: len(replies)]
    sample = replace(last, replies=replies)
    if evaluator.reads_of_a_simulation == "last_answer":
        return sample
    if evaluator.reads_of_a_simulation == "all_answers":
        given, output = "\n".join(said), "\n".join(each.output for each in replies)
        shown = {"output": output}
        return replace(sample, input=given, reply=last.reply.model_copy(update=shown))
    turns = (
        f"{_spoken('user', message)}\n\n{_spoken('assistant', answer_text(reply))}"
        for message, reply in zip(said, replies, strict=True)
    )
    whole = {"output": "\n\n".join(turns), "structured_output": None}
    return replace(sample, input=_request(user), reply=last.reply.model_copy(update=whole))


def _spoken(role: str, text: str) -> str:
    """Later lines are indented, so that an answer cannot pass some off as the user's."""
    return f"{role}: " + "\n  ".join(text.splitlines())


def _request(user: SimulatedUser) -> str:
    lines = [f"A user came with this goal: {user.goal}"]
    if user.knows:
        lines += ["The user knew this, and would say it if asked:", *(f"- {e}" for e in user.knows)]
    lines.append("The answer is the whole conversation. Only the assistant's part is judged.")
    return "\n".join(lines)
