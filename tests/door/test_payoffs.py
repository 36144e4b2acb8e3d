"""Outcomes that pay, hurt and end the run."""

import math
from collections import defaultdict
from functools import cache

import pytest
from helpers import ROOT, random_scenario

import lab10_action_feedback as lab
from door_environment import TableEnvironment
from lab10.door.scenario_file import to_toml
from lab10.output.blocks import to_text
from lab10.output.reports import report_of
from lab10_action_feedback import DOOR, Scenario, experiment, load_scenario, plan
from lab10_verify import verify

TIGER = load_scenario(ROOT / "examples/tiger.toml")
PATIENT = load_scenario(ROOT / "examples/medical_test.toml")


def rebuilt(old, **settings):
    names = old.candidates, old.actions, old.outcomes
    return Scenario.from_arrays(*names, old.likelihood, old.prior, old.costs, **settings)


@cache
def random_stakes(seed):
    plain, _, rng = random_scenario(seed)
    payoffs = {outcome: rng.choice([-20, 0, 3, 10]) for outcome in plain.outcomes}
    ends = [outcome for outcome in plain.outcomes if rng.random() < 0.4]
    return rebuilt(plain, payoffs=payoffs, ends=ends, noise=0.2 * (seed % 2))


def futures(scenario, mass, action):
    """Go through each candidate, real outcome and reading. `mass` is never rescaled."""
    earned, after = 0, defaultdict(lambda: dict.fromkeys(mass, 0))
    lie = scenario.noise / (len(scenario.outcomes) - 1)
    for name, weight in mass.items():
        for real, chance in scenario.table(name)[action].items():
            earned += weight * chance * (scenario.payoffs[real] - scenario.costs[action])
            for seen in scenario.outcomes:
                if share := weight * chance * (1 - scenario.noise if seen == real else lie):
                    after[seen, real in scenario.ends][name] += share
    return earned, after


def searched(scenario, mass, steps, actions):
    """The value of each first action, by a search of the whole tree."""
    values = {}
    for action in actions:
        values[action], after = futures(scenario, mass, action)
        for (_, ended), rest in after.items():
            if steps > 1 and not ended:
                values[action] += max(searched(scenario, rest, steps - 1, actions).values())
    return values


def test_tiger():
    plans = [plan(TIGER.prior, steps, scenario=TIGER) for steps in range(1, 6)]
    assert [made.value for made in plans] == pytest.approx([-1, -2, 2.72, 2.465, 4.22665])
    assert {(made.action, made.at_once["value"]) for made in plans} == {("listen", -45)}


def test_the_medical_test():
    assert plan(PATIENT.prior, 3, scenario=PATIENT).action_values == pytest.approx(
        {"quick_test": 96.974, "lab_test": 94.252, "say_well": 90, "say_ill": 10}
    )


def test_monty_hall():
    car, goat = [0, 0, 1, 0], [0, 0, 0, 1]
    show = Scenario.from_arrays(
        ["car_1", "car_2", "car_3"],
        ["stay", "take_2", "take_3", "watch"],
        ["opens_2", "opens_3", "car", "goat"],
        [
            [car, goat, goat, [0.5, 0.5, 0, 0]],
            [goat, car, goat, [0, 1, 0, 0]],
            [goat, goat, car, [1, 0, 0, 0]],
        ],
        payoffs={"car": 1},
        ends=["car", "goat"],
    )
    made = plan(show.prior, 2, scenario=show)
    then = {seen: branch["action"] for seen, branch in made.tree["branches"].items()}
    assert (made.action, then) == ("watch", {"opens_2": "take_3", "opens_3": "take_2"})
    assert made.value == pytest.approx(2 / 3)


@pytest.mark.parametrize("seed", range(100))
def test_the_plan_and_its_tree_match_a_search(seed):
    scenario, steps = random_stakes(seed), 1 + seed // 2 % 4
    made = plan(scenario.prior, steps, scenario=scenario)
    expected = searched(scenario, scenario.prior, steps, scenario.actions)
    assert made.action_values == pytest.approx(expected, abs=1e-8)
    kept_to = made.at_once["action"]
    at_once = searched(scenario, scenario.prior, steps, [kept_to])[kept_to]
    assert [made.at_once["value"], made.at_once["plan_gain"]] == pytest.approx(
        [at_once, max(expected.values()) - at_once], abs=1e-6
    )

    def check(tree, mass, left):
        total, values = sum(mass.values()), searched(scenario, mass, left, scenario.actions)
        best = [values[tree["action"]] / total, max(values.values()) / total]
        assert best == pytest.approx([tree["value"]] * 2, abs=1e-6)
        for real, ending in tree.get("endings", {}).items():
            chance = sum(mass[c] * scenario.chances(c, tree["action"]).get(real, 0) for c in mass)
            assert ending == pytest.approx(
                {"chance": chance / total, "value": scenario.payoffs[real]}, abs=1e-6
            )
        for seen, branch in tree["branches"].items():
            rest = futures(scenario, mass, tree["action"])[1][seen, False]
            assert branch["chance"] == pytest.approx(sum(rest.values()) / total, abs=1e-6)
            check(branch, rest, left - 1)
        if tree["branches"]:
            ways = [*tree["branches"].values(), *tree.get("endings", {}).values()]
            assert sum(way["chance"] for way in ways) == pytest.approx(1, abs=1e-5)

    check(made.tree, scenario.prior, steps)


@pytest.mark.parametrize("seed", range(40))
def test_updates_and_information_match_the_joint_chances(seed):
    scenario = random_stakes(seed)
    for action in scenario.actions:
        gain = lab.entropy(scenario.prior)
        for feedback, mass in futures(scenario, scenario.prior, action)[1].items():
            total = sum(mass.values())
            after = lab.update(scenario.prior, action, feedback, scenario=scenario)
            assert after == pytest.approx({name: m / total for name, m in mass.items()})
            gain -= total * lab.entropy(mass)
        assert [
            lab.expected_information(scenario.prior, action, scenario=scenario),
            lab.information_by_action(scenario.prior, scenario=scenario)[action],
        ] == pytest.approx([gain] * 2, abs=1e-9)


@pytest.mark.parametrize("seed", range(60))
def test_an_episode_follows_what_really_happens(seed):
    scenario = random_stakes(seed)
    record = experiment(scenario=scenario, tries=2, probe=True, seed=seed)
    rows, happened, ends = record["records"], record["happened"], set(scenario.ends)
    assert record["contradiction"] is None
    assert not ends & set(happened[:-1])
    assert record["result"]["ending"] == (happened[-1] if happened[-1] in ends else None)
    assert record["result"]["value"] == pytest.approx(
        sum(map(scenario.payoffs.get, happened)) - sum(scenario.costs[r["action"]] for r in rows)
    )
    (last,) = (row for row in rows if row["phase"] == "next_goal_action")
    payoffs = {
        action: futures(scenario, last["belief_before"], action)[0] + cost
        for action, cost in scenario.costs.items()
    }
    assert payoffs[last["action"]] == pytest.approx(max(payoffs.values()))
    for row in rows:
        possible = {o for c in scenario.candidates for o in scenario.chances(c, row["action"])}
        assert row is last or not possible & ends
    assert "Result: " in to_text(report_of(record).summary)


@pytest.mark.parametrize("seed", range(12))
def test_each_policy_really_earns_what_was_predicted_with_endings(seed):
    scenario = [TIGER.changed(noise=0.1), PATIENT][seed] if seed < 2 else random_stakes(seed)
    for policy in lab.compare_policies(4, runs=1000, scenario=scenario)["policies"].values():
        run = policy["real"][-1]
        margin = 2 * (run["high"] - run["mean"]) + 0.02  # the truths come in steps of 1 / runs
        assert run["mean"] == pytest.approx(policy["predicted"][-1], abs=margin)
        assert run["contradicted"] == 0


def test_the_simpler_policies_use_the_payoffs():
    policies = lab.compare_policies(3, runs=2, scenario=TIGER)["policies"]
    assert policies["cautious"]["predicted"] == [-1, -2, 2.72]  # it opens when that pays on average
    policies = lab.compare_policies(2, runs=2, scenario=PATIENT)["policies"]
    # A positive lab test (10.8%) leaves it short of 95%, so it tests again. Else it says "well".
    expected = [-5, -5 + 0.108 * -5 + 0.9 * 0.99 * 100]
    assert policies["information_first"]["predicted"] == pytest.approx(expected)


def test_an_ending_stops_the_episode_whatever_the_sensor_reads():
    record = experiment("tiger_left", "open_left", tries=3, probe=True, scenario=TIGER, noise=1)
    assert record["result"] == {"payoff": -100, "cost": 0, "value": -100, "ending": "eaten"}
    assert (record["happened"], record["lies"]) == (["eaten"], [1])


def test_the_noise_study_only_listens():
    """Opening a door would make it sure at once. Two listens agree in 74.5% of runs."""
    (result,) = lab.noise_study(2, 2000, scenario=TIGER, noise=0)["controllers"]
    assert result["steps_to_sure"][:2] == [0, 0]
    assert result["became_sure"] / 2000 == pytest.approx(0.745, abs=0.03)


def test_with_no_test_an_episode_decides_at_once():
    scenario = rebuilt(DOOR, goal="open", ends=DOOR.outcomes)
    record = experiment(scenario=scenario)
    assert (record["next_action"], record["result"]["value"]) == ("both", 7.8)
    assert report_of(record).title.endswith("with no test")
    with pytest.raises(ValueError, match="none can be a test"):
        lab.noise_study(scenario=scenario)
    with pytest.raises(ValueError, match="auto has no action"):
        experiment(scenario=rebuilt(DOOR, ends=DOOR.outcomes))


def test_a_world_of_your_own_must_report_endings_if_its_sensor_lies():
    world = TableEnvironment(TIGER.table("tiger_left"), TIGER.outcomes)
    assert len(lab.controller_episode(world.step, "open_left", scenario=TIGER)["records"]) == 1
    with pytest.raises(ValueError, match="whether the run ended"):
        lab.controller_episode(world.step, "auto", scenario=TIGER.changed(noise=0.1))


def test_a_goal_is_one_payoff():
    def value(goal_value=None, **settings):
        return plan(DOOR.prior, 1, goal_value, scenario=rebuilt(DOOR, **settings)).value

    assert value(goal="open") == value(payoffs={"open": 10}) == 7.8
    both = {"goal": "open", "payoffs": {"open": 50}}
    assert (value(**both), value(20, **both)) == (47.8, 17.8)
    with pytest.raises(ValueError, match="takes no goal_value"):
        value(20, payoffs={"open": 10})


def test_the_cautious_rule_goes_for_a_goal_that_pays_nothing():
    cautious = lab.compare_policies(1, goal_value=0, runs=2)["policies"]["cautious"]
    assert math.isclose(cautious["predicted"][0], -DOOR.costs["both"])


def test_the_report_has_the_tree_and_the_worth_of_testing():
    text = to_text(report_of(lab.compare_policies(3, runs=2, scenario=PATIENT)).summary)
    assert '"say_well" at once and keep to it, which is worth 90' in " ".join(text.split())
    assert "first adds 6.974." in text
    assert (
        "quick_test, value 96.974\n"
        "+- positive (17%): lab_test, value 94\n"
        "|  +- positive (53%): say_ill, value 99.0991\n"
        "|  |  +- right (99.10%): the end, payoff 100\n"
    ) in text


def test_each_kind_of_run_is_reproduced(tmp_path):
    (tmp_path / "t.toml").write_text(to_toml(TIGER.describe()).replace("eaten =", "EATEN =", 1))
    assert load_scenario(tmp_path / "t.toml").describe() == TIGER.describe()
    tiger = {"scenario": TIGER, "noise": 0.1}
    for record in (
        experiment(tries=4, **tiger),
        lab.compare_policies(3, runs=4, **tiger),
        lab.compare_policies(3, 7, 4, scenario=rebuilt(DOOR, goal="open", ends=["open"])),
        lab.noise_study(3, 10, **tiger),
        lab.learn([("listen", "hear_left")], **tiger),
    ):
        lab.present_door(record, tmp_path / "runs", False)
    assert [row["result"] for row in verify(tmp_path / "runs")] == ["reproduced"] * 5
