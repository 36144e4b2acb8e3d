"""The answers that a small language model gave to benchmarks/model_trial.py."""

import json
from pathlib import Path
from typing import NotRequired, TypedDict, cast

SAVED = Path(__file__).with_name("model-trial.json")


class Trial(TypedDict):
    experiment: str
    condition: str
    prompt: str
    expected: int | None  # the true answer, if there is one
    rows_shown: int | None  # of a cut list
    answer: NotRequired[str]
    reply_tokens: NotRequired[int]
    outcome: NotRequired[str]


class TrialRecord(TypedDict):
    model: str
    system: str  # the system prompt
    max_answer_tokens: int
    scores: dict[str, dict[str, dict[str, int]]]  # a count, by experiment, condition and outcome
    trials: list[Trial]


def model_trial() -> TrialRecord:
    """Read the recorded prompts, answers and scores. No model runs.

    >>> list(model_trial()["scores"])
    ['missing price', 'cut list', 'look-up', 'gap in a table']
    """
    return cast(TrialRecord, json.loads(SAVED.read_bytes()))
