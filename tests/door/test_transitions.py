"""A state that changes, and a reading that is missing."""

import itertools
import math
from collections import defaultdict
from statistics import NormalDist

import numpy as np
import pytest
from helpers import ROOT, build_changing_scenario, verify_in_every_form

import lab10_action_feedback as lab
from door_environment import DoorEnvironment
from lab10.door.scenario_file import to_toml
from lab10_action_feedback import Scenario, load_scenario, plan, propagate_belief, update
from lab10_verify import verify

BATTERY, TIGER = (ROOT / f"examples/{name}.toml" for name in ("battery_door", "tiger"))
REPEATED = ROOT / "examples/tiger_repeated.toml"


def iterate_branches(scenario, transitions, state, action):
    """Yield (probability, reward, feedback, next state) for all that one step can do."""
    lie = scenario.noise / (len(scenario.outcomes) - 1)
    for (i, real), seen, after in itertools.product(
        enumerate(scenario.outcomes), scenario.outcomes, range(len(transitions))
    ):
        probability = scenario.likelihood[state, action, i] * transitions[state][action][after]
        if probability := probability * (1 - scenario.noise if seen == real else lie):
            reward = scenario.payoffs[real] - scenario.costs[scenario.actions[action]]
            yield probability, reward, (seen, real in scenario.ends), after


def expand_history(scenario, transitions, masses, action):
    """Return the reward, and the unnormalised masses of the next states by feedback."""
    total, successors = 0, defaultdict(lambda: np.zeros(len(masses)))
    for state in np.flatnonzero(masses):
        for p, reward, feedback, after in iterate_branches(scenario, transitions, state, action):
            total += masses[state] * p * reward
            successors[feedback][after] += masses[state] * p
    return total, successors


def search_tree(scenario, transitions, masses, steps, actions):
    values = []
    for action in actions:
        value, successors = expand_history(scenario, transitions, masses, action)
        for (_, ended), rest in successors.items():
            if steps > 1 and not ended:
                later = search_tree(scenario, transitions, rest, steps - 1, actions)
                value += scenario.discount * max(later)
        values.append(value)
    return values


def test_tiger_matches_the_published_values(tmp_path):
    tiger = load_scenario(REPEATED)
    assert plan(tiger.prior, 60, scenario=tiger).value == pytest.approx(1.933439, abs=5e-7)
    (path := tmp_path / "t.toml").write_text(REPEATED.read_text().replace("discount =", "#"))
    assert plan(tiger.prior, 10, scenario=load_scenario(path)).value == pytest.approx(
        9.438168, abs=5e-7
    )


def test_the_umbrella_matches_the_published_values():
    weather = Scenario.from_arrays(
        *(["rain", "dry"], ["look"], ["umbrella", "none"], [[[0.9, 0.1]], [[0.2, 0.8]]]),
        transitions=[[[0.7, 0.3]], [[0.3, 0.7]]],
    )
    first = update(weather.prior, "look", "umbrella", scenario=weather)
    later = propagate_belief(first, "look", scenario=weather)
    second = update(later, "look", "umbrella", scenario=weather)
    assert [round(belief["rain"], 3) for belief in (first, later, second)] == [0.818, 0.627, 0.883]
    episode = lab.controller_episode(lambda _: "umbrella", "look", scenario=weather, tries=2)
    assert episode["records"][1]["belief_after"] == second
    partial = lab.controller_episode(lambda _: None, "look", scenario=weather, prior={"rain": 1})
    assert partial["final_belief"] == {"rain": 0.7, "dry": 0.3}


@pytest.mark.parametrize("seed", range(60))
def test_the_plan_matches_a_search_of_the_whole_tree(seed):
    (scenario, transitions), steps = build_changing_scenario(seed), 1 + seed % 4
    result, prior = plan(scenario.prior, steps, scenario=scenario), [*scenario.prior.values()]
    expected = search_tree(scenario, transitions, prior, steps, range(len(scenario.actions)))
    assert list(result.action_values.values()) == pytest.approx(expected, abs=1e-8)
    repeated = [scenario.actions.index(result.at_once["action"])]
    expected = search_tree(scenario, transitions, prior, steps, repeated)
    assert [result.at_once["value"]] == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("seed", range(40))
def test_an_episodes_beliefs_match_the_joint_probabilities(seed):
    scenario, transitions = build_changing_scenario(seed)
    record = lab.experiment(scenario=scenario, tries=4, seed=seed, missing=[1] * (seed % 2))
    masses = np.array([*scenario.prior.values()])
    for step, row in enumerate(record["records"]):
        action, seen = scenario.actions.index(row["action"]), row["observation"]
        masses = sum(
            rest
            for (reading, ended), rest in expand_history(scenario, transitions, masses, action)[
                1
            ].items()
            if seen["outcome"] in (reading, None) and ended == seen.get("ended", False)
        )
        assert [*row.get("belief_next", row["belief_after"]).values()] == pytest.approx(
            masses / masses.sum()
        )
        if "states" in record:
            before, after = map(scenario.candidates.index, record["states"][step : step + 2])
            outcome = scenario.outcomes.index(record["happened"][step])
            assert transitions[before][action][after] * scenario.likelihood[before, action, outcome]


@pytest.mark.parametrize("seed", range(30))
def test_information_is_about_the_next_state(seed):
    scenario, transitions = build_changing_scenario(seed)
    offered = lab.information_by_action(scenario.prior, scenario=scenario)
    for index, action in enumerate(scenario.actions):
        _, successors = expand_history(scenario, transitions, [*scenario.prior.values()], index)
        joint = np.array([*successors.values()])
        independent = np.outer(joint.sum(axis=1), joint.sum(axis=0))
        expected = joint[joint > 0] @ np.log2(joint[joint > 0] / independent[joint > 0])
        by_definition = lab.expected_information(scenario.prior, action, scenario=scenario)
        assert [offered[action], by_definition] == pytest.approx([expected] * 2, abs=1e-9)


@pytest.mark.parametrize("seed", range(24))
def test_the_predicted_range_has_the_moments_of_every_path(seed):
    scenario, transitions = build_changing_scenario(seed)
    scenario = scenario.changed(prior={"a": 1})
    record, runs = lab.compare_policies(3, runs=400, scenario=scenario, seed=seed), 400

    def iterate_paths(state, steps, tree):
        """With no tree, the actions are random."""
        actions = [scenario.actions.index(tree["action"])] if tree else range(len(scenario.actions))
        for action in actions:
            for p, reward, (seen, ended), after in iterate_branches(
                scenario, transitions, state, action
            ):
                rest = [(1, 0)]
                if steps > 1 and not ended:
                    rest = iterate_paths(after, steps - 1, tree and tree["branches"][seen])
                yield from ((p * q / len(actions), reward + scenario.discount * v) for q, v in rest)

    for name, steps, tree in (("plan", 3, record["tree"]), ("random", 2, None)):
        probabilities, totals = np.transpose([*iterate_paths(0, steps, tree)])
        mean, z = probabilities @ totals, NormalDist().inv_cdf(0.975)
        variance, third = (probabilities @ (totals - mean) ** k for k in (2, 3))
        error = math.sqrt(variance / runs)
        skew = third / variance * (z**2 - 1) / 6 / runs if variance > 1e-12 else 0
        expected = [mean - z * error + min(skew, 0), mean + z * error + max(skew, 0)]
        simulated = record["policies"][name]["real"][steps - 1]
        assert simulated["predicted_range"] == pytest.approx(expected, abs=2e-6)
        assert simulated["mean"] == pytest.approx(mean, abs=4 * error + 5 * abs(skew) + 1e-6)


def test_the_predicted_range_covers_tigers_simulated_means():
    tiger, covered = load_scenario(TIGER), []
    for seed in range(100):
        runs = lab.compare_policies(runs=100, scenario=tiger, seed=seed)["policies"]["plan"]["real"]
        covered += [
            r["predicted_range"][0] <= r["mean"] <= r["predicted_range"][1] for r in runs[2:]
        ]
    assert 0.92 <= np.mean(covered) < 1


def test_a_fixed_mechanism_is_contradicted_where_tracking_recovers():
    tracking = lab.experiment(scenario=BATTERY, tries=7)
    fixed = lab.experiment(scenario=BATTERY, tries=7, assume_fixed=True)
    assert fixed["happened"] == tracking["happened"][:7] == ["open"] * 6 + ["closed"]
    assert fixed["contradiction"].startswith("No candidate explains feedback")
    assert (tracking["contradiction"], tracking["next_action"]) == (None, "replace")
    assert tracking["goal_reached"]
    assert lab.compare(tracking, fixed)["differences"] == {"assume_fixed": [None, True]}
    for assume_fixed in (False, True):
        record = lab.compare_policies(scenario=BATTERY, runs=50, assume_fixed=assume_fixed)
        assert bool(record["policies"]["plan"]["real"][-1]["contradicted"]) == assume_fixed


def test_the_identity_is_a_fixed_mechanism():
    tiger = load_scenario(TIGER)
    arrays = tiger.candidates, tiger.actions, tiger.outcomes, tiger.likelihood
    explicit = Scenario.from_arrays(*arrays, transitions=[[[1, 0]] * 3, [[0, 1]] * 3])
    assert explicit.describe() == Scenario.from_arrays(*arrays).describe()


def test_what_assumes_a_fixed_mechanism_refuses_transitions_by_name():
    with pytest.raises(ValueError, match=r"^learn assumes .* 'battery_door' has transitions"):
        lab.learn([("press", "open")], scenario=BATTERY)
    with pytest.raises(ValueError, match=r"^noise_study assumes a fixed mechanism"):
        lab.noise_study(scenario=BATTERY)


@pytest.mark.parametrize("seed", range(10))
def test_a_file_keeps_the_transitions_and_the_discount(tmp_path, seed):
    scenario, transitions = build_changing_scenario(seed)
    (tmp_path / "s.toml").write_text(to_toml(scenario.describe()))
    loaded = load_scenario(tmp_path / "s.toml")
    assert loaded.discount == scenario.discount
    for name, rows in zip(scenario.candidates, transitions, strict=True):
        for action, row in zip(scenario.actions, rows, strict=True):
            belief = propagate_belief({name: 1}, action, scenario=loaded)
            assert [belief.get(c, 0) for c in scenario.candidates] == pytest.approx(row)


def test_a_missing_reading_moves_no_weight_and_is_reproduced(tmp_path):
    door = DoorEnvironment("proximity")

    def step(action):
        observation = door.step(action)
        return None if action == "approach" else observation

    episode = lab.controller_episode(step, prior={"button": 0.9, "proximity": 0.1})
    row = episode["records"][2]
    assert (row["observation"], row["belief_after"]) == ({"outcome": None}, row["belief_before"])
    saved = lab.present_intervention(episode, "proximity", "approach", tmp_path, False)
    assert (saved["record"]["call"]["arguments"]["missing"], saved["record"]["lies"]) == ([3], [])
    assert verify_in_every_form(saved["directory"], tmp_path) == ["reproduced"] * 3
    assert lab.experiment(missing=[4])["goal_open_succeeded"] is None


def test_a_missing_reading_must_say_whether_the_run_ended():
    tiger = load_scenario(TIGER)
    assert update(tiger.prior, "listen", None, scenario=tiger) == tiger.prior
    with pytest.raises(ValueError, match="open_left can end the run"):
        update(tiger.prior, "open_left", None, scenario=tiger)
    record = lab.experiment("tiger_left", "open_left", tries=2, scenario=tiger, missing=[1])
    assert [row["observation"] for row in record["records"]] == [{"outcome": None, "ended": True}]


def test_each_kind_of_run_is_reproduced_unless_it_was_edited(tmp_path, no_drawing):
    records = [
        lab.experiment(scenario=BATTERY, tries=9, noise=0.1, missing=[2, 3]),
        lab.experiment(scenario=BATTERY, tries=7, assume_fixed=True),
        lab.compare_policies(4, runs=5, scenario=REPEATED),
        lab.compare_policies(4, runs=5, scenario=BATTERY, assume_fixed=True),
        lab.experiment(scenario=BATTERY),
    ]
    records[-1]["states"][-1] = "edited"
    for number, record in enumerate(records):
        lab.present_door(record, tmp_path / str(number), False)
    assert [row["result"] for row in verify(tmp_path)] == ["reproduced"] * 4 + ["failed"]
