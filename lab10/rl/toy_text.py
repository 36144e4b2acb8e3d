"""Read one of Gymnasium's toy-text environments, which hold their rules as a table."""

import re
import warnings
from typing import Any

from lab10 import validate
from lab10.i18n import tr
from lab10.rl.pictures import AGENT, WALL

DEFAULT_STEPS = 100  # for an environment with no time limit
DIRECTIONS = {
    "FrozenLakeEnv": ("left", "down", "right", "up"),
    "CliffWalkingEnv": ("up", "right", "down", "left"),
}
# Gymnasium's text pictures mark things by terminal colours. These make them plain tiles.
TILE_SUBSTITUTIONS = (
    (r"(\x1b\[[\d;]+m)*\x1b\[4\dm.|\bx\b", AGENT),
    (r"\x1b\[34;1m.", "P"),  # Taxi's passenger ...
    (r"\x1b\[35m(?![P@]).", "D"),  # ... and destination
    (r"\x1b\[[\d;]+m|(?<=[@oCT])  (?=[@oCT])", ""),
    (r"[oF:]", "."),
    (r"[|+-]", WALL),
)


def read_environment(name: str, steps: int | None, options: dict[str, Any]) -> dict[str, Any]:
    """Return the arguments of `World.from_outcomes`. A state is the environment's observation."""
    gymnasium = validate.import_extra("gymnasium", "gym")
    try:
        with warnings.catch_warnings(action="ignore"):  # the errors say the same
            wrapped = gymnasium.make(name, **options | {"render_mode": "ansi"})
    except Exception as error:
        cause = str(error).partition(" was raised from")[0]
        raise ValueError(
            tr("Gymnasium cannot make {name!r}: {cause}", name=name, cause=cause)
        ) from None
    env = wrapped.unwrapped
    has_table = hasattr(env, "P") and hasattr(env, "initial_state_distrib")
    if not has_table or getattr(env, "fickle_passenger", False):
        raise ValueError(tr("{name!r} does not hold all its rules in a table, as P", name=name))
    transitions = (t for row in env.P.values() for outcomes in row.values() for t in outcomes)
    terminal = {int(after) for p, after, _, terminated in transitions if p and terminated}

    def list_outcomes(state: int, action: int) -> list[tuple[int, float, float]]:
        outcomes = env.P[state][action]
        if any(p and after in terminal and not ended for p, after, _, ended in outcomes):
            raise ValueError(tr("a state ends the episode after some transitions only"))
        return [(int(after), p, reward) for p, after, reward, _ in outcomes]

    def render_state(state: int) -> list[str]:
        env.s, env.lastaction = state, None
        text = env.render()
        for pattern, tile in TILE_SUBSTITUTIONS:
            text = re.sub(pattern, tile, text)
        return list(text.strip("\n").splitlines())

    return {
        "list_outcomes": list_outcomes,
        "reward_description": "Gymnasium's reward",
        "name": name,
        "start": {state: float(p) for state, p in enumerate(env.initial_state_distrib) if p},
        "actions": range(env.action_space.n),
        "steps": (wrapped.spec.max_episode_steps or DEFAULT_STEPS) if steps is None else steps,
        "ends": terminal.__contains__,
        "render": render_state if "ansi" in env.metadata["render_modes"] else None,
        "directions": DIRECTIONS.get(type(env).__name__, ()),
    }
