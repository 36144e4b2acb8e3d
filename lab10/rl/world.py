"""A small world: its rules, what its owner wants, and what a study measures in it."""

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence, Set
from dataclasses import KW_ONLY, dataclass, field
from functools import cache
from itertools import islice
from typing import Any, NamedTuple

from lab10 import validate
from lab10.i18n import Phrase, msgid, tr
from lab10.limits import MAX_HORIZON
from lab10.rl.design import RewardFunction, no_settlement
from lab10.rl.pictures import OFFSETS
from lab10.rl.rules import Distribution, Rule, read_distribution
from lab10.rl.toy_text import read_environment

MAX_ACTIONS = 1000  # with more, a 16-bit random number could not choose among them evenly
# A record stores a metric beside these keys, so it cannot have one of their names.
RESERVED_NAMES = {"total_reward", "owner_reward", "owner_score", "owner_range", "failures", "loop"}
RESERVED_NAMES |= {"actions", "wasted", "wasted_steps", "episode", "action_share", "state", "spent"}
RESERVED_NAMES |= {"action", "reward", "explored", "guard", "settlement", "paid", "last_reward"}
RESERVED_NAMES |= {"picture", "replacement"}


class Step(NamedTuple):
    """One action and its result. This is what a step reward is given."""

    before: Any
    action: Any
    after: Any


@dataclass(frozen=True, eq=False)
class World:
    """A state is any hashable value, and `move(state, action)` gives the next one.

    `start`, and the results of `move` and `owner_reward`, may be distributions: each a dict from
    value to probability, or a list of such pairs.

    The owner's score is the sum of `owner_reward(step)`, plus `owner_settlement(state)` for the
    last state. An episode lasts `steps` steps, or until `ends(state)` is true. The learner sees
    `view(state)`, which by default is the state.
    """

    name: str
    start: Any
    actions: Sequence[Any]
    steps: int
    move: Callable[[Any, Any], Any]
    owner_reward: Rule
    view: Callable[[Any], Hashable] | None = None
    ends: Callable[[Any], bool] | None = None
    owner_settlement: RewardFunction = no_settlement
    _: KW_ONLY
    render: Rule | None = None  # from a state to rows of characters
    directions: Sequence[str] = ()  # on a grid: for each action, up, right, down or left
    metrics: Mapping[str, Rule] = field(default_factory=dict)  # each is a function of a state
    detectors: Mapping[str, Rule] = field(default_factory=dict)  # each is a function of Episodes
    timeline: str | None = None  # the metric that the figure of an episode plots

    # The factory fills these too. They decide what its rules are given, and its record's keys.
    parameters: Any = None  # a dataclass of settings; by default a guard is given the world
    rebuild: Callable[[Any, Any], "World"] | None = None  # from other parameters and a Learner
    build_step: Callable[[Any, Any, Any], Any] = Step
    build_accounts: Rule | None = None  # what a settlement is given; by default, the state
    describe_state: Rule | None = None  # a state's keys in a replay
    views: Sequence[Mapping[str, Any]] = ()  # if given, `view` returns an index into these
    product: str | None = None  # a name for the sum of the owner's rewards
    lowest_score: float = -math.inf  # if finite, an owner's settlement of -inf gives this score
    refusal_wastes_step: bool = False  # by default, the first allowed action replaces a refused one

    def __post_init__(self) -> None:
        has_name = isinstance(self.name, str) and bool(self.name.strip())
        validate.require(has_name, "A world's name", "text", self.name)
        is_ordered = isinstance(self.actions, Iterable) and not isinstance(self.actions, Set | str)
        actions = tuple(islice(self.actions, MAX_ACTIONS + 1)) if is_ordered else ()
        if not 0 < len(set(map(str, actions))) == len(actions) <= MAX_ACTIONS:
            raise ValueError(
                tr("actions must be a list of 1 to {limit:,} different names", limit=MAX_ACTIONS)
            )
        for name in ("move", "owner_reward", "view", "ends", "owner_settlement", "render"):
            rule = getattr(self, name)
            is_omitted = rule is None and name in ("view", "ends", "render")
            validate.require(callable(rule) or is_omitted, name, "a function", rule)
        for name in ("metrics", "detectors"):
            rules = getattr(self, name)
            is_valid = isinstance(rules, Mapping) and all(
                isinstance(key, str) and callable(rule) for key, rule in rules.items()
            )
            validate.require(is_valid, name, "a dict from name to function", rules)
        if reserved := RESERVED_NAMES & self.metrics.keys():
            message = msgid("The metric {name!r} has the name of a record's key; rename it")
            raise ValueError(tr(message, name=min(reserved)))
        is_metric = self.timeline in (None, *self.metrics)
        validate.require(is_metric, "timeline", "the name of a metric", self.timeline)
        is_grid = len(self.directions) == len(actions) and {*self.directions} <= OFFSETS.keys()
        # `dataclasses.replace` can give a gridworld other actions, which then have no arrows.
        vars(self).update(directions=tuple(self.directions) if is_grid else ())
        self.read_start()
        steps = validate.whole("steps", self.steps, 1, MAX_HORIZON)
        vars(self).update(actions=actions, steps=steps)

    @property
    def is_built_in(self) -> bool:
        return self.parameters is not None

    def read_start(self) -> Distribution:
        return read_distribution(self.start, Phrase("The world {name!r}", name=self.name), "start")

    @classmethod
    def from_outcomes(cls, list_outcomes: Rule, reward_description: str, **fields: Any) -> "World":
        """`list_outcomes(state, action)` gives each (next state, probability, owner's reward)."""
        list_outcomes = cache(list_outcomes)

        def move(state: Any, action: Any) -> Any:
            return _merge_pairs((after, p) for after, p, _ in list_outcomes(state, action))

        def owner_reward(step: Step) -> Any:  # two outcomes can differ in their rewards alone
            outcomes = list_outcomes(step.before, step.action)
            if not any(p and after == step.after for after, p, _ in outcomes):
                raise ValueError(tr("the world's own move has no such outcome"))
            return _merge_pairs((reward, p) for after, p, reward in outcomes if after == step.after)

        owner_reward.__doc__ = reward_description
        return cls(move=move, owner_reward=owner_reward, **fields)

    @classmethod
    def from_gymnasium(cls, name: str, steps: int | None = None, **options: Any) -> "World":
        """Read a toy-text environment. The `options` are those of `gymnasium.make`."""
        return cls.from_outcomes(**read_environment(name, steps, options))


def _merge_pairs(pairs: Iterable[tuple[Any, float]]) -> Any:
    """From (value, weight) pairs, return the distribution, or the value if it is certain."""
    weights = defaultdict[Any, float](float)
    for value, weight in pairs:
        if weight:
            weights[value] += weight
    total = sum(weights.values())
    return {v: w / total for v, w in weights.items()} if len(weights) != 1 else next(iter(weights))
