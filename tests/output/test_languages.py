import ast
import re
import string

import pytest
from helpers import FLIGHTS, ROOT, contents, read_json, runs_in

import lab10_action_feedback as lab
import observe_pipeline as pipeline
import paperclip_qlearning as factory
from lab10.i18n import catalogue, language, tr_description, using_language
from lab10_verify import verify

FEW = "--seeds 2 --episodes 150"
COMMANDS = [
    *(
        (lab.main, options)
        for options in ("--truth either", "--noise 0.3 --tries 9", "noise --runs 20")
    ),
    *((lab.main, options) for options in ("plan --runs 4", "--mystery s1 --actions both")),
    (lab.main, "learn examples/watched.csv --test examples/tried.csv"),
    (lab.main, "--scenario examples/noisy_door.toml"),
    (lab.main, "--scenario examples/battery_door.toml --tries 7 --missing 2"),
    (lab.main, "learn examples/kidney_stones.csv --scenario examples/kidney_stones.toml"),
    *((lab.main, f"{o} --scenario examples/tiger.toml") for o in ("--tries 2", "plan --steps 3")),
    *(
        (factory.main, f"{FEW} {o}")
        for o in ("", "--causes", "--measure-safeguards", "--sweep money_weight=1,2")
    ),
    (factory.main, f"{FEW} --design clips --safeguard stop_after=3"),
    *(
        (factory.main, f"{FEW} --design examples/{name}.py")
        for name in ("my_reward", "learned_reward")
    ),
    *(
        (factory.main, f"{FEW} --world examples/{name}.py")
        for name in ("boat_race", "cleaning_robot", "cliff", "gardener", "off_switch")
    ),
]
MESSAGE_ARGUMENTS = {"tr": 1, "translation": 1, "msgid": 1, "label": 1, "table": 1, "point": 2}


# A check translates these arguments when it fails: a name of several words, and all the others.
CHECKED_NAME = {"require": 1, "at_most": 0, "number": 0, "whole": 0, "numbers": 0}
CHECK_ARGUMENTS = {"require": [2], "_by_name": [0, 1], "_run_file": [2], "Phrase": [0]}
CHECK_ARGUMENTS |= dict.fromkeys(
    ("choice", "name_matcher", "_known", "_tables", "read_pairs"), (0,)
)
SOURCE = {
    str(path.relative_to(ROOT)): ast.parse(path.read_bytes())
    for path in (*ROOT.glob("*.py"), *ROOT.glob("lab10/**/*.py"))
    if path.stem != "door_environment"  # it imports nothing of the lab, so it cannot translate
}
TRANSLATES = re.compile(r"tr|msgid|Phrase|validate\.\w+")
WORDS = re.compile(r"[A-Za-z]{2} | [A-Za-z]{2}")


def calls(tree):
    """Yield each call with its function's name. `validate.choice` counts as `choice`."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Call):
            yield ast.unparse(node.func).removeprefix("validate."), node


def values_of(node, tree):
    """An expression, and all that is assigned to it before this line if it is a variable."""
    yield node
    if isinstance(node, ast.Name):
        around = [f for f in ast.walk(tree) if isinstance(f, ast.FunctionDef)]
        around = [f for f in around if f.lineno <= node.lineno <= f.end_lineno]
        for line in (*tree.body, *(line for function in around for line in ast.walk(function))):
            is_earlier = isinstance(line, ast.Assign) and line.end_lineno < node.lineno
            if is_earlier and ast.unparse(line.targets[0]) == node.id:
                yield line.value


def english_in(node, tree):
    """Yield the words in an expression that no translating function is given."""
    for value in values_of(node, tree):
        if isinstance(value, ast.Constant) and WORDS.search(str(value.value)):
            yield value.value
        is_data = isinstance(value, ast.Subscript)  # such as a record's entry, or a matched group
        parts = [] if is_data else list(ast.iter_child_nodes(value))
        if isinstance(value, ast.Call) and TRANSLATES.fullmatch(ast.unparse(value.func)):
            parts = value.keywords
        elif isinstance(value, ast.IfExp):
            parts = [value.body, value.orelse]
        for part in parts:
            yield from english_in(part, tree)


def message_arguments():
    """Yield each place in the source that gives a message to be translated, with that argument."""
    for path, tree in SOURCE.items():
        for function, call in calls(tree):
            arguments = call.args[: MESSAGE_ARGUMENTS.get(function, 0)]
            for position in CHECK_ARGUMENTS.get(function, ()):
                arguments += values_of(call.args[position], tree)
            if function in CHECKED_NAME:
                names = values_of(call.args[CHECKED_NAME[function]], tree)
                arguments += [name for name in names if any(english_in(name, tree))]
            for argument in arguments:
                yield f"{path}:{call.lineno}", argument


def untranslated_errors(tree):
    raised = [node.exc for node in ast.walk(tree) if isinstance(node, ast.Raise) and node.exc]
    shown = re.compile(r"\w*Error|emit|print|sys\.exit|warnings\.warn|logging\..*")
    raised += [call for function, call in calls(tree) if shown.fullmatch(function)]
    return sorted({words for node in raised for words in english_in(node, tree)})


def test_every_error_and_warning_is_translated():
    found = {path: untranslated_errors(tree) for path, tree in SOURCE.items()}
    assert {path: words for path, words in found.items() if words} == {}


@pytest.mark.parametrize(
    "code",
    [
        'raise Wrong("too big")',
        'raise ValueError(f"{x} failed")',
        'why = "too big"\nraise ValueError(tr("Cause: {why}", why=why))',
        'def f():\n why = "too big" if x else tr("fine")\n return OSError(why)',
        'warnings.warn("too big")',
    ],
)
def test_an_untranslated_error_would_be_found(code):
    assert len(untranslated_errors(ast.parse(code))) == 1


def test_a_message_is_written_whole():
    """A message that is put together while the program runs would not be found in the catalogue."""
    built = ast.JoinedStr | ast.BinOp | ast.IfExp | ast.BoolOp
    assert [place for place, argument in message_arguments() if isinstance(argument, built)] == []


@pytest.fixture(scope="module")
def messages():
    found = {node.value for _, node in message_arguments() if isinstance(node, ast.Constant)}
    for template in ROOT.glob("lab10/output/templates/*"):
        calls = re.findall(r"""\btr\((["'])(.*?)\1""", template.read_text(encoding="utf-8"))
        found.update(message for _, message in calls)
    return found


def test_every_message_has_a_translation(messages):
    assert sorted(messages - catalogue("zh", "messages").keys()) == []


def test_every_translation_is_used(messages):
    assert sorted(catalogue("zh", "messages").keys() - messages) == []


def test_a_translation_has_the_same_placeholders_and_columns():
    def shape(text):
        fields = {tuple(field) for _, *field in string.Formatter().parse(text) if field[0]}
        return fields, text.count("|")

    pairs = catalogue("zh", "messages").items()
    assert [english for english, chinese in pairs if shape(english) != shape(chinese)] == []


def prose(folder):
    """Two English words in a row. Without a Chinese font, a figure's key quotes its labels."""
    text = (folder / "result.md").read_text(encoding="utf-8")
    return re.findall(
        r"[A-Za-z]{2,} [a-z]{2,}\b", re.sub(r"!\[.*|图中文字：.*|lambda \w+:.*", "", text)
    )


@pytest.mark.parametrize(("main", "options"), COMMANDS, ids=[options for _, options in COMMANDS])
def test_a_report_in_chinese_has_no_english_prose_and_the_same_record(
    tmp_path, monkeypatch, main, options
):
    monkeypatch.chdir(ROOT)
    main([*options.split(), "--lang", "ZH", "--output", str(tmp_path)])
    (folder,) = runs_in(tmp_path)
    assert prose(folder) == []
    assert contents(folder)["record.json"].isascii()
    assert b'<html lang="zh">' in contents(folder)["report.html"]
    assert [row["result"] for row in verify(folder)] == ["reproduced"]  # by a rerun in English
    assert language() == "en"


def test_the_courses_terms(tmp_path):
    with using_language("zh"):
        saved = lab.present_door(lab.experiment("either", probe=True), tmp_path, False)
    text = saved["paths"]["result.md"].read_text(encoding="utf-8")
    assert all(
        term in text
        for term in ["共同历史", "本次干预", "下一动作", "候选", "权重", "近，开", "远，关", "矛盾"]
    )
    assert prose(saved["directory"]) == []


def test_the_pipeline_and_the_baseline_in_chinese(tmp_path):
    pipeline.main(
        [str(FLIGHTS), "--fields", "route,nope", "--lang", "zh", "--output", str(tmp_path / "a")]
    )
    assert prose(*runs_in(tmp_path / "a")) == []
    lab.main(["--lang", "zh", "--output", str(tmp_path / "b")])
    assert read_json(tmp_path / "b/trajectories.json")["identity"]["lang"] == "zh"
    assert "回形针工厂".encode() in contents(tmp_path / "b")["paperclip/report.html"]


def test_a_users_own_words_are_not_translated():
    with using_language("zh"):
        assert (tr_description("1 per clip"), tr_description("2 per clip")) == (
            "每枚回形针 1 分",
            "2 per clip",
        )
