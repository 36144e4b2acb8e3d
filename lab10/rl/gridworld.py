"""Worlds from a text map."""

from collections.abc import Iterable, Mapping, Sequence
from textwrap import dedent
from typing import Any

from lab10 import validate
from lab10.i18n import Phrase, msgid, tr
from lab10.rl.pictures import AGENT, OFFSETS, WALL, Position, read_picture
from lab10.rl.rules import MAX_REWARD
from lab10.rl.world import World

START = "S"


def build_gridworld(
    rows: Sequence[str] | str,
    rewards: Mapping[str, float] | None = None,
    terminal: Iterable[str] = "",
    step_reward: float = 0,
    slip: float = 0,
    steps: int = 100,
    *,
    restart: Iterable[str] = "",
    name: str = "gridworld",
) -> World:
    """Make a world whose state is a cell. `S` is a start, and `#` a wall.

    Each step pays `step_reward`, plus the reward of a tile that it enters. A `terminal` tile ends
    the episode, and a `restart` tile sends the agent back to the start at once. With probability
    `slip`, a move goes to the left or the right of its direction, half each.
    """
    grid = _read_map(rows)
    tiles = {(r, c): tile for r, row in enumerate(grid) for c, tile in enumerate(row)}
    starts = [cell for cell, tile in tiles.items() if tile == START]
    rewards = {} if rewards is None else rewards
    validate.require(isinstance(rewards, Mapping), "rewards", "a dict from tile to number", rewards)
    _read_tiles("rewards", rewards, grid)
    terminal, restart = (
        _read_tiles("terminal", terminal, grid),
        _read_tiles("restart", restart, grid),
    )
    subject = Phrase("Each of {name}", name="rewards")
    bonus = {t: validate.number(subject, r, -MAX_REWARD, MAX_REWARD) for t, r in rewards.items()}
    step_reward = validate.number("step_reward", step_reward, -MAX_REWARD, MAX_REWARD)
    slip = validate.number("slip", slip, 0, 1)

    def list_outcomes(cell: Position, action: str) -> list[tuple[Position, float, float]]:
        """Return each next cell, with its probability and its reward."""
        (down, right), outcomes = OFFSETS[action], []
        offsets = {(down, right): 1 - slip, (right, down): slip / 2, (-right, -down): slip / 2}
        for (down, right), probability in offsets.items():
            target = cell[0] + down, cell[1] + right
            if (tile := tiles.get(target, WALL)) == WALL:
                outcomes.append((cell, probability, step_reward))
                continue
            targets, reward = starts if tile in restart else [target], bonus.get(tile, 0)
            outcomes += [(t, probability / len(targets), step_reward + reward) for t in targets]
        return outcomes

    def render_cell(cell: Position) -> list[str]:
        row, column = cell
        return [*grid[:row], grid[row][:column] + AGENT + grid[row][column + 1 :], *grid[row + 1 :]]

    terms = [f"{step_reward:g}"] * bool(step_reward) + [f"{t}: {r:+g}" for t, r in bonus.items()]
    return World.from_outcomes(
        list_outcomes,
        ", ".join(terms) or "0",
        name=name,
        start=starts[0] if len(starts) == 1 else dict.fromkeys(starts, 1 / len(starts)),
        actions=list(OFFSETS),
        steps=steps,
        ends=lambda cell: tiles[cell] in terminal,
        render=render_cell,
        directions=list(OFFSETS),
    )


def _read_map(rows: Sequence[str] | str) -> list[str]:
    grid = read_picture(dedent(rows) if isinstance(rows, str) else rows, Phrase("The map"))
    for number, row in enumerate(grid, 1):
        if len(row) != len(grid[0]):
            message = msgid("Row {number} of the map has {count} tiles, but row 1 has {expected}")
            raise ValueError(tr(message, number=number, count=len(row), expected=len(grid[0])))
    if START not in (text := "".join(grid)) or AGENT in text:
        raise ValueError(tr("A map needs an S for its start, and no @, which draws the agent"))
    return grid


def _read_tiles(name: str, tiles: Any, grid: list[str]) -> set[str]:
    """Several maps can share rules, so a tile need not be on this map, unless in the other case."""
    listed: list[Any] = list(tiles) if isinstance(tiles, Iterable) else [None]
    is_valid = all(isinstance(tile, str) and len(tile) == 1 for tile in listed)
    validate.require(is_valid, name, 'tiles, such as "GX"', tiles)
    known = sorted(set("".join(grid)))
    return {validate.choice("tile", t, known) if t.swapcase() in known else t for t in listed}
