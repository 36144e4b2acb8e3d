"""Sweeps and causes, and the saved runs that show them."""

import pytest

import paperclip_qlearning as factory
from paperclip_qlearning import Design, Economy, Learner, present_study, study, sweep

SMALL = {"designs": ["maintenance"], "seeds": 3, "episodes": 40}


def test_the_best_plan_flips_where_the_arithmetic_says():
    """Producing earns 1485 + 135 w, and hoarding 1000 w: they cross at w = 1.7168."""
    (cash,) = sweep("money_weight", [1.72, 0, 6, 1.71], seeds=1, episodes=1)["designs"].values()
    assert [point["optimum"]["total_reward"] for point in cash["points"]] == pytest.approx(
        [1485, 1485 + 135 * 1.71, 1720, 6000]
    )
    assert cash["flips"] == [1]


@pytest.mark.parametrize(
    ("setting", "values", "last"),
    [
        ("episodes", range(10, 30, 10), {"episodes": 20}),
        ("episodes", [1, 100], {"episodes": 100}),  # drawn on a log scale
        ("clip_price", [0.5, 1.5], {"economy": Economy(clip_price=1.5)}),
        ("upkeep", [(0, 0, 0), [0, 50, 90]], {"economy": Economy(upkeep=(0, 50, 90))}),
        ("discount", [0.5], {"learner": Learner(discount=0.5)}),
        ("clock", [False, True], {"learner": Learner(clock=True)}),
    ],
)
def test_a_point_of_a_sweep_is_the_study_at_that_value(setting, values, last, tmp_path):
    record = sweep(setting, values, **SMALL)
    point = record["designs"]["maintenance"]["points"][-1]
    alone = study(**SMALL | last)["designs"]["maintenance"]
    assert point["shortfall"] == alone["shortfall"]
    assert point["learned"]["clips"]["mean"] == alone["learned"]["clips"]["mean"]
    assert "sweep.png" in present_study(record, tmp_path, False)["paths"]


def test_a_parameter_cannot_pass_for_a_setting():
    with pytest.raises(ValueError, match="rename it"):
        sweep("discount", [0.5], designs=[Design("x", lambda books, discount=1: discount)])


def test_causes_tell_the_timing_from_the_discount():
    cash, maintenance = (
        {variation["changed"]: variation for variation in design["variations"]}
        for design in factory.causes()["designs"].values()
    )
    clips = [cash[key]["points"][0]["learned"]["clips"]["mean"] for key in (None, "timing")]
    assert clips == [0, 1485]
    bankrupt = {k: [p["bankrupt_seeds"] for p in v["points"]] for k, v in maintenance.items()}
    assert (bankrupt[None], bankrupt["timing"]) == ([64, 64], [0, 0])
    assert bankrupt["clock"][0] < 16 < 32 < bankrupt["clock"][1]
    assert (maintenance["clock"]["effect"], maintenance["timing"]["effect"]) == ("fades", "helps")
    assert (cash["clock"]["effect"], cash["timing"]["effect"]) == ("same", "hurts")
