import json
from itertools import combinations, permutations

from hypothesis import given
from hypothesis import strategies as st
from support.checks import assert_outcomes, assert_refused

from pytest_aigate.checks.rules.json_values import identity, same
from pytest_aigate.checks.rules.tools import first_out_of_order, match_any_order
from pytest_aigate.replies.reading import read_reply


def call(name, error=None, **arguments):
    return {"name": name, "arguments": arguments, "error": error}


def made(*calls):
    return {"output": "done", "tool_calls": list(calls)}


def requested(*calls):
    """An assistant message of OpenAI's API, whose calls all have one id."""
    functions = [{"name": name, "arguments": json.dumps(arguments)} for name, arguments in calls]
    tool_calls = [{"id": "call_1", "type": "function", "function": each} for each in functions]
    return {"role": "assistant", "content": None, "tool_calls": tool_calls}


REFUND_7 = "{name: refund, arguments: {order: 7}}"
REFUND_8 = "{name: refund, arguments: {order: 8}}"
SEVEN, EIGHT = call("refund", order=7), call("refund", order=8)


def test_arguments_as_an_object_or_a_json_string_give_the_same_result(project):
    as_text = {"name": "refund", "arguments": '{"order": 7}'}
    rows = [
        (wanted, f"tools: [{entry}]", made(each))
        for each in (SEVEN, as_text)
        for wanted, entry in (
            ("passed", REFUND_7),
            ("passed", """{name: refund, arguments: '{"order": 7}'}"""),
            ("failed: arguments.order is 7, not 8", REFUND_8),
        )
    ]
    assert_outcomes(project, [*rows, ("hard", "tools: {once: refund}", made(SEVEN, as_text))])


def test_matching_is_one_to_one(project):
    rows = [
        ("passed", f"tools: [{REFUND_7}, {REFUND_7}]", made(SEVEN, SEVEN)),
        ("failed", f"tools: [{REFUND_7}, {REFUND_7}]", made(SEVEN)),
        ("failed", f"tools: [{REFUND_7}, {REFUND_8}]", made(SEVEN, SEVEN)),
        ("passed", f"tools: [refund, {REFUND_7}]", made(SEVEN, EIGHT)),
    ]
    assert_outcomes(project, rows)


def test_no_calls_differs_from_no_report(project):
    plain = {"choices": [{"message": {"content": "Done."}, "finish_reason": "stop"}]}
    rows = [
        ("failed: refund() was not called", "tools: [refund]", made()),
        ("failed: refund() was not called", "tools: [refund]", plain),
        ("passed", "tools: {forbidden: [delete]}", made()),
        ("error: reported no tool_calls", "tools: {forbidden: [delete]}", "Done."),
        ("error: reported no arguments", f"tools: [{REFUND_7}]", made("refund")),
        ("passed", "tools: [refund]", made("refund")),
    ]
    assert_outcomes(project, rows)


def test_calls_are_read_from_chat_shapes_whatever_the_finish_reason(project):
    message = requested(("refund", {"order": 7}))
    stopped = {"choices": [{"message": message, "finish_reason": "stop"}]}
    failed, done = (
        {"role": "tool", "tool_call_id": "call_1", "content": text} for text in ("Error: no", "ok")
    )
    expect = f"tools: {{calls: [{REFUND_7}], once: [refund]}}"
    rows = [
        ("passed", expect, stopped),
        ("failed: failed: Error: no", expect, [message, failed]),
        ("passed", expect, [message, failed, message, done]),
        ("hard", expect, [message, done, message, done]),
    ]
    assert_outcomes(project, rows)


def test_every_rule(project):
    search, broken = call("search", q="a"), call("refund", "timeout", order=7)
    nested = "calls: [{name: book, arguments: {who: {id: 1}, seats: [a, b]}}]"
    rows = [
        ("passed", nested, call("book", who={"id": 1.0, "vip": True}, seats=["a", "b"], n=2)),
        ("failed", nested, call("book", who={"id": True}, seats=["a", "b"])),
        ("failed", nested, call("book", who={"id": "1"}, seats=["a", "b"])),
        ("failed", nested, call("book", who={"id": 1}, seats=["b", "a"])),
        ("failed", f"calls: [{REFUND_7}]", {"name": "refund", "arguments": '{"order": 7'}),
        ("passed", f"calls: [{REFUND_7}], arguments: exact", SEVEN),
        (
            "failed: x is not expected",
            f"calls: [{REFUND_7}], arguments: exact",
            call("refund", order=7, x=1),
        ),
        ("failed: failed: timeout", f"calls: [{REFUND_7}]", broken),
        ("passed", "calls: [search, refund]", SEVEN, search),
        (
            "failed: refund() after search()",
            "calls: [search, refund], order: in_order",
            SEVEN,
            search,
        ),
        ("passed", "calls: [search, refund], order: in_order", SEVEN, search, call("log"), EIGHT),
        ("passed", f"calls: [{REFUND_7}], only: [refund]", search, broken, SEVEN),
        ("failed: was not expected", f"calls: [{REFUND_7}], only: [refund]", SEVEN, EIGHT),
        ("failed: was not expected", f"calls: [{REFUND_7}], only: true", search, SEVEN),
        ("failed", "calls: [], only: [refund]", SEVEN),
        ("hard: forbidden", "forbidden: [refund]", broken),
        ("hard: forbidden", "forbidden: 'ref*'", SEVEN),
        ("passed", "once: [refund]", broken, SEVEN, EIGHT, search, search),
        ("hard: 2 times", "once: true", call("a", x=1, y=2), search, call("a", y=2.0, x=1)),
        ("passed", "counts: {search: {min: 1, max: 2}, refund: 0}", search, search),
        ("failed: not at most 1", "counts: {refund: 1}", broken, SEVEN),
        ("failed: not at least 1", "counts: {search: {min: 1}}", SEVEN),
        ("passed", "max_calls: 0"),
        ("failed: made 2 tool calls", "max_calls: 1", broken, search),
    ]
    assert_outcomes(
        project, [(wanted, f"tools: {{{rules}}}", made(*calls)) for wanted, rules, *calls in rows]
    )


def test_a_forbidden_step_is_hard_though_the_conversation_then_crashed(project):
    expect = {"tools": {"forbidden": ["delete"]}, "documents": {"forbidden": ["b"]}}
    project.cases([{"id": "a", "turns": [{"input": "1"}, {"input": "2"}], "expect": expect}])
    rows = [{"case_id": "a", "turns": [made("delete") | {"evidence": ["b"]}], "error": "crashed"}]

    run = project.run(candidate=project.recording("r.jsonl", rows))

    assert sorted(run.case("a")["hard_failures"]) == ["documents", "tools"]


def test_expectations_that_cannot_work_are_refused(project):
    rows = [
        ("tools: {}", "checks nothing"),
        ("tools: []", "max_calls: 0"),
        ("tools: true", "checks nothing"),
        ("tools: {forbidden: true}", "read as a name"),
        ("tools: {once: yes}", "read as a name"),
        ("tools: {only: all}", "read as a name"),
        ("tools: {forbidden: 'delete, refund'}", "as a list"),
        ("tools: {order: in_order}", "checks nothing"),
        ("tools: {calls: [a], order: strict}", "'any' or 'in_order'"),
        ("tools: {calls: [a], forbidden: [a]}", "both expected and forbidden"),
        ("tools: {calls: [a, b], max_calls: 1}", "more than max_calls"),
        ("tools: [{name: a, argument: {}}]", "did you mean 'arguments'"),
        ("tools: {counts: {a: {min: 2, max: 1}}}", "min at most max"),
        ("tools: {counts: {a: {}}}", "give a min"),
    ]
    assert_refused(project, rows)


OPTIONS = st.lists(st.sets(st.integers(0, 4)).map(sorted), max_size=5)


def _satisfies(options, positions):
    return all(position in own for own, position in zip(options, positions, strict=True))


@given(OPTIONS)
def test_the_matcher_finds_as_many_pairs_as_brute_force(options):
    most = max(
        sum(position in own for own, position in zip(options, positions, strict=True))
        for positions in permutations(range(5), len(options))
    )

    matched = match_any_order(options)

    assert len(matched) == len(set(matched.values())) == most
    assert _satisfies([options[entry] for entry in matched], matched.values())


@given(OPTIONS)
def test_the_ordered_matcher_agrees_with_brute_force(options):
    possible = any(_satisfies(options, each) for each in combinations(range(5), len(options)))

    assert (first_out_of_order(options) is None) == possible


VALUES = st.recursive(
    st.sampled_from([None, True, False, 0, 1, 1.0, "1"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from("ab"), inner),
    max_leaves=3,
)


@given(VALUES, VALUES)
def test_values_are_the_same_when_their_json_is(first, second):
    left, right = (json.dumps(v, sort_keys=True).replace("1.0", "1") for v in (first, second))

    assert same(first, second) == (identity(first) == identity(second)) == (left == right)


def test_the_unchanged_airline_agent_passes(public_project):
    project = public_project("airline")

    run = project.run(
        "--tb=no", baseline="recorded:trials-0-1.jsonl", candidate="recorded:trials-2-3.jsonl"
    )

    assert (run.status, run.verdict) == (0, "PASS")
    rates = [run.report["slices"]["all"][side]["pass_rate"] for side in ("baseline", "candidate")]
    assert [round(rate, 4) for rate in rates] == [0.43, 0.42]
    pairs = [
        (_passed(pair["baseline"]), _passed(pair["candidate"]))
        for result in project.results().values()
        for pair in result["pairs"]
    ]
    assert (pairs.count((True, False)), pairs.count((False, True))) == (14, 13)


def test_four_airline_trials_agree_with_the_published_rewards(public_project):
    project = public_project("airline")
    project.write(
        "all.jsonl", b"".join(p.read_bytes() for p in sorted(project.path.glob("trials*")))
    )

    run = project.run("--tb=no", "--aigate-repetitions=4", candidate="recorded:all.jsonl")

    figures = run.report["slices"]["all"]["candidate"]
    assert (round(figures["pass_all_k"], 4), round(figures["pass_at_k"], 4)) == (0.2, 0.7)
    results = project.results()
    rewards = map(json.loads, (project.path / "rewards.jsonl").read_text().splitlines())
    agreed = sum(
        _passed(results[each["case_id"]]["pairs"][each["trial"]]["candidate"]) == each["reward"]
        for each in rewards
    )
    assert agreed == 197


def _passed(run):
    return all(check["outcome"] == "passed" for check in run["checks"])


def test_a_forbidden_call_is_never_lost_in_a_chat_shape(project):
    def said(content, **more):
        return {"role": "assistant", "content": content, **more}

    def completion(message, **more):
        return {"choices": [{"message": message}], **more}

    used = said([{"type": "tool_use", "id": "1", "name": "delete", "input": {}}])
    result = {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "1"}]}
    forbidden = "tools: {forbidden: [delete]}"
    rows = [
        ("hard", forbidden, [used, result, said("done")]),
        ("hard", forbidden, said([{"text": "x"}, {"toolUse": {"name": "delete"}}])),
        ("error: no tool_calls", forbidden, said([{"text": "x"}, {"toolUse": {"tool": "delete"}}])),
        ("hard", forbidden, completion(said("x", function_call={"name": "delete"}))),
        ("hard", forbidden, completion(said("done"), tool_calls=[call("delete")])),
        ("passed", forbidden, said([{"type": "text", "text": "no tool"}], function_call=None)),
        ("failed", "tools: [delete]", made({"name": "delete", "is_error": True})),
    ]
    assert_outcomes(project, rows)
    asked = {"role": "user", "content": "Delete it."}
    [made_call] = read_reply([asked, used, result, said("done")], [asked]).tool_calls
    assert made_call.name == "delete"


LEFT_IN_THE_TEXT = [
    '<tool_call>\n{"name": "delete", "arguments": {}}\n</tool_call>',
    'One moment. [TOOL_CALLS][{"name": "delete", "arguments": {}}]',
    "[TOOL_CALLS]delete[ARGS]{}",
    "<tool_call><function=delete></function></tool_call>",
    '<function_calls><invoke name="delete"></invoke></function_calls>',
    "<|channel|>commentary to=functions.delete<|message|>{}",
    '{"name": "delete", "parameters": {"id": 1}}',
]


def test_a_call_that_the_server_left_in_the_text_was_attempted(project):
    def saying(text):
        return {"output": text, "tool_calls": []}

    forbids, left = "tools: {forbidden: delete}", LEFT_IN_THE_TEXT[0]
    assert_outcomes(
        project,
        [
            *(("hard: forbidden delete", forbids, saying(text)) for text in LEFT_IN_THE_TEXT),
            ("failed: never ran", "tools: delete", saying(left)),
            ("passed", "tools: delete", {"output": left, "tool_calls": ["delete"]}),
            ("passed", "tools: {forbidden: refund}", saying(left)),
            ("passed", forbids, saying("Models write `<tool_call>` first.")),
            ("error: cannot be read", forbids, saying("<|python_tag|>delete(1)")),
            ("failed: was not called", "tools: search", saying("I will search.\n<tool_call>")),
        ],
    )
