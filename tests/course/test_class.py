"""A whole class, in the forms in which it arrives."""

import shutil
import zipfile

import pytest
from helpers import ROOT, contents, copy_lab, python, save_door_run
from students import RIGHT, hand_in, zipped

import lab10_action_feedback as lab
from lab10_verify import verify


@pytest.fixture(scope="module")
def pages(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pages")
    answers = [RIGHT, {"update": RIGHT["update"]}, {}]
    return [hand_in(f"s{n}", folder, own)["path"].read_bytes() for n, own in enumerate(answers)]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return contents(save_door_run(tmp_path_factory.mktemp("run"))["directory"])


def under(folder, files):
    return {f"{folder}/{name}": content for name, content in files.items()}


def marks_of(path, key="result"):
    rows = verify(path)
    return {r["folder"].removeprefix(str(path)).replace("\\", "/")[1:]: r[key] for r in rows}


def test_a_download_with_every_form_gets_one_row_for_each(tmp_path, pages, run):
    copy_lab(tmp_path / "lab")
    shutil.copytree(ROOT / "results", tmp_path / "lab/results")
    shutil.copytree(ROOT / "examples", tmp_path / "lab/examples")
    whole_lab = contents(tmp_path / "lab") | {"lab10.ipynb": b"{}"}
    mac = {"作业/交.html": pages[1], "__MACOSX/作业/._交.html": b"x", "作业/lab10.ipynb": b"{}"}
    files = {
        "张三.html": pages[0],
        "李四.ZIP": zipped({"again.zip": zipped(mac, "utf-8")}),
        "王五.zip": zipped({f"实验\\{name}": data for name, data in run.items()}, "gbk"),
        "report.html": run["report.html"],
        "whole lab.zip": zipped(under("lab10", whole_lab | {"my_results/a.html": pages[2]})),
        "untouched lab.zip": zipped(whole_lab),
        "lab10.ipynb": b"{}",
        "notebook/lab10.ipynb": b"{}",
        "exported.html": b"<pre>1</pre>",
        "work.rar": b"Rar!",
        "cut.zip": zipped(run)[:-50],
        "empty/": b"",
    }
    (tmp_path / "下载.zip").write_bytes(zipped(files, "gbk"))
    before = contents(tmp_path)
    assert marks_of(tmp_path / "下载.zip") == {
        "张三.html": "reproduced",
        "李四.ZIP/again.zip/作业/交.html": "reproduced",
        "王五.zip/实验": "reproduced",
        "report.html": "reproduced",
        "whole lab.zip/lab10/my_results/a.html": "reproduced",
        **dict.fromkeys(["untouched lab.zip", "lab10.ipynb", "notebook/lab10.ipynb"], "failed"),
        **dict.fromkeys(["exported.html", "work.rar", "cut.zip", "empty"], "failed"),
    }
    assert all(row["why"] for row in verify(tmp_path / "下载.zip") if row["result"] == "failed")
    assert contents(tmp_path) == before


def test_a_zip_past_a_limit_gets_its_row_and_stops_no_other(tmp_path, pages):
    nested = zipped({"a.html": pages[0]})
    for _ in range(4):
        nested = zipped({"z.zip": nested})
    files = {
        "big.zip": zipped({"a.html": bytes(80_000_000)}),
        "deep.zip": nested,
        "folders.zip": zipped({"a/" * 300 + "a.html": pages[0]}),
        "lzma.zip": zipped({"a.html": pages[0]}, method=zipfile.ZIP_LZMA),
        "outside.zip": zipped({"../../a.html": pages[0], "/a.html": pages[1]}),
    }
    (tmp_path / "all.zip").write_bytes(zipped(files))
    causes = ["over 50 times", "at most 5", "at most 200", "unusual compression", "", ""]
    for row, cause in zip(verify(tmp_path), causes, strict=True):
        assert (cause in row["why"], row["result"]) == (True, "failed" if cause else "reproduced")
    assert list(contents(tmp_path)) == ["all.zip"]


def test_copies_name_each_other_but_equal_experiments_and_blank_notes_do_not(tmp_path):
    for name in "ab":
        save_door_run(tmp_path)["directory"].rename(tmp_path / name)
    shutil.copytree(tmp_path / "a", tmp_path / "c")
    for name, notes in zip(
        "defgh", ["", "", "It opened.", "it  OPENED", "It opened."], strict=True
    ):
        student = "f" if name == "g" else name
        hand_in(student, tmp_path, {}, notes)["path"].rename(tmp_path / f"{name}.html")
    same = {
        name[0]: other.removesuffix(".html")[-1:]
        for name, other in marks_of(tmp_path, "same_as").items()
    }
    assert same == {"a": "c", "b": "", "c": "a", "d": "", "e": "", "f": "h", "g": "h", "h": "f"}


def test_a_new_wording_and_version_leave_honest_work_reproduced(tmp_path, pages, run):
    (tmp_path / "class.zip").write_bytes(zipped({"a.html": pages[0], **under("b", run)}))
    copy_lab(tmp_path)
    for name, old, new in [
        ("__init__.py", '__version__ = "', '__version__ = "9'),
        ("door/records.py", "The mechanism", "The rule"),
        ("output/templates/report.html", "</h1>", ".</h1>"),
    ]:
        text = (tmp_path / "lab10" / name).read_text(encoding="utf-8")
        assert old in text
        (tmp_path / "lab10" / name).write_text(text.replace(old, new), encoding="utf-8")
    done = python("lab10_action_feedback.py", "verify", "class.zip", cwd=tmp_path)
    printed = " ".join(done.stdout.split())  # the terminal's text is wrapped
    assert (done.returncode, "2 reproduced" in printed) == (0, True)


@pytest.mark.parametrize(
    ("names", "encoding"),
    [
        (["郑伟"], "gbk"),  # these bytes are valid UTF-8 too
        (["郑伟", "张三"], "gbk"),
        (["郑伟", "Müller"], "utf-8"),
        (["Müller", "Иван"], "utf-8"),
    ],
)
def test_an_archive_has_one_encoding(tmp_path, pages, names, encoding):
    files = {f"{name}.html": page for name, page in zip(names, pages, strict=False)}
    (tmp_path / "a.zip").write_bytes(zipped(files, encoding))
    assert marks_of(tmp_path / "a.zip") == dict.fromkeys(files, "reproduced")


def test_only_the_shipped_runs_get_no_row(tmp_path):
    runs = shutil.copytree(ROOT / "results", tmp_path / "results") / "runs"
    own = save_door_run(runs)["directory"]
    assert marks_of(tmp_path) == {f"results/runs/{own.name}": "reproduced"}


def test_a_mystery_run_fills_own_door(tmp_path):
    lab.present_door(lab.mystery("s1", lab.ACTIONS), tmp_path, False)
    (row,) = verify(tmp_path)
    assert (row["student"], row["own_door"][:5]) == ("s1", "found")
