"""On random scenarios, each door headline agrees with the tables and findings below it."""

import random
import re
from itertools import pairwise

import pytest
from helpers import build_changing_scenario, random_scenario

import lab10_action_feedback as lab
from lab10.output.blocks import Points, Table
from lab10.output.reports import report_of


def read_report(record):
    """Return the headline, the findings by label, and each table's rows by its first heading."""
    blocks = report_of(record).summary
    findings = dict(next(block for block in blocks if isinstance(block, Points)).items)
    tables = {block.header[0]: block.rows for block in blocks if isinstance(block, Table)}
    return blocks[0].answer[0], findings, tables


def parse_number(text):
    return float(text.strip("<>%")) / (100 if text.endswith("%") else 1)


def parse_weights(cell, names):
    if "/" in cell or len(names) == 1:
        return dict(zip(names, map(parse_number, cell.split(" / ")), strict=True))
    return {name: parse_number(text) for name, text in re.findall(r"\b([a-d]) ([^ ,]+)", cell)}


def assert_verdict_matches(headline, weights):
    top = max(weights.values())
    if found := re.search(r'likeliest explanation is "(\w+)", at (\S+%)', headline):
        assert weights[found[1]] == top == pytest.approx(parse_number(found[2]), abs=0.0051)
    elif found := re.search(r'only explanation left is "(\w+)"', headline):
        assert {name for name in weights if weights[name]} == {found[1]}
    else:
        tied = re.search(r"leaves a tie: ([^.]+)", headline)[1].split(", ")
        assert {weights.get(name, top) for name in tied} == {top}


@pytest.mark.parametrize("seed", range(150))
def test_an_episodes_headline(seed):
    scenario, rng = (
        (build_changing_scenario, random_scenario)[seed % 2](seed)[0],
        random.Random(seed),
    )
    truth, names = rng.choice(scenario.candidates), scenario.candidates
    settings = {"noise": rng.choice([0, 0.3]), "assumed_noise": rng.choice([0, 0.3])}
    settings |= {"missing": [1] * (seed % 5 == 0), "assume_fixed": seed % 7 == 0}
    record = lab.experiment(truth, tries=3, scenario=scenario, seed=seed, **settings)
    headline, findings, tables = read_report(record)
    rows, is_changing = tables["Step"], "states" in record
    assert ("so it stopped" in headline) == (rows[-1][-1] == "-")
    if is_changing:
        changes = sum(a[2] != b[2] for a, b in pairwise(rows))
        assert f"between its steps: {changes}." in headline
    if found := re.search(r"At (\d+) of its (\d+) steps", headline):
        beliefs = [(row[2], parse_weights(row[4], names)) for row in rows]
        leaders = [(s, [n for n in w if w[n] == max(w.values())]) for s, w in beliefs]
        sole, shared = sum([s] == top for s, top in leaders), sum(s in top for s, top in leaders)
        assert sole <= int(found[1]) <= shared  # the table rounds a narrow lead to a tie
        assert int(found[2]) == len(rows)
    elif "learned nothing" in headline:
        assert len({row[-1] for row in rows}) == 1
    elif "so it stopped" not in headline:
        assert_verdict_matches(headline, parse_weights(rows[-1][-1], names))
        assert ("That is right" in headline) == (f' is "{truth}"' in headline.split(". ")[0])
    if found := re.search(r"the run earned (\S+)\.$", headline):
        assert findings["Result"].endswith(f"leaves {found[1]}.")
    if "its goal" in headline and not re.search("lie|no reading", seen := rows[-1][-2]):
        assert ("reached its goal" in headline) == (seen == "x")


@pytest.mark.parametrize("seed", range(40))
def test_a_plans_headline(seed):
    scenario = (build_changing_scenario, random_scenario)[seed % 2](seed)[0]
    headline, _, tables = read_report(lab.compare_policies(3, runs=2, scenario=scenario))
    values = {row[0]: row[2] for row in tables["Policy"]}
    best, at_once = values["exact plan"], values["deciding at once"]
    assert float(best) == max(map(float, values.values()))
    if best == at_once:
        assert headline.startswith(f"No. Deciding at once is worth {at_once},")
    else:
        assert re.findall(r"worth (?:only )?(\S+)\.(?: |$)", headline) == [best, at_once]


@pytest.mark.parametrize("seed", range(30))
def test_a_noise_studys_headline(seed):
    record = lab.noise_study(3, 40, scenario=random_scenario(seed)[0], seed=seed)
    headline, findings, _ = read_report(record)
    for sentence, finding in zip(headline.split("An agent")[1:], findings.values(), strict=True):
        if found := re.search(r"In (\d+) of those", finding):
            share = parse_number(re.search(r"wrong in (\S+)", sentence)[1])
            assert share == pytest.approx(int(found[1]) / 40, abs=0.0051)
        else:
            assert "never becomes sure" in sentence


@pytest.mark.parametrize("seed", range(80))
def test_a_fits_headline(tmp_path, seed):
    scenario, _, rng = random_scenario(seed)
    rows = [(action, group) for action in scenario.actions for group in "pq"]
    rows = [row for row in rows for _ in range(rng.choice([1, 3, 20]))]
    lines = ["action,group,outcome"]
    for action, group in rows:
        source = scenario.candidates[-(group == "q" and seed % 2)]
        lines.append(f"{action},{group},{rng.choice([*scenario.chances(source, action)])}")
    (tmp_path / "log.csv").write_text("\n".join(lines))
    adjust_for = "group" if seed % 4 == 0 else None
    record = lab.learn(tmp_path / "log.csv", scenario=scenario, adjust_for=adjust_for)
    headline, _, tables = read_report(record)
    assert f"covers {len(scenario.actions)} of {len(scenario.actions)} actions" in headline
    quoted = re.findall(r"\b([uvw]) (\S+%)", headline)
    for (action, rate), row in zip(quoted[::-1], (-1, -1, -2, -2), strict=False):
        assert tables["x"][row][1 + scenario.actions.index(action)] == rate
    if "reverses" in headline:
        first, second, first_after, second_after = (parse_number(rate) for _, rate in quoted)
        assert (first >= second, first_after <= second_after) == (True, True)
        assert "Model" not in tables
    elif "None of" in headline:
        assert {row[1] for row in tables["Model"]} == {"-"}
    else:
        weights = {row[0]: parse_number(row[1]) for row in tables["Model"][1:]}
        assert_verdict_matches(headline, weights)


@pytest.mark.parametrize("seed", range(20))
def test_a_mysterys_headline(seed):
    actions = random.Random(seed).choices(lab.ACTIONS, k=seed % 7)
    headline, findings, tables = read_report(lab.mystery(f"s{seed}", actions))
    possible = findings["Still possible"].rstrip(".").split(", ")
    assert (
        f'It is "{possible[0]}"' if len(possible) == 1 else f"{len(possible)} kinds"
    ) in headline
    costs = {row[0]: float(row[1]) for row in tables["Action"]}
    paid = float(re.search(r"paid (\S+)\.$", headline)[1])
    assert paid == pytest.approx(sum(costs[action] for action in actions))
