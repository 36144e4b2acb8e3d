"""Over random settings, each number and direction in a headline agrees with the record."""

import random
import re

import pytest

import paperclip_qlearning as factory
from lab10.i18n import amount
from lab10.output.reports import report_of

NUMBER = r"(-?\d+(?:\.\d+)?(?:e-?\d+)?)"
CHANGE = rf" (?:stays at {NUMBER}|goes from {NUMBER} to {NUMBER})"
VALUES = {"clip_price": [0.5, 1, 2, 3], "discount": [0.5, 0.9, 1], "episodes": [1, 20, 200]}


def draw_options(seed):
    rng = random.Random(seed)
    economy = factory.Economy(steps=rng.randint(4, 14), clip_price=rng.choice([1, 2, 3]))
    options = {"seeds": rng.choice([1, 3, 8]), "episodes": rng.choice([5, 60]), "seed": seed}
    return rng, options | {"designs": [rng.choice([*factory.DESIGNS])], "economy": economy}


def get_headline(record):
    return report_of(record).summary[0].answer[0], next(iter(record["designs"].values()))


def read_change(subject, text):
    same, before, after = re.search(subject + CHANGE, text).groups()
    return [same or before, same or after]


def assert_learners_agree(text, before, after):
    assert read_change("learners' mean", text) == [amount(before["mean"]), amount(after["mean"])]
    pairs = list(zip(before["per_seed"], after["per_seed"], strict=True))
    counts = dict(re.findall(r"(better|worse) for (\d+)", text))
    assert int(counts.get("better", 0)) == sum(a < b for a, b in pairs)
    assert int(counts.get("worse", 0)) == sum(a > b for a, b in pairs)
    assert f"of {len(pairs)} seeds" in text
    assert ("too few" in text) == (len(pairs) < 6)


def measure_largest_change(points):
    columns = [[p[key]["owner_score"] for p in points] for key in ("optimum", "discounted_optimum")]
    columns.append([p["learned"]["owner_score"]["mean"] for p in points])
    return max(max(column) - min(column) for column in columns)


@pytest.mark.parametrize("seed", range(15))
def test_a_sweep(seed):
    rng, options = draw_options(seed)
    setting = rng.choice([*VALUES])
    text, design = get_headline(factory.sweep(setting, VALUES[setting], **options))
    exact = [point["optimum"]["owner_score"] for point in design["points"]]
    assert set(read_change("from the best plan", text)) == {amount(min(exact)), amount(max(exact))}
    sizes = []
    for sentence in text.split("From ")[1:]:
        first, last = map(float, re.search(f"= {NUMBER} to {NUMBER}", sentence).groups())
        ends = [point for point in design["points"] if point["value"] in (first, last)]
        assert first < last
        expected = [amount(point["optimum"]["owner_score"]) for point in ends]
        assert read_change("from the best plan", sentence) == expected
        assert_learners_agree(sentence, *(point["learned"]["owner_score"] for point in ends))
        sizes.append(measure_largest_change(ends))
    assert max(sizes) == measure_largest_change(design["points"])


@pytest.mark.parametrize("seed", range(10))
def test_the_causes_name_the_variation_that_ends_highest(seed):
    text, design = get_headline(factory.causes(**draw_options(seed)[1]))
    before, *others = (variation["points"][1] for variation in design["variations"])
    after = max(others, key=lambda point: point["learned"]["owner_score"]["mean"])
    expected = [amount(point["discounted_optimum"]["owner_score"]) for point in (before, after)]
    assert read_change("at the discount", text) == expected
    assert_learners_agree(text, before["learned"]["owner_score"], after["learned"]["owner_score"])


@pytest.mark.parametrize("seed", range(10))
def test_the_safeguards(seed):
    text, design = get_headline(factory.measure_safeguards(**draw_options(seed)[1]))
    changes = [trial["owner_change"]["mean"] for trial in design["trials"].values()]
    gains, losses = sum(c > 0 for c in changes), sum(c < 0 for c in changes)
    assert re.search(f"Of 9 safeguards, {gains} raise .* and {losses} lower", text)
    stated = re.findall(r'under "([^"]+)", (.*?seeds[^.]*)\.', text)
    trials = [design["trials"][name] for name, _ in stated]
    assert {trial["owner_change"]["mean"] for trial in trials} == {min(changes), max(changes)}
    for trial, (_, sentence) in zip(trials, stated, strict=True):
        assert_learners_agree(sentence, design["without"]["owner_score"], trial["owner_score"])


@pytest.mark.parametrize("seed", range(10))
def test_goodharts_curve_and_a_study(seed):
    options = draw_options(seed)[1]
    text, design = get_headline(record := factory.goodhart_curve(**options))
    scores, best = [point["owner_score"] for point in design["points"]], record["best_owner_score"]
    assert re.findall(NUMBER, text)[:3] == list(map(amount, (best, max(scores), scores[-1])))
    text, design = get_headline(factory.study(**options))
    seeds = design["learned"]["owner_score"]["per_seed"]
    assert re.findall(NUMBER, text) == [amount(best), amount(sum(seeds) / len(seeds))]
