"""Saves that are cut short, that fail, or that meet one another."""

import errno
import os
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

import matplotlib
import pytest
from helpers import (
    DOOR,
    FACTORY,
    FLIGHTS,
    PIPELINE,
    assert_one_line,
    assert_whole,
    contents,
    copy_lab,
    on_linux,
    python,
    runs_in,
    save_door_run,
)

from lab10.output.folders import save_baseline, save_file, save_run
from lab10_verify import verify

FILES = ["trajectories.json", "report.html", "figure.png", "paperclip/report.html"]
OLD, NEW, NEWER = (dict.fromkeys(FILES, content) for content in (b"old", b"new", b"newer"))
SAVES = {
    "baseline": lambda folder: save_baseline(folder, NEW),
    "run": lambda folder: save_run(folder, "run", NEW),
    "file": lambda folder: save_file(folder / "marks.csv", b"new"),
}
COMMANDS = [
    [DOOR, "--truth", "button"],
    [FACTORY, "--design", "cash", "--seeds", "2", "--episodes", "50"],
    [PIPELINE, FLIGHTS, "--fields", "route"],
]

watching = []


def audit(event, _):
    if watching and event in ("open", "os.rename", "os.mkdir", "os.remove", "os.rmdir"):
        act = watching.pop()  # so that its own work is not watched
        act()
        watching.append(act)


sys.addaudithook(audit)


@contextmanager
def before_each_file_operation(act):
    """`act` is called no more once it has raised."""
    watching.append(act)
    try:
        yield
    finally:
        watching.clear()


def in_sight(folder):
    return {name: data for name, data in contents(folder).items() if not name.startswith(".")}


def used_folder(folder):
    save_baseline(folder, OLD)
    save_run(folder, "earlier", OLD)
    save_file(folder / "marks.csv", b"old")
    return folder


def before_and_after(save, tmp_path):
    before = contents(folder := used_folder(tmp_path / "undisturbed"))
    save(folder)
    return before, contents(folder)


@pytest.mark.parametrize("kind", SAVES)
def test_a_kill_at_any_point_leaves_nothing_that_only_looks_whole(tmp_path, kind):
    (before, after), folder = before_and_after(SAVES[kind], tmp_path), used_folder(tmp_path / "out")
    moments = []
    with before_each_file_operation(
        lambda: moments.append(shutil.copytree(folder, tmp_path / str(len(moments))))
    ):
        SAVES[kind](folder)
    assert len(moments) > 3
    for killed in moments:
        left = in_sight(killed)
        if "sha256.json" in left:
            assert left in (before, after)
        elif "report.html" in left:
            assert left.items() < before.items() or left.items() < after.items()
            assert len(left) == len(after) - 1
        set_aside = [contents(path) for path in killed.glob(".partial-*-earlier")]
        assert left == after or before.items() <= (left | dict(*set_aside)).items()
        save_baseline(killed, NEWER)
        assert NEWER.items() <= contents(killed).items()


def disk_full():
    raise OSError(errno.ENOSPC, "No space left on device")


@pytest.mark.parametrize("fault", [disk_full, lambda: signal.raise_signal(signal.SIGINT)])
@pytest.mark.parametrize("kind", SAVES)
def test_ctrl_c_or_an_error_at_any_point_saves_all_or_nothing(tmp_path, ctrl_c, kind, fault):
    before, after = before_and_after(SAVES[kind], tmp_path)
    for point in count():
        folder, operations, failed = used_folder(tmp_path / str(point)), count(), True
        with (
            suppress(OSError, KeyboardInterrupt),
            before_each_file_operation(lambda o=operations, p=point: next(o) == p and fault()),
        ):
            SAVES[kind](folder)
            failed = False
        if next(operations) <= point:
            break
        if fault is disk_full:
            assert in_sight(folder) == (before if failed else after)
        else:
            assert failed
            assert contents(folder) in (before, after)
    assert point > 3


@pytest.mark.parametrize("working", range(10))
def test_a_disk_that_stays_broken_loses_no_earlier_file(tmp_path, monkeypatch, working):
    before, rename, calls = contents(used_folder(tmp_path)), Path.replace, count()
    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(
            Path, "replace", lambda *a: rename(*a) if next(calls) < working else disk_full()
        )
        save_baseline(tmp_path, NEW)
    set_aside = [contents(path) for path in tmp_path.glob(".partial-*-earlier")]
    assert before.items() <= (in_sight(tmp_path) | dict(*set_aside)).items()
    save_baseline(tmp_path, NEW)
    assert NEW.items() <= contents(tmp_path).items()


def block_renames(monkeypatch, failure_count):
    """As a virus scanner does on Windows, while it reads what was just written."""
    rename, calls = Path.replace, count()

    def rename_unless_held(source, target):
        if next(calls) < failure_count:
            raise PermissionError(errno.EACCES, "Access is denied")
        return rename(source, target)

    monkeypatch.setattr(Path, "replace", rename_unless_held)
    monkeypatch.setattr("time.sleep", lambda seconds: None)


@pytest.mark.parametrize("kind", SAVES)
def test_a_rename_that_is_blocked_briefly_is_retried(tmp_path, monkeypatch, kind):
    (_, expected), directory = before_and_after(SAVES[kind], tmp_path), used_folder(tmp_path / "b")
    block_renames(monkeypatch, 3)
    SAVES[kind](directory)
    assert contents(directory) == expected


def test_a_finished_run_is_kept_if_its_rename_stays_blocked(tmp_path, monkeypatch):
    block_renames(monkeypatch, 1000)
    with pytest.raises(PermissionError) as caught:
        save_door_run(tmp_path)
    (kept,) = tmp_path.iterdir()
    assert str(kept) in str(caught.value)
    assert_whole(kept)


@on_linux
@pytest.mark.parametrize("command", [[DOOR, "--lang", "zh"], *COMMANDS])
def test_a_full_disk(tmp_path, baseline, command):
    before = contents(shutil.copytree(baseline[0], tmp_path / "out"))
    done = python(*command, "--output", "out", cwd=tmp_path, through=["prlimit", "--fsize=9000"])
    assert_one_line(done, "无法保存到 out" if "zh" in command else "Cannot save in out")
    assert contents(tmp_path / "out") == before


def as_a_user():
    """Root writes even where it may not, unless it gives that power up."""
    return [] if os.geteuid() else ["setpriv", "--bounding-set=-dac_override,-dac_read_search"]


@on_linux
@pytest.mark.parametrize("command", [[DOOR], *COMMANDS])
def test_a_read_only_output_folder_and_a_file_in_its_place(tmp_path, command):
    (tmp_path / "locked").mkdir(0o555)
    (tmp_path / "file").write_bytes(b"mine")
    for output, cause in (("locked/new", "locked is read-only"), ("file", "file is not a folder")):
        done = python(*command, "--output", output, cwd=tmp_path, through=as_a_user())
        assert_one_line(done, cause)
    assert contents(tmp_path) == {"file": b"mine"}


@on_linux
def test_a_read_only_install_and_home_with_no_display(tmp_path, monkeypatch):
    install = tmp_path / "装 好"
    copy_lab(install)
    for path in (install, *install.rglob("*")):
        path.chmod(0o555)
    for name in ("DISPLAY", "WAYLAND_DISPLAY", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("MPLCONFIGDIR", matplotlib.get_cachedir())
    places = {"HOME": str(install), "PYTHONPATH": str(install), "MPLBACKEND": "TkAgg"}
    for script, *options in COMMANDS:
        arguments = [install / script.name, *options, "--output", "out"]
        done = python(*arguments, cwd=tmp_path, through=as_a_user(), **places)
        assert done.returncode == 0, done.stderr
    assert len(runs_in(tmp_path / "out")) == 3


def at_once(work, items):
    with ThreadPoolExecutor(len(items)) as pool:
        return list(pool.map(work, items))


def test_twenty_commands_at_once(tmp_path):
    runs = at_once(lambda seed: python(DOOR, "--seed", seed, cwd=tmp_path), range(20))
    assert {(done.returncode, done.stderr) for done in runs} == {(0, "")}
    assert [row["result"] for row in verify(tmp_path)] == ["reproduced"] * 20
    assert (tmp_path / "my_results/index.html").read_bytes().count(b"/report.html") == 20


def test_twenty_threads_at_once_draw_the_same_figure(tmp_path):
    saved = at_once(lambda _: save_door_run(tmp_path), range(20))
    assert len({run["paths"]["candidate-weights.png"].read_bytes() for run in saved}) == 1
    assert [row["result"] for row in verify(tmp_path)] == ["reproduced"] * 20


def test_two_baselines_at_once(tmp_path):
    runs = at_once(lambda lang: python(DOOR, "--lang", lang, cwd=tmp_path), ["en", "zh"])
    assert {(done.returncode, done.stderr) for done in runs} == {(0, "")}
    assert [row["result"] for row in verify(tmp_path)] == ["reproduced"]


def test_baselines_that_collide_take_turns(tmp_path):
    for _ in range(10):
        at_once(lambda files: save_baseline(tmp_path, files), [OLD, NEW, NEWER] * 2)
        assert_whole(tmp_path)


def test_a_baseline_beside_other_runs(tmp_path):
    def save(number):
        for turn in range(40):
            if number:
                save_run(tmp_path, f"{number}-{turn}", NEW)
            else:
                save_baseline(tmp_path, [OLD, NEW][turn % 2])

    at_once(save, range(4))
    assert len(list(tmp_path.glob("*-*/sha256.json"))) == 120


@on_linux
def test_verify_meets_a_locked_folder_and_a_locked_csv(tmp_path):
    save_door_run(tmp_path / "class/a")
    (tmp_path / "class/b").mkdir(0)
    (tmp_path / "marks.csv").touch(0o444)
    done = python(DOOR, "verify", "class", cwd=tmp_path, through=as_a_user())
    assert "1 reproduced, 0 digest only, 1 failed" in done.stdout
    done = python(DOOR, "verify", "class", "--csv", "marks.csv", cwd=tmp_path, through=as_a_user())
    assert_one_line(done, "Cannot replace marks.csv")
    assert (tmp_path / "marks.csv").read_bytes() == b""


@pytest.mark.skipif(not shutil.which("git"), reason="it needs git")
def test_a_checkout_that_converts_line_ends(tmp_path, baseline):
    def git(*words):
        settings = ["-c", "core.autocrlf=true", "-c", "core.safecrlf=false"]
        subprocess.run(["git", *settings, *words], cwd=tmp_path, check=True, capture_output=True)

    save_door_run(shutil.copytree(baseline[0], tmp_path / "out") / "runs")
    git("init")
    git("add", "out")
    git("checkout-index", "--all", "--prefix=windows/")
    assert b"\r\n" in (tmp_path / "windows/out/report.html").read_bytes()
    assert [row["result"] for row in verify(tmp_path / "windows")] == ["reproduced"] * 2
    save_baseline(tmp_path / "windows/out", NEW)
    assert (tmp_path / "windows/out/report.html").read_bytes() == b"new"
