import json
import shutil

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from openpyxl import Workbook
from support.importing import Import

from pytest_aigate.workbench.importers.found import tags_in
from pytest_aigate.workbench.spreadsheets import write_table

PUBLISHED = {
    "deepeval/convo_goldens.json": (15, 0),
    "deepeval/goldens.csv": (15, 0),
    "deepeval/goldens.json": (15, 0),
    "openai_evals/logic.jsonl": (10, 0),
    "openai_evals/test_fuzzy_match.jsonl": (3, 0),
    "openai_evals/test_match.jsonl": (3, 0),
    "promptfoo/g-eval/promptfooconfig.yaml": (5, 0),
    "promptfoo/multiple-translations-scenarios/promptfooconfig.yaml": (9, 0),
    "promptfoo/rag-eval/promptfooconfig.yaml": (2, 0),
    "promptfoo/self-grading/tests.csv": (10, 0),
    "promptfoo/simple-csv/promptfooconfig.yaml": (4, 4),
    "promptfoo/simple-csv/tests.csv": (4, 4),
    "ragas/testset_2.csv": (10, 0),
}


def test_published_files_import_whole_and_collect_together(project, public_data):
    shutil.copytree(public_data("importer"), project.path / "source")
    files = project.path.glob("source/**/*.[cjy]*")
    assert {each.relative_to(project.path / "source").as_posix() for each in files} == {*PUBLISHED}
    project.config()
    for index, (name, counts) in enumerate(PUBLISHED.items()):
        summary = Import(project, f"source/{name}", out=f"golden/{index}.yaml").summary
        assert (summary["cases"], summary["drafts"]) == counts, name
    assert "105 tests collected" in project.run("golden", "--collect-only", "-q").output


def own(project, text, *options):
    return Import(project, project.write("sheet.csv", text), *options)


def content(case):
    return {key: value for key, value in case.items() if key != "provenance"}


@pytest.mark.parametrize("name", ["clean.csv", "excel.csv", "book.xlsx"])
def test_a_teams_sheet_gives_the_same_cases_however_it_is_saved(project, name):
    header = ["ID", "Question", "Expected answer", "Must contain", "Category", "Risk"]
    rows = [
        ["007", "=Open?", "no", "", "All, Opening Hours", "High"],
        ["", "Cost?", "", "5|€", "", ""],
    ]
    write_table(project.path / "book.xlsx", ["Our FAQ"], [[], header, rows[0], [], rows[1]])
    quoted = [[f'"{cell}"' for cell in row] for row in (header, *rows)]
    project.write("clean.csv", "\n".join(map(",".join, quoted)))
    excel = ["\ufeffOur FAQ;;;;;", ";;;;;", *map(";".join, (header, *rows)), ";;;;;"]
    project.write("excel.csv", "\r\n".join(excel).encode())
    assert list(map(content, Import(project, name).cases)) == [
        {
            "id": "007",
            "risk": "high",
            "tags": ["tag-all", "opening-hours"],
            "input": "=Open?",
            "expect": {"exact": "no"},
        },
        {"id": "cost", "input": "Cost?", "expect": {"contains": ["5", "€"]}},
    ]


def test_a_cell_merged_down_holds_for_each_of_its_rows(project):
    book = Workbook()
    rows = [["Our FAQ"], ["Question", "Expected", "Category"], ["a", "x", "Refunds"], ["b"], []]
    for row in [*rows, ["c", "y"], ["d", "z"]]:
        book.active.append(row)
    for cells in ("A1:C1", "B3:B4", "C3:C6"):
        book.active.merge_cells(cells)
    book.save(project.path / "faq.xlsx")
    cases = Import(project, "faq.xlsx").cases
    assert [case.get("tags") for case in cases] == [["refunds"]] * 3 + [None]
    assert [case["expect"]["exact"] for case in cases] == ["x", "x", "y", "z"]


def test_columns_are_mapped_by_flag(project):
    flags = ["input=Frage", "input=Land", "expected=Antwort"]
    text = "Frage;Land;Antwort;Autor\nPreis?;DE;1.234,50;kim\n"
    done = own(project, text, *(f"--column={each}" for each in flags), "--check=number")
    assert done.case["input"] == {"frage": "Preis?", "land": "DE"}
    assert done.case["expect"] == {"number": "1.234,50"}
    assert done.case["provenance"]["autor"] == "kim"


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("a,b,expected\n1,2,3", [], "sheet.csv:1: no column is named input"),
        ("question\nq", ["--column=input=qestion"], "did you mean 'question'"),
        ("question\nq", ["--column=inptu=question"], "did you mean 'input'"),
        ("question\nq", ["--column=question"], "FIELD=HEADING"),
        ("question\nq", ["--check=exact"], "no column holds the answer"),
        ("question,expected\n", [], "holds no test"),
        ("question\nq", ["--out=golden/_cases.yaml"], "would not be collected"),
    ],
)
def test_bad_input_writes_nothing(project, text, options, message):
    done = project.aigate("import", project.write("sheet.csv", text), *options)
    assert (done.status, message in done.output) == (4, True), done.output
    assert not (project.path / "golden").exists()


def test_no_row_is_lost_to_a_blank_or_bad_cell(project):
    done = own(project, "id,question,regex,contains\na,,x,\na,q,(,kept\nb,q,,\n")
    assert [case.get("status") for case in done.cases] == ["draft", None, "draft"]
    assert done.cases[1]["expect"] == {"contains": ["kept"]}
    assert done.listed() == {"input": ["sheet.csv:2"], "regex": ["sheet.csv:3"]}
    assert len({case["id"] for case in done.cases}) == 3


def test_a_row_that_holds_a_known_word_is_not_taken_for_the_header(project):
    done = own(project, "kind,body\nremark,a\nquestion,b\nremark,c\n")
    assert [case["input"]["body"] for case in done.cases] == ["a", "b", "c"]


def test_nothing_is_overwritten_unasked(project):
    source = project.write("faq.csv", "question,expected,actual_output\nq,a,a\n")
    mine = project.write("golden/faq.recording.jsonl", "mine")
    done = project.aigate("import", source)
    assert (done.status, mine.read_text()) == (4, "mine")
    assert not (project.path / "golden/faq.yaml").exists()
    assert project.aigate("import", source, "--replace").status == 0
    assert json.loads(mine.read_text())["output"] == "a"


def test_recorded_answers_can_be_gated(project):
    goldens = [
        {
            "input": f"Where is order {order}?",
            "actual_output": said,
            "expected_output": "shipped",
            "tools_called": [{"name": "find", "inputParameters": {"order": 1}}],
            "expected_tools": [{"name": "find", "input_parameters": {"order": order}}],
        }
        for order, said in ((1, "It has shipped."), (2, "It has shipped."))
    ]
    goldens.append(goldens[0] | {"input": "No call", "tools_called": []})
    done = Import(project, project.write("g.json", json.dumps(goldens)), "--check=contains")
    run = project.run(candidate=f"recorded:{done.summary['recording']}")
    passed = {case["id"]: case["candidate"]["passed"] for case in run.report["cases"]}
    assert passed == {"where-is-order-1": 1, "where-is-order-2": 0, "no-call": 0}
    assert run.report["slices"]["all"]["candidate"]["evaluator_error_rate"] == 0


def test_in_ragas_answer_is_what_the_application_said(project):
    done = own(project, "question,answer,contexts,ground_truth\nq,said,\"['it\\'s', 'b']\",truth\n")
    assert done.case["expect"] == {"reference": "truth", "answer_correctness": True}
    row = json.loads((project.path / done.summary["recording"]).read_text())
    assert (row["output"], row["evidence"]) == ("said", [{"text": "it's"}, {"text": "b"}])


def test_a_dialogue_becomes_turns(project):
    turns = [{"role": role, "content": role} for role in ("user", "assistant") * 2]
    goldens = [{"turns": turns, "expected_outcome": "Booked"}, {"scenario": "A trip"}]
    talk, scenario = Import(project, project.write("g.json", json.dumps(goldens))).cases
    assert talk["turns"] == [{"input": "user"}] * 2
    assert talk["expect"] == {"rubric": {"criteria": "Booked"}}
    assert (scenario["input"], scenario["status"]) == ("A trip", "draft")


def test_the_unnamed_index_of_a_data_frame_feeds_no_field(project):
    source = project.write("g.jsonl", '{"": 7, "input": "q", "contains": "a"}')
    assert content(Import(project, source).case) == {
        "id": "q",
        "input": "q",
        "expect": {"contains": ["a"]},
    }


def test_words_of_any_script_stay_whole_and_stray_spaces_go(project):
    case = own(project, "question, expected, category\n Cafe\u0301? , 30 days , किताब\n").case
    assert (case["id"], case["tags"]) == ("caf\u00e9", ["किताब"])
    assert (case["input"], case["expect"]) == ("Cafe\u0301?", {"exact": "30 days"})


@pytest.mark.parametrize(
    "row",
    [
        {"item": {"ticket": "q", "correct_label": "a"}, "sample": {"output_text": "b"}},
        {"input": "q", "expectedOutput": "a", "actualOutput": "b"},
        {"User input": "q", "Ground truth": "a", "Response": "b"},
    ],
)
def test_other_spellings_of_a_row(project, row):
    done = Import(project, project.write("rows.jsonl", json.dumps(row)))
    assert content(done.case) == {"id": "q", "input": "q", "expect": {"exact": "a"}}
    assert json.loads((project.path / done.summary["recording"]).read_text())["output"] == "b"


def test_a_secret_is_not_written_and_its_case_waits(project):
    key = "sk-" + "a1" * 15
    done = own(project, f"question,not_contains\nq,{key}\n")
    assert key not in (project.path / "golden/imported.yaml").read_text()
    assert done.case["status"] == "draft"


WORDS = st.sampled_from(
    "tests vars assert type value threshold options metadata scenarios config defaultTest prompts "  # noqa: SIM905
    "providers input ideal turns role user content expected tools rubric tags contains-any equals "
    "regex is-json word-count llm-rubric assert-set $ref file://s.json {{input}} [ id".split()
)
ANYTHING = st.recursive(
    st.none() | st.booleans() | st.integers(-1, 9) | st.floats() | WORDS | st.text(max_size=4),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=4),
    max_leaves=12,
)
ASSERTION = st.fixed_dictionaries({"type": WORDS}, optional={"value": ANYTHING, "weight": ANYTHING})


@settings(max_examples=60, suppress_health_check=list(HealthCheck))
@given(ANYTHING | st.fixed_dictionaries({"assert": st.lists(ASSERTION), "vars": ANYTHING}))
def test_any_file_gives_cases_or_an_error(project, value):
    done = project.aigate("import", project.write("s.json", json.dumps(value)), "--replace")
    assert done.status in (0, 4)


def test_tags_that_differ_only_in_signs_stay_apart():
    assert tags_in("C, C++; C#|Q+A") == ["c", "c-plus-plus", "c-sharp", "q-a"]


def test_more_invalid_checks_than_a_case_file_lists_are_all_dropped(project):
    rows = "".join(f"Question {n},(open,word\n" for n in range(1100))

    summary = own(project, f"question,regex,contains\n{rows}").summary

    assert (summary["cases"], summary["drafts"]) == (1100, 0)
    assert [len(each["places"]) for each in summary["listed"] if each["type"] == "regex"] == [1100]
