"""The experimenter's side: hold the real worlds, label an episode, and check that it really ran."""

import math
import random
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from copy import deepcopy
from dataclasses import dataclass, replace
from itertools import count
from typing import Any, NotRequired, Protocol, TypedDict, cast

import numpy as np

from lab10 import validate
from lab10.door.beliefs import Belief, information_by_action, leaders_of
from lab10.door.records import (
    EPISODE,
    DoorRecord,
    Episode,
    EpisodeRecord,
    MemoryBranch,
    MysteryRecord,
    Row,
    Settings,
    observed,
    outcome_in,
    summarise_evidence,
    with_terms,
)
from lab10.door.scenario import (
    DOOR,
    MYSTERY,
    Chances,
    Feedback,
    Prediction,
    Scenario,
    StepFunction,
    is_built_in_door,
    require_scenario,
)
from lab10.door.scenario_file import Worlds, from_data
from lab10.i18n import msgid, tr
from lab10.limits import MAX_ENTRIES, MAX_ITEMS
from lab10.records import Record, new_record
from lab10.stats import Indices, rounded

PLACEHOLDER_IDS = ("your id", "你的学号")  # as the notebooks ship them, after normalising


class World(Protocol):
    happened: list[str]  # the real outcomes, which the controller never sees

    def step(self, action: str) -> Feedback: ...


@dataclass(frozen=True)
class Setup:
    """The controller's scenario and, kept apart from it, the real worlds."""

    scenario: Scenario
    worlds: Mapping[str, Callable[[float, int], World]]  # each is built from a noise and a seed
    listed_worlds: Worlds  # the tables of those that a scenario file lists
    noise: float  # the sensor's real noise; the scenario has what the controller assumes
    seed: int
    transitions: dict[str, Chances]  # the real ones; the scenario has what the controller assumes

    def __post_init__(self) -> None:
        entries = len(self.scenario.candidates) * len(self.scenario.actions)
        validate.at_most("In a record, candidates x actions", entries, MAX_ENTRIES)

    def truth_named(self, name: str) -> str:
        return validate.name_matcher("truth", self.worlds)(name)

    def world(self, truth: str) -> World:
        return self.worlds[self.truth_named(truth)](self.noise, self.seed)

    def require_fixed_mechanism(self, function: str) -> None:
        if self.transitions:
            message = msgid("{function} assumes a fixed mechanism, but {name!r} has transitions")
            raise ValueError(tr(message, function=function, name=self.scenario.name))

    def allocate_truths(self, runs: int) -> Indices:
        """The index of each run's first real state, in the shares of the prior."""
        edges = np.cumsum(list(self.scenario.prior.values()))
        return np.searchsorted(edges, (np.arange(runs) + 0.5) / runs, "right")

    def sample_worlds(self, runs: int) -> Iterator[World]:
        seeds = random.Random(self.seed)
        for truth in self.allocate_truths(runs).tolist():
            yield self.worlds[self.scenario.candidates[truth]](self.noise, seeds.getrandbits(64))

    def settings(self) -> Settings:
        settings: Settings = {
            "scenario": replace(self.scenario, transitions=self.transitions).describe(),
            "built_in_door": is_built_in_door(self.scenario),
            "worlds": self.listed_worlds,
            "noise": self.noise,
            "seed": self.seed,
        }
        if self.transitions != self.scenario.transitions:
            settings["assume_fixed"] = True
        return settings

    def study_record(self, record: Record, settings: Settings, trained: int = 0) -> DoorRecord:
        record["identity"]["trained_parameters"] = trained
        return {**record, "settings": self.settings() | settings}


def settings_as_arguments(settings: Settings) -> dict[str, Any]:
    """The keyword arguments that set an experiment up again from a record's settings."""
    data, scenario, worlds = settings["scenario"], DOOR, None
    if not settings["built_in_door"]:
        scenario, worlds = from_data({**data, "worlds": settings["worlds"]}, data["name"])
    scenario = scenario.changed(
        dict.fromkeys(scenario.candidates, 0) | data["prior"], data["actions"], data["noise"]
    )
    # A prior that was given to `controller_episode` may leave candidates out.
    scenario = replace(scenario, prior={name: scenario.prior[name] for name in data["prior"]})
    sensor = {"noise": settings["noise"], "assumed_noise": data["noise"], "seed": settings["seed"]}
    assume_fixed = settings.get("assume_fixed", False)
    return {"scenario": scenario, "worlds": worlds, "assume_fixed": assume_fixed, **sensor}


def checked_episode(
    scenario: Scenario, intervention: str, tries: int, probe: bool
) -> tuple[str, int]:
    """Check the settings of an episode before it takes any step."""
    require_scenario(scenario)
    intervention = _intervention_named(intervention, scenario)
    if intervention == "auto" and not (scenario.is_test.any() or scenario.all_payoffs):
        raise ValueError(
            tr("auto has no action to take: each can end the run, and none has a payoff")
        )
    tries = validate.whole("tries", tries, 1, MAX_ITEMS)
    steps = len(scenario.history) + tries + 1 + len(scenario.actions) * bool(probe)
    validate.at_most("Steps x candidates", steps * len(scenario.candidates), MAX_ENTRIES)
    return intervention, tries


def _intervention_named(name: str, scenario: Scenario) -> str:
    return validate.name_matcher("intervention", dict.fromkeys([*scenario.actions, "auto"]))(name)


def drop_readings(step: StepFunction, missing: Collection[int]) -> StepFunction:
    """Wrap `step`, so that it takes every action but has no reading at these step numbers."""
    step_numbers, missing = count(1), set(missing)

    def take_step(action: str) -> Feedback:
        feedback = step(action)
        if next(step_numbers) not in missing:
            return feedback
        return (None, feedback[1]) if isinstance(feedback, tuple) else None

    return take_step


def label_episode(episode: Episode, truth: str, intervention: str, setup: Setup) -> EpisodeRecord:
    """Build the record, and check its labels by replaying the episode in a fresh world."""
    scenario, truth = setup.scenario, setup.truth_named(truth)
    world, intervention = setup.world(truth), _intervention_named(intervention, scenario)
    rows = episode.get("records", [])
    missing = [number for number, row in enumerate(rows, 1) if outcome_in(row) is None]
    _check_labels(episode, truth, intervention, drop_readings(world.step, missing), scenario)
    settings = setup.settings()
    settings["scenario"] |= {
        "prior": episode["prior"],
        "actions": episode["action_costs"],
        "noise": episode["assumed_noise"],
    }
    call = {"truth": truth, "intervention": intervention} | (
        {"missing": missing} if missing else {}
    )
    head = new_record(EPISODE, "experiment", **call, tries=episode["tries"], probe=episode["probe"])
    head["identity"] |= {"truth_selected_by_experimenter": truth, "intervention": intervention}
    head = with_terms(head, settings)

    steps = list(zip(rows, world.happened, strict=True))
    attempts = [real for row, real in steps if row["phase"] == "next_goal_action"]
    record: EpisodeRecord = {
        **head,
        **episode,
        # Write the identity and call again: an episode that was saved before has its old ones.
        **head,  # type: ignore[typeddict-item]
        "happened": world.happened,
        "lies": [
            n for n, (row, real) in enumerate(steps, 1) if outcome_in(row) not in (real, None)
        ],
        "goal_reached": attempts[0] == scenario.goal if attempts and scenario.goal else None,
    }
    if scenario.payoffs or scenario.ends:
        payoff = math.fsum(scenario.all_payoffs.get(real, 0) for real in world.happened)
        cost = sum(episode["action_costs"][row["action"]] for row in rows)
        record["result"] = {
            "payoff": rounded(payoff),
            "cost": rounded(cost),
            "value": rounded(payoff - cost),
            "ending": next((real for real in world.happened if real in scenario.ends), None),
        }
    if setup.transitions:
        record["states"] = states = cast(Any, world).states  # only a ChangingEnvironment has them
        leaders = (row["belief_after"] and leaders_of(row["belief_after"]) for row in rows)
        record["tracked"] = [n for n, names in enumerate(leaders, 1) if names == [states[n - 1]]]
    return deepcopy(record)


def _check_labels(
    episode: Any, truth: str, intervention: str, step: StepFunction, scenario: Scenario
) -> None:
    if "intervention" not in episode:
        raise ValueError(
            tr("This is not an episode from controller_episode: it has no intervention")
        )
    if (asked := episode["intervention"]) != intervention:
        message = msgid("The episode's intervention was {asked!r}, not {intervention!r}")
        raise ValueError(tr(message, asked=asked, intervention=intervention))
    if (saved := episode.get("identity", {}).get("truth_selected_by_experimenter", truth)) != truth:
        message = msgid("The episode was saved with the truth {saved!r}, not {truth!r}")
        raise ValueError(tr(message, saved=saved, truth=truth))
    for number, row in enumerate(episode["records"], 1):
        if observed(step(row["action"]), scenario) != row["observation"]:
            message = msgid(
                "The episode contradicts the truth {truth!r}: that world answers {action} "
                "differently at step {number}"
            )
            raise ValueError(tr(message, truth=truth, action=row["action"], number=number))


def checked_mystery(student: object, actions: Iterable[str]) -> tuple[str, list[str]]:
    """Return one spelling of the ID, whatever its letter case or spaces, and the actions."""
    text = validate.normalize(str(student)) if isinstance(student, str | int) else ""
    text = " ".join(text.split())
    fits = 0 < len(text) <= 100 and text.isprintable()
    validate.require(fits, "An ID", "text of 1 to 100 characters", student)
    is_list = isinstance(actions, Iterable) and not isinstance(actions, str)
    validate.require(is_list, "actions", 'a list, such as ["press_far"]', actions)
    actions = list(map(validate.name_matcher("action", MYSTERY.actions), actions))
    validate.at_most("The number of actions", len(actions), MAX_ITEMS)
    return text, actions


def checked_student(student: object) -> str:
    student, _ = checked_mystery(student, ())
    if student in PLACEHOLDER_IDS:
        raise ValueError(tr("That ID is a placeholder: type your own student ID, as in MY_ID."))
    return student


def build_mystery_record(student: str, rows: list[Row], belief: Belief) -> MysteryRecord:
    """Nothing here knows the student's door, so the record cannot give it away."""
    actions = [row["action"] for row in rows]
    offered = information_by_action(belief, scenario=MYSTERY)
    evidence = summarise_evidence(MYSTERY.prior, rows, offered, MYSTERY)
    settings: Settings = {"id": student, "actions": actions, "scenario": MYSTERY.describe()}
    settings |= {"built_in_door": True, "noise": 0.0}
    head = new_record("door_mystery", "mystery", student=student, actions=list(actions))
    total_cost = round(sum(MYSTERY.costs[action] for action in actions), 9) + 0.0
    return {**with_terms(head, settings), **evidence, "total_cost": total_cost}


class FactorySummary(TypedDict):
    best_owner_score: float
    learned_owner_score: dict[str, float]


class BaselineRecord(DoorRecord):
    totals: dict[str, int]
    predictions: dict[str, dict[str, Prediction]]
    episodes: dict[str, Episode]
    memory: dict[str, MemoryBranch]
    checks: dict[str, bool]
    paperclip: NotRequired[FactorySummary]


class Door(World, Protocol):
    executed_actions: list[str]


def build_baseline_record(
    setup: Setup,
    episode_runs: Mapping[str, tuple[Episode, Door]],
    memory_runs: Mapping[tuple[str, bool], tuple[MemoryBranch, Door]],
    checks: dict[str, bool],
) -> BaselineRecord:
    """Each branch comes with the door that it ran at. `memory_runs` is by (truth, keep_history)."""
    episodes, memory = {name: episode for name, (episode, _) in episode_runs.items()}, {}
    for truth in DOOR.candidates:
        memory[truth], dropped = memory_runs[truth, True][0], memory_runs[truth, False][0]
        memory[truth]["without_memory_actual_feedback"] = dropped["actual_feedback"]
        memory[truth]["without_memory_decision_belief"] = dropped["decision_belief"]

    first, second = memory.values()
    head = new_record("deterministic_rule_environment", "branches")
    head["identity"]["baseline_episode"] = next(iter(episodes))
    return {
        **with_terms(head, setup.settings()),  # type: ignore[typeddict-item]
        "totals": {
            "branches": len(episodes),
            "opened_the_door": sum(bool(e["goal_open_succeeded"]) for e in episodes.values()),
            "gained_information": sum(e["information_gained_bits"] > 0 for e in episodes.values()),
        },
        "predictions": {
            n: {a: DOOR.get_prediction(n, a) for a in DOOR.actions} for n in DOOR.candidates
        },
        "episodes": episodes,
        "memory": memory,
        "checks": {
            **checks,
            "six_episode_branches_completed": all(
                _was_executed(episode["records"], door) for episode, door in episode_runs.values()
            ),
            "same_observation_different_history_actions": (
                first["same_current_observation"] == second["same_current_observation"]
                and first["executed_action"] != second["executed_action"]
            ),
            "both_memory_policies_actually_executed": all(
                _was_executed([*branch["history"], branch["actual_feedback"]], door)
                for branch, door in memory_runs.values()
            ),
        },
    }


def _was_executed(rows: Iterable[Row], door: Door) -> bool:
    executed = zip(door.executed_actions, door.happened, strict=True)
    return [(row["action"], outcome_in(row)) for row in rows] == list(executed)
