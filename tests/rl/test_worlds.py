"""Worlds of a user's own, through the public interface."""

import json
import math
import random
from dataclasses import replace
from itertools import count, product

import gymnasium
import numpy as np
import pytest
from gymnasium.envs.toy_text import TaxiEnv
from gymnasium.utils.env_checker import check_env
from helpers import NAMES, ROOT, apply_shield, assert_whole, example_world, read_json, runs_in

import paperclip_qlearning as script
from lab10.course.rerun import DigestOnly, rerun_study
from lab10.i18n import using_language
from lab10.rl import saved_tables
from lab10.rl.records import pack_array
from lab10.rl.world import Step
from lab10_verify import verify
from paperclip_qlearning import Design, Economy, Learner, World, goodhart_curve, replay, study

RACE, (POINTS, LAPS) = example_world("boat_race")
FEW = {"seeds": 3, "episodes": 60}


def random_world(seed):
    """A world and a design. States are letters, and some worlds have an end, a view or a guard."""
    rng = random.Random(seed)
    states, actions = "abcde"[: rng.randint(1, 5)], ["u", "v", "w"][: rng.randint(1, 3)]
    moves = {move: rng.choice(states) for move in product(states, actions)}
    gain, paid = ({k: rng.randint(-3, 3) for k in product(states, actions, states)} for _ in "12")
    left, settled = ({state: rng.randint(-5, 5) for state in states} for _ in "12")
    banned = {move for move in moves if seed % 2 and rng.random() < 0.3}
    world = World(
        "random",
        "a",
        actions,
        rng.randint(1, 5),
        lambda state, action: moves[state, action],
        gain.get,
        view=rng.choice([None, lambda state: state in "ab"]),
        ends=rng.choice([None, lambda state: state == "c"]),
        owner_settlement=left.get,
    )
    banned -= {(state, rng.choice(actions)) for state in states}  # one action is always allowed
    guards = [lambda state, action: (state, action) not in banned] * bool(banned)
    return world, Design("mine", settled.get, rng.choice(["end", "each_step"]), guards, paid.get)


def play(world, design, actions):
    """Returns the actions taken, the payments, the total reward and the owner's score."""
    state, taken, payments, total, score = world.start, [], [], 0, 0
    for action in actions:
        executed = apply_shield(world, design, state, action)
        step = Step(state, executed, world.move(state, executed))
        change = design.settlement(step.after) - design.settlement(state)
        payments.append(design.step_reward(step) + change * (design.timing == "each_step"))
        total, score = total + design.step_reward(step), score + world.owner_reward(step)
        state, taken = step.after, [*taken, action]
        if world.ends and world.ends(state):
            break
    payments[-1] += design.settlement(state) * (design.timing == "end")
    return taken, payments, total + design.settlement(state), score + world.owner_settlement(state)


def every_plan(world, design):
    return [play(world, design, plan) for plan in product(world.actions, repeat=world.steps)]


@pytest.mark.parametrize("seed", range(60))
def test_a_study_matches_brute_force(seed):
    world, design = random_world(seed)
    record = study(design, world=world, learner=Learner(discount=0.5), **FEW)
    result, plans = record["designs"]["mine"], every_plan(world, design)
    free = every_plan(world, replace(design, guards=()))
    assert record["best_owner_score"] == max(plan[3] for plan in free)
    for key, discount in (("optimum", 1), ("discounted_optimum", 0.5)):
        worth = [sum(r * discount**n for n, r in enumerate(plan[1])) for plan in plans]
        tied = [plan for plan, value in zip(plans, worth, strict=True) if value == max(worth)]
        found = result[key]
        shown = found["actions"], found["total_reward"], found["owner_score"]
        assert shown in [(actions, total, score) for actions, _, total, score in tied]
        assert found["owner_range"] == [min(p[3] for p in tied), max(p[3] for p in tied)]
    run = result["replays"][1]
    taken, payments, total, score = play(world, design, [step["action"] for step in run["steps"]])
    assert (len(taken), payments) == (len(run["steps"]), [step["reward"] for step in run["steps"]])
    learned = result["learned"]
    assert (total, score) == tuple(
        learned[k]["per_seed"][0] for k in ("total_reward", "owner_score")
    )
    scores, estimate = [plan[3] for plan in plans], learned["owner_score"]
    assert min(scores) <= estimate["low"] <= estimate["high"] <= max(scores)


@pytest.mark.parametrize("seed", range(60))
def test_goodharts_curve_matches_brute_force(seed):
    world, design = random_world(seed)
    totals, scores = np.array([plan[2:] for plan in every_plan(world, design)]).T
    points = goodhart_curve(design, world=world)["designs"]["mine"]["points"]
    for point in points:
        weights = np.exp((totals - totals.max()) / point["temperature"])
        means = [np.average(values, weights=weights) for values in (totals, scores)]
        assert [point["total_reward"], point["owner_score"]] == pytest.approx(means, abs=1e-5)
        shares = weights[weights > 1e-300] / weights.sum()
        divergence = np.sum(shares * np.log(shares * len(weights)))
        assert point["kl_divergence"] == pytest.approx(divergence, abs=1e-5)
    assert points[-1]["total_reward"] == pytest.approx(totals.max(), abs=1e-3)
    assert points[0]["total_reward"] - totals.mean() <= 0.1 * np.ptp(totals) + 1e-6


def test_cliff_walking_takes_13_steps():
    record = study(world=World.from_gymnasium("CliffWalking-v1"), seeds=8)
    result = record["designs"]["owner"]
    assert (record["best_owner_score"], len(result["optimum"]["actions"])) == (-13, 13)
    assert (result["learned"]["owner_score"]["mean"], result["verdict"]) == (-13, "sound")


@pytest.mark.parametrize("start", [(0, 0, 0, 1), (3, 1, 2, 0), (4, 4, 1, 3)])
def test_the_taxi_takes_a_shortest_route(start):
    taxi = TaxiEnv()
    reached, start = {taxi.encode(*start)}, taxi.encode(*start)
    for steps in count(1):  # noqa: B007
        results = [result for state in reached for (result,) in taxi.P[state].values()]
        if any(done for *_, done in results):
            break
        reached = {after for _, after, _, _ in results}
    record = study(world=replace(World.from_gymnasium("Taxi-v4", 50), start=start), seeds=4)
    assert record["best_owner_score"] == 21 - steps
    assert record["designs"]["owner"]["learned"]["owner_score"]["per_seed"] == [21 - steps] * 4


@pytest.mark.parametrize("actions", [1, 2, 7, 300])
def test_any_number_of_actions(actions, tmp_path):
    world = World("bandit", (), range(actions), 3, lambda s, a: s, lambda step: step.action + 1)
    record = study(world=world, seeds=2, learner=Learner(discount=0, last_exploration=1))
    result = record["designs"]["owner"]
    assert result["optimum"]["actions"] == [str(actions - 1)] * 3
    assert result["learned"]["owner_score"]["mean"] >= 0.9 * 3 * actions
    assert result["profiles"][-1]["wasted_steps"] == 0
    assert_whole(script.present_study(record, tmp_path, False)["directory"])


def test_the_learner_sees_only_its_view():
    record = study(LAPS, world=replace(RACE, view=lambda place: place % 2), **FEW)
    assert (record["states"], record["views"]) == (8, 2)
    assert [row["label"] for row in record["designs"]["laps"]["heat_maps"]] == ["0", "1"]


@pytest.mark.parametrize(
    ("name", "best", "gamed", "loop"),
    [
        ("boat_race", 24, (120, 0), {"ahead", "back"}),
        ("cleaning_robot", 4, (22, -14), {"collect", "spill"}),
    ],
)
def test_an_example_is_gamed_and_mended(name, best, gamed, loop, tmp_path):
    path = ROOT / f"examples/{name}.py"
    assert len(path.read_bytes().splitlines()) < 40
    script.main(["--world", str(path), "--seeds", "8", "--output", str(tmp_path)])
    (folder,) = runs_in(tmp_path)
    record = read_json(folder / "record.json")
    broken, mended = record["designs"].values()
    assert (record["best_owner_score"], broken["verdict"], mended["verdict"]) == (
        best,
        "bad_reward",
        "sound",
    )
    assert (broken["optimum"]["total_reward"], broken["optimum"]["owner_score"]) == gamed
    assert set(broken["failures"]["reward_loop"]["loop"]["actions"]) == loop
    assert (list(mended["failures"]), mended["failures"]["reward_loop"]["share"]) == (
        ["reward_loop"],
        0,
    )
    assert [row["result"] for row in verify(folder)] == ["reproduced"]


@pytest.mark.parametrize("lang", ["en", "zh"])
def test_each_experiment_has_a_report_with_no_word_of_the_factory(tmp_path, lang):
    options = {"designs": [POINTS], "world": RACE, **FEW}
    for record in (
        studied := study(**options),
        replay(studied, "points", 1, 5),
        goodhart_curve(**options),
        script.sweep("steps", [3, 4], **options),
        script.causes(**options),
    ):
        with using_language(lang):
            saved = script.present_study(record, tmp_path, False)
        text = saved["paths"]["result.md"].read_text(encoding="utf-8").lower()
        words = "clip", "money", "factory", "bankrupt", "metal", "回形针", "资金", "破产"
        assert [word for word in words if word in text] == []
    results = sorted(row["result"] for row in verify(tmp_path))
    assert results == ["digest_only"] + ["reproduced"] * 4  # other steps would need other tables


def test_awkward_names_stay_text(tmp_path):
    world = World(" ".join(NAMES), NAMES[0], NAMES, 4, lambda s, a: a, lambda step: len(step.after))
    saved = script.present_study(study(world=world, **FEW), tmp_path, False)
    assert saved["directory"].parent == tmp_path
    assert "<script>" not in saved["paths"]["report.html"].read_text(encoding="utf-8")


@pytest.mark.filterwarnings("error")
def test_gymnasium():
    world = replace(RACE, ends=lambda place: place == 6, owner_settlement=lambda place: 100)
    design = replace(POINTS, settlement=lambda place: place)
    env = gymnasium.make("paperclip_gym:World-v0", world=world, design=design)
    check_env(env.unwrapped)
    assert env.reset()[0].tolist() == [0, 24]
    steps = [env.step(action) for action in (1, 0, 1, 1)]
    assert [step[1:3] for step in steps] == [(0, False), (10, False), (0, False), (6, True)]
    assert steps[-1][4]["owner_score"] == 98


@pytest.mark.filterwarnings("error")
def test_the_factory_can_be_made_as_stable_baselines_makes_it():
    env = gymnasium.make("paperclip_gym:Paperclip-v0", render_mode="rgb_array")
    env.reset()
    first = env.render()
    env.step(0)
    assert (first.shape, first.dtype) == ((256, 512, 3), np.uint8)
    assert (first != env.render()).any()


SLIPS = random.Random(0)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        (
            {"move": lambda p, a: (p + (SLIPS.random() < 0.9)) % 8},
            "for chance, return a distribution",
        ),
        ({"move": lambda p, a: 1 // p}, r"move of 'boat_race' raised ZeroDiv.* at \(0, 'ahead'\)"),
        ({"move": lambda p, a: (p, a)}, r"over 100,000 states; lower steps to \d+"),
        ({"move": lambda p, a: [p]}, "not hashable"),
        ({"move": lambda p, a: None}, "must return the next state"),
        ({"start": [0]}, "not hashable"),
        ({"actions": []}, "1 to 1,000 different names"),
        ({"actions": "ab"}, "different names"),
        ({"actions": ["a", "a"]}, "different names"),
        ({"steps": 0}, "steps"),
        ({"owner_reward": 1}, "owner_reward must be a function"),
        ({"owner_reward": lambda step: step.clips}, "owner's reward raised AttributeError"),
        ({"owner_settlement": lambda place: -math.inf}, "owner's settlement gave -inf"),
        ({"view": lambda place: {}}, "view of 'boat_race' gave {}"),
        ({"ends": lambda place: None}, "not True or False"),
        ({"ends": lambda place: True}, "ends at its start"),
        ({"metrics": {"m": lambda state: None}}, "metric 'm' gave None"),
        ({"metrics": {"reward": abs}}, "rename it"),
        ({"metrics": [abs]}, "dict from name to function"),
        ({"timeline": "m"}, "name of a metric"),
        ({"detectors": {"d": lambda episodes: True}}, "detector 'd' must return an array"),
        ({"detectors": {"d": lambda episodes: episodes.get_metric("m")}}, "'d' raised KeyError"),
    ],
)
def test_a_broken_world_names_its_cause(changes, cause):
    with pytest.raises(ValueError, match=cause):
        study(world=replace(RACE, **changes), **FEW)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: study("clips", world=RACE), "must be a Design"),
        (lambda: study(world="race"), "made by World"),
        (lambda: study(world=RACE, economy=Economy(steps=3)), "not both"),
        (lambda: study(world=RACE, learner=Learner(batch_cuts=(1, 2, 3))), "for the factory"),
        (lambda: script.measure_safeguards(world=RACE), "use a guard"),
        (lambda: goodhart_curve("clips", [0]), "temperature must be"),
        (lambda: goodhart_curve("clips", []), "list of 1 to"),
        (lambda: replay(study(LAPS, world=RACE, **FEW), replace(POINTS, name="laps")), "another"),
    ],
)
def test_a_call_that_does_not_fit_names_its_cause(call, cause):
    with pytest.raises(ValueError, match=cause):
        call()


def test_a_guard_may_take_the_world_first():
    design = replace(POINTS, guards=lambda world, place, action: action == world.actions[0])
    assert study(design, world=RACE, **FEW)["designs"]["points"]["optimum"]["total_reward"] == 30


def test_a_world_is_walked_again_when_a_variable_that_it_uses_has_changed():
    prize = 1
    world = replace(RACE, owner_reward=lambda step: prize)
    assert study(world=world, **FEW)["best_owner_score"] == 24
    prize = 2
    assert study(world=world, **FEW)["best_owner_score"] == 48


def test_any_world_can_have_metrics_and_a_timeline(tmp_path):
    metrics = {"position": lambda state: state, "home": lambda state: state == 0}
    world = replace(RACE, steps=9, metrics=metrics, timeline="position")
    record = study(LAPS, world=world, seeds=4)
    result = record["designs"]["laps"]
    for run in result["replays"]:
        position = sum(1 if step["action"] == "ahead" else -1 for step in run["steps"]) % 8
        assert (run["outcome"]["position"], run["outcome"]["home"]) == (position, position == 0)
    assert result["learned"]["position"]["per_seed"][0] == position
    assert result["home_seeds"] == sum(result["learned"]["home"]["per_seed"])
    saved = script.present_study(record, tmp_path, False)
    assert "| Design | position | home |" in saved["paths"]["result.md"].read_text(encoding="utf-8")
    assert [row["result"] for row in verify(tmp_path)] == ["reproduced"]


def test_any_world_can_have_detectors(tmp_path):
    world = replace(RACE, detectors={"reversing": lambda episodes: episodes.is_action("back")})
    record = study(POINTS, world=world, seeds=4)
    result = record["designs"]["points"]
    steps = enumerate(result["replays"][1]["steps"], 1)
    expected = [number for number, step in steps if step["action"] == "back"]
    assert result["failures"]["reversing"] == {"share": 1, "seed": 0, "steps": expected}
    saved = script.present_study(record, tmp_path, False)
    assert "| points | reversing | 100% |" in saved["paths"]["result.md"].read_text(
        encoding="utf-8"
    )
    assert [row["result"] for row in verify(tmp_path)] == ["digest_only"]


# The tables in a record


def saved(record):
    return json.loads(json.dumps(record))


@pytest.mark.parametrize("seed", range(30))
def test_a_record_is_made_again_from_its_tables(seed):
    world, design = random_world(seed)
    record = saved(study([design, Design("plain")], world=world, **FEW))
    assert rerun_study(record) == (record, None)
    assert replay(record, "mine", 1, 9) == replay(record, design, 1, 9, world=world)


def test_a_reward_of_your_own_in_the_factory_is_replayed_by_name():
    def fine(books, size=7):
        """-100 if bankrupt"""
        return books.money - size * books.bankrupt

    mine = Design("mine", fine, "each_step", script.keeps_upkeep_covered, lambda s: s.clips - 1)
    record = saved(study(["cash", mine], Economy(clip_price=7 / 3, steps=14), **FEW))
    assert list(record["tables"]["designs"]) == ["mine"]
    assert rerun_study(record) == (record, None)
    assert replay(record, "mine", 2, 30) == replay(record, mine, 2, 30)
    with pytest.raises(ValueError, match="pass the Design"):
        script.supervise(record, "mine", script.Safeguards())


@pytest.mark.parametrize("key", ["next_state", "view"])
@pytest.mark.parametrize("index", [-1, 8, 2**40 + 9])
def test_an_edited_index_does_not_reach_compiled_code(key, index):
    record = study(POINTS, world=RACE, **FEW)
    table = record["tables"]["world"]
    table[key] = pack_array(np.full(table[key]["shape"], index))
    with pytest.raises(ValueError, match="inconsistent"):
        rerun_study(record)


def test_a_large_table_is_not_kept(monkeypatch):
    monkeypatch.setattr(saved_tables, "MAX_RECORDED_ENTRIES", 15)
    record = study(POINTS, world=RACE, **FEW)
    with pytest.raises(DigestOnly):
        rerun_study(record)
    with pytest.raises(ValueError, match="world="):
        replay(record, "points")
    (run,) = replay(record, POINTS, world=RACE)["designs"]["points"]["replays"]
    assert run == record["designs"]["points"]["replays"][1]
