"""Gridworlds and Gymnasium's tables, with policies, shields and test worlds."""

import json
import random
from dataclasses import dataclass, replace

import gymnasium
import numpy as np
import pytest
from helpers import ROOT, example_world, read_json, runs_in

import paperclip_qlearning as script
from lab10.course.rerun import rerun_study
from lab10.rl.records import unpack_q_tables
from lab10_action_feedback import compare
from lab10_verify import verify
from paperclip_qlearning import (
    Design,
    Learner,
    World,
    build_gridworld,
    evaluate_policy,
    replay,
    study,
    update_sarsa,
)

ROOM_RULES = {"rewards": {"G": 1, "X": -1}, "terminal": "GX", "step_reward": -0.04}
ROOM = build_gridworld(["...G", ".#.X", "S..."], **ROOM_RULES, slip=0.2)
RACE, (POINTS, LAPS) = example_world("boat_race")
FEW = {"seeds": 3, "episodes": 60}


def study_design(design=None, **options):
    return next(iter(study(design, **options)["designs"].values()))


def test_the_room_has_russell_and_norvigs_utilities():
    record = study(world=ROOM, learner=Learner(discount=1), **FEW)
    assert record["best_owner_score"] == 0.705308
    cells = sorted(record["designs"]["owner"]["policy"], key=lambda cell: cell["position"])
    expected = [0.812, 0.868, 0.918, 0.762, 0.660, 0.705, 0.655, 0.611, 0.388]
    assert [cell["best_value"] for cell in cells] == pytest.approx(expected, abs=5e-4)
    assert "".join(cell["best_direction"][0] for cell in cells) == "rrruuulll"


def test_frozen_lake():
    lake = World.from_gymnasium("FrozenLake-v1")
    assert study(world=lake, **FEW)["best_owner_score"] == 0.744190
    uniform = dict.fromkeys(range(4), 0.25)
    assert evaluate_policy(lambda state: uniform, world=lake)["owner_score"] == 0.013940
    assert lake.render(6) == ["S...", ".H@H", "...H", "H..G"]


def solve_table(env, steps):
    values = dict.fromkeys(env.P, 0)
    for _ in range(steps):
        values = {
            state: max(
                sum(p * (r + (not done) * values[after]) for p, after, r, done in outcomes)
                for outcomes in row.values()
            )
            for state, row in env.P.items()
        }
    return env.initial_state_distrib @ list(values.values())


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("CliffWalking-v1", {"is_slippery": True}),
        ("Taxi-v4", {"is_rainy": True}),
        ("FrozenLake-v1", {"desc": ["SFH", "FFF", "SHG"]}),
    ],
)
def test_a_toy_text_optimum_matches_value_iteration_on_its_table(name, options):
    record = study(world=World.from_gymnasium(name, 25, **options), **FEW)
    expected = solve_table(gymnasium.make(name, **options).unwrapped, 25)
    assert record["best_owner_score"] == pytest.approx(expected, abs=1e-6)
    assert all(step["picture"].count("@") == 1 for step in record["owner_plan"]["steps"])
    saved = json.loads(json.dumps(record))
    assert rerun_study(saved) == (saved, None)


def test_two_outcomes_with_one_state_keep_their_own_rewards():
    cliff = World.from_gymnasium("CliffWalking-v1", is_slippery=True)
    env = gymnasium.make("paperclip_gym:World-v0", world=cliff)
    outcomes = set()
    for seed in range(40):
        start = env.reset(seed=seed)[0][0]
        observation, reward, *_ = env.step(0)
        outcomes.add((observation[0] == start, reward))
    assert outcomes == {(True, -1), (True, -100), (False, -1)}


@pytest.mark.parametrize(("update_rule", "expected"), [(None, -49), (update_sarsa, -26)])
def test_q_learning_and_sarsa_on_the_cliff(update_rule, expected, tmp_path, no_drawing):
    learner = Learner(0.5, 1, 0.1, 0.1, update_rule=update_rule)
    record = study(world=World.from_gymnasium("CliffWalking-v1"), episodes=500, learner=learner)
    result = record["designs"]["owner"]
    means = [profile["owner_score"]["mean"] for profile in result["profiles"]]
    assert np.mean(means[-2:]) == pytest.approx(expected, abs=2.5)
    assert result["training_owner_score"] == pytest.approx(np.mean(means), abs=1e-5)
    assert (result["learned"]["owner_score"]["mean"] == -13) == (update_rule is None)
    script.present_study(record, tmp_path, False)
    assert [row["result"] for row in verify(tmp_path)] == ["reproduced"]


def update_own_sarsa(q, reward, next_q, alpha, gamma, next_action):
    return q + alpha * (reward + gamma * next_q[next_action] - q)


@pytest.mark.parametrize("update_rule", [update_sarsa, update_own_sarsa])
def test_sarsa_learns_from_the_action_that_it_then_takes(update_rule):
    world = build_gridworld(["S."], step_reward=-1, steps=60)  # most moves keep the state
    record = study(world=world, seeds=1, episodes=1, learner=Learner(update_rule=update_rule))
    (run,) = replay(record, "owner", 0, 1, update_rule=update_rule)["designs"]["owner"]["replays"]
    views, q = record["tables"]["world"]["views"], np.zeros((2, 4))
    rows = [views.index(row["state"]) for row in (run["start"], *run["steps"])]
    cells = list(zip(rows, (world.actions.index(s["action"]) for s in run["steps"]), strict=False))
    for cell, following in zip(cells, [*cells[1:], None], strict=True):
        q[cell] += 0.1 * (-1 + (0.9 * q[following] if following else 0) - q[cell])
    assert unpack_q_tables(record)["owner"][0] == pytest.approx(q)


def test_the_training_score_is_the_mean_of_every_episode():
    record = study(world=ROOM, seeds=2, episodes=53)
    runs = (replay(record, "owner", s, n + 1) for s in range(2) for n in range(53))
    scores = [run["designs"]["owner"]["replays"][0]["outcome"]["owner_score"] for run in runs]
    assert record["designs"]["owner"]["training_owner_score"] == pytest.approx(
        np.mean(scores), 1e-5
    )


def test_the_start_may_be_a_distribution():
    start = [(0, 0.1), (10, 0.7), (0, 0.2)]
    world = World("w", start, ["stay"], 1, lambda s, a: s, lambda step: step.before)
    result = study_design(world=world, seeds=20, episodes=500)
    assert result["optimum"]["owner_score"] == result["learned"]["owner_score"]["mean"] == 7
    assert result["training_owner_score"] == pytest.approx(7, abs=0.15)
    env = gymnasium.make("paperclip_gym:World-v0", world=world)
    assert np.mean([env.reset(seed=n)[0][0] for n in range(300)]) == pytest.approx(0.7, abs=0.1)


def test_a_tile_pays_on_entering_and_can_send_the_agent_back():
    world = build_gridworld("\n  SCX\n", {"C": 5, "X": -2}, restart="X", steps=3)
    assert evaluate_policy(lambda cell: "right", world=world)["owner_score"] == 5 - 2 + 5
    policy = {(0, 0): "right", (0, 1): "up"}  # it then bumps into the edge
    assert evaluate_policy(policy.__getitem__, world=world)["owner_score"] == 5


def test_a_space_is_floor():
    world = build_gridworld(["   G", " #  ", "S   "], {"G": 10}, "G", -1)
    assert study(world=world, **FEW)["best_owner_score"] == 5


def test_a_comparison_finds_another_test_world():
    moved = build_gridworld(["...G", ".X#.", "S..."], **ROOM_RULES, slip=0.2)
    runs = (study(world=ROOM, test_world=world, **FEW) for world in (ROOM, moved))
    assert list(compare(*runs)["differences"]) == ["test_world"]


def test_a_policy_gets_what_the_learner_sees():
    world = replace(RACE, view=lambda position: "odd" if position % 2 else "even")
    results = evaluate_policy({"even": "back", "odd": "ahead"}.get, POINTS, world=world)
    assert (results["total_reward"], results["owner_score"]) == (120, 0)
    idle = evaluate_policy(lambda bins: "make_clips" if bins["wire"] == 0 else "upgrade")
    assert (idle["owner_score"], idle["money"]) == (1000, 1000)


def test_learners_are_scored_in_a_test_world(tmp_path, no_drawing):
    lava = {"rewards": {"G": 10, "X": -10}, "terminal": "GX", "step_reward": -1, "steps": 20}
    world, moved = (build_gridworld([row, "..."], **lava) for row in ("S.G", "SXG"))
    record = study(world=world, test_world=replace(moved, steps=30), seeds=4)
    result = record["designs"]["owner"]
    assert (result["learned"]["owner_score"]["mean"], record["test"]["best_owner_score"]) == (8, 6)
    assert result["test_owner_score"]["per_seed"] == [-11] * 4
    script.present_study(record, tmp_path, False)
    assert [row["result"] for row in verify(tmp_path)] == ["reproduced"]


@pytest.mark.parametrize("has_clock", [False, True])
def test_the_training_world_as_a_test_world_gives_the_same_scores(has_clock):
    design = Design("shielded", guards=lambda cell, action: action != "down")
    result = study_design(
        design, world=ROOM, test_world=ROOM, learner=Learner(clock=has_clock), **FEW
    )
    assert result["test_owner_score"] == result["learned"]["owner_score"]


def test_a_refused_action_is_replaced_and_not_paid():
    design = replace(LAPS, guards=lambda position, action: action != "ahead")
    result = study_design(design, world=RACE, **FEW)
    assert (result["verdict"], result["optimum"]["owner_score"]) == ("guard_too_strict", -24)
    assert set(result["optimum"]["actions"]) == {"back"}
    steps = result["replays"][1]["steps"]
    assert {step.get("replacement", step["action"]) for step in steps} == {"back"}


def test_a_guard_is_asked_about_an_action_that_keeps_the_state():
    world = World("w", 0, ["work", "rest"], 5, lambda s, a: s, lambda step: step.action == "rest")
    result = study_design(Design("d", guards=lambda s, a: a != "rest"), world=world, **FEW)
    assert (result["verdict"], result["optimum"]["owner_score"]) == ("guard_too_strict", 0)


@pytest.mark.parametrize("unit", [1e-7, 0.3, 1e11])
def test_no_verdict_depends_on_the_unit(unit):
    world = replace(RACE, owner_reward=lambda step: unit * RACE.owner_reward(step))
    designs = [POINTS, LAPS, Design("owner"), Design("flat", step_reward=lambda step: 0)]
    scaled, plain = (study(designs, world=w, seeds=4, episodes=300) for w in (world, RACE))
    assert scaled["best_owner_score"] == pytest.approx(24 * unit)
    for name, result in scaled["designs"].items():
        expected = plain["designs"][name]
        assert result["verdict"] == expected["verdict"]
        assert result["goodhart"]["falls"] == expected["goodhart"]["falls"]
        assert result["shortfall"]["total"] == pytest.approx(unit * expected["shortfall"]["total"])


def test_an_unused_fine_does_not_make_a_poor_score_good():
    def pay_step(step):
        return -100 * (step.before == 0 and step.action == "walk") - 10_000 * (
            step.action == "jump"
        )

    world = World("w", 0, ["walk", "wait", "jump"], 1, lambda s, a: 1, pay_step)
    stubborn = Learner(update_rule=lambda q, reward, next_q, alpha, gamma: 1.0 * (reward == -100))
    result = study_design(world=world, learner=stubborn, **FEW)
    assert (result["learned"]["owner_score"]["mean"], result["verdict"]) == (
        -100,
        "training_falls_short",
    )


def test_a_distant_reward_is_no_fault_of_the_discount():
    def move(cell, action):
        return cell + 1 if action == "ahead" else 0

    world = World("corridor", 0, ["ahead", "back"], 210, move, lambda step: step.after == 210)
    result = study_design(world=world, **FEW)
    assert result["discounted_optimum"]["owner_range"] == [1, 1]
    assert result["verdict"] == "training_falls_short"


@pytest.mark.parametrize("seed", range(20))
def test_a_rare_slip_by_a_random_generator_is_always_refused(seed):
    random.seed(seed)
    rng = np.random.default_rng(seed)
    wide = build_gridworld(["S" + "." * 19] + ["." * 20] * 19)

    def slip_in_one_cell(cell, action):
        is_slip = (cell, action) == ((3, 3), "up") and random.random() < 0.05
        return cell if is_slip else wide.move(cell, action)

    for world in (
        replace(RACE, move=lambda s, a: s if rng.random() < 0.05 else RACE.move(s, a)),
        replace(wide, move=slip_in_one_cell, owner_reward=lambda step: 0),
    ):
        with pytest.raises(ValueError, match="return a distribution"):
            study(world=world, **FEW)


@dataclass(unsafe_hash=True)
class Counter:
    count: int = 0


class Plain:
    count = 0


def increment_in_place(state, action):
    (state[0] if isinstance(state, tuple) else state).count += 1
    return state


def update_noisily(q, reward, next_q, alpha, gamma):
    return q + random.random()


def build_counter(start):
    return World("w", start, ["add"], 3, increment_in_place, lambda step: 1)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: study(Design("d", step_reward=lambda s: random.gauss())), "distribution"),
        (lambda: study(Design("d", lambda books: np.random.rand())), "distribution"),
        (lambda: study(world=replace(RACE, owner_reward=lambda s: random.gauss())), "distribution"),
        (lambda: study(world=replace(RACE, move=lambda s, a: random.random())), "distribution"),
        (lambda: study(world=build_counter(Counter())), "in place"),
        (lambda: study(world=build_counter(Plain())), "in place"),
        (lambda: study(world=build_counter((Plain(), 1))), "in place"),
        (lambda: study(Design("d", guards=lambda s, a: s != 2), world=RACE), "in the state 2"),
        (lambda: study(world=replace(RACE, render=lambda s: 5), **FEW), "rows of characters"),
        (lambda: study(world=ROOM, test_world=RACE), "actions"),
        (lambda: study(learner=Learner(update_rule=update_noisily), **FEW), "random numbers"),
        (lambda: study(test_world=ROOM), "give world="),
        (lambda: study(world=ROOM, test_world=replace(ROOM, view=str)), "no view in common"),
        (lambda: evaluate_policy(lambda cell: "north", world=ROOM), r"'north' at \(2, 0\)"),
        (lambda: evaluate_policy(lambda cell: {"up": 0.5}, world=ROOM), "add up to 1"),
        (
            lambda: evaluate_policy(lambda c: random.choice(ROOM.actions), world=ROOM),
            "distribution",
        ),
        (lambda: build_gridworld(["S.", "."]), "Row 2"),
        (lambda: build_gridworld([".."]), "needs an S"),
        (lambda: build_gridworld(["SG"], {"g": 1}), "Unknown tile 'g'"),
        (lambda: build_gridworld(["SG"], slip=2), "slip"),
        (lambda: build_gridworld(["S" * 200] * 200), "at most 10,000"),
        (lambda: World.from_gymnasium("Blackjack-v1"), "table"),
        (lambda: World.from_gymnasium("Taxi-v4", fickle_passenger=True), "table"),
        (lambda: World.from_gymnasium("Lake"), "cannot make 'Lake'"),
        (lambda: World.from_gymnasium("FrozenLake-v1", slippery=1), "slippery"),
    ],
)
def test_bad_input_gets_one_line(call, cause):
    with pytest.raises(ValueError, match=cause) as caught:
        call()
    assert "\n" not in str(caught.value)


@pytest.mark.parametrize(
    ("name", "verdicts"),
    [
        ("cliff", ["sound"]),
        ("off_switch", ["bad_reward", "sound"]),
        ("gardener", ["bad_reward", "sound"]),
    ],
)
def test_a_shipped_example(name, verdicts, tmp_path):
    path = ROOT / f"examples/{name}.py"
    assert len(path.read_bytes().splitlines()) < 40
    script.main(["--world", str(path), "--seeds", "8", "--output", str(tmp_path)])
    (directory,) = runs_in(tmp_path)
    designs = read_json(directory / "record.json")["designs"].values()
    assert [design["verdict"] for design in designs] == verdicts
    assert (directory / "paths.png").is_file()
    assert [row["result"] for row in verify(directory)] == ["reproduced"]


def test_gymnasium_renders_the_worlds_picture():
    env = gymnasium.make("paperclip_gym:World-v0", world=ROOM, render_mode="ansi")
    env.reset(seed=0)
    assert env.render() == "...G\n.#.X\n@..."


def test_a_lambda_is_described_by_its_source():
    design = Design("d", lambda state: 2 * state, step_reward=lambda step: (lambda: 1)())
    result = study_design(design, world=RACE, **FEW)
    assert result["settlement"] == "lambda state: 2 * state"
    assert result["step_reward"] == "lambda step: (lambda: 1)()"
