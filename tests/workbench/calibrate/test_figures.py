"""`aigate calibrate` on recorded verdicts."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_aigate.util.errors import ConfigError
from pytest_aigate.workbench.calibrate.measure import alpha, kappa, measure
from pytest_aigate.workbench.calibrate.rows import read_rows


@pytest.fixture
def calibrate(project):
    def run(rows, *options):
        numbered = ({"id": f"r{i}", "human": h, "judge": j} for i, (h, j) in enumerate(rows))
        project.recording("rows.jsonl", numbered)
        outcome = project.aigate("calibrate", "rows.jsonl", "--json", *options)
        assert outcome.status == 0, outcome.output
        return json.loads(outcome.output)

    return run


def lines_of(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def test_kappa_of_hout_duncan_and_sobel(calibrate):
    table = [[7, 7, 2, 3], [2, 8, 3, 7], [1, 5, 4, 9], [2, 8, 9, 14]]
    cells = [(i + 1, j + 1, n) for i, row in enumerate(table) for j, n in enumerate(row)]
    found = calibrate([(human, judge) for human, judge, n in cells for _ in range(n)])
    figures = [found[name] for name in ("n", "kappa", "weighted_kappa")]
    assert figures == pytest.approx([91, 0.1293, 0.3320], abs=5e-5)


def test_alpha_of_krippendorff(calibrate):
    raters = ["123321412...", "1233224125.3", ".3332342251.", "12332441251."]
    items = [[None if each == "." else int(each) for each in i] for i in zip(*raters, strict=True)]
    found = calibrate([(labels, 3) for labels in items])
    assert found["human_alpha"] == pytest.approx(0.8491, abs=5e-5)
    labels = [list(filter(None, each)) for each in items]
    assert alpha(labels, "preference") == pytest.approx(0.7434, abs=5e-5)
    assert not any("raters themselves" in note for note in found["notes"])


@given(st.lists(st.tuples(st.integers(1, 5), st.integers(1, 5)), min_size=1))
def test_agreement_is_at_most_one_and_ignores_who_is_first(pairs):
    swapped = [(b, a) for a, b in pairs]
    for figure in (kappa, *(lambda p, kind=each: alpha(p, kind) for each in KINDS)):
        if (value := figure(pairs)) is not None:
            assert value == pytest.approx(figure(swapped))
            assert value <= 1
            assert (value == 1) == (pairs == swapped)


KINDS = ("score", "pass_fail")


@pytest.mark.parametrize(
    ("judge", "right", "agree", "kappa_of_one_order", "calibrated"),
    [
        ("GPT-4/Vanilla", 84.5, 92.8, 0.657, True),
        ("ChatGPT/Vanilla", 40.0, 65.9, -0.184, False),
        ("Falcon/Vanilla", 56.4, 41.5, 0.120, False),
    ],
)
def test_llmbar(calibrate, public_data, judge, right, agree, kappa_of_one_order, calibrated):
    folder = public_data("llmbar")
    truth = {each["id"]: "AB"[each["label"] - 1] for each in lines_of(folder / "cases.jsonl")}
    rows = [
        (truth[each["id"]], ["AB"[int(each[order]) - 1] for order in ("winner_12", "winner_21")])
        for each in lines_of(folder / "judgments.jsonl")
        if each["judge"] == judge
    ]
    found = calibrate(rows)
    assert (found["n"], found["calibrated"]) == (419, calibrated)
    assert [round(100 * found[name], 1) for name in ("accuracy", "orders_agree")] == [right, agree]
    one_order = calibrate([(human, orders[0]) for human, orders in rows])
    assert round(one_order["kappa"], 3) == kappa_of_one_order


@pytest.mark.parametrize(
    ("criterion", "human_alpha", "spearman"),
    [
        ("Relevance", 0.138, 0.193),
        ("Coherence", -0.055, 0.258),
        ("Empathy", 0.116, 0.240),
        ("Surprise", 0.051, 0.057),
        ("Engagement", 0.180, 0.225),
        ("Complexity", 0.278, 0.331),
    ],
)
def test_hanna(calibrate, public_data, criterion, human_alpha, spearman):
    stories = lines_of(public_data("hanna") / "ratings.jsonl")

    def of(chosen):
        return calibrate(
            [(s["human"][criterion], s["judges"]["ChatGPT"][criterion]) for s in chosen]
        )

    found = of(stories)
    assert (round(found["human_alpha"], 3), found["calibrated"]) == (human_alpha, False)
    assert "raters themselves agree poorly" in found["notes"][0]
    assert round(of(s for s in stories if s["system"] != "Human")["spearman"], 3) == spearman


def test_correlations_match_hannas_own(calibrate, public_data):
    stories = lines_of(public_data("hanna") / "ratings.jsonl")
    found = calibrate(
        [(s["human"]["Relevance"], s["bleu"]) for s in stories if s["system"] != "Human"]
    )
    figures = [found[name] for name in ("pearson", "spearman", "kendall")]
    assert figures == pytest.approx([0.112428, 0.104094, 0.073779], abs=1e-6)


def test_pass_and_fail_go_by_the_majority(calibrate):
    found = calibrate(
        [
            (["pass", "pass", "fail"], "pass"),
            (["FAIL", "fail", True], "Pass"),
            ([0, "no", False], "fail"),
            ("fail", False),
            (["pass", "fail"], "pass"),
        ]
    )
    assert (found["n"], found["accuracy"], found["kappa"]) == (5, 0.75, 0.5)
    assert (found["false_pass_rate"], found["false_fail_rate"]) == (pytest.approx(1 / 3), 0)
    assert [each["id"] for each in found["disagreements"]] == ["r1"]
    assert any("1 row with no majority" in note for note in found["notes"])


def test_the_worst_disagreement_comes_first(calibrate):
    found = calibrate([(3, 4), (1, 5), (5, 5), (4, 2)])
    assert [each["id"] for each in found["disagreements"]] == ["r1", "r3", "r0"]
    assert (found["false_pass_rate"], found["false_fail_rate"]) == (1, 0.5)


def test_scores_need_pearson_as_well_as_kappa(calibrate):
    found = calibrate([(score, score) for score in (1, 2, 3, 4, 5)] * 3 + [(1, 5), (5, 1)])
    assert found["kappa"] > 0.8
    assert (found["calibrated"], found["shortfalls"][0].split()[0]) == (False, "pearson")


def test_a_judge_that_passes_everything_is_not_calibrated(calibrate):
    assert not calibrate([("pass", "pass")] * 40)["calibrated"]
    assert calibrate([("pass", "pass")] * 39 + [("fail", "pass")])["kappa"] == 0


def test_a_judge_that_skips_rows_is_not_calibrated(calibrate):
    right = [("pass", "pass"), ("fail", "fail")] * 15
    assert calibrate([*right, ("fail", None)])["calibrated"]
    found = calibrate([*right, *[("fail", None)] * 2])
    assert (found["n"], found["errors"], found["calibrated"]) == (30, 2, False)


def test_a_pass_mark_turns_the_judges_scores_into_verdicts(calibrate):
    rows = [("pass", 3), ("fail", 2), ("pass", 5)]
    assert calibrate(rows)["accuracy"] == pytest.approx(2 / 3)
    assert calibrate(rows, "--pass-mark", 3)["accuracy"] == 1


@pytest.mark.parametrize(
    "table",
    [
        'id,human,judge\na,"4;5;5",5\nb,"[1, 2, 1]",2\nc,"3,3,4",3.0\n',
        "Ratings, March\n\nID;Human 1;Human 2;Human 3;Judge\na;4;5;5;5\nb;1;2;1;2\n\nc;3;3;4;3,0\n",
        "\ufeffcase_id\trater_ana\trater_ben\trater_chi\trater_notes\tjudge_score\r\n"
        "a\t4\t5\t5\tfine\t5\r\nb\t1\t2\t1\t\t2\r\nc\t 3\t3 \t4\t\t3\r\n",
    ],
)
def test_a_table_reads_as_the_same_rows(calibrate, project, table):
    expected = calibrate([([4, 5, 5], 5), ([1, 2, 1], 2), ([3, 3, 4], 3)])
    project.write("rows.csv", table.encode())
    found = json.loads(project.aigate("calibrate", "rows.csv", "--json").output)
    assert found | {"disagreements": []} == expected | {"disagreements": []}


def test_a_row_of_totals_is_not_taken_for_an_answer(project):
    project.write("rows.csv", "id,human,judge\na,5,1\nb,1,5\nTotal,6,6\n")
    outcome = project.aigate("calibrate", "rows.csv")
    assert (outcome.status, "rows.csv:4: 'Total' looks like" in outcome.output) == (4, True)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "there are no rows"),
        ('{"human": 1, "judge": 1}\n{"human": ', "rows.jsonl:2: not JSON"),
        ('\n\n{"judge": 1}', "rows.jsonl:3: there is no `human`"),
        ('{"human": "great", "judge": 1}', 'human: "great" is not a label'),
        ('{"human": "4,5", "judge": 1}', "write 4.5, or 4;5"),
        ('{"human": 4, "judge": Infinity}', "judge: Infinity is not a label"),
        ('{"human": 4, "judge": "A"}', "judge: A is not a score"),
        ('{"human": [4, "A"], "judge": 4}', "human: A is not a score"),
        ('{"human": 4, "judge": [4, 5]}', "there are 2 verdicts"),
        ('{"human": "pass", "judge": 7}', "add --pass-mark"),
        ('{"human": 4}', "neither `judge` nor `output`"),
        ('{"id": 1, "human": 4, "judge": 4}\n' * 2, "the id '1' is also at rows.jsonl:1"),
        ("[" * 100_000, "not JSON"),
    ],
    ids=lambda value: value[:30],
)
def test_bad_rows_are_refused_with_their_place(project, content, message):
    project.write("rows.jsonl", content.encode())
    outcome = project.aigate("calibrate", "rows.jsonl")
    assert (outcome.status, message in outcome.output) == (4, True), outcome.output


_LABEL = st.sampled_from([None, 0, 1, 4, 2.5, -1, True, "A", "tie", "undecided", "pass", "", "x"])
_VALUE = _LABEL | st.lists(_LABEL, max_size=3) | st.dictionaries(st.text(max_size=1), _LABEL)


@given(rows=st.lists(st.fixed_dictionaries({"human": _VALUE, "judge": _VALUE}), max_size=3))
def test_any_rows_give_figures_or_a_clear_error(tmp_path_factory, rows):
    path = tmp_path_factory.getbasetemp() / "any.jsonl"
    path.write_text("\n".join(map(json.dumps, rows)))
    try:
        figures = measure(read_rows(path))
    except ConfigError as error:
        problems = error.problems
    else:
        problems = ()
        assert figures.n + figures.errors <= len(rows)
        assert not figures.calibrated or figures.kappa >= 0.6
    assert all("any.jsonl" in each for each in problems)


def test_the_summary_is_readable_and_cannot_drive_a_terminal(project):
    rows = [{"id": "a\x1b[2J", "human": [1, 2], "judge": 5}, {"id": "b", "human": 4, "judge": 4}]
    project.recording("rows.jsonl", rows)
    output = project.aigate("calibrate", "rows.jsonl").output
    assert output.startswith("NOT calibrated on 2 rows: kappa is 0.333, and needs 0.6")
    assert "a\\x1b[2J: people 1, 2; judge 5" in output
