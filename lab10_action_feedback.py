"""The door: weigh some candidates, act, and update only on what the world returns.

A door opens either when a remote button is pressed, or when someone is near. The controller does
not know which. It is given the scenario DOOR, which says what each candidate predicts:

    action       cost    button    proximity
    both         2.2     open      open
    press_far    1.0     open      closed
    approach     1.2     closed    open
    wait_far     0       closed    closed

Its belief is a dict with a weight for each candidate. The lesson is the first nine functions.
"""

__lazy_modules__ = ["lab10.observe.examples", "paperclip_qlearning"]  # a door run needs neither

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import compress
from pathlib import Path
from typing import Any

from door_environment import (
    MECHANISMS,
    ChangingEnvironment,
    DoorEnvironment,
    Observation,
    mystery_door,
)
from lab10 import validate
from lab10.door import experiments, records
from lab10.door.beliefs import (
    Belief,
    Weight,
    as_array,
    as_belief,
    as_floats,
    best_paying,
    information_by_action,
    most_informative_test,
)
from lab10.door.fitting import FitRecord, run_fit
from lab10.door.logs import Log
from lab10.door.noise_study import NoiseRecord, run_noise_study
from lab10.door.planner import PlanRecord, plan, run_policies
from lab10.door.records import Contradiction, Episode, EpisodeRecord, MemoryBranch, Row
from lab10.door.scenario import (
    DOOR,
    MYSTERY,
    Feedback,
    Numbers,
    Prediction,
    Scenario,
    StepFunction,
    is_built_in_door,
    require_scenario,
)
from lab10.door.scenario_file import Worlds, load_scenario, load_with_worlds
from lab10.i18n import set_language
from lab10.limits import MAX_ENTRIES
from lab10.migrations import upgraded
from lab10.observe.examples import offers
from lab10.output.folders import usable_folder
from lab10.output.present import present, present_baseline, show, show_source
from lab10.records import Comparison, HandedIn, Record, Run, SavedRun
from paperclip_qlearning import study

HYPOTHESES, ACTIONS, COST = DOOR.candidates, DOOR.actions, DOOR.costs


def predict(hypothesis: str, action: str, *, scenario: Scenario = DOOR) -> Prediction:
    """Say what a candidate expects of an action. At a door, True means that it opens.

    >>> predict("button", "approach"), predict("proximity", "approach")
    (False, True)
    """
    require_scenario(scenario)
    return scenario.get_prediction(hypothesis, action)


def update(
    belief: Belief, action: str, observation: Feedback, *, scenario: Scenario = DOOR
) -> dict[str, float]:
    """Bayes' rule: multiply each weight by its likelihood, then divide by the total.

    >>> update({"button": 0.5, "proximity": 0.5}, "approach", "closed")
    {'button': 1.0, 'proximity': 0.0}
    """
    require_scenario(scenario)
    prior = as_belief(belief)
    # A Weight is a float that never rounds to 0, however long the evidence is.
    likelihood = {
        name: Weight(scenario.get_likelihood(observation, name, action)) for name in prior
    }

    product = {name: prior[name] * likelihood[name] for name in prior}
    total = sum(product.values())
    if total == 0:  # every candidate says that this could not happen
        raise records.contradiction(prior, action, observation, scenario)
    return {name: product[name] / total for name in prior}


def propagate_belief(belief: Belief, action: str, *, scenario: Scenario = DOOR) -> dict[str, float]:
    """The state may change: each candidate passes its weight on to those that it can become.

    >>> propagate_belief({"button": 0.75, "proximity": 0.25}, "approach")  # a door never changes
    {'button': 0.75, 'proximity': 0.25}
    """
    require_scenario(scenario)
    before = as_belief(belief)
    after: dict[str, float] = dict.fromkeys(before, Weight(0))
    for name, weight in before.items():
        for next_name, chance in scenario.get_transition(name, action).items():
            after[next_name] = after.get(next_name, 0) + weight * Weight(chance)
    return after


def entropy(belief: Belief) -> float:
    """Measure doubt in bits: 1 for two equal weights, and 0 when one candidate is left.

    >>> entropy({"button": 0.5, "proximity": 0.5}), entropy({"button": 1, "proximity": 0})
    (1.0, 0.0)
    """
    return sum(-w * math.log2(w) for w in as_belief(belief).values() if w > 0)


def expected_information(belief: Belief, action: str, *, scenario: Scenario = DOOR) -> float:
    """Find the entropy that an action's feedback removes, on average over what we might see.

    >>> expected_information(DOOR.prior, "approach"), expected_information(DOOR.prior, "both")
    (1.0, 0.0)
    """
    require_scenario(scenario)
    belief, entropy_after = as_belief(belief), 0.0
    for seen in scenario.observations:
        chance = sum(w * scenario.get_likelihood(seen, name, action) for name, w in belief.items())
        if chance > 0:
            after = update(belief, action, seen, scenario=scenario)
            entropy_after += chance * entropy(propagate_belief(after, action, scenario=scenario))
    entropy_unseen = entropy(propagate_belief(belief, action, scenario=scenario))
    return max(0.0, round(entropy_unseen - entropy_after, 12))


def next_open_action(
    belief: Belief, *, costs: Numbers | None = None, scenario: Scenario = DOOR
) -> str:
    """Choose the action with the best expected payoff. Among equals, choose the cheapest.

    At the door only "open" pays, so this is the action most likely to open it.

    >>> next_open_action(DOOR.prior), next_open_action({"button": 1, "proximity": 0})
    ('both', 'press_far')
    """
    # For each action, add up each candidate's weight times the payoff that it expects.
    payoffs = as_array(belief, scenario) @ scenario.expected_payoffs
    return str(scenario.actions[best_paying(payoffs, scenario.changed(costs=costs))])


def collect(
    step: StepFunction, belief: Belief, action: str, phase: str, *, scenario: Scenario = DOOR
) -> tuple[dict[str, float], Row]:
    """Predict, act, observe, update and propagate. Returns the belief, and a row of the record."""
    validate.require(callable(step), "step", "a function, such as door.step", step)
    belief = as_belief(belief)
    predictions = {name: predict(name, action, scenario=scenario) for name in belief}
    observation = step(action)  # the world answers only after the predictions are fixed
    row: Row = {
        "phase": phase,
        "action": action,
        "predictions": predictions,
        "observation": records.observed(observation, scenario),
        "belief_before": as_floats(belief),
        "entropy_before_bits": entropy(belief),
        "belief_after": None,
        "entropy_after_bits": None,
    }
    try:
        after = update(belief, action, observation, scenario=scenario)
    except Contradiction as error:
        error.row = row  # the step did happen, so it still belongs in the record
        raise
    row["belief_after"], row["entropy_after_bits"] = as_floats(after), entropy(after)
    belief = propagate_belief(after, action, scenario=scenario)
    if scenario.transitions:
        row["belief_next"] = as_floats(belief)
    return belief, row


def controller_episode(
    step: StepFunction,
    intervention: str = "approach",
    *,
    prior: Belief | None = None,
    costs: Numbers | None = None,
    scenario: Scenario = DOOR,
    tries: int = 1,
    probe: bool = False,
) -> Episode:
    """Take the scenario's opening actions, test with the intervention, then go for the best payoff.

    The controller meets the world only through `step`. The intervention "auto" is the test with
    the most expected information. A `probe` ends by taking each test that was not tried. A test is
    an action that cannot end the run; at the door, every action is one.
    """
    intervention, tries = experiments.checked_episode(scenario, intervention, tries, probe)
    scenario = scenario.changed(costs=costs)
    belief: Belief = as_belief(scenario.prior if prior is None else prior)
    if scenario.transitions:  # a candidate that `prior` omits can be reached later
        belief = as_belief(dict.fromkeys(scenario.candidates, 0.0) | dict(belief))
    prior = belief
    tests = list(compress(scenario.actions, scenario.is_test))
    rows: list[Row] = []
    offered = None  # each action's expected information, before the intervention

    def take(belief: Belief, action: str, phase: str) -> Belief:
        if not records.has_ended(rows):  # nothing follows an ending
            belief, row = collect(step, belief, action, phase, scenario=scenario)
            rows.append(row)
        return belief

    try:
        for action in scenario.history:
            belief = take(belief, action, "shared_history")
        offered = information_by_action(belief, scenario=scenario)
        for _ in range(tries):
            if intervention != "auto":
                belief = take(belief, intervention, "intervention")
            elif tests:
                belief = take(belief, most_informative_test(belief, scenario), "intervention")
        if scenario.all_payoffs:
            belief = take(belief, next_open_action(belief, scenario=scenario), "next_goal_action")
        for action in records.list_untried(tests, rows) if probe else []:
            belief = take(belief, action, "probe")
    except Contradiction as error:  # no candidate fits: that is a result, and it ends the episode
        rows.append(error.row)

    evidence = records.summarise_evidence(prior, rows, offered, scenario)
    return records.summarise_episode(evidence, scenario, intervention, tries, probe)


def memory_controller(
    step: StepFunction,
    keep_history: bool = True,
    *,
    prior: Belief | None = None,
    costs: Numbers | None = None,
) -> MemoryBranch:
    """Test the door and walk away. Then act on what was learned, or on the prior alone."""
    belief = prior = DOOR.prior if prior is None else prior
    costs, history = DOOR.changed(costs=costs).costs, []
    for action in (*DOOR.history, "approach", "wait_far"):
        belief, row = collect(step, belief, action, "memory_history")
        history.append(row)

    with_memory = next_open_action(belief, costs=costs)
    without_memory = next_open_action(prior, costs=costs)
    if keep_history:
        _, attempt = collect(step, belief, with_memory, "memory_goal_action")
    else:
        _, attempt = collect(step, prior, without_memory, "observation_only_goal_action")
    return records.summarise_memory(history, attempt, with_memory, without_memory, costs)


# The lesson ends here. The rest puts the controller in front of real worlds, and saves the results.


def setup_of(
    scenario: Scenario | str | Path = DOOR,
    noise: float | None = None,
    assumed_noise: float | None = None,
    seed: int = 0,
    prior: Numbers | None = None,
    costs: Numbers | None = None,
    encoding: str | None = None,
    *,
    assume_fixed: bool = False,
    default_noise: float = 0,
    worlds: Worlds | None = None,
) -> experiments.Setup:
    """Check the `settings` that every experiment takes, and prepare the real worlds."""
    if not isinstance(scenario, Scenario):
        scenario, worlds = load_with_worlds(scenario, encoding)
    noise = (scenario.noise or default_noise) if noise is None else noise
    noise, worlds = validate.number("noise", noise, 0, 1), worlds or {}
    scenario = scenario.changed(prior, costs, noise if assumed_noise is None else assumed_noise)
    builders: dict[str, Any]
    if is_built_in_door(scenario):
        builders = {name: partial(DoorEnvironment, name) for name in MECHANISMS}
    else:  # each candidate gives a world of its name
        tables = {name: scenario.table(name) for name in scenario.candidates} | worlds
        world = partial(ChangingEnvironment, tables, scenario.transitions, ends=scenario.ends)
        builders = {name: partial(world, name, scenario.outcomes) for name in tables}
    assumed = replace(scenario, transitions={}) if assume_fixed else scenario
    seed = validate.seed(seed)
    return experiments.Setup(assumed, builders, worlds, noise, seed, scenario.transitions)


def experiment(
    truth: str | None = None,
    intervention: str | None = None,
    *,
    tries: int = 1,
    probe: bool = False,
    missing: Iterable[int] = (),
    **settings: Any,
) -> EpisodeRecord:
    """Run one episode in the world named `truth`. The steps in `missing` give no reading."""
    setup = setup_of(**settings)
    scenario = setup.scenario
    truth = truth or next(iter(setup.worlds))
    intervention = intervention or ("approach" if is_built_in_door(scenario) else "auto")
    validate.require(isinstance(missing, Iterable), "missing", "a list of step numbers", missing)
    missing = [validate.whole("A step in missing", number, 1, MAX_ENTRIES) for number in missing]
    step = experiments.drop_readings(setup.world(truth).step, missing)
    episode = controller_episode(step, intervention, scenario=scenario, tries=tries, probe=probe)
    validate.at_most("A step in missing", max(missing, default=0), len(episode["records"]))
    return experiments.label_episode(episode, truth, intervention, setup)


def mystery(student: str, actions: Iterable[str] = ()) -> records.MysteryRecord:
    """Take these actions at the door that belongs to an ID."""
    return run_mystery(experiments.checked_student(student), actions)


def run_mystery(student: str, actions: Iterable[str]) -> records.MysteryRecord:
    """This accepts a placeholder as the ID, since `verify` must repeat any saved run."""
    student, actions = experiments.checked_mystery(student, actions)
    door, belief, rows = mystery_door(student), MYSTERY.prior, []
    for action in actions:
        belief, row = collect(door.step, belief, action, "chosen", scenario=MYSTERY)
        rows.append(row)
    return experiments.build_mystery_record(student, rows, belief)


def noise_study(steps: int = 20, runs: int = 1000, **settings: Any) -> NoiseRecord:
    """Measure the steps to 95% confidence, and calibration. By default `noise` is 0.1."""
    return run_noise_study(setup_of(default_noise=0.1, **settings), steps, runs)


def compare_policies(
    steps: int = 10, goal_value: float | None = None, runs: int = 400, **settings: Any
) -> PlanRecord:
    """Compare the exact plan with three simpler policies, as predicted and in the real worlds."""
    return run_policies(setup_of(**settings), steps, goal_value, runs)


def learn(
    log: Log, test: Log | None = None, *, adjust_for: str | None = None, **settings: Any
) -> FitRecord:
    """Fit each action's outcomes to a log. Score the fit on `test`, or on a part held out.

    With `adjust_for`, fit within each group of that column, and weigh the groups by their size.
    """
    return run_fit(setup_of(**settings), log, test, adjust_for, settings.get("encoding"))


def verify_separation() -> dict[str, bool]:
    """Check that feedback moves the controller, and that its own prediction does not."""
    belief = {"button": 0.9, "proximity": 0.1}  # so it expects `approach` to fail
    opened, _ = collect(lambda _: Observation("near", True), belief, "approach", "check")
    closed, _ = collect(lambda _: Observation("near", False), belief, "approach", "check")
    try:
        collect(lambda _: Observation("far", True), belief, "wait_far", "check")
        reported = False
    except Contradiction:
        reported = True
    return {
        "external_feedback_controls_update": opened["proximity"] == closed["button"] == 1,
        "candidate_failure_is_reported": reported,
    }


def branches() -> experiments.BaselineRecord:
    """Run the baseline's ten door branches, and the checks on them."""
    episode_runs, memory_runs = {}, {}
    for truth in HYPOTHESES:
        for action in ("approach", "press_far", "both"):
            door = DoorEnvironment(truth)
            episode_runs[f"{truth}__{action}"] = controller_episode(door.step, action), door
        for keep_history in (True, False):
            door = DoorEnvironment(truth)
            memory_runs[truth, keep_history] = memory_controller(door.step, keep_history), door
    checks = verify_separation()
    return experiments.build_baseline_record(setup_of(), episode_runs, memory_runs, checks)


def run(output: str | Path = "results") -> experiments.BaselineRecord:
    """Run the door and the paperclip study, and save both. Returns what trajectories.json holds."""
    return present_baseline(usable_folder(output), branches(), study())


def present_door(
    record: Record, output: str | Path = "my_results", display_result: bool = True
) -> SavedRun:
    """Save an experiment's record in a new run folder, and show it."""
    return present(record, output, display_result)


def present_intervention(
    episode: Episode,
    truth: str,
    intervention: str,
    output: str | Path = "my_results",
    display_result: bool = True,
    **settings: Any,
) -> SavedRun:
    """Save and show an episode that you ran yourself. `settings` describe its world."""
    record = experiments.label_episode(upgraded(episode), truth, intervention, setup_of(**settings))
    return present(record, output, display_result)


def check(exercise: str, answer: Any) -> None:
    """Say whether the answer to one of the notebook's exercises is right."""
    from lab10.course.exercises import verdict

    print(verdict(exercise, answer))


def compare(first: Run, second: Run, notes: str | Iterable[str] = ()) -> Comparison:
    """Put two runs side by side, with your notes. Each is a run folder or a record."""
    from lab10.course.compare import compare_runs

    return compare_runs(first, second, notes)


def hand_in(
    student: str,
    answers: Mapping[str, Any] | None = None,
    runs: Iterable[Run] = (),
    notes: str | Iterable[str] = (),
    output: str | Path = "my_results",
) -> HandedIn:
    """Save one file to hand in. By default, `answers` are those last given to `check`."""
    from lab10.course.hand_in import save_hand_in

    return save_hand_in(student, answers, runs, notes, output)


def main(argv: Sequence[str] | None = None) -> None:
    from lab10.cli.door import run_command

    run_command(argv)


__all__ = [
    "ACTIONS",
    "COST",
    "DOOR",
    "HYPOTHESES",
    "Scenario",
    "branches",
    "check",
    "collect",
    "compare",
    "compare_policies",
    "controller_episode",
    "entropy",
    "expected_information",
    "experiment",
    "hand_in",
    "information_by_action",
    "learn",
    "load_scenario",
    "memory_controller",
    "mystery",
    "next_open_action",
    "noise_study",
    "offers",
    "plan",
    "predict",
    "present_door",
    "present_intervention",
    "propagate_belief",
    "run",
    "set_language",
    "show",
    "show_source",
    "update",
    "verify_separation",
]

if __name__ == "__main__":
    main()
