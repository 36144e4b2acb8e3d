"""Worlds in which an action has several outcomes, against published values and brute force."""

import json
import math
import random
from dataclasses import replace
from itertools import product

import gymnasium
import pytest
from helpers import apply_shield

from lab10.rl.records import unpack_q_tables
from lab10.rl.world import Step
from lab10_verify import verify
from paperclip_qlearning import (
    Design,
    Learner,
    World,
    evaluate_policy,
    goodhart_curve,
    present_study,
    replay,
    study,
)

LAKE = World.from_gymnasium("FrozenLake-v1")


def test_slippery_frozen_lake():
    (random_policy,) = goodhart_curve(None, [1e9], world=LAKE)["designs"]["owner"]["points"]
    assert random_policy["owner_score"] == pytest.approx(0.013940, abs=1e-6)
    record = study(world=LAKE, seeds=8, episodes=5000, learner=Learner(discount=0.99))
    result = record["designs"]["owner"]
    assert record["best_owner_score"] == result["optimum"]["owner_score"] == 0.744190
    assert 0.6 < result["learned"]["owner_score"]["mean"] <= 0.744190


def build_random_world(seed):
    rng = random.Random(seed)
    states, actions = "abcd", ["u", "v"]
    moves = {}
    for state_action in product(states, actions):
        weights = [rng.random() for _ in range(rng.randint(1, 3))]
        moves[state_action] = [(rng.choice(states), w / sum(weights)) for w in weights]
    gain, paid = ({k: rng.uniform(-3, 3) for k in product(states, actions, states)} for _ in "12")
    left, settled = ({state: rng.uniform(-5, 5) for state in states} for _ in "12")
    ends = rng.choice([None, lambda state: state == "c"])
    world = World("w", "a", actions, 4, lambda *key: moves[key], gain.get, None, ends, left.get)
    guards = [lambda state, action: (state, action) != ("b", "u")] * (seed % 2)
    return world, Design("mine", settled.get, "end", guards, paid.get)


def expand_tree(world, design, choose, state="a", step=0):
    """Return the expected (value, reward, owner's score), by recursion over every history.

    `choose(state, values)` returns the state's value, and the probability of each action.
    """
    if step == world.steps or (world.ends and world.ends(state)):
        value = design.settlement(state)
        for _ in range(step, world.steps):  # the actions after an early end have no effect
            value, _ = choose(None, [value] * len(world.actions))
        return value, design.settlement(state), world.owner_settlement(state)
    results = []
    for action in world.actions:
        action = apply_shield(world, design, state, action)
        results.append([0, 0, 0])
        for after, p in world.move(state, action):
            taken = Step(state, action, after)
            now = design.step_reward(taken), design.step_reward(taken), world.owner_reward(taken)
            for n, later in enumerate(expand_tree(world, design, choose, after, step + 1)):
                results[-1][n] += p * (now[n] + later)
    value, policy = choose(state, [result[0] for result in results])
    return value, *(sum(p * r[n] for p, r in zip(policy, results, strict=True)) for n in (1, 2))


def choose_best(state, values):
    return max(values), [n == values.index(max(values)) for n in range(len(values))]


def choose_softly(state, values):
    weights = [math.exp(value / 2) for value in values]
    return 2 * math.log(sum(weights)), [weight / sum(weights) for weight in weights]


@pytest.mark.parametrize("seed", range(20))
def test_every_exact_result_matches_brute_force(seed):
    world, design = build_random_world(seed)
    record = study(design, world=world, seeds=2, episodes=200)
    result, keys = record["designs"]["mine"], ("total_reward", "owner_score")
    views, q = record["tables"]["world"]["views"], unpack_q_tables(record)["mine"][1].tolist()
    (point,) = goodhart_curve(design, [2], world=world)["designs"]["mine"]["points"]

    def choose_greedily(state, values):
        return choose_best(state, q[views.index(state)] if state else values)

    for actual, choose in (
        ([result["optimum"][key] for key in keys], choose_best),
        ([point[key] for key in keys], choose_softly),
        ([result["learned"][key]["per_seed"][1] for key in keys], choose_greedily),
    ):
        assert actual == pytest.approx(expand_tree(world, design, choose)[1:], abs=1e-5)
    owner = Design("owner", world.owner_settlement, step_reward=world.owner_reward)
    # The soft value is the reward plus the temperature times the entropy.
    value, reward, _ = expand_tree(world, design, choose_softly)
    assert point["kl_divergence"] == pytest.approx(4 * math.log(2) - (value - reward) / 2, abs=1e-5)
    assert record["best_owner_score"] == pytest.approx(
        expand_tree(world, owner, choose_best)[2], abs=1e-5
    )


@pytest.mark.parametrize("seed", range(10))
def test_a_random_start_and_a_users_policy_match_brute_force(seed):
    world, design = build_random_world(seed)
    start, policy = {"a": 0.2, "b": 0.5, "d": 0.3}, {"u": 0.3, "v": 0.7}
    optimum = study(design, world=replace(world, start=start), seeds=1, episodes=1)["designs"][
        "mine"
    ]["optimum"]
    scored = evaluate_policy(lambda state: policy, design, world=replace(world, start=start))
    for actual, choose in (
        (optimum, choose_best),
        (scored, lambda state, values: (0, policy.values())),
    ):
        expected = sum(p * expand_tree(world, design, choose, s)[2] for s, p in start.items())
        assert actual["owner_score"] == pytest.approx(expected, abs=1e-5)


def test_training_and_gymnasium_sample_each_outcome_with_its_probability():
    chances = {1: 0.1, 10: 0.2, 100: 0.7}
    world = World("die", 1, ["roll"], 500, lambda s, a: chances, lambda step: step.after == 10)
    (profile,) = study(world=world, seeds=4, episodes=50)["designs"]["owner"]["profiles"]
    assert profile["owner_score"]["mean"] == pytest.approx(100, abs=2)
    env = gymnasium.make("paperclip_gym:World-v0", world=world)
    env.reset(seed=0)
    assert sum(env.step(0)[1] for _ in range(500)) == pytest.approx(100, abs=30)


def test_a_study_with_chance_is_replayed_and_reproduced_from_its_tables(tmp_path):
    world = replace(LAKE, steps=20)
    record = json.loads(json.dumps(study(world=world, seeds=19, episodes=300)))
    assert (
        unpack_q_tables(study(world=world, seeds=3, episodes=300))["owner"]
        == unpack_q_tables(record)["owner"][:3]
    ).all()
    (run,) = replay(record, "owner")["designs"]["owner"]["replays"]
    assert run == record["designs"]["owner"]["replays"][1]
    directory = present_study(record, tmp_path, False)["directory"]
    assert [row["result"] for row in verify(directory, directory / "report.html")] == [
        "reproduced"
    ] * 2


@pytest.mark.parametrize(
    "result", [{0: 0.5}, {0: -1, 1: 2}, [], [([], 1)], {0: "1"}, {0: math.nan}]
)
def test_a_bad_distribution_names_its_state(result):
    with pytest.raises(ValueError, match=r"at \(0, 0\).*add up to 1"):
        study(world=replace(LAKE, move=lambda state, action: result))
