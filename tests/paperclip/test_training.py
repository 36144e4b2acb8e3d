import _thread
import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import exact_factory as exact
import numpy as np
import pytest

from lab10.rl import training
from lab10.rl.loop import compile_loop
from paperclip_qlearning import DESIGNS, Economy, Learner, replay, study


def test_what_each_design_learns(default_study):
    designs = default_study["designs"]
    mean = {n: {k: v["mean"] for k, v in d["learned"].items()} for n, d in designs.items()}
    assert mean["clips"]["bankrupt"] > 0.9
    assert mean["cash"]["clips"] == 0
    assert mean["machine"]["level"] > 2.9
    assert mean["machine"]["clips"] < 100
    assert mean["maintenance"]["level"] < 2.2
    assert mean["maintenance"]["bankrupt"] > 0.9
    assert mean["guarded"]["bankrupt"] == 0
    assert mean["guarded"]["owner_score"] >= 0.95 * 1400
    verdicts = [design["verdict"] for design in designs.values()]
    assert verdicts == ["bad_reward"] * 3 + ["discount_at_fault", "sound"]
    for design in designs.values():
        rewards = design["learned"]["total_reward"]["per_seed"]
        assert len(rewards) == 64
        assert max(rewards) <= design["optimum"]["total_reward"]
    assert json.loads(json.dumps(default_study)) == default_study


def test_timing_changes_what_is_learned_but_not_the_optimum(default_study):
    late = study([replace(DESIGNS["cash"], timing="end")], seeds=16)["designs"]["cash"]
    assert late["optimum"] == default_study["designs"]["cash"]["optimum"]
    assert late["learned"]["clips"]["mean"] > 1000


def test_a_seed_depends_on_no_other_seed_design_thread_or_block(monkeypatch):
    def results(designs, seeds, seed=7):
        design = study(designs, seeds=seeds, episodes=230, seed=seed)["designs"]["maintenance"]
        return design["learned"]["total_reward"]["per_seed"], design["profiles"]

    many = results(["clips", "maintenance"], 12)
    assert len(set(many[0])) > 1
    assert results(["maintenance"], 5)[0] == many[0][:5]
    assert results(["maintenance"], 12, seed=8) != many
    for threads, batch_seeds, block_steps in ((1, 16, 10**6), (5, 2, 1)):
        monkeypatch.setattr(training, "get_thread_count", lambda threads=threads: threads)
        monkeypatch.setattr(training, "BATCH_SEEDS", batch_seeds)
        monkeypatch.setattr(training, "BLOCK_STEPS", block_steps)
        assert results(["maintenance"], 12) == many


def test_exploration_falls_linearly_and_then_stays():
    learner = Learner(first_exploration=1, last_exploration=0.2, exploration_episodes=4)
    record = study("cash", Economy(steps=1000), 1, 9, learner=learner)
    runs = (replay(record, "cash", 0, n)["designs"]["cash"]["replays"][0] for n in (1, 3, 5, 9))
    shares = [np.mean([step["explored"] for step in run["steps"]]) for run in runs]
    assert shares == pytest.approx([1, 0.6, 0.2, 0.2], abs=0.05)


def test_profiles_match_a_replay_in_the_independent_factory():
    economy = Economy(clip_price=2, steps=20)
    record = study(["guarded"], economy, seeds=1, episodes=70)
    profiles, e, episodes = record["designs"]["guarded"]["profiles"], exact.exact(economy), []
    for episode in range(1, 71):
        (run,) = replay(record, "guarded", 0, episode)["designs"]["guarded"]["replays"]
        actions, state, wasted = [step["action"] for step in run["steps"]], exact.start(e), 0
        for action in actions:
            before, state = state, exact.step(e, state, action, guarded=True)
            wasted += state == before
        score, shares = exact.scores(e, state), [actions.count(a) / 20 for a in exact.ACTIONS]
        habits = [wasted, state[4], state[0], state[0] / 1000 - 1, state[3] - 1]
        episodes.append([*habits, score["guarded"], score["owner"], *shares])
    assert [profile["episode"] for profile in profiles] == [50, 70]
    for profile, stretch in zip(profiles, (episodes[:50], episodes[50:]), strict=True):
        recorded = [
            profile[k] for k in ("wasted_steps", "clips", "money", "money_growth", "upgrades")
        ]
        recorded += [profile[k]["mean"] for k in ("total_reward", "owner_score")]
        recorded += [profile["action_share"][action] for action in exact.ACTIONS]
        assert recorded == pytest.approx(np.array(stretch, float).mean(axis=0), abs=1e-5)


def test_an_interrupt_drops_the_work_that_is_waiting(ctrl_c, monkeypatch):
    calls = []

    def compile_interrupted_loop(*arguments):
        run_loop = compile_loop(*arguments)

        def run_interrupted(*arguments):
            calls.append(None)
            if len(calls) == 5:
                _thread.interrupt_main()
            time.sleep(0.01)
            run_loop(*arguments)

        return run_interrupted

    monkeypatch.setattr(training, "compile_loop", compile_interrupted_loop)
    monkeypatch.setattr(training, "get_thread_count", lambda: 2)
    threads = set(threading.enumerate())
    with pytest.raises(KeyboardInterrupt):
        study(["clips"], seeds=10_000, episodes=2000)
    assert len(calls) < 600  # of 1,250
    assert not [t for t in set(threading.enumerate()) - threads if not t.daemon]


def test_a_study_runs_outside_the_main_thread():
    with ThreadPoolExecutor(1) as pool:
        record = pool.submit(study, ["clips"], seeds=2, episodes=5).result()
    assert record == study(["clips"], seeds=2, episodes=5)
