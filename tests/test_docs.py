import doctest
import importlib
import re
import shlex
import shutil

import pytest
from helpers import ROOT

from lab10_action_feedback import experiment

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
EXAMPLES = [
    code
    for page in PAGES
    if not page.name.startswith("solutions")
    for code in re.findall(r"```python\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)
]


@pytest.mark.parametrize("code", EXAMPLES, ids=range(len(EXAMPLES)))
def test_an_example_makes_a_record(code, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    exec(code, names)
    assert names.get("saved", names)["record"]["format_version"] == 1


@pytest.mark.parametrize("name", ["pipeline.md", "scenarios.md", "workbench.md"])
def test_the_examples_print_what_they_show(monkeypatch, name):
    monkeypatch.chdir(ROOT)
    page = (ROOT / "docs" / name).read_text(encoding="utf-8")
    session = "\n".join(re.findall(r"```pycon\n(.*?)```", page, re.DOTALL))
    examples = doctest.DocTestParser().get_doctest(session, {}, name, None, 0)
    failed, attempted = doctest.DocTestRunner().run(examples)
    assert (failed, attempted) == (0, page.count(">>> "))


def test_the_scenario_file_in_the_docs_runs(tmp_path):
    page = (ROOT / "docs/scenarios.md").read_text(encoding="utf-8")
    (tmp_path / "s.toml").write_bytes(re.search(r"```toml\n(.*?)```", page, re.DOTALL)[1].encode())
    record = experiment("power_cut", scenario=tmp_path / "s.toml")
    assert record["happened"] == ["dark"] * 3


def test_the_readme_quotes_the_current_result(default_study):
    score = default_study["designs"]["guarded"]["learned"]["owner_score"]["mean"]
    claim = f"{score:.0f} of a possible {default_study['best_owner_score']:.0f}"
    assert claim in PAGES[0].read_text(encoding="utf-8")


def commands_in(page):
    """Those in its code blocks and tables. The ones that refresh results/ have their own tests."""
    found = re.findall(
        r"(?m)(?:^|\| `)python (\w+)\.py ([^`\n]+)", page.read_text(encoding="utf-8")
    )
    return [(script, options) for script, options in found if "--output results" not in options]


@pytest.mark.parametrize("page", [*filter(commands_in, PAGES)], ids=lambda page: page.name)
def test_a_pages_commands_run_in_order(page, tmp_path, monkeypatch, capsys):
    for folder in ("examples", "results/runs"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    monkeypatch.chdir(tmp_path)
    for script, options in commands_in(page):
        importlib.import_module(script).main(shlex.split(options))
        printed = capsys.readouterr()
        assert (bool(printed.out), printed.err) == (True, "")
