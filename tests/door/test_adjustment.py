"""A log with more columns than action and outcome."""

import itertools
import random
from collections import Counter

import pytest
from helpers import NAMES, ROOT

import lab10_action_feedback as lab
from lab10.output.blocks import to_text
from lab10.output.reports import report_of
from lab10_verify import verify

LOG, STONES = ROOT / "examples/kidney_stones.csv", ROOT / "examples/kidney_stones.toml"
HEADER, *ROWS = LOG.read_text(encoding="utf-8").splitlines()[1:]


def write_log(directory, lines):
    (path := directory / "log.csv").write_text("\n".join(lines), encoding="utf-8")
    return path


def get_summary(record):
    return " ".join(to_text(report_of(record).summary).split())


def test_the_kidney_stones_name_no_winner_until_they_are_adjusted():
    pooled = lab.learn(LOG, scenario=STONES)
    assert pooled["breakdowns"]["size"]["groups"] == {
        "small": {"surgery": [81, 87], "keyhole": [234, 270]},
        "large": {"surgery": [192, 263], "keyhole": [55, 80]},
    }
    assert pooled["weights"]["keyhole_better"] == pytest.approx(0.996, abs=5e-4)
    assert 'ignored column "size" reverses the ranking' in get_summary(pooled)
    assert "_better" not in get_summary(pooled)

    adjusted = lab.learn(LOG, scenario=STONES, adjust_for=" Size")
    assert [round(fit["success"]["mean"], 2) for fit in adjusted["fit"].values()] == [0.83, 0.78]
    assert 'likeliest explanation is "surgery_better"' in get_summary(adjusted)
    assert lab.compare(pooled, adjusted)["differences"] == {"adjust_for": [None, "size"]}


def test_the_scores_use_the_adjusted_rows():
    for adjust_for, expected in ((None, "keyhole_better"), ("size", "surgery_better")):
        scores = lab.learn(LOG, LOG, scenario=STONES, adjust_for=adjust_for)["candidate_scores"]
        assert min(scores, key=lambda name: scores[name]["bits"]) == expected


@pytest.mark.parametrize("seed", range(40))
def test_rates_and_reversals_match_the_adjustment_formula(tmp_path, seed):
    rng = random.Random(seed)
    actions, groups = lab.ACTIONS[: rng.randint(1, 4)], "pqr"[: rng.randint(1, 3)]
    cells = {cell: rng.randint(1, 30) for cell in itertools.product(actions, groups)}
    opened = {cell: rng.randint(0, count) for cell, count in cells.items()}
    rows = [(*cell, int(i < opened[cell])) for cell in cells for i in range(cells[cell])]
    path = write_log(tmp_path, ["action,day,outcome", *(f"{a},{g},{o}" for a, g, o in rows)])
    sizes, totals = Counter(row[1] for row in rows), Counter(row[0] for row in rows)
    pooled = {a: sum(opened[a, g] for g in groups) / totals[a] for a in actions}
    expected = {
        a: sum(sizes[g] / len(rows) * opened[a, g] / cells[a, g] for g in groups) for a in actions
    }
    record = lab.learn(path, adjust_for="day")
    assert record["breakdowns"]["day"]["adjusted"] == pytest.approx(expected, abs=1e-6)
    for a in actions:
        effective = 1 / sum((sizes[g] / len(rows)) ** 2 / cells[a, g] for g in groups)
        mean = (effective * expected[a] + 0.5) / (effective + 1)
        assert record["fit"][a]["open"]["mean"] == pytest.approx(mean, abs=1e-6)
    pairs = [
        [a, b]
        for a, b in itertools.permutations(actions, 2)
        if pooled[a] > pooled[b] and expected[a] < expected[b] - 1e-6
    ]
    breakdown = lab.learn(path)["breakdowns"].get("day")
    assert breakdown["reversed"] in pairs if pairs else breakdown is None


def test_adjusting_for_another_column_still_finds_the_reversal(tmp_path):
    rows = (f"{row},{number % 2},Patient {number}" for number, row in enumerate(ROWS))
    path = write_log(tmp_path, [f"{HEADER},ward,name", *rows])
    record = lab.learn(path, scenario=STONES, adjust_for="ward")
    assert record["ignored_columns"] == ["size", "name"]
    assert "names no winner" in get_summary(record)
    assert "patient" not in str(record).lower()
    assert "names no winner" not in get_summary(lab.learn(path, scenario=STONES, adjust_for="size"))


def test_one_blank_cell_does_not_hide_the_reversal(tmp_path):
    path = write_log(tmp_path, [HEADER, *ROWS, "keyhole,,success"])
    assert "names no winner" in get_summary(lab.learn(path, scenario=STONES))


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        (["action,colour,outcome", ROWS[0]], "Unknown column 'size'; choose from colour"),
        (["keyhole,success"], "a header and a third column"),
        ([HEADER, *ROWS, "keyhole,huge,success"], "group 'huge' has no row of 'surgery'"),
        ([HEADER, *(f"keyhole,{n},success" for n in range(101))], "more than 100 distinct"),
    ],
    ids=range(4),
)
def test_an_impossible_adjustment_names_its_cause(tmp_path, lines, cause):
    with pytest.raises(ValueError, match=cause):
        lab.learn(write_log(tmp_path, lines), scenario=STONES, adjust_for="size")


def test_each_fit_is_reproduced_and_its_names_stay_text(tmp_path):
    column = " ".join(NAMES[:3])
    lines = [HEADER.replace("size", column), *(row.replace("small", NAMES[0]) for row in ROWS)]
    path = write_log(tmp_path, lines)
    for test, adjust_for in ((None, None), (None, column), (path, column)):
        record = lab.learn(path, test, scenario=STONES, adjust_for=adjust_for)
        saved = lab.present_door(record, tmp_path / "runs", False)
        assert b"<script>" not in saved["paths"]["report.html"].read_bytes()
    assert [row["result"] for row in verify(tmp_path / "runs")] == ["reproduced"] * 3
