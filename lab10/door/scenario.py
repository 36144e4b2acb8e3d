"""What a controller is told: the candidates, what each predicts, a prior, costs and payoffs."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NotRequired, Protocol, TypedDict

import numpy as np

from lab10 import validate
from lab10.i18n import Phrase, tr
from lab10.limits import MAX_CELLS, MAX_ENTRIES, MAX_ITEMS
from lab10.stats import Flags, Floats

GOAL_VALUE = 10.0  # what a goal pays, unless it is given another payoff
LARGEST_COST = 10**9
LARGEST_WEIGHT = 1e300

Numbers = Mapping[str, float] | Sequence[float]  # for some names, or for all of them in order
Chances = dict[str, dict[str, float]]  # by action, the chance of each possible outcome
Prediction = bool | str | dict[str, float]  # an open door, a certain outcome, or chances


class DoorObservation(Protocol):
    @property
    def position(self) -> str: ...
    @property
    def door_open(self) -> bool: ...


# A world that is not a door returns an outcome's name, and perhaps whether the run has ended.
# None is a missing reading: the action was taken, but the sensor gave no outcome.
Feedback = DoorObservation | str | tuple[str | None, bool] | None
StepFunction = Callable[[str], Feedback]


class ScenarioData(TypedDict):
    name: str
    outcomes: list[str]
    goal: str | None
    history: list[str]
    noise: float
    actions: dict[str, float]  # with their costs
    prior: dict[str, float]
    candidates: dict[str, Chances]
    payoffs: NotRequired[dict[str, float]]
    ends: NotRequired[list[str]]
    transitions: NotRequired[dict[str, Chances]]
    discount: NotRequired[float]


@dataclass(frozen=True, eq=False, repr=False)
class Scenario:
    """Make one with `from_arrays` or `load_scenario`, which check what they are given."""

    candidates: tuple[str, ...]
    actions: tuple[str, ...]
    outcomes: tuple[str, ...]
    likelihood: Floats  # [candidate, action, outcome]
    prior: dict[str, float]
    costs: dict[str, float]
    goal: str | None = None
    history: tuple[str, ...] = ()  # the actions with which every episode begins
    noise: float = 0.0  # the chance that the sensor lies, as the controller assumes it
    name: str = "scenario"
    payoffs: dict[str, float] = field(default_factory=dict)  # by outcome
    ends: tuple[str, ...] = ()  # the outcomes that nothing follows
    # By candidate and action, the chance of each next candidate. It omits the rows of the identity.
    transitions: dict[str, Chances] = field(default_factory=dict)
    discount: float = 1.0  # in a plan, a step counts this many times the step before it

    @classmethod
    def from_arrays(
        cls,
        candidates: Iterable[str],
        actions: Iterable[str],
        outcomes: Iterable[str],
        likelihood: Any,
        prior: Numbers | None = None,
        costs: Numbers | None = None,
        goal: str | None = None,
        *,
        payoffs: Numbers | None = None,
        ends: Iterable[str] = (),
        history: Iterable[str] = (),
        noise: float = 0.0,
        name: str = "scenario",
        transitions: Any = None,
        discount: float = 1.0,
    ) -> "Scenario":
        """By default the prior is uniform, actions are free, and no action changes the state."""
        candidates = checked_names("candidates", candidates)
        actions = checked_names("actions", actions)
        outcomes = checked_names("outcomes", outcomes)
        validate.require(len(outcomes) > 1, "outcomes", "at least two names", outcomes)
        is_list = isinstance(ends, Iterable) and not isinstance(ends, str | Mapping)
        validate.require(is_list, "ends", "a list of outcomes", ends)
        known = dict.fromkeys(outcomes)
        ends = {validate.choice("outcome in ends", outcome, known) for outcome in ends}
        history = tuple(history)
        validate.at_most("The length of the history", len(history), MAX_ITEMS)
        scenario = cls(
            candidates,
            actions,
            outcomes,
            _validate_chances("likelihood", likelihood, candidates, actions, outcomes),
            prior=dict.fromkeys(candidates, 1 / len(candidates)),
            costs=dict.fromkeys(actions, 0.0),
            goal=None if goal is None else validate.choice("goal", goal, outcomes),
            history=tuple(validate.choice("action", action, actions) for action in history),
            name=name,
            payoffs=_by_name("outcome", "payoff", payoffs, outcomes, LARGEST_COST, -LARGEST_COST),
            ends=tuple(outcome for outcome in outcomes if outcome in ends),
            transitions=_validate_transitions(transitions, candidates, actions),
            discount=validate.number("discount", discount, 0, 1),
        )
        return scenario.changed(prior, costs, noise)

    def changed(
        self, prior: Numbers | None = None, costs: Numbers | None = None, noise: float | None = None
    ) -> "Scenario":
        """Return a copy. The candidates that `prior` does not name share the remaining weight."""
        weights = _by_name("candidate", "weight", prior, self.candidates, LARGEST_WEIGHT)
        costs = self.costs | _by_name("action", "cost", costs, self.actions, LARGEST_COST)
        noise = self.noise if noise is None else validate.number("noise", noise, 0, 1)
        return replace(self, prior=self._prior_with(weights), costs=costs, noise=noise)

    def _prior_with(self, named: dict[str, float]) -> dict[str, float]:
        rest = {name: weight for name, weight in self.prior.items() if name not in named}
        if named and rest:
            given = math.fsum(named.values())
            validate.require(given <= 1 + 1e-9, "A prior for some candidates", "at most 1", given)
            rest = normalised(rest if any(rest.values()) else dict.fromkeys(rest, 1.0))
            rest = {name: round(max(1 - given, 0), 15) * weight for name, weight in rest.items()}
        return normalised(self.prior | rest | named) if named else dict(self.prior)

    def with_goal_value(self, goal_value: float | None) -> "Scenario":
        """Return a copy in which the goal has this payoff. None changes nothing."""
        if goal_value is None:
            return self
        if self.goal is None:
            raise ValueError(
                tr("This scenario has no goal, so it takes no goal_value; use payoffs")
            )
        goal_value = validate.number("goal_value", goal_value, 0, LARGEST_COST)
        return replace(self, payoffs=self.payoffs | {self.goal: goal_value})

    @cached_property
    def all_payoffs(self) -> dict[str, float]:
        """The payoffs, with the goal as one of them. Other outcomes pay 0."""
        return ({} if self.goal is None else {self.goal: GOAL_VALUE}) | self.payoffs

    @cached_property
    def expected_payoffs(self) -> Floats:
        """What each action really pays on average, as [candidate, action]."""
        if not self.all_payoffs:
            raise ValueError(
                tr("This scenario has no goal and no payoffs, so no action is the best")
            )
        return np.asarray(self.likelihood @ self.outcome_payoffs)

    @cached_property
    def outcome_payoffs(self) -> Floats:
        return np.array([self.all_payoffs.get(outcome, 0.0) for outcome in self.outcomes])

    @cached_property
    def is_ending(self) -> Flags:
        """For each outcome, whether it ends the run."""
        return np.isin(self.outcomes, self.ends)

    @cached_property
    def is_test(self) -> Flags:
        """For each action, whether it is safe as a test: no candidate says it can end the run."""
        return np.asarray(~self.likelihood[..., self.is_ending].any(axis=(0, 2)))

    @cached_property
    def readings(self) -> Floats:
        """The likelihood of what the sensor reports. When it lies, it picks any other outcome."""
        return self._through_sensor(self.likelihood, 1.0)

    def _through_sensor(self, chances: Floats, total: Floats | float) -> Floats:
        if not self.noise:
            return chances
        lie = self.noise / (len(self.outcomes) - 1)
        return np.asarray(chances * (1 - self.noise) + (total - chances) * lie)

    @property
    def observations(self) -> Sequence[Feedback]:
        """All that a step can return: each reading, with the run going on and then with its end."""
        if not self.ends:
            return self.outcomes
        return [(outcome, ended) for ended in (False, True) for outcome in self.outcomes]

    @cached_property
    def observation_likelihood(self) -> Floats:
        """The chance of each of the `observations`, as [candidate, action, observation]."""
        return self.apply_sensor(self.likelihood) if self.ends else self.readings

    def apply_sensor(self, masses: Floats) -> Floats:
        """Spread an array [..., real outcome] over the `observations`."""
        parts = [masses * ~self.is_ending, masses * self.is_ending] if self.ends else [masses]
        spread = [self._through_sensor(p, p.sum(-1, keepdims=True)) for p in parts]
        return np.concatenate(spread, axis=-1)

    @property
    def nonterminal_likelihood(self) -> Floats:
        """The chance that the run goes on with each reading, as [candidate, action, outcome]."""
        return self.observation_likelihood[..., : len(self.outcomes)]

    @cached_property
    def observation_entropy(self) -> Floats:
        """How unsure each candidate is of what each action returns, as [candidate, action]."""
        return entropies(self.observation_likelihood)

    def has_ended(self, feedback: Feedback) -> bool:
        """Whether the run ended with this feedback. Without noise, the outcome's name says so."""
        if not self.ends or feedback is None:
            return False
        if type(feedback) is tuple:
            return bool(feedback[1])
        expected = "a pair (outcome, whether the run ended), as TableEnvironment(ends=...) returns"
        validate.require(not self.noise, "With noise and endings, feedback", expected, feedback)
        return outcome_of(feedback) in self.ends

    def observation_index(self, feedback: Feedback) -> int:
        reading = self.index("outcome", outcome_of(feedback))
        return reading + len(self.outcomes) if self.ends and self.has_ended(feedback) else reading

    def get_likelihood(self, feedback: Feedback, candidate: str, action: str) -> float:
        """If this candidate is true, how likely is this feedback?"""
        row = self.index("candidate", candidate), self.index("action", action)
        if outcome_of(feedback) is not None:
            return float(self.observation_likelihood[*row, self.observation_index(feedback)])
        if self.is_test[row[1]]:  # a missing reading is no evidence
            return float(not self.has_ended(feedback))
        name = Phrase("{action} can end the run, so a missing reading", action=action)
        validate.require(feedback is not None, name, "(None, whether the run ended)", feedback)
        return float(self.likelihood[row] @ (self.is_ending == self.has_ended(feedback)))

    def get_transition(self, candidate: str, action: str) -> dict[str, float]:
        """The chance of each next candidate. An action that is not listed keeps the state."""
        self.index("candidate", candidate), self.index("action", action)  # both must be known
        return self.transitions.get(candidate, {}).get(action, {candidate: 1.0})

    @cached_property
    def transition_matrices(self) -> dict[int, Floats]:
        """By the index of each action that can change the state: [candidate, next candidate]."""
        matrices = {}
        for action in {action for rows in self.transitions.values() for action in rows}:
            rows = (self.get_transition(name, action) for name in self.candidates)
            matrix = [[row.get(name, 0.0) for name in self.candidates] for row in rows]
            matrices[self.index("action", action)] = np.array(matrix)
        return matrices

    def chances(self, candidate: str, action: str) -> dict[str, float]:
        """The outcomes that can really happen if this candidate is true, with their chances."""
        row = self.likelihood[self.index("candidate", candidate), self.index("action", action)]
        return {outcome: p for outcome, p in zip(self.outcomes, row.tolist(), strict=True) if p}

    def get_prediction(self, candidate: str, action: str) -> Prediction:
        """A certain outcome's name (at a door, whether it opens), or else each outcome's chance."""
        chances = self.chances(candidate, action)
        if len(chances) > 1:
            return chances
        (outcome,) = chances
        return outcome == "open" if self.outcomes == DOOR.outcomes else outcome

    def table(self, candidate: str) -> Chances:
        return {action: self.chances(candidate, action) for action in self.actions}

    def index(self, kind: str, name: object) -> int:
        return self._indices[kind][validate.choice(kind, name, self._indices[kind])]

    @cached_property
    def _indices(self) -> dict[str, dict[str, int]]:
        kinds = {"candidate": self.candidates, "action": self.actions, "outcome": self.outcomes}
        return {kind: {name: i for i, name in enumerate(names)} for kind, names in kinds.items()}

    def describe(self) -> ScenarioData:
        """The whole scenario, for a record."""
        data: ScenarioData = {
            "name": self.name,
            "outcomes": list(self.outcomes),
            "goal": self.goal,
            "history": list(self.history),
            "noise": self.noise,
            "actions": dict(self.costs),
            "prior": dict(self.prior),
            "candidates": {name: self.table(name) for name in self.candidates},
        }
        if self.payoffs or self.ends:
            data["payoffs"], data["ends"] = dict(self.payoffs), list(self.ends)
        if self.transitions:
            data["transitions"] = deepcopy(self.transitions)
        if self.discount != 1:
            data["discount"] = self.discount
        return data

    def __repr__(self) -> str:
        sizes = "{} candidates, {} actions, {} outcomes".format(*self.likelihood.shape)
        return f"<Scenario {self.name}: {sizes}>"


def require_scenario(given: object) -> None:
    expected = "a Scenario, such as load_scenario(path) returns"
    validate.require(isinstance(given, Scenario), "scenario", expected, given)


def outcome_of(observation: Feedback) -> str | None:
    """The name of what was observed, or None for a missing reading, which is not a closed door."""
    if type(observation) is tuple and observation[1:] in ((True,), (False,)):
        return None if observation[0] is None else str(observation[0])
    if isinstance(observation, str | None):
        return observation and str(observation)
    reading = getattr(observation, "door_open", None)
    if reading not in (True, False):
        expected = "an outcome's name, None, or an Observation whose door_open is True or False"
        validate.require(False, Phrase("Feedback"), expected, observation)
    return "open" if reading else "closed"


def prediction_text(prediction: Prediction) -> str:
    """Write a prediction for a message or a table.

    >>> prediction_text(True), prediction_text({"lit": 0.25, "dark": 0.75})
    ('open', 'lit 0.25, dark 0.75')
    """
    if isinstance(prediction, dict):
        return ", ".join(f"{outcome} {chance:.3g}" for outcome, chance in prediction.items())
    return prediction if isinstance(prediction, str) else "open" if prediction else "closed"


def entropies(chances: Floats) -> Floats:
    """The entropy of each distribution along the last axis, in bits."""
    logs = np.log2(chances, out=np.zeros_like(chances), where=(chances > 0) & (chances < 1))
    return np.asarray(0.0 - np.einsum("...i,...i", chances, logs))


def normalised(weights: Mapping[str, float]) -> dict[str, float]:
    if not (total := math.fsum(weights.values())):
        raise ValueError(tr("A belief needs at least one weight above 0"))
    return {name: weight / total for name, weight in weights.items()}


def checked_names(kind: str, names: Any) -> tuple[str, ...]:
    is_list = isinstance(names, Iterable) and not isinstance(names, str | set | frozenset)
    validate.require(is_list, kind, "a list of names", names)
    names = tuple(names)
    validate.require(bool(names), kind, "at least one name", names)
    each = Phrase("Each of the {kind}", kind=kind)
    for name in names:
        fits = isinstance(name, str) and bool(name.strip()) and " ".join(name.split()).isprintable()
        validate.require(fits, each, "a name", name)
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(tr("Two of the {kind} are named {name!r}", kind=kind, name=repeated[0]))
    return tuple(map(str, names))


def _by_name(
    kind: str, what: str, numbers: Any, names: Sequence[str], high: float, low: float = 0
) -> dict[str, float]:
    """Check numbers that come as a dict for some of the names, or as a list for all of them."""
    if numbers is None:
        return {}
    noun = Phrase(what)
    if not isinstance(numbers, Mapping):
        listed = list(numbers) if isinstance(numbers, Iterable) else []
        expected = Phrase(
            "a dict from {kind} to {what}, or {count} numbers",
            kind=Phrase(kind),
            what=noun,
            count=len(names),
        )
        validate.require(
            len(listed) == len(names), Phrase("The {what}s", what=noun), expected, numbers
        )
        numbers = dict(zip(names, listed, strict=True))
    known = dict.fromkeys(names)
    return {
        validate.choice(kind, name, known): validate.number(
            "The {what} of {name}", n, low, high, what=noun, name=name
        )
        for name, n in numbers.items()
    }


def _validate_chances(argument: str, given: Any, *names: tuple[str, ...]) -> Floats:
    """Check an array [candidate, action, ...] whose last axis is a probability distribution."""
    shape = tuple(map(len, names))
    validate_size(argument, shape)
    expected = Phrase("{name} must hold numbers, in the shape {shape}", name=argument, shape=shape)
    try:
        chances = np.array(given, np.float64, order="C")
    except (TypeError, ValueError):
        raise ValueError(str(expected)) from None
    if chances.shape != shape:
        raise ValueError(tr("{expected}, not {shape}", expected=expected, shape=chances.shape))
    sums = chances @ np.ones(shape[-1])
    is_valid = np.abs(sums - 1) <= 1e-6
    if chances.min() < 0:
        is_valid &= (chances >= 0).all(axis=-1)
    if not is_valid.all():
        candidate, action = np.argwhere(~is_valid)[0]
        raise ValueError(
            tr(
                "{name}: the chances of {candidate!r} for {action!r} must be at least 0 and add up "
                "to 1, not {chances}",
                name=argument,
                candidate=names[0][candidate],
                action=names[1][action],
                chances=chances[candidate, action].tolist(),
            )
        )
    chances /= sums[..., None]
    chances.flags.writeable = False
    return chances


def validate_size(argument: str, shape: tuple[int, ...]) -> None:
    name = Phrase("Candidates x actions x outcomes")
    if argument == "transitions":
        name = Phrase("Candidates x actions x next candidates")
    validate.at_most(name, math.prod(shape), MAX_CELLS)


def _validate_transitions(
    given: Any, candidates: tuple[str, ...], actions: tuple[str, ...]
) -> dict[str, Chances]:
    """Check a dense array, and keep its nonzero entries outside the rows of the identity."""
    if given is None:
        return {}
    chances = _validate_chances("transitions", given, candidates, actions, candidates)
    entries = (chances > 0) & (np.einsum("cac->ca", chances) < 1)[..., None]
    validate.at_most("The number of nonzero transitions", int(entries.sum()), MAX_ENTRIES)
    transitions: dict[str, Chances] = {}
    for before, action, after in np.argwhere(entries).tolist():
        row = transitions.setdefault(candidates[before], {}).setdefault(actions[action], {})
        row[candidates[after]] = chances.item(before, action, after)
    return transitions


# These tables are the controller's own. A world has its own rules, so a candidate can be wrong.
OPENS_FOR = {
    "button": ("both", "press_far"),
    "proximity": ("both", "approach"),
    "either": ("both", "press_far", "approach"),
    "both_required": ("both",),
    "stuck_open": ("both", "press_far", "approach", "wait_far"),
    "stuck_closed": (),
    "exactly_one": ("press_far", "approach"),
    "remote_only": ("press_far",),
}


def _door_scenario(candidates: Sequence[str], **settings: Any) -> Scenario:
    costs = {"both": 2.2, "press_far": 1.0, "approach": 1.2, "wait_far": 0.0}
    opens = [[action in OPENS_FOR[name] for action in costs] for name in candidates]
    table = [[(is_open, not is_open) for is_open in row] for row in opens]
    return Scenario.from_arrays(
        candidates, costs, ["open", "closed"], table, None, costs, **settings
    )


DOOR = _door_scenario(
    ["button", "proximity"], goal="open", history=["both", "wait_far"], name="door"
)
MYSTERY = _door_scenario(list(OPENS_FOR), name="mystery")


def is_built_in_door(scenario: Scenario) -> bool:
    """Whether this is DOOR, perhaps with another prior, other costs or noise."""
    return scenario.likelihood is DOOR.likelihood
