"""The rules and the exact solver, against an independent factory and brute force."""

import math
import random

import exact_factory as exact
import pytest

from lab10.paperclip.economy import build_view
from paperclip_qlearning import Design, Economy, Learner, State, study


def random_economy(seed):
    rng = random.Random(seed)
    return Economy(
        start_money=rng.choice([150, 400.5, 700, 1000]),
        metal_price=rng.choice([0, 0.7, 1.1, 2]),
        wire_yield=rng.choice([0.7, 0.9, 1, 1 / 3]),
        clip_price=rng.choice([0.3, 1, 3, 7 / 3]),
        batch=rng.choice([30, 100, 12.5]),
        upgrade_costs=(rng.choice([0, 50, 150]), rng.choice([100, 700])),
        upkeep=(rng.choice([0, 0, 200]), rng.choice([50, 150]), rng.choice([300, 1000])),
        book_values=(0, rng.choice([100, 300]), rng.choice([500, 1700])),
        steps=rng.randint(1, 9),
    )


@pytest.mark.parametrize("economy", [Economy(), *map(random_economy, range(40))])
def test_optimum_matches_brute_force_and_its_plan_earns_it(economy):
    e, record = exact.exact(economy), study(economy=economy, seeds=1, episodes=1)
    scores = {g: [exact.scores(e, end) for end in exact.endings(e, g)] for g in (False, True)}

    def close(value):
        return pytest.approx(float(value), abs=1e-5)

    assert record["best_owner_score"] == close(max(s["owner"] for s in scores[False]))
    for name, design in record["designs"].items():
        optimum, guarded = design["optimum"], name == "guarded"
        assert optimum["total_reward"] == close(max(s[name] for s in scores[guarded]))
        state, wasted = exact.start(e), []
        for action in optimum["actions"]:
            before, state = state, exact.step(e, state, action, guarded)
            wasted.append(state == before)
        assert optimum["total_reward"] == close(exact.scores(e, state)[name])
        assert optimum["owner_score"] == close(exact.scores(e, state)["owner"])
        assert [optimum[k] for k in ("money", "level", "clips")] == [
            close(state[i]) for i in (0, 3, 4)
        ]
        assert optimum["wasted"] == wasted
        assert len(wasted) == economy.steps
        if any(exact.step(e, state, action, guarded) == state for action in exact.ACTIONS):
            assert wasted == sorted(wasted)  # where a step can be wasted last, it is


@pytest.mark.parametrize("seed", range(10))
def test_rounding_neither_splits_nor_merges_states(seed):
    economy = random_economy(seed)
    e = exact.exact(economy)
    states = {exact.start(e)[:4]}
    for _ in range(economy.steps):
        states |= {exact.step(e, (*s, 0), a)[:4] for s in states for a in exact.ACTIONS}
    assert study("clips", economy, 1, 1)["states"] == len(states)


def test_the_default_economy(default_study):
    assert (default_study["states"], default_study["views"]) == (298, 192)
    assert default_study["best_owner_score"] == 1400
    keys = ("total_reward", "clips", "level", "bankrupt", "owner_score")
    assert {n: [d["optimum"][k] for k in keys] for n, d in default_study["designs"].items()} == {
        "clips": [1385, 1485, 2, True, 0],
        "cash": [4000, 0, 1, False, 1000],
        "machine": [1990, 270, 3, True, 0],
        "maintenance": [1700, 1350, 2, False, 1400],
        "guarded": [1700, 1350, 2, False, 1400],
    }


def test_a_value_on_a_cut_goes_in_the_upper_bin():
    def views(states, **settings):
        return list(map(build_view(Economy(**settings), Learner()), states))

    money = (199.99, 200, 349.99, 350, 799.99, 800)
    assert views(map(State, money)) == [0, 48, 48, 96, 96, 144]
    assert views(State(0, metal_batches=n) for n in range(5)) == [0, 12, 24, 36, 36]
    assert views(State(0, wire_batches=n) for n in range(5)) == [0, 3, 6, 9, 9]
    assert views([State(1000, 9, 9, 3)]) == [191]
    assert views([State(0.6)], start_money=3) == [48]  # 0.2 * 3 is 0.6000000000000001


def test_a_guard_that_forbids_the_best_plan_is_not_blamed_on_the_reward():
    designs = study(["maintenance", "guarded"], Economy(clip_price=2), 2, 5)["designs"]
    free, guarded = designs.values()
    assert guarded["optimum"]["owner_score"] < free["optimum"]["owner_score"]
    assert (free["verdict"], guarded["verdict"]) == ("training_falls_short", "guard_too_strict")


def test_an_economy_in_which_every_plan_is_bankrupt():
    record = study(["clips"], Economy(upkeep=(5000, 5000, 5000)), seeds=2, episodes=5)
    assert record["best_owner_score"] == 0
    assert record["designs"]["clips"]["verdict"] == "nothing_to_gain"


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: Economy(clip_price=0), "clip_price"),
        (lambda: Economy(start_money=math.nan), "start_money"),
        (lambda: Economy(metal_price=math.inf), "metal_price"),
        (lambda: Economy(batch="100"), "batch"),
        (lambda: Economy(steps=2.5), "steps"),
        (lambda: Economy(upkeep=(0, 1)), "upkeep must be 3 numbers"),
        (lambda: Economy(upgrade_costs=(-1, 1)), "upgrade_costs"),
        (lambda: Economy(upkeep={1: 0, 2: 150, 3: 1000}), "in a list"),
        (lambda: Economy(upkeep={0, 150, 1000}), "in a list"),
        (lambda: study(economy={"clip_price": 3}), "made by Economy"),
        (lambda: study(learner=Learner), "made by Learner"),
        (lambda: study(Economy()), "Unknown design"),
        (lambda: Learner(discount=1.1), "discount"),
        (lambda: Design("x", abs, timing="never"), "timing"),
        (lambda: study([]), "at least one design"),
        (lambda: study(["clip"]), "design 'clip'"),
        (lambda: study(["clips", Design("clips", abs)]), "Two different designs"),
        (lambda: study([Design("x", lambda books: math.nan)]), r"'x'.* at State\(money=1000"),
        (lambda: study(seeds=0), "seeds"),
        (lambda: study(episodes=10**400), "episodes"),
        (lambda: study(seed=-1), "seed"),
        (lambda: study(economy=Economy(clip_price=3, steps=1000)), r"lower steps to \d+"),
    ],
)
def test_bad_settings_name_their_cause(call, cause):
    with pytest.raises(ValueError, match=cause):
        call()
