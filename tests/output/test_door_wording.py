"""What the door's and the pipeline's reports say with ties, zeros and one candidate."""

from itertools import pairwise

import pytest
from helpers import ROOT, random_scenario, read_json, runs_in
from wcwidth import width

import lab10_action_feedback as lab
import observe_pipeline as pipeline
from lab10.i18n import using_language
from lab10.output.blocks import Lead, Points, to_text
from lab10.output.reports import report_of
from lab10.output.style import Picture

TIGER = ROOT / "examples/tiger.toml"
ALONE = lab.Scenario.from_arrays(["only"], ["a", "b"], ["x", "y"], [[[1, 0], [1, 0]]], goal="x")
TRIO = lab.Scenario.from_arrays([*"pqr"], ["a"], ["x", "y"], [[[1, 0]], [[1, 0]], [[0, 1]]])


def answer(record):
    return report_of(record).summary[0].answer[0]


def finding(record, label):
    (points,) = (block for block in report_of(record).summary if isinstance(block, Points))
    return dict(points.items)[label]


@pytest.mark.parametrize(
    ("settings", "start"),
    [
        ({}, 'The only explanation left is "button". That is right. The agent then chose'),
        ({"truth": "either"}, 'The only explanation left is "proximity". That is wrong'),
        ({"truth": "either", "probe": True}, "None of the agent's explanations fits"),
        ({"intervention": "both"}, "The agent learned nothing"),
        ({"intervention": "both", "prior": {"button": 0.9}}, "The agent learned nothing"),
        ({"scenario": ALONE}, "The agent learned nothing"),
        ({"scenario": TRIO}, 'The evidence leaves a tie: p, q. The truth is "p".'),
        ({"assumed_noise": 0.1}, 'The likeliest explanation is "button", at 90%.'),
        ({"assumed_noise": 0.1, "tries": 50}, 'The likeliest explanation is "button", at >99.99%'),
    ],
)
def test_an_episodes_answer(settings, start):
    assert answer(lab.experiment(**settings)).startswith(start)


def test_ruling_out_the_favourite_is_not_called_a_gain():
    record = lab.experiment("p", scenario=TRIO, prior={"r": 0.98})
    assert finding(record, "Information").endswith("r. Uncertainty went from 0.161 to 1.0 bits.")


def test_a_mystery_names_a_door_only_when_one_is_left():
    assert answer(lab.mystery("s1")).startswith("That is not known yet: 8 kinds")
    assert answer(lab.mystery("s1", lab.ACTIONS)).startswith('It is "button"')


def test_noise_with_nothing_to_learn_or_no_time():
    alone = lab.noise_study(1, 1, scenario=ALONE, noise=0)
    assert (
        answer(alone) == "An agent that trusts every reading is sure and wrong in 0% of its runs."
    )
    assert "at step 0" in finding(alone, "Assuming noise 0")
    assert "10% bad readings never becomes sure" in answer(lab.noise_study(1, 5))


def test_a_plan_names_no_winner_among_equals():
    alone = lab.compare_policies(1, runs=2, scenario=ALONE)
    assert answer(alone).startswith("No.")
    assert "can start with: a, b." in finding(alone, "The exact plan")
    assert "never beats" in finding(alone, "Looking ahead")
    assert answer(lab.compare_policies(4, runs=2)).startswith("No.")
    assert "worth 39.6. Deciding at once is worth only 39." in answer(
        lab.compare_policies(5, runs=2)
    )


def test_exploring_pays_even_where_the_cautious_rule_explores_too():
    record = lab.compare_policies(3, runs=2, scenario=TIGER)
    assert answer(record) == "The best plan is worth 2.72. Deciding at once is worth only -45."


@pytest.mark.parametrize(
    ("row", "verdict"),
    [
        (("both", "open"), "The evidence leaves a tie: button, proximity."),
        (("approach", "open"), 'The only explanation left is "proximity".'),
        (("both", "closed"), "None of the written explanations fits it."),
    ],
)
def test_a_log_of_one_row(row, verdict):
    assert answer(lab.learn([row])) == f"This log covers 1 of 4 actions. {verdict}"


def test_the_defaults_are_not_listed_as_changed():
    records = lab.experiment(), lab.noise_study(), lab.compare_policies(), lab.mystery("s1")
    assert [report_of(record).changed for record in records] == [""] * 4


def test_the_index_tells_runs_apart(tmp_path):
    changes = {}, {"noise": 0.1}, {"prior": {"button": 0.9}}, {"noise": 0.1, "assumed_noise": 0}
    for change in changes:
        lab.present_door(lab.experiment(**change), tmp_path, False)
    assert len({report_of(lab.experiment(**change)).title for change in changes}) == 4
    index = (tmp_path / "index.html").read_text(encoding="utf-8")
    for text in ("noise 0.1.", "prior button=0.9.", "noise 0.1; assumed noise 0."):
        assert f"<p>Settings: {text}</p>" in index
    assert index.count("That is right.") == 4
    record = lab.experiment(costs={"both": 0}, seed=2, tries=3, probe=True)
    assert report_of(record).changed == "Settings: costs both=0; seed 2; tries 3; probe."
    with using_language("zh"):
        assert report_of(record).changed == "设置：成本 both=0；随机种子 2；干预次数 3；追加检验。"


@pytest.mark.parametrize(
    ("name", "old", "new"), [("mine", "", ""), ("door", "approach", "walk_up")]
)
def test_only_built_in_names_are_glossed(tmp_path, name, old, new):
    text = (ROOT / "examples/door.toml").read_text(encoding="utf-8")
    (path := tmp_path / f"{name}.toml").write_text(text.replace(old, new), encoding="utf-8")
    with using_language("zh"):
        assert "button（按钮门）" in answer(lab.experiment())
        own = report_of(lab.experiment(scenario=path))
    with own.pictures[0].canvas() as figure:
        assert figure.axes[0].get_yticklabels()[0].get_text() == "button"
    assert "按钮门" not in to_text(own.blocks)


@pytest.mark.parametrize("path", sorted(ROOT.glob("examples/*.toml")), ids=lambda path: path.stem)
def test_each_word_of_a_shipped_example_is_glossed(path):
    record = lab.experiment(scenario=path)
    scenario = record["settings"]["scenario"]
    with using_language("zh"):
        report = report_of(record)
        text = "".join(to_text([report.title, *report.blocks]).split())
    words = {path.stem, *scenario["candidates"], *scenario["actions"], *scenario["outcomes"]}
    assert [word for word in words - {"open", "closed"} if f"{word}（" not in text] == []


def test_a_branch_that_goes_on_is_marked():
    def list_leaves(steps):
        text = to_text(report_of(lab.compare_policies(steps, runs=2)).summary)
        return [line.endswith("...") for line in text.splitlines() if line[3:6] == "+- "]

    assert (list_leaves(3), list_leaves(5)) == ([False], [True, True])
    text = to_text(report_of(lab.compare_policies(10, runs=2, scenario=TIGER)).summary)
    lines = [line for line in text.splitlines() if "+- " in line] + [""]
    for line, below in pairwise(lines):
        is_leaf = below.find("+- ") <= line.find("+- ")
        assert line.endswith("...") == (is_leaf and "the end" not in line)


def test_a_prior_of_zero_is_named_as_the_cause():
    cause = "Everything seen fits proximity, but the prior gave that a weight of 0."
    record = lab.experiment("proximity", prior={"button": 1})
    assert answer(record).startswith(cause)
    assert cause in answer(lab.learn([("approach", "open")], prior={"button": 1}))
    assert answer(lab.experiment("stuck_closed", prior={"button": 1})).startswith("None of")
    del record["excluded_by_prior"]
    record["identity"]["implementation"] = "lab10 0.4.0"
    assert answer(record).startswith(cause)


@pytest.mark.parametrize("lang", ["en", "zh"])
@pytest.mark.parametrize("seed", range(10))
def test_every_report_opens_with_its_answer_and_fits_a_terminal(seed, lang):
    scenario, *_ = random_scenario(seed)
    for record in (
        lab.experiment(scenario=scenario, tries=2, seed=seed),
        lab.noise_study(1, 1, scenario=scenario),
        lab.compare_policies(1, runs=2, scenario=scenario),
        lab.learn([("u", "x")], scenario=scenario),
    ):
        with using_language(lang):
            summary = report_of(record).summary
            assert max(map(width, to_text(summary).splitlines())) <= 100
        assert [type(block) for block in summary[:2]] == [Lead, Picture]


def test_the_pipelines_figure_with_ties_and_zeros(tmp_path):
    (source := tmp_path / "a.txt").write_text("hello")
    pipeline.main([str(source), "--output", str(tmp_path / "runs")])
    record = read_json(runs_in(tmp_path / "runs")[0] / "record.json")
    sizes = record["account"]["sizes"]
    for lengths, title in (
        ([9, 7, 5, 5, 4], "The largest cut: whitelist, denoise"),
        ([0] * 5, "No stage made it shorter"),
    ):
        sizes.update(zip(sizes, lengths, strict=True))
        (picture,) = report_of(record).pictures
        assert picture.title == title
    with picture.canvas() as figure:
        assert figure.axes[0].get_xlim() == (0, 1)
