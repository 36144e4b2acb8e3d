import io
import json
import os
import re
import subprocess
import sys

import pytest
from helpers import FLIGHTS, PIPELINE, ROOT, assert_whole, contents, python, read_json, runs_in
from markdown_it import MarkdownIt

from observe_pipeline import main, observe_pipeline


@pytest.fixture
def run(capsys, monkeypatch, tmp_path):
    def run(*arguments, piped=b""):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(piped)))
        main(list(map(str, arguments)))
        return tuple(capsys.readouterr())

    monkeypatch.chdir(tmp_path)
    return run


def test_the_command_prints_what_the_function_returns(run, tmp_path):
    text = observe_pipeline(read_json(FLIGHTS), ["route", "offers"], 200, page=2)
    options = ["--fields", "route，offers,", "--max-chars", 200, "--page", 2]
    assert run(FLIGHTS, *options) == (text + "\n", "")
    assert run("-", *options, piped=FLIGHTS.read_bytes()) == (text + "\n", "")
    assert contents(tmp_path) == {}


def test_text_needs_no_fields(run):
    assert run("-", piped="编译\r\nok\r\n".encode("utf-16")) == ("> 编译\n> ok\n", "")
    assert run("-", "--encoding", "gbk", piped="编译".encode("gbk")) == ("> 编译\n", "")
    assert run("-", "--encoding", "utf-8", piped=b"ok \xff") == ("> ok \\xff\n", "")
    assert run("-", "--kind", "text", "--section", "b", piped=b"# A\n# B\nx") == (
        "> # B\n> x\n",
        "",
    )


def test_a_field_that_matches_nothing_gets_the_nearest_name(run):
    out, err = run(FLIGHTS, "--fields", "route,offers.prise,seats")
    assert out == "route: 北京 → 上海\n[Not found: offers.prise, seats]\n"
    misspelt, misplaced = err.splitlines()
    assert re.search(r"offers\.prise.*offers\.price", misspelt)
    assert re.search(r"seats.*offers\.seats", misplaced)


def test_find_is_applied_and_recorded(run, tmp_path):
    options = [FLIGHTS, "--fields", "offers.flight,offers.seats", "--find", "cz"]
    text = 'offers.flight: CZ8879\noffers.seats: 9\n[Found: 1 of 6 records contain "cz"]\n'
    assert run(*options) == (text, "")
    assert run(*options, "--output", ".")[0] == text
    assert read_json(runs_in(tmp_path)[0] / "record.json")["settings"]["find"] == "cz"


def test_each_listed_field_can_be_named(run):
    piped = json.dumps(
        {"a.b": 1, "Price, USD": 2, "x": [{"y z": 3}], 'q"': 4, " s": 5, "*": 6}
    ).encode()
    names = run("-", "--list-fields", piped=piped)[0].splitlines()
    values = [run("-", "--fields", name, piped=piped)[0].split()[-1] for name in names]
    assert values == ["1", "2", "3", "3", "4", "5", "6"]


@pytest.mark.parametrize(
    ("arguments", "piped", "cause"),
    [
        ([FLIGHTS], b"", "offers.fare.currency"),
        (["-"], b"a,b\nsecret,2\n", "Available: a, b"),
        (["-", "--fields", "a"], b'{"a": 1, "b": "secret"', "not valid JSON"),
        (["-"], "中文".encode("gbk"), "--encoding gbk"),
        (["-", "--encoding", "nope"], b"a", "nope"),
        (["-"], b'{"a": 1}\ndone', "--kind"),
        (["-"], b"PK\x03\x04", "save it as CSV"),
        (["missing.json"], b"", "missing.json"),
        ([FLIGHTS, "--fields", "route", "--page", 0, "--output", "out"], b"", "page"),
        ([FLIGHTS, "--fields", "route", "--max-chars", 9], b"", "too small"),
        ([FLIGHTS, "--fields", "route", "--output", FLIGHTS], b"", "not a folder"),
    ],
)
def test_bad_input_gets_one_line(run, capsys, tmp_path, arguments, piped, cause):
    with pytest.raises(SystemExit) as stop:
        run(*arguments, piped=piped)
    out, err = capsys.readouterr()
    assert (stop.value.code, out, err.count("\n"), contents(tmp_path)) == (2, "", 1, {})
    assert cause in err
    assert "secret" not in err


def test_a_run_folder_shows_each_size_and_holds_no_removed_value(run, tmp_path):
    out, err = run(FLIGHTS, "--fields", "offers.flight,offers.price", "--output", "runs")
    (folder,) = runs_in(tmp_path / "runs")
    assert_whole(folder)
    record, files = read_json(folder / "record.json"), contents(folder)
    assert (record["text"] + "\n", record["settings"]["source"]) == (out, "flights.json")
    assert folder.name in err
    for stage, size in record["account"]["sizes"].items():
        assert f">{stage}</td>" in files["report.html"].decode()
        assert f">{size:,}</td>" in files["report.html"].decode()
    for removed in ("not-a-real-key", "edge-1", "08:30", "北京", str(ROOT)):
        assert not [name for name, data in files.items() if removed.encode() in data]


def test_a_run_folder_holds_no_removed_key(run, tmp_path):
    run("-", "--fields", "n,ann", "--output", ".", piped=b'{"n": 1, "ann@example.com": 2, "b": 3}')
    (folder,) = runs_in(tmp_path)
    assert not [name for name, data in contents(folder).items() if b"example.com" in data]
    assert read_json(folder / "record.json")["account"]["removed"][0]["count"] == 2


def test_a_reply_stays_text_in_the_report(run, tmp_path):
    piped = json.dumps({"a": "```<script>x</script>", "<script>|\ud800": 1}).encode()
    run("-", "--fields", "a,<script>", "--output", ".", piped=piped)
    (folder,) = runs_in(tmp_path)
    assert "<script>" not in (folder / "report.html").read_text(encoding="utf-8")
    assert "<script>" not in MarkdownIt().render((folder / "result.md").read_text(encoding="utf-8"))


def test_a_console_that_lacks_the_letters(tmp_path):
    done = python(PIPELINE, FLIGHTS, "--fields", "route", cwd=tmp_path, PYTHONIOENCODING="ascii")
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.encode().decode("unicode_escape") == "route: 北京 → 上海\n"


def test_a_pipe_gets_utf8_whatever_the_locale(tmp_path):
    locale = {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
    command = [sys.executable, PIPELINE, FLIGHTS, "--fields", "route"]
    environment = {k: v for k, v in os.environ.items() if k != "PYTHONIOENCODING"} | locale
    assert (
        subprocess.check_output(command, env=environment).decode().strip() == "route: 北京 → 上海"
    )


def list_imported_modules(directory, *arguments):
    """Run the script in a new process, and return the modules that it imports."""
    process = python(PIPELINE, *arguments, cwd=directory, PYTHONVERBOSE="1")
    assert process.returncode == 0
    return set(re.findall(r"^import '([\w.]+)'", process.stderr, re.MULTILINE))


def test_script_is_executed_once(tmp_path):
    modules = list_imported_modules(tmp_path, FLIGHTS, "--fields", "route")
    assert "lab10.cli.pipeline" in modules
    assert "observe_pipeline" not in modules


@pytest.mark.skipif(sys.version_info < (3, 15), reason="lazy imports require Python 3.15")
def test_report_libraries_are_imported_only_to_save_a_report(tmp_path):
    libraries, arguments = {"numpy", "matplotlib", "jinja2"}, [FLIGHTS, "--fields", "route"]
    assert not libraries & list_imported_modules(tmp_path, *arguments)
    assert "jinja2" in list_imported_modules(tmp_path, *arguments, "--output", "runs")
