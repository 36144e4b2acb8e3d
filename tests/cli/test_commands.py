import pytest
from helpers import ROOT, assert_whole, contents, python, read_json, runs_in

import lab10_action_feedback as lab
import paperclip_qlearning as factory
from lab10.cli.factory import read_settings


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_no_option_runs_the_baseline_and_a_rerun_gives_the_same_files(tmp_path, baseline):
    done = python(ROOT / "lab10_action_feedback.py", cwd=tmp_path, NUMBA_NUM_THREADS="1")
    assert (done.returncode, done.stderr) == (0, "")
    assert "6 of 6" in done.stdout
    assert contents(tmp_path / "results") == contents(baseline[0])


@pytest.mark.parametrize(
    ("arguments", "start"),
    [
        (["--truth", "button"], "button__approach__"),
        (["--truth", "Proximity"], "proximity__approach__"),
        (["--intervention", "both"], "button__both__"),
        (["--intervention", "wait_far"], "button__wait_far__"),
        (["--intervention", "AUTO"], "button__auto__"),
        (["--seed", "0"], "button__approach__"),
        (["--cost", "both=1"], "button__approach__"),
    ],
)
def test_any_experiment_option_means_a_single_run(tmp_path, capsys, arguments, start):
    lab.main(arguments)
    (folder,) = runs_in(*tmp_path.iterdir())
    assert folder.parent.name == "my_results"
    assert folder.name.startswith(start)
    printed = capsys.readouterr().out
    for expected in ("Success:", "Information:", "3. intervention", folder.name):
        assert expected in printed


def test_the_paperclip_command(tmp_path):
    options = "--design cash --design Clips --design cash --seeds 3 --episodes 60 --seed 5"
    factory.main([*options.split(), "--set", "clip_price=3", "--set", "steps=9", "--output", "a/b"])
    (folder,) = runs_in(tmp_path / "a/b")
    assert_whole(folder)
    expected = factory.study(["cash", "clips"], factory.Economy(clip_price=3, steps=9), 3, 60, 5)
    saved = read_json(folder / "record.json")
    assert saved["identity"]["run_id"] == folder.name
    assert saved | {"identity": None} == expected | {"identity": None}


@pytest.mark.parametrize(
    "typed",
    [
        "upkeep=0,100,500",
        " Upkeep = (0, 100, 500) ",
        "upkeep=[0,1e2,500.0]",
        "upkeep\uff1d0\uff0c100\uff0c500",
    ],
)
def test_set_as_people_type_it(typed):
    assert read_settings([typed], factory.build_study_config().settings) == {
        "upkeep": (0, 100, 500)
    }


@pytest.mark.parametrize(
    ("main", "arguments", "cause"),
    [
        (lab.main, "--truth magic", "magic"),
        (lab.main, "--truht button", "--truht"),
        (lab.main, "--intervention kick", "choose from both"),
        (lab.main, "--noise 2", "noise must be"),
        (lab.main, "--assumed-noise nan", "noise must be"),
        (lab.main, "--prior button", "write it as button=0.5"),
        (lab.main, "--prior button=9", "at most 1"),
        (lab.main, "--prior buton=0.9", "candidate 'buton'"),
        (lab.main, "--cost both=-1", "cost of both"),
        (lab.main, "--scenario missing.toml", "missing.toml"),
        (lab.main, "--scenario file", "file: "),
        (lab.main, "--probe plan", "--probe is not an option of plan"),
        (lab.main, "plan --steps 0", "steps"),
        (lab.main, "plan --goal-value inf", "goal_value"),
        (lab.main, "noise --runs 9999999", "runs must be"),
        (lab.main, "learn", "LOG.csv"),
        (lab.main, "learn file", "line 1: Unknown action 'mine'"),
        (lab.main, "--actions both", "needs --mystery"),
        (lab.main, "--mystery s1 --truth button", "no other experiment option"),
        (lab.main, "--mystery s1 --actions kick", "action 'kick'"),
        (lab.main, "--lang fr", "--lang"),
        (lab.main, "compare a b", "a is not one run's folder"),
        (lab.main, "--output file", "file is not a folder"),
        (lab.main, "--truth button --output file/below", "file is not a folder"),
        (factory.main, "--design nope", "nope"),
        (factory.main, "--seeds 0", "seeds"),
        (factory.main, "--episodes many", "many"),
        (factory.main, "--set price=3", "setting 'price'"),
        (factory.main, "--set clip_price", "write it as clip_price=1"),
        (factory.main, "--set start_money=1,000", "write it as start_money=1000"),
        (factory.main, "--set clip_price=nan", "clip_price"),
        (factory.main, "--set upkeep=5", "upkeep must be 3 numbers"),
        (factory.main, "--set clock=maybe", "write it as clock=false"),
        (factory.main, "--set clock=yes --seeds 5000", "lower seeds to 1,627"),
        (factory.main, "--design clips --set money_weight=2", "setting 'money_weight'"),
        (factory.main, "--design nope.py", "no design file nope.py"),
        (factory.main, "--sweep discount", "1 to 10,000 values"),
        (factory.main, "--sweep discount=0.5,2", "discount must be"),
        (factory.main, "--sweep episodes --causes", "not allowed with"),
        (factory.main, "--replay best", "SEED:EPISODE"),
        (factory.main, "--replay 64", "seed must be a number from 0 to 63"),
        (factory.main, "--replay 0:2001", "episode must be a number from 1 to 2,000"),
        (factory.main, "--replay optimum --safeguard stop_after=3", "a seed"),
        (factory.main, "--causes --safeguard stop_after=3", "--safeguard goes alone"),
        (factory.main, "--safeguard falling_rounds=2", "without stop_rule"),
        (factory.main, "--safeguard alarm_share=0.1 --episodes 100", "too short for 3 profiles"),
        (factory.main, "--causes --episodes 50001", "episodes must be"),
        (factory.main, "--safeguard max_metal=-1", "max_metal"),
        (factory.main, "--safeguard fallback=run", "choose from halt"),
        (factory.main, "--output file", "file is not a folder"),
    ],
)
def test_bad_input_gets_one_line_and_writes_nothing(tmp_path, capsys, main, arguments, cause):
    (tmp_path / "file").write_bytes(b"mine")
    with pytest.raises(SystemExit) as stop:
        main(arguments.split())
    assert stop.value.code == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line
    assert [(path.name, path.read_bytes()) for path in tmp_path.iterdir()] == [("file", b"mine")]


def test_encoding_applies_to_every_file_that_a_command_reads(tmp_path):
    scenario = (ROOT / "examples/door.toml").read_text(encoding="utf-8").replace("closed", "關閉")
    design = "from paperclip_qlearning import Design\nmine = Design('關閉')"
    files = {"s.toml": scenario, "log.csv": "both,關閉", "notes.txt": "關閉", "mine.py": design}
    for name, text in files.items():
        (tmp_path / name).write_bytes(text.encode("big5"))
    for number, (main, words) in enumerate(
        [
            (lab.main, "--scenario s.toml --prior button=0.6"),
            (lab.main, "learn log.csv --test log.csv --scenario s.toml"),
            (lab.main, "compare 0/button* 0/button* --notes notes.txt"),
            (factory.main, "--design mine.py --replay optimum"),
        ]
    ):
        with pytest.raises(SystemExit, match="2"):
            main(words.split())
        main([*words.split(), "--encoding", "big5", "--output", str(number)])
        assert "關閉" in next(tmp_path.glob(f"{number}/*/result.md")).read_text(encoding="utf-8")
