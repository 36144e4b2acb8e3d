"""Consoles that lack letters, and pipes whose reader has left."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import DOOR, FACTORY, FLIGHTS, PIPELINE, assert_whole, on_linux, python, runs_in


@pytest.mark.parametrize("encoding", ["gbk", "cp1252", "ascii"])
def test_chinese_and_spaces_on_any_console(tmp_path, encoding):
    folder = "实验 é ☃"
    for command in (
        [DOOR, "--truth", "button", "--output", folder],
        [FACTORY, "--design", "cash", "--replay", "optimum", "--output", folder],
        [DOOR, "verify", folder, "--csv", f"{folder}.csv"],
        [PIPELINE, FLIGHTS, "--fields", "route", "--output", folder],
    ):
        with (tmp_path / "printed").open("wb") as file:
            done = python(
                *command, "--lang", "zh", cwd=tmp_path, stdout=file, PYTHONIOENCODING=encoding
            )
        assert done.returncode == 0, done.stderr
        word = "北京" if command[0] == PIPELINE else "实验"
        assert word.encode(encoding, "backslashreplace") in (tmp_path / "printed").read_bytes()
    for run in runs_in(tmp_path / folder):
        assert_whole(run)


def test_a_design_file_may_print_what_the_console_lacks(tmp_path):
    code = 'from paperclip_qlearning import Design\nprint("门")\nmine = Design("mine")'
    (tmp_path / "mine.py").write_bytes(code.encode())
    options = ["--design", "mine.py", "--replay", "optimum"]
    done = python(FACTORY, *options, cwd=tmp_path, PYTHONIOENCODING="ascii")
    assert (done.returncode, done.stdout.splitlines()[0]) == (0, "\\u95e8")


@pytest.mark.parametrize(
    ("command", "code", "made"),
    [
        ([DOOR, "--help"], 0, None),
        ([PIPELINE, FLIGHTS, "--fields", "route"], 0, None),
        ([DOOR, "--truth", "button"], 0, "my_results"),
        ([DOOR, "--truth", "stuck_open"], 3, "my_results"),
        ([DOOR, "verify", ".", "--csv", "marks.csv"], 1, "marks.csv marks.html"),
    ],
)
def test_a_closed_pipe_changes_neither_the_work_nor_the_exit_code(tmp_path, command, code, made):
    reader, writer = os.pipe()
    os.close(reader)
    done = python(*command, cwd=tmp_path, stdout=writer)
    os.close(writer)
    assert (done.returncode, len(done.stderr.splitlines())) == (code, int(code == 3))
    assert sorted(path.name for path in tmp_path.iterdir()) == (made or "").split()


@pytest.mark.parametrize(
    ("command", "code"),
    [([DOOR, "--tries", "0"], 2), ([PIPELINE, FLIGHTS, "--fields", "route,nope"], 0)],
)
def test_a_closed_pipe_for_errors(command, code):
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([sys.executable, *command], stdout=subprocess.PIPE, stderr=writer)
    os.close(writer)
    assert (done.returncode, done.stdout.startswith(b"route:")) == (code, code == 0)


@on_linux
def test_output_sent_to_a_full_disk(tmp_path):
    with Path("/dev/full").open("wb") as full:
        done = python(PIPELINE, FLIGHTS, "--fields", "route", cwd=tmp_path, stdout=full)
    assert (done.returncode, done.stderr) == (2, "error: [Errno 28] No space left on device\n")
