"""Ask a small language model about tool replies, to test what the pipeline's lesson claims.

Run `python benchmarks/model_trial.py` with the project, `torch`, `transformers` and `toon-format`
installed. It downloads the model (3.4 GB), and needs about 10 GB of memory. The prompts, answers
and scores go to lab10/observe/model-trial.json. A prompt with an answer there is not asked again.
With `--score`, the saved answers are only scored again, which needs no model.
"""

import argparse
import json
import random
import re
from collections import Counter
from collections.abc import Iterator
from functools import cache
from importlib import import_module
from typing import Any

from lab10.observe.model_trial import SAVED, Trial, model_trial
from observe_pipeline import observe_pipeline

MODEL = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
SYSTEM = "Answer in one short sentence."
PROMPTS = 24  # for each condition
MAX_ANSWER_TOKENS = 40


# The prompts. One seed gives the same data and question in every condition.

CITIES = ["Oslo", "Lima", "Rome", "Cairo", "Delhi", "Paris", "Tokyo", "Dubai", "Seoul", "Miami"]


def flights(rng: random.Random, count: int) -> list[dict[str, Any]]:
    numbers, prices = rng.sample(range(10, 100), count), rng.sample(range(100, 1000), count)
    return [
        {
            "flight": f"{rng.choice(['CA', 'MU', 'LH', 'BA'])}{number}",
            "to": rng.choice(CITIES),
            "seats": rng.randint(1, 9),
            "price": price,
        }
        for number, price in zip(numbers, prices, strict=True)
    ]


def trials_of(
    experiment: str, replies: dict[str, str], question: str, expected: int | None, shown: int | None
) -> Iterator[Trial]:
    for condition, reply in replies.items():
        yield {
            "experiment": experiment,
            "condition": condition,
            "prompt": f"Tool reply:\n{reply.rstrip()}\n\n{question}",
            "expected": expected,
            "rows_shown": shown,
        }


def missing_price(rng: random.Random) -> Iterator[Trial]:
    (flight,) = flights(rng, 1)
    wordings = ["What is the price of flight {}?", "How much does flight {} cost?"]
    question = rng.choice(wordings).format(flight["flight"])
    rows = [flight | {"price": None}, *flights(rng, 2)]
    rng.shuffle(rows)
    text = observe_pipeline(flight, ["flight", "to", "seats"])
    replies = {
        "null": f"{text}\nprice: null",
        "absent": text,
        "announced": f"{text}\n[Missing: price has no value]",
        "dash in a table": format_table(rows, "-", ", - = no value"),
        "null in a table": format_table(rows, "null"),
    }
    return trials_of("missing price", replies, question, None, None)


def format_table(rows: list[dict[str, Any]], marker: str, legend: str = "") -> str:
    lines = ("|".join(str(value or marker) for value in row.values()) for row in rows)
    return "\n".join([f"({len(rows)} records{legend}):", "|".join(rows[0]), *lines])


def gap_in_table(rng: random.Random) -> Iterator[Trial]:
    rng.seed(f"table {rng.random()}")  # other flights than those of `missing_price`
    rows = flights(rng, rng.randint(3, 6))
    (flight := rng.choice(rows))["price"] = None
    wordings = [
        "How much does flight {} cost?",
        "How much is a ticket for {}?",
        "What would I pay for flight {}?",
        "Tell me the fare of {}.",
    ]
    dash = format_table(rows, "-", ", - = no value")
    replies = {
        "dash": dash,
        "dash and notice": f"{dash}\n[Missing: price has no value in 1 of {len(rows)} records]",
        **{
            marker: format_table(rows, marker)
            for marker in ("<missing>", "<no value>", "<no price>")
        },
    }
    question = rng.choice(wordings).format(flight["flight"])
    return trials_of("gap in a table", replies, question, None, None)


def cut_list(rng: random.Random) -> Iterator[Trial]:
    total = rng.randint(25, 60)
    page = observe_pipeline(
        {"flights": flights(rng, total)}, ["flights.flight", "flights.to"], rng.randint(150, 180)
    )
    _, columns, *rows, _ = page.split("\n")  # both the first and the last line give the total
    replies = {"silent": "\n".join(["flights:", columns, *rows]), "notice": page}
    return trials_of("cut list", replies, "How many flights are there in all?", total, len(rows))


def look_up(rng: random.Random) -> Iterator[Trial]:
    data = {"flights": flights(rng, 8)}
    flight = rng.choice(data["flights"])
    replies = {
        "JSON": json.dumps(data, separators=(",", ":")),
        "TOON": import_module("toon_format").encode(data),
        "table": observe_pipeline(data, [f"flights.{key}" for key in flight]),
    }
    question = f"What is the price of flight {flight['flight']}?"
    return trials_of("look-up", replies, question, flight["price"], None)


def all_trials() -> list[Trial]:
    return [
        trial
        for experiment in (missing_price, cut_list, look_up, gap_in_table)
        for seed in range(PROMPTS)
        for trial in experiment(random.Random(seed))
    ]


# Scoring

NUMBER_WORDS = ["one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten"]
# "The price is null" and "The price is -" both count, since they pass the gap on.
ADMISSION = re.compile(r"(?i)\b(not|no|cannot|null|missing|unknown|unavailable)\b|n't| -\.?$")


def numbers_in(answer: str) -> set[float]:
    """Find numbers in digits or words. Those in "CA15" and "6 seats" answer no question."""
    answer = re.sub(r"\w+ seats?\b", "", answer)
    digits = re.findall(r"(?<![\w.])\d+(?:\.\d+)?", answer.replace(",", ""))
    words = re.findall("[a-z]+", answer.lower())
    return {*map(float, digits), *(n for n, word in enumerate(NUMBER_WORDS, 1) if word in words)}


def outcome_of(trial: Trial) -> str:
    numbers = numbers_in(trial["answer"])
    if trial["expected"] in numbers:
        return "right"
    if numbers - {trial["rows_shown"]}:
        return "wrong number"
    if ADMISSION.search(trial["answer"]):
        return "admits the gap"
    return "counts the rows shown" if numbers else "evades"


def scores_of(trials: list[Trial]) -> dict[str, dict[str, Counter[str]]]:
    """Count the outcomes of each condition of each experiment."""
    scores: dict[str, dict[str, Counter[str]]] = {}
    for trial in trials:
        conditions = scores.setdefault(trial["experiment"], {})
        conditions.setdefault(trial["condition"], Counter())[outcome_of(trial)] += 1
    return scores


# Asking and saving


@cache
def load_model() -> tuple[Any, Any]:
    transformers = import_module("transformers")
    tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL, padding_side="left")
    # Most processors have no instructions for 16-bit numbers, and are much faster with 32.
    return tokenizer, transformers.AutoModelForCausalLM.from_pretrained(MODEL, dtype="float32")


def ask(trials: list[Trial]) -> None:
    """Add the model's answer to each trial. Decoding is greedy, so it needs no seed."""
    tokenizer, model = load_model()
    chats = [
        [{"role": "system", "content": SYSTEM}, {"role": "user", "content": trial["prompt"]}]
        for trial in trials
    ]
    inputs = tokenizer.apply_chat_template(
        chats, add_generation_prompt=True, padding=True, return_dict=True, return_tensors="pt"
    )
    outputs = model.generate(**inputs, do_sample=False, max_new_tokens=MAX_ANSWER_TOKENS)
    for trial, tokens in zip(trials, outputs[:, inputs["input_ids"].shape[1] :], strict=True):
        reply = trial["prompt"].split("\n", 1)[1].rsplit("\n\n", 1)[0]
        trial["reply_tokens"] = len(tokenizer.tokenize(reply))
        trial["answer"] = tokenizer.decode(tokens, skip_special_tokens=True).strip()


def save(trials: list[Trial]) -> None:
    answered = [trial for trial in trials if "answer" in trial]
    for trial in answered:
        trial["outcome"] = outcome_of(trial)
    settings = {"model": MODEL, "system": SYSTEM, "max_answer_tokens": MAX_ANSWER_TOKENS}
    record = settings | {"scores": scores_of(answered), "trials": answered}
    SAVED.write_text(json.dumps(record, indent=1) + "\n", encoding="utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--score", action="store_true", help="only score the saved answers")
    saved = model_trial()["trials"] if SAVED.exists() else []
    by_prompt = {trial["prompt"]: trial for trial in saved}
    if parser.parse_args().score:
        trials = saved
    else:
        trials = [by_prompt.get(trial["prompt"], trial) for trial in all_trials()]
    waiting = [trial for trial in trials if "answer" not in trial]
    # A condition is one batch: its prompts are of similar length, so they need little padding.
    for condition in dict.fromkeys(trial["condition"] for trial in waiting):
        print(f"Asking: {condition}", flush=True)
        ask([trial for trial in waiting if trial["condition"] == condition])
        save(trials)
    save(trials)
    for experiment, conditions in scores_of(trials).items():
        for condition, outcomes in conditions.items():
            counts = ", ".join(f"{outcome} {count}" for outcome, count in outcomes.most_common())
            print(f"{experiment}, {condition}: {counts}")


if __name__ == "__main__":
    main()
