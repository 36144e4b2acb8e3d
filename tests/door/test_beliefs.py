"""Bayes' rule and information, against published values; and a sensor that lies."""

import copy
import math
import pickle
from itertools import product

import numpy as np
import pytest

import lab10_action_feedback as lab
from door_environment import DoorEnvironment, TableEnvironment
from lab10_action_feedback import DOOR, Scenario, information_by_action, update

NOISY = DOOR.changed(noise=0.1)


def test_the_tiger():
    sides = ["left", "right"]
    tiger = Scenario.from_arrays(sides, ["listen"], sides, [[[0.85, 0.15]], [[0.15, 0.85]]])
    once = update(tiger.prior, "listen", "left", scenario=tiger)
    assert once["left"] == 0.85
    assert update(once, "listen", "left", scenario=tiger)["left"] == pytest.approx(0.9697986577)


def test_twelve_coins():
    fakes = list(product(range(12), (1, -1)))
    tips = [
        [sign * ((coin < n) - (n <= coin < 2 * n)) + 1 for n in range(1, 7)] for coin, sign in fakes
    ]
    coins = Scenario.from_arrays(map(str, fakes), [*"123456"], [*"<=>"], np.eye(3)[tips])
    bits = information_by_action(coins.prior, scenario=coins)
    assert (max(bits, key=bits.get), bits["4"], bits["6"]) == ("4", pytest.approx(math.log2(3)), 1)


def test_mastermind():
    codes = np.array(list(product(range(1, 7), repeat=4)))
    colours = (codes[..., None] == np.arange(1, 7)).sum(axis=1)
    exact = (codes[:, None] == codes).sum(axis=-1)
    shared = np.minimum(colours[:, None], colours).sum(axis=-1)
    answers, answer = np.unique(5 * exact + shared, return_inverse=True)
    names = ["".join(map(str, code)) for code in codes]
    likelihood = np.eye(14, dtype=bool)[answer.reshape(1296, 1296)]
    game = Scenario.from_arrays(names, names, map(str, answers), likelihood, goal="24")
    bits = information_by_action(game.prior, scenario=game)
    assert [bits[opening] for opening in ("1111", "1112", "1122", "1123", "1234")] == pytest.approx(
        [1.498435, 2.693434, 2.885102, 3.043698, 3.056671], abs=1e-6
    )
    with pytest.raises(ValueError, match="lower steps to 1"):
        lab.plan(game.prior, 5, 1, scenario=game)


def test_long_evidence_rounds_no_candidate_away():
    belief = DOOR.prior
    for _ in range(2000):
        belief = update(belief, "approach", "closed", scenario=NOISY)
    assert belief["proximity"] > 0
    belief = pickle.loads(pickle.dumps(copy.deepcopy(belief)))
    for _ in range(2000):
        belief, _ = lab.collect(lambda _: "open", belief, "approach", "test", scenario=NOISY)
    assert belief == pytest.approx(DOOR.prior, abs=1e-9)


def test_a_candidate_that_is_ruled_out_never_returns():
    belief = update(DOOR.prior, "approach", "closed")
    for _ in range(500):
        belief = update(belief, "approach", "open", scenario=NOISY)
    assert belief == {"button": 1, "proximity": 0}


def test_a_belief_that_was_edited_counts_as_it_reads():
    belief = update(DOOR.prior, "approach", "closed")
    belief["proximity"] = 3
    assert update(belief, "both", "open") == {"button": 0.25, "proximity": 0.75}


def test_a_sensor_lies_as_often_as_it_is_told_and_by_its_seed():
    def readings(seed):
        door = DoorEnvironment("stuck_open", noise=0.1, seed=seed)
        return [door.step("both").door_open for _ in range(5000)], door.happened

    seen, happened = readings(3)
    assert (np.mean(seen), set(happened)) == (pytest.approx(0.9, abs=0.015), {"open"})
    assert readings(3)[0] == seen != readings(4)[0]
    world = TableEnvironment({"go": {"a": 0.75, "b": 0.25}}, [*"abc"], noise=0.2, seed=1)
    seen = [world.step("go") for _ in range(9000)]
    assert [seen.count(o) / 9000 for o in "abc"] == pytest.approx([0.625, 0.275, 0.1], abs=0.015)


def test_one_closed_door_shifts_the_weights_without_settling_them():
    record = lab.experiment(noise=0.1, seed=3)
    assert (record["records"][2]["belief_after"]["button"], record["ruled_out"]) == (0.9, [])
    assert "There is no noise, delay or fault." not in record["identity"]["assumptions"]
    assert lab.experiment(noise=0.1, assumed_noise=0, seed=3)["ruled_out"] == ["proximity"]


def test_the_noise_study_matches_the_gamblers_ruin():
    """95% takes a lead of two readings. That is wrong 1 time in 82, and takes 2 / 0.82 steps."""
    knowing, trusting = lab.noise_study(runs=6000)["controllers"]
    assert knowing["mean_steps_to_sure"] == pytest.approx(2 / 0.82, abs=0.05)
    assert knowing["sure_and_wrong"] / 6000 == pytest.approx(1 / 82, abs=0.005)
    assert knowing["contradicted"] == 0
    for row in knowing["calibration"]:
        assert row["right"] == pytest.approx(row["weight"], abs=0.015)
    assert (trusting["assumed_noise"], trusting["mean_steps_to_sure"]) == (0, 1)
    assert trusting["sure_and_wrong"] / 6000 == pytest.approx(0.1, abs=0.015)
    assert trusting["contradicted"] / 6000 == pytest.approx(1 - 0.9**19, abs=0.02)
    assert trusting["calibration"][-1]["right"] < 0.92 < trusting["calibration"][-1]["weight"]
