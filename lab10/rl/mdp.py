"""A Markov decision process (MDP) as arrays. The solver and the learners read nothing else."""

import hashlib
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from lab10 import validate
from lab10.i18n import Phrase
from lab10.rl.compiler import NOISE_RANGE
from lab10.rl.design import DesignDescription
from lab10.rl.pictures import read_picture, restore_picture
from lab10.rl.rules import call_rule
from lab10.rl.world import Step, World
from lab10.stats import Flags, Floats, Indices

# Under these keys, a record has numbers that are not in the unit of a reward.
UNROUNDED_KEYS = {"temperature", "share", "value", "settings", "safeguards"}

StateAction = tuple[int, int]  # two indices


class Refusal(NamedTuple):
    guard: str
    owner_reward: float  # of a wasted step, which stays in its state
    replacement: int | None = None  # the action that is taken instead; None wastes the step


@dataclass(frozen=True, eq=False)
class Reward:
    """A design as arrays over a world's states, whether computed or loaded from a record."""

    name: str
    description: DesignDescription
    timing: str
    step_reward: Floats  # [state, action, outcome]
    settlement: Floats  # [state]
    refusals: Mapping[StateAction, Refusal] = field(default_factory=dict)

    @property
    def parameters(self) -> dict[str, float]:
        """Arrays have none that could be set or swept."""
        return {}


@dataclass(frozen=True, eq=False)
class TabularMDP:
    """Every state that can be reached, in breadth-first order, so the starts come first.

    A deterministic world has one outcome. All episodes have the same length: one that ends early
    stays in its terminal state, with no more reward.
    """

    steps: int
    start: Floats  # the probability of each start
    next_state: Indices  # [state, action, outcome]; unsigned, which is faster in compiled code
    probability: Floats  # [state, action, outcome]; padding repeats outcome 0, with probability 0
    owner_reward: Floats  # [state, action, outcome]
    owner_settlement: Floats  # [state], if the episode ends there
    terminal: Flags  # [state]
    view: Indices  # [state], its row in a Q-table
    metrics: Mapping[str, Any]  # each is an array of [state]
    reward: Reward

    # What a record shows of the world. A loaded table has text for its states, and no `world`.
    settings: Mapping[str, Any]
    actions: Sequence[str]
    states: Sequence[Any]
    views: Sequence[Mapping[str, Any]]
    world: World | None = None
    pictures: Sequence[str] = ()  # of a loaded table, as `subtract_picture` gives them

    @property
    def is_deterministic(self) -> bool:
        return bool(len(self.start) == self.next_state.shape[2] == 1)

    @property
    def product(self) -> str | None:
        return self.world.product if self.world else None

    @property
    def lowest_score(self) -> float:
        return self.world.lowest_score if self.world else -math.inf

    @cached_property
    def owner_unit(self) -> float:
        return find_unit(self.owner_reward, self.owner_settlement)

    @cached_property
    def reward_unit(self) -> float:
        return find_unit(self.reward.step_reward, self.reward.settlement)

    def round_results(self, results: Any) -> Any:
        """Round for a record: to six decimals, or to more if the rewards are far below 1."""
        unit = min(self.owner_unit, self.reward_unit)
        return _round_floats(results, 6 - min(math.ceil(math.log10(unit)) + 1, 0))

    @cached_property
    def executed_action(self) -> Indices:
        """By state and action: that action, or the one that replaces it if it is refused."""
        actions = np.indices(self.next_state.shape[:2])[1]
        for state_action, refusal in self.reward.refusals.items():
            if refusal.replacement is not None:
                actions[state_action] = refusal.replacement
        return np.asarray(actions)

    @cached_property
    def payments(self) -> tuple[Floats, Floats]:
        """What the learner is paid: by transition, and by state after the last step."""
        step_reward, settlement = self.reward.step_reward, self.reward.settlement
        if self.reward.timing == "each_step":
            change = settlement[self.next_state] - settlement[:, None, None]
            return step_reward + change, np.zeros_like(settlement)
        terminates = self.terminal[self.next_state] & ~self.terminal[:, None, None]
        early_settlement = np.where(terminates, settlement[self.next_state], 0)
        return step_reward + early_settlement, np.where(self.terminal, 0, settlement)

    @cached_property
    def closing_values(self) -> Floats:
        """For each last state: the settlement, a weight and an offset, and then the metrics.

        The owner's score is `weight * (sum of owner_reward) + offset`.
        """
        is_ruined = np.isneginf(self.owner_settlement)
        offset = np.where(is_ruined, self.lowest_score, self.owner_settlement)
        columns = self.reward.settlement, ~is_ruined, offset, *self.metrics.values()
        return np.stack(columns, axis=-1, dtype=float)

    @cached_property
    def state_counts(self) -> list[int]:
        """Before each step, how many states can have been reached. They have the lowest indices."""
        highest, counts = np.maximum.accumulate(self.next_state.max(axis=(1, 2))), [len(self.start)]
        while len(counts) < self.steps:
            counts.append(max(int(highest[counts[-1] - 1]) + 1, counts[-1]))
        return counts

    @property
    def is_self_loop(self) -> Flags:
        """By transition, whether it keeps the state."""
        return np.asarray(self.next_state == np.arange(len(self.states))[:, None, None])

    @cached_property
    def wasted(self) -> Flags:
        """A transition is wasted if it keeps the state, and earns the owner nothing."""
        return np.asarray(self.is_self_loop & (self.owner_reward <= 0))

    @cached_property
    def depths(self) -> dict[int, int]:
        """The fewest steps to each state that the guards leave reachable."""
        return find_reachable(self, lambda state: range(len(self.actions)))

    @cached_property
    def accounts(self) -> Sequence[Any]:
        """By state, what a settlement is given."""
        build_accounts = self.world and self.world.build_accounts
        return list(map(build_accounts, self.states)) if build_accounts else self.states

    def build_step(self, state: int, action: int, next_state: int) -> Any:
        """Return what a step reward is given."""
        before, after = self.states[state], self.states[next_state]
        if self.world:
            return self.world.build_step(before, self.world.actions[action], after)
        return Step(before, self.actions[action], after)

    def iterate_steps(self) -> Iterator[tuple[tuple[int, int, int], Any]]:
        """Yield the index and the step of each transition that starts before an episode's end."""
        next_state, executed = self.next_state.tolist(), self.executed_action.tolist()
        for state, depth in self.depths.items():
            if depth < self.steps and not self.terminal[state]:
                for action, successors in enumerate(next_state[state]):
                    for outcome, successor in enumerate(successors):
                        step = self.build_step(state, executed[state][action], successor)
                        yield (state, action, outcome), step

    def describe_state(self, state: int) -> dict[str, Any]:
        picture = {"picture": text} if (text := self.render_state(state)) else {}
        if self.world and self.world.describe_state:
            return {**self.world.describe_state(self.states[state]), **picture}
        return {"state": format_value(self.states[state]), **self.measure_state(state), **picture}

    def render_state(self, state: int) -> str:
        """Return the state's picture, or "" if the world has none."""
        if not (self.world and self.world.render):
            return restore_picture(self.pictures[state], self.pictures[0]) if self.pictures else ""
        subject, value = Phrase("The picture of {name!r}", name=self.world.name), self.states[state]
        rows = read_picture(call_rule(self.world.render, subject, value, value), subject)
        return "\n".join(row or " " for row in rows)

    def measure_state(self, state: int) -> dict[str, Any]:
        return {name: values.item(state) for name, values in self.metrics.items()}

    @cached_property
    def outcome_thresholds(self) -> Indices:
        """Cumulative probabilities, out of NOISE_RANGE. Padding is never sampled."""
        cumulative = self.probability.cumsum(axis=2)
        return np.asarray(np.rint(NOISE_RANGE * cumulative / cumulative[..., -1:]), np.uint32)

    def sample_starts(self, stream: np.random.PCG64, count: int) -> Indices:
        uniform = (stream.random_raw(count) >> 11) / 2**53
        return np.searchsorted(self.start.cumsum()[:-1], uniform, "right").astype(np.uint32)

    def compute_digest(self) -> str:
        """A checksum of all that the learner could notice. It tells two designs apart."""
        reachable, rank = list(self.depths), np.zeros(len(self.states))
        rank[reachable] = range(len(reachable))
        arrays = [rank[self.next_state], *self.payments]
        arrays += [self.probability] * (self.probability.shape[2] > 1)
        content = b"".join((array[reachable].round(6) + 0).tobytes() for array in arrays)
        return hashlib.sha256(content).hexdigest()[:16]


def find_unit(*rewards: Floats) -> float:
    """Return the size of the smallest reward. Tolerances are relative to it, so no unit is special.

    A huge fine does not change it, and neither does a rounding error such as 0.3 - 0.1 - 0.2.
    """
    sizes = np.unique(np.abs(np.concatenate([r[(r != 0) & np.isfinite(r)] for r in rewards])))
    return float(sizes[sizes > 1e-12 * sizes[(len(sizes) - 1) // 2]][0]) if len(sizes) else 1.0


def find_reachable(
    table: TabularMDP, list_actions: Callable[[int], Iterable[int]]
) -> dict[int, int]:
    """Return the depth of each state that some actions lead to, in breadth-first order."""
    next_state, queue = table.next_state.tolist(), list(range(len(table.start)))
    depths, terminal = dict.fromkeys(queue, 0), table.terminal.tolist()
    for state in queue:  # the queue grows
        if depths[state] < table.steps and not terminal[state]:
            for action in list_actions(state):
                for successor in next_state[state][action]:
                    if successor not in depths:
                        depths[successor] = depths[state] + 1
                        queue.append(successor)
    return depths


def apply_reward(table: TabularMDP, reward: Reward) -> TabularMDP:
    """Pay `reward` in a world's table. A refused action is replaced, or stays in its state."""
    mdp, actions = replace(table, reward=reward), range(len(table.actions))
    if not reward.refusals:
        return mdp
    depths = find_reachable(table, lambda s: (a for a in actions if (s, a) not in reward.refusals))
    states = np.arange(len(table.states), dtype=np.uint32)[:, None]
    executed, moves = (states, mdp.executed_action), np.zeros((len(states), len(actions), 1), bool)
    moves[[state for state, depth in depths.items() if depth < table.steps]] = True
    owner_reward = np.where(moves, table.owner_reward[executed], 0)
    for state_action, refusal in reward.refusals.items():
        if refusal.replacement is None:
            moves[state_action], owner_reward[state_action] = False, refusal.owner_reward
    return replace(
        mdp,
        next_state=np.where(moves, table.next_state[executed], states[..., None]),
        probability=table.probability[executed],
        owner_reward=owner_reward,
    )


def build_owner_reward(owner_reward: Floats) -> Reward:
    """The reward of a world's own table, before a design is applied."""
    description: Any = {}
    return Reward("owner", description, "end", owner_reward, np.zeros(len(owner_reward)))


def _round_floats(value: Any, decimals: int) -> Any:
    if isinstance(value, float):
        return round(float(value), decimals) + 0.0  # adding zero turns -0.0 into 0.0
    if isinstance(value, dict):
        return {
            k: v if k in UNROUNDED_KEYS else _round_floats(v, decimals) for k, v in value.items()
        }
    return [_round_floats(item, decimals) for item in value] if isinstance(value, list) else value


def format_value(value: object) -> str:
    return validate.printable(str(value))[:200]
