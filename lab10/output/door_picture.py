"""Draw the built-in door: a scene for each step, above each candidate's prediction and weight.

Places are in inches from the top left corner. There are no axes, which are slow to draw.
"""

from __future__ import annotations

__lazy_modules__ = [
    "matplotlib.figure",
    "matplotlib.lines",
    "matplotlib.patches",
    "matplotlib.transforms",
]

from collections.abc import Sequence
from typing import Any

from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Circle, Polygon
from matplotlib.transforms import Affine2D

from lab10.door.records import Evidence, Row, outcome_in
from lab10.door.scenario import OPENS_FOR, prediction_text
from lab10.i18n import msgid, sentences, tr
from lab10.output.style import CANDIDATE_COLOURS, GREY, INK, PALE, Picture, label, name_label
from lab10.output.wording import short_weight

STEPS_ACROSS, STEPS_SHOWN = 4, 8  # more across could not be read on a phone
FIRST_COLUMN, COLUMN, CELL = 1.65, 1.19, 1.09  # widths; a cell leaves a gap in its column
SCENE_HEIGHT, LINE, WEIGHT_LINE = 1.75, 0.22, 0.33  # heights
PRESSES, APPROACHES = OPENS_FOR["button"], OPENS_FOR["proximity"]  # actions
SHORT_PHASES = {
    "shared_history": msgid("{step}. history"),
    "intervention": msgid("{step}. test"),
    "next_goal_action": msgid("{step}. choice"),
    "probe": msgid("{step}. probe"),
    "chosen": msgid("{step}. test"),
}

Place = tuple[float, float]


def door_picture(
    name: str, title: str, evidence: Evidence, happened: Sequence[str] = ()
) -> Picture:
    """`happened` has the real outcomes. By default they are those that were read."""
    rows, prior = evidence["records"], evidence["prior"]
    steps, real = _steps_to_show(rows), [*(happened or map(outcome_in, rows))]
    bands = [steps[i : i + STEPS_ACROSS] for i in range(0, len(steps), STEPS_ACROSS)] or [[]]
    # Predictions and weights stand apart, since "open 0.5" would read as a chance of opening.
    above = SCENE_HEIGHT + LINE * (len(prior) + 2.5) if rows else LINE * 1.5
    band_height = above + WEIGHT_LINE * len(prior) + 0.1

    def draw(figure: Figure) -> None:
        pen, width = Pen(figure), FIRST_COLUMN - 0.17
        for number, band in enumerate(bands):
            top, left = number * band_height, 0.05 + width / 2
            if band:
                pen.text((left, top + 0.39), label("action"), GREY)
                pen.text((left, top + SCENE_HEIGHT - 0.2), label("seen"), GREY)
                pen.text((left, top + SCENE_HEIGHT + LINE / 2), label("predicted by"), GREY)
            pen.text((left, top + above - LINE * 0.7), label("weight of"), GREY)
            for line, (candidate, weight) in enumerate(prior.items()):
                text = name_label(candidate)
                if band:
                    pen.text((left, top + SCENE_HEIGHT + (line + 1.5) * LINE), text)
                y = top + above + line * WEIGHT_LINE
                _draw_weight(pen, (0.05, y), width, text, candidate, None if number else weight)
            for column, step in enumerate(band):
                corner = FIRST_COLUMN + column * COLUMN, top
                _draw_step(pen, corner, step, rows[step - 1], real[step - 1], above)

    caption = [tr("On the left is each candidate's starting weight, its prior.")]
    if rows:
        scene = tr(
            "A picture shows where the agent stands, the remote button (blue when pressed) and the "
            "door. Below it is what each candidate predicted, and its weight after the step. A "
            "cross marks a prediction that differs from what was seen."
        )
        caption.append(scene)
    if len(steps) < len(rows):
        note = tr(
            "Only {shown} of the {total} steps are drawn: the last, and those that moved the "
            "weights most. The table has them all.",
            shown=len(steps),
            total=len(rows),
        )
        caption.append(note)
    return Picture(name, title, sentences(caption), band_height * len(bands), draw)


def _steps_to_show(rows: Sequence[Row]) -> list[int]:
    def rank(step: int) -> tuple[bool, float]:
        before, after = rows[step - 1]["belief_before"], rows[step - 1]["belief_after"] or {}
        return step == len(rows), round(sum(abs(after[n] - before[n]) for n in after), 9)

    return sorted(sorted(range(1, len(rows) + 1), key=rank, reverse=True)[:STEPS_SHOWN])


def _draw_step(
    pen: Pen, corner: Place, step: int, row: Row, real: str | None, above: float
) -> None:
    (x, y), seen, action = corner, outcome_in(row), row["action"]
    middle = x + CELL / 2
    pen.text((middle, y + 0.15), label(SHORT_PHASES[row["phase"]], step=step), GREY)
    pen.text((middle, y + 0.39), name_label(action))
    _draw_scene(pen, (x, y + 0.57), action in APPROACHES, action in PRESSES, real == "open")
    reading = label("no reading")
    if seen:
        reading = name_label(seen) + ("" if seen == real else label(" (lie)"))
    pen.text((middle, y + SCENE_HEIGHT - 0.2), reading)
    for line, predicted in enumerate(map(prediction_text, row["predictions"].values())):
        text = name_label(predicted) + ("" if seen in (predicted, None) else "✗")
        pen.text((middle, y + SCENE_HEIGHT + (line + 1.5) * LINE), text)
    for line, (candidate, weight) in enumerate((row["belief_after"] or {}).items()):
        _draw_weight(pen, (x, y + above + line * WEIGHT_LINE), CELL, "", candidate, weight)


def _draw_weight(
    pen: Pen, corner: Place, width: float, text: str, candidate: str, weight: float | None
) -> None:
    """Write a text and a weight, above a bar that is as long as the weight."""
    x, y = corner
    if weight is not None:
        text = f"{text} {short_weight(weight)}".strip()
        pen.box((x, y + 0.22), width, 0.06, fc=PALE)
        fill = CANDIDATE_COLOURS.get(candidate, INK)
        pen.box((x, y + 0.22), width * weight, 0.06, fc=fill, gid="weight")
    pen.text((x + width / 2, y + 0.1), text, GREY if weight == 0 else INK)


def _draw_scene(pen: Pen, corner: Place, is_near: bool, is_pressed: bool, is_open: bool) -> None:
    x, y = corner
    floor, door, lintel = y + 0.76, x + 0.75, y + 0.12
    pen.box(corner, CELL, 0.82, fc="#f4f4f1")
    pen.line([(x, floor), (x + CELL, floor)], color=GREY, lw=1)

    pen.box((door, lintel), 0.3, 0.64, fc="white" if is_open else GREY, ec=INK, gid="door")
    if is_open:
        edge, hinge = door + 0.21, door + 0.3
        leaf = [(hinge, lintel), (edge, lintel + 0.07), (edge, floor + 0.05), (hinge, floor)]
        pen.shape(leaf, fc=GREY, ec=INK)
    else:
        pen.dot((door + 0.06, floor - 0.3), 0.022, fc="white")

    blue = CANDIDATE_COLOURS["button"]
    pen.dot((x + 0.13, y + 0.12), 0.08, fc=blue if is_pressed else "white", ec=INK, gid="button")
    if is_pressed:
        pen.line([(x + 0.25, y + 0.12), (door - 0.03, y + 0.12)], color=blue, ls=":")

    at = door - 0.15 if is_near else x + 0.13
    pen.dot((at, floor - 0.43), 0.06, fc=INK, gid="agent")
    pen.line([(at - 0.08, floor), (at, floor - 0.17), (at, floor - 0.38)])
    pen.line([(at + 0.08, floor), (at, floor - 0.17)])
    pen.line([(at - 0.09, floor - 0.2), (at, floor - 0.33), (at + 0.09, floor - 0.2)])


class Pen:
    """Adds shapes and text to a figure."""

    def __init__(self, figure: Figure) -> None:
        self.figure = figure
        from_top = Affine2D().scale(1, -1).translate(0, figure.get_figheight())
        self.inches = from_top + figure.dpi_scale_trans

    def text(self, centre: Place, text: str, color: str = INK) -> None:
        style: Any = {"size": 11.5, "ha": "center", "va": "center_baseline", "color": color}
        self.figure.text(*centre, text, transform=self.inches, **style)

    def line(self, places: Sequence[Place], color: str = INK, **style: Any) -> None:
        xs, ys = zip(*places, strict=True)
        self.figure.add_artist(Line2D(xs, ys, color=color, transform=self.inches, **style))

    def shape(self, places: Sequence[Place], **style: Any) -> None:
        self.figure.add_artist(Polygon(places, transform=self.inches, **style))

    def box(self, corner: Place, width: float, height: float, **style: Any) -> None:
        (x, y), right, bottom = corner, corner[0] + width, corner[1] + height
        self.shape([corner, (right, y), (right, bottom), (x, bottom)], **style)

    def dot(self, centre: Place, radius: float, **style: Any) -> None:
        self.figure.add_artist(Circle(centre, radius, transform=self.inches, **style))
