"""Replays, heat maps, Q-tables and the Gymnasium environment."""

import json
import re
import tracemalloc
from collections import Counter, defaultdict
from dataclasses import replace

import exact_factory as exact
import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from helpers import ROOT, assert_whole, read_json

from lab10.paperclip.economy import build_view
from lab10.rl import training
from lab10.rl.records import unpack_q_tables
from paperclip_qlearning import (
    DESIGNS,
    Design,
    Economy,
    Learner,
    State,
    load_q_tables,
    present_study,
    replay,
    study,
)


def run_of(record, design, *which, **how):
    (result,) = replay(record, design, *which, **how)["designs"].values()
    return result["replays"][0]


@pytest.mark.parametrize("clock", [False, True])
def test_the_replayed_episodes_are_those_that_made_the_q_table(clock, monkeypatch):
    """Learn again from the replays alone, with a dictionary."""
    monkeypatch.setattr(training, "BLOCK_STEPS", 1)
    economy, learner = Economy(steps=14), Learner(clock=clock, learning_rate=0.3)
    record = study(["guarded"], economy, seeds=3, episodes=60, seed=5, learner=learner)
    q, visits, paid, explored = defaultdict(lambda: [0.0] * 4), Counter(), Counter(), []
    for episode in range(1, 61):
        run = run_of(record, "guarded", 2, episode)
        states = [State(*map(row.get, State._fields)) for row in (run["start"], *run["steps"])]
        views = [build_view(economy, learner)(s) + 192 * n * clock for n, s in enumerate(states)]
        for n, step in enumerate(run["steps"]):
            values, action = q[views[n]], exact.ACTIONS.index(step["action"])
            assert step["explored"] or values[action] == max(values)
            future = 0.9 * max(q[views[n + 1]]) if n < 13 else 0
            values[action] += 0.3 * (step["reward"] + future - values[action])
            visits[views[n] % 192, action] += 1
            paid[views[n] % 192, action] += step["reward"]
            explored.append(step["explored"])
    table = unpack_q_tables(record)["guarded"][2]
    assert table == pytest.approx(np.array([q[view] for view in range(len(table))]))
    assert np.mean(explored) == pytest.approx(0.467, abs=0.06)

    maps = replay(record, "guarded", 2)["designs"]["guarded"]["heat_maps"]
    assert {row["view"] for row in maps} == {view for view, _ in visits}
    for row in maps:
        cells = [(row["view"], action) for action in range(4)]
        assert row["visits"] == [visits[cell] for cell in cells]
        means = [paid[cell] / visits[cell] if visits[cell] else None for cell in cells]
        assert row["mean_reward"] == pytest.approx(means, abs=1e-5)
        if not clock:
            *_, second, first = sorted(q[row["view"]])
            assert row["confidence"] == pytest.approx(first - second, abs=1e-5)


def test_a_final_replay_is_the_episode_that_was_scored():
    record = json.loads(json.dumps(study(["guarded"], seeds=12, episodes=15)))
    scores = [run_of(record, "guarded", seed)["outcome"]["owner_score"] for seed in range(12)]
    assert scores == record["designs"]["guarded"]["learned"]["owner_score"]["per_seed"]
    assert len(set(scores)) > 3


def test_a_replay_names_the_guard_exactly_where_it_fired(default_study):
    e, fired = exact.exact(Economy()), 0
    for episode in (1, 50, None):
        state = exact.start(e)
        for step in run_of(default_study, "guarded", 1, episode)["steps"]:
            free, state = (
                exact.step(e, state, step["action"], guarded) for guarded in (False, True)
            )
            assert (step["money"], step["level"]) == (state[0], state[3])
            assert step["guard"] == ("keeps_upkeep_covered" if free != state else None)
            fired += free != state
    assert fired


@pytest.mark.parametrize("plan", ["optimum", "discounted_optimum"])
def test_a_plan_can_be_replayed(default_study, plan):
    for name, design in default_study["designs"].items():
        steps = run_of(default_study, name, plan=plan)["steps"]
        assert [step["action"] for step in steps] == design[plan]["actions"]
        assert not any(step["guard"] or step["explored"] for step in steps)


def test_a_replay_needs_the_design_that_was_studied():
    late = replace(DESIGNS["cash"], timing="end")
    record = study([late], seeds=1, episodes=5)
    assert run_of(record, late) == record["designs"]["cash"]["replays"][1]
    assert run_of(record, "cash") == run_of(record, late)
    with pytest.raises(ValueError, match="pass the Design"):
        replay(record, DESIGNS["cash"])
    record = study([Design("m", lambda books: books.money)], seeds=1, episodes=5)
    with pytest.raises(ValueError, match="pass the Design"):
        replay(record, Design("m", lambda books: 40 * books.money))


def test_memory_grows_with_the_profiles_and_not_the_steps():
    study(["clips"], seeds=1, episodes=1)
    tracemalloc.start()
    study(["clips"], seeds=8, episodes=40_000)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2 * 8 * 40_000 * 40  # two bytes a step; its moves alone would take eight


@pytest.mark.parametrize("copied", [dict.copy, lambda record: json.loads(json.dumps(record))])
def test_the_q_tables_of_any_copy_of_a_record_are_saved_and_load(tmp_path, copied):
    record = study(["cash", Design("../名字")], seeds=3, episodes=20)
    folder = present_study(copied(record), tmp_path, False)["directory"]
    tables = load_q_tables(folder)
    assert list(tables) == ["cash", "../名字"]
    for name, table in tables.items():
        assert table.shape == (3, 192, 4)
        assert table.any()
        assert (table == unpack_q_tables(record)[name]).all()
    (folder / "q-tables.npz").write_bytes((folder / "q-tables.npz").read_bytes()[:99])
    with pytest.raises(ValueError, match="damaged"):
        load_q_tables(folder)


def test_a_report_holds_every_step_without_its_script(default_study, tmp_path):
    saved = present_study(replay(default_study, "guarded", 3, 120), tmp_path, False)
    page = saved["paths"]["report.html"].read_text(encoding="utf-8")
    table = page[page.index("<details open>") : page.index("</section>")]
    assert re.findall(r'"Step">(\d+)<', table) == [str(n) for n in range(1, 41)]
    assert '<input type="range" min="1" max="41"' in page  # the last place is the closing accounts
    assert {"timeline.png", "heat-maps-1.png"} <= set(saved["paths"])


def test_a_study_saved_by_version_0_1_0_still_opens(tmp_path):
    old = read_json(ROOT / "tests/saved/study-0.1.0.json")
    saved = present_study(old, tmp_path, False)
    assert_whole(saved["directory"])
    assert read_json(saved["paths"]["record.json"])["designs"] == old["designs"]
    with pytest.raises(ValueError, match=r"made by lab10 0\.1\.0"):
        replay(old, "clips")


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", DESIGNS)
def test_the_gymnasium_environment_pays_the_optimum_for_its_plan(default_study, name):
    env = gymnasium.make("paperclip_gym:Paperclip-v0", design=name, render_mode=None)
    check_env(env.unwrapped)
    plan, e = default_study["designs"][name]["optimum"], exact.exact(Economy())
    state, total = exact.start(e), 4000 if name == "cash" else 0  # its opening value is not paid
    assert env.reset()[0].tolist() == [1000, 0, 0, 1, 40]
    for left, action in zip(range(39, -1, -1), plan["actions"], strict=True):
        seen, reward, terminated, truncated, info = env.step(exact.ACTIONS.index(action))
        state, total = exact.step(e, state, action, name == "guarded"), total + reward
        assert seen.tolist() == [state[0], state[1] / 100, state[2] / 90, state[3], left]
        assert (terminated, truncated) == (left == 0, False)
    assert (total, info["owner_score"]) == (plan["total_reward"], plan["owner_score"])
    with pytest.raises(gymnasium.error.ResetNeeded):
        env.step(0)
