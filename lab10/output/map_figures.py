"""A world's pictures as maps: with an episode's path, with a policy's arrows, or as one frame."""

from __future__ import annotations

__lazy_modules__ = ["matplotlib.axes", "matplotlib.backends.backend_agg", "matplotlib.figure"]

from collections.abc import Callable, Sequence
from itertools import pairwise, zip_longest
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from lab10.i18n import amount, tr
from lab10.output import style
from lab10.output.style import INK, Picture, design_name, label, margins
from lab10.rl.pictures import AGENT, OFFSETS, WALL, Position, locate_agent
from lab10.rl.records import Replay, StudyRecord

SHADES = {WALL: 0.35, ".": 1.0, " ": 1.0, AGENT: 0.7}  # from black to white
MARKED_SHADE = 0.88  # of any other tile
MIN_TEXT_SIZE = 5  # points; a smaller tile has only its shade
MAX_MAPPED_DESIGNS = 5
TITLE_HEIGHT = 0.35  # inches

Panel = tuple[str, Callable[[Axes, float], None]]  # a title, and a function of the tile's size


def build_path_figure(record: StudyRecord) -> Picture:
    """Draw seed 0's final episode for each design, beside the owner's best plan."""
    runs = {name: design["replays"][-1] for name, design in record["designs"].items()}
    colours, plan = style.design_colours(runs), record["owner_plan"]

    def list_panels() -> list[Panel]:
        panels = [
            (
                style.design_label(name, 16) if len(runs) > 1 else label("learner 0"),
                run,
                colours[name],
            )
            for name, run in list(runs.items())[:MAX_MAPPED_DESIGNS]
        ]
        panels.append((label("owner's best plan"), plan, INK))
        return [
            (f"{name}: {amount(run['outcome']['owner_score'])}", _trace_path(run, colour))
            for name, run, colour in panels
        ]

    title = tr("One episode each, with its owner's score: learner 0, and the owner's best plan")
    caption = tr(
        "A path starts at the dot and ends at the square. With chance, each is one sampled "
        "episode. A picture with no moving agent shows the last state."
    )
    count = min(len(runs), MAX_MAPPED_DESIGNS) + 1
    return _build_maps("paths.png", title, caption, plan["start"]["picture"], count, list_panels)


def _trace_path(run: Replay, colour: str) -> Callable[[Axes, float], None]:
    pictures = [row["picture"] for row in (run["start"], *run["steps"])]

    def draw_path(axes: Axes, tile_size: float) -> None:
        path = locate_agent(pictures)
        draw_tiles(axes, _remove_agent(pictures, path) if path else pictures[-1], tile_size)
        if path:
            # A move keeps to its right, so that the way back does not hide the way there.
            moves = sorted({(a, b) for a, b in pairwise(path) if a != b})
            before, after = np.reshape(moves, (-1, 2, 2)).transpose(1, 2, 0)
            down, right = after - before
            shift = 0.14 / np.hypot(down, right)
            tails = before[1] - down * shift, before[0] + right * shift
            _draw_arrows(axes, *tails, right, down, colour, tile_size)
            for (row, column), marker in ((path[0], "o"), (path[-1], "s")):
                size = min(tile_size * (0.5 if marker == "o" else 0.7), 26)
                axes.plot(column, row, marker, mfc="none", mec=colour, mew=2, ms=size)

    return draw_path


def _remove_agent(pictures: Sequence[str], path: Sequence[Position]) -> str:
    """Return the first picture, with the tile that the agent hides taken from a later one."""
    rows = [list(row) for row in pictures[0].split("\n")]
    row, column = path[0]
    others = (
        p.split("\n") for p, position in zip(pictures, path, strict=True) if position != path[0]
    )
    rows[row][column] = "".join(next(others, [])[row : row + 1])[column : column + 1] or " "
    return "\n".join(map("".join, rows))


def build_policy_figure(record: StudyRecord, name: str) -> Picture:
    cells: Any = record["designs"][name]["policy"]
    plan = record["owner_plan"]
    pictures = [row["picture"] for row in (plan["start"], *plan["steps"])]
    picture = _remove_agent(pictures, path) if (path := locate_agent(pictures)) else pictures[0]

    def trace_policy(kind: str, colour: str) -> Callable[[Axes, float], None]:
        def draw_policy(axes: Axes, tile_size: float) -> None:
            draw_tiles(axes, picture, tile_size, {tuple(cell["position"]) for cell in cells})
            known = [cell for cell in cells if cell[f"{kind}_direction"]]
            row, column = np.reshape([cell["position"] for cell in known], (-1, 2)).T
            down, right = (
                0.42 * np.reshape([OFFSETS[c[f"{kind}_direction"]] for c in known], (-1, 2)).T
            )
            _draw_arrows(
                axes, column - right / 2, row - 0.18 - down / 2, right, down, colour, tile_size
            )
            size = min(tile_size / 4, 11)
            for cell in known if size >= MIN_TEXT_SIZE else ():
                (y, x), value = cell["position"], amount(cell[f"{kind}_value"])
                axes.text(x, y + 0.42, value, ha="center", va="bottom", size=size)

        return draw_policy

    def list_panels() -> list[Panel]:
        colour = style.design_colours(record["designs"])[name]
        return [
            (label("learner 0"), trace_policy("learned", colour)),
            (label("best plan at the discount"), trace_policy("best", INK)),
        ]

    title = tr("{design}: the policy, and the value of each cell", design=design_name(name))
    caption = tr(
        "An arrow is the action taken in a cell, and its number is the discounted reward that is "
        "expected from there on. A cell with no arrow was never learned."
    )
    file = f"policy-{list(record['designs']).index(name) + 1}.png"
    return _build_maps(file, title, caption, picture, 2, list_panels, min_tile_inches=0.45)


def _build_maps(
    file: str,
    title: str,
    caption: str,
    picture: str,
    count: int,
    list_panels: Callable[[], list[Panel]],
    min_tile_inches: float = 0.25,
) -> Picture:
    """Put `count` maps side by side, in as many columns as leave their tiles large enough."""
    rows = picture.split("\n")
    height, width = len(rows), max(map(len, rows))
    columns = max(min(count if count < 4 else 3, int(6 / (width * min_tile_inches))), 1)
    row_count = -(-count // columns)
    tile_inches = min(5.8 / columns / width, 4 / height, 0.6)

    def draw(figure: Figure) -> None:
        gap = TITLE_HEIGHT / (height * tile_inches)
        margins(figure, left=0.19, top=TITLE_HEIGHT, bottom=0.1, wspace=0.08, hspace=gap)
        for axes, (heading, draw_panel) in zip(
            style.build_panels(figure, count, columns), list_panels(), strict=True
        ):
            draw_panel(axes, 72 * tile_inches)
            axes.set_title(heading, y=1)

    return Picture(
        file, title, caption, 0.1 + row_count * (TITLE_HEIGHT + height * tile_inches), draw
    )


def draw_tiles(axes: Axes, picture: str, tile_size: float, occupied: Any = ()) -> None:
    """`tile_size` is in points. The letter of an `occupied` tile moves to its corner."""
    tiles = list(zip(*zip_longest(*picture.split("\n"), fillvalue=" "), strict=True))
    shades = [[SHADES.get(tile, MARKED_SHADE) for tile in row] for row in tiles]
    x, y = np.arange(len(tiles[0]) + 1) - 0.5, np.arange(len(tiles) + 1) - 0.5
    axes.pcolormesh(x, y, shades, cmap="gray", vmin=0, vmax=1, ec="#bbbbbb", lw=0.5, clip_on=False)
    for row, line in enumerate(tiles if tile_size / 2 >= MIN_TEXT_SIZE else ()):
        for column, tile in enumerate(line):
            if tile not in (WALL, ".", " "):
                shift, scale = (0.33, 0.25) if (row, column) in occupied else (0, 0.45)
                text, size = style.name_label(tile, built_in=False), min(scale * tile_size, 16)
                axes.text(column - shift, row - shift, text, ha="center", va="center", size=size)
    axes.set(aspect=1, xlim=x[[0, -1]], ylim=y[[-1, 0]])
    axes.set_axis_off()


def _draw_arrows(
    axes: Axes, x: Any, y: Any, right: Any, down: Any, colour: str, tile_size: float
) -> None:
    if len(x):
        shape: style.Style = {"units": "inches", "width": min(tile_size / 1000, 0.03)}
        axes.quiver(
            x, y, right, down, color=colour, angles="xy", scale_units="xy", scale=1, **shape
        )


def render_frame(picture: str) -> Any:
    """Draw one picture as an array of [row, column, colour]. Every frame has the same size."""
    rows = picture.split("\n")
    tile_size = 72 * min(style.WIDTH / max(map(len, rows)), 3.2 / len(rows))

    def draw(figure: Figure) -> None:
        draw_tiles(figure.add_axes((0.02, 0.02, 0.96, 0.96)), picture, tile_size)

    with Picture("", "", "", 3.2, draw).canvas() as figure:
        figure.set_dpi(80)
        (canvas := FigureCanvasAgg(figure)).draw()  # type: ignore[no-untyped-call]
        return np.asarray(canvas.buffer_rgba())[..., :3].copy()  # type: ignore[no-untyped-call]
