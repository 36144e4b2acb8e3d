"""Damaged input is read or refused, never a crash. Set FUZZ_ROUNDS for a longer search."""

import json
import os
import random
import re
from contextlib import suppress

import pytest
from helpers import FLIGHTS, ROOT, read_json

import lab10_action_feedback as lab
import observe_pipeline as pipeline
from lab10.output.blocks import run_files
from lab10.output.folders import save_run
from lab10.output.reports import report_of
from lab10_verify import verify

ROUNDS = range(int(os.environ.get("FUZZ_ROUNDS", 300)))
PIECES = [*"\"'[]{}.,;=#\\ \t\n\r\0\ufeff\u2028门", "", "[]", "{}", '""', "[[a]]", "\\ud800", "²"]
PIECES += ["0", "-1", "1e999", "nan", "true", "2027-01-02", "9" * 400, "auto", "[1]", "{a=1}"]
VALUES = [None, True, 0, -1, 0.5, 1e308, 10**400, "", "x", "\ud800", [], {}, [[]], {"a": None}]


def mutated(text, rng):
    words = re.findall(r'"\w*"|\w+|\W', text)
    for _ in range(rng.randint(1, 3)):
        place = rng.randrange(len(words))
        words[place : place + rng.randint(0, 2)] = [rng.choice(rng.choice([PIECES, words]))]
    return "".join(words)


def damaged(value, rng):
    """A copy with one part replaced or gone."""
    if not (value and isinstance(value, dict | list)) or rng.random() < 0.1:
        return rng.choice(VALUES)
    key, copy = rng.choice([*value] if type(value) is dict else range(len(value))), value.copy()
    copy[key] = damaged(value[key], rng)
    if rng.random() < 0.1:
        del copy[key]
    return copy


pytestmark = pytest.mark.usefixtures("no_drawing")


def reported(record):
    return run_files(report_of(record))


def test_field_paths_leak_nothing_and_keep_to_the_budget():
    reply, outcomes = read_json(FLIGHTS) | {"zzz": "SECRET"}, set()
    for seed in ROUNDS:
        rng, names = random.Random(seed), pipeline.list_fields(read_json(FLIGHTS))
        fields = [mutated(rng.choice(names), rng) for _ in range(3)]
        with suppress(ValueError):
            text, account = pipeline.observe_with_account(reply, fields, 200)
            assert 0 < len(text) <= 200
            assert "SECRET" not in text
            outcomes.add(len(account["unmatched"]))
    assert len(outcomes) > 1


def test_any_output_and_any_search_keep_to_the_budget():
    printed = "# 10%\r\x1b[2A\x1b[31m门\x1b[3;4H\x1b[2J\b\x1b7ok\n\x1b[9C\x1b8\x1b[1K```\n" * 9
    for seed in ROUNDS:
        rng = random.Random(seed)
        source = rng.choice([pipeline.read_output, pipeline.read_document])(mutated(printed, rng))
        for text in pipeline.pages(source, None, 150, find=rng.choice(PIECES)):
            assert 0 < len(text) <= 150
            assert "\x1b" not in text


@pytest.mark.parametrize("name", ["door.toml", "lamp.toml", "noisy_door.toml", "tried.csv"])
def test_a_scenario_or_a_log_is_refused_or_gives_a_report(tmp_path, name):
    text = re.sub("#.*", "", (ROOT / "examples" / name).read_text(encoding="utf-8"))
    path, accepted = tmp_path / name, 0
    for seed in ROUNDS:
        path.write_bytes(mutated(text, random.Random(seed)).encode())
        try:
            record = lab.learn(path) if name.endswith("csv") else lab.experiment(scenario=path)
        except ValueError as error:
            assert name in str(error)
        else:
            assert json.loads(reported(record)["record.json"]) == record
            accepted += 1
    assert 0 < accepted < len(ROUNDS)


def test_a_damaged_record_is_refused_or_compared(awkward_runs, tmp_path):
    records = [read_json(path) for path in sorted(awkward_runs.glob("*/record.json"))]
    outcomes = set()
    for seed in ROUNDS:
        rng, outcome = random.Random(seed), "refused"
        record = rng.choice(records)
        files = {"record.json": json.dumps(damaged(record, rng)).encode(), "report.html": b""}
        forged = save_run(tmp_path / "forged", str(seed), files)["record.json"]
        with suppress(ValueError):
            lab.present_door(lab.compare(forged, record), tmp_path / str(seed), False)
            outcome = "compared"
        outcomes.add(outcome)
    assert outcomes == {"refused", "compared"}


def test_a_damaged_record_is_never_reproduced(tmp_path):
    record = lab.present_door(lab.experiment("button", "both"), tmp_path, False)["record"]
    for seed in ROUNDS:
        with suppress(Exception):
            forged = damaged(record, random.Random(seed))
            if forged | {"identity": 0} != record | {"identity": 0}:
                save_run(tmp_path / "forged", str(seed), reported(forged))
    assert {row["result"] for row in verify(tmp_path / "forged")} <= {"failed", "digest_only"}
    assert len(list((tmp_path / "forged").iterdir())) > len(ROUNDS) / 10


@pytest.mark.parametrize("change", [{"text": 0}, {"account": {}}, {"settings": {"page": "x"}}])
def test_damage_that_only_the_report_would_meet(awkward_runs, tmp_path, change):
    record = read_json(next(awkward_runs.glob("observe*/record.json")))
    with pytest.raises(ValueError, match="damaged"):
        lab.present_door(lab.compare(record, record | change), tmp_path)
    assert not list(tmp_path.iterdir())


def test_an_open_quote_in_a_log_names_the_file(tmp_path):
    (tmp_path / "test.csv").write_text('both,open\n"both,open')
    with pytest.raises(ValueError, match=r"test\.csv, Line 2 is not valid CSV"):
        lab.learn([("both", "open")], tmp_path / "test.csv")
