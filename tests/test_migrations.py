"""One record of each kind, as each earlier release saved it."""

import json
from copy import deepcopy

import pytest
from helpers import ROOT, assert_whole, read_json, verify_in_every_form

import lab10_action_feedback as lab
import paperclip_qlearning as factory
from lab10.output.blocks import run_files
from lab10.output.folders import save_run
from lab10.output.reports import report_of
from lab10_verify import verify

RECORDS, RECORDS_0_3, RECORDS_0_4 = (
    list(
        map(json.loads, (ROOT / f"tests/saved/records-0.{minor}.0.jsonl").read_bytes().splitlines())
    )
    for minor in (2, 3, 4)
)


def kind_of(record):
    return record["identity"]["kind"]


@pytest.mark.parametrize("record", RECORDS, ids=kind_of)
def test_it_opens_whole_and_is_reproduced(record, tmp_path):
    saved = lab.present_door(record, tmp_path, False)
    assert_whole(saved["directory"])
    assert saved["record"] | {"identity": None} == record | {"identity": None}
    (row,) = verify(tmp_path)
    is_partial = kind_of(record) == "observation_pipeline" or "designs" in record
    assert row["result"] == ("digest_only" if is_partial else "reproduced")
    assert ("learners were not rerun" in row["why"]) == ("designs" in record)


def test_the_first_release_is_checked_as_far_as_it_can_be(tmp_path):
    door, study = (read_json(ROOT / f"tests/saved/{n}-0.1.0.json") for n in ("door", "study"))
    edited = deepcopy(study)
    first_design(edited)["optimum"]["owner_score"] += 1
    for number, record in enumerate([door, study, edited]):
        lab.present_door(record, tmp_path / str(number), False)
    results = [row["result"] for row in verify(tmp_path)]
    assert results == ["reproduced", "digest_only", "failed"]


def test_an_old_study_is_checked_inside_a_new_comparison(tmp_path):
    old, settings = RECORDS[6], RECORDS[6]["settings"]
    economy, runs = (
        factory.Economy(**settings["economy"]),
        (settings[k] for k in ("seeds", "episodes")),
    )
    new = factory.study(old["designs"], economy, *runs)
    lab.present_door(lab.compare(old, new), tmp_path, False)
    assert [(row["result"], row["differs"]) for row in verify(tmp_path)] == [("digest_only", "")]


def test_an_old_reward_that_kept_a_built_in_docstring_does_not_fail(tmp_path):
    def mine(books):
        """-100 if bankrupt"""
        return books.money

    record = factory.study([factory.Design("clips", mine)], seeds=2, episodes=9)
    del record["tables"], record["call"], record["designs"]["clips"]["built_in"]
    record["identity"]["implementation"] = "lab10 0.2.0"
    files = run_files(report_of(record))
    del record["q_tables"]  # they were only in q-tables.npz
    save_run(tmp_path, "old", files | {"record.json": json.dumps(record).encode()})
    assert [row["result"] for row in verify(tmp_path)] == ["digest_only"]


def first_design(record):
    return next(iter(record["designs"].values()))


@pytest.mark.parametrize(
    ("kind", "edit"),
    [
        ("door_fit", lambda record: record["fit"]["both"]["open"].update(low=0.123)),
        ("door_plan", lambda record: record["tree"].update(action="wait_far")),
        ("paperclip_study", lambda record: first_design(record)["optimum"].update(owner_score=7)),
        ("paperclip_study", lambda r: first_design(r)["discounted_optimum"]["actions"].reverse()),
        ("paperclip_study", lambda record: record.update(best_owner_score=7.0)),
        ("paperclip_sweep", lambda r: first_design(r)["points"][0]["optimum"].update(clips=7)),
    ],
)
def test_an_upgrade_does_not_mend_an_edited_result(kind, edit, tmp_path):
    record = deepcopy(next(record for record in RECORDS if kind_of(record) == kind))
    edit(record)
    lab.present_door(record, tmp_path, False)
    assert [row["result"] for row in verify(tmp_path)] == ["failed"]


def test_a_plan_of_0_2_0_is_solved_again_with_its_noise():
    record = lab.compare_policies(runs=2, noise=0.1)
    old = {key: value for key, value in deepcopy(record).items() if key not in ("call", "at_once")}
    old["identity"]["implementation"] = "lab10 0.2.0"
    assert lab.compare(old, record)["runs"][0]["at_once"] == record["at_once"]


def test_it_can_be_compared_with_a_new_run():
    new = lab.experiment("proximity", noise=0.1, seed=4)
    assert lab.compare(RECORDS[0], new)["differences"] == {"seed": [3, 4]}


def test_a_study_can_still_be_replayed():
    study, replayed = RECORDS[6:8]
    new, old = (r["designs"]["guarded"] for r in (factory.replay(study, "guarded", 1, 7), replayed))
    assert [row | {"label": None} for row in new["heat_maps"]] == [
        row | {"label": None} for row in old["heat_maps"]
    ]
    # This reward does not pay for an upgrade, so it is no longer said to be gamed.
    failures = old["replays"][0]["failures"].copy()
    del failures["gaming_the_books"]
    del new["replays"][0]["closing"], new["replays"][0]["outcome"]["upkeep"]
    for row in (new["replays"][0]["start"], *new["replays"][0]["steps"]):
        del row["picture"]
    assert new["replays"] == [old["replays"][0] | {"failures": failures}]


@pytest.mark.parametrize("record", RECORDS_0_3 + RECORDS_0_4, ids=kind_of)
def test_a_record_since_0_3_0_is_reproduced_with_its_learners(record, tmp_path):
    saved = lab.present_door(record, tmp_path, False)
    assert saved["record"] | {"identity": None} == record | {"identity": None}
    assert [(row["result"], row["why"]) for row in verify(tmp_path)] == [("reproduced", "")]


@pytest.mark.parametrize("record", RECORDS + RECORDS_0_3, ids=kind_of)
def test_every_form_of_a_run_gets_the_same_result(record, tmp_path, no_drawing):
    directory = lab.present_door(record, tmp_path, False)["directory"]
    (result,) = set(verify_in_every_form(directory, tmp_path))
    assert result != "failed"


@pytest.mark.parametrize("version", ["0.2.0", "0.3.0", "0.4.0", "9"])
def test_an_edited_verdict_is_never_reproduced(version, tmp_path):
    record = factory.study(["clips"], seeds=2, episodes=9)
    record["identity"]["implementation"] = f"lab10 {version}"
    assert first_design(record)["verdict"] != "discount_at_fault"
    first_design(record)["verdict"] = "discount_at_fault"
    lab.present_door(record, tmp_path, False)
    assert verify(tmp_path)[0]["result"] != "reproduced"


def test_an_edited_learner_of_0_3_0_fails(tmp_path):
    record = deepcopy(RECORDS_0_3[0])
    first_design(record)["learned"]["clips"]["per_seed"][0] += 1
    lab.present_door(record, tmp_path, False)
    assert [row["result"] for row in verify(tmp_path)] == ["failed"]


def test_rewording_a_built_in_rule_breaks_no_saved_study(tmp_path, monkeypatch):
    trials = {"guard": factory.upgrade_leaves_upkeep}
    studied = factory.study(["guarded"], seeds=2, episodes=9)
    tried = factory.measure_safeguards(trials, designs="guarded", seeds=2, episodes=9)
    for record in (studied, tried, RECORDS_0_3[0]):
        lab.present_door(record, tmp_path, False)
    for rule in (*factory.BUILT_IN_RULES.values(), factory.per_clip):
        monkeypatch.setattr(rule, "__doc__", "other words")
    assert [row["result"] for row in verify(tmp_path)] == ["reproduced"] * 3
    (run,) = factory.replay(studied, "guarded")["designs"]["guarded"]["replays"]
    assert run == studied["designs"]["guarded"]["replays"][1]
