"""The terminal, report.md, JUnit XML and metrics.prom."""

import json
import os
import re
from pathlib import Path
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from prometheus_client.parser import text_string_to_metric_families
from support import histories
from support.reports import HARD, broken, recorded, write_reports
from support.server import Response

from pytest_aigate.plugin import presenting
from pytest_aigate.records.report import RuleResult
from pytest_aigate.records.results import Diagnosis
from pytest_aigate.records.spending import Spending
from pytest_aigate.reports import markdown, terminal
from pytest_aigate.reports.progress import Pace, progress_line
from pytest_aigate.reports.summary import summarise

AWKWARD = (
    "<img src=x> **b** [l](//x) `c` | @team #12 www.x.io ]]> &lt;"
    "\x1b[2J\x00\r\n::error::x\n  ::stop-commands::y ##[group]z"
)
GFM = MarkdownIt("commonmark").enable(["table", "strikethrough"])


@pytest.fixture
def forty_broken(project):
    answers = {f"case-{n:02}": ("ok", "a long and winding reply " * 40) for n in range(40)}
    return recorded(project, answers)


def test_many_failures_do_not_bury_the_verdict(project, forty_broken):
    output = project.run(*forty_broken, "--junitxml=junit.xml").output
    before, summary = output.split("aigate: FAIL")
    assert len(re.findall(r"^_+ case-\d+ _+$", before, re.MULTILINE)) == 3
    assert "and 37 more failed cases (-v shows them)" in before
    lines = summary.strip().splitlines()
    assert len(lines) <= 40
    assert max(len(line) for line in lines if "aigate accept" not in line) <= 80
    assert lines[-2] == "FAIL: The candidate must not ship."
    assert "40 failed" in lines[-1]
    assert len(ElementTree.parse(project.path / "junit.xml").findall(".//failure")) == 40 + 1


def test_the_summary_opens_with_the_cause_what_changed_and_the_next_step(project, forty_broken):
    summary = project.run(*forty_broken).output.split("aigate: FAIL")[1]
    parts = (
        "FAIL max_",
        "No cause found (40 cases)",
        ", 40 cases",
        "Next: ",
        "Got worse",
        "\nslice ",
    )
    assert sorted(parts, key=summary.index) == list(parts)


def test_verbose_shows_every_failure(project, forty_broken):
    output = project.run(*forty_broken, "-v").output
    assert len(re.findall(r"^_+ case-\d+ _+$", output, re.MULTILINE)) == 40


def test_an_ordinary_failure_is_never_left_out(project, forty_broken):
    project.write("test_own.py", "def test_own(): assert 'mine' == 'yours'")
    assert "FAILED test_own.py::test_own" in project.run(".", *forty_broken).output


def test_a_slice_is_marked_only_by_its_own_rules(project):
    answers = {"leak": ("ok", "no")} | {f"fix-{n}": ("no", "ok") for n in range(3)}
    arguments = recorded(project, answers, expect=HARD)
    output = project.run(*arguments).output
    assert "FAIL hard_failure" in output
    assert not re.search(r"^all .*FAIL$", output, re.MULTILINE)


def test_a_pass_with_a_warning_does_not_claim_that_no_rule_is_breached():
    config = '[gate]\nmax_failures = { value = 0, severity = "warning" }'
    text = markdown.render(summarise(histories.gate([histories.case("FF")], config, among=20)))
    assert "**No blocking rule is breached." in text
    assert "**WARNING** max_failures" in text


def test_a_pass_says_what_fails_and_what_was_not_run_in_the_terminal_and_in_markdown():
    cases = [histories.case(history).named(history) for history in ("FF", "FP", "WW", "LP")]
    cases.append(histories.case().lost().named("lost"))
    config = "[gate]\nmax_pass_rate_regression = 0.2"
    report = histories.gate(cases, config, among=30, losses_to_confirm=2)
    document = summarise(report)
    lines = terminal.render(document.sections, 200)
    lines += terminal.closing(document, report.verdict, Path("absent"))
    for text in ("\n".join(line.text for line in lines), markdown.render(summarise(report))):
        assert "The candidate may ship. 1 case could not be finished." in text
        assert "1 case did worse in some trials, which may be chance" in text
        assert "1 case is now fixed" in text
        assert (
            "the candidate fails 3 of 30 cases, 1 in every trial and 2 in some; "
            "the baseline fails 2 of these too"
        ) in text
        assert "1 missing case, which could not be finished (lost)" in text.split("Not checked")[1]


def summary_of(report):
    return "\n".join(line.text for line in terminal.render(summarise(report).sections, 200))


def test_a_slip_of_the_baseline_is_not_set_against_a_broken_case():
    cases = [histories.case("LLLLFLLLLL"), histories.case("FF")]

    text = summary_of(histories.gate(cases, among=10))

    assert "Got worse: 1 case is now broken" in text
    assert "fails 2 of 10 cases; the baseline fails 1 of these too" in text


@pytest.mark.parametrize(
    ("pairs", "message"),
    [
        (
            ["FFLLLLLLLLLL"],
            "1 case broke; pass_rate did not move, since it counts only whole cases, in their "
            "first trials",
        ),
        (
            ["L" * 10, "WW"],
            "1 case broke; pass_rate did not move, but gains do not make up for cases that got "
            "worse",
        ),
    ],
)
def test_a_break_that_the_pass_rate_does_not_show_says_why(pairs, message):
    report = histories.gate(list(map(histories.case, pairs)), among=10)

    assert report.violations[0].message == message
    assert "counts against its slice, even where the rate did not fall" in summary_of(report)


def test_a_case_whose_old_form_broke_is_not_also_called_fixed():
    flipped = histories.case("W" * 9 + "F").named("flipped")
    flipped.result.diagnosis = Diagnosis(component="tool", problem="a slip")
    report = histories.gate([flipped, histories.case(histories.FIXED).named("mended")], among=10)
    report.broken_old_forms = histories.gate([broken("flipped")], losses_to_confirm=2).cases
    edited = RuleResult(rule="edited_case", verdict="NEEDS_REVIEW", message="", cases=["flipped"])
    report.violations = [edited]

    text = summary_of(report)

    assert "flipped (broken; " in text
    assert "Improved: 1 case is now fixed\n  cases: mended\n" in text
    assert "flipped (fixed" not in text
    assert "**Fixed:** mended\n" in markdown.render(summarise(report)).replace("\n\n- ", " ")


@pytest.mark.parametrize(
    ("history", "component", "heading"),
    [
        (histories.BROKEN, "tool", "Likely cause: tool"),
        (histories.BROKEN, "generation", "No cause found"),
        ("FF", "tool", "No cause found"),
    ],
)
def test_a_cause_is_named_only_for_a_new_failure_of_a_known_stage(history, component, heading):
    case = histories.case(history).named("a")
    case.result.diagnosis = Diagnosis(component=component, problem="wrong")

    text = summary_of(histories.gate([case], "[gate]\nmax_failures = 0", among=10))

    assert f"{heading} (1 case)\n  a (" in text


def test_when_both_releases_fail_everything_the_cause_is_shown(project, serve):
    url = serve(lambda request: Response({"detail": "no field `question`"}, 422)).url
    project.config("[run]\nrepetitions = 1")
    project.cases([{"id": f"c{n}", "input": "?", "expect": {"exact": "ok"}} for n in range(3)])
    outcome = project.run(baseline=f"{url}/old", candidate=f"{url}/new")
    summary = outcome.output.partition("aigate: ERROR")[2]
    reports = [project.path / f"aigate-report/report.{kind}" for kind in ("md", "html")]
    for text in (summary, *(each.read_text("utf-8") for each in reports)):
        assert "HTTP 422" in text
    assert not re.search("Can detect|olerated", summary)


def test_users_text_cannot_drive_the_terminal_the_runner_or_xml(project, monkeypatch):
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    project.config()
    project.write("app.py", "def new(text):\n    print(text)\n    return text")
    case = {"id": AWKWARD, "input": AWKWARD, "tags": ["<b>"], "description": AWKWARD}
    project.cases([case | {"expect": {"exact": "ok"}}])
    for capture in ("fd", "no"):
        options = ("--junitxml=junit.xml", "-ojunit_logging=all", f"--capture={capture}")
        outcome = project.run(*options, candidate="python:app:new")
        assert outcome.verdict == "FAIL"
        assert not re.search(r"[\x00\x1b\r]|##\[", outcome.output)
        commands = re.findall(r"^\s*::(\S+ ?\w*)", outcome.output, re.MULTILINE)
        assert commands == ["error title", "error file"]
        assert "]]>" in ElementTree.parse(project.path / "junit.xml").find(".//failure").text


def test_a_console_without_unicode(project, monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    outcome = project.run(*recorded(project, {"größe": ("ok", "否")}), process=True)
    assert "recorded:baseline.jsonl -> recorded:candidate.jsonl" in outcome.output
    assert "Traceback" not in outcome.output


@given(st.text(r"\`*_[]()<>&|~!#-+=$:/@. a1" + "\n", min_size=1, max_size=12))
def test_markdown_renders_any_text_as_that_text(text):
    cell = GFM.parse(f"| a |\n| - |\n| {markdown.escape(text)} |")[-5]
    assert {each.type for each in cell.children} <= {"text"}
    shown = "".join(each.content for each in cell.children).replace("\N{WORD JOINER}", "")
    assert shown.replace(" ", "") == "".join(text.split())


def test_report_md_holds_no_markup_link_or_mention_from_users(tmp_path):
    fixed = [histories.case("WW").named(name) for name in ("# title", "1. one", "- - -", AWKWARD)]
    write_reports(tmp_path, [broken(f"{AWKWARD}!", AWKWARD, tags=(AWKWARD,)), *fixed])
    page = GFM.render((tmp_path / "aigate-report/report.md").read_text("utf-8"))
    assert not re.search(r"<(img|a|code|h1|ol|hr|b)\b|@team|#12|www\.x", page)
    assert "<li># title</li>" in page


def test_metrics_prom(tmp_path):
    cases = [
        broken("a", tags=('say "hi"\\',)),
        histories.measured("quality", [4, 4], [5, 5], stale=True).named("b"),
        histories.compared("candidate", "candidate").named("c"),
    ]
    write_reports(tmp_path, cases)
    text = (tmp_path / "aigate-report/metrics.prom").read_text()
    samples = {
        (each.name.removeprefix("ai_eval_"), *each.labels.values()): each.value
        for family in text_string_to_metric_families(text)
        for each in family.samples
    }
    expected = {
        ("runs", "FAIL"): 1,
        ("runs", "PASS"): 0,
        ("cases", "broken"): 1,
        ("stale_cases",): 1,
        ("gate_violations", "FAIL"): 1,
        ("pass_rate", "baseline", "all"): 1,
        ("pass_rate", "candidate", "all"): 0.5,
        ("pass_rate", "candidate", 'say "hi"\\'): 0,
        ("score", "quality", "candidate", "all"): 5,
        ("evaluator_error_rate", "all"): 0,
        ("candidate_win_rate", "all"): 1,
        ("latency_seconds", "95", "candidate", "all"): 0.1,
        ("cost", "candidate", "all"): 0.01,
    }
    assert {key: samples.get(key) for key in expected} == pytest.approx(expected)


def test_the_progress_line():
    spent = Spending(calls={"baseline": 700, "judge": 500}, cost={"judge": 1.5})
    pace = Pace(resumed=0)
    assert progress_line(0, 9, Spending(), 4, pace) == "aigate: 0/9 cases, 0 calls, 4 s so far"
    progress_line(10, 1000, spent, 5, pace)
    line = "aigate: 300/1,000 cases, 1,200 calls, cost 1.50 USD, about 2 min 20 s left"
    assert progress_line(300, 1000, spent, 63, pace) == line


@pytest.mark.parametrize("resumed", [0, 50])
def test_the_time_left_counts_neither_start_up_nor_resumed_cases(resumed):
    pace = Pace(resumed)

    endings = [
        progress_line(resumed + done, resumed + 12, Spending(), seconds, pace).split(", ")[-1]
        for done, seconds in ((0, 1), (1, 22), (2, 22.5), (4, 23.5))
    ]

    assert endings == ["1 s so far", "22 s so far", "22 s so far", "about 4 s left"]


@pytest.fixture
def six_live_cases(project):
    project.config('[run]\ncandidate = "python:app:new"\nrepetitions = 1\nconcurrency = 2')
    project.cases([{"id": f"c{n}", "input": f"{n}", "expect": {"exact": "ok"}} for n in range(6)])
    project.write("app.py", "def new(text): return 'ok'")


def test_without_a_terminal_progress_is_a_plain_line_now_and_then(
    project, six_live_cases, monkeypatch
):
    assert "aigate: 1/6" not in project.run().output
    monkeypatch.setattr(presenting, "FIRST_LINE_S", 0)
    output = project.run().output
    assert len(re.findall(r"^aigate: [1-6]/6 cases, [1-6] calls?", output, re.M)) == 1
    assert "\x1b" not in output


@pytest.mark.parametrize("workers", ["0", "2"])
@pytest.mark.slow
def test_on_a_terminal_progress_is_live_and_leaves_no_trace(
    project, six_live_cases, monkeypatch, workers
):
    pty, pyte = pytest.importorskip("pty"), pytest.importorskip("pyte")
    monkeypatch.setenv("TERM", "xterm")
    project.write(
        "app.py",
        """
        import os, time

        def new(text):
            while int(text) >= 4 and not os.path.exists("go"):
                time.sleep(0.01)
            return "ok"
        """,
    )
    ours, theirs = pty.openpty()
    process = project.start(f"-n{workers}", stdout=theirs, stderr=theirs)
    os.close(theirs)
    screen = pyte.HistoryScreen(80, 5)  # so short that the line has to make room for itself
    stream, seen = pyte.ByteStream(screen), False
    try:
        while chunk := os.read(ours, 4096):
            stream.feed(chunk)
            if re.match(r"aigate: [2-4]/6 cases, [2-6] calls, ", screen.display[-1]):
                seen = project.write("go", "")
    except OSError:  # the terminal closed
        pass
    finally:
        project.write("go", "")
        os.close(ours)
    assert process.wait() == 0
    assert seen
    above = ["".join(line[x].data for x in range(80)) for line in screen.history.top]
    text = "\n".join([*above, *screen.display])
    assert "/6 cases" not in text
    assert re.search(r"\.{6} +\[100%\]", text)


def test_each_case_carries_its_results_as_a_property(project):
    expect = {"contains": "never", "overlap": 0.5, "reference": "one two three four"}
    project.cases([{"id": "a", "input": "q", "expect": expect}])
    said = project.recording("said.jsonl", [{"case_id": "a", "output": "one two three five"}])

    project.run("--junitxml=junit.xml", candidate=said)

    written = ElementTree.parse(project.path / "junit.xml").find(".//property[@name='aigate']")
    assert json.loads(written.get("value")) == {
        "case": "a",
        "candidate": {
            "runs": 1,
            "passed": 0,
            "checks": {"contains": ["failed"], "overlap": ["passed"]},
            "scores": {"overlap": [0.75]},
        },
    }
