"""Does exploring pay? The exact best policy for some steps ahead, beside three simpler ones.

Many histories lead to one belief: with a fixed mechanism, the order of evidence does not matter.
So the tree of possible futures folds into a graph of beliefs, and each belief is solved once.
"""

import math
import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import combinations_with_replacement
from typing import Any, NamedTuple, NotRequired, TypedDict, cast

import numpy as np

from lab10 import validate
from lab10.door.beliefs import (
    SURE,
    Belief,
    as_array,
    best_paying,
    best_test,
    highest_then_cheapest,
    information,
    safe_log,
    weights_from_logs,
)
from lab10.door.experiments import Setup
from lab10.door.records import DoorRecord
from lab10.door.scenario import DOOR, Scenario
from lab10.i18n import msgid, tr
from lab10.limits import MAX_HORIZON, MAX_PYTHON_STEPS
from lab10.records import Estimate, new_record
from lab10.stats import Floats, Indices, Z, estimate_mean, rounded

SIMULATED_HORIZONS = 5  # how many horizons each policy is really run at
TREE_STEPS, TREE_LINES = 6, 60  # the most that is kept of a tree with endings or transitions

Policy = Sequence[Indices | None]  # each belief's action with 1, 2, ... steps left; None is random


class Ending(TypedDict):
    chance: float
    value: float  # its payoff


class Tree(TypedDict):
    chance: NotRequired[float]
    action: str
    value: float  # the expected payoffs less costs, from this action on
    branches: dict[str, "Tree"]  # by reading, if the run goes on
    endings: NotRequired[dict[str, Ending]]  # by real outcome


class Decision(TypedDict):
    """The best that can be done with no test, and how much more the plan is worth."""

    action: str
    value: float
    plan_gain: float


class SimulatedRuns(Estimate):
    steps: int
    contradicted: int
    predicted_range: NotRequired[list[float]]  # of the mean, if the controller's scenario is right


class PolicyResult(TypedDict):
    predicted: list[float]  # for each horizon
    real: list[SimulatedRuns]


class PlanRecord(DoorRecord):
    beliefs: int
    value: float
    action: str
    action_values: dict[str, float]
    tree: Tree
    at_once: Decision
    pays_from: int | None
    policies: dict[str, PolicyResult]


@dataclass(frozen=True)
class Plan:
    value: float  # the expected payoffs less costs
    action: str | None  # the first action to take; among equals, the cheapest
    action_values: dict[str, float]  # for each first action, with the best play after it
    tree: Tree | None = field(default=None, repr=False)  # the policy's first few steps
    at_once: Decision | None = field(default=None, repr=False)


@dataclass(frozen=True)
class BeliefGraph:
    """Every belief that can be reached. Belief 0 is the one to start from."""

    scenario: Scenario
    weights: Floats  # [belief, candidate]
    chance: Floats  # [belief, action, outcome]; what is missing from 1 is the chance of an ending
    next_belief: Indices  # [belief, action, outcome]
    reward: Floats  # [belief, action], as expected

    def action_values(self, later: Floats) -> Floats:
        """Each action's value now, given each belief's value from the next step on."""
        future = np.einsum("bao,bao->ba", self.chance, later[self.next_belief])
        return np.asarray(self.reward + self.scenario.discount * future)


class Stage(NamedTuple):
    """The solution for one number of steps left."""

    first_values: Floats  # [action], in belief 0
    best_action: Indices  # [belief]
    value: Floats  # [belief]; kept only for the steps that a tree shows, to save memory


def plan(
    belief: Belief, steps: int, goal_value: float | None = None, *, scenario: Scenario = DOOR
) -> Plan:
    """Find the policy with the highest expected value over `steps` steps.

    >>> plan({"button": 0.5, "proximity": 0.5}, 5, goal_value=10).action
    'press_far'
    """
    steps = validate.whole("steps", steps, 0, MAX_HORIZON)
    graph = belief_graph(belief, steps, goal_value, scenario)
    if not steps:
        return Plan(0.0, None, {})
    values, tree, at_once = _solution(graph, _solve(graph, steps))
    return Plan(max(values.values()), tree["action"], values, tree, at_once)


def belief_graph(
    belief: Belief, steps: int, goal_value: float | None, scenario: Scenario
) -> BeliefGraph:
    start, scenario = as_array(belief, scenario, logs=True), scenario.with_goal_value(goal_value)
    payoffs, costs = scenario.expected_payoffs, np.array(list(scenario.costs.values()))
    logs, next_belief = _reachable(start, steps, scenario)
    weights = weights_from_logs(logs)
    chance = np.tensordot(weights, scenario.nonterminal_likelihood, axes=1)
    return BeliefGraph(scenario, weights, chance, next_belief, weights @ payoffs - costs)


def _reachable(start: Floats, steps: int, scenario: Scenario) -> tuple[Floats, Indices]:
    """Return the log weights of each belief in which a step is taken, and where readings lead."""
    candidates, actions, outcomes = scenario.likelihood.shape
    layers, next_belief = [start[None] - start.max()], []
    index = dict.fromkeys(_keys(layers[0]), 0)
    message = msgid("A plan of {steps} steps is too large here; lower steps to {depth}")
    for depth in range(1, steps):
        known = len(index)
        # A branch takes about one Python step for every ten candidates.
        if known * actions * outcomes * candidates / 10 > MAX_PYTHON_STEPS:
            raise ValueError(tr(message, steps=steps, depth=depth))
        log_likelihood = safe_log(scenario.nonterminal_likelihood).transpose(1, 2, 0)
        by_action = layers[-1][:, None, None] + log_likelihood  # Bayes' rule
        for action, matrix in scenario.transition_matrices.items():  # propagate_belief
            by_action[:, action] = safe_log(np.exp(by_action[:, action]) @ matrix)
        logs = by_action.reshape(-1, candidates)
        logs[np.isneginf(logs).all(axis=1)] = start  # an impossible reading may lead anywhere
        logs -= logs.max(axis=1, keepdims=True)
        found = np.array([index.setdefault(key, len(index)) for key in _keys(logs)], np.intp)
        if len(index) * actions * outcomes > MAX_PYTHON_STEPS:
            raise ValueError(tr(message, steps=steps, depth=depth))
        distinct, first = np.unique(found, return_index=True)
        layers.append(logs[first[distinct >= known]])
        next_belief.append(found)
    next_belief.append(np.zeros(len(layers[-1]) * actions * outcomes, np.intp))  # no step follows
    return np.concatenate(layers), np.concatenate(next_belief).reshape(-1, actions, outcomes)


def _keys(logs: Floats) -> list[bytes]:
    """A key for each row. It is rounded, because the order of a sum changes its last digits."""
    rows = np.ascontiguousarray(logs.round(10) + 0.0)
    return list(rows.view(f"V{rows.itemsize * logs.shape[1]}").ravel().tolist())


def _solve(graph: BeliefGraph, steps: int) -> list[Stage]:
    """Backward induction. Returns the stages for 1, 2, ... steps left."""
    value, stages = np.zeros(len(graph.weights)), []
    for later_steps in range(steps):
        values = graph.action_values(value)
        value, best = values.max(axis=1), highest_then_cheapest(values, graph.scenario)
        shown = value if later_steps >= steps - TREE_STEPS else np.empty(0)
        stages.append(Stage(values[0].copy(), best.astype(np.uint32), shown))
    return stages


def _solution(graph: BeliefGraph, stages: list[Stage]) -> tuple[dict[str, float], Tree, Decision]:
    """Return the value of each first action, the best policy, and the best with no test."""
    values = dict(zip(graph.scenario.actions, stages[-1].first_values.tolist(), strict=True))
    at_once = _decide_at_once(graph, len(stages), max(values.values()))
    return values, _decision_tree(graph, stages), at_once


def _decision_tree(graph: BeliefGraph, stages: list[Stage]) -> Tree:
    """The best policy's first few steps."""
    scenario = graph.scenario

    def grow(belief: int, steps_left: int, depth: int) -> Tree:
        stage = stages[steps_left - 1]
        action, value = stage.best_action[belief], rounded(stage.value[belief])
        tree: Tree = {"action": scenario.actions[action], "value": value, "branches": {}}
        for i in np.flatnonzero(graph.chance[belief, action]) if depth > 1 else ():
            rest = grow(graph.next_belief[belief, action, i], steps_left - 1, depth - 1)
            chance = rounded(graph.chance[belief, action, i])
            tree["branches"][scenario.outcomes[i]] = {"chance": chance, **rest}
        if scenario.ends:
            real = graph.weights[belief] @ scenario.likelihood[:, action] * scenario.is_ending
            tree["endings"] = {
                name: {"chance": rounded(chance), "value": scenario.all_payoffs.get(name, 0.0)}
                for name, chance in zip(scenario.outcomes, real, strict=True)
                if chance
            }
        return tree

    def lines(tree: Tree) -> int:
        return 1 + len(tree.get("endings", ())) + sum(map(lines, tree["branches"].values()))

    steps = len(stages)
    if not (scenario.ends or scenario.transitions):
        return grow(0, steps, min(3 if len(scenario.outcomes) < 4 else 2, steps))
    tree = grow(0, steps, min(2, steps))
    for depth in range(3, min(steps, TREE_STEPS) + 1):  # go deeper, so that the decisions show
        if lines(tree) > TREE_LINES or lines(deeper := grow(0, steps, depth)) > TREE_LINES:
            break
        tree = deeper
    return tree


def _decide_at_once(graph: BeliefGraph, steps: int, plan_value: float) -> Decision:
    """Choose one action now, and keep to it until the run ends or the steps run out."""
    scenario = graph.scenario
    survival = scenario.discount * scenario.nonterminal_likelihood.sum(axis=2)
    rewards = scenario.expected_payoffs - list(scenario.costs.values())
    totals = np.zeros_like(rewards)  # [candidate, action]
    for _ in range(steps):
        for action, matrix in scenario.transition_matrices.items():
            totals[:, action] = matrix @ totals[:, action]
        totals = rewards + survival * totals
    values = graph.weights[0] @ totals
    if not scenario.is_test.all():  # then a test that pays nothing only puts the decision off
        values[scenario.is_test & ~scenario.expected_payoffs.any(axis=0)] = -np.inf
    best = highest_then_cheapest(values, scenario)
    gain = rounded(plan_value - values[best])
    return {"action": scenario.actions[best], "value": rounded(values[best]), "plan_gain": gain}


def run_policies(setup: Setup, steps: int, goal_value: float | None, runs: int) -> PlanRecord:
    """Value four policies exactly, and then run each of them in the real worlds."""
    scenario, steps = setup.scenario, validate.whole("steps", steps, 1, MAX_HORIZON)
    runs = validate.whole("runs", runs, 2, MAX_PYTHON_STEPS // steps)
    graph = belief_graph(scenario.prior, steps, goal_value, scenario)
    stages, rng = _solve(graph, steps), random.Random(setup.seed)

    # If a goal_value of 0 leaves nothing that pays, the cautious rule still goes for the goal.
    aims = graph.scenario if graph.scenario.expected_payoffs.any() else scenario
    cautious = best_paying(graph.weights @ aims.expected_payoffs, aims)
    gains = information(graph.weights, scenario)
    in_doubt = (graph.weights.max(axis=1) < SURE) & gains[:, scenario.is_test].any(axis=1)
    curious = np.where(in_doubt, best_test(gains, scenario), cautious)
    policies: dict[str, Policy] = {
        "cautious": [cautious] * steps,
        "information_first": [curious] * steps,
        "random": [None] * steps,
    }
    predicted = {name: list(_evaluate(graph, policy)) for name, policy in policies.items()}
    policies["plan"] = [stage.best_action for stage in stages]
    predicted["plan"] = [rounded(stage.first_values.max()) for stage in stages]
    horizons = {math.ceil(steps * (n + 1) / SIMULATED_HORIZONS) for n in range(SIMULATED_HORIZONS)}
    results: dict[str, PolicyResult] = {}
    for name, policy in policies.items():
        moments = enumerate(_compute_moments(graph, policy), 1)
        real = [
            _simulate(setup, graph, policy[:n], runs, m, rng) for n, m in moments if n in horizons
        ]
        results[name] = {"predicted": predicted[name], "real": real}
    values, tree, at_once = _solution(graph, stages)
    plan_is_ahead = np.greater(predicted["plan"], predicted["cautious"])
    goal_value = graph.scenario.all_payoffs[scenario.goal] if scenario.goal else None
    head = new_record(
        "door_plan", "compare_policies", steps=steps, goal_value=goal_value, runs=runs
    )
    return {
        **setup.study_record(head, {"steps": steps, "goal_value": goal_value, "runs": runs}),
        "beliefs": len(graph.weights),
        "value": tree["value"],
        "action": tree["action"],
        "action_values": {action: rounded(value) for action, value in values.items()},
        "tree": tree,
        "at_once": at_once,
        "pays_from": int(plan_is_ahead.argmax()) + 1 if plan_is_ahead.any() else None,
        "policies": results,
    }


def _evaluate(graph: BeliefGraph, policy: Policy) -> Iterator[float]:
    """Yield the expected total at each horizon."""
    value = np.zeros(len(graph.weights))
    for actions in policy:
        values = graph.action_values(value)
        value = values.mean(axis=1) if actions is None else values[np.arange(len(values)), actions]
        yield rounded(value[0])


def _compute_moments(graph: BeliefGraph, policy: Policy) -> Iterator[Floats]:
    """Yield the exact E[total ** k], as [k from 0 to 3, first real state], at each horizon.

    A total is the reward plus the discounted later total, so the binomial theorem gives its powers.
    """
    scenario, powers = graph.scenario, np.arange(4)[:, None, None]
    # For each number of steps left, the beliefs that the policy reaches from some horizon's start.
    # Random actions do not depend on the belief, so there belief 0 stands for all.
    reached = [np.zeros(1, np.intp)]
    for actions in policy[:0:-1]:
        last = reached[-1]
        found = last if actions is None else graph.next_belief[last, actions[last]]
        reached.append(np.union1d(found, [0]))
    moments, width = (powers == 0) * np.ones(graph.weights.shape), len(scenario.outcomes)
    for actions, beliefs in zip(policy, reversed(reached), strict=True):
        later, moments = moments, np.zeros(moments.shape)
        chosen = range(len(scenario.actions)) if actions is None else set(actions[beliefs].tolist())
        share = 1 / len(chosen) if actions is None else 1
        for action in chosen:
            rows = beliefs if actions is None else beliefs[actions[beliefs] == action]
            successors = graph.next_belief[rows, action] * (actions is not None)
            rewards = scenario.outcome_payoffs - scenario.costs[scenario.actions[action]]
            masses = share * scenario.likelihood[:, action] * rewards**powers
            now = scenario.apply_sensor(masses)  # [k, state, observation]
            # As [k, belief, reading, next state]:
            after = later[:, successors] * scenario.discount ** powers[:, None]
            if action in scenario.transition_matrices:
                after = after @ scenario.transition_matrices[action].T
            moments[:, rows] += now[:, None, :, width:].sum(axis=-1)  # the run ends
            for j, k in combinations_with_replacement(range(4), 2):
                term = np.einsum("sr,brs->bs", now[k - j, :, :width], after[j])
                moments[k, rows] += math.comb(k, j) * term
        yield moments[:, 0]


def _predict_range(moments: Floats) -> list[float]:
    """The middle 95% of the mean of independent totals, from their moments as [k, run].

    A rare large loss skews the mean, so that side is widened by the Cornish-Fisher term.
    """
    _, mean, square, cube = moments
    is_random = square - mean**2 > 1e-10 * square  # a smaller variance is rounding error
    variance = (square - mean**2) @ is_random
    skew = (cube - 3 * mean * square + 2 * mean**3) @ is_random * (Z**2 - 1) / 6 / (variance or 1)
    margins = -Z * math.sqrt(variance) + min(skew, 0), Z * math.sqrt(variance) + max(skew, 0)
    return [rounded((mean.sum() + margin) / len(mean)) for margin in margins]


def _simulate(
    setup: Setup, graph: BeliefGraph, policy: Policy, runs: int, moments: Floats, rng: random.Random
) -> SimulatedRuns:
    """The policy sees only the readings, but its total counts what really happened."""
    scenario, totals, contradicted = graph.scenario, np.zeros(runs), 0
    find_observation, count = cache(scenario.observation_index), len(scenario.actions)
    for run, world in enumerate(setup.sample_worlds(runs)):
        belief, total = 0, 0.0
        for step, actions in enumerate(reversed(policy)):
            action = rng.randrange(count) if actions is None else actions.item(belief)
            name = scenario.actions[action]
            seen = find_observation(cast(Any, world.step(name)))
            reward = scenario.all_payoffs.get(world.happened[-1], 0) - scenario.costs[name]
            total += scenario.discount**step * reward
            if seen >= len(scenario.outcomes):  # the run has ended
                break
            if not graph.chance.item(belief, action, seen):
                contradicted += 1
                break
            belief = graph.next_belief.item(belief, action, seen)
        totals[run] = total
    return {
        "steps": len(policy),
        **estimate_mean(totals),
        "contradicted": contradicted,
        "predicted_range": _predict_range(moments[:, setup.allocate_truths(runs)]),
    }
