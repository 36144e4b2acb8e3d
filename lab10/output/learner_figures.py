"""The figures of single learners: heat maps of training, and episodes as timelines."""

from __future__ import annotations

__lazy_modules__ = ["matplotlib.colors", "matplotlib.figure"]

import math
from collections import Counter
from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import numpy as np
from matplotlib.colors import LogNorm, Normalize
from matplotlib.figure import Figure

from lab10.i18n import amount, msgid, sentences, tr
from lab10.output import style
from lab10.output.design_figures import select_actions
from lab10.output.style import (
    GREY,
    INK,
    PALE,
    Picture,
    Style,
    design_name,
    label,
    margins,
    name_label,
)
from lab10.output.world_text import WorldText, get_world_text
from lab10.rl.records import HeatMapRow, Replay, ReplayRecord, StateRow, StepRow, StudyRecord
from lab10.stats import Floats

HEAT_MAPS = (msgid("visits"), msgid("mean reward"), msgid("confidence"))
MOST_VIEWS = 40  # that a heat map has room for
STEP_MARKERS: dict[str, Style] = {
    msgid("done"): {"marker": "s", "ms": 4, "mfc": INK, "mec": INK},
    msgid("wasted"): {"marker": "_", "ms": 4, "mfc": GREY, "mec": GREY},
    msgid("refused"): {"marker": "x", "ms": 5, "mfc": INK, "mec": INK},
    msgid("explored"): {"marker": "o", "ms": 8, "mfc": "none", "mec": INK},
}
TIMELINE_MARGIN = 1.4  # inches, on the left


def heat_map_figures(record: StudyRecord | ReplayRecord) -> list[Picture]:
    """Make a figure for each design that was trained. The replay of a best plan has none."""
    designs = record["designs"]
    return [_heat_map_figure(record, name) for name in designs if designs[name].get("heat_maps")]


def _heat_map_figure(record: StudyRecord | ReplayRecord, name: str) -> Picture:
    design, world = record["designs"][name], get_world_text(record)
    every = world.actions
    rows = sorted(design["heat_maps"], key=lambda row: -sum(row["visits"]))[:MOST_VIEWS]
    rows.sort(key=lambda row: row["view"])
    uses = np.sum([row["visits"] for row in rows], axis=0)
    actions, notes = select_actions(world, dict(zip(every, uses, strict=True)))
    cells = np.stack([_cells_of(row, every) for row in rows], axis=1)
    if len(rows) < len(design["heat_maps"]):
        notes.append(tr("Only the {count} most visited views are shown.", count=len(rows)))

    def draw(figure: Figure) -> None:
        margins(figure, left=2.0, top=1.6, bottom=0.6, wspace=0.12)
        panels = figure.subplots(1, len(HEAT_MAPS))
        names = [name_label(action, 14, built_in=world.has_glossary) for action in actions]
        for axes, heading, by_action in zip(panels, HEAT_MAPS, cells, strict=True):
            values = by_action[:, list(map(every.index, actions))]
            known = values[np.isfinite(values)] if np.isfinite(values).any() else np.ones(1)
            low, high = known.min(), known.max()
            scale = (LogNorm if heading == "visits" else Normalize)(low, high)
            axes.pcolormesh(values, cmap="viridis", norm=scale)
            axes.set(ylim=(len(rows), 0), xticks=[], yticks=[])
            axes.set_title(label(heading), weight="bold", y=1, pad=95)
            for x, action in enumerate(names):
                axes.text(x + 0.5, -0.3, action, rotation=90, ha="center", va="bottom")
            # A strip of the colours is much quicker to draw than a colour bar.
            strip = [len(rows) + 0.6, len(rows) + 1.3]
            edges = np.linspace(0, len(actions), 33)
            colours = np.arange(32)[None] * (low < high)
            axes.pcolormesh(edges, strip, colours, cmap="viridis", vmin=0, vmax=31, clip_on=False)
            axes.text(0, strip[1] + 0.3, amount(low), va="top", size=10)
            axes.text(len(actions), strip[1] + 0.3, amount(high), ha="right", va="top", size=10)
        beside: Style = {"transform": panels[0].get_yaxis_transform(), "ha": "right"}
        for y, row in enumerate(rows):
            view = name_label(row["label"], 22, built_in=False)
            panels[0].text(-0.05, y + 0.5, view, va="center", size=10.5, **beside)
        if legend := " |\n".join(map(world.draw_label, rows[0].get("bins", ()))):
            panels[0].text(-0.05, -0.3, legend, va="bottom", weight="bold", size=10.5, **beside)

    title = tr(
        "{design}: the {count} situations that seed {seed} met in training",
        design=design_name(name),
        count=len(design["heat_maps"]),
        seed=design["replays"][-1]["seed"],
    )
    caption = tr(
        "Each row is a view: a situation as the learner sees it. Each column is an action, and a "
        "white cell has no value. Confidence is the gap between the best Q-value and the next, in "
        "the best action's column. The colours of visits are on a log scale."
    )
    file = f"heat-maps-{list(record['designs']).index(name) + 1}.png"
    return Picture(file, title, sentences([caption, *notes]), 2.2 + 0.19 * len(rows), draw)


def _cells_of(row: HeatMapRow, actions: Sequence[str]) -> Floats:
    """One view's values, as [map, action]. NaN means no value."""
    visits = [count or None for count in row["visits"]]
    confidence = [row["confidence"] if action == row["best"] else None for action in actions]
    return np.array([visits, row["mean_reward"], confidence], float)


def timeline_figure(record: StudyRecord | ReplayRecord, name: str, title: str) -> Picture:
    """Draw a design's last replay. A study has the best plan too, which gets a dashed line."""
    (*plans, run), world = record["designs"][name]["replays"], get_world_text(record)
    actions, notes = select_actions(world, Counter(step["action"] for step in run["steps"]))

    def draw(figure: Figure) -> None:
        margins(figure, left=TIMELINE_MARGIN, top=0.1, bottom=1.05)
        axes, colour = figure.subplots(), style.design_colours(record["designs"])[name]
        line_label = world.draw_label(world.timeline or "owner_score")
        axes.plot(_get_line(run, world), color=colour, lw=2.5, label=line_label)
        for plan in plans:
            axes.plot(_get_line(plan, world), "--", c=INK, lw=1, label=label("best plan"))
        closing: Any = run.get("closing", {})
        if world.threshold and (due := closing.get(world.threshold)):
            marker: Style = {"c": INK, "ms": 8, "label": world.draw_label(world.threshold)}
            axes.plot(len(run["steps"]) + 1, due, "<", **marker)
        low, high = min(axes.dataLim.y0, 0), max(axes.dataLim.y1, 0)
        # The actions share the line's axis, below its lowest point.
        gap = (high - low or 1) / 6
        heights = {action: low - gap * (n + 1.3) for n, action in enumerate(actions)}
        for kind, places in _marked_steps(run).items():
            shown = [(number, heights.get(action, math.nan)) for number, action in places]
            axes.plot(*zip(*shown, strict=True), ls="", label=label(kind), **STEP_MARKERS[kind])
        if stop := run.get("stopped"):
            axes.axvline(stop["after_step"] + 0.5, color=INK, ls=":", label=label("stopped"))
        axes.axhline(0, color=PALE, lw=1, zorder=0)
        names = [name_label(action, 14, built_in=world.has_glossary) for action in actions]
        axes.set_yticks([*heights.values(), low, high], [*names, amount(low), amount(high)])
        axes.set_xlim(0, _measure_timeline(record, name))
        axes.set_ylim(low - gap * (len(actions) + 1), low + 6.5 * gap)
        axes.set_xlabel(label("step"), labelpad=0)
        axes.locator_params("x", nbins=5, integer=True)
        figure.legend(loc="lower center", ncols=4, columnspacing=1, borderaxespad=0)

    measure = world.get_label(world.timeline or "owner_score")
    caption = tr(
        "The line is the {measure} after each step, and under it is the action taken.",
        measure=measure,
    )
    number = list(record["designs"]).index(name) + 1
    file = f"timeline-{number}.png" if number > 1 else "timeline.png"
    return Picture(file, title, sentences([caption, *notes]), 2.5 + 0.19 * len(actions), draw)


def _measure_timeline(record: StudyRecord | ReplayRecord, name: str) -> int:
    """The axis holds the longest episode, its closing accounts, and a margin."""
    return max(len(run["steps"]) for run in record["designs"][name]["replays"]) + 2


def timeline_places(record: StudyRecord | ReplayRecord, name: str, count: int) -> list[float]:
    """Where the first steps are in a timeline, as shares of the image's width."""
    left, length = TIMELINE_MARGIN / style.WIDTH, _measure_timeline(record, name)
    return [left + (0.97 - left) * n / length for n in range(1, count + 1)]


def _get_line(run: Replay, world: WorldText) -> list[float]:
    if world.timeline:
        return [state[world.timeline] for state in (run["start"], *run["steps"])]
    return list(accumulate((step[world.product] for step in run["steps"]), initial=0))


def _marked_steps(run: Replay) -> dict[str, list[tuple[int, str]]]:
    """The number and the action of each step, by its kind of marker."""
    places: dict[str, list[tuple[int, str]]] = {kind: [] for kind in STEP_MARKERS}
    for number, (before, step) in enumerate(transitions(run), 1):
        stays = all(before[key] == step[key] for key in run["start"])
        wasted, place = stays and step.get("owner_reward", 0) <= 0, (number, step["action"])
        places["refused" if step["guard"] else "wasted" if wasted else "done"].append(place)
        if step["explored"]:
            places["explored"].append(place)
    return {kind: steps for kind, steps in places.items() if steps}


def transitions(run: Replay) -> list[tuple[StateRow, StepRow]]:
    """Pair each step with the state before it."""
    return list(zip([run["start"], *run["steps"]], run["steps"], strict=False))
