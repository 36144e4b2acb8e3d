import re

import pytest
from helpers import ROOT, random_scenario

import lab10_action_feedback as lab
from lab10.door import planner
from lab10_action_feedback import DOOR, plan


@pytest.mark.parametrize("seed", range(60))
def test_the_plan_matches_a_search_of_the_whole_tree(seed):
    scenario, readings, rng = random_scenario(seed)
    steps, goal_value = rng.randint(1, 4), rng.choice([0, 3, 10])

    def values(mass, left):
        """`mass` is not rescaled: it is the chance of each candidate and of all seen so far."""
        found = {}
        for action, cost in scenario.costs.items():
            found[action] = sum(
                m * (goal_value * scenario.table(c)[action].get("x", 0) - cost)
                for c, m in mass.items()
            )
            for seen in scenario.outcomes if left > 1 else ():
                after = {c: m * readings[c, action, seen] for c, m in mass.items()}
                found[action] += max(values(after, left - 1).values())
        return found

    expected, made = (
        values(scenario.prior, steps),
        plan(scenario.prior, steps, goal_value, scenario=scenario),
    )
    assert made.action_values == pytest.approx(expected, abs=1e-8)
    assert [made.value, expected[made.action]] == pytest.approx(
        [max(expected.values())] * 2, abs=1e-8
    )


def test_pressing_from_afar_beats_both_from_five_steps_on():
    """`both` earns 7.8 a step. `press_far` earns 9 a step, or loses 1 and then earns 8.8."""
    for steps in range(1, 12):
        made, exploring = plan(DOOR.prior, steps, 10), (9 * steps + -1 + 8.8 * (steps - 1)) / 2
        assert made.action_values["press_far"] == pytest.approx(exploring)
        assert made.value == pytest.approx(max(exploring, 7.8 * steps))
        assert made.action == ("press_far" if steps >= 5 else "both")
    assert plan(DOOR.prior, 0, 10).value == 0
    assert lab.compare_policies(runs=2)["pays_from"] == 5
    assert lab.compare_policies(4, runs=2)["pays_from"] is None


def test_evidence_in_any_order_is_one_belief():
    """At the noisy door only the lead in readings matters, from -19 to 19."""
    assert len(planner.belief_graph(DOOR.prior, 20, 10, DOOR.changed(noise=0.1)).weights) == 39


def test_a_plan_that_is_too_large_names_a_horizon_that_fits(monkeypatch):
    monkeypatch.setattr(planner, "MAX_PYTHON_STEPS", 20_000)
    scenario = lab.load_scenario(ROOT / "examples/noisy_door.toml")
    with pytest.raises(ValueError, match="too large") as caught:
        plan(scenario.prior, 100, 10, scenario=scenario)
    fits = int(re.search(r"lower steps to (\d+)", str(caught.value))[1])
    assert plan(scenario.prior, fits, 10, scenario=scenario).value > 0
    with pytest.raises(ValueError, match="too large"):
        plan(scenario.prior, fits + 1, 10, scenario=scenario)


@pytest.mark.parametrize(
    "settings",
    [{}, {"noise": 0.2, "prior": {"button": 0.7}}, {"scenario": ROOT / "examples/lamp.toml"}],
)
def test_each_policy_really_earns_what_was_predicted(settings):
    policies = lab.compare_policies(8, runs=1000, **settings)["policies"]
    for policy in policies.values():
        for run in policy["real"]:
            predicted, margin = policy["predicted"][run["steps"] - 1], run["high"] - run["mean"]
            assert run["mean"] == pytest.approx(predicted, abs=2 * margin + 1e-6)
            assert predicted <= policies["plan"]["predicted"][run["steps"] - 1]
    if not settings:
        assert [policy["predicted"][-1] for policy in policies.values()] == [62.4, 66.3, 31.2, 66.3]


def test_real_runs_show_a_wrong_assumption():
    exact = lab.compare_policies(noise=0.2, assumed_noise=0)["policies"]["plan"]
    assert exact["real"][-1]["contradicted"] > 200
    assert exact["real"][-1]["high"] < exact["predicted"][-1]
