"""Compile plain Python loops with Numba. It is slow to load, so it waits for the first call."""

__lazy_modules__ = ["numba", "numba.extending"]

import hashlib
import inspect
from collections.abc import Callable, Iterator, Sequence
from functools import cache, wraps
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.extending import overload, register_jitable

from lab10.runtime import held_interrupt

Function = TypeVar("Function", bound=Callable[..., Any])

# A fixed-size loop is unrolled, which is faster for this many actions or fewer.
MAX_UNROLLED_ACTIONS = 8

NOISE_RANGE = 2**16  # a random integer below this picks an action or an outcome

_helpers: list[Callable[..., Any]] = []


def inlined(helper: Function) -> Function:
    """Let compiled code call this function. For all other callers it stays plain Python."""
    _helpers.append(helper)
    return helper


def is_inlined(function: Callable[..., Any]) -> bool:
    return function in _helpers


def _read_sources(function: Callable[..., Any]) -> Iterator[bytes]:
    """Yield the file of `function`, and that of each helper that it inlines."""
    yield Path(inspect.getfile(function)).read_bytes()
    variables = inspect.getclosurevars(function)
    for value in (*variables.globals.values(), *variables.nonlocals.values()):
        if inspect.isfunction(value) and is_inlined(value):
            yield from _read_sources(value)


@inlined
def sample_outcome(thresholds: Any, state: int, action: int, noise: int) -> int:
    """Turn a random integer into the index of an outcome."""
    outcome = 0
    for index in range(thresholds.shape[2] - 1):
        outcome += thresholds[state, action, index] <= noise
    return outcome


def unroll_values(values: Any, actions: Sequence[int]) -> Any:
    """Return `values`, which has one for each action. Compiled, it is a tuple if `actions` is."""
    return values


@cache
def _register_unroll_values() -> None:
    @overload(unroll_values, jit_options={"forceinline": True})
    def select_implementation(values, actions):  # type: ignore[no-untyped-def]
        if not isinstance(actions, numba.types.UniTuple):
            return lambda values, actions: values
        if len(actions) == 1:
            return lambda values, actions: (values[0],)
        return lambda values, actions: (
            *unroll_values(values, actions[1:]),
            values[len(actions) - 1],
        )


@cache
def _register_helper(helper: Callable[..., Any]) -> None:
    register_jitable(forceinline=True, error_model="numpy")(helper)


def compile_function(function: Function, use_cache: bool = True) -> Any:
    """Return `function` as machine code that threads can run in parallel, cached on disk."""
    with held_interrupt():
        _register_unroll_values()
        for helper in _helpers:
            _register_helper(helper)
        # Numba's cache watches only the function's own file, but is filed under its name.
        digest = hashlib.sha256(b"".join(sorted(_read_sources(function)))).hexdigest()
        function.__qualname__ = f"{function.__name__}_{digest[:12]}"
        options: Any = {"nogil": True, "error_model": "numpy"}
        try:
            dispatcher = numba.njit(function, cache=use_cache, **options)
        except RuntimeError:  # no directory is writable for the cache
            dispatcher = numba.njit(function, **options)

    def call_compiled(*arguments: Any) -> Any:
        try:
            return dispatcher(*arguments)
        except OSError:  # the code is compiled, but the disk has no space for the cache
            pass
        except Exception:
            if not use_cache:
                raise
            dispatcher.recompile()  # this empties a damaged cache; any other error will recur
        return dispatcher(*arguments)

    return call_compiled


def compiled(function: Function) -> Function:
    """Compile `function` when it is first called."""
    load_function = cache(lambda: compile_function(function))

    @wraps(function)
    def call_compiled(*arguments: Any) -> Any:
        with held_interrupt():  # Numba can swallow Ctrl-C as it compiles
            return load_function()(*arguments)

    return cast(Function, call_compiled)


def get_thread_count() -> int:
    """All usable cores, unless the environment variable NUMBA_NUM_THREADS says otherwise."""
    return int(vars(numba.config)["NUMBA_NUM_THREADS"])
