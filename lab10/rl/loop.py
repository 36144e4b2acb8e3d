"""The arrays that the script's training loop works on, and its compilation for one world."""

import linecache
from collections.abc import Callable
from functools import cache, lru_cache
from inspect import signature
from itertools import permutations
from types import FunctionType
from typing import Any, NamedTuple

import numba
import numpy as np
from numpy.lib.stride_tricks import as_strided

from lab10.i18n import msgid, tr
from lab10.rl import compiler
from lab10.rl.design import get_rule_name
from lab10.rl.mdp import TabularMDP
from lab10.rl.rules import MIN_REPEATS, Rule
from lab10.stats import Floats, Indices

# One record holds what is read together, which is faster than an array for each field.
TRANSITION = np.dtype([("next_state", "u4"), ("next_row", "u4"), ("reward", "f8")], align=True)
AGENT = np.dtype([("state", "u4"), ("row", "u4"), ("action", "u4")], align=True)


class Tables(NamedTuple):
    """An MDP for compiled code. Indices are unsigned, so none needs a check for a negative."""

    transitions: Any  # [state, action, outcome], each a TRANSITION
    outcome_thresholds: Indices  # [state, action, outcome]
    final_reward: Floats  # [state], paid with the last step
    row: Indices  # [state], in a Q-table
    clock: Indices  # [step], is added to the row; all 0 unless the learner has a clock
    action_orders: Indices  # [order, rank], for breaking ties
    actions: Any  # their indices


class Batch(NamedTuple):
    """Some seeds that train in lockstep, for some episodes."""

    q: Floats  # [seed, row, action]
    agents: Any  # [seed], each an AGENT at the present step
    start_state: Indices  # [seed, episode]
    action_noise: Indices  # [seed, episode, step], random integers below NOISE_RANGE
    outcome_noise: Indices  # [seed, episode, step], the same
    history: Indices  # [episode, step, seed], receives each transition's flat index


def build_tables(mdp: TabularMDP, has_clock: bool) -> Tables:
    count, (reward, final_reward) = len(mdp.actions), mdp.payments
    clock = np.arange(mdp.steps + 1) % mdp.steps * len(mdp.views) * has_clock
    return Tables(
        np.rec.fromarrays([mdp.next_state, mdp.view[mdp.next_state], reward], TRANSITION),
        mdp.outcome_thresholds,
        final_reward,
        mdp.view.astype(np.uint32),
        clock.astype(np.uint32),
        _list_action_orders(count),
        tuple(range(count)) if count <= compiler.MAX_UNROLLED_ACTIONS else np.arange(count),
    )


@cache
def _list_action_orders(count: int) -> Indices:
    """No action comes before another in more than half of the orders."""
    if count <= 6:
        return np.array(list(permutations(range(count))), np.uint16)
    # There are too many permutations, so take all the rotations of some random ones.
    sample = np.random.PCG64(0).random_raw((max(200_000 // count**2, 2), count)).argsort()
    return np.concatenate([np.roll(sample, n, axis=1) for n in range(count)]).astype(np.uint16)


@compiler.inlined
def _fix_shape(array: Any, row_count: int, column_count: int, item_size: int) -> Any:
    """View a C array with constant strides, for which compiled code needs no multiplication."""
    strides = row_count * column_count * item_size, column_count * item_size, item_size
    return as_strided(array, (len(array), row_count, column_count), strides)


@lru_cache(maxsize=16)
def compile_loop(loop: Callable[..., None], update_rule: Rule, shape: tuple[int, ...]) -> Any:
    """Compile `loop` for one update rule, and one `shape` of (actions, outcomes)."""
    action_count, outcome_count = shape
    order_count, transition_size = len(_list_action_orders(action_count)), TRANSITION.itemsize

    def run_loop(
        tables: Tables, batch: Batch, alpha: float, gamma: float, epsilons: Floats
    ) -> None:
        tables = Tables(
            _fix_shape(tables.transitions, action_count, outcome_count, transition_size),
            _fix_shape(tables.outcome_thresholds, action_count, outcome_count, 4),
            tables.final_reward,
            tables.row,
            tables.clock,
            as_strided(tables.action_orders, (order_count, action_count), (2 * action_count, 2)),
            tables.actions,
        )
        q = _fix_shape(batch.q, batch.q.shape[1], action_count, 8)
        loop(tables, Batch(q, *batch[1:]), update_rule, is_on_policy, alpha, gamma, epsilons)

    parameters = signature(update_rule).parameters
    is_on_policy, is_built_in = "next_action" in parameters, compiler.is_inlined(update_rule)
    if not is_built_in:
        update_rule = _compile_update_rule(update_rule, action_count, is_on_policy)
    if not is_on_policy:
        update_rule = _ignore_next_action(update_rule)
    # A user's rule may read any file or variable, so its machine code is not kept on disk.
    return compiler.compile_function(run_loop, use_cache=is_built_in)


def _ignore_next_action(update_rule: Rule) -> Rule:
    @compiler.inlined
    def call_update_rule(
        q: float, reward: float, next_q: Any, alpha: float, gamma: float, next_action: int
    ) -> Any:
        return update_rule(q, reward, next_q, alpha, gamma)

    return call_update_rule


def copy_function(function: Any) -> Rule:
    """A copy is compiled anew, so it sees the present values of the variables that it reads."""
    parts = function.__code__, function.__globals__, None, function.__defaults__
    return FunctionType(*parts, function.__closure__)


def _compile_update_rule(update_rule: Rule, action_count: int, is_on_policy: bool) -> Any:
    """Compile a user's rule by trial calls, so that an error names its line, not the loop's."""
    compiled_rule: Any = numba.njit(update_rule, boundscheck=True, error_model="numpy")
    is_unrolled = action_count <= compiler.MAX_UNROLLED_ACTIONS
    next_q = (0.0,) * action_count if is_unrolled else np.zeros(action_count)
    try:
        arguments = 0.3, 0.7, next_q, 0.5, 0.9, *[np.uint32(0)] * is_on_policy
        results = {repr(float(compiled_rule(*arguments))) for _ in range(MIN_REPEATS)}
    except Exception as error:
        code = update_rule.__code__
        line = getattr(getattr(error, "loc", None), "line", code.co_firstlineno)
        source = linecache.getline(code.co_filename, line).strip()
        cause = next((text for text in str(error).splitlines() if "pipeline" not in text), "")
        message = msgid(
            "Cannot compile the update rule {name}, at line {line}: {source} ({cause}). It must "
            "take (q, reward, next_q, alpha, gamma) and perhaps next_action, and return a number "
            "by plain arithmetic"
        )
        raise ValueError(
            tr(message, name=get_rule_name(update_rule), line=line, source=source, cause=cause)
        ) from None
    if len(results) > 1:
        message = msgid("The update rule {name} draws random numbers, so no seed could be replayed")
        raise ValueError(tr(message, name=get_rule_name(update_rule)))
    return compiled_rule
