import dataclasses
import math
import random

import pytest
from helpers import assert_whole, random_scenario, verify_in_every_form

import lab10_action_feedback as lab
from door_environment import DoorEnvironment, Observation
from lab10_verify import verify

EVEN = {"button": 0.5, "proximity": 0.5}
# action: position, then whether the button door and the proximity door open
WORLD = {
    "both": ("near", True, True),
    "press_far": ("far", True, False),
    "approach": ("near", False, True),
    "wait_far": ("far", False, False),
}


@pytest.mark.parametrize(("truth", "column"), [("button", 1), ("proximity", 2)])
def test_the_door_answers_afresh_at_each_step(truth, column):
    door = DoorEnvironment(truth)
    assert door.observe() == Observation("far", False)
    for action in random.Random(0).choices(list(WORLD), k=100):
        expected = Observation(WORLD[action][0], WORLD[action][column])
        assert door.step(action) == door.observe() == expected
        assert lab.predict(truth, action) is expected.door_open
    with pytest.raises(dataclasses.FrozenInstanceError):
        door.observe().door_open = True


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: DoorEnvironment("magic"), "mechanism 'magic'"),
        (lambda: DoorEnvironment().step("kick"), "action 'kick'"),
        (lambda: DoorEnvironment().step([]), "action"),
        (lambda: lab.predict("magic", "both"), "candidate 'magic'"),
        (lambda: lab.expected_information(EVEN, "kick"), "action 'kick'"),
        (lambda: lab.entropy({"button": math.nan}), "weight of button"),
        (lambda: lab.entropy({"button": -1, "proximity": 2}), "weight of button"),
        (lambda: lab.next_open_action({"button": 0, "proximity": 0}), "above 0"),
        (lambda: lab.next_open_action(EVEN, costs={"both": -1}), "cost of both"),
        (lambda: lab.next_open_action(EVEN, costs={"kick": 1}), "action 'kick'"),
        (lambda: lab.update(EVEN, "approach", "ajar"), "outcome 'ajar'"),
        (lambda: lab.update({"magic": 1}, "approach", "open"), "candidate 'magic'"),
        (lambda: DoorEnvironment(noise=2), "noise must be"),
        (
            lambda: lab.update(EVEN, "approach", Observation("near", None)),
            "door_open is True or False",
        ),
        (
            lambda: lab.update(EVEN, "approach", Observation("near", "closed")),
            "door_open is True or False",
        ),
        (lambda: lab.propagate_belief(EVEN, "kick"), "action 'kick'"),
        (lambda: lab.propagate_belief({"magic": 1}, "both"), "candidate 'magic'"),
        (lambda: lab.experiment(missing=[5]), "missing may be at most 4"),
        (lambda: lab.experiment(missing=["x"]), "A step in missing must be"),
        (lambda: lab.experiment(missing=3), "a list of step numbers"),
        (lambda: lab.mystery(" Your  ID "), "type your own student ID"),
        (lambda: lab.mystery("你的学号"), "type your own student ID"),
        (lambda: lab.entropy([0.5, 0.5]), "a dict of weights"),
        (lambda: lab.next_open_action(EVEN, costs=[1, 2]), "a dict from action"),
        (lambda: lab.controller_episode(DoorEnvironment()), "such as door.step"),
        (lambda: lab.controller_episode(pytest.fail, "kick"), "intervention 'kick'"),
        (lambda: lab.collect(pytest.fail, EVEN, "kick", "test"), "action 'kick'"),
    ],
)
def test_bad_input_names_its_cause(call, cause):
    with pytest.raises(ValueError, match=cause):
        call()


def test_a_contradiction_says_what_each_candidate_predicted():
    with pytest.raises(ValueError, match=r"^No candidate explains feedback") as error:
        lab.update(EVEN, "both", Observation("near", False))
    assert "button predicted open, proximity predicted open" in str(error.value)
    with pytest.raises(ValueError, match=r"proximity predicted open \(already ruled out\)"):
        lab.update({"button": 1, "proximity": 0}, "approach", Observation("near", True))


@pytest.mark.parametrize("seed", range(60))
def test_update_and_information_match_their_definitions(seed):
    """Information is the entropy before, less the mean entropy after."""
    scenario, readings, rng = random_scenario(seed)
    belief = {name: rng.uniform(0.01, 5) for name in scenario.candidates}
    original, total = dict(belief), sum(belief.values())
    offered = lab.information_by_action(belief, scenario=scenario)
    for action in scenario.actions:
        expected = lab.entropy(belief)
        for seen in scenario.outcomes:
            fits = {name: w * readings[name, action, seen] for name, w in belief.items()}
            if mass := sum(fits.values()):
                after = lab.update(belief, action, seen, scenario=scenario)
                assert after == pytest.approx({name: w / mass for name, w in fits.items()})
                expected -= mass / total * lab.entropy(after)
        assert offered[action] == pytest.approx(expected, abs=1e-11)
        by_definition = lab.expected_information(belief, action, scenario=scenario)
        assert by_definition == pytest.approx(expected, abs=1e-11)
    assert belief == original


def test_entropy_matches_known_values():
    assert lab.entropy({"a": 0.9, "b": 0.1}) == pytest.approx(0.4689955936)
    assert lab.entropy(dict.fromkeys("abcdefgh", 1)) == 3
    assert str(lab.entropy({"a": 1, "b": 0})) == "0.0"


@pytest.mark.parametrize(
    ("button", "action"),
    [
        (0.5, "both"),
        (1, "press_far"),
        (0, "approach"),
        (0.999999, "both"),
        (1 - 2e-16, "press_far"),
    ],
)
def test_next_action_is_surest_then_cheapest(button, action):
    assert lab.next_open_action({"button": button, "proximity": 1 - button}) == action


def test_rounding_noise_breaks_no_tie_of_costs():
    costs = {"both": 0.1 + 0.2, "press_far": 0.3}
    assert lab.next_open_action({"button": 1}, costs=costs) == "both"


def test_predictions_are_fixed_before_acting(monkeypatch):
    def meddling_step(action):
        monkeypatch.setattr(lab, "predict", pytest.fail)
        return Observation("near", True)

    belief, row = lab.collect(meddling_step, EVEN, "approach", "test")
    assert row["predictions"] == {"button": False, "proximity": True}
    assert belief == {"button": 0, "proximity": 1}


def test_dropping_history_returns_to_the_prior_in_use():
    prior = {"button": 0.75, "proximity": 0.25}
    branch = lab.memory_controller(DoorEnvironment("proximity").step, False, prior=prior)
    assert branch["decision_belief"] == branch["actual_feedback"]["belief_before"] == prior
    assert branch["history_conditioned_belief"] == {"button": 0, "proximity": 1}
    assert branch["history_cost"] == 3.4


def test_the_branches_are_saved_and_reproduced(tmp_path):
    saved = lab.present_door(lab.branches(), tmp_path, False)
    assert_whole(saved["directory"])
    assert verify_in_every_form(saved["directory"], tmp_path) == ["reproduced"] * 3


def test_a_saved_run_with_a_placeholder_id_is_still_reproduced(tmp_path):
    lab.present_door(lab.run_mystery("your ID", ["both"]), tmp_path, False)
    assert [row["result"] for row in verify(tmp_path)] == ["reproduced"]
