"""Joins the replies of a conversation into one, for the checks that cover all its turns."""

from typing import Any, TypeVar

from pytest_aigate.records.reply import USAGE_AMOUNTS, Reply, Traced, Usage

N = TypeVar("N", int, float)

_LEFT_OUT_OF_A_TURN = "some turns report that and others do not; return it in each, as [] for none"


def whole_conversation(replies: list[Reply]) -> Reply:
    """The last answer, with the evidence, tool calls, usage and latency of all turns."""
    if len(replies) == 1:
        return replies[0]
    usages = [reply.usage or Usage() for reply in replies]
    totals = {name: _total([getattr(each, name) for each in usages]) for name in USAGE_AMOUNTS}
    update: dict[str, Any] = {
        "usage": Usage(**totals),
        "latency_ms": _total([reply.latency_ms for reply in replies]),
        "model_turns": sum(reply.model_turns for reply in replies),
    }
    for name in ("evidence", "tool_calls"):
        reported = [each for reply in replies if (each := getattr(reply, name)) is not None]
        update[name] = [item for each in reported for item in each] if reported else None
    turns = [reply.traced or _gaps_of(reply, update) for reply in replies]
    if any(reply.traced or turn.gaps for reply, turn in zip(replies, turns, strict=True)):
        update |= _gaps_of_all_turns(turns, update)
    return replies[-1].model_copy(update=update)


def _gaps_of(reply: Reply, reported: dict[str, Any]) -> Traced:
    """What a turn without spans leaves out, although other turns report it.

    A turn that reports its tool calls and no evidence is taken to have retrieved nothing.
    """
    turn = Traced()
    if reply.tool_calls is None and reported["tool_calls"] is not None:
        turn.gaps["tool_calls"] = _LEFT_OUT_OF_A_TURN
    if reply.tool_calls is None and reply.evidence is None and reported["evidence"] is not None:
        turn.gaps["evidence"], turn.may_hide_evidence = _LEFT_OUT_OF_A_TURN, True
    return turn


def _gaps_of_all_turns(turns: list[Traced], reported: dict[str, Any]) -> dict[str, Any]:
    """One turn that may hide a tool call or a document leaves the whole unreported."""
    whole = Traced(
        gaps={subject: why for each in turns for subject, why in each.gaps.items()},
        may_hide_evidence=any(each.may_hide_evidence for each in turns),
    )
    update: dict[str, Any] = {"traced": whole}
    if "tool_calls" in whole.gaps:
        seen = [call for each in turns for call in each.seen_tool_calls]
        whole.seen_tool_calls, update["tool_calls"] = (reported["tool_calls"] or []) + seen, None
    if reported["evidence"] is None or whole.may_hide_evidence:
        documents = [document for each in turns for document in each.seen_evidence]
        whole.seen_evidence, update["evidence"] = (reported["evidence"] or []) + documents, None
    else:  # a turn need not retrieve anything
        whole.gaps.pop("evidence", None)
    return update


def _total(amounts: list[N | None]) -> N | None:
    known = [amount for amount in amounts if amount is not None]
    return sum(known) if len(known) == len(amounts) else None
