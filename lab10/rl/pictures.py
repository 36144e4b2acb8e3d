"""A state's picture is rows of characters. A record holds them as one text, with line breaks."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from lab10 import validate
from lab10.i18n import Phrase
from lab10.limits import MAX_ITEMS

AGENT, WALL = "@", "#"
OFFSETS = {"up": (-1, 0), "right": (0, 1), "down": (1, 0), "left": (0, -1)}  # row, column

Position = tuple[int, int]  # row, column; (0, 0) is the top left


def read_picture(rows: Any, subject: Phrase) -> list[str]:
    """Accept one text, a list of texts, or a list of lists of characters."""
    try:
        lines = rows.strip("\r\n").splitlines() if isinstance(rows, str) else rows
        lines = [line if isinstance(line, str) else "".join(line) for line in lines]
    except TypeError:
        lines = []
    validate.require(any(lines), subject, "rows of characters", rows)
    validate.at_most("The number of tiles", len(lines) * max(map(len, lines)), MAX_ITEMS)
    return [line if line.isprintable() else validate.printable(line) for line in lines]


def locate_tile(picture: str, tile: str) -> Position:
    before = picture.partition(tile)[0]
    return before.count("\n"), len(before.rpartition("\n")[2])


def locate_agent(pictures: Sequence[str]) -> list[Position]:
    """Return the agent's position in each picture, or nothing if no character can be the agent.

    It is `@` or else, among the characters that each picture has once, the one that moves most.
    """
    positions: dict[str, list[Position]] = {}
    for tile in (tile for tile, count in Counter(pictures[0]).items() if count == 1):
        if tile.strip() and all(picture.count(tile) == 1 for picture in pictures):
            positions[tile] = [locate_tile(picture, tile) for picture in pictures]
    moving = [path for path in positions.values() if len(set(path)) > 1]
    return positions.get(AGENT) or max(moving, key=lambda path: len(set(path)), default=[])


def subtract_picture(picture: str, base: str) -> str:
    """Blank each row that is the same in `base`, so that a map is not saved for each state."""
    base_rows = dict(enumerate(base.split("\n")))
    rows = enumerate(picture.split("\n"))
    return "\n".join("" if row == base_rows.get(index) else row for index, row in rows)


def restore_picture(difference: str, base: str) -> str:
    base_rows = base.split("\n")
    return "\n".join(row or base_rows[index] for index, row in enumerate(difference.split("\n")))
