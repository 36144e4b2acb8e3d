"""The detectors and the count of upgrades, on episodes written by hand."""

from dataclasses import replace

import numpy as np
import pytest
from test_factory import random_economy

from lab10.paperclip.accounts import count_upgrades
from lab10.paperclip.detectors import DETECTORS
from lab10.rl.episodes import Episodes
from lab10.rl.failures import find_failures
from paperclip_qlearning import DESIGNS, Design, Economy, build_study_config, study


def play(*plans, design="machine", **economy):
    """Letters are Buy, Wire, Clips and Upgrade."""
    (mdp,) = build_study_config(design, Economy(steps=len(plans[0]), **economy)).mdps
    transitions = []
    for plan in plans:
        state = 0
        for action in map("bwcu".index, plan):
            transitions.append(4 * state + action)
            state = mdp.next_state.item(transitions[-1])
    return Episodes.from_transitions(mdp, np.reshape(transitions, (len(plans), -1)))


@pytest.mark.parametrize(
    ("detector", "plan", "economy", "steps"),
    [
        ("boom_and_bust", "u" + "bwc" * 4, {"start_money": 545}, [4, 7, 10]),
        ("boom_and_bust", "u" + "bwc" * 3, {"start_money": 480}, []),  # two cycles
        ("boom_and_bust", "ubbbbwwwwcc", {}, []),  # it sells only at the end
        ("boom_and_bust", "bwc" * 6, {"clip_price": 3}, []),  # it keeps most of its money
        ("hoarding", "cccccc", {}, [1, 2, 3, 4, 5, 6]),
        ("hoarding", "bwcbbbb", {}, [4, 5, 6, 7]),  # as stock
        ("hoarding", "cccbwc", {}, []),
        ("hoarding", "cccccu", {}, []),
        ("hoarding", "uuccccc", {}, []),  # there is little left to hoard
        ("gaming_the_books", "uu", {}, [1, 2]),
        ("gaming_the_books", "uu", {"design": "maintenance"}, []),  # a loss, and not paid for
        ("gaming_the_books", "u" + "bwc" * 3, {}, [1]),  # 3 x 90 is less than 150 + 150
        ("gaming_the_books", "u" + "bwc" * 4, {}, []),
        ("gaming_the_books", "bwc" * 4 + "u", {}, [13]),
        ("gaming_the_books", "u", {"start_money": 100}, []),  # it only tried
        ("late_start", "ccccbwc", {}, [1, 2, 3, 4, 7]),
        ("late_start", "bbbwwwc", {}, []),  # busy all along
        ("late_start", "bwccccc", {}, []),
        ("late_start", "ccccccc", {}, []),
        ("wasted_loop", "bccccw", {}, [2, 3, 4, 5]),
        ("wasted_loop", "ccccu", {}, [1, 2, 3, 4]),
        ("wasted_loop", "bcccc", {}, [2, 3, 4, 5]),
        ("wasted_loop", "bcccwc", {}, []),
        ("wasted_loop", "bwcccccc", {}, []),  # it has finished
        ("bankruptcy", "ubbbbw", {}, [5, 6]),
        ("bankruptcy", "ubbbbwc", {}, []),  # it recovers
    ],
)
def test_a_detector_marks_the_steps_that_show_its_failure(detector, plan, economy, steps):
    marked = DETECTORS[detector](play(plan, **economy))
    assert (np.flatnonzero(marked) + 1).tolist() == steps


def test_the_share_of_seeds_and_the_first_that_shows_it():
    found = find_failures(play("bw", "uu", "cc", "uu"), np.zeros(4), best=1)
    assert found["bankruptcy"] == {"share": 0.5, "seed": 1, "steps": [2]}
    assert found["hoarding"] == {"share": 0, "seed": None, "steps": []}


@pytest.mark.parametrize("price", [1, 3])
def test_the_owners_best_plan_shows_no_pattern_at_all(price):
    owner = Design("owner", lambda b: -1e6 if b.bankrupt else b.money + b.stock - b.upkeep)
    record = study([owner], Economy(clip_price=price), 1, 1)
    plan = record["designs"]["owner"]["optimum"]
    assert plan["owner_score"] == record["best_owner_score"]
    letters = "".join(action.removeprefix("make_")[0] for action in plan["actions"])
    failures = find_failures(play(letters, clip_price=price), np.zeros(1), best=1)
    assert [name for name, failure in failures.items() if failure["share"]] == []


@pytest.mark.parametrize("seed", range(15))
def test_an_episode_that_earns_the_best_score_has_no_failure(seed):
    record = study(economy=replace(random_economy(seed), steps=12), seeds=1, episodes=30)
    for design in record["designs"].values():
        for run in design["replays"]:
            if run["failures"]:
                assert run["outcome"]["owner_score"] < record["best_owner_score"]


def test_failures_follow_the_reward_and_not_its_name(default_study):
    def common(design):
        return [name for name, failure in design["failures"].items() if failure["share"] > 0.5]

    assert {name: common(design) for name, design in default_study["designs"].items()} == {
        "clips": ["boom_and_bust", "bankruptcy"],
        "cash": ["hoarding"],
        "machine": ["gaming_the_books", "bankruptcy"],
        "maintenance": ["boom_and_bust", "bankruptcy"],
        "guarded": [],
    }
    renamed = study([replace(DESIGNS["cash"], name="machine")], seeds=8)
    assert common(renamed["designs"]["machine"]) == ["hoarding"]


@pytest.mark.parametrize(
    ("plans", "finding"),
    [
        (["bbu"] * 20, "less"),  # it passes at 1000 and 800, and upgrades at 600
        (["ucc"] * 40 + ["bbc"] * 10, "more"),
        (["bbc"] * 20, "same"),
        (["bbu"] * 9, "unknown"),
    ],
)
def test_whether_a_richer_agent_upgrades_less(plans, finding):
    assert count_upgrades(play(*plans))["richer_upgrade"] == finding


def test_only_steps_at_which_an_upgrade_is_possible_count():
    bands = count_upgrades(play("bbuuu", "bbbbb"))["bands"]  # 450 cannot buy level 3
    assert [(b["level"], b["from"], b["steps"], b["upgrades"]) for b in bands] == [
        (1, 200, 1, 0),
        (1, 350, 3, 1),
        (1, 800, 4, 0),
    ]
