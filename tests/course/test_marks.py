"""The marks files through a term: late work, repeated downloads, and a teacher's own edits."""

import csv
import io
import re
import shutil
import stat
import subprocess
import sys
from pathlib import Path

import openpyxl
import pytest
from helpers import DOOR, NAMES, ROOT, contents, on_linux, save_door_run
from selectolax.lexbor import LexborHTMLParser
from students import RIGHT, hand_in, zipped

import lab10_action_feedback as lab
from lab10_verify import verify

LONG_ID = "110105200901010023"  # Excel would round it


@pytest.fixture(scope="module")
def pages(tmp_path_factory):
    """In the order in which they were made. `copy` has the notes of `007`."""
    directory, update = tmp_path_factory.mktemp("pages"), {"update": RIGHT["update"]}
    work = {
        "first": ("007", update, ["=1+1", "b", "c"]),
        "other": (LONG_ID, update, None),
        "again": ("007", RIGHT, ["=1+1", "b", "c"]),
        "copy": ("s3", {}, ["=1+1", "b", "c"]),
        "late": ("s4", {}, None),
    }
    return {
        name: hand_in(student, directory, answers, notes)["path"].read_bytes()
        for name, (student, answers, notes) in work.items()
    }


@pytest.fixture(autouse=True)
def downloads(tmp_path, pages, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, page in pages.items():
        Path(f"{name}.html").write_bytes(page)


def read_cells(encoding="utf-8-sig", separator=","):
    text = io.StringIO(Path("marks.csv").read_bytes().decode(encoding), newline="")
    return list(csv.reader(text, delimiter=separator))


def write_cells(rows, encoding="utf-8-sig", separator=",", name="marks.csv"):
    with Path(name).open("w", encoding=encoding, newline="") as file:
        csv.writer(file, delimiter=separator).writerows(rows)


def select_columns(rows, *headings):
    header, *rows = rows
    return [tuple(row[header.index(heading)] for heading in headings) for row in rows]


def read_sheet(name, *headings):
    return select_columns(openpyxl.load_workbook("marks.xlsx")[name].values, *headings)


def read_page():
    body = Path("marks.html").read_text(encoding="utf-8").rpartition("<pre")[0]
    return " ".join(LexborHTMLParser(body).body.text(separator=" ").split())


def test_both_formats_and_the_page_come_from_one_table():
    verify("first.html", "other.html", csv="marks.csv", xlsx="marks.xlsx")
    headings = "student", "Result", "exercises_right", "update", "guard"
    expected = [("007", "reproduced", 1, 1, 0), (LONG_ID, "reproduced", 1, 1, 0)]
    assert read_sheet("Submissions", *headings) == read_sheet("Students", *headings) == expected
    assert select_columns(read_cells(), *headings) == [tuple(map(str, row)) for row in expected]
    assert all(text in read_page() for text in ("update 2", "guard 0", "wrote sentence 3."))


def test_the_same_download_adds_no_row(pages):
    run = contents(save_door_run("runs")["directory"])
    files = {"a.html": pages["first"], "b.pdf": b"%PDF"} | {f"c/{n}": c for n, c in run.items()}
    for name in ("作业1.zip", "作业1 (1).zip", "another name.zip"):
        Path(name).write_bytes(zipped(files))
        verify(name, csv="marks.csv")
    verify("作业1.zip", "作业1 (1).zip", csv="marks.csv")
    assert [Path(row[1]).parts[0] for row in read_cells()[1:]] == ["作业1.zip"] * 3


@pytest.mark.parametrize("option", [{"csv": "marks.csv"}, {"xlsx": "marks.xlsx"}])
def test_late_work_joins_everyone_so_far(option):
    for name in ("first", "other", "copy", "late"):
        assert len(verify(f"{name}.html", **option)) == 1
        Path(f"{name}.html").unlink()
    headings = "student", "same_as"
    rows = read_sheet("Submissions", *headings) if "xlsx" in option else None
    rows = rows or select_columns(read_cells(), *headings)
    copies = {student: other for student, other in rows if other}
    assert (len(rows), copies) == (4, {"007": "copy.html", "s3": "first.html"})
    assert all(text in read_page() for text in ("4 reproduced", f"{LONG_ID} wrote sentence 1."))


@pytest.mark.parametrize("order", [("first", "again"), ("again", "first")])
def test_the_later_of_two_hand_ins_is_the_latest_and_no_copy(order):
    for name in order:
        verify(f"{name}.html", xlsx="marks.xlsx")
    rows = read_sheet("Submissions", "Folder", "latest", "same_as")
    assert sorted(rows) == [("again.html", 1, None), ("first.html", 0, None)]
    assert read_sheet("Students", "student", "hand_ins", "exercises_right") == [("007", 2, 9)]


@pytest.mark.parametrize(
    ("remark", "encoding", "separator"),
    [
        *((remark, "gbk", ",") for remark in ("缺", "陆平")),
        ("отлично", "cp1251", ";"),
        ("Müller", "cp1252", ";"),
        *(
            (' 很好,\n"ok"', *form)
            for form in (("utf-8", ","), ("utf-8-sig", ";"), ("utf-16", "\t"))
        ),
    ],
)
@pytest.mark.parametrize("names_encoding", [False, True])
def test_what_a_person_saved_stays_byte_for_byte(remark, encoding, separator, names_encoding):
    verify("first.html", "other.html", csv="marks.csv")
    header, first, second = read_cells()
    second[0] = remark
    rows = [["Autumn term"], ["Mark", *header], ["=2+5", *second, "", remark], [], ["6", *first]]
    write_cells([*rows, ["0", "absent"]], encoding, separator)
    saved = Path("marks.csv").read_bytes()
    paths = "first.html", "other.html", "late.html"
    for _ in range(2):
        verify(*paths, csv="marks.csv", encoding=encoding if names_encoding else None)
    assert Path("marks.csv").read_bytes().startswith(saved)
    (late,) = read_cells(encoding, separator)[len(rows) + 1 :]
    assert late[:3] == ["", "reproduced", "late.html"]


def test_chinese_rows_need_the_encoding_of_an_unmarked_file():
    verify("first.html", csv="marks.csv")
    write_cells([*read_cells(), ["缺"]], "gbk")
    before = contents(Path())
    Path("late.html").rename("陆平.html")
    with pytest.raises(ValueError, match="--encoding"):
        verify("陆平.html", csv="marks.csv")
    assert all(Path(name).read_bytes() == before[name] for name in ("marks.csv", "marks.html"))
    lab.main(["verify", "陆平.html", "--csv", "marks.csv", "--encoding", "gbk"])
    assert [row[:2] for row in read_cells("gbk")[2:]] == [["缺"], ["reproduced", "陆平.html"]]


def test_eight_commands_at_once_lose_no_row():
    paths = [save_door_run(f"run{number}")["directory"] for number in range(8)]
    options = "--csv", "marks.csv", "--xlsx", "marks.xlsx"
    commands = [subprocess.Popen([sys.executable, DOOR, "verify", p, *options]) for p in paths]
    assert [command.wait() for command in commands] == [0] * 8
    assert len(read_cells()) - 1 == len(read_sheet("Submissions", "id")) == 8


@on_linux
@pytest.mark.parametrize("kind", ["csv", "xlsx"])
def test_private_marks_stay_private(kind):
    path = Path(f"marks.{kind}")
    verify("first.html", **{kind: path})
    path.chmod(0o600)
    verify("late.html", **{kind: path})
    assert {stat.S_IMODE(p.stat().st_mode) for p in (path, Path("marks.html"))} == {0o600}


@pytest.mark.parametrize("version", ["0.2.0", "0.3.0"])
def test_a_marks_file_of_an_earlier_release_keeps_its_rows(version):
    """Each release saved it for two run directories, `a` and `b`. A teacher added a column."""
    shutil.copy(ROOT / f"tests/saved/marks-{version}.csv", "marks.csv")
    before = read_cells()
    lab.present_door(lab.experiment(), "runs", False)["directory"].rename("a")
    for _ in range(2):
        verify("a", "late.html", csv="marks.csv")
    after = read_cells()
    assert select_columns(after, "Folder", "Mark") == [("a", "9"), ("b", "7"), ("late.html", "")]
    assert [row[:6] for row in after[:3]] == [row[:6] for row in before]
    assert "3 reproduced" in read_page()


@pytest.mark.parametrize("name", ["marks.csv", "marks.html", "marks.xlsx"])
def test_another_file_of_that_name_is_left_alone(name):
    Path(name).write_bytes(b"name,mark\nAnn,3\n")
    before = contents(Path())
    with pytest.raises((ValueError, FileExistsError), match=name):
        verify("first.html", csv="marks.csv", xlsx="marks.xlsx")
    assert contents(Path()) == before


def test_a_teachers_workbook_survives_late_work():
    verify("first.html", "other.html", xlsx="marks.xlsx")
    book = openpyxl.load_workbook("marks.xlsx")
    assert book.sheetnames == ["Students", "Submissions"]
    sheet = book["Students"]
    sheet.title = "名单"
    sheet.insert_cols(2)
    sheet["B1"], sheet["B2"], sheet["B3"] = "Mark", "=H2*2", "缺"
    sheet["E3"] = "excused"
    book.create_sheet("Plan")["A1"] = "=SUM(1,2)"
    book.save("marks.xlsx")
    verify(".", xlsx="marks.xlsx")
    assert read_sheet("名单", "student", "Mark", "Result", "exercises_right") == [
        ("007", "=H2*2", "reproduced", 9),
        (LONG_ID, "缺", "excused", 1),
        ("s3", None, "reproduced", 0),
        ("s4", None, "reproduced", 0),
    ]
    assert openpyxl.load_workbook("marks.xlsx")["Plan"]["A1"].value == "=SUM(1,2)"


def test_a_students_text_is_never_a_formula():
    hand_in("=1+1", "odd", {}, ["=HYPERLINK(1)\x07", "#N/A", *NAMES])
    verify("odd", "first.html", xlsx="marks.xlsx")
    for sheet in openpyxl.load_workbook("marks.xlsx"):
        cells = [cell for row in sheet.rows for cell in row if isinstance(cell.value, str)]
        assert {"=1+1", "007"} <= {cell.value for cell in cells}
        assert {(cell.data_type, cell.number_format) for cell in cells} == {("s", "@")}


def test_a_workbook_that_is_open_in_excel_is_left_alone():
    verify("first.html", xlsx="marks.xlsx")
    Path("~$marks.xlsx").touch()
    before = contents(Path())
    with pytest.raises(PermissionError, match="is open"):
        verify("late.html", xlsx="marks.xlsx")
    assert contents(Path()) == before


@pytest.mark.parametrize("name", ["students.csv", "students.XLSX"])
def test_a_roster_adds_names_and_lists_who_is_missing(name):
    rows = [["2027 春"], ["序号", "姓名", "学号"], [1, "张三", 7], [], [2, "陆平", " S9 "]]
    rows.append([3, "郑伟", LONG_ID])
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    write_cells(rows, "gbk", ";", name) if name.endswith("csv") else book.save(name)
    verify("first.html", "other.html", xlsx="marks.xlsx", roster=name, encoding="gbk")
    verify("late.html", xlsx="marks.xlsx")
    assert read_sheet("Students", "student", "name", "Result", "hand_ins", "roster") == [
        ("007", "张三", "reproduced", 1, None),
        ("s9", "陆平", "missing", 0, None),
        (LONG_ID, "郑伟", "reproduced", 1, None),
        ("s4", None, "reproduced", 1, "not on the roster"),
    ]
    assert re.search(r"Missing\W+s9 陆平 Not on the roster\W+s4", read_page())


def test_a_missing_student_keeps_their_row_when_work_arrives():
    write_cells([["student", "name"], ["7", "Ann"], ["s4", "Bo"]], name="students.csv")
    for name in ("late.html", "first.html"):
        verify(name, xlsx="marks.xlsx", roster="students.csv")
    rows = read_sheet("Students", "student", "name", "Result")
    assert rows == [("007", "Ann", "reproduced"), ("s4", "Bo", "reproduced")]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("name\nAnn", "no column headed"),
        ("ID,name\n1.10105E+17,Ann", "row 2: the ID 1.10105e.17 was rounded"),
        ("ID,name\ns1,Ann\nS1,Bo", "row 3: the ID s1 has two names"),
    ],
)
def test_a_bad_roster_is_refused_by_its_cause(text, cause):
    Path("students.csv").write_text(text)
    with pytest.raises(ValueError, match=cause):
        verify("first.html", xlsx="marks.xlsx", roster="students.csv")
    assert not Path("marks.xlsx").exists()


def edit_workbook(change):
    change(book := openpyxl.load_workbook("marks.xlsx"))
    book.save("marks.xlsx")


def test_a_teachers_heading_or_backup_sheet_is_not_taken_for_the_labs():
    def change(book):
        book["Submissions"].insert_cols(1)
        book["Submissions"]["A1"], book["Submissions"]["A2"] = "ID", "A-1"
        book.move_sheet(book.copy_worksheet(book["Students"]), -2)

    verify("first.html", xlsx="marks.xlsx")
    edit_workbook(change)
    verify("first.html", "late.html", xlsx="marks.xlsx")
    assert read_sheet("Submissions", "ID", "student") == [("A-1", "007"), (None, "s4")]
    assert [len(read_sheet(name, "student")) for name in ("Students", "Students Copy")] == [2, 1]
    edit_workbook(lambda book: book["Students"].delete_cols(book["Students"].max_column))
    with pytest.raises(ValueError, match="checksum"):
        verify("other.html", xlsx="marks.xlsx")


def test_an_edited_score_is_kept_and_its_new_value_is_reported():
    verify("first.html", xlsx="marks.xlsx")
    edit_workbook(lambda book: book["Students"].cell(2, 7, 2))
    verify("first.html", xlsx="marks.xlsx")
    assert "you edited" not in read_page()
    verify("again.html", xlsx="marks.xlsx")
    assert read_sheet("Students", "exercises_right") == [(2,)]
    assert "007 exercises_right = 9" in read_page()


def test_a_student_who_leaves_the_roster_is_flagged():
    for roster in ([["s8"], ["s9"]], [["s9"]]):
        write_cells([["student"], *roster], name="students.csv")
        verify("late.html", xlsx="marks.xlsx", roster="students.csv")
    assert read_sheet("Students", "student", "roster")[:2] == [
        ("s8", "not on the roster"),
        ("s9", None),
    ]


@on_linux
def test_a_second_format_keeps_the_page_and_the_permissions():
    verify("other.html", csv="marks.csv")
    for path in Path().glob("marks.*"):
        path.chmod(0o600)
    verify("late.html", xlsx="marks.xlsx")
    assert f"{LONG_ID} wrote sentence 1." in read_page()
    assert stat.S_IMODE(Path("marks.xlsx").stat().st_mode) == 0o600


def test_a_late_copy_of_unsigned_work_is_reported():
    shutil.copytree(save_door_run("amy")["directory"], "ben")
    for name in ("amy", "ben"):
        verify(name, csv="marks.csv")
    assert "also found at ben" in read_page()


def test_a_typo_or_a_replaced_download_leaves_no_failure(pages):
    with pytest.raises(FileNotFoundError, match="typo"):
        verify("typo", csv="marks.csv")
    for page in (pages["late"][:999], pages["late"]):
        Path("late.html").write_bytes(page)
        verify("late.html", csv="marks.csv")
    assert "Failed" not in read_page()
