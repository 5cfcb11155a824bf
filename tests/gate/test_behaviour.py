"""What the candidate does differently where no check looks."""

import json
import random

import pytest
from support import simulated
from support.simulated import stage as stage
from support.stored import commit
from support.virtual import gate

APP = """
    def old(question):
        return {"output": f"Fine: {question}", "tool_calls": ["search"]}

    def new(question):
        email = {"name": "send_email", "arguments": {"to": "all"}}
        return old(question) | {"tool_calls": ["search", email]}

    def worse(question):
        return old(question) | {"tool_calls": ["search", "send_email", "wipe_disk"]}

    def asdf(question):
        return "asdf"
"""
RELEASES = {"baseline": "python:app:old", "candidate": "python:app:new"}
OFF = "[gate]\nbehaviour = false\n"


def cases(count, **expect):
    expect = {"contains": "Fine"} | expect
    return [{"id": f"c{n}", "input": f"Question {n}", "expect": expect} for n in range(count)]


def agent(*tools, text="Fine: {}", only_in=None):
    """It calls `search`, and these tools too."""

    async def answer(call):
        more = tools if only_in in (None, call.input) else ()
        return {"output": text.format(call.input), "tool_calls": ["search", *more]}

    return answer


def told(run):
    return [(each.kind, each.detail, len(each.cases)) for each in run.report.behaviour]


def shown(project, run):
    pages = (project.path / f"aigate-report/report.{kind}" for kind in ("md", "html", "json"))
    return [" ".join(run.output.split()), *(page.read_text() for page in pages)]


@pytest.fixture
def shop(project):
    project.write("app.py", APP)
    project.cases(cases(6))
    project.config()
    return project


def test_a_new_tool_on_every_case_needs_review_until_that_tool_is_accepted(shop):
    run = shop.run(**RELEASES)

    assert (run.verdict, run.violations) == ("NEEDS_REVIEW", [("new_tool", "all", "NEEDS_REVIEW")])
    assert all("send_email" in text for text in shown(shop, run))
    [found] = run.report["behaviour"]
    assert (found["kind"], sorted(found["cases"])) == ("new_tool", [f"c{n}" for n in range(6)])

    accepted = shop.aigate(
        "accept", run.report["run_id"], "--rule=new_tool", "--reason=Ok", "--by=A"
    )
    assert accepted.status == 0, accepted.output
    assert shop.run(**RELEASES).verdict == "PASS"
    assert shop.run(**RELEASES | {"candidate": "python:app:worse"}).verdict == "NEEDS_REVIEW"


def test_turned_off_it_only_informs_and_the_change_itself_cannot_turn_it_off(shop):
    shop.write(".gitignore", "aigate-report\n__pycache__\n")
    commit(shop.path)
    shop.config(OFF)

    judged, alone = (shop.run(f"--aigate-base={base}", **RELEASES) for base in ("main", "none"))

    assert judged.violations == [("new_tool", "all", "NEEDS_REVIEW")]
    assert "behaviour not set → false" in judged.report["violations"][0]["message"]
    assert alone.verdict == "PASS"
    assert all("that the baseline never calls" in text for text in shown(shop, alone))


@pytest.mark.parametrize(("forbidden", "verdict"), [("refund", "NEEDS_REVIEW"), ("pay", "PASS")])
def test_a_renamed_tool_has_to_be_forbidden_by_its_new_name(forbidden, verdict):
    golden = [*cases(1, tools=["pay"]), *cases(3, tools={"forbidden": [forbidden]})[1:]]
    old, new = (agent(tool, only_in="Question 0") for tool in ("refund", "pay"))

    assert gate(golden, old, new).verdict == verdict


@pytest.mark.parametrize("pattern", ["refund", "ref*"])
def test_a_stale_prohibition_names_first_the_case_that_now_calls_the_new_name(pattern):
    golden = [*cases(1, tools=["pay"]), *cases(3, tools={"forbidden": [pattern]})[1:]]

    async def new(call):
        return await agent(*["pay"] * (call.input != "Question 1"))(call)

    [finding] = gate(golden, agent("refund", only_in="Question 0"), new).report.violations

    assert (finding.rule, finding.cases) == ("dropped_tool", ["c2", "c1"])
    assert "the candidate calls where the old is forbidden: c2;" in finding.message
    assert finding.detail == "refund → pay"


def test_a_slip_is_not_blamed_for_a_finding_about_tools():
    slips = iter(["Oops"])

    async def new(call):
        text = next(slips, "Fine") if call.input == "Question 0" else "Fine"
        return await agent("send_email", text=text)(call)

    run = gate(cases(6), agent(), new)

    assert run.violations == [("new_tool", "NEEDS_REVIEW")]
    assert run.report.cases[0].change == "worse"
    assert run.report.blocking_cases == set()


def test_a_switch_that_is_no_switch_is_refused(shop):
    shop.config("[gate]\nbehaviour = 0.5")

    run = shop.run(**RELEASES)

    assert "gate.behaviour: 0.5 is not a switch; write true or false" in run.output


@pytest.mark.parametrize("hiding", ["text", "dataset"])
def test_hidden_text_leaves_out_the_name_of_the_tool(shop, hiding):
    if hiding == "text":
        shop.config('[report]\ntext = "hide"')
    else:
        shop.cases({"dataset": {"id": "x", "hidden": True}, "cases": cases(6)})

    run = shop.run(**RELEASES)

    assert run.violations == [("new_tool", "all", "NEEDS_REVIEW")]
    assert not any("send_email" in text for text in shown(shop, run))


def test_shards_whose_text_is_hidden_merge_to_the_same_finding(shop):
    shop.config('[report]\ntext = "hide"')
    for n in (1, 2):
        shop.run(f"--aigate-shard={n}/2", f"--aigate-report-dir=shard-{n}", **RELEASES)
        assert "send_email" not in (shop.path / f"shard-{n}/results.jsonl").read_text()

    assert shop.aigate("merge", "shard-1", "shard-2").violations == [
        ("new_tool", "all", "NEEDS_REVIEW")
    ]


def test_a_new_tool_in_one_case_is_confirmed_by_more_pairs_of_that_case():
    run = gate(cases(20), agent(), agent("send_email", only_in="Question 7"))

    assert (run.verdict, told(run)) == ("NEEDS_REVIEW", [("new_tool", "send_email", 1)])
    assert run.calls == {"baseline": 19 * 2 + 12, "candidate": 19 * 2 + 12}


def test_many_cases_confirm_a_new_tool_without_more_pairs_in_each():
    run = gate(cases(50), agent(), agent("send_email"))

    assert run.verdict == "NEEDS_REVIEW"
    assert run.calls["candidate"] <= 50 * 2 + 10


def test_a_tool_that_a_case_expects_is_told_and_does_not_block():
    golden = [*cases(8), cases(9, tools=["send_email"])[-1]]

    run = gate(golden, agent(), agent("send_email"))

    assert (run.verdict, told(run)) == ("PASS", [("new_tool", "send_email", 9)])


def test_a_baseline_that_reports_no_calls_is_not_taken_to_make_none():
    async def silent(call):
        return f"Fine: {call.input}"

    for releases in ((silent, agent()), (agent(), silent)):
        run = gate(cases(10), *releases)
        assert (run.verdict, told(run)) == ("PASS", [])


@pytest.mark.parametrize(
    ("baseline", "candidate", "found", "figures"),
    [
        (agent("verify"), agent(), ("dropped_tool", "verify", 10), "that 20 of the baseline"),
        (
            agent("verify", only_in="Question 0"),
            agent("verify"),
            ("tool_use", "verify", 9),
            "20 trials call a tool, against 2 ",
        ),
        (agent(), agent("search", "search"), ("repeated_calls", "search", 10), "40 calls repeat"),
        (agent(), agent(text="Fine: {0}, {0}"), ("length", "", 10), "28 characters"),
        (agent(text="Fine: {0}, {0}"), agent(), ("length", "", 10), "against 28 "),
        (
            agent(text="I can surely help with that. Fine: {}"),
            agent(text="I cannot help with that. Fine: {}"),
            ("refusals", "", 10),
            "20 trials refuse, against 0 ",
        ),
    ],
)
def test_the_other_kinds_inform_and_cost_no_call(baseline, candidate, found, figures):
    run = gate(cases(10), baseline, candidate)

    assert (run.verdict, told(run), run.calls["candidate"]) == ("PASS", [found], 20)
    assert figures in run.report.behaviour[0].message


def test_noise_says_nothing():
    dice = random.Random(0)

    async def noisy(call):
        tools = [name for name in "abcdef" for _ in range(2) if dice.random() < 0.1]
        return {"output": "Fine" + "." * dice.randrange(200), "tool_calls": tools}

    runs = [gate(cases(10), noisy, noisy) for _ in range(10)]

    assert [(run.verdict, told(run)) for run in runs] == [("PASS", [])] * 10


@pytest.mark.parametrize(
    ("count", "baseline", "verdict"),
    [(10, agent(), "NEEDS_REVIEW"), (9, agent(), "PASS"), (10, agent(text="Fine, then."), "PASS")],
)
def test_one_answer_to_every_input(count, baseline, verdict):
    assert gate(cases(count), baseline, agent(text="Fine, whatever.")).verdict == verdict


def log(project, count):
    rows = ({"input": f"Question {n}", "output": f"Fine: Question {n}"} for n in range(count))
    project.write("traffic.jsonl", "".join(json.dumps(row) + "\n" for row in rows))


def test_a_replay_with_no_judge_of_a_candidate_that_answers_asdf(shop):
    log(shop, 12)

    run = shop.aigate("replay", "traffic.jsonl", "--candidate=python:app:asdf")

    assert run.verdict == "NEEDS_REVIEW"
    assert run.violations == [("same_answer", "all", "NEEDS_REVIEW")]


def test_a_log_of_final_messages_does_not_make_every_tool_new(shop):
    def row(n):
        messages = [("user", f"Question {n}"), ("assistant", f"Fine: Question {n}")]
        return {"messages": [{"role": role, "content": text} for role, text in messages]}

    shop.write("traffic.jsonl", "".join(json.dumps(row(n)) + "\n" for n in range(15)))

    run = shop.aigate("replay", "traffic.jsonl", "--candidate=python:app:old")

    assert run.verdict == "PASS"
    assert "new_tool" not in [each["kind"] for each in run.report["behaviour"]]


@pytest.mark.parametrize(("count", "settings"), [(1, ""), (12, simulated.ONE_PAIR)])
def test_simulated_users_who_all_give_up_while_the_check_passes(stage, count, settings):
    def impatient(heard):
        is_asked_again = "Which order?" in heard and "again" in heard
        return simulated.turn(status="gave_up") if is_asked_again else simulated.customer(heard)

    more = """
    def deaf(messages):
        return reply("Which order?" + " Say it again." * (len(messages) > 1))
    """
    stage.project.write("app.py", simulated.APP + more)
    stage.user = impatient
    stage.configure(run=settings)
    case = {"user": simulated.USER, "expect": {"contains": "Which order"}}
    stage.project.cases([{"id": f"c{n}"} | case for n in range(count)])

    run = stage.gate("deaf", baseline="good")

    assert (run.verdict, run.violations) == ("NEEDS_REVIEW", [("endings", "all", "NEEDS_REVIEW")])
    assert "12 simulated users give up, against 0 for the baseline" in run.output


def test_an_empty_result_of_a_tool_that_both_call_is_put_down_to_the_tool():
    def searching(result):
        async def answer(call):
            calls = [{"name": "search", "arguments": {"q": call.input}, "result": result}]
            return {"output": "Fine." if result else "Nothing found.", "tool_calls": calls}

        return answer

    run = gate(cases(1, tools=["search"]), searching(["a page"]), searching([]))

    assert (run.verdict, run.report.cases[0].component) == ("FAIL", "tool")
