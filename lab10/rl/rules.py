"""Checked calls of a user's functions. Each error names the function, and where it failed."""

__lazy_modules__ = ["numpy"]

import math
import random
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import is_dataclass
from typing import Any

import numpy as np

from lab10 import validate
from lab10.i18n import Phrase, msgid, tr

MAX_REWARD = 10**18
MIN_REPEATS = 2000  # of all the calls of one function, to check that it is deterministic
RANDOM_REPEATS = 500_000  # the same, if a global random number generator was used meanwhile
IMMUTABLE_TYPES = {int, float, complex, bool, str, bytes, type(None)}

Rule = Callable[..., Any]  # any function of a design or a world
Distribution = dict[Any, float]


def call_rule(rule: Rule, subject: Phrase, location: object, *arguments: object) -> Any:
    try:
        return rule(*arguments)
    except Exception as error:
        message = msgid("{subject} raised {kind} ({error}) at {location}")
        raise ValueError(
            tr(message, subject=subject, kind=type(error).__name__, error=error, location=location)
        ) from error


def call_reward(rule: Rule, subject: Phrase, location: object, argument: object) -> float:
    return read_number(call_rule(rule, subject, location, argument), subject, location)


def read_number(value: Any, subject: Phrase, location: object) -> float:
    if type(value) not in (int, float) and hasattr(value, "__float__"):  # a NumPy number or a bool
        value = call_rule(float, subject, location, value)
    if type(value) not in (int, float) or not abs(value) <= MAX_REWARD:
        message = msgid(
            "{subject} gave {value!r}, not a number between -{limit:.0e} and {limit:.0e}, at "
            "{location}"
        )
        raise ValueError(
            tr(message, subject=subject, value=value, limit=MAX_REWARD, location=location)
        )
    return float(value)


def is_boolean(value: object) -> bool:
    return type(value).__name__ in ("bool", "bool_")  # Python's or NumPy's


def call_predicate(rule: Rule, subject: Phrase, location: object, *arguments: object) -> bool:
    """A missing `return` gives None, which must not count as False."""
    value = call_rule(rule, subject, location, *arguments)
    if not is_boolean(value):
        message = msgid("{subject} gave {value!r}, not True or False, at {location}")
        raise ValueError(tr(message, subject=subject, value=value, location=location))
    return bool(value)


def require_hashable(value: Any, subject: Phrase) -> Any:
    try:
        hash(value)
    except TypeError:
        message = msgid(
            "{subject} gave {value!r}, which is not hashable; use a number, a text or a tuple"
        )
        raise ValueError(tr(message, subject=subject, value=value)) from None
    return value


def read_distribution(result: Any, subject: Phrase, location: object) -> Distribution:
    """Read a dict from value to probability, a list of such pairs, or one certain value."""
    if not isinstance(result, dict | list):
        return {require_hashable(result, subject): 1.0}
    totals: Any = Counter()
    try:
        for value, probability in result.items() if isinstance(result, dict) else result:
            totals[value] += validate.number("probability", probability, 0, 1)
    except (TypeError, ValueError):
        totals.clear()
    if not math.isclose(total := totals.total(), 1, abs_tol=1e-6):
        message = msgid(
            "{subject} gave {value!r} at {location}, which is not hashable, and not a distribution "
            "whose probabilities add up to 1"
        )
        raise ValueError(tr(message, subject=subject, value=result, location=location))
    return {value: probability / total for value, probability in totals.items() if probability}


@contextmanager
def check_determinism(rule: Any, subject: Phrase, is_built_in: bool = False) -> Iterator[Rule]:
    """Yield `rule`, then repeat each call of it. A table would freeze one random draw for good."""
    calls: list[tuple[Any, Any]] = []

    def record_call(*arguments: object) -> Any:
        calls.append((arguments, result := rule(*arguments)))
        return result

    if is_built_in:
        yield rule
        return
    random_state = _get_random_state()
    yield record_call
    repeat_count = MIN_REPEATS if random_state == _get_random_state() else RANDOM_REPEATS
    for arguments, result in calls * (1 + repeat_count // (len(calls) + 10)):
        location = arguments if len(arguments) > 1 else arguments[0]
        if (repeated := call_rule(rule, subject, location, *arguments)) != result:
            message = msgid(
                "{subject} gave {first!r} and then {second!r} at {location}; for chance, return a "
                "distribution such as {{a: 0.95, b: 0.05}} from move, owner_reward or a policy"
            )
            raise ValueError(
                tr(message, subject=subject, first=result, second=repeated, location=location)
            )


def _get_random_state() -> object:
    numpy_state: Any = np.random.get_state()
    return random.getstate(), numpy_state[1].tobytes(), numpy_state[2]


def snapshot_mutable_parts(state: object) -> list[str]:
    """Describe each object in `state` that is hashable, but could still be changed in place."""
    if isinstance(state, tuple | frozenset):
        parts = (part for part in state if type(part) not in IMMUTABLE_TYPES)
        return [text for part in parts for text in snapshot_mutable_parts(part)]
    if type(state) in IMMUTABLE_TYPES:
        return []
    return [repr(state if is_dataclass(state) else state.__getstate__())]
