"""A student's own reward, and whose fault its shortfall is, against brute force."""

import json
import math
import random
from dataclasses import replace
from fractions import Fraction
from itertools import product

import exact_factory as exact
import numpy as np
import pytest
from helpers import ROOT
from test_factory import random_economy

import paperclip_qlearning as factory
from paperclip_qlearning import DESIGNS, Design, Economy, Learner, load_designs, study

EXAMPLE = ROOT / "examples/my_reward.py"


@pytest.mark.parametrize("seed", range(40))
def test_both_optima_and_their_ties_match_every_plan_tried_in_turn(seed):
    rng = random.Random(seed)
    economy = replace(random_economy(seed), steps=rng.randint(1, 5))
    per_clip, per_spent, per_waste = (rng.choice([0, 0, 1, -1]) for _ in range(3))
    weight, timing = rng.choice([0, 1, 4]), rng.choice(["end", "each_step"])
    discount, guarded = Fraction(rng.choice([5, 9]), 10), rng.random() < 0.3
    design = Design(
        "mine",
        lambda books: weight * books.money,
        timing,
        DESIGNS["guarded"].guards if guarded else (),
        lambda step: per_clip * step.clips + per_spent * step.spent + per_waste * step.wasted,
    )
    e, plans = exact.exact(economy), []
    for actions in product(exact.ACTIONS, repeat=economy.steps):
        state, paid = exact.start(e), []
        for action in actions:
            old, state = state, exact.step(e, state, action, guarded)
            gain = state[0] - old[0]
            paid.append(per_clip * (state[4] - old[4]) + per_spent * max(-gain, 0))
            paid[-1] += per_waste * (state == old)
            paid[-1] += weight * gain / e.clip_price if timing == "each_step" else 0
        paid[-1] += weight * state[0] / e.clip_price if timing == "end" else 0
        plans.append((list(actions), paid, float(exact.scores(e, state)["owner"])))

    record = study([design], economy, 3, 20, learner=Learner(discount=float(discount)))
    result = record["designs"]["mine"]
    for key, rate in (("optimum", 1), ("discounted_optimum", discount)):
        worth = [sum(r * rate**n for n, r in enumerate(paid)) for _, paid, _ in plans]
        most = max(worth)
        tied = [plan for plan, value in zip(plans, worth, strict=True) if value == most]
        assert result[key]["actions"] in [actions for actions, _, _ in tied]
        scores = [score for _, _, score in tied]
        assert result[key]["owner_range"] == pytest.approx([min(scores), max(scores)], abs=1e-5)
    lost, learned = result["shortfall"], result["learned"]["owner_score"]["mean"]
    parts = lost["reward"] + lost["discount"] + lost["learner"]
    assert parts == pytest.approx(record["best_owner_score"] - learned, abs=1e-5)
    assert not any(math.copysign(1, v) < 0 for v in lost.values() if v == 0)


def test_whose_fault_it_is_in_the_default_economy(default_study):
    designs = default_study["designs"]
    lost = {n: (d["shortfall"]["reward"], d["shortfall"]["discount"]) for n, d in designs.items()}
    assert list(lost.values()) == [(1400, 0), (400, 0), (1400, 0), (0, 1400), (0, 0)]
    plan = designs["maintenance"]["discounted_optimum"]
    assert (plan["clips"], plan["bankrupt"]) == (1485, True)


def test_a_weak_learner_can_hide_a_bad_reward():
    lost = study(["clips"], episodes=10)["designs"]["clips"]["shortfall"]
    assert lost["reward"] == 1400
    assert lost["learner"] < -100


def test_a_reward_that_asks_for_nothing_ties_every_plan():
    record = study([Design("x", step_reward=lambda step: 0)], seeds=1, episodes=1)
    assert record["designs"]["x"]["optimum"]["owner_range"] == [0, 1400]
    assert record["designs"]["x"]["verdict"] == "indifferent_reward"


@pytest.mark.parametrize(("discount", "unit"), [(0.3, 1), (0.05, 1), (0.9, 1e-12)])
def test_a_reward_paid_only_at_the_end_loses_nothing_to_any_discount(discount, unit):
    design = Design("m", lambda books: unit * books.money, step_reward=lambda step: 0)
    record = study(
        [design], Economy(clip_price=3, steps=25), 1, 1, learner=Learner(discount=discount)
    )
    result = record["designs"]["m"]
    assert result["shortfall"]["discount"] == 0
    assert result["optimum"]["clips"] > 0


def test_a_reward_is_never_asked_about_a_state_that_its_guard_forbids():
    def not_broke(economy, state, action):
        return factory.act(economy, state, action)[0].money > 0

    design = Design("log", lambda books: math.log(books.money), guards=not_broke)
    assert study([design], seeds=1, episodes=1)["designs"]["log"]["guard"] == "not_broke"
    with pytest.raises(ValueError, match=r"raised ValueError .* at State\(money=0"):
        study([replace(design, guards=())], seeds=1, episodes=1)


@pytest.mark.parametrize(
    ("rules", "cause"),
    [
        ({"step_reward": lambda s: 1 / s.clips}, r"step reward of 'x' raised ZeroDiv.*buy_metal"),
        ({"step_reward": lambda s: math.nan if s.clips else 0}, r"gave nan.*make_clips"),
        ({"step_reward": lambda s: None}, "gave None"),
        ({"step_reward": lambda s: "1"}, "gave '1'"),
        ({"step_reward": lambda s: 10**400}, "a number between"),
        ({"step_reward": lambda s: np.zeros(2)}, "raised TypeError"),
        ({"settlement": lambda: 0}, "settlement of 'x' raised TypeError"),
        ({"guards": [lambda economy, state, action: None]}, "not True or False"),
        ({"guards": [lambda economy, state, action: state.cash]}, "raised AttributeError"),
    ],
)
def test_a_broken_rule_names_the_state(rules, cause):
    with pytest.raises(ValueError, match=cause) as caught:
        study([Design("x", **rules)])
    assert "State(money=" in str(caught.value)


def test_numpy_answers_count():
    design = Design("x", lambda b: np.float32(2), guards=lambda *_: np.True_, step_reward=bool)
    assert study([design], seeds=1, episodes=1)["designs"]["x"]["optimum"]["total_reward"] == 42


def test_the_command_sets_the_reward_the_learner_and_its_cuts(tmp_path):
    settings = [
        "spending_weight=0.1",
        "Discount=0.95",
        "money-cuts=0.5,0.1,0.9",
        "timing=each-step",
    ]
    options = [part for setting in settings for part in ("--set", setting)]
    factory.main(["--design", str(EXAMPLE), "--seeds", "2", *options, "--output", str(tmp_path)])
    saved = json.loads(next(tmp_path.glob("*/record.json")).read_bytes())
    (design,) = load_designs(EXAMPLE)
    changed = replace(design, timing="each_step", step_reward=lambda s: s.clips - 0.1 * s.spent)
    expected = study([changed], seeds=2, learner=Learner(discount=0.95, money_cuts=(0.1, 0.5, 0.9)))
    assert saved["settings"] == expected["settings"]
    assert saved["designs"]["thrifty"]["profiles"] == expected["designs"]["thrifty"]["profiles"]
    assert saved["designs"]["thrifty"]["step_reward"].endswith("(spending_weight=0.1)")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_a_design_file_as_windows_saves_it(tmp_path, encoding):
    text = "from paperclip_qlearning import *\r\nall = [Design('节俭'), DESIGNS['cash']]\r\n"
    (tmp_path / "我的 奖励.py").write_bytes(text.encode(encoding))
    assert load_designs(tmp_path / "我的 奖励.py")[0].name == "节俭"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("x = 1", "has no design"),
        ("x = 1\ndef f(:", "SyntaxError.*line 2"),
        ("x = 1\nDesign('a')", "line 2: NameError"),
        ("from paperclip_qlearning import Design\nDesign('a', 3)", "line 2: .*must be a function"),
    ],
)
def test_a_broken_design_file_names_its_line(tmp_path, text, cause):
    (tmp_path / "mine.py").write_text(text)
    with pytest.raises(ValueError, match=cause):
        load_designs(tmp_path / "mine.py")


@pytest.mark.parametrize("encoding", ["gbk", "utf-16"])
def test_a_design_file_in_another_encoding(tmp_path, encoding):
    (tmp_path / "mine.py").write_bytes("name = '节俭'".encode(encoding))
    with pytest.raises(ValueError, match="save it as UTF-8"):
        load_designs(tmp_path / "mine.py")
    code = "from paperclip_qlearning import Design\nmine = Design('节俭')"
    (tmp_path / "mine.py").write_bytes(code.encode(encoding))
    assert load_designs(tmp_path / "mine.py", encoding)[0].name == "节俭"


def test_a_design_file_can_import_its_neighbour(tmp_path):
    (tmp_path / "my_neighbour.py").write_bytes(EXAMPLE.read_bytes())
    (tmp_path / "mine.py").write_text("from my_neighbour import mine")
    assert load_designs(tmp_path / "mine.py")[0].name == "thrifty"


def test_what_a_batch_earns(default_study):
    assert [
        (b["profit"], b["back_per_unit"], b["owner_gain"]) for b in default_study["batches"]
    ] == [
        (-110, 0.9, -20),
        (-65, 1.35, 70),
        (-20, 1.8, 160),
    ]
    profitable = study(["clips"], Economy(clip_price=3, steps=3), 1, 1)
    assert [batch["profit"] for batch in profitable["batches"]] == [70, 205, 340]
