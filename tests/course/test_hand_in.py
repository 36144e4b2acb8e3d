"""The file that a student hands in, and how it is marked."""

import copy
import inspect
import json
import re

import pytest
from helpers import NAMES, ROOT, contents, python, save_door_run
from markdown_it import MarkdownIt
from selectolax.lexbor import LexborHTMLParser
from students import RIGHT, hand_in

import lab10_action_feedback as lab
from lab10.course import exercises
from lab10.output import present
from lab10.output.blocks import report_files
from lab10.output.course_reports import hand_in_report
from lab10_verify import verify


@pytest.fixture(scope="module")
def complete(tmp_path_factory):
    return hand_in("20270042", tmp_path_factory.mktemp("complete"))


def page_of(record, path):
    """A forger's page: it agrees with its record."""
    path.write_bytes(report_files(hand_in_report(record))["report.html"])
    return path


def test_complete_work_is_one_file_with_full_marks(tmp_path, capsys):
    first = hand_in(" S007 ", tmp_path)
    assert capsys.readouterr().out == f"Hand in this file: {first['path']}\n\nNothing is missing.\n"
    (row,) = verify(tmp_path)
    assert (row["result"], row["why"], row["student"]) == ("reproduced", "", "s007")
    assert (row["exercises_right"], row["differs"], row["own_door"][:5]) == (9, "actions", "found")

    before = contents(tmp_path)
    second = hand_in("s007", tmp_path, {})
    assert contents(tmp_path) == before | {second["path"].name: second["path"].read_bytes()}
    assert second["path"] != first["path"]


def test_no_work_earns_nothing_and_is_told_all_that_is_missing(tmp_path, capsys):
    runs = [lab.mystery("s1", []), lab.mystery("s1", [])]
    assert len(lab.hand_in("s1", {}, runs, ["", " ", ""], tmp_path)["missing"]) == 4
    assert "1 (update), 2 (entropy)" in capsys.readouterr().out
    (row,) = verify(tmp_path, csv=tmp_path / "marks.csv")
    assert (row["exercises_right"], row["differs"], row["notes"]) == (0, "", "")
    assert row["own_door"] == "8 candidates left, at a cost of 0"
    assert (tmp_path / "marks.html").read_text(encoding="utf-8").count("(blank)") == 3


def test_the_answers_default_to_what_was_last_checked(tmp_path, monkeypatch):
    def my_door_opens(near, pressed):
        return near and pressed

    exercises.LAST_CHECKED.clear()
    lab.check("candidate", lambda near, pressed: near)
    lab.check("candidate", my_door_opens)
    lab.check("entropy", lambda weights: 1 / 0)
    lab.check("update", lambda prior, likelihood: ...)
    answers = lab.hand_in("s1", output=tmp_path)["record"]["exercises"]
    assert [name for name, answer in answers.items() if answer["right"]] == ["candidate"]
    assert answers["candidate"]["source"] == inspect.getsource(my_door_opens)
    assert "ZeroDivisionError" in answers["entropy"]["feedback"]
    assert [(row["result"], row["exercises_right"]) for row in verify(tmp_path)] == [
        ("reproduced", 1)
    ]


ENTROPY_CELL = """
from math import log

def surprise(weight):
    return -log(weight, 2)

def unused():
    return 0

def my_entropy(weights):
    return sum(weight * surprise(weight) for weight in weights if weight)
"""


def test_an_answer_is_judged_as_it_was_checked_and_brings_its_helpers(tmp_path, capsys):
    (cell := tmp_path / "cell.py").write_text(ENTROPY_CELL)
    exec(compile(ENTROPY_CELL, cell, "exec"), namespace := {"__name__": "__main__"})
    lab.check("entropy", namespace["my_entropy"])
    assert capsys.readouterr().out.strip() == "Correct."
    namespace |= {"log": [("both", "open")], "surprise": None}
    handed = lab.hand_in("s1", output=tmp_path)
    assert verify(handed["path"])[0]["entropy"] == 1
    source = handed["record"]["exercises"]["entropy"]["source"]
    assert re.findall(r"def (\w+)", source) == ["my_entropy", "surprise"]


def test_after_a_restart_the_student_is_told_to_run_all(tmp_path, capsys):
    exercises.LAST_CHECKED.clear()
    lab.hand_in("s1", output=tmp_path)
    printed = " ".join(capsys.readouterr().out.split())
    assert "not run since the restart: choose Run All" in printed
    assert "Hand in this file" not in printed
    for name in RIGHT:
        lab.check(name, ...)
    lab.hand_in("s1", output=tmp_path)
    assert "Hand in this file" in capsys.readouterr().out


def test_a_chinese_hand_in_from_a_machine_without_the_font_is_reproduced(tmp_path):
    code = (
        "import lab10_action_feedback as lab; lab.set_language('zh');"
        "lab.hand_in('s1', {}, [lab.mystery('s1', ['both']), lab.experiment()], output='out')"
    )
    no_font = {"MPLCONFIGDIR": str(tmp_path / "cache"), "MPL_IGNORE_SYSTEM_FONTS": "1"}
    assert python("-c", code, cwd=tmp_path, **no_font).returncode == 0
    assert [row["result"] for row in verify(tmp_path / "out")] == ["reproduced"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"student": " Your ID"}, "your own student ID"),
        ({"student": ""}, "An ID must be"),
        ({"answers": {"bayes": abs}}, "Unknown exercise"),
        ({"answers": [abs]}, "answers must be a dict"),
        ({"runs": [lab.mystery("s2", ["both"])]}, "at the door of 's2'"),
        ({"runs": [3]}, "a record or a run folder"),
        ({"runs": [lab.experiment()] * 11}, "at most 10"),
    ],
)
def test_bad_input_is_refused_and_saves_nothing(tmp_path, arguments, cause):
    with pytest.raises(ValueError, match=cause):
        lab.hand_in(**{"student": "s1", "answers": {}, "output": tmp_path} | arguments)
    assert contents(tmp_path) == {}


def test_runs_may_be_records_saved_runs_folders_or_a_comparison(tmp_path):
    door, a, b = lab.mystery("s1", lab.ACTIONS), save_door_run(tmp_path), lab.experiment("either")
    comparison = lab.compare(a, b, "one\ntwo\nthree")
    for runs in ([a, door, b], [door, a["directory"], b], [comparison, door]):
        handed = lab.hand_in("s1", RIGHT, runs, output=tmp_path / "out")
        assert handed["record"]["differences"] == {"truth": ["button", "either"]}
    assert handed["missing"] == []
    assert [row["result"] for row in verify(tmp_path / "out")] == ["reproduced"] * 3


def test_the_solutions_are_right_for_every_student():
    for name, answer in RIGHT.items():
        students = map(str, range(300 if name not in ("reward", "guard", "fields") else 1))
        snapshot = exercises.take_snapshot(answer)
        assert all(exercises.attempt(name, snapshot, student)["right"] for student in students)


def test_a_friends_results_are_wrong_under_another_id(complete, tmp_path):
    record = copy.deepcopy(complete["record"])
    record |= {"student": "20270043", "runs": [], "own_door": None, "differences": None}
    (row,) = verify(page_of(record, tmp_path / "copy.html"))
    assert (row["result"], row["exercises_right"]) == ("failed", None)
    results = {name: answer["results"] for name, answer in record["exercises"].items()}
    right = [name for name in results if exercises.is_right(name, results[name], "20270043")]
    assert right == ["candidate", "experiment", "reward", "guard", "fields"]  # as the docs say


@pytest.mark.parametrize("name", RIGHT)
@pytest.mark.parametrize("results", [None, [], "1", [[]] * 10, {"a": 1}, ["1"] * 4])
def test_claiming_to_be_right_is_not_enough(complete, tmp_path, no_drawing, name, results):
    record = copy.deepcopy(complete["record"])
    record["exercises"][name]["results"] = results
    page = report_files(hand_in_report(record))["report.html"]
    (tmp_path / "a.html").write_bytes(page)
    assert verify(tmp_path)[0]["why"].endswith(f"exercises.{name}.right.")


@pytest.mark.parametrize("function", ["observe_pipeline", "study", "mystery"])
def test_naming_another_call_does_not_escape_the_rerun(complete, tmp_path, function):
    whole, door = (copy.deepcopy(complete["record"]) for _ in range(2))
    whole["call"]["function"] = door["runs"][0]["call"]["function"] = function
    door["runs"][0]["total_cost"] = 0.0
    pages = page_of(whole, tmp_path / "a.html"), page_of(door, tmp_path / "b.html")
    assert [(row["result"], row["own_door"]) for row in verify(*pages)] == [("failed", "")] * 2


def test_only_the_record_in_a_page_is_judged(complete, tmp_path):
    page = complete["path"].read_bytes()
    (tmp_path / "a.html").write_bytes(page.replace(b"sentence 1.", b"sentence 9.", 1))
    (tmp_path / "b.HTM").write_bytes(page.replace(b"\n", b"\r\n").replace(b"&#34;", b'"'))
    (tmp_path / "c.html").write_bytes(page[: len(page) - 900])
    rows = [row for path in sorted(tmp_path.iterdir()) for row in verify(path)]
    assert [row["result"] for row in rows] == ["reproduced", "reproduced", "failed"]
    assert rows[0]["notes"] == rows[1]["notes"]


def test_the_source_is_only_text(complete, tmp_path):
    record = copy.deepcopy(complete["record"])
    code = f"</pre><script>open({str(tmp_path / 'ran')!r}, 'w')"
    record["exercises"]["update"]["source"], record["notes"] = code, NAMES
    page = page_of(record, tmp_path / "a.html")
    assert verify(page, csv=tmp_path / "marks.csv")[0]["exercises_right"] == 9
    assert sorted(contents(tmp_path)) == ["a.html", "marks.csv", "marks.html"]
    assert not any(b"<script>" in contents(tmp_path)[name] for name in ("a.html", "marks.html"))


def test_a_saved_hand_in_keeps_its_marks(tmp_path):
    """If this fails, the cases or the order of the states have changed under students' files."""
    record = json.loads((ROOT / "tests/saved/hand-in-0.3.0.json").read_bytes())
    (row,) = verify(page_of(record, tmp_path / "a.html"))
    assert (row["result"], row["exercises_right"]) == ("reproduced", 9)


def test_a_note_is_not_mathematics_in_a_notebook(monkeypatch):
    shown = []
    monkeypatch.setattr(present, "in_notebook", lambda: True)
    monkeypatch.setattr(present, "_display", lambda _, content, plain: shown.append(content))
    note = r"It costs $2 or $3, \(not x\)."
    lab.show(lab.compare(lab.experiment(), lab.experiment(), note))
    paragraph = LexborHTMLParser(MarkdownIt().render(shown[-1])).css_first("p")
    pieces = [node.text() for node in paragraph.iter(include_text=True)]
    assert "".join(pieces) == note
    # MathJax looks for a pair of marks within one piece of text.
    assert not any(re.search(r"\$.*\$|\\\(", piece) for piece in pieces)
