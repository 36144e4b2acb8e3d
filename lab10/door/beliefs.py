"""Weights that never round to 0, and the door's formulas for many beliefs at once.

The script works on one belief, as a dict. The planner and the noise study need thousands at once,
so the functions at the end of this file take arrays whose last axis is the candidates.
"""

import math
import sys
from collections.abc import Mapping
from typing import Any

import numpy as np

from lab10 import validate
from lab10.door.scenario import (
    DOOR,
    LARGEST_WEIGHT,
    Scenario,
    entropies,
    normalised,
    require_scenario,
)
from lab10.stats import Floats

SURE = 0.95  # a controller is sure of a candidate that has this weight

Belief = Mapping[str, float]  # each candidate's weight


class Weight(float):
    """A float that also keeps its logarithm. Arithmetic between two Weights uses the logarithms.

    Long evidence can make a weight too small for a float, but its logarithm still fits. Such a
    weight reads as the smallest float, so 0 always means "ruled out".

    >>> tiny = Weight(1e-200) * Weight(1e-200)
    >>> tiny > 0, round(tiny / Weight(1e-200) / Weight(1e-200), 9)
    (True, 1.0)
    """

    log: float

    def __new__(cls, value: float, log: float | None = None) -> "Weight":
        log = (math.log(value) if value else -math.inf) if log is None else log
        weight = super().__new__(cls, 0 if log == -math.inf else max(value, sys.float_info.min))
        weight.log = log
        return weight

    @classmethod
    def from_log(cls, log: float) -> "Weight":
        # Fourteen digits, so that 0.75 comes back from its logarithm as 0.75.
        return cls(float(f"{math.exp(min(log, 709)):.14g}"), log)

    def __mul__(self, other: float) -> float:
        if isinstance(other, Weight):
            return Weight.from_log(self.log + other.log)
        return super().__mul__(other)

    def __truediv__(self, other: float) -> float:
        if isinstance(other, Weight) and other:
            return Weight.from_log(self.log - other.log)
        return super().__truediv__(other)

    def __add__(self, other: float) -> float:
        if isinstance(other, Weight):
            return Weight.from_log(float(np.logaddexp(self.log, other.log)))
        return super().__add__(other)

    def __radd__(self, other: float) -> float:
        return self if type(other) is int and not other else super().__radd__(other)  # for sum()


def as_belief(weights: Belief) -> dict[str, Weight]:
    """Check the weights, and scale them to add up to 1."""
    validate.require(isinstance(weights, Mapping), "A belief", "a dict of weights", weights)
    exact = {name: weight for name, weight in weights.items() if isinstance(weight, Weight)}
    if len(exact) == len(weights) and math.isclose(math.fsum(exact.values()), 1, rel_tol=1e-12):
        return exact
    values = {
        name: exact.get(name)
        or Weight(validate.number("The weight of {name}", w, 0, LARGEST_WEIGHT, name=name))
        for name, w in weights.items()
    }
    scaled, log_total = normalised(values), math.log(math.fsum(values.values()))
    return {name: Weight(scaled[name], weight.log - log_total) for name, weight in values.items()}


def as_floats(belief: Belief) -> dict[str, float]:
    return {name: float(weight) for name, weight in belief.items()}


def leaders_of(belief: Belief) -> list[str]:
    top = max(belief.values())
    return [name for name, weight in belief.items() if weight > top - 1e-9]


def as_array(belief: Belief, scenario: Scenario, logs: bool = False) -> Floats:
    """A weight, or its logarithm, for each of the scenario's candidates."""
    require_scenario(scenario)
    array = np.full(len(scenario.candidates), -np.inf if logs else 0.0)
    for name, weight in as_belief(belief).items():
        array[scenario.index("candidate", name)] = weight.log if logs else weight
    return array


def safe_log(chances: Floats) -> Floats:
    with np.errstate(divide="ignore"):
        return np.log(chances)


def weights_from_logs(logs: Floats) -> Floats:
    weights = np.exp(logs - logs.max(axis=-1, keepdims=True))
    return np.asarray(weights / weights.sum(axis=-1, keepdims=True))


def information(weights: Floats, scenario: Scenario) -> Floats:
    """The expected information of each action, by a formula that needs no updates.

    It equals the entropy of the feedback, less the entropy that is left when the truth is known.
    If an action can change the state, that truth is the state after it.
    """
    chances = np.tensordot(weights, scenario.observation_likelihood, axes=1)
    gain = entropies(chances) - weights @ scenario.observation_entropy
    for action, matrix in scenario.transition_matrices.items():
        joint = (weights[..., None, :] * scenario.observation_likelihood[:, action].T) @ matrix
        remaining = entropies(joint).sum(axis=-1) - entropies(weights @ matrix)
        gain[..., action] = entropies(chances[..., action, :]) - remaining
    return np.asarray(np.maximum(gain, 0).round(12) + 0.0)


def highest_then_cheapest(scores: Floats, scenario: Scenario) -> Any:
    """The index of the action with the highest score. Among equal scores, the cheapest wins."""
    tied = np.isclose(scores, scores.max(axis=-1, keepdims=True), rtol=1e-9, atol=1e-15)
    costs = np.where(tied, list(scenario.costs.values()), np.inf)
    return np.isclose(costs, costs.min(axis=-1, keepdims=True), rtol=1e-9, atol=0).argmax(axis=-1)


def best_paying(payoffs: Floats, scenario: Scenario) -> Any:
    """The index of the action with the highest expected payoff, and the cheapest among equals."""
    # Scale the payoffs, so that ties are the same in any unit.
    unit = max(map(abs, scenario.all_payoffs.values())) or 1
    return highest_then_cheapest(payoffs / unit, scenario)


def best_test(gains: Floats, scenario: Scenario) -> Any:
    """The index of the most informative action among those that cannot end the run."""
    return highest_then_cheapest(np.where(scenario.is_test, gains, -1), scenario)


def information_by_action(belief: Belief, *, scenario: Scenario = DOOR) -> dict[str, float]:
    """The expected information of every action, in bits."""
    gains = information(as_array(belief, scenario), scenario)
    return dict(zip(scenario.actions, gains.tolist(), strict=True))


def most_informative_test(belief: Belief, scenario: Scenario) -> str:
    weights = as_array(belief, scenario)
    gains = information(weights, scenario)
    if not gains[scenario.is_test].any():  # a rival's weight may be too small to show in the sums
        leaders = weights >= max(np.sort(weights)[-2:][0], sys.float_info.min)
        gains = information(leaders / leaders.sum(), scenario)
    return str(scenario.actions[best_test(gains, scenario)])
