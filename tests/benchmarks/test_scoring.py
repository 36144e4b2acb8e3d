"""How the model trial and the facts kept are scored. No test here needs the model."""

from importlib import import_module

import pytest
from helpers import ROOT

from observe_pipeline import model_trial


@pytest.fixture
def script(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    return import_module


def test_the_saved_scores_follow_from_the_saved_answers(script):
    trial = script("model_trial")
    saved = model_trial()
    assert all(asked["outcome"] == trial.outcome_of(asked) for asked in saved["trials"])
    assert saved["scores"] == trial.scores_of(saved["trials"])
    conditions = [counts for scores in saved["scores"].values() for counts in scores.values()]
    assert [sum(counts.values()) for counts in conditions] == [trial.PROMPTS] * 15


@pytest.mark.parametrize(
    ("experiment", "expected", "answer", "outcome"),
    [
        ("look-up", 120, "Flight CA15 costs $120.00.", "right"),
        ("look-up", 120, "It costs $1,120.", "wrong number"),
        ("missing price", None, "The price of CA15 isn't given.", "admits the gap"),
        ("missing price", None, "It is not given, but about 200.", "wrong number"),
        ("missing price", None, "The price of CA15 is -.", "admits the gap"),
        ("missing price", None, "CA15 costs $6.", "wrong number"),
        ("missing price", None, "CA15 has 6 seats.", "evades"),
        ("cut list", 40, "There are six flights.", "counts the rows shown"),
        ("cut list", 40, "I see 6 of 40 flights.", "right"),
    ],
)
def test_an_answer_is_scored(script, experiment, expected, answer, outcome):
    shown = 6 if experiment == "cut list" else None
    asked = {"expected": expected, "rows_shown": shown, "answer": answer}
    assert script("model_trial").outcome_of(asked) == outcome


@pytest.mark.parametrize(
    ("text", "share"),
    [('12|0|"Say \\"hi\\""\n7', 1), ("12.0|0", 0.5), ("123 12.5 7|Say", 0.25), ("secret", 0)],
)
def test_a_fact_is_kept_only_if_it_is_whole(script, text, share):
    rows = [
        {"n": 12, "m": {"a": 0, "b": 'Say "hi"'}},
        {"n": 12, "m": None},
        {"n": 7, "x": "secret"},
    ]
    assert script("facts_kept").share_kept(text, rows, ["n", "m.a", "m.b"]) == share
