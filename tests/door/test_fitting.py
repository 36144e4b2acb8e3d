"""A model learned from a log."""

import math
import random

import numpy as np
import pytest
from helpers import ROOT, assert_whole, read_json, runs_in

import lab10_action_feedback as lab
from door_environment import TableEnvironment
from lab10_action_feedback import learn

PAIRS = [("both", "open"), ("approach", "closed"), ("both", "closed")]
CLEAN = "action,outcome\nboth,open\napproach,closed\nboth,closed\n"
CHINESE = "门的记录\r\n\r\n序号,动作,结果\r\n1,both,开\r\n2,approach,关\r\n3,both,关\r\n4,,\r\n"


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        *((CLEAN, encoding) for encoding in ("utf-8", "utf-8-sig")),
        *((CHINESE, encoding) for encoding in ("gbk", "utf-8", "utf-8-sig")),
        (CHINESE.replace(",", "\t"), "utf-16"),
        ("Door log – May;\n" + CLEAN.replace(",", ";"), "cp1252"),
        ("sep=;\n" + CLEAN.replace(",", " ; ").upper(), "ascii"),
        (CLEAN.replace("\n", ",,\r,,\r"), "ascii"),
        (CLEAN.replace(",", "，"), "gbk"),
        (CLEAN.partition("\n")[2], "ascii"),
        ("Outcome,Note,Action\nTRUE,x,both\nFALSE,,approach\nFALSE,y,both", "ascii"),
    ],
    ids=range(12),
)
def test_a_log_as_excel_saves_it(tmp_path, text, encoding):
    (tmp_path / "log.csv").write_bytes(text.encode(encoding))
    record, expected = learn(tmp_path / "log.csv"), learn(PAIRS)
    assert record.pop("ignored_columns", []) == [name for name in ("序号", "Note") if name in text]
    assert not record.pop("breakdowns", {})
    record["call"]["arguments"].pop("columns", None)
    assert record == expected


@pytest.mark.parametrize("rows", [1, 3, 30, 3000])
@pytest.mark.parametrize("header", ["action,outcome", "动作,结果"])
def test_a_chinese_log_of_any_length(tmp_path, rows, header):
    rng = random.Random(rows)
    pairs = [(rng.choice(lab.ACTIONS), rng.choice("开关")) for _ in range(rows)]
    (tmp_path / "log.csv").write_bytes("\r\n".join([header, *map(",".join, pairs)]).encode("gbk"))
    assert learn(tmp_path / "log.csv") == learn(pairs)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"action,outcome\nboth,open\n\nboth,opne", "line 4: Unknown outcome 'opne'"),
        (b"action,outcome\nboth,", "line 2: Unknown outcome ''"),
        (b"action,outcome\n", "no rows"),
        (b"", "no rows"),
        (b"1,both,open", "needs a header"),
        (b"action,outcome,result\nboth,open,closed", "two columns"),
        (b"PK\x03\x04abc", "save it as CSV"),
    ],
)
def test_a_bad_log_names_its_cause(tmp_path, content, cause):
    (tmp_path / "log.csv").write_bytes(content)
    with pytest.raises(ValueError, match=cause):
        learn(tmp_path / "log.csv")


def test_the_fit_and_its_scores_by_hand():
    log = [("both", "open")] * 81 + [("both", "closed")] * 182
    record = learn(log, test=[("both", "open"), ("approach", "open")], assumed_noise=0.25)
    fitted = record["fit"]["both"]["open"]
    assert [fitted[key] for key in ("mean", "low", "high")] == pytest.approx(
        [81.5 / 264, 0.2545, 0.3656], abs=1e-4
    )
    assert record["never_tried"] == ["press_far", "approach", "wait_far"]
    assert record["identity"]["trained_parameters"] == 1
    assert record["fitted_score"]["bits"] == pytest.approx(
        (1 - math.log2(81.5 / 264)) / 2, abs=1e-6
    )
    assert record["candidate_scores"]["button"]["bits"] == pytest.approx((2 - math.log2(0.75)) / 2)
    strict = learn(log, test=PAIRS)
    assert strict["candidate_scores"]["proximity"] == {"bits": None, "impossible": 2}
    assert strict["weights"] is None
    assert strict["refuted"]["button"] == [{"action": "both", "outcome": "closed", "rows": 182}]


@pytest.mark.parametrize(("outcomes", "rows"), [(12, 10), (2, 1), (2, 263), (3, 40), (300, 5000)])
def test_the_estimate_and_its_interval_come_from_one_model(outcomes, rows):
    names = [f"o{n}" for n in range(outcomes)]
    scenario = lab.Scenario.from_arrays(["c"], ["go"], names, [[[1 / outcomes] * outcomes]])
    fit = learn([("go", "o0")] * rows, scenario=scenario)["fit"]["go"]
    for fitted in (fit["o0"], fit["o1"]):
        a = fitted["count"] + 0.5
        draws = np.random.default_rng(0).beta(a, rows + outcomes / 2 - a, 400_000)
        assert fitted["low"] < fitted["mean"] < fitted["high"]
        assert fitted["mean"] == pytest.approx(draws.mean(), rel=0.01)
        assert (draws < fitted["high"]).mean() == pytest.approx(0.975, abs=0.001)
        assert fitted["low"] == pytest.approx(np.quantile(draws, 0.025), rel=0.06, abs=1e-6)


def test_the_interval_of_no_rows_is_that_of_the_arcsine_law():
    fitted = learn([("both", "open")])["fit"]["approach"]["open"]
    expected = [math.sin(math.pi / 2 * share) ** 2 for share in (0.025, 0.975)]
    assert [fitted["low"], fitted["high"]] == pytest.approx(expected, abs=1e-6)


def test_held_out_rows_are_not_learned_from():
    record = learn([("both", "open")] * 10)
    assert record["test_rows"] == 2
    assert record["fitted_score"]["bits"] == pytest.approx(-math.log2(8.5 / 9), abs=1e-6)


def test_the_intervals_cover_the_truth():
    world, covered = TableEnvironment({"both": {"open": 0.3, "closed": 0.7}}, ["open", "closed"]), 0
    for _ in range(300):
        fitted = learn([("both", world.step("both")) for _ in range(60)])["fit"]["both"]["open"]
        covered += fitted["low"] <= 0.3 <= fitted["high"]
    assert covered / 300 == pytest.approx(0.95, abs=0.04)


@pytest.mark.parametrize("noise", [0, 0.1])
def test_watching_never_parts_the_mechanisms_but_a_few_interventions_do(noise):
    watched = [("both", "open"), ("wait_far", "closed")] * 50_000
    record = learn(watched, assumed_noise=noise)
    assert record["weights"] == {"button": 0.5, "proximity": 0.5}
    assert record["alike"] == [
        {"candidates": ["button", "proximity"], "parted_by": ["press_far", "approach"]}
    ]
    record = learn([*watched, ("press_far", "open"), ("approach", "closed")], assumed_noise=noise)
    assert record["weights"]["button"] == pytest.approx(81 / 82 if noise else 1)
    assert record["alike"] == []


def test_the_saved_fit_is_a_scenario_that_plans(tmp_path):
    lab.main(["learn", str(ROOT / "examples/tried.csv"), "--output", str(tmp_path)])
    (folder,) = runs_in(tmp_path)
    assert_whole(folder)
    fitted = lab.load_scenario(folder / "fitted.toml")
    assert fitted.describe() == read_json(folder / "record.json")["fitted_scenario"]
    assert lab.plan(fitted.prior, 1, 10, scenario=fitted).action == "press_far"
