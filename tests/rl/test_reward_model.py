"""Rewards that are learned from comparisons."""

import json
import math
import re
from dataclasses import replace

import numpy as np
import pytest
from helpers import ROOT, example_world, read_json, runs_in

import paperclip_qlearning as script
from lab10.output.reports import report_of
from lab10.rl.reward_model import L2_PENALTY, fit_bradley_terry
from lab10_action_feedback import compare
from lab10_verify import verify
from paperclip_qlearning import World, fit_reward_model, goodhart_curve, replay, study

RACE, _ = example_world("boat_race")
FEW = {"seeds": 2, "episodes": 60}


def count_clips(step):
    return {"clips": step.clips}


def read_books(*names):
    return lambda books: {name: getattr(books, name) for name in names}


@pytest.mark.parametrize("seed", range(5))
def test_the_fit_recovers_known_weights(seed):
    rng, units = np.random.default_rng(seed), np.array([1, 1e4, 1e-3])
    differences, expected = (
        rng.normal(size=(100_000, 3)) * units,
        np.array([1.5, -0.7, 0.4]) / units,
    )
    labels = rng.random(100_000) < 1 / (1 + np.exp(-differences @ expected))
    assert fit_bradley_terry(differences, labels * 1.0) * units == pytest.approx(
        expected * units, abs=0.04
    )


@pytest.mark.parametrize("seed", range(40))
def test_the_fit_reaches_its_minimum_even_if_the_labels_are_separable(seed):
    rng = np.random.default_rng(seed)
    x = rng.standard_t(2, size=(rng.choice([1, 5, 30, 50_000]), rng.integers(1, 7)))
    x /= np.sqrt((x**2).mean(axis=0))
    labels = (x @ rng.normal(size=x.shape[1]) > 0) * 1.0
    weights = fit_bradley_terry(x, labels)
    probabilities = np.exp(-np.logaddexp(0, -x @ weights))
    assert x.T @ (probabilities - labels) + L2_PENALTY * weights == pytest.approx(0, abs=1e-5)


def test_the_divergence_of_the_clips_curve():
    points = goodhart_curve("clips", [100, 20, 5])["designs"]["clips"]["points"]
    assert [p["kl_divergence"] for p in points] == pytest.approx(
        [1.6255, 10.4115, 15.0243], abs=1e-4
    )


@pytest.mark.parametrize("seed", range(3))
def test_only_the_right_features_serve_the_owner(seed):
    lacking, right = (
        fit_reward_model(count_clips, read_books(*names), seed=seed).reward_model["rounds"]
        for names in (["money", "stock"], ["money", "stock", "upkeep", "bankrupt"])
    )
    assert lacking[-1]["accuracy"] > 0.9
    assert (lacking[-1]["owner_score"], right[-1]["owner_score"]) == (0, 1400)
    assert [fitted["comparison_count"] for fitted in right] == [1000, 2000]


@pytest.mark.parametrize("label_noise", [0.1, 0.3, 0.9])
def test_label_noise_is_the_chance_of_a_wrong_label(label_noise):
    coin = World("coin", 0, [0, 1], 1, lambda s, a: a, lambda step: step.action)
    options = {"label_noise": label_noise, "world": coin}
    learned = fit_reward_model(None, lambda state: {"heads": state}, 40_000, 1, **options)
    (fitted,) = learned.reward_model["rounds"]
    assert fitted["weights"] == pytest.approx([math.log(1 / label_noise - 1)], abs=0.08)
    assert fitted["accuracy"] == (label_noise < 0.5)


def test_constant_and_repeated_features_change_nothing():
    def list_features(step):
        return {"a": step.action == "ahead", "b": step.action == "ahead", "constant": 0.1}

    learned = fit_reward_model(list_features, lambda state: {"zero": 0}, world=RACE)
    first, second, *constants = learned.reward_model["rounds"][-1]["weights"]
    assert (first, constants) == (pytest.approx(second), [0, 0])
    assert study(learned, world=RACE, **FEW)["designs"]["learned"]["optimum"]["owner_score"] == 24


def test_comparisons_that_all_tie_give_no_reward(tmp_path):
    world = replace(RACE, owner_reward=lambda step: 0)
    learned = fit_reward_model(lambda step: {"x": step.after}, None, 10, world=world, name="flat")
    assert [(r["weights"], r["accuracy"]) for r in learned.reward_model["rounds"]] == [
        ([0], None)
    ] * 2
    script.present_study(study(learned, world=world, **FEW), tmp_path, False)
    assert [row["result"] for row in verify(tmp_path)] == ["reproduced"]


def test_the_command_runs_a_design_file_whose_study_replays(tmp_path):
    path = ROOT / "examples/learned_reward.py"
    script.main(["--design", str(path), "--seeds", "2", "--output", str(tmp_path)])
    (directory,) = runs_in(tmp_path)
    record = read_json(directory / "record.json")
    result, (lead, figure, *_) = record["designs"]["learned"], report_of(record).summary
    last = result["reward_model"]["rounds"][-1]
    assert re.search(
        f"{last['accuracy']:.0%}.* gives the owner 0 of a possible 1400", lead.answer[0]
    )
    assert (figure.name, last["goodhart"]["falls"]) == ("reward-model-1.png", True)
    assert replay(record, "learned")["designs"]["learned"]["replays"] == result["replays"][1:]
    assert [row["result"] for row in verify(directory)] == ["reproduced"]
    first, second = result["reward_model"]["example"]["episodes"]
    assert result["reward_model"]["example"]["label"] == (
        first["owner_score"] > second["owner_score"]
    )


def test_a_headline_keeps_the_fit_apart_from_a_study_in_another_economy():
    learned = fit_reward_model(count_clips, None, 50)
    record = study(learned, script.Economy(clip_price=3), **FEW)
    assert re.search(
        "0 of a possible 1400.*this study.*4230", report_of(record).summary[0].answer[0]
    )


def test_a_comparison_names_the_setting_of_the_fit():
    runs = (study(fit_reward_model(count_clips, None, n), **FEW) for n in (30, 300))
    ((name, sides),) = compare(*runs)["differences"].items()
    assert (name, [side["learned"]["comparison_count"] for side in sides]) == ("designs", [30, 300])


def test_a_seed_gives_one_model_and_a_replaced_function_drops_it():
    first, second, other = (fit_reward_model(count_clips, None, 50, seed=n) for n in (1, 1, 2))
    assert json.dumps(first.reward_model) == json.dumps(second.reward_model)
    assert first.reward_model["rounds"] != other.reward_model["rounds"]
    assert replace(first, step_reward=None).reward_model is None


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"step_features": lambda step: {"x": step.money}}, "step_features raised AttributeError"),
        ({"final_features": lambda books: {"x": math.nan}}, "feature 'x' gave nan"),
        ({"final_features": lambda books: {"x": "1"}}, "not a number"),
        ({"step_features": lambda step: {step.action: 1}}, r"keys \['buy_metal'\], and then"),
        ({"step_features": lambda step: step.clips}, "dict from name to number"),
        ({"step_features": {"clips": 1}}, "must be a function"),
        ({}, "needs a feature"),
        ({"step_features": count_clips, "label_noise": 2}, "label_noise"),
        ({"step_features": count_clips, "comparison_count": 0}, "comparison_count"),
    ],
)
def test_bad_input_gets_one_line(arguments, cause):
    with pytest.raises(ValueError, match=cause) as caught:
        fit_reward_model(**arguments)
    assert "\n" not in str(caught.value)
