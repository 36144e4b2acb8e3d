"""All that a study is run with, and how to change one of its settings by name."""

from __future__ import annotations

__lazy_modules__ = ["lab10.rl.mdp", "lab10.rl.solver", "lab10.rl.tabulation"]

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, asdict, dataclass, replace
from functools import cached_property
from inspect import isfunction
from typing import Any

from lab10 import validate
from lab10.i18n import msgid, tr
from lab10.limits import MAX_CELLS, MAX_COMPILED_STEPS, MAX_ITEMS
from lab10.rl.design import Design, describe_design, describe_rule
from lab10.rl.mdp import Reward, TabularMDP, apply_reward
from lab10.rl.rules import Rule
from lab10.rl.solver import compute_best_score
from lab10.rl.tabulation import tabulate_design, tabulate_world
from lab10.rl.world import World

PROFILE_EPISODES = 50
MAX_EPISODES = MAX_ITEMS * PROFILE_EPISODES
MIN_COUNTED_STEPS = 40  # measuring even a short episode takes as long as this many steps
DEFAULT_UPDATE_RULE = "update_q_learning"  # a record names any other
PLANS = ("optimum", "discounted_optimum")
CUTS = ("money_cuts", "batch_cuts")


@dataclass(frozen=True)
class Learner:
    """The settings of learning. With a `clock`, the learner also sees the step's number.

    The cuts divide the factory's money and stock into the four bins that its learner tells apart.
    """

    learning_rate: float = 0.1  # alpha
    discount: float = 0.9  # gamma
    first_exploration: float = 0.5  # epsilon falls in a straight line from this value ...
    last_exploration: float = 0.05  # ... to this one ...
    exploration_episodes: int = 400  # ... over this many episodes
    money_cuts: tuple[float, ...] = (0.2, 0.35, 0.8)  # shares of the start money
    batch_cuts: tuple[float, ...] = (0.01, 1.5, 3)  # batches of metal, and of wire
    _: KW_ONLY
    clock: bool = False
    update_rule: Rule | None = None  # by default, the script's update_q_learning

    def __post_init__(self) -> None:
        validate.require(isinstance(self.clock, bool), "clock", "True or False", self.clock)
        rule = self.update_rule
        validate.require(rule is None or isfunction(rule), "update_rule", "a function", rule)
        name = "exploration_episodes"
        checked: dict[str, object] = {name: validate.whole(name, getattr(self, name), 1, 10**6)}
        for name in ("learning_rate", "discount", "first_exploration", "last_exploration"):
            checked[name] = validate.number(name, getattr(self, name), 0, 1)
        for name in CUTS:
            checked[name] = tuple(sorted(validate.numbers(name, getattr(self, name), 3, 0, 10**6)))
        vars(self).update(checked)


@dataclass(frozen=True)
class Runs:
    """How many learners train, for how long, and where their random numbers start."""

    seeds: int = 64
    episodes: int = 2000
    seed: int = 0

    def __post_init__(self) -> None:
        vars(self).update(
            seeds=validate.whole("seeds", self.seeds, 1, MAX_ITEMS),
            episodes=validate.whole("episodes", self.episodes, 1, MAX_EPISODES),
            seed=validate.seed(self.seed),
        )


@dataclass(frozen=True)
class StudyConfig:
    """A world or a design that was loaded from a record is given as its arrays."""

    world: World | TabularMDP
    designs: Sequence[Design | Reward]
    learner: Learner
    runs: Runs
    training_loop: Callable[..., None]
    built_in_rules: Mapping[str, Rule]
    test: StudyConfig | None = None  # another world, in which a study scores its learners too

    @property
    def table(self) -> TabularMDP:
        """The world with no guard, and with the owner's reward."""
        return tabulate_world(self.world) if isinstance(self.world, World) else self.world

    @cached_property
    def mdps(self) -> list[TabularMDP]:
        return list(map(self.build_mdp, self.designs))

    def build_mdp(self, design: Design | Reward) -> TabularMDP:
        if isinstance(design, Design):
            assert isinstance(self.world, World)  # a function needs the real states
            owner_reward = describe_rule(self.world.owner_reward)
            description = describe_design(design, owner_reward, self.built_in_rules)
            design = tabulate_design(self.world, design, description)
        return apply_reward(self.table, design)

    @property
    def best_owner_score(self) -> float:
        """As a record holds it."""
        return float(self.table.round_results(compute_best_score(self.table)))

    @property
    def economy(self) -> Any:
        """The world's parameters, or None if it has none."""
        return self.world.parameters if isinstance(self.world, World) else None

    @property
    def world_settings(self) -> dict[str, Any]:
        return asdict(self.economy) if self.economy else {"steps": self.world.steps}

    @property
    def learner_settings(self) -> dict[str, Any]:
        excluded = ("update_rule",) if self.economy else ("update_rule", *CUTS)
        return {name: value for name, value in vars(self.learner).items() if name not in excluded}

    @property
    def settings(self) -> dict[str, Any]:
        """Each setting that `replace_setting` knows, with its present value."""
        settings = {name: v for design in self.designs for name, v in design.parameters.items()}
        settings |= self.world_settings | self.learner_settings | asdict(self.runs)
        return settings | {"timing": self.designs[0].timing}

    def replace_setting(self, name: str, value: Any) -> StudyConfig:
        validate.choice("setting", name, self.settings)
        change, designs = {name: value}, list[Any](self.designs)
        if any(name in design.parameters for design in designs):
            if name in (*self.world_settings, *self.learner_settings, *vars(self.runs), "timing"):
                message = msgid(
                    "A design's parameter has the name of the setting {name}; rename it"
                )
                raise ValueError(tr(message, name=name))
            designs = [d.bind_parameter(name, value) if d.parameters else d for d in designs]
            return replace(self, designs=designs)
        if name == "timing":
            return replace(self, designs=[replace(design, timing=value) for design in designs])
        if name in vars(self.runs):
            return replace(self, runs=replace(self.runs, **change))
        world, economy, learner = self.world, self.economy, self.learner
        if name in self.learner_settings:
            learner = replace(learner, **change)
        elif economy:
            economy = replace(economy, **change)
        else:
            world = replace(world, **change)
        if isinstance(world, World) and world.rebuild:
            world = world.rebuild(economy, learner)
        return replace(self, world=world, learner=learner)

    @property
    def clock_size(self) -> int:
        """How many rows of a Q-table each view has."""
        return self.world.steps if self.learner.clock else 1

    def require_trainable(self, view_count: int) -> None:
        """Refuse a training that would take too much time or memory."""
        seeds, episodes, action_count = self.runs.seeds, self.runs.episodes, len(self.world.actions)
        work = episodes * max(self.world.steps, MIN_COUNTED_STEPS) * max(action_count // 4, 1)
        if seeds > (max_seeds := MAX_COMPILED_STEPS // work):
            advice = _advise_seeds(max_seeds, tr("even one seed takes too long"))
            raise ValueError(
                tr("With {episodes:,} episodes, {advice}", episodes=episodes, advice=advice)
            )
        # A seed keeps its Q-table, and each action's share in each profile.
        rows = view_count * self.clock_size
        cell_count = max(rows, episodes // PROFILE_EPISODES) * action_count
        if seeds > (max_seeds := MAX_CELLS // cell_count):
            advice = _advise_seeds(max_seeds, tr("even one seed needs too much memory"))
            message = msgid("With {rows:,} rows in a Q-table, {advice}")
            raise ValueError(tr(message, rows=rows, advice=advice))


def _advise_seeds(max_seeds: int, if_none: str) -> str:
    return tr("lower seeds to {limit:,}", limit=max_seeds) if max_seeds else if_none
