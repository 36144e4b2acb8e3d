"""Write down what a controller did: the rows of its steps, and what they add up to."""

from collections.abc import Iterable, Sequence
from typing import NotRequired, TypedDict, cast

from lab10.door.beliefs import Belief, as_floats, leaders_of
from lab10.door.scenario import (
    DOOR,
    Chances,
    DoorObservation,
    Feedback,
    Prediction,
    Scenario,
    ScenarioData,
    outcome_of,
    prediction_text,
)
from lab10.i18n import listed, tr, translation, using_language
from lab10.records import Record

EPISODE = "actual_independent_rule_environment_execution"  # the kind of a single run's record


class Observed(TypedDict, total=False):
    position: str  # at a door
    door_open: bool
    outcome: str | None  # in any other world; None, in any world, is a missing reading
    ended: bool  # whether the run ended here, if the scenario has endings


class Row(TypedDict):
    phase: str
    action: str
    predictions: dict[str, Prediction]
    observation: Observed
    belief_before: dict[str, float]
    entropy_before_bits: float
    belief_after: dict[str, float] | None  # None if no candidate explains the observation
    entropy_after_bits: float | None
    belief_next: NotRequired[dict[str, float]]  # `belief_after`, propagated through the transitions


class Evidence(TypedDict):
    """Some steps, and what was learned from them."""

    prior: dict[str, float]
    records: list[Row]
    candidate_information_bits: dict[str, float] | None
    information_gained_bits: float
    ruled_out: list[str]
    final_belief: dict[str, float] | None
    untested: dict[str, dict[str, Prediction]]


class Episode(Evidence):
    action_costs: dict[str, float]
    assumed_noise: float
    intervention: str
    tries: int
    probe: bool
    next_action: str | None
    next_action_cost: float | None
    goal_open_succeeded: bool | None
    contradiction: str | None
    missed: dict[str, list[int]]
    excluded_by_prior: NotRequired[list[str]]  # after a contradiction: those that fit every step


class MemoryBranch(TypedDict):
    prior: dict[str, float]
    action_costs: dict[str, float]
    history: list[Row]
    history_cost: float
    same_current_observation: Observed
    history_conditioned_belief: dict[str, float]
    decision_belief: dict[str, float]
    executed_policy: str
    executed_action: str
    with_memory_action: str
    without_memory_action: str
    with_memory_cost: float
    without_memory_cost: float
    memory_saving: float
    actual_feedback: Row
    # The baseline adds the result of the branch that dropped its history:
    without_memory_actual_feedback: NotRequired[Row]
    without_memory_decision_belief: NotRequired[dict[str, float]]


class Settings(TypedDict, total=False):
    scenario: ScenarioData
    built_in_door: bool
    worlds: dict[str, Chances]
    noise: float
    seed: int
    assume_fixed: bool  # the controller is not given the scenario's transitions
    # Each study adds its own:
    steps: int
    runs: int
    goal_value: float | None
    held_out: bool
    adjust_for: str
    id: str
    actions: list[str]


class DoorRecord(Record):
    settings: Settings


class Result(TypedDict):
    """What an episode really earned."""

    payoff: float
    cost: float
    value: float  # the payoff less the cost
    ending: str | None  # the outcome that ended the run


class EpisodeRecord(DoorRecord, Episode):
    happened: list[str]
    lies: list[int]
    goal_reached: bool | None
    result: NotRequired[Result]  # if the scenario has payoffs or endings
    # If it has transitions:
    states: NotRequired[list[str]]  # the real state at each step, and after the last
    tracked: NotRequired[list[int]]  # the steps at which it was the one leader of `belief_after`


class MysteryRecord(DoorRecord, Evidence):
    total_cost: float


class Contradiction(ValueError):
    """No candidate that is left could have given the feedback."""

    row: Row  # the step at which it happened; `collect` fills this in


def contradiction(
    belief: Belief, action: str, feedback: Feedback, scenario: Scenario
) -> Contradiction:
    seen = observed(feedback, scenario)
    said = {name: scenario.get_prediction(name, action) for name in belief}
    row = {"action": action, "predictions": said, "observation": seen, "belief_before": belief}
    return Contradiction(explain_contradiction(cast(Row, row), scenario.outcomes))


def explain_contradiction(row: Row, outcomes: Sequence[str]) -> str:
    is_door = tuple(outcomes) == DOOR.outcomes
    word = translation if is_door else str  # other outcomes are the user's own words
    predictions = listed(
        tr("{name} predicted {outcome}", name=name, outcome=word(prediction_text(prediction)))
        + ("" if row["belief_before"][name] else tr(" (already ruled out)"))
        for name, prediction in row["predictions"].items()
    )
    seen = word(outcome_in(row) or tr("no reading"))
    if (ended := row["observation"].get("ended")) is not None:
        seen += tr(", and the run ended") if ended else tr(", and the run went on")
    return tr(
        "No candidate explains feedback: after {action} {what} was {seen}; {predictions}",
        action=row["action"],
        what=tr("the door") if is_door else tr("the outcome"),
        seen=seen,
        predictions=predictions,
    )


def observed(feedback: Feedback, scenario: Scenario = DOOR) -> Observed:
    outcome = outcome_of(feedback)
    ending: Observed = {"ended": scenario.has_ended(feedback)} if scenario.ends else {}
    if isinstance(feedback, str | None) or type(feedback) is tuple:
        return {"outcome": outcome, **ending}
    position = cast(DoorObservation, feedback).position
    return {"position": position, "door_open": outcome == "open", **ending}


def has_ended(rows: Sequence[Row]) -> bool:
    return bool(rows) and rows[-1]["observation"].get("ended", False)


def outcome_in(row: Row) -> str | None:
    seen = row["observation"]
    return seen.get("outcome", "open" if seen.get("door_open") else "closed")


def get_last_belief(prior: dict[str, float], rows: Sequence[Row]) -> dict[str, float]:
    """The belief with which a further step would begin. After a contradiction, the one before."""
    row = rows[-1] if rows else None
    return row.get("belief_next") or row["belief_after"] or row["belief_before"] if row else prior


def list_consistent_candidates(rows: Sequence[Row], scenario: Scenario) -> list[str]:
    """The candidates from which every step could have happened, whatever their prior."""
    names = set(scenario.candidates)
    for row in reversed(rows):
        action, feedback = row["action"], (outcome_in(row), has_ended([row]))
        reaching = (c for c in scenario.candidates if names & {*scenario.get_transition(c, action)})
        names = {name for name in reaching if scenario.get_likelihood(feedback, name, action)}
    return [name for name in scenario.candidates if name in names]


def list_untried(actions: Iterable[str], rows: Sequence[Row]) -> list[str]:
    tried = {row["action"] for row in rows}
    return [action for action in actions if action not in tried]


def summarise_evidence(
    prior: Belief, rows: list[Row], offered: dict[str, float] | None, scenario: Scenario
) -> Evidence:
    """Sum up some steps. Only those that were meant as tests count for the information gained."""
    belief = get_last_belief(as_floats(prior), rows)
    contradicted = bool(rows) and rows[-1]["belief_after"] is None
    gains = [
        row["entropy_before_bits"] - row["entropy_after_bits"]
        for row in rows
        if row["phase"] in ("intervention", "chosen") and row["entropy_after_bits"] is not None
    ]
    untried = list_untried(scenario.actions, rows)
    return {
        "prior": as_floats(prior),
        "records": rows,
        "candidate_information_bits": offered,
        "information_gained_bits": round(sum(gains), 12) + 0.0,
        "ruled_out": [name for name, weight in belief.items() if prior[name] and not weight],
        "final_belief": None if contradicted else dict(belief),
        "untested": {
            name: {action: scenario.get_prediction(name, action) for action in untried}
            for name in ([] if contradicted else leaders_of(belief))
        },
    }


def summarise_episode(
    evidence: Evidence, scenario: Scenario, intervention: str, tries: int, probe: bool
) -> Episode:
    rows, goal = evidence["records"], scenario.goal
    attempt = next((row for row in rows if row["phase"] == "next_goal_action"), None)
    reading = outcome_in(attempt) if attempt else None

    def list_missed_steps(name: str) -> list[int]:
        possible = (outcome_in(r) in (None, *scenario.chances(name, r["action"])) for r in rows)
        return [number for number, is_possible in enumerate(possible, 1) if not is_possible]

    # If the state changes, the last leader made no claim about the earlier steps.
    leaders = () if scenario.transitions else evidence["untested"]
    episode: Episode = {
        "action_costs": scenario.costs,
        "assumed_noise": scenario.noise,
        "intervention": intervention,
        "tries": tries,
        "probe": bool(probe),
        **evidence,  # type: ignore[typeddict-item]
        "next_action": attempt["action"] if attempt else None,
        "next_action_cost": scenario.costs[attempt["action"]] if attempt else None,
        "goal_open_succeeded": reading == goal if reading and goal else None,
        "contradiction": None,
        "missed": {name: list_missed_steps(name) for name in leaders},
    }
    if evidence["final_belief"] is None:
        with using_language("en"):  # a record is the same in every language
            episode["contradiction"] = explain_contradiction(rows[-1], scenario.outcomes)
        episode["excluded_by_prior"] = list_consistent_candidates(rows, scenario)
    return episode


def summarise_memory(
    history: list[Row], attempt: Row, with_memory: str, without_memory: str, costs: dict[str, float]
) -> MemoryBranch:
    prior = history[0]["belief_before"]
    kept = attempt["phase"] == "memory_goal_action"
    with_cost, without_cost = costs[with_memory], costs[without_memory]
    return {
        "prior": dict(prior),
        "action_costs": costs,
        "history": history,
        "history_cost": round(sum(costs[row["action"]] for row in history), 9),
        "same_current_observation": history[-1]["observation"].copy(),
        "history_conditioned_belief": dict(get_last_belief(prior, history)),
        "decision_belief": dict(attempt["belief_before"]),
        "executed_policy": "history_conditioned" if kept else "observation_only",
        "executed_action": attempt["action"],
        "with_memory_action": with_memory,
        "without_memory_action": without_memory,
        "with_memory_cost": with_cost,
        "without_memory_cost": without_cost,
        "memory_saving": round(without_cost - with_cost, 9) + 0.0,
        "actual_feedback": attempt,
    }


def goal_and_assumptions(settings: Settings) -> tuple[str, list[str]]:
    scenario, at_door = settings["scenario"], settings["built_in_door"]
    if settings["noise"] or scenario["noise"]:
        sensor = tr(
            "The sensor lies with a chance of {noise:g}; the controller assumes {assumed:g}.",
            noise=settings["noise"],
            assumed=scenario["noise"],
        )
    elif at_door:
        sensor = tr("There is no noise, delay or fault.")
    else:
        sensor = tr("The sensor reports each outcome as it is.")
    mechanism = tr("The mechanism is fixed within a run.")
    if "transitions" in scenario:
        mechanism = tr("An action's outcome comes from the present state; then the state changes.")
    assumptions = [mechanism, sensor, tr("Costs are given, not measured.")]
    if at_door:
        button = tr("The button is a remote pulse: it works from any position, for that step only.")
        goal = tr("See the door open at the next step; passing through it is not part of the goal.")
        return goal, [button, *assumptions]
    if scenario.get("payoffs"):
        return tr("Get the highest expected payoff at the next step."), assumptions
    if scenario["goal"]:
        return tr('Get the outcome "{goal}" at the next step.', goal=scenario["goal"]), assumptions
    return tr("None; the controller only tells the candidates apart."), assumptions


def with_terms(record: Record, settings: Settings) -> DoorRecord:
    """Add the settings to a new record, and state its goal and assumptions in its identity."""
    scenario = settings["scenario"]
    with using_language("en"):
        goal, assumptions = goal_and_assumptions(settings)
    record["identity"] |= {
        "goal": goal,
        "assumptions": assumptions,
        "shared_history": list(scenario["history"]),
        "prior": dict(scenario["prior"]),
        "action_costs": dict(scenario["actions"]),
        "trained_parameters": 0,
    }
    return {**record, "settings": settings}
