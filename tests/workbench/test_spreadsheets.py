import zipfile
from datetime import datetime, time

import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pytest_aigate.util.errors import ConfigError
from pytest_aigate.workbench import spreadsheets
from pytest_aigate.workbench.spreadsheets import read_table, write_table

ROWS = [{"case_id": "007", "label": "a, b; c"}, {"case_id": "1.10", "label": " two\nlines"}]
FORMULAS = ["=1+1", "+1", "-2+3", "@SUM(A1)", "\t=1", " =1", "'=1", "''-1", "＝1"]


def read(tmp_path, content, name="t.csv", **options):
    path = tmp_path / name
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return read_table(path, ["case_id", "label"], **options)


def workbook(tmp_path, **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(tmp_path / "t.xlsx")
    return tmp_path / "t.xlsx"


@pytest.mark.parametrize(
    ("content", "lines"),
    [
        ('case_id,label\n007,"a, b; c"\n1.10," two\nlines"\n', [2, 3]),
        ('\ufeffCase ID; Label \r\n007;"a, b; c"\r\n1.10;" two\nlines"', [2, 3]),
        ('case-id\tLABEL\n007\ta, b; c\n1.10\t" two\nlines"\n', [2, 3]),
        ('sep=;\ncase_id;label\n007;"a, b; c"\n1.10;" two\nlines"\n', [3, 4]),
        (
            'Labels, May;;\n;;\ncase_id;label;\n\n007;"a, b; c";\n;;\n1.10;" two\nlines"\n;;\n',
            [5, 7],
        ),
    ],
)
def test_every_way_of_saving_gives_the_same_rows(tmp_path, content, lines):
    table = read(tmp_path, content)
    assert [row.cells for row in table.rows] == ROWS
    assert [row.line for row in table.rows] == lines


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("title\ncase_id,label,Label\n1,2,3\n", "t.csv:2: columns 2 and 3 are both named 'Label'"),
        ("case_id,label\n1,2\nCase ID,label\n", "t.csv:3: repeats the header"),
        ("case_id,label\n1,yes, mostly\n", "t.csv:2: the row has more cells"),
        ('case_id,label\n1,a\n2,"open\n3,b\n', "t.csv:3: .*close the quote"),
        ("case_id,label\n1,café\n".encode("cp1252"), "t.csv:2: not UTF-8"),
        ("\n,,\n", "the file is empty"),
    ],
)
def test_an_ambiguous_file_names_its_line(tmp_path, content, message):
    with pytest.raises(ConfigError, match=message):
        read(tmp_path, content)


def test_workbook_cells_read_as_they_were_typed(tmp_path):
    values = [7, 0.1 + 0.2, True, datetime(2026, 1, 5), time(12, 30), 0.15, 42]
    rows = [["Labels"], [], ["Case ID", "Label"], *enumerate(values)]
    path = workbook(tmp_path, Notes=[["Read me", "first"]], Data=rows)
    book = openpyxl.load_workbook(path)
    book["Data"]["B9"].number_format, book["Data"]["B10"].number_format = "0%", "00000"
    book.save(path)
    table = read_table(path, ["label"])
    labels = [row.cells["label"] for row in table.rows]
    assert labels == ["7", "0.3", "TRUE", "2026-01-05", "12:30", "15%", "00042"]
    assert (table.line, table.other_sheets) == (3, ("Notes",))
    with pytest.raises(ConfigError, match="did you mean 'Data'"):
        read_table(path, sheet="data1")


@pytest.mark.parametrize(
    ("value", "number_format", "shown"),
    [
        (12.5, '"$"#,##0.00', "$12.50"),
        (12.5, "[$$-409]#,##0.00", "$12.50"),
        (-1234.5, "$#,##0.00", "-$1,234.50"),
        (-1234.5, "#,##0.00_);[Red]\\(#,##0.00\\)", "(1,234.50)"),
        (1234.5, "#,##0.00\\ [$€-407]", "1,234.50 €"),
        (12.5, '_("$"* #,##0.00_);_("$"* \\(#,##0.00\\);_("$"* "-"??_);_(@_)', "$12.50"),
        (0, '_("$"* #,##0.00_);_("$"* \\(#,##0.00\\);_("$"* "-"??_);_(@_)', "0"),
        (2.675, "0.00", "2.68"),
        (0.126, "0.0%", "12.6%"),
        (30, '0" days"', "30 days"),
        (1.5, "0.0#", "1.5"),
        (1500, "0.00E+00", "1500"),
        (1.5, "# ?/?", "1.5"),
        (12000, "#,##0,", "12000"),
    ],
)
def test_a_number_is_read_as_its_cell_shows_it(tmp_path, value, number_format, shown):
    path = workbook(tmp_path, Data=[["Expected"], [value]])
    book = openpyxl.load_workbook(path)
    book["Data"]["A2"].number_format = number_format
    book.save(path)
    assert read_table(path).rows[0].cells == {"expected": shown}


def test_a_workbook_that_unpacks_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(spreadsheets, "MAX_BYTES", 2**20)
    with zipfile.ZipFile(tmp_path / "t.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings.xml", " " * 2**21)
    with pytest.raises(ConfigError, match="over 1 MiB"):
        read_table(tmp_path / "t.xlsx")


def test_no_written_cell_is_a_formula(tmp_path):
    for name in ("t.csv", "t.xlsx"):
        write_table(tmp_path / name, ["text", "n"], [[text, -1] for text in FORMULAS])
        assert [row.cells["text"] for row in read_table(tmp_path / name).rows] == FORMULAS
    lines = (tmp_path / "t.csv").read_text("utf-8-sig").splitlines()[1:]
    assert lines == [f'"\'{text}",-1' for text in FORMULAS]
    sheet = openpyxl.load_workbook(tmp_path / "t.xlsx").active
    assert {cell.data_type for cell in sheet["A"]} == {"s"}


def test_text_too_long_for_a_workbook_is_not_cut(tmp_path):
    with pytest.raises(ConfigError, match="row 2 has a text of 40,000"):
        write_table(tmp_path / "t.xlsx", ["text"], [["x" * 40_000]])


TEXTS = st.text() | st.lists(st.sampled_from([*"'=\r\n\t\" ,;_", "_x000D_", "_x0041"])).map("".join)


@pytest.mark.parametrize("name", ["t.csv", "t.xlsx"])
@settings(max_examples=30, deadline=None, derandomize=True, database=None)
@given(texts=st.lists(TEXTS, max_size=8))
def test_what_is_written_reads_back_unchanged(tmp_path_factory, name, texts):
    path = tmp_path_factory.getbasetemp() / name
    write_table(path, ["id", "text"], list(enumerate(texts)))
    assert [row.cells["text"] for row in read_table(path, ["id"]).rows] == texts


def test_a_formula_that_was_never_calculated_is_not_read_as_blank(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["input", "contains"])
    book.active.append(["Sum?", "=1+1"])
    book.save(tmp_path / "cases.xlsx")

    with pytest.raises(ConfigError, match="Sheet!B2 was never calculated"):
        read_table(tmp_path / "cases.xlsx")
