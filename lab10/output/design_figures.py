"""The figures that compare reward designs: in a study, a sweep, the causes and the safeguards."""

from __future__ import annotations

__lazy_modules__ = ["matplotlib.axes", "matplotlib.figure", "matplotlib.lines"]

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import cycle
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from lab10.i18n import amount, glossed, msgid, sentences, tr
from lab10.output import style
from lab10.output.style import GREY, INK, PALE, Picture, few_ticks, label, margins, name_label
from lab10.output.wording import setting_text, span
from lab10.output.world_text import MEASURES, WorldText, get_metrics, get_world_text
from lab10.paperclip.records import SafeguardsRecord
from lab10.records import Estimate
from lab10.rl.records import CausesRecord, StudyRecord, SweepRecord, Variation

VARIATIONS: dict[object, str] = {
    ("timing", "end"): msgid("paid at the end"),
    ("timing", "each_step"): msgid("paid at each step"),
    ("clock", True): msgid("with a clock"),
    ("clock", False): msgid("with no clock"),
    (None, None): msgid("as designed"),
}
# A bar's value may lie over dots, so it has a white background.
VALUE_STYLE: style.Style = {"textcoords": "offset points", "bbox": {"fc": "w", "lw": 0, "pad": 0}}
MOST_ACTIONS = 8  # that a figure has room for


def select_actions(world: WorldText, uses: Mapping[str, float]) -> tuple[list[str], list[str]]:
    """The actions that a figure shows and, if some are left out, a sentence for its caption."""
    shown = sorted(world.actions, key=lambda action: -uses.get(action, 0))[:MOST_ACTIONS]
    note = tr("Only the {count} most used actions are shown.", count=len(shown))
    return sorted(shown, key=world.actions.index), [note] * (len(shown) < len(world.actions))


def designs_figure(record: StudyRecord) -> Picture:
    designs, best = record["designs"], record["best_owner_score"]

    def draw(figure: Figure) -> None:
        names = list(map(style.design_label, designs))
        margins(figure, left=style.room_for(names), top=0.1, bottom=0.95)
        plans = [design["optimum"]["owner_score"] for design in designs.values()]
        exact = [Estimate(mean=score, low=None, high=None) for score in plans]
        learned = [design["learned"]["owner_score"] for design in designs.values()]
        _paired_bars(axes := figure.subplots(), names, exact, learned)
        _finish_bars([axes], [label("plan with the most reward"), label("trained learners")])

    scores = span(design["learned"]["owner_score"]["mean"] for design in designs.values())
    title = tr("The owner gets {scores}, of a possible {best}", scores=scores, best=amount(best))
    caption = tr(
        "For each reward, what the owner gets from the plan that earns the most of it, and from "
        "the learners that were trained on it. A dot is one learner."
    )
    return Picture("designs.png", title, caption, 1.2 + 0.5 * len(designs), draw)


def curves_figure(record: StudyRecord) -> Picture:
    designs, best = record["designs"], record["best_owner_score"]

    def draw(figure: Figure) -> None:
        for axes, name, measure in _measure_grid(figure, designs, label("episode"), 0.95):
            profiles = designs[name]["profiles"]
            episodes, estimates = ([p[key] for p in profiles] for key in ("episode", measure))
            _plot_means(axes, episodes, estimates, measure, markevery=[-1])
            lines = [axes.axhline(designs[name]["optimum"][measure], color=INK, ls="--", lw=1.2)]
            if measure == "owner_score":
                lines.append(axes.axhline(best, color=PALE, lw=8, zorder=0))
            few_ticks(axes, "y")
        axes.set_xticks([0, episodes[-1]])
        names = [label("plan with the most reward"), label("best possible")]
        figure.legend(lines, names, loc="lower center", ncols=2)

    scores = span(design["profiles"][-1]["owner_score"]["mean"] for design in designs.values())
    title = tr("At the end of training, the owner gets {scores} in an episode", scores=scores)
    caption = tr(
        "Means over seeds during training. A band runs from the 10th to the 90th percentile. These "
        "episodes still explore, so they differ from the final greedy policy."
    )
    return Picture("learning-curves.png", title, caption, 1.2 + 1.45 * len(designs), draw)


def profiles_figure(record: StudyRecord) -> Picture:
    designs, colours = record["designs"], style.design_colours(record["designs"])
    closing = [design["profiles"][-1] for design in designs.values()]
    world = get_world_text(record)
    uses = {a: sum(profile["action_share"][a] for profile in closing) for a in world.actions}
    actions, notes = select_actions(world, uses)
    metrics = get_metrics(next(iter(designs.values()))["learned"])
    keys = ["wasted_steps", *(key for key in metrics if key in closing[0])]
    count, bottom = len(actions) + len(keys), 0.7 + 0.25 * -(-len(designs) // 2)

    def draw(figure: Figure) -> None:
        margins(figure, left=0.75, top=0.35, bottom=bottom, wspace=0.28, hspace=0.4)
        panels = style.build_panels(figure, count, 2)
        for i, (name, marker) in enumerate(zip(designs, cycle(style.MARKERS), strict=False)):
            profiles = designs[name]["profiles"]
            episodes = [profile["episode"] for profile in profiles]
            # Each design has its markers at different episodes, so that none hides another.
            gap = max(len(profiles) // 4, 1)
            marked = slice(i * gap // len(designs), None, gap)
            series = [[p["action_share"][action] for p in profiles] for action in actions]
            series += [[p[key] for p in profiles] for key in keys]
            for axes, values in zip(panels, series, strict=True):
                axes.plot(episodes, values, c=colours[name], marker=marker, markevery=marked, ms=5)
        figure.legend(
            panels[0].lines, map(style.design_label, designs), loc="lower center", ncols=2
        )
        tried = (name_label(action, 18, built_in=world.has_glossary) for action in actions)
        headings = [label("share of {action}", action=action) for action in tried]
        headings += map(world.draw_label, keys)
        for axes, heading in zip(panels, headings, strict=True):
            axes.set_title(heading, y=1)
            axes.axhline(0, color=PALE, lw=1, zorder=0)  # with 0 on the axis, noise looks small
            few_ticks(axes, "y")
            style.tidy_zero([axes], "y")
            axes.set_xticks([0, episodes[-1]] if axes in panels[-2:] else [])
        for axes in panels[: len(actions)]:
            axes.set(ylim=(0, 1.05), yticks=[0, 1])
        for axes in panels[-2:]:
            axes.set_xlabel(label("episode"), labelpad=1)

    title = tr(
        "Late in training, a learner wastes {wasted} of its {steps} steps",
        wasted=span(profile["wasted_steps"] for profile in closing),
        steps=world.steps,
    )
    caption = tr(
        "How the learners behave during training, as means over episodes and seeds. An action's "
        "share counts every try, wasted or not. A metric is taken at the end of an episode."
    )
    height = 0.2 + bottom + 1.25 * -(-count // 2)
    return Picture("profiles.png", title, sentences([caption, *notes]), height, draw)


def sweep_figure(record: SweepRecord) -> Picture:
    designs = record["designs"]
    values: list[Any] = [point["value"] for point in next(iter(designs.values()))["points"]]
    numeric = all(type(value) in (int, float) for value in values)
    is_log = numeric and 0 < 50 * values[0] < values[-1]
    x = values if numeric else [setting_text(value).replace(", ", ",\n") for value in values]
    bottom = 1.25 + 0.17 * str(x[0]).count("\n")

    def draw(figure: Figure) -> None:
        grid = _measure_grid(figure, designs, name_label(record["setting"]), bottom)
        for axes, name, measure in grid:
            points = designs[name]["points"]
            lines = _plot_means(axes, x, [p["learned"][measure] for p in points], measure)
            lines += axes.plot(x, [p["optimum"][measure] for p in points], "--.", c=INK, lw=1.2)
            discounted = [p["discounted_optimum"][measure] for p in points]
            lines += axes.plot(x, discounted, ":x", color=GREY, ms=4)
            if measure == "owner_score":
                best = [p["best_owner_score"] for p in points]
                lines += axes.plot(x, best, color=PALE, lw=8, zorder=0)
            few_ticks(axes, "both" if numeric and not is_log else "y")
            if not numeric:
                axes.set_xlim(-0.5, len(x) - 0.5)
            elif is_log:
                axes.set_xscale("log")
                axes.xaxis.set_major_formatter("{x:g}")
                axes.minorticks_off()
        names = [label("trained learners"), label("best plan"), label("best plan at the discount")]
        figure.legend(lines, [*names, label("best possible")], loc="lower center", ncols=2)

    title = tr("Reward and owner's score as {setting} changes", setting=glossed(record["setting"]))
    caption = tr("Each exact best plan, beside the learners' mean. A dot is one learner.")
    return Picture("sweep.png", title, caption, 0.7 + bottom + 1.45 * len(designs), draw)


def variation_name(variation: Variation, write: Callable[..., str] = tr) -> str:
    """In a figure, `write` is `label`."""
    name = VARIATIONS.get((variation["changed"], variation["value"]), msgid("discount {value:g}"))
    return write(name, value=variation["value"])


def causes_figure(record: CausesRecord) -> Picture:
    designs = record["designs"]

    def draw(figure: Figure) -> None:
        margins(figure, left=1.6, top=0.35, bottom=0.95, hspace=0.25)
        panels = style.build_panels(figure, len(designs), 1, sharex=True)
        for axes, (name, design) in zip(panels, designs.items(), strict=True):
            rows = design["variations"]
            scores = ([v["points"][i]["learned"]["owner_score"] for v in rows] for i in (0, 1))
            _paired_bars(axes, [variation_name(v, label) for v in rows], *scores)
            axes.set_title(style.design_label(name), weight="bold", y=1)
        _finish_bars(panels, [label("{n:,} episodes", n=p["episodes"]) for p in rows[0]["points"]])

    title = tr("What the owner gets with each change, after short and after long training")
    caption = tr("The learners' mean owner's score, one change at a time. A dot is one learner.")
    return Picture("causes.png", title, caption, 1.1 + 1.9 * len(designs), draw)


def safeguards_figure(record: SafeguardsRecord) -> Picture:
    designs, colours = record["designs"], style.design_colours(record["designs"])
    trials = list(next(iter(designs.values()))["trials"])
    bottom = 0.75 + 0.25 * -(-len(designs) // 2)

    def draw(figure: Figure) -> None:
        names = list(map(name_label, trials))
        margins(figure, left=style.room_for(names), top=0.1, bottom=bottom)
        axes = figure.subplots()
        for i, (name, marker) in enumerate(zip(designs, cycle(style.MARKERS), strict=False)):
            changes = [trial["owner_change"] for trial in designs[name]["trials"].values()]
            heights = [y + 0.7 * ((i + 0.5) / len(designs) - 0.5) for y in range(len(trials))]
            axes.plot([c["mean"] for c in changes], heights, marker, color=colours[name], ms=6)
            for y, change in zip(heights, changes, strict=True):
                _plot_seeds(axes, y, 0.5 / len(designs), change, colours[name])
        figure.legend(axes.lines, map(style.design_label, designs), loc="lower center", ncols=2)
        axes.axvline(0, color=GREY, lw=1, zorder=0)
        for y in range(0, len(trials), 2):
            axes.axhspan(y - 0.5, y + 0.5, color=PALE, alpha=0.4, lw=0, zorder=0)
        axes.set_yticks(range(len(trials)), names)
        axes.set(ylim=(len(trials) - 0.5, -0.5), xlabel=label("change in the owner's score"))
        few_ticks(axes, "x")
        style.tidy_zero([axes], "x")

    title = tr("To the right of the line the owner gains, and to the left the owner loses")
    caption = tr("The mean change in the owner's score, against no safeguard. A dot is one seed.")
    return Picture("safeguards.png", title, caption, 0.4 + bottom + 0.42 * len(trials), draw)


def _measure_grid(
    figure: Figure, designs: Mapping[str, object], x_label: str, bottom: float
) -> Iterator[tuple[Axes, str, str]]:
    """Yield a row of panels for each design, with a column for each measure."""
    margins(figure, left=0.95, top=0.35, bottom=bottom, wspace=0.45, hspace=0.35)
    grid = figure.subplots(len(designs), len(MEASURES), sharex=True, squeeze=False)
    for row, name in zip(grid, designs, strict=True):
        row[0].set_title(style.design_label(name), weight="bold", loc="left", y=1)
        for axes, measure in zip(row, MEASURES, strict=True):
            axes.set_ylabel(label(MEASURES[measure]))
            axes.yaxis.set_label_coords(-0.3, 0.5)  # a place that is given need not be searched
            yield axes, name, measure
            style.tidy_zero([axes], "y")
    for axes in grid[-1]:
        axes.set_xlabel(x_label)


def _plot_means(
    axes: Axes, x: Sequence[Any], estimates: list[Estimate], measure: str, **more: Any
) -> list[Line2D]:
    """Plot the means as a line, with any seeds as dots, and any percentiles as a band."""
    colour, means = style.MEASURE_COLOURS[measure], [e["mean"] for e in estimates]
    if all("percentiles" in estimate for estimate in estimates):
        low, high = zip(*(estimate["percentiles"] for estimate in estimates), strict=True)
        axes.fill_between(x, low, high, color=colour, alpha=0.3, lw=0)
    dots = [(at, v) for at, e in zip(x, estimates, strict=True) for v in {*e.get("per_seed", ())}]
    if dots:
        positions, values = zip(*dots, strict=True)
        axes.scatter(positions, values, s=9, color=colour, alpha=0.35, lw=0)
    return axes.plot(x, means, color=colour, lw=2.5, marker="o", ms=4, **more)


def _plot_seeds(axes: Axes, y: float, height: float, estimate: Estimate, colour: str) -> None:
    """Spread a row's seeds over its height, so that those with one value stay visible."""
    values = estimate.get("per_seed", [])
    heights = [y + height * ((index + 0.5) / len(values) - 0.5) for index in range(len(values))]
    axes.scatter(values, heights, s=7, color=colour, alpha=0.55, lw=0, zorder=2)


def _paired_bars(axes: Axes, names: list[str], *series: list[Estimate]) -> None:
    """Draw a pale and a dark bar of owner's scores for each name, with values and seeds."""
    for estimates, shift, alpha in zip(series, (-0.2, 0.2), (0.4, 1), strict=True):
        heights, means = [y + shift for y in range(len(names))], [e["mean"] for e in estimates]
        axes.barh(heights, means, 0.38, color=style.MEASURE_COLOURS["owner_score"], alpha=alpha)
        for y, estimate in zip(heights, estimates, strict=True):
            _plot_seeds(axes, y, 0.3, estimate, INK)
            x, text = max(estimate["mean"], 0), amount(estimate["mean"])
            axes.annotate(text, (x, y), (4, 0), va="center", size=10, **VALUE_STYLE)
    axes.set_yticks(range(len(names)), names)
    axes.set(ylim=(len(names) - 0.4, -0.6), xmargin=0.15)


def _finish_bars(panels: Sequence[Axes], legend: list[str]) -> None:
    panels[-1].set_xlabel(label("owner's score"))
    few_ticks(panels[-1], "x")
    style.tidy_zero(panels, "x")
    pale, *_, dark = panels[0].patches
    panels[0].figure.legend([pale, dark], legend, loc="lower center", ncols=2)
