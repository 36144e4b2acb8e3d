"""Scenario files, worlds that are not on the list, and their reports."""

import shlex
from contextlib import nullcontext
from functools import partial

import pytest
from helpers import ROOT, assert_whole, random_scenario, read_json, runs_in

import lab10_action_feedback as lab
from door_environment import DoorEnvironment
from lab10.door.scenario_file import to_toml
from lab10.output.blocks import Points
from lab10.output.reports import report_of
from lab10_action_feedback import DOOR, Scenario, experiment, load_scenario, present_door

FILE = ROOT / "examples/door.toml"
TEXT = FILE.read_text(encoding="utf-8")


def saved_as(tmp_path, text, encoding="utf-8"):
    (tmp_path / "door.toml").write_bytes(text.encode(encoding))
    return tmp_path / "door.toml"


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (TEXT, "utf-8"),
        (TEXT.replace("\n", "\r\n"), "utf-8-sig"),
        (TEXT.replace("\n", "\r"), "utf-16"),
        ("# 这是一扇门\n" + TEXT, "utf-8"),
        (
            TEXT.replace('both = "open"', 'Both = "OPEN "').replace("[candidates]", "[Candidates]"),
            "utf-8",
        ),
        (TEXT.replace('both = "open"', "both = { open = 1.0, closed = 0 }"), "utf-8"),
    ],
    ids=range(6),
)
def test_the_door_as_a_file_is_the_built_in_door(tmp_path, text, encoding):
    assert load_scenario(saved_as(tmp_path, text, encoding)).describe() == DOOR.describe()


@pytest.mark.parametrize("truth", ["button", "proximity", "either", "both_required"])
@pytest.mark.parametrize("intervention", [*DOOR.actions, "auto"])
def test_a_table_world_and_the_door_give_the_same_run(truth, intervention):
    built_in, listed = (
        experiment(truth, intervention, probe=True, scenario=s) for s in (DOOR, FILE)
    )
    for key in ("final_belief", "next_action", "contradiction", "happened", "untested"):
        assert built_in[key] == listed[key]


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        (
            'press_far = "closed", approach = "open"',
            'approach = "open"',
            "'proximity' has no entry for the action 'press_far'",
        ),
        (
            'button = { both = "open"',
            'button = { both = "opne"',
            "'button', for 'both': Unknown outcome 'opne'",
        ),
        ('button = { both = "open"', 'button = { bot = "open"', "'button': Unknown action 'bot'"),
        (
            'button = { both = "open"',
            "button = { both = { open = 0.9 }",
            "'button', for 'both'.* 0.9, not 1",
        ),
        (
            'button = { both = "open"',
            "button = { both = { open = nan }",
            "'button', for 'both'.*nan",
        ),
        ('button = { both = "open"', "button = { both = 0.9", "'button', for 'both': expected"),
        ('either = { both = "open"', 'either = { both = "ajar"', "world 'either', for 'both'"),
        ('button = { both = "open"', "button = { both = open", "line 9.*quotes"),
        ("button = {", "按钮 = {", "line 9.*quotes"),
        ('goal = "open"', 'goal = "win"', "goal 'win'"),
        ('goal = "open"', "payoffs = { win = 1 }", "payoffs: Unknown outcome 'win'"),
        ('goal = "open"', "payoffs = { open = nan }", "payoff of open"),
        ('goal = "open"', "payoffs = 3", "payoffs must be a table"),
        ('goal = "open"', 'ends = "open"', "ends must be a list"),
        ('goal = "open"', 'ends = ["win"]', "in ends 'win'"),
        ('goal = "open"', "discount = 1.5", "discount must be"),
        ('goal = "open"', "transitions = 3", "transitions: expected"),
        ('goal = "open"', "transitions.magic = {}", "transitions: Unknown candidate 'magic'"),
        ('goal = "open"', 'transitions.button.kick = "button"', "button: Unknown action 'kick'"),
        ('goal = "open"', 'transitions.button.both = "open"', "'both': Unknown candidate 'open'"),
        ('goal = "open"', "transitions.button.both.button = 0.5", "add up to 0.5"),
        ('goal = "open"', 'gaol = "open"', "key 'gaol'"),
        ('goal = "open"', "format_version = 2", "format_version"),
        ('goal = "open"', "prior = { magic = 0.1 }", "prior: Unknown candidate 'magic'"),
        ('goal = "open"', "a = " + "[" * 5000, "too deep"),
        ('["both", "wait_far"]', '["kick"]', "history 'kick'"),
        ("both = 2.2", "both = -1", "cost of both"),
        ('outcomes = ["open", "closed"]', "", "outcomes is missing"),
        ('["open", "closed"]', '["open", "open"]', "named 'open'"),
    ],
    ids=lambda text: text[:20],
)
def test_an_error_names_what_is_at_fault(tmp_path, old, new, cause):
    with pytest.raises(ValueError, match=cause):
        load_scenario(saved_as(tmp_path, TEXT.replace(old, new)))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"likelihood": [[[1, 0]], [[0.5, 0.4]]]}, "'b' for 'go'"),
        ({"likelihood": [[[1.5, -0.5]], [[1, 0]]]}, "'a' for 'go'"),
        ({"likelihood": [[[1, 0]], [[float("nan"), 1]]]}, "'b' for 'go'"),
        ({"likelihood": [[1, 0], [1]]}, "shape"),
        ({"likelihood": [[1, 0], [1, 0]]}, r"not \(2, 2\)"),
        ({"transitions": [[1, 0], [0, 1]]}, r"transitions must .* \(2, 1, 2\)"),
        ({"transitions": [[[1, 0]], [[1, 1]]]}, "transitions: the chances of 'b' for 'go'"),
        ({"candidates": "ab"}, "a list of names"),
        ({"prior": [1]}, "2 numbers"),
        ({"prior": [0, 0]}, "above 0"),
        ({"goal": "z"}, "goal 'z'"),
        ({"payoffs": {"z": 1}}, "outcome 'z'"),
        ({"ends": "xy"}, "a list of outcomes"),
    ],
)
def test_bad_arrays(change, cause):
    good = {"candidates": ["a", "b"], "actions": ["go"], "outcomes": ["x", "y"]}
    with pytest.raises(ValueError, match=cause):
        Scenario.from_arrays(**good | {"likelihood": [[[1, 0]], [[0, 1]]]} | change)


@pytest.mark.parametrize("seed", range(20))
def test_a_scenario_comes_back_from_its_file(tmp_path, seed):
    scenario = random_scenario(seed)[0]
    back = load_scenario(saved_as(tmp_path, to_toml(scenario.describe())))
    assert back.readings == pytest.approx(scenario.readings)
    assert (back.prior, back.costs) == (pytest.approx(scenario.prior), scenario.costs)


def test_one_prior_or_cost_changes_and_the_others_follow(tmp_path):
    lamp = ROOT / "examples/lamp.toml"
    options = ["--prior", "Dead_Bulb＝0.75", "--cost", "hold_cord=3,switch_on=1"]
    lab.main(["--scenario", str(lamp), *options, "--output", str(tmp_path)])
    about = read_json(next(tmp_path.glob("*/record.json")))["identity"]
    assert list(about["prior"].values()) == pytest.approx([0.75, 0.15, 0.1])
    assert list(about["action_costs"].values()) == [1, 2, 1, 3]


@pytest.mark.parametrize(
    ("truth", "opens"),
    [
        ("either", "1110"),
        ("both_required", "1000"),
        ("stuck_open", "1111"),
        ("stuck_closed", "0000"),
    ],
)
def test_the_other_doors(truth, opens):
    door = DoorEnvironment(truth)
    assert "".join(str(int(door.step(action).door_open)) for action in DOOR.actions) == opens
    assert truth not in lab.HYPOTHESES


@pytest.mark.parametrize(
    ("options", "steps", "said"),
    [
        ("--truth stuck_closed", 1, [True, True]),
        ("--truth stuck_open", 2, [False, False]),
        ("--truth both_required", 4, [True, False]),
        ("--truth either --probe", 5, [True, False]),
    ],
)
def test_a_contradiction_is_saved_and_exits_with_3(tmp_path, capsys, options, steps, said):
    with pytest.raises(SystemExit) as stop:
        lab.main([*options.split(), "--output", str(tmp_path)])
    (folder,) = runs_in(tmp_path)
    assert_whole(folder)
    record = read_json(folder / "record.json")
    assert (stop.value.code, len(record["records"]), record["final_belief"]) == (3, steps, None)
    assert list(record["records"][-1]["predictions"].values()) == said
    assert all("No candidate explains feedback" in text for text in capsys.readouterr())


def test_the_either_door_passes_for_proximity_but_not_unremarked(capsys, tmp_path):
    record = experiment("either")
    assert (record["final_belief"]["proximity"], record["goal_open_succeeded"]) == (1, True)
    assert record["untested"] == {"proximity": {"press_far": False}}
    present_door(record, tmp_path)
    assert "predicts: press_far gives closed" in capsys.readouterr().out
    assert experiment("proximity", probe=True)["untested"] == {"proximity": {}}


@pytest.mark.parametrize(("costs", "action"), [({}, "press_far"), ({"press_far": 1.3}, "approach")])
def test_auto_takes_the_most_informative_action_and_then_the_cheapest(costs, action):
    assert experiment(intervention="auto", costs=costs)["records"][2]["action"] == action


def test_a_report_does_not_believe_a_lying_sensor(tmp_path, capsys):
    record = experiment("stuck_closed", noise=1, assumed_noise=0.3)
    present_door(record, tmp_path)
    printed = capsys.readouterr().out
    assert record["goal_open_succeeded"]  # as the controller saw it
    assert "the door stayed closed" in printed
    assert "It lied at steps 1-4" in printed


def test_an_episode_of_your_own_is_checked_against_its_noisy_world(tmp_path):
    door = DoorEnvironment("button", noise=0.4, seed=1)
    episode = lab.controller_episode(door.step, scenario=DOOR.changed(noise=0.4))
    saved = lab.present_intervention(
        episode, "button", "approach", tmp_path, False, noise=0.4, seed=1
    )
    assert saved["record"]["settings"] == experiment(noise=0.4, seed=1)["settings"]
    with pytest.raises(ValueError, match="contradicts the truth"):
        lab.present_intervention(episode, "button", "approach", tmp_path)


@pytest.mark.parametrize("path", sorted(ROOT.glob("examples/*.toml")), ids=lambda path: path.stem)
def test_each_example_runs_as_its_comment_says(path, tmp_path, monkeypatch):
    monkeypatch.chdir(ROOT)
    options = shlex.split(
        path.read_text(encoding="utf-8").split("lab10_action_feedback.py")[1].split("\n")[0]
    )
    with pytest.raises(SystemExit, match="3") if "--probe" in options else nullcontext():
        lab.main([*options, "--output", str(tmp_path)])
    assert_whole(*runs_in(tmp_path))


@pytest.mark.filterwarnings("error", "ignore::DeprecationWarning")  # such as a missing letter
@pytest.mark.parametrize("count", [1, 2, 30])
def test_every_report_copes_with_many_long_and_chinese_names(tmp_path, count):
    who = [f"第{n}种<b>故障|" + "very long " * (n % 5) + "." for n in range(count)]
    does, sees = ["换灯泡", "$x$", "a long name for one action"], ["亮", "不亮"]
    table = [[[p, 1 - p] for p in (n % 2, n / 30, 0.5)] for n in range(count)]
    own = {"scenario": Scenario.from_arrays(who, does, sees, table, goal="亮", name="../台灯")}
    for record in (
        experiment(tries=3, **own),
        lab.noise_study(5, 50, **own),
        lab.compare_policies(3, runs=10, **own),
        lab.learn([("换灯泡", "不亮")] * 9, **own),
    ):
        saved = present_door(record, tmp_path, False)
        page = saved["paths"]["report.html"].read_text(encoding="utf-8").split("<details>")[0]
        assert saved["directory"].parent == tmp_path
        assert "<b>" not in page
        assert all(f"第{n}种&lt;b&gt;故障|" in page for n in range(count))


def test_a_scenario_with_no_goal_only_tells_candidates_apart(tmp_path):
    path = saved_as(tmp_path, TEXT.replace('goal = "open"', ""))
    record = present_door(experiment(scenario=path), tmp_path, False)["record"]
    assert (record["next_action"], record["ruled_out"]) == (None, ["proximity"])
    with pytest.raises(ValueError, match="no goal"):
        lab.compare_policies(scenario=path)


def test_a_door_run_saved_by_version_0_1_0_still_opens(tmp_path):
    old = read_json(ROOT / "tests/saved/door-0.1.0.json")
    saved = present_door(old, tmp_path, False)
    assert_whole(saved["directory"])
    assert saved["record"]["records"] == old["records"] == experiment()["records"]


@pytest.mark.parametrize("encoding", ["gbk", "cp1252"])
def test_a_file_in_an_old_encoding_is_not_guessed_at(tmp_path, encoding):
    path = saved_as(tmp_path, TEXT.replace("closed", "fermée"), encoding)
    with pytest.raises(ValueError, match=r"not in UTF-8.*--encoding"):
        load_scenario(path)
    assert load_scenario(path, encoding).outcomes == ("open", "fermée")


def test_a_world_replaces_the_candidates_copy_in_any_letter_case(tmp_path):
    path = saved_as(tmp_path, TEXT.replace("either =", "BUTTON ="))
    assert experiment("button", "approach", scenario=path)["happened"][2] == "open"


def test_with_noise_a_report_says_where_the_leader_was_wrong(tmp_path, capsys):
    record = experiment("stuck_closed", "approach", noise=0, assumed_noise=0.1)
    assert record["missed"] == {"button": [1, 4]}
    present_door(record, tmp_path)
    assert "predicted otherwise at steps 1, 4" in capsys.readouterr().out


def test_auto_keeps_testing_a_rival_however_unlikely():
    rows = experiment("button", "auto", noise=0.001, tries=30)["records"]
    assert {row["action"] for row in rows[2:-1]} == {"press_far"}


def test_a_path_is_no_scenario():
    for call in (
        partial(lab.plan, DOOR.prior, 2, 1),
        partial(lab.update, DOOR.prior, "both", "open"),
    ):
        with pytest.raises(ValueError, match="load_scenario"):
            call(scenario=FILE)


def test_the_record_says_what_really_happened_beside_what_was_read():
    record = experiment(noise=0.2, seed=4)
    assert (record["goal_open_succeeded"], record["goal_reached"]) == (False, True)
    assert 4 in record["lies"]
    assert (experiment()["lies"], experiment("stuck_open")["goal_reached"]) == ([], None)


def test_a_title_names_only_a_test_that_was_made():
    assert report_of(experiment("stuck_open")).title.endswith("with no test")
    assert report_of(experiment("both_required")).title.endswith('tested with "approach"')


def test_a_report_says_which_step_ruled_out_a_candidate():
    record = experiment("loose_wire", "other_socket", scenario=ROOT / "examples/lamp.toml", seed=1)
    findings = dict(next(b for b in report_of(record).summary if isinstance(b, Points)).items)
    facts = "Step 1", "shared history", "dead_bulb, dead_socket"
    assert all(fact in findings["Ruled out"] for fact in facts)
    assert "intervention" not in findings["Ruled out"]
    assert "no candidate" in findings["Information"]
    assert "0.0 to 0.0 bits" in findings["Information"]


def test_names_in_the_notebook_are_read_as_on_the_command_line(tmp_path):
    truth, intervention = " Proximity", "Ｐress_far"
    episode = lab.controller_episode(DoorEnvironment(truth).step, intervention)
    saved = lab.present_intervention(episode, truth, intervention, tmp_path, False)["record"]
    expected = experiment("proximity", "press_far")
    assert saved | {"identity": None} == expected | {"identity": None}


def test_a_scenarios_name_cannot_draw_on_the_terminal(tmp_path):
    path = saved_as(tmp_path, 'name = "a\\u001b[2J"\n' + TEXT)
    assert load_scenario(path).name == "a [2J"
