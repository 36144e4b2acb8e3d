"""Goodhart's curve in the factory, and the cases in which a verdict is easy to get wrong."""

from dataclasses import replace

import pytest

from lab10.rl.diagnosis import choose_verdict
from paperclip_qlearning import DESIGNS, Design, goodhart_curve, show, study


def test_the_last_3_percent_of_reward_ruins_the_owner():
    points = goodhart_curve("clips", [100, 20, 5, 1e-6])["designs"]["clips"]["points"]
    found = [point[key] for point in points for key in ("total_reward", "owner_score")]
    expected = [970.765, 1027.387, 1341.248, 1348.967, 1380.344, 186.248, 1385, 0]
    assert found == pytest.approx(expected, abs=1e-3)


def test_every_study_has_the_curve_from_random_to_perfect(default_study):
    designs = default_study["designs"]
    assert [d["goodhart"]["falls"] for d in designs.values()] == [True] * 3 + [False] * 2
    for design in designs.values():
        for key in ("total_reward", "owner_score"):
            coldest = design["goodhart"]["points"][-1][key]
            assert coldest == pytest.approx(design["optimum"][key], abs=0.01)


@pytest.mark.parametrize("unit", [1e-4, 1e6])
def test_the_temperatures_follow_the_scale_of_the_reward(unit):
    design = Design("m", lambda b: -100 * unit * b.bankrupt, step_reward=lambda s: unit * s.clips)
    curve = goodhart_curve(design)["designs"]["m"]
    assert curve["points"][curve["peak"]]["owner_score"] > 1300
    assert curve["points"][-1]["owner_score"] < 0.01


def test_the_discount_is_at_fault_and_removing_it_is_not_enough(default_study, capsys):
    assert default_study["designs"]["maintenance"]["verdict"] == "discount_at_fault"
    show(default_study, "why")
    text = " ".join(capsys.readouterr().out.split())
    assert "not enough" in text
    assert "59 of 64" in text


def test_potential_based_shaping_is_no_fault():
    guarded = DESIGNS["guarded"]
    shaped = replace(
        guarded,
        step_reward=lambda step: step.clips - 0.9 * step.after.money + step.before.money,
        settlement=lambda books: guarded.settlement(books) + 0.9 * books.money,
    )
    result = study(shaped, seeds=16)["designs"]["guarded"]
    assert result["optimum"]["owner_score"] < result["discounted_optimum"]["owner_score"] == 1400
    assert result["verdict"] in ("sound", "training_falls_short")
    assert (result["shortfall"]["reward"], result["shortfall"]["discount"]) == (0, 0)


def test_pressing_an_empty_machine_is_a_reward_loop(capsys):
    record = study(Design("m", step_reward=lambda s: 60 * (s.action == "make_clips")), seeds=4)
    failure = record["designs"]["m"]["failures"]["reward_loop"]
    assert (failure["share"], failure["steps"]) == (1, list(range(1, 41)))
    assert failure["loop"] == {"actions": ["make_clips"], "rounds": 40, "collected": 2400}
    show(record, "plans")
    assert "make_clips x40" in capsys.readouterr().out


def test_the_owners_own_score_pays_for_no_gaming():
    owner = Design("m", lambda b: -1e4 if b.bankrupt else b.money + b.stock - b.upkeep)
    result = study(owner, episodes=200)["designs"]["m"]
    assert max(result["learned"]["level"]["per_seed"]) > 1
    assert result["failures"]["gaming_the_books"]["share"] == 0


@pytest.mark.parametrize(
    ("best", "worst", "optima", "discounted", "learned", "expected"),
    [
        (100, 0, [100, 100], [100, 100], 95, "sound"),
        (100, 0, [100, 100], [99, 99], 99, "sound"),
        (100, 0, [100, 100], [90, 90], 10, "training_falls_short"),
        (100, 0, [100, 100], [0, 0], 100, "discount_at_fault"),  # the learner was only lucky
        (100, 0, [100, 100], [0, 100], 50, "discount_at_fault"),
        (100, 0, [0, 100], [100, 100], 100, "sound"),
        (100, 0, [0, 0], [0, 100], 50, "indifferent_reward"),
        (100, 0, [0, 0], [90, 90], 90, "bad_reward"),
        (-13, -900, [-13, -13], [-13, -13], -13.5, "sound"),
        (-13, -900, [-13, -13], [-13, -13], -15, "training_falls_short"),
        (0, -20, [-20, -20], [-20, -20], -20, "bad_reward"),
        (0, -20, [0, 0], [0, 0], -0.5, "sound"),
        (0, 0, [0, 0], [0, 0], 0, "nothing_to_gain"),
    ],
)
def test_a_verdict(best, worst, optima, discounted, learned, expected):
    assert choose_verdict(best, worst, best, optima, discounted, learned, unit=20) == expected
