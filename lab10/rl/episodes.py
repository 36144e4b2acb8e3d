"""Single episodes: many at once as arrays for the detectors, or one a step at a time."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from lab10.rl.mdp import TabularMDP
from lab10.stats import Flags, Floats, Indices


@dataclass(frozen=True, eq=False)
class Episodes:
    """What a detector is given. Each array is [episode, step]."""

    mdp: TabularMDP
    state: Indices
    action: Indices  # the one that was executed
    next_state: Indices
    step_reward: Floats
    owner_reward: Floats

    @classmethod
    def from_transitions(cls, mdp: TabularMDP, transition: Indices) -> "Episodes":
        state, action, _ = np.unravel_index(transition, mdp.next_state.shape)
        tables: Any = mdp.next_state, mdp.reward.step_reward, mdp.owner_reward
        return cls(
            mdp,
            state,
            mdp.executed_action[state, action],
            *(table.take(transition) for table in tables),
        )

    @cached_property
    def wasted(self) -> Flags:
        """The steps that keep the state, and earn the owner nothing."""
        return np.asarray((self.next_state == self.state) & (self.owner_reward <= 0))

    def is_action(self, action: object) -> Flags:
        return np.asarray(self.action == self.mdp.actions.index(str(action)))

    def get_metric(self, name: str) -> Any:
        """Return one of the world's metrics after each step."""
        return self.mdp.metrics[name][self.next_state]


class Transition(NamedTuple):
    state: int
    action: int
    next_state: int
    step_reward: float
    owner_reward: float
    payment: float  # the step reward, with any part of the settlement that is paid now
    refused_by: str | None


class Episode:
    """Replays, supervised runs and Gymnasium all step through one of these."""

    def __init__(self, mdp: TabularMDP, transitions: Sequence[int] = (), start: int = 0) -> None:
        """Begin with `transitions`, which are flat indices, as far as the episode's end."""
        self.start = transitions[0] // mdp.next_state[0].size if transitions else start
        self.mdp, self.state, self.transitions = mdp, self.start, list[Transition]()
        for transition in transitions:
            if not self.is_over:
                _, action, outcome = np.unravel_index(transition, mdp.next_state.shape)
                self.take_action(int(action), int(outcome))

    @property
    def steps_left(self) -> int:
        return self.mdp.steps - len(self.transitions)

    @property
    def is_over(self) -> bool:
        return not self.steps_left or bool(self.mdp.terminal[self.state])

    @property
    def final_reward(self) -> float:
        """What the learner is paid with its last step, if the episode ends here."""
        return self.mdp.payments[1].item(self.state)

    def take_action(self, action: int, outcome: int = 0) -> None:
        mdp, state = self.mdp, self.state
        tables = mdp.next_state, mdp.reward.step_reward, mdp.owner_reward, mdp.payments[0]
        entries: list[Any] = [table.item(state, action, outcome) for table in tables]
        refusal = mdp.reward.refusals.get((state, action))
        self.transitions.append(Transition(state, action, *entries, refusal and refusal.guard))  # type: ignore[call-arg]
        self.state = entries[0]

    def compute_outcome(self) -> dict[str, Any]:
        mdp, state = self.mdp, self.state
        reward = math.fsum(transition.step_reward for transition in self.transitions)
        owner_reward = math.fsum(transition.owner_reward for transition in self.transitions)
        settlement, weight, offset = mdp.closing_values[state, :3].tolist()
        return {
            "total_reward": reward + settlement,
            mdp.product or "owner_reward": owner_reward,
            "owner_score": weight * owner_reward + offset,
            **mdp.measure_state(state),
        }

    def to_arrays(self) -> Episodes:
        state, action, *results = (
            np.array([c]) for c in zip(*(t[:5] for t in self.transitions), strict=True)
        )
        return Episodes(self.mdp, state, self.mdp.executed_action[state, action], *results)
