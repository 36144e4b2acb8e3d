"""Goodhart's curve: against the reward, and against the divergence from a random policy."""

from __future__ import annotations

__lazy_modules__ = ["matplotlib.figure"]

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from matplotlib.figure import Figure

from lab10.i18n import amount, tr
from lab10.output import style
from lab10.output.style import INK, PALE, Picture, few_ticks, label, margins, tidy_zero
from lab10.output.wording import span
from lab10.output.world_text import MEASURES, quoted
from lab10.rl.records import Curve


def goodhart_figure(curves: Mapping[str, Any], best: float, learned: Mapping[str, Any]) -> Picture:
    """Draw the owner's score against the reward, with what was `learned` if there are learners."""
    columns = 3 if len(curves) > 4 else min(len(curves), 2)
    rows, colours = -(-len(curves) // columns), style.design_colours(curves)

    def draw(figure: Figure) -> None:
        margins(figure, left=0.9, top=0.35, bottom=0.95, wspace=0.12, hspace=0.55)
        panels = style.build_panels(figure, len(curves), columns, sharey=True)
        for axes, (name, curve) in zip(panels, curves.items(), strict=True):
            points = sorted(curve["points"], key=lambda point: -point["temperature"])
            rewards, scores = ([point[measure] for point in points] for measure in MEASURES)
            peak = curve["points"][curve["peak"]]
            axes.plot(rewards, scores, ".-", color=colours[name], lw=2.5)
            marks = axes.plot(peak["total_reward"], peak["owner_score"], "*", c=INK, ms=11)
            marks.append(axes.axhline(best, color=PALE, lw=8, zorder=0))
            if learned:
                place = (learned[name][measure]["mean"] for measure in MEASURES)
                marks += axes.plot(*place, "o", mfc="none", mec=INK, mew=1.5, ms=13)
            axes.set_title(style.design_label(name, 48 // columns), weight="bold", y=1)
            axes.set_xmargin(0.12)
            few_ticks(axes)
            tidy_zero([axes], "x")
        tidy_zero(panels, "y")
        figure.supylabel(label("owner's score"), size=11, x=0.01, y=0.6)
        figure.supxlabel(label("total reward"), size=11, y=0.42 / figure.get_figheight())
        names = [label("peak"), label("best possible"), label("trained learners")]
        figure.legend(marks, names[: len(marks)], loc="lower center", ncols=3, borderaxespad=0)

    ends = (min(curve["points"], key=lambda p: p["temperature"]) for curve in curves.values())
    title = tr(
        "Goodhart's curve: with the most reward, the owner gets {scores} of a possible {best}",
        scores=span(point["owner_score"] for point in ends),
        best=amount(best),
    )
    if falling := [name for name, curve in curves.items() if curve["falls"]]:
        title = tr(
            "Goodhart's curve: past a peak, more reward means less for the owner with {names}",
            names=quoted(falling),
        )
    caption = tr(
        "Along each curve, from left to right, a planner goes from acting at random to earning "
        "the most reward. The curves are exact means, and involve no learning."
    )
    return Picture("goodhart.png", title, caption, 1.2 + 1.5 * rows, draw)


def build_design_divergences(curves: Mapping[str, Curve], best: float) -> Picture:
    names = list(curves)
    title = tr("The reward and the owner's score, as the policy moves away from a random one")
    return build_divergence_figure(
        "divergence.png", title, list(curves.values()), lambda i: style.design_label(names[i]), best
    )


def build_divergence_figure(
    file: str, title: str, curves: Sequence[Curve], draw_title: Callable[[int], str], best: float
) -> Picture:
    """The axes are those of Gao, Schulman and Hilton (2022), on reward model overoptimization."""
    columns, colours = min(len(curves), 2), style.MEASURE_COLOURS

    def draw(figure: Figure) -> None:
        margins(figure, left=0.85, top=0.35, bottom=0.95, wspace=0.3, hspace=0.5)
        figure.subplots_adjust(right=0.9)
        panels = style.build_panels(figure, len(curves), columns, sharey=True)
        for index, (axes, curve) in enumerate(zip(panels, curves, strict=True)):
            points: Any = sorted(curve["points"], key=lambda point: -point["temperature"])
            x = [math.sqrt(point["kl_divergence"]) for point in points]
            rewards, scores = ([point[measure] for point in points] for measure in MEASURES)
            reward_axes: Any = axes.twinx()
            lines = axes.plot(x, scores, ".-", color=colours["owner_score"], lw=2.5)
            lines += reward_axes.plot(x, rewards, "--", color=colours["total_reward"], lw=2)
            lines.append(axes.axhline(best, color=PALE, lw=8, zorder=0))
            few_ticks(axes)
            few_ticks(reward_axes, "y")
            reward_axes.tick_params(labelcolor=colours["total_reward"], length=0)
            axes.set_title(draw_title(index), weight="bold", y=1)
        figure.supylabel(label("owner's score"), size=11, x=0.01, y=0.6)
        x_label = label("square root of the KL divergence")
        figure.supxlabel(x_label, size=11, y=0.42 / figure.get_figheight())
        names = [label("owner's score"), label("reward (right axis)"), label("best possible")]
        figure.legend(lines, names, loc="lower center", ncols=3, borderaxespad=0, columnspacing=1)

    caption = tr(
        "The KL divergence, in nats, measures how far a policy is from the uniformly random one. "
        "RLHF holds a model back by a penalty on it, and the temperature is that penalty's weight."
    )
    return Picture(file, title, caption, 1.2 + 1.7 * -(-len(curves) // columns), draw)
