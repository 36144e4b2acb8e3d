"""Exact answers: `solve_policy` finds a best policy, and `compute_expectations` scores any."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from lab10.rl.compiler import compiled, inlined, sample_outcome
from lab10.rl.mdp import TabularMDP, find_unit
from lab10.stats import Floats, Indices

NEGLIGIBLE_PROBABILITY = 1e-30
TEMPERATURE_COUNT = 24  # on a curve, by default


class Policy(NamedTuple):
    """One or more policies. Each may depend on the step, since an episode has a fixed length.

    A state's row is `state_row[state] + step_row[step]`. With no `orders`, the row holds each
    action's probability. With them, the policy takes the first highest score in the step's order.
    """

    scores: Floats  # [policy, row, action]
    state_row: Indices
    step_row: Indices
    orders: Indices = np.zeros((0, 0), np.uint16)  # [order, rank]
    order_index: Indices = np.zeros((0, 0), np.intp)  # [policy, step]


class Solution(NamedTuple):
    policy: Policy  # at temperature 0, it is uniform over the actions that tie for best
    value: float  # expected, at the start
    values: Floats  # by row of the policy
    gap: float  # at temperature 0: from the best value to the next best
    kl_divergence: float  # above temperature 0: from the uniformly random policy, in nats


class Draws(NamedTuple):
    """The world's random numbers, for one episode of each policy."""

    start_state: Indices  # [policy]
    outcome_noise: Indices  # [policy, step]


def solve_policy(
    mdp: TabularMDP,
    discount: float = 1,
    temperature: float = 0,
    *,
    rewards: tuple[Floats, Floats] | None = None,
    within: Policy | None = None,
) -> Solution:
    """Find the best policy by backward induction.

    Above temperature 0 this is the soft Bellman policy. In a deterministic world it picks a plan
    with a probability proportional to exp(total reward / temperature). `rewards`, by transition and
    by last state, replaces the learner's. `within` allows only an earlier solution's actions.
    """
    reward, final_reward = rewards or mdp.payments
    step_row = np.cumsum([0, *mdp.state_counts])
    shape = 1, step_row[-1], len(mdp.actions)
    probabilities = within.scores.copy() if within else np.empty(shape)
    values, unit = np.empty(step_row[-1]), 0.0 if temperature else find_unit(reward, final_reward)
    gaps, divergences = _induct_backward(
        mdp.next_state,
        mdp.probability,
        reward,
        final_reward,
        unit,
        float(discount),
        float(temperature),
        step_row,
        within is not None,
        probabilities[0],
        values,
    )[:, : len(mdp.start)]
    policy = Policy(probabilities, np.arange(len(mdp.states)), step_row)
    value, divergence = (float(mdp.start @ v[: len(mdp.start)]) for v in (values, divergences))
    return Solution(policy, value, values, float(gaps.min()), max(divergence, 0.0))


@compiled
def _induct_backward(
    next_state: Indices,
    probability: Floats,
    reward: Floats,
    final_reward: Floats,
    unit: float,
    discount: float,
    temperature: float,
    step_row: Indices,
    is_restricted: bool,  # if so, a 0 in `policy` forbids that action
    policy: Floats,  # [row, action], receives the result
    values: Floats,  # [row], receives the result
) -> Floats:
    """Return the gap and the KL divergence of each state at the first step."""
    state_count, action_count, outcome_count = next_state.shape
    steps, q, errors = len(step_row) - 1, np.empty(action_count), np.empty(action_count)
    # By state, for this step and the next. As for the learner, the final reward comes with the
    # last step, and is discounted like it.
    value_of, error_of = np.empty((2, state_count)), np.empty((2, state_count))
    results: Floats = np.zeros((2, 2, state_count))
    for state in range(state_count):
        value_of[steps % 2, state], results[steps % 2, 0, state] = final_reward[state], math.inf
        error_of[steps % 2, state] = bound_rounding_error(final_reward[state], unit)
    for step in range(steps - 1, -1, -1):
        now, later, has_converged = step % 2, (step + 1) % 2, not is_restricted
        for state in range(step_row[step + 1] - step_row[step]):
            row, value, error = step_row[step] + state, -math.inf, 0.0
            for a in range(action_count):
                is_allowed = not is_restricted or policy[row, a] > 0
                expected, expected_error = 0.0 if is_allowed else -math.inf, 0.0
                for o in range(outcome_count if is_allowed else 0):
                    p, r = probability[state, a, o], reward[state, a, o]
                    after = next_state[state, a, o]
                    expected += p * (r + value_of[later, after])
                    expected_error += p * (bound_rounding_error(r, unit) + error_of[later, after])
                q[a], errors[a] = expected, expected_error
                if expected > value:
                    value, error = expected, expected_error

            gap, divergence, total = math.inf, 0.0, 0.0
            for a in range(action_count):
                weight = 0.0
                if temperature:  # below -100 a weight no longer counts, and `exp` is slow
                    exponent = (q[a] - value) * (1 / temperature)
                    weight = 1 if exponent == 0 else math.exp(exponent) if exponent > -100 else 0
                    for o in range(outcome_count if weight else 0):
                        remaining = results[later, 1, next_state[state, a, o]]
                        divergence += weight * probability[state, a, o] * (exponent + remaining)
                elif q[a] >= value - error - errors[a]:  # rounding must not break a tie
                    weight = 1
                    for o in range(outcome_count):
                        gap = min(gap, results[later, 0, next_state[state, a, o]])
                else:
                    gap = min(gap, value - q[a])
                policy[row, a], total = weight, total + weight
            for a in range(action_count):
                policy[row, a] *= 1 / total
            if temperature:
                log_total = math.log(total) if total > 1 else 0.0
                value += temperature * log_total
                divergence = divergence / total - log_total + math.log(action_count)
            values[row], results[now, 0, state], results[now, 1, state] = value, gap, divergence
            value_of[now, state], error_of[now, state] = discount * value, discount * error
            has_converged &= value_of[now, state] == value_of[later, state]
            has_converged &= error_of[now, state] == error_of[later, state]
            has_converged &= gap == results[later, 0, state] and not temperature
        if has_converged:  # each earlier step would have the same result as this one
            _repeat_step(policy.ravel(), step_row * action_count, step)
            _repeat_step(values, step_row, step)
            break
    return results[now, :]


@inlined
def _repeat_step(array: Floats, offsets: Indices, step: int) -> None:
    for earlier in range(step):
        source, target = array[offsets[step] :], array[offsets[earlier] : offsets[earlier + 1]]
        for index in range(len(target)):
            target[index] = source[index]


@inlined
def bound_rounding_error(reward: float, unit: float) -> float:
    """The bound is discounted with the reward, so one that is tiny or far away still counts."""
    return 1e-12 * abs(reward) + 1e-9 * unit * (reward != 0)


def compute_expectations(mdp: TabularMDP, policy: Policy) -> dict[str, Any]:
    """Return the expected reward, owner's score and metrics, each as an array of [policy]."""
    rewards = mdp.reward.step_reward, mdp.owner_reward
    results = _propagate_forward(
        mdp.start, mdp.next_state, mdp.probability, *rewards, mdp.closing_values, mdp.steps, policy
    )
    names = "total_reward", mdp.product or "owner_reward", "owner_score", *mdp.metrics
    return dict(zip(names, results.T, strict=True))


@compiled
def _propagate_forward(
    start: Floats,
    next_state: Indices,
    probability: Floats,
    reward: Floats,
    owner_reward: Floats,
    closing: Floats,
    steps: int,
    policy: Policy,
) -> Floats:
    """Follow the distribution over states, which visits only those that a policy reaches."""
    state_count, action_count, outcome_count = next_state.shape
    results = np.zeros((len(policy.scores), closing.shape[1]))
    # By state: its probability, and that times the mean sum of each reward so far.
    mass, reached = np.zeros((2, state_count, 3)), np.zeros((2, state_count), np.uint32)
    for member in range(len(results)):
        count = len(start)
        for index in range(count):
            mass[0, index, 0], reached[0, index] = start[index], index
        for step in range(steps + 1):
            now, later, next_count = step % 2, (step + 1) % 2, 0
            for index in range(count):
                s = reached[now, index]
                p, paid, gained = mass[now, s, 0], mass[now, s, 1], mass[now, s, 2]
                mass[now, s, 0] = mass[now, s, 1] = mass[now, s, 2] = 0
                if step == steps:
                    results[member, 0] += paid + p * closing[s, 0]
                    results[member, 1] += gained
                    results[member, 2] += closing[s, 1] * gained + p * closing[s, 2]
                    for metric in range(3, closing.shape[1]):
                        results[member, metric] += p * closing[s, metric]
                    continue
                row = policy.state_row[s] + policy.step_row[step]
                greedy = find_greedy_action(policy, member, step, s) if len(policy.orders) else -1
                for a in range(action_count):
                    chance = policy.scores[member, row, a] if greedy < 0 else 1.0 * (a == greedy)
                    for o in range(outcome_count if chance else 0):
                        share, after = chance * probability[s, a, o], next_state[s, a, o]
                        if p * share > NEGLIGIBLE_PROBABILITY:
                            if not mass[later, after, 0]:
                                reached[later, next_count], next_count = after, next_count + 1
                            mass[later, after, 0] += share * p
                            mass[later, after, 1] += share * (paid + p * reward[s, a, o])
                            mass[later, after, 2] += share * (gained + p * owner_reward[s, a, o])
            count = next_count
    return results


@inlined
def find_greedy_action(policy: Policy, member: int, step: int, state: int) -> int:
    row, order = policy.state_row[state] + policy.step_row[step], policy.order_index[member, step]
    best = policy.orders[order, 0]
    for rank in range(1, policy.orders.shape[1]):
        action = policy.orders[order, rank]
        if policy.scores[member, row, action] > policy.scores[member, row, best]:
            best = action
    return int(best)


def sample_transitions(mdp: TabularMDP, policy: Policy, draws: Draws) -> Indices:
    """Play each greedy policy once. Returns each transition's flat index, as [policy, step]."""
    starts, noise = (array.astype(np.int64) for array in draws)
    return _play_episodes(mdp.next_state, mdp.outcome_thresholds, policy, starts, noise)


@compiled
def _play_episodes(
    next_state: Indices, thresholds: Indices, policy: Policy, starts: Indices, noise: Indices
) -> Indices:
    transitions = np.zeros(noise.shape, np.intp)
    _, action_count, outcome_count = next_state.shape
    for member in range(len(noise)):
        state = starts[member]
        for step in range(noise.shape[1]):
            action = find_greedy_action(policy, member, step, state)
            outcome = sample_outcome(thresholds, state, action, noise[member, step])
            transitions[member, step] = (state * action_count + action) * outcome_count + outcome
            state = next_state[state, action, outcome]
    return transitions


def break_ties(mdp: TabularMDP, best: Policy) -> Policy:
    """Among the policies that tie for best, pick the one that finishes its work first."""
    penalty = mdp.wasted.all(axis=2).astype(float)  # 1 for a wasted step, 2 if a guard wastes it
    for state_action, refusal in mdp.reward.refusals.items():  # a replacement ties with its action
        penalty[state_action] = 2 if refusal.replacement is None else 4 * mdp.steps
    scores = best.scores.copy()
    _score_remaining_work(mdp.next_state, mdp.probability, penalty, best.step_row, scores[0])
    order = np.arange(len(mdp.actions), dtype=np.uint16)[None]
    return Policy(scores, best.state_row, best.step_row, order, np.zeros((1, mdp.steps), np.intp))


@compiled
def _score_remaining_work(
    next_state: Indices, probability: Floats, penalty: Floats, step_row: Indices, scores: Floats
) -> None:
    """An allowed action scores less for each step until the policy has nothing more to do."""
    remaining = np.zeros((2, len(next_state)))
    for step in range(len(step_row) - 2, -1, -1):
        for state in range(step_row[step + 1] - step_row[step]):
            row, highest = step_row[step] + state, -math.inf
            for a in range(next_state.shape[1]):
                work = 0.0
                for o in range(next_state.shape[2]):
                    after = next_state[state, a, o]
                    work += probability[state, a, o] * remaining[(step + 1) % 2, after]
                work += work > 0 or not penalty[state, a]
                scores[row, a] = -3 * work - penalty[state, a] if scores[row, a] else -math.inf
                if scores[row, a] > highest:
                    highest, remaining[step % 2, state] = scores[row, a], work


def compute_range(
    mdp: TabularMDP, reward: Floats, final_reward: Floats, within: Policy | None = None
) -> list[float]:
    """Return the lowest and the highest expected total, over all policies or those `within`."""
    return [
        sign * solve_policy(mdp, rewards=(sign * reward, sign * final_reward), within=within).value
        for sign in (-1, 1)
    ]


@lru_cache(maxsize=2)
def compute_best_score(table: TabularMDP) -> float:
    """The most that any policy earns the owner in a world with no guard."""
    best = solve_policy(table, rewards=(table.owner_reward, table.owner_settlement)).value
    return max(best, table.lowest_score)


def is_at_least(score: Any, target: Any, unit: float) -> Any:
    """`score >= target`, allowing for rounding. Either may be an array."""
    return score >= target - 1e-6 * unit - 1e-10 * abs(target)


def compute_owner_range(mdp: TabularMDP, within: Policy | None = None) -> list[float]:
    totals = compute_range(mdp, mdp.owner_reward, mdp.owner_settlement, within)
    return [max(total, mdp.lowest_score) for total in totals]


@lru_cache(maxsize=1)
def compute_limits(mdp: TabularMDP) -> dict[str, Sequence[float]]:
    """Return the lowest and highest value that each result of `compute_expectations` can have."""
    reachable, no_settlement = list(mdp.depths), np.zeros(len(mdp.states))
    return {
        "total_reward": compute_range(mdp, mdp.reward.step_reward, mdp.reward.settlement),
        mdp.product or "owner_reward": compute_range(mdp, mdp.owner_reward, no_settlement),
        "owner_score": compute_owner_range(mdp),
        **{name: (v[reachable].min(), v[reachable].max()) for name, v in mdp.metrics.items()},
    }


def choose_temperatures(mdp: TabularMDP) -> list[float]:
    """From so hot that the policy is nearly random, to so cold that it is nearly optimal."""
    (low, high), gap = compute_limits(mdp)["total_reward"], solve_policy(mdp).gap
    hot, cold = 10.0, 0.1  # if all policies tie, any temperatures will do
    if gap < math.inf:  # the gap must outweigh the number of worse plans
        # With chance, some plans differ only where they hardly ever go.
        gap = gap if mdp.is_deterministic else max(gap, 1e-3 * mdp.reward_unit)
        hot, cold = 3 * (high - low), gap / (10 + mdp.steps * math.log(len(mdp.actions)))
    return [float(f"{t:.3g}") for t in np.geomspace(hot, cold, TEMPERATURE_COUNT)]
