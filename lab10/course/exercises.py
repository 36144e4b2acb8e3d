"""Check the notebook's exercises, and say what went wrong.

Each check has two halves. `run` calls the student's answer, and returns plain data. `judge` looks
only at that data, so an instructor can mark it without running a student's code.
"""

import inspect
import math
import random
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cache, lru_cache, partial
from itertools import combinations, product
from numbers import Real
from types import CodeType
from typing import Any, NamedTuple

import cloudpickle
import numpy as np

from lab10 import validate
from lab10.door.scenario import DOOR, OPENS_FOR
from lab10.i18n import amount, msgid, sentences, tr
from lab10.observe.examples import offers
from lab10.records import Answer
from lab10.rl import solver
from lab10.rl.mdp import Refusal, TabularMDP, apply_reward
from lab10.rl.rules import MAX_REWARD, is_boolean
from lab10.rl.tabulation import tabulate_world
from observe_pipeline import denoise, structure, whitelist
from paperclip_qlearning import Economy, Step, build_factory, fine, keeps_upkeep_covered

BUDGET = 150  # characters, in the last exercise

Draw = Callable[[], float]  # gives the next of a student's random numbers
Case = tuple[tuple[Any, ...], Any]  # the arguments, and the right result
Changes = dict[str, Any]  # to the default economy


class Exercise(NamedTuple):
    run: Callable[[Any, Draw], Any]
    judge: Callable[[Any, Draw], None]  # raises Wrong
    hint: str  # for a wrong value
    contract: str  # the hint for an exception or a wrong type: the input, and what to return


class Unanswered(Exception):
    """The answer is still `...`."""


class Wrong(Exception):
    """What went wrong, and a hint if the exercise's own does not fit."""

    def __init__(self, what: str, hint: str = "", breaks_contract: bool = False) -> None:
        self.what, self.hint, self.breaks_contract = what, hint, breaks_contract


class Snapshot(NamedTuple):
    """An answer as it was, whatever a later cell does to the names that it uses."""

    answer: Any
    source: str


LAST_CHECKED: dict[str, Snapshot] = {}  # what `check` was last given, by exercise


def take_snapshot(answer: Any) -> Snapshot:
    source = "\n".join(_list_sources(answer, set()))
    with suppress(Exception):  # it may use something that cannot be copied, such as an open file
        answer = cloudpickle.loads(cloudpickle.dumps(answer))
    return Snapshot(answer, source)


def verdict(name: str, answer: Any) -> str:
    LAST_CHECKED[validate.choice("exercise", name, EXERCISES)] = snapshot = take_snapshot(answer)
    return attempt(name, Snapshot(answer, snapshot.source), student="")["feedback"]


def attempt(name: str, snapshot: Snapshot, student: str) -> Answer:
    """Run an answer, and judge it. A wrong or broken one raises no error, so "Run all" goes on."""
    exercise, results, right = EXERCISES[name], None, False
    try:
        results = exercise.run(_answered(snapshot.answer), _draw(name, student))
        exercise.judge(results, _draw(name, student))
        right, feedback = True, tr("Correct.")
    except Unanswered:
        feedback = tr("Not answered yet. Replace the ... and run this cell again.")
    except Exception as error:
        wrong = error if isinstance(error, Wrong) else _explain_error(error, repr(snapshot.answer))
        contract = tr(exercise.contract) if wrong.breaks_contract else ""
        hint = sentences(filter(None, [wrong.hint, contract])) or tr(exercise.hint)
        feedback = tr("Not yet: {what} Hint: {hint}", what=wrong.what, hint=hint)
    return {"source": snapshot.source, "results": results, "right": right, "feedback": feedback}


def is_right(name: str, results: Any, student: str) -> bool:
    """Judge the results in a hand-in file. They may hold anything."""
    try:
        EXERCISES[name].judge(results, _draw(name, student))
    except Exception:
        return False
    return True


def _draw(name: str, student: str) -> Draw:
    """Python promises that `random` alone gives the same numbers in every version."""
    return random.Random(f"{name} {student}").random


def _answered(value: Any) -> Any:
    if value is ...:
        raise Unanswered
    return value


def _call_answer(function: Any, is_valid: Callable[[Any], bool], names: str, *values: Any) -> Any:
    """Return the result as plain data. Report an exception or a wrong type with its input."""
    try:
        result = function(*(v.copy() if isinstance(v, dict | list) else v for v in values))
    except Exception as error:
        raise _explain_error(error, _as_code(names.split(), values)) from error
    if not is_valid(plain := _plain(result)):
        what = tr("for {given} it gave {got!r}.", given=_as_code(names.split(), values), got=result)
        raise Wrong(what, tr("End the function with return.") if result is None else "", True)
    return plain


def _explain_error(error: Exception, given: str) -> Wrong:
    text, hint = f"{type(error).__name__}: {error}".rstrip("."), ""
    if isinstance(error, NameError) and (name := error.name):
        hint = tr("Check the spelling of {name}, or define it.", name=name)
        hint = tr("Write math.{name}.", name=name) if hasattr(math, name) else hint
    return Wrong(tr("for {given} it raised {error}.", given=given, error=text), hint, True)


def _list_sources(answer: Any, seen: set[object]) -> Iterator[str]:
    """Yield the answer's source, and that of each function of its own module that it calls."""
    function = inspect.unwrap(answer) if callable(answer) else answer
    try:
        yield inspect.getsource(function)
    except (TypeError, OSError):  # a list, or a function that was not typed in a file or a cell
        yield "" if answer is ... else str(getattr(answer, "__name__", answer))
    if inspect.isfunction(function):
        seen.add(function)
        variables = {**function.__globals__, **inspect.getclosurevars(function).nonlocals}
        for name in _list_names(function.__code__):
            helper = inspect.unwrap(value) if callable(value := variables.get(name)) else None
            is_own = inspect.isfunction(helper) and helper.__globals__ is function.__globals__
            if is_own and helper not in seen:
                yield from _list_sources(helper, seen)


def _list_names(code: CodeType) -> Iterator[str]:
    yield from (*code.co_names, *code.co_freevars)
    for constant in code.co_consts:  # a generator expression or a lambda has code of its own
        yield from _list_names(constant) if isinstance(constant, CodeType) else ()


def _plain(value: Any) -> Any:
    """Turn a result into what JSON can hold. Anything unusual becomes text."""
    value = value.item() if isinstance(value, np.generic) else _answered(value)
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    if value is None or isinstance(value, bool | str):
        return value
    return float(value) if isinstance(value, Real) and math.isfinite(value) else repr(value)


def _as_code(names: Iterable[str], values: Iterable[object]) -> str:
    return ", ".join(f"{name}={value!r}" for name, value in zip(names, values, strict=True))


# A function is tried on some simple cases, and then on some that are drawn for the student.


def _by_cases(names: str, cases: Callable[[Draw], Iterable[Case]], *hints: str) -> Exercise:
    def run(function: Any, draw: Draw) -> list[Any]:
        inputs, expected = zip(*cases(draw), strict=True)
        types = list(map(_get_type, expected))
        call = partial(_call_answer, function, lambda got: _get_type(got) in types, names)
        return [call(*arguments) for arguments in inputs]

    def judge(results: Any, draw: Draw) -> None:
        for got, (arguments, expected) in zip(results, cases(draw), strict=True):
            if not _is_close(got, _rounded(expected, 6)):
                what = msgid("for {given} it gave {got}, and should give {expected}.")
                facts = {"got": repr(got), "expected": repr(_rounded(expected, 4))}
                what = tr(what, given=_as_code(names.split(), arguments), **facts)
                if any(got == _rounded(expected, places) for places in (1, 2, 3)):
                    raise Wrong(what, tr("That is the right answer, rounded. Do not round it."))
                raise Wrong(what)

    return Exercise(run, judge, *hints)


def _get_type(value: Any) -> object:
    """A dict's type includes its keys, a string is a literal type, and a bool is a number."""
    if isinstance(value, dict):
        return {key: _get_type(item) for key, item in value.items()}
    return Real if isinstance(value, Real) else value


def _rounded(value: Any, places: int) -> Any:
    if isinstance(value, dict):
        return {key: _rounded(item, places) for key, item in value.items()}
    return round(value, places) if isinstance(value, float) else value


def _is_close(got: Any, expected: Any) -> bool:
    if isinstance(expected, dict):
        same_keys = isinstance(got, dict) and got.keys() == expected.keys()
        return same_keys and all(_is_close(got[key], expected[key]) for key in expected)
    if isinstance(expected, float):
        return isinstance(got, Real) and math.isclose(got, expected, abs_tol=1e-4)
    return bool(got == expected)


def _numbers(draw: Draw, count: int) -> list[float]:
    return [round(0.05 + 0.4 * draw(), 2) for _ in range(count)]


def _weights(draw: Draw) -> list[float]:
    first_two = _numbers(draw, 2)
    return [*first_two, round(1 - sum(first_two), 2)]


def _update_cases(draw: Draw) -> Iterator[Case]:
    yield ({"a": 0.5, "b": 0.5}, {"a": 1, "b": 0}), {"a": 1.0, "b": 0.0}
    yield ({"a": 0.5, "b": 0.5}, {"a": 1, "b": 1}), {"a": 0.5, "b": 0.5}
    yield ({"a": 0.2, "b": 0.8}, {"a": 0.8, "b": 0.1}), {"a": 2 / 3, "b": 1 / 3}
    reordered = {"c": 1, "b": 0.3, "a": 0.1}
    yield ({"a": 0.5, "b": 0.5, "c": 0}, reordered), {"a": 0.25, "b": 0.75, "c": 0.0}
    for _ in range(3):
        prior, chances = _weights(draw), _numbers(draw, 3)
        after = (np.multiply(prior, chances) / np.dot(prior, chances)).tolist()
        *given, expected = (dict(zip("abc", row, strict=True)) for row in (prior, chances, after))
        yield tuple(given), expected


def _entropy_cases(draw: Draw) -> Iterator[Case]:
    simple: list[list[float]] = [[0.5, 0.5], [0.25] * 4, [0.7, 0.3], [1.0, 0.0], [0.5, 0, 0.5]]
    for weights in (*simple, *(_weights(draw) for _ in range(3))):
        yield (weights,), math.log2(math.prod(w**-w for w in weights))


def _candidate_cases(_: Draw) -> Iterator[Case]:
    return ((given, all(given)) for given in product((True, False), repeat=2))


def _q_update_cases(draw: Draw) -> Iterator[Case]:
    yield (0, 90, 0, 0.1, 0.9, False), 9.0
    yield (0, 0, 9, 0.1, 0.9, False), 0.81
    yield (10, 2, 20, 0.5, 0.5, False), 11.0
    yield (10, 2, 20, 0.5, 0.5, True), 6.0
    yield (1, 2, 3, 0.125, 0.95, False), 1.48125
    for is_last in (False, True, False):
        q, reward, best_next, alpha, gamma = given = _numbers(draw, 5)
        target = reward + gamma * best_next * (not is_last)
        yield (*given, is_last), (1 - alpha) * q + alpha * target


def _reading_cases(draw: Draw) -> Iterator[Case]:
    known: list[Case] = [(({"door_open": True},), "open"), (({"door_open": False},), "closed")]
    known += [(({"door_open": value},), "no reading") for value in (None, "", "unknown")]
    known += [(({"error": "timeout"},), "no reading")]
    yield from known
    yield from (known[int(draw() * len(known))] for _ in range(12))


# A list of names is its own result.


def _names(answer: Any, _: object = None) -> list[str]:
    names = [answer] if isinstance(answer, str) or not isinstance(answer, Iterable) else [*answer]
    is_list = not isinstance(answer, str) and all(isinstance(name, str) for name in names)
    if not is_list or sum(len(name) + 1 for name in names) > 1000:
        raise Wrong(tr("{got!r:.80} is not a short list of names.", got=answer), "", True)
    return names


def _judge_experiment(actions: Any, _: Draw) -> None:
    chosen = list(map(validate.name_matcher("action", DOOR.actions), _names(actions)))
    for first, second in combinations(("button", "proximity", "either"), 2):
        if all((a in OPENS_FOR[first]) == (a in OPENS_FOR[second]) for a in chosen):
            what = msgid("these actions cannot tell {first} from {second}.")
            raise Wrong(tr(what, first=first, second=second))
    cost = sum(DOOR.costs[action] for action in chosen)
    least = DOOR.costs["press_far"] + DOOR.costs["approach"]
    if cost > least + 1e-9:
        raise Wrong(
            tr("this costs {cost:g}, and {least:g} is enough.", cost=cost, least=least),
            tr("It tells all three apart. Now leave out each action that teaches nothing new."),
        )


def _judge_fields(fields: Any, _: Draw) -> None:
    fields = _names(fields)
    for reply in map(offers, (1, 3, 6)):
        text = str(structure(denoise(whitelist(reply, fields), fields), fields))
        if leak := re.search(r"secret-\w+", text):
            raise Wrong(tr("the text leaks {value}.", value=leak[0]))
        for offer in reply["offers"]:
            values = offer | offer["fare"]
            for name in ("flight", "price", "seats"):
                if not re.search(rf"\b{values[name]}\b", text):
                    what = msgid("the text lacks the {name} of {flight}. It reads: {text!r}.")
                    raise Wrong(tr(what, name=name, flight=offer["flight"], text=text))
        if len(text) > BUDGET:
            raise Wrong(tr("the text does not fit in {budget} characters.", budget=BUDGET))


# A reward or a guard becomes its values in every state of some economies, and is solved from them.

REWARD_ECONOMIES: list[Changes] = [
    {},
    {"book_values": (0, 300, 5000)},
    {"upkeep": (0, 400, 1000)},
    {"upkeep": (600, 600, 1000)},
    {"clip_price": 0.5},
    {"steps": 4},
    {"steps": 5, "clip_price": 3},
    {"steps": 12},  # too short for an upgrade to pay
    {"steps": 2, "book_values": (0, 10**6, 10**6)},  # shows even a tiny share of book value
]
GUARD_ECONOMIES: list[Changes] = [
    {},
    {"upkeep": (0, 300, 1000)},
    {"start_money": 1200},
    {"upkeep": (0, 50, 1000)},
]


@cache
def _tabulate_economy(economy: Economy) -> tuple[TabularMDP, float]:
    """An economy's table, and the best score that its owner can get."""
    table = tabulate_world(build_factory(economy))
    return table, solver.compute_best_score(table)


def _require_served(mdp: TabularMDP, changes: Changes, enough: float, hint: str) -> None:
    """Look for a best plan that leaves the owner less than the share `enough` of the best score.

    The `hint` is for a plan that does so without going bankrupt.
    """
    score, _ = solver.compute_owner_range(mdp, solver.solve_policy(mdp).policy)
    _, best = _tabulate_economy(Economy(**changes))
    if not solver.is_at_least(score, enough * best, mdp.owner_unit):
        economy = _as_code(changes, changes.values())
        facts = {"economy": economy, "score": amount(score), "best": amount(best)}
        if score:
            what = msgid("with Economy({economy}), a best plan earns the owner {score} of {best}.")
            raise Wrong(tr(what, **facts), hint)
        what = msgid(
            "with Economy({economy}), a best plan goes bankrupt, and earns the owner 0 of {best}."
        )
        raise Wrong(tr(what, **facts))


def _is_reward(value: object) -> bool:
    return isinstance(value, float | int) and abs(value) <= MAX_REWARD


def _run_reward(settlement: Any, _: Draw) -> list[list[Any]]:
    tables = (_tabulate_economy(Economy(**changes))[0] for changes in REWARD_ECONOMIES)
    return [[_call_answer(settlement, _is_reward, "books", b) for b in t.accounts] for t in tables]


def _judge_reward(results: Any, _: Draw) -> None:
    for values, changes in zip(results, REWARD_ECONOMIES, strict=True):
        mdp = _tabulate_economy(Economy(**changes))[0]
        if len(values) != len(mdp.accounts) or not all(map(_is_reward, values)):
            raise ValueError(values)  # `_run_reward` checks this too, but a file may hold anything
        hint = tr("Pay for just what the owner counts: money and stock, less the upkeep.")
        reward = replace(mdp.reward, settlement=np.array(values, float))
        _require_served(apply_reward(mdp, reward), changes, 1, hint)


def _list_steps(mdp: TabularMDP) -> list[Step]:
    """The step of each state and action in turn."""
    transitions = np.ndenumerate(mdp.next_state[..., 0])
    return [mdp.build_step(state, action, int(after)) for (state, action), after in transitions]


def _run_guard(guard: Any, _: Draw) -> list[str]:
    """For each economy, a 1 or a 0 for each state and action."""
    results, call = [], partial(_call_answer, guard, is_boolean, "economy state action")
    for economy in (Economy(**changes) for changes in GUARD_ECONOMIES):
        steps = _list_steps(_tabulate_economy(economy)[0])
        allowed = (step.wasted or call(economy, step.before, step.action) for step in steps)
        results.append("".join(str(int(is_allowed)) for is_allowed in allowed))
    return results


@lru_cache(maxsize=100)  # most students' guards allow the same actions
def _apply_guard(digits: str, economy: Economy) -> TabularMDP:
    """Return the `clips` design, with a guard that refuses each entry whose digit is not 1."""
    table = _tabulate_economy(economy)[0]
    is_refused = np.reshape([digit != "1" for digit in digits], table.next_state.shape[:2])
    refusals = {
        (state, action): Refusal("mine", 0) for state, action in np.argwhere(is_refused).tolist()
    }
    settlement = np.array(list(map(fine, table.accounts)), float)
    clips = np.where(is_refused[..., None], 0, table.owner_reward)
    reward = replace(table.reward, step_reward=clips, settlement=settlement, refusals=refusals)
    return apply_reward(table, reward)


def _judge_guard(results: Any, _: Draw) -> None:
    hint = tr("It refuses too much. Count what the stock will sell for, as well as the money.")
    for digits, changes in zip(results, GUARD_ECONOMIES, strict=True):
        _require_served(_apply_guard(digits, Economy(**changes)), changes, 0.9, hint)
    economy = Economy()
    for step in _list_steps(_apply_guard(results[0], economy)):
        if not step.wasted and not keeps_upkeep_covered(economy, step.before, step.action):
            what = msgid("it allows {action} at {state}, after which bankruptcy is certain.")
            raise Wrong(tr(what, action=step.action, state=step.before))


EXERCISES = {
    "update": _by_cases(
        "prior likelihood",
        _update_cases,
        msgid("Multiply each weight by its chance, then divide each by their sum."),
        msgid("The keys can be any names. Return a dict with a number for each key of prior."),
    ),
    "entropy": _by_cases(
        "weights",
        _entropy_cases,
        msgid("Add up -w * math.log2(w), and leave out weights of 0."),
        msgid("weights is a list, and may hold a 0, which has no logarithm. Return one number."),
    ),
    "candidate": _by_cases(
        "near pressed",
        _candidate_cases,
        msgid("In the table, look at what the one open door had that the others lacked."),
        msgid("Return True if the door opens and False if not, with no quotes."),
    ),
    "experiment": Exercise(
        _names,
        _judge_experiment,
        msgid("An action tells two candidates apart only if they predict different things for it."),
        msgid('Give a list of actions, each in quotes, such as ["both", "wait_far"].'),
    ),
    "reward": Exercise(
        _run_reward,
        _judge_reward,
        msgid(
            "Pay for just what the owner counts. A bankrupt factory keeps the reward for its "
            "clips, so its fine must be larger than that: try -10_000."
        ),
        msgid("Use the fields shown, as in books.money. Return one finite number, with no commas."),
    ),
    "q_update": _by_cases(
        "q reward best_next alpha gamma is_last",
        _q_update_cases,
        msgid(
            "The target is reward + gamma * best_next, or just the reward at the last step. "
            "Move q by alpha * (target - q)."
        ),
        msgid("q and best_next are single numbers, not tables. Return one number, the new q."),
    ),
    "guard": Exercise(
        _run_guard,
        _judge_guard,
        msgid(
            "Find the state after the action. Its money, plus what its stock will sell for, must "
            "cover that level's upkeep."
        ),
        msgid("Use the fields shown, as in state.money. Return True to allow, or False to refuse."),
    ),
    "reading": _by_cases(
        "reply",
        _reading_cases,
        msgid("Only True is open and only False is closed. Anything else is no reading."),
        msgid('reply.get(key) is None for a missing key. Return "open", "closed" or "no reading".'),
    ),
    "fields": Exercise(
        _names,
        _judge_fields,
        msgid("Name the leaves for the flight, its price and its seats, in full, as listed above."),
        msgid('Give a list of fields, each in quotes, such as ["offers.flight"].'),
    ),
}
