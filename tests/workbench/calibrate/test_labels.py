"""`aigate label export` and `import`."""

import csv
import json

import openpyxl
import pytest
from support.judged import JUDGED, POLICY, words

from pytest_aigate.workbench.spreadsheets import read_table

POLITE = {"rubric": "It is polite."}


@pytest.fixture
def run(bench):
    bench.gate(POLITE, [f"Please, {i}." for i in range(12)], [f"No, {i}." for i in range(12)])
    return bench.project


def export(project, *options):
    outcome = project.aigate("label", "export", "--seed", 1, *options)
    assert outcome.status == 0, outcome.output
    return json.loads((project.path / "labels/key.json").read_text())["items"]


def rows_of(path):
    return [row.cells for row in read_table(path).rows]


def careful(answer):
    return 5 if "please" in words(answer) else 2


def fill(path, label=careful):
    book = openpyxl.load_workbook(path)
    headings = [cell.value for cell in book.active[1]]
    for row in book.active.iter_rows(min_row=2):
        row[-2].value = label(row[headings.index("answer")].value)
    book.save(path)


def imported(project, *options):
    outcome = project.aigate("label", "import", "--json", *options)
    return json.loads(outcome.output) if outcome.status == 0 else outcome


def test_sheets_are_blind_shuffled_and_a_tenth_known(run):
    items = export(run, "--size", 20)
    assert sum(each["known"] is not None for each in items.values()) == 2
    sheets = [rows_of(run.path / f"labels/rater-{number}.xlsx") for number in (1, 2, 3)]
    orders = [[row["item"] for row in rows] for rows in sheets]
    assert all(sorted(order) == sorted(items) for order in orders)
    assert (len(items), len(set(map(tuple, orders)))) == (20, 3)
    shown = words(json.dumps(sheets[0]))
    assert not shown & {"baseline", "candidate", "c1", "by", "known"}
    assert {"please", "no", "polite"} <= shown


def test_from_a_run_to_a_calibration_with_no_further_call(run, bench):
    export(run, "--raters", "ana,ben,chi")
    fill(run.path / "labels/ana.xlsx")
    fill(run.path / "labels/ben.xlsx")
    fill(run.path / "labels/chi.xlsx", lambda _: 5)
    found = imported(run)
    assert [(each["flagged"], each["used"]) for each in found["raters"]] == [
        (False, True),
        (False, True),
        (True, False),
    ]
    assert (found["rows"], found["human_alpha"]) == (24, 1)
    assert "chi: 27 labelled, 0 blank, 0 of 3 known answers right; FLAGGED" in (
        run.aigate("label", "import").output
    )
    bench.requests.clear()
    output = run.aigate("calibrate", "labels/labels.jsonl").output
    assert output.startswith("NOT calibrated on 24 rows: it needs 30 rows.")
    assert bench.requests == []
    assert imported(run, "--keep-flagged")["human_alpha"] < 0.7


def test_a_sheet_that_excel_saved_another_way_reads_the_same(run):
    export(run, "--raters", "ana")
    rows = sorted(rows_of(run.path / "labels/ana.xlsx"), key=lambda row: row["answer"])
    with (run.path / "labels/Ana (done).csv").open("w", encoding="utf-8-sig", newline="") as file:
        written = [[f" {careful(r['answer'])},0", r["item"].upper(), r["question"]] for r in rows]
        csv.writer(file, delimiter=";").writerows([["Ana's"], ["Label", "Item", "q"], *written, []])
    run.write("labels/~$ana.xlsx", "the lock file of an open workbook")
    [rater] = imported(run)["raters"]
    assert (rater["name"], rater["labelled"], rater["flagged"]) == ("ana", 27, False)
    fill(run.path / "labels/ana.xlsx")
    assert "both hold ana's labels" in imported(run).output


@pytest.mark.parametrize("suffix", ["xlsx", "csv"])
def test_no_cell_is_a_formula_and_no_secret_is_written(bench, suffix, monkeypatch):
    bench.gate(POLITE, ["=HYPERLINK(A1)", "@SUM(1)", "It is opensesame"], input="-1+1")
    monkeypatch.setenv("LATER_TOKEN", "opensesame")
    items = export(bench.project, "--format", suffix, "--raters", 1)
    path = bench.project.path / f"labels/rater-1.{suffix}"
    if suffix == "xlsx":
        assert not any(c.data_type == "f" for r in openpyxl.load_workbook(path).active for c in r)
    else:
        cells = [cell for row in csv.reader(path.open(encoding="utf-8-sig")) for cell in row]
        assert not any(cell.startswith(tuple("=+-@")) for cell in cells)
    assert "=HYPERLINK(A1)" in [row["answer"] for row in rows_of(path)]
    assert "opensesame" not in json.dumps([items, rows_of(path)])


@pytest.mark.parametrize("key", sorted(JUDGED.keys() - {"similar", "rubric"}))
def test_every_check_can_be_labelled_and_its_known_answers_are_right(bench, key):
    example, project = JUDGED[key], bench.project
    count, asked = 9, "Returns take days?"
    project.cases(
        [{"id": f"c{i}", "input": asked + "?" * i, "expect": example.expect} for i in range(count)]
    )
    releases = {
        side: project.recording(f"{side}.jsonl", bench.rows([reply] * count))
        for side, reply in (("baseline", example.failing), ("candidate", example.passing))
    }
    project.run(**releases)
    items = export(project, "--raters", 1, "--format", "csv").values()
    known = [each["texts"] | {"human": each["known"]} for each in items if each["known"]]
    project.recording("known.jsonl", [row | {"id": i} for i, row in enumerate(known)])
    found = json.loads(project.aigate("calibrate", "known.jsonl", "--json").output)
    assert (found["check"], found["n"], found["accuracy"]) == (key, len(known), 1)
    if key == "pairwise":
        firsts = {each["texts"]["output_a"] for each in items if not each["known"]}
        assert firsts == {example.passing, example.failing}


def test_known_items_of_your_own(run):
    run.recording("known.jsonl", [{"input": "Why?", "output": POLICY, "human": 4}])
    items = export(run, "--known", "known.jsonl").values()
    assert [(each["texts"]["output"], each["known"]) for each in items if each["known"]] == [
        (POLICY, 4)
    ]


def test_a_second_export_does_not_overwrite_raters_work(run):
    export(run)
    fill(run.path / "labels/rater-1.xlsx")
    assert "would be lost" in run.aigate("label", "export").output
    assert imported(run)["raters"][0]["labelled"] == 27
    assert run.aigate("calibrate", "labels/rater-1.xlsx").output.count("aigate label import") == 1


def test_a_hidden_dataset_is_not_exported(bench):
    case = {"id": "c0", "input": "Secret?", "expect": POLITE}
    bench.project.cases({"dataset": {"id": "held-out", "hidden": True}, "cases": [case]})
    bench.project.run(candidate=bench.project.recording("r.jsonl", bench.rows(["Please."])))
    assert "outside hidden datasets" in bench.project.aigate("label", "export").output
    assert not (bench.project.path / "labels").exists()


@pytest.mark.parametrize(
    ("label", "message"),
    [
        (7, "rater-1.xlsx:2: the label 7 should be a score from 1 to 5"),
        ("good", '"good" is not a label'),
        (None, "no sheet holds a label"),
        (5, "only flagged raters"),
    ],
)
def test_unusable_labels_are_refused(run, label, message):
    export(run, "--raters", 1)
    fill(run.path / "labels/rater-1.xlsx", lambda _: label)
    outcome = imported(run)
    assert (outcome.status, message in outcome.output) == (4, True), outcome.output
    assert not (run.path / "labels/labels.jsonl").exists()
