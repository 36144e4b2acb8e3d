"""The training loop and its update rule, in worlds that are not the factory."""

from collections import defaultdict

import numpy as np
import pytest
from helpers import copy_lab, example_world, on_linux, python

from lab10.rl import training
from lab10.rl.records import unpack_q_tables
from lab10_verify import verify
from paperclip_qlearning import Design, Learner, World, present_study, replay, study

RACE, (POINTS, _) = example_world("boat_race")
SMALL = {"designs": POINTS, "world": RACE, "seeds": 3, "episodes": 30}


def build_learner(epsilon, **settings):
    return Learner(first_exploration=epsilon, last_exploration=epsilon, **settings)


def test_there_is_no_bootstrap_past_the_last_step():
    world = World("loop", 0, ["stay"], 2, lambda state, action: 0, lambda step: 2)
    record = study(Design("d", lambda state: 5), world=world, seeds=1, episodes=1)
    first = 0.1 * 2
    assert unpack_q_tables(record)["d"].item() == pytest.approx(first + 0.1 * (2 + 5 - first))


@pytest.mark.parametrize(
    ("rewards", "epsilon", "expected"),
    [
        ([0, 0, 0, 0], 0, [1 / 4] * 4),
        ([0, -1, 0, 0], 0, [1 / 3, 0, 1 / 3, 1 / 3]),
        ([-1, -1, 0, 0], 0, [0, 0, 1 / 2, 1 / 2]),
        ([0, -1, 0, 0], 0.2, [0.05 + 0.8 / 3, 0.05, 0.05 + 0.8 / 3, 0.05 + 0.8 / 3]),
        ([-1, 0, -1, -1], 0.4, [0.1, 0.7, 0.1, 0.1]),
        ([-1] + [0, -1] * 5, 0, [0] + [0.2, 0] * 5),
        ([0] + [-1] * 9, 0.5, [0.55] + [0.05] * 9),
    ],
)
def test_ties_and_exploration_are_uniform(rewards, epsilon, expected):
    actions = range(len(rewards))
    world = World("bandit", 0, actions, 200, lambda s, a: s, lambda step: rewards[step.action])
    record = study(world=world, seeds=4, episodes=100, learner=build_learner(epsilon, discount=0))
    shares = record["designs"]["owner"]["profiles"][-1]["action_share"]
    assert list(shares.values()) == pytest.approx(expected, abs=0.01)


def test_q_values_converge_to_value_iteration():
    """A random maze of 5 layers, each 3 states wide."""
    rng = np.random.default_rng(3)
    layer = np.arange(18) // 3
    next_state = np.minimum(3 * layer[:, None] + 3 + np.array([0, 1, 2, 0]), 17)
    reward, final_reward = rng.normal(size=(18, 4)), rng.normal(size=18)
    expected = np.zeros((18, 4))
    for state in range(14, -1, -1):
        after = next_state[state]
        future = final_reward[after] if layer[state] == 4 else 0.9 * expected[after].max(axis=1)
        expected[state] = reward[state] + future
    world = World(
        "maze",
        0,
        range(4),
        5,
        move=lambda state, action: int(next_state[state, action]),
        owner_reward=lambda step: reward[step.before, step.action],
        owner_settlement=final_reward.__getitem__,
    )
    record = study(world=world, seeds=1, episodes=5000, learner=build_learner(1, learning_rate=0.5))
    reachable = [0, *range(3, 18)]
    assert unpack_q_tables(record)["owner"][0] == pytest.approx(expected[reachable])


def test_the_loop_gives_the_same_result_as_plain_python(monkeypatch):
    def bind_rule(loop, update_rule, shape):
        def call_rule(*arguments):
            return update_rule(*arguments[:5])

        return lambda tables, batch, *rest: loop(tables, batch, call_rule, False, *rest)

    expected = study(**SMALL)
    monkeypatch.setattr(training, "compile_loop", bind_rule)
    assert study(**SMALL) == expected


def update_to_mean(q, reward, next_q, alpha, gamma):
    """the mean of the next Q-values"""
    return q + alpha * (reward + gamma * sum(next_q) / len(next_q) - q)


def test_a_users_update_rule_trains_on_the_same_loop(tmp_path):
    record = study(**SMALL | {"episodes": 1}, learner=Learner(update_rule=update_to_mean))
    replayed = replay(record, "points", 2, 1, update_rule=update_to_mean)
    q, state, steps = defaultdict(lambda: [0, 0]), "0", replayed["designs"]["points"]
    for number, step in enumerate(steps["replays"][0]["steps"], 1):
        action, gamma = RACE.actions.index(step["action"]), 0.9 * (number < RACE.steps)
        old = q[state][action]
        q[state][action] = update_to_mean(old, step["reward"], q[step["state"]], 0.1, gamma)
        state = step["state"]
    expected = np.array([q[view] for view in record["tables"]["world"]["views"]])
    assert unpack_q_tables(record)["points"][2] == pytest.approx(expected)
    assert expected.any()

    assert record["settings"]["learner"]["update_rule"] == update_to_mean.__doc__
    with pytest.raises(ValueError, match="pass update_rule="):
        replay(record, "points")
    present_study(record, tmp_path / "honest", False)
    record["designs"]["points"]["optimum"]["owner_score"] += 1
    present_study(record, tmp_path / "edited", False)
    edited, honest = verify(tmp_path)
    assert (edited["result"], honest["result"]) == ("failed", "digest_only")
    assert "learners were not rerun" in honest["why"]


def test_an_update_rule_sees_the_present_value_of_its_variables():
    scale = 1.0
    learner = Learner(update_rule=lambda q, reward, next_q, alpha, gamma: scale * reward)
    first = unpack_q_tables(study(**SMALL, learner=learner))["points"]
    scale = 2.0
    assert (first.max(), unpack_q_tables(study(**SMALL, learner=learner))["points"].max()) == (
        10,
        20,
    )


def update_with_dict(q, reward, next_q, alpha, gamma):
    target = reward + gamma * max(next_q)
    return SMALL["seeds"] * target


@pytest.mark.parametrize(
    ("update_rule", "cause"),
    [
        (
            update_with_dict,
            f"update_with_dict, at line {update_with_dict.__code__.co_firstlineno + 2}: return",
        ),
        (lambda q, reward: q, r"must take \(q, reward, next_q, alpha, gamma\)"),
        (lambda q, reward, next_q, alpha, gamma: None, "Cannot compile"),
        (lambda q, reward, next_q, alpha, gamma: 1 / q, "infinite or NaN"),
        (lambda q, reward, next_q, alpha, gamma: next_q[int(reward)], "IndexError"),
        ("sarsa", "must be a function"),
    ],
)
def test_a_broken_update_rule_gets_one_line(update_rule, cause):
    with pytest.raises(ValueError, match=cause) as caught:
        study(**SMALL, learner=Learner(update_rule=update_rule))
    assert "\n" not in str(caught.value)


@pytest.fixture(scope="module")
def run_copy(tmp_path_factory):
    """Run a copy of the lab, which has a cache of compiled code of its own."""
    directory = tmp_path_factory.mktemp("lab")
    copy_lab(directory)
    code = (
        "from paperclip_qlearning import *;"
        "coin = World('coin', 0, ['toss'], 9, lambda s, a: {0: 0.5, 1: 0.5}, lambda s: s.after);"
        "result = study(world=coin, seeds=2, episodes=50)['designs']['owner'];"
        "print(result['profiles'][0]['owner_score']['mean'], result['heat_maps'][0]['mean_reward'],"
        "result['replays'][1]['outcome']['owner_score'])"
    )

    def run_study():
        done = python("-c", code, cwd=directory, NUMBA_CACHE_DIR=str(directory / "cache"))
        assert done.stderr == ""
        return done.stdout

    return directory, run_study, run_study()


def test_a_damaged_cache_is_rebuilt(run_copy):
    directory, run_study, expected = run_copy
    indices = sorted((directory / "cache").rglob("*.nbi"))
    damaged = {indices[0]: 0, indices[1]: 40, indices[2].with_suffix(".1.nbc"): 0}
    for path, size in damaged.items():
        path.write_bytes(path.read_bytes()[:size])
    assert run_study() == expected
    assert sorted((directory / "cache").rglob("*.nbi")) == indices
    assert all(path.stat().st_size > size for path, size in damaged.items())


def test_an_edit_to_a_helper_in_another_file_is_not_hidden_by_the_cache(run_copy):
    directory, run_study, expected = run_copy
    path = directory / "lab10/rl/compiler.py"
    source = path.read_text(encoding="utf-8")
    path.write_text(source.replace("<= noise", "<= 10**6"), encoding="utf-8")
    assert run_study() == "9.0 [1.0] 9.0\n" != expected
    path.write_text(source, encoding="utf-8")


@on_linux
def test_a_study_runs_where_the_disk_has_no_space_for_the_cache(tmp_path):
    code = "import paperclip_qlearning as f; print(f.study('cash', seeds=1)['best_owner_score'])"
    full_disk, cache = ["prlimit", "--fsize=9000"], str(tmp_path / "cache")
    done = python("-c", code, cwd=tmp_path, through=full_disk, NUMBA_CACHE_DIR=cache)
    assert (done.stdout, done.stderr) == ("1400.0\n", "")
