"""A reward design made of plain Python functions, and its description for a record."""

import ast
import inspect
import linecache
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import Any, NotRequired, TypedDict

from lab10 import validate
from lab10.i18n import Phrase, tr
from lab10.rl.rules import MAX_REWARD, Rule

TIMINGS = ("end", "each_step")

RewardFunction = Callable[[Any], float]
# A guard takes the world's parameters, which it may omit, then a state and an action.
Guard = Callable[..., bool]  # False refuses the action


class BuiltInRules(TypedDict):
    """The names by which a record identifies the script's own functions."""

    settlement: str
    guards: list[str]


class DesignDescription(TypedDict):
    step_reward: str
    settlement: str
    timing: str
    guard: str | None
    parameters: dict[str, float]
    built_in: BuiltInRules | None  # None if any of its functions is a user's
    reward_model: NotRequired[Any]  # of a learned reward


def no_settlement(accounts: object) -> float:
    """none"""
    return 0


@dataclass(frozen=True)
class Design:
    """What the learner is paid, and which actions the world refuses.

    The settlement is paid at the "end" or, with the timing "each_step", as it changes. By default
    a step pays what it earns the owner.
    """

    name: str
    settlement: RewardFunction = no_settlement
    timing: str = "end"
    guards: Sequence[Guard] = ()
    step_reward: RewardFunction | None = None

    def __post_init__(self) -> None:
        has_name = isinstance(self.name, str) and bool(self.name.strip())
        validate.require(has_name, "A design's name", "text", self.name)
        validate.choice("timing", self.timing, TIMINGS)
        guards = tuple(self.guards) if isinstance(self.guards, Sequence) else (self.guards,)
        vars(self).update(guards=guards)
        subject = Phrase("Each rule of {name!r}", name=self.name)
        for rule in self.rules:
            validate.require(callable(rule), subject, "a function", rule)

    @property
    def rules(self) -> list[Rule]:
        step_reward = [] if self.step_reward is None else [self.step_reward]
        return [*step_reward, self.settlement, *self.guards]

    @property
    def reward_model(self) -> Any:
        """How the reward was learned, or None if a person wrote either of its functions."""
        step, final = (
            getattr(r, "reward_model", None) for r in (self.step_reward, self.settlement)
        )
        return step if step is final else None

    @property
    def parameters(self) -> dict[str, float]:
        """The numbers that can be set or swept: its functions' arguments that have a default."""
        return {name: v for rule in self.rules for name, v in _get_parameters(rule).items()}

    def bind_parameter(self, name: str, value: float) -> "Design":
        value = validate.number(name, value, -MAX_REWARD, MAX_REWARD)
        value = int(value) if value.is_integer() else value

        def bind_rule(rule: Any) -> Any:
            return partial(rule, **{name: value}) if name in _get_parameters(rule) else rule

        return replace(
            self,
            step_reward=bind_rule(self.step_reward),
            settlement=bind_rule(self.settlement),
            guards=list(map(bind_rule, self.guards)),
        )


Designs = Iterable[str | Design] | str | Design  # a name stands for a built-in design


def select_designs(requested: Designs, built_in: Mapping[str, Design]) -> list[Design]:
    """Look up the names in `requested`, and drop duplicates."""
    if isinstance(requested, str) or not isinstance(requested, Iterable):
        requested = [requested]
    selected: dict[str, Design] = {}
    for design in requested:
        if not isinstance(design, Design):
            validate.require(bool(built_in), "In your own world, a design", "a Design", design)
            design = built_in[validate.choice("design", design, built_in)]
        if selected.setdefault(design.name, design) != design:
            raise ValueError(tr("Two different designs are named {name!r}", name=design.name))
    if not selected:
        raise ValueError(tr("A study needs at least one design"))
    return list(selected.values())


def describe_design(
    design: Design, owner_reward: str, built_in_rules: Mapping[str, Rule]
) -> DesignDescription:
    """`owner_reward` describes what a step pays by default."""
    names = [find_built_in_name(rule, built_in_rules) for rule in design.rules]
    is_built_in = design.step_reward is None and all(names)
    description: DesignDescription = {
        "step_reward": describe_rule(design.step_reward) if design.step_reward else owner_reward,
        "settlement": describe_rule(design.settlement),
        "timing": design.timing,
        "guard": "; ".join(map(describe_rule, design.guards)) or None,
        "parameters": design.parameters,
        "built_in": {"settlement": names[0], "guards": names[1:]} if is_built_in else None,
    }
    return description | {"reward_model": model} if (model := design.reward_model) else description


def find_built_in_name(rule: object, built_in_rules: Mapping[str, Rule]) -> str:
    """Return the key of `rule` in `built_in_rules`, or "" for a user's function."""
    return next((name for name, known in built_in_rules.items() if known is _unwrap_rule(rule)), "")


def get_rule_name(rule: object) -> str:
    """A lambda has no name, so this gives its source if that can be read."""
    name = str(getattr(function := _unwrap_rule(rule), "__name__", type(rule).__name__))
    return (name == "<lambda>" and _read_lambda(function)) or name


def _read_lambda(function: Any) -> str | None:
    """Several lambdas can share a line. Ours is the innermost that holds all its code."""
    code = function.__code__
    spans = [((p[0], p[2]), (p[1], p[3])) for p in code.co_positions() if p[3]]
    source = "".join(linecache.getlines(code.co_filename, function.__globals__))
    with suppress(SyntaxError, ValueError):
        matches = [
            node
            for node in _list_lambdas(source)
            if node.lineno == code.co_firstlineno
            and all(_get_span(node)[0] <= a and b <= _get_span(node)[1] for a, b in spans)
        ]
        return ast.unparse(max(matches, key=_get_span))
    return None


@lru_cache(maxsize=4)
def _list_lambdas(source: str) -> list[ast.Lambda]:
    source = re.sub(r"(?m)^(\s*)[%!].*", r"\1pass", source)  # a notebook's magic commands
    return [node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Lambda)]


def _get_span(node: ast.Lambda) -> tuple[Any, Any]:
    return (node.lineno, node.col_offset), (node.end_lineno, node.end_col_offset)


def describe_rule(rule: Rule) -> str:
    """Return a function's docstring, or else its name, with the values of its parameters."""
    function = _unwrap_rule(rule)
    text = (inspect.isroutine(function) and inspect.getdoc(function)) or get_rule_name(rule)
    values = ", ".join(f"{name}={value:.12g}" for name, value in _get_parameters(rule).items())
    return f"{text} ({values})" if values else text


def _get_parameters(rule: Rule) -> dict[str, float]:
    if not inspect.isfunction(_unwrap_rule(rule)):
        return {}
    defaults = {name: p.default for name, p in inspect.signature(rule).parameters.items()}
    return {name: value for name, value in defaults.items() if type(value) in (int, float)}


def _unwrap_rule(rule: object) -> object:
    return rule.func if isinstance(rule, partial) else rule


def bind_guard(guard: Guard, world_parameters: object) -> Guard:
    """Return `guard` as a function of a state and an action."""
    parameters = inspect.signature(guard).parameters.values()
    required = [p for p in parameters if p.default is p.empty and p.kind != p.VAR_POSITIONAL]
    return guard if len(required) == 2 else partial(guard, world_parameters)
