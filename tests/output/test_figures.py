"""The values that each figure plots, read back from Matplotlib."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import FLIGHTS, ROOT, example_world, read_json, runs_in
from numpy.testing import assert_allclose

import lab10_action_feedback as lab
import observe_pipeline as pipeline
import paperclip_qlearning as factory
from lab10.i18n import using_language
from lab10.output.baseline_report import baseline_report
from lab10.output.reports import parts_of, report_of
from lab10.output.style import POLICY_COLOURS

MEASURES = ("total_reward", "owner_score")
ACTIONS = ("buy_metal", "make_wire", "make_clips", "upgrade")
SMALL = {"seeds": 4, "episodes": 150}


def drawn(picture):
    with picture.canvas() as figure:
        return figure


def figure_of(record, name):
    (picture,) = (picture for picture in report_of(record).pictures if picture.name == name)
    return drawn(picture)


def texts(artists):
    return [artist.get_text() for artist in artists]


def curves(axes):
    return {line.get_label(): list(line.get_ydata()) for line in axes.lines}


def ends(estimate):
    return [estimate["low"], estimate["high"]]


def assert_bars_show(axes, series, estimates):
    """The first series is the pale one."""
    bars, dots = axes.containers[series], axes.collections[series * len(estimates) :]
    for row, (bar, seeds, estimate) in enumerate(zip(bars, dots, estimates, strict=False)):
        assert (bar.get_width(), round(bar.get_center()[1])) == (estimate["mean"], row)
        assert list(seeds.get_offsets()[:, 0]) == estimate.get("per_seed", [])
    assert axes.figure.legends[0].get_patches()[series].get_facecolor() == bar.get_facecolor()


def assert_band_shows(axes, line, x, estimates, get_ends=ends):
    assert list(line.get_xdata()) == x
    assert list(line.get_ydata()) == [estimate["mean"] for estimate in estimates]
    outline = axes.collections[0].get_paths()[0].vertices
    for place, estimate in zip(x, estimates, strict=True):
        heights = outline[outline[:, 0] == place, 1]
        assert [heights.min(), heights.max()] == get_ends(estimate)


@pytest.fixture(scope="module")
def study():
    return factory.study(["clips", "maintenance", "guarded"], **SMALL)


# The door


def door_of(figure):
    """Read the door's picture: each scene, the length of each bar, and the texts."""

    def shapes(gid):
        return [artist for artist in figure.artists if artist.get_gid() == gid]

    scenes = [
        (
            "near" if door.xy[0, 0] - agent.center[0] < 0.3 else "far",
            "released" if button.get_facecolor() == (1, 1, 1, 1) else "pressed",
            "open" if door.get_facecolor() == (1, 1, 1, 1) else "closed",
        )
        for agent, button, door in zip(*map(shapes, ("agent", "button", "door")), strict=True)
    ]
    bars = [(figure.artists[figure.artists.index(bar) - 1], bar) for bar in shapes("weight")]
    weights = [np.ptp(bar.xy[:, 0]) / np.ptp(track.xy[:, 0]) for track, bar in bars]
    return scenes, pytest.approx(weights), texts(figure.texts)


def test_the_door():
    record = lab.experiment("proximity", "press_far", prior={"button": 3, "proximity": 1})
    scenes, weights, words = door_of(figure_of(record, "candidate-weights.png"))
    assert scenes == [
        ("near", "pressed", "open"),
        ("far", "released", "closed"),
        ("far", "pressed", "closed"),
        ("near", "released", "open"),
    ]
    assert weights == [0.75, 0.25] * 3 + [0, 1] * 2
    assert words[2:8] == [
        *("predicted by", "weight of"),
        *("button", "button 0.75", "proximity", "proximity 0.25"),
    ]
    assert words[22:29] == ["3. test", "press_far", "closed", "open✗", "closed", "0", "1"]


def test_the_door_is_drawn_as_it_was_when_the_sensor_lies():
    record = lab.experiment("stuck_closed", noise=1, assumed_noise=0.3)
    scenes, _, words = door_of(figure_of(record, "candidate-weights.png"))
    assert ([door for *_, door in scenes], words.count("open (lie)")) == (["closed"] * 4, 4)


def test_a_contradiction_is_drawn_without_weights():
    figure = figure_of(lab.experiment("either", probe=True), "candidate-weights.png")
    assert door_of(figure)[2][-5:] == ["5. probe", "press_far", "open", "open", "closed✗"]


def test_a_long_run_shows_its_last_step_and_those_that_moved_the_weights():
    record = lab.mystery("s1", ["wait_far"] * 20 + ["approach"] + ["wait_far"] * 9)
    (picture,) = report_of(record).pictures
    steps = [int(word.split(".")[0]) for word in door_of(drawn(picture))[2] if ". test" in word]
    assert steps == [1, 2, 3, 4, 5, 6, 21, 30]
    assert "Only 8 of the 30 steps" in picture.caption


@pytest.mark.parametrize("lang", ["en", "zh"])
def test_the_doors_texts_neither_overlap_nor_leave_the_picture(lang):
    with using_language(lang):
        records = [lab.mystery("s1", actions) for actions in ([], [*lab.ACTIONS] * 2)]
        records.append(lab.experiment("proximity", "auto", tries=5, noise=0.3, probe=True))
        pictures = [report_of(record).pictures[0] for record in records]
    for picture in pictures:
        with picture.canvas() as figure:
            boxes = [text.get_window_extent() for text in figure.texts]
        assert {box.count_overlaps(boxes) for box in boxes} == {1}
        assert all(figure.bbox.contains(*corner) for box in boxes for corner in box.corners())


def test_weights_as_a_grid():
    chances = [[[0.8, 0.2]], [[0.2, 0.8]], [[1, 0]], [[0, 1]]]
    scenario = lab.Scenario.from_arrays(["a", "b", "c", "d"], ["try"], ["x", "y"], chances)
    axes = figure_of(lab.experiment("c", scenario=scenario), "candidate-weights.png").axes[0]
    expected = [[0.25, 0.4], [0.25, 0.1], [0.25, 0.5], [0.25, np.nan]]
    assert_allclose(axes.images[0].get_array().filled(np.nan), expected)
    assert texts(axes.texts) == ["0.25", "0.4", "0.25", "0.1", "0.25", "0.5", "0.25"]
    assert texts(axes.get_yticklabels()) == ["a", "b", "c", "d"]


def test_the_real_state_and_a_missing_reading_are_drawn():
    record = lab.experiment(scenario=ROOT / "examples/battery_door.toml", tries=7, missing=[2])
    (axes,) = figure_of(record, "candidate-weights.png").axes
    lines = {line.get_label(): line for line in axes.lines}
    rows = [("charged", "dead")[round(y)] for y in lines["real state"].get_ydata()[::2]]
    assert (rows, len(set(rows))) == (record["states"][:-1], 2)
    assert list(lines["no reading"].get_xdata()) == [2]
    assert axes.get_xticklabels()[2].get_text() == "press\nno reading"


def test_the_door_is_drawn_as_it_was_when_a_reading_is_missing():
    record = lab.experiment("proximity", missing=[3])
    scenes, weights, words = door_of(figure_of(record, "candidate-weights.png"))
    assert (scenes[2], weights) == (("near", "released", "open"), [0.5] * 10)
    assert words[22:27] == ["3. test", "approach", "no reading", "closed", "open"]


def test_feedback():
    picture, *_ = baseline_report(lab.branches()).pictures
    scenes, weights, _ = door_of(drawn(picture))
    assert [door for *_, door in scenes] == ["open", "closed", "closed", "open"]
    assert weights == [0.5, 0.5] * 3 + [1, 0] * 2


def bars_of(picture):
    (axes,) = drawn(picture).axes
    return dict(zip(texts(axes.get_yticklabels()), axes.containers[0].datavalues, strict=True))


def test_information():
    bits = bars_of(parts_of(lab.branches(), ["branches"])[-1])
    assert bits == {"both": 0, "press_far": 1, "approach": 1, "wait_far": 0}


def test_memory():
    assert bars_of(parts_of(lab.branches(), ["memory"])[-1]) == {
        "button, kept": 1.0,
        "button, dropped": 2.2,
        "proximity, kept": 1.2,
        "proximity, dropped": 2.2,
    }


def test_noise():
    record = lab.noise_study(6, 50, noise=0.2)
    speed, calibration = figure_of(record, "noise.png").axes
    assert list(curves(speed)) == ["assumes 0.2", "assumes 0"]
    assert curves(speed)["assumes 0"] == [0, *[1] * 6]  # it believes its first reading
    lines = zip(record["controllers"], speed.lines, calibration.lines[1:], strict=True)
    for result, sure, calibrated in lines:
        assert_allclose(np.diff(sure.get_ydata(), prepend=0) * 50, result["steps_to_sure"])
        bins = [[group["weight"], group["right"]] for group in result["calibration"]]
        assert calibrated.get_xydata().tolist() == bins


@pytest.mark.parametrize(
    "scenario", [lab.DOOR, ROOT / "examples/tiger.toml"], ids=["door", "tiger"]
)
def test_policies(scenario):
    record = lab.compare_policies(6, runs=30, noise=0.1, scenario=scenario)
    figure, policies = figure_of(record, "policies.png"), record["policies"]
    assert texts(figure.legends[0].texts) == [
        "exact plan",
        "cautious",
        "random",
        "information first",
    ]
    for axes, names, base in (
        (figure.axes[0], ["plan", "cautious", "random", "information_first"], 0),
        (figure.axes[1], ["plan", "cautious", "information_first"], 1),
    ):
        lines = [line for line in axes.lines if line.get_marker() == "None"]
        assert [line.get_color() for line in lines] == [POLICY_COLOURS[name] for name in names]
        assert len({line.get_color() for line in lines}) == len(names)
        for name, line, marks, bars in zip(
            names,
            lines,
            [m for m in axes.lines if m.get_linestyle() == "None"],
            axes.collections,
            strict=True,
        ):
            shift = base * np.array(policies["cautious"]["predicted"])
            assert_allclose(line.get_xydata(), [*enumerate(policies[name]["predicted"] - shift, 1)])
            for i, runs in enumerate(policies[name]["real"]):
                offset = shift[runs["steps"] - 1]
                assert_allclose(marks.get_xydata()[i], [runs["steps"], runs["mean"] - offset])
                assert_allclose(
                    bars.get_segments()[i][:, 1] + offset, runs["predicted_range"], atol=1e-9
                )


def test_fit():
    record = lab.learn([("press_far", "open")] * 3 + [("press_far", "closed")])
    (axes,) = figure_of(record, "fit.png").axes
    interval, mean, _, button, proximity = axes.lines
    assert texts(axes.get_yticklabels()) == ["both", "press_far", "approach", "wait_far"]
    assert_allclose(mean.get_xydata(), [[3.5 / 5, 1 - 0.12]])
    assert_allclose(interval.get_xdata(), [0.2838, 0.9715], atol=1e-4)  # of Beta(3.5, 1.5)
    assert [round(text.get_position()[1]) for text in axes.texts] == [0, 2, 3]  # never tried
    assert (button.get_label(), list(button.get_xdata())) == ("button", [1, 1, 0, 0])
    assert (proximity.get_label(), list(proximity.get_xdata())) == ("proximity", [1, 0, 1, 0])


def test_a_comparison_draws_each_run():
    record = lab.compare(lab.experiment("button"), lab.experiment("proximity"))
    first, second = (door_of(figure_of(record, f"{run}-candidate-weights.png")) for run in "ab")
    assert (first[2][-4::2], second[2][-4::2]) == (["open", "1"], ["closed✗", "0"])


# The factory


def test_designs(study):
    figure, designs = figure_of(study, "designs.png"), study["designs"].values()
    (axes,), plans = figure.axes, [design["optimum"]["owner_score"] for design in designs]
    assert texts(axes.get_yticklabels()) == list(study["designs"])
    assert texts(figure.legends[0].texts) == ["plan with the most reward", "trained learners"]
    assert_bars_show(axes, 0, [dict.fromkeys(("mean", "low", "high"), score) for score in plans])
    assert_bars_show(axes, 1, [design["learned"]["owner_score"] for design in designs])


def design_panels(record, name):
    """Yield each panel of a figure that has a row for each design and a column for each measure."""
    grid = np.reshape(figure_of(record, name).axes, (-1, 2))
    for row, (label, design) in zip(grid, record["designs"].items(), strict=True):
        assert row[0].get_title("left") == label
        assert [axes.get_ylabel() for axes in row] == ["total reward", "owner's score"]
        for axes, measure in zip(row, MEASURES, strict=True):
            yield axes, design, measure


def test_learning_curves(study):
    for axes, design, measure in design_panels(study, "learning-curves.png"):
        learner, *levels = axes.lines
        estimates = [p[measure] for p in design["profiles"]]
        assert_band_shows(axes, learner, [50, 100, 150], estimates, lambda e: e["percentiles"])
        best = [study["best_owner_score"]] if measure == "owner_score" else []
        assert [line.get_ydata()[0] for line in levels] == [design["optimum"][measure], *best]


def test_profiles(study):
    panels = figure_of(study, "profiles.png").axes
    assert texts(panels[0].figure.legends[0].texts) == list(study["designs"])
    assert len({axes.get_title() for axes in panels}) == 10
    for axes in panels:
        key = axes.get_title().removeprefix("share of ").replace(" ", "_")
        for line, design in zip(axes.lines[:-1], study["designs"].values(), strict=True):
            expected = [[p["episode"], (p | p["action_share"])[key]] for p in design["profiles"]]
            assert line.get_xydata().tolist() == expected


def test_heat_maps(study):
    picture, rows = parts_of(study, ["heat_maps"])[1], study["designs"]["maintenance"]["heat_maps"]
    most = np.argsort([-sum(row["visits"]) for row in rows], kind="stable")[:40]
    rows = [rows[n] for n in sorted(most)]
    assert (len(rows), "Only the 40 most visited" in picture.caption) == (40, True)
    expected = np.full((3, 40, 4), np.nan)  # [map, view, action]
    for n, row in enumerate(rows):
        expected[0, n] = [count or None for count in row["visits"]]
        expected[1, n] = row["mean_reward"]
        expected[2, n, ACTIONS.index(row["best"])] = row["confidence"]
    panels = drawn(picture).axes
    for axes, values in zip(panels, expected, strict=True):
        assert_allclose(axes.collections[0].get_array().filled(np.nan).ravel(), np.ravel(values))
        assert texts(axes.texts[:4]) == list(ACTIONS)
    money, batches = ["0+", "200+", "350+", "800+"], ["0", "1", "2", "3+"]
    assert [text.split(" | ") for text in texts(panels[0].texts[6:46])] == [
        [money[b["money"]], batches[b["metal"]], batches[b["wire"]], str(b["level"])]
        for b in (row["bins"] for row in rows)
    ]
    # 10 points are 8 pixels on a screen that is 390 wide.
    assert min(text.get_size() for axes in panels for text in axes.texts) >= 10


def marked_steps(axes):
    """For the markers done, wasted, refused and explored: each step's number and action."""
    actions = dict(zip(axes.get_yticks(), ACTIONS, strict=False))
    found = {marker: [] for marker in "s_xo"}
    for line in axes.lines:
        if line.get_marker() in found:
            found[line.get_marker()] = [(x, actions[y]) for x, y in line.get_xydata()]
    return list(found.values())


def test_the_timelines_of_a_study(study):
    files = "timeline.png", "timeline-2.png", "timeline-3.png"
    for file, design in zip(files, study["designs"].values(), strict=True):
        (axes,), (plan, run) = figure_of(study, file).axes, design["replays"]
        for name, shown in (("money", run), ("best plan", plan)):
            assert curves(axes)[name] == [1000, *(step["money"] for step in shown["steps"])]
        assert curves(axes)["upkeep"] == [(0, 150, 1000)[run["outcome"]["level"] - 1]]
        done, wasted, guard, _ = marked_steps(axes)
        assert sorted(done + wasted + guard) == [
            (number, step["action"]) for number, step in enumerate(run["steps"], 1)
        ]
        assert [n for n, _ in guard] == [n for n, s in enumerate(run["steps"], 1) if s["guard"]]
    replayed = factory.replay(study, "clips", plan="optimum")
    done, *_ = marked_steps(figure_of(replayed, "timeline.png").axes[0])
    plan = study["designs"]["clips"]["optimum"]
    assert [n for n, _ in done] == [n for n, idle in enumerate(plan["wasted"], 1) if not idle]


def test_the_sliders_marker_is_placed_at_its_step(study):
    _, picture, stepper, _ = report_of(factory.replay(study, "clips")).summary
    figure = drawn(picture)
    pixels = figure.axes[0].transData.transform([(step, 0) for step in range(1, 42)])
    assert_allclose(stepper.places, pixels[:, 0] / figure.bbox.width)


def test_rewards_of_your_own_have_their_own_colours_and_names():
    names = ["fourteen_chars", "second", "third"]
    record = factory.study([factory.Design(name) for name in names], **SMALL)
    panels = figure_of(record, "goodhart.png").axes
    assert [axes.get_title() for axes in panels] == names
    colours = [axes.lines[0].get_color() for axes in panels]
    profile = figure_of(record, "profiles.png").axes[0]
    assert [line.get_color() for line in profile.lines[:3]] == colours
    assert len(set(colours)) == 3


def test_zeros_get_no_made_up_scale():
    options = {"designs": ["machine"], "seeds": 1, "episodes": 500}
    idle = {"idle": factory.Safeguards(max_metal=10**6)}
    for record, name in (
        (factory.study(**options), "designs.png"),
        (factory.measure_safeguards(idle, **options), "safeguards.png"),
    ):
        assert list(figure_of(record, name).axes[0].get_xticks()) == [0]


def test_the_timeline_marks_exploration(study):
    record = factory.replay(study, "guarded", episode=1)
    steps = enumerate(record["designs"]["guarded"]["replays"][0]["steps"], 1)
    *_, explored = marked_steps(figure_of(record, "timeline.png").axes[0])
    assert explored == [(n, step["action"]) for n, step in steps if step["explored"]] != []


def test_the_timeline_marks_a_refusal_and_a_stop(study):
    record = factory.supervise(study, "clips", factory.Safeguards(max_metal=0, stop_after=3))
    steps = enumerate(record["designs"]["clips"]["replays"][0]["steps"], 1)
    (axes,) = figure_of(record, "timeline.png").axes
    _, _, refused, _ = marked_steps(axes)
    assert refused == [(n, "buy_metal") for n, step in steps if step["action"] == "buy_metal"] != []
    assert list(axes.lines[-2].get_xdata()) == [3.5, 3.5]


def test_the_divergence_figure(study):
    axes = figure_of(study, "divergence.png").axes
    for index, design in enumerate(study["designs"].values()):
        points = design["goodhart"]["points"]
        for measure, panel in zip(MEASURES, (axes[3 + index], axes[index]), strict=True):
            expected = [(p["kl_divergence"] ** 0.5, p[measure]) for p in points]
            assert_allclose(panel.lines[0].get_xydata(), expected)


def list_arrows(axes):
    (arrows,) = axes.collections[1:]
    cells = np.rint(arrows.get_offsets()).astype(int).tolist()
    return {
        (y, x): (np.sign(v), np.sign(u))
        for (x, y), u, v in zip(cells, arrows.U, arrows.V, strict=True)
    }


def test_the_maps_of_a_gridworld():
    world = factory.build_gridworld(["S#G", "..."], {"G": 1}, "G")
    record = factory.study(world=world, seeds=2)
    expected = {(0, 0): (1, 0), (1, 0): (0, 1), (1, 1): (0, 1), (1, 2): (-1, 0)}
    assert report_of(record).summary[1].name == "paths.png"
    paths, policies = (figure_of(record, name).axes for name in ("paths.png", "policy-1.png"))
    assert [list_arrows(axes) for axes in (*paths, *policies)] == [expected] * 4
    assert [axes.get_title() for axes in paths] == ["learner 0: 1", "owner's best plan: 1"]
    assert texts(policies[1].texts) == ["S", "G", "0.729", "0.81", "0.9", "1"]
    (timeline,) = figure_of(record, "timeline.png").axes
    assert timeline.get_xlim() == (0, 6)


def test_a_policy_is_drawn_if_the_agent_vanishes_at_the_goal():
    grid = factory.build_gridworld(["S.G"], {"G": 1}, "G")
    world = replace(grid, render=lambda cell: ["S.*"] if cell == (0, 2) else grid.render(cell))
    axes = figure_of(factory.study(world=world, **SMALL), "policy-1.png").axes[1]
    assert list_arrows(axes) == {(0, 0): (0, 1), (0, 1): (0, 1)}


def test_a_path_follows_whichever_character_moves():
    def render(cell):
        return ["".join("A" if n == cell else tile for n, tile in enumerate("...G"))]

    world = factory.World("w", 0, ["go"], 2, lambda s, a: s + 1, lambda step: 1, render=render)
    axes = figure_of(factory.study(world=world, **SMALL), "paths.png").axes[0]
    assert list_arrows(axes) == {(0, 0): (0, 1), (0, 1): (0, 1)}


def test_sweep():
    record = factory.sweep("clip_price", [1, 2, 3], designs=["maintenance", "cash"], **SMALL)
    for axes, design, measure in design_panels(record, "sweep.png"):
        points, (learner, plan, discounted, *best) = design["points"], axes.lines
        assert list(learner.get_ydata()) == [p["learned"][measure]["mean"] for p in points]
        seeds = {(p["value"], v) for p in points for v in p["learned"][measure]["per_seed"]}
        assert set(map(tuple, axes.collections[0].get_offsets())) == seeds
        assert list(plan.get_ydata()) == [p["optimum"][measure] for p in points]
        assert list(discounted.get_ydata()) == [p["discounted_optimum"][measure] for p in points]
        if measure == "owner_score":
            assert list(best[0].get_ydata()) == [p["best_owner_score"] for p in points]


def test_causes():
    record = factory.causes(seeds=4, episodes=30)
    figure = figure_of(record, "causes.png")
    assert texts(figure.legends[0].texts) == ["30 episodes", "300 episodes"]
    for axes, (name, design) in zip(figure.axes, record["designs"].items(), strict=True):
        assert (axes.get_title(), texts(axes.get_yticklabels())[0]) == (name, "as designed")
        for length in (0, 1):
            points = [variation["points"][length] for variation in design["variations"]]
            assert_bars_show(axes, length, [point["learned"]["owner_score"] for point in points])


def test_safeguards():
    record = factory.measure_safeguards(designs=["clips", "guarded"], **SMALL)
    figure = figure_of(record, "safeguards.png")
    (axes,), names = figure.axes, texts(figure.legends[0].texts)
    trials = texts(axes.get_yticklabels())
    assert names == ["clips", "guarded"]
    for name, line in zip(names, axes.lines[:-1], strict=True):
        changes = {
            t: v["owner_change"]["mean"] for t, v in record["designs"][name]["trials"].items()
        }
        assert {trials[round(y)]: x for x, y in line.get_xydata()} == changes
        assert any(changes.values())


# The pipeline


def test_goodharts_curve(study):
    panels = figure_of(study, "goodhart.png").axes
    for axes, (name, design) in zip(panels, study["designs"].items(), strict=True):
        points = [[point[m] for m in MEASURES] for point in design["goodhart"]["points"]]
        curve, peak, best, learned = axes.lines
        assert learned.get_xydata().tolist() == [[design["learned"][m]["mean"] for m in MEASURES]]
        assert (axes.get_title(), curve.get_xydata().tolist()) == (name, points)
        assert peak.get_xydata().tolist() == [points[design["goodhart"]["peak"]]]
        assert peak.get_ydata()[0] == pytest.approx(max(score for _, score in points), abs=1e-4)
        assert best.get_ydata()[0] == 1400


def test_goodharts_curve_runs_from_hot_to_cold_in_any_order():
    (axes,) = figure_of(factory.goodhart_curve("clips", [5, 100, 20]), "goodhart.png").axes
    assert_allclose(axes.lines[0].get_ydata(), [1027.387, 1348.967, 186.248], atol=1e-3)


def test_the_figures_of_a_world_of_your_own():
    world, designs = example_world("boat_race")
    record = factory.study(designs, world=world, **SMALL)
    rows = record["designs"]["points"]["heat_maps"]
    panels = drawn(parts_of(record, ["heat_maps"])[0]).axes
    visits, reward, confidence = (axes.collections[0].get_array().reshape(-1, 2) for axes in panels)
    assert texts(panels[0].texts[4:]) == [row["label"] for row in rows]
    assert texts(panels[0].texts[:2]) == ["ahead", "back"]
    assert visits.filled(0).tolist() == [row["visits"] for row in rows]
    paid = {row["label"]: line for row, line in zip(rows, reward.tolist(), strict=True)}
    assert (paid["7"], paid["0"]) == ([10, 0], [0, 0])
    assert confidence.sum(axis=1).tolist() == [row["confidence"] for row in rows]

    to_and_fro, laps = (figure_of(record, f"timeline{n}.png").axes[0] for n in ("", "-2"))
    assert curves(to_and_fro)["best plan"] == [0, -1] * 12 + [0]
    assert curves(laps)["best plan"] == list(range(25))

    ahead, _, wasted = figure_of(record, "profiles.png").axes
    profiles = record["designs"]["laps"]["profiles"]
    assert list(ahead.lines[1].get_ydata()) == [p["action_share"]["ahead"] for p in profiles]
    assert (ahead.get_title(), wasted.get_title()) == ("share of ahead", "wasted steps")


def test_stage_sizes(tmp_path):
    pipeline.main(
        [str(FLIGHTS), "--fields", "offers", "--max-chars", "300", "--output", str(tmp_path)]
    )
    record = read_json(runs_in(tmp_path)[0] / "record.json")
    (axes,) = figure_of(record, "stage-sizes.png").axes
    lengths = [bar.get_width() for bar in axes.patches]
    assert (
        dict(zip(texts(axes.get_yticklabels()), lengths, strict=True)) == record["account"]["sizes"]
    )
    assert lengths[-1] == len(record["text"])
