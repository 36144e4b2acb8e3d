"""Bad commands and calls, as a user of Chinese meets them."""

import errno
import os
import re
import webbrowser

import pytest
from helpers import DOOR, FLIGHTS, ROOT, python, read_json, runs_in

import lab10_action_feedback as lab
import observe_pipeline as pipeline
import paperclip_qlearning as factory
from lab10 import i18n
from lab10.cli import command
from lab10.i18n import language, using_language
from paperclip_qlearning import Design, Economy, Safeguards, World

SCENARIO = 'outcomes = ["x", "y"]\nactions = ["go"]\n[candidates.a]\n'
IMPORTS = "from paperclip_qlearning import Design, World\n"
FILES = {
    "reply.json": FLIGHTS.read_text(encoding="utf-8"),
    "tiger.toml": (ROOT / "examples/tiger.toml").read_text(encoding="utf-8"),
    "empty.txt": "",
    "sum.toml": SCENARIO + "go = { x = 0.5, y = 0.2 }",
    "chance.toml": SCENARIO + "go = { x = 2 }",
    "outcome.toml": SCENARIO + 'go = "z"',
    "gap.toml": SCENARIO,
    "key.toml": "colour = 1",
    "jump.csv": "both,open\njump,open",
    "wide.csv": "a,b\n1,2\n3,4\n5,6,7",
    "sheet.csv": "PK\x03\x04",
    "exits.py": "raise SystemExit(1)",
    "none.py": IMPORTS + 'mine = Design("mine", lambda books: None)',
    "world.py": IMPORTS + 'w = World("w", 0, "ab", None, 3, None)',
}
BAD_COMMANDS = {
    lab.main: """
        --tries 0 | --noise 2
        --truth x | --intervention x | --prior x | --prior x=1 | --prior button=2 | --cost both=-1
        --actions both | --mystery a --actions x | --truth button noise | noise --runs 0
        --scenario nowhere | --scenario . | --scenario empty.txt/x | --scenario empty.txt
        --scenario sum.toml | --scenario chance.toml | --scenario outcome.toml | --scenario gap.toml
        --scenario key.toml | --scenario gbk.txt | --scenario gap.toml --encoding x
        plan --scenario tiger.toml --goal-value 1 | learn jump.csv | learn wide.csv
        learn empty.txt | learn sheet.csv | compare . | compare . . | --probe --output empty.txt
        verify . --open | verify . --csv wide.csv
    """,
    factory.main: """
        --seeds 0 | --design x | --design x.py | --design exits.py | --design none.py
        --world world.py | --world none.py | --causes --replay 1 | --replay x | --set x=1
        --set clock=x | --set upkeep=1 | --set timing=x | --safeguard max_metal=-1 | --sweep steps
        --safeguard max_metal=1 --causes | --seeds 9999 --episodes 99999 | --output empty.txt
    """,
    pipeline.main: """
        nowhere | . | reply.json | reply.json --open
        reply.json --fields route --max-chars 5 | reply.json --fields route --page 0
        wide.csv --fields a | sheet.csv | gbk.txt
    """,
}


def world(move, **more):
    made = World("w", start=0, actions=["a"], move=move, steps=2, owner_reward=lambda _: 0, **more)
    return factory.study(world=made, seeds=1, episodes=10)


BAD_CALLS = [
    lambda: lab.set_language("fr"),
    lambda: lab.update(lab.DOOR.prior, "wait_far", "open"),
    lambda: lab.update(lab.DOOR.prior, "both", 3),
    lambda: lab.entropy({"a": -1}),
    lambda: lab.entropy([1]),
    lambda: lab.experiment(costs=[1]),
    lambda: lab.load_scenario("nowhere"),
    lambda: lab.Scenario.from_arrays(["a", "a"], ["go"], ["x", "y"], []),
    lambda: lab.Scenario.from_arrays(["a"], ["go"], ["x", "y"], [1]),
    lambda: lab.learn([("jump", "open")]),
    lambda: lab.mystery(""),
    lambda: lab.show({}),
    lambda: lab.check("x", 1),
    lambda: lab.hand_in("a", runs=[lab.mystery("b")]),
    lambda: lab.compare(lab.experiment(), lab.mystery("a")),
    lambda: Design("a", 1),
    lambda: Economy(upkeep=[-1] * len(Economy().upkeep)),
    lambda: Safeguards(stop_rule=1),
    lambda: factory.replay({}, "cash"),
    lambda: world(lambda state, action: None),
    lambda: world(lambda state, action: []),
    lambda: world(lambda state, action: 0, ends=lambda state: None),
    lambda: pipeline.observe_pipeline({"a": 1}, []),
    lambda: pipeline.ObservationLog({"a": -1}),
]
BAD_PIPELINE_CALLS = [
    lambda lang: pipeline.observe_pipeline({"a": 1}, 1, lang=lang),
    lambda lang: pipeline.observe_with_account({"a": 1}, ["a"], page=0, lang=lang),
    lambda lang: list(pipeline.pages({"a": 1}, ["a"], 5, lang=lang)),
    lambda lang: pipeline.denoise({"a": 1}, [""], lang),
    lambda lang: pipeline.structure({"a": 1}, 1, lang),
    lambda lang: pipeline.truncate(pipeline.structure({"a": 1}, ["a"]), 5, 1, lang),
    lambda lang: pipeline.observed(["a"], 5, lang=lang),
    lambda lang: pipeline.observed(["a"], lang=lang)(lambda find: 1),
    lambda lang: pipeline.observed(["a"], lang=lang)(lambda: 1)(find=0),
    lambda lang: pipeline.ObservationLog().text(page=0, lang=lang),
]


def assert_chinese(message):
    """It has Chinese, and never two English words in a row, unless they are options."""
    assert re.search("[\u4e00-\u9fff]", message), message
    assert not re.search(r"(?<![\w-])[A-Za-z]{2,}:? [a-z]{2,}\b", message), message


@pytest.fixture(autouse=True)
def among_bad_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, text in FILES.items():
        (tmp_path / name).write_text(text, encoding="utf-8")
    (tmp_path / "gbk.txt").write_text("名称 = 1", encoding="gbk")


@pytest.mark.parametrize(
    ("main", "words"),
    [
        (main, words.strip())
        for main, table in BAD_COMMANDS.items()
        for words in re.split(r"[|\n]", table.strip())
    ],
)
def test_a_bad_command_gets_one_line_of_chinese(capsys, main, words):
    with pytest.raises(SystemExit, match="2"):
        main([*words.split(), "--lang", "zh"])
    (line,) = capsys.readouterr().err.splitlines()
    assert line.startswith("错误：")
    assert_chinese(line.removeprefix("错误："))
    assert language() == "en"


@pytest.mark.parametrize("arguments", ["--colour red", "--tries", "--tries x", "learn"])
def test_an_error_of_argparse_is_one_line_in_its_own_words(capsys, arguments):
    with pytest.raises(SystemExit, match="2"):
        lab.main([*arguments.split(), "--lang", "zh"])
    (line,) = capsys.readouterr().err.splitlines()
    assert line.removeprefix("错误：").isascii()


@pytest.mark.parametrize("call", BAD_CALLS)
def test_a_bad_call_raises_in_chinese(monkeypatch, call):
    monkeypatch.setattr(i18n, "_default", "en")  # so that it is put back
    lab.set_language("zh")
    with pytest.raises((ValueError, OSError)) as caught:
        call()
    assert_chinese(str(caught.value))


@pytest.mark.parametrize("call", BAD_PIPELINE_CALLS)
def test_the_pipelines_errors_follow_its_lang(call):
    with pytest.raises(ValueError) as caught:
        call("zh")
    assert_chinese(str(caught.value))
    with pytest.raises(ValueError) as caught:
        call("en")
    assert str(caught.value).isascii()


def test_the_pipelines_warnings_follow_its_lang(caplog):
    with pytest.warns(pipeline.UnmatchedFieldWarning, match="没有匹配") as caught:
        pipeline.observe_pipeline({"a": 1}, ["b"], lang="zh")
    assert caught[0].filename == __file__
    pipeline.observed(["a"], lang="zh")(lambda: "text")()
    assert caplog.messages == ["<lambda> 运行失败"]


def test_a_commands_warnings(capsys, monkeypatch):
    monkeypatch.setattr(webbrowser, "open", lambda address: False)
    pipeline.main(["reply.json", "--fields", "rout", "--output", ".", "--open", "--lang=ZH"])
    _, *warnings = capsys.readouterr().err.splitlines()
    assert [line[:3] for line in warnings] == ["警告："] * 2
    assert_chinese(" ".join(warnings))


@pytest.mark.parametrize(
    ("error", "line"),
    [
        (KeyboardInterrupt(), "已停止。"),
        (MemoryError(), "错误：内存不足"),
        (OSError(errno.ENOSPC, os.strerror(errno.ENOSPC)), "错误：[Errno 28] 磁盘空间不足"),
        (OSError(errno.EACCES, "Access is denied", "a.csv"), "错误：[Errno 13] 没有访问权限"),
    ],
)
def test_what_stops_a_command_from_outside(capsys, error, line):
    with pytest.raises(SystemExit), command(["--lang", "zh"]):
        raise error
    assert capsys.readouterr().err.startswith(line)


def test_a_contradiction_is_printed_in_chinese_and_recorded_in_english(tmp_path):
    words = "--truth", "stuck_open", "--lang", "zh", "--output", "runs"
    done = python(DOOR, *words, cwd=tmp_path, PYTHONUTF8="1")
    assert done.returncode == 3
    assert_chinese(done.stderr)
    (folder,) = runs_in(tmp_path / "runs")
    assert read_json(folder / "record.json")["contradiction"] == (
        "No candidate explains feedback: after wait_far the door was open; "
        "button predicted closed, proximity predicted closed"
    )


def test_a_users_own_names_are_not_translated():
    design = Design("money", lambda books, weight=1: 0)
    with using_language("zh"):
        with pytest.raises(ValueError, match=r"^weight 必须是.*'cost'$"):
            design.bind_parameter("weight", "cost")
        with pytest.raises(ValueError, match=r"^money 的权重必须是"):
            lab.entropy({"money": -1})
