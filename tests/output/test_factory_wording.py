"""What the factory's reports say, above all with ties, zeros, one seed and one design."""

import json
import re
import warnings
from dataclasses import replace

import pytest
from helpers import ROOT, example_world
from wcwidth import width

import paperclip_qlearning as factory
from lab10.i18n import using_language
from lab10.output.blocks import Lead, Points, Stepper, Table, to_text
from lab10.output.reports import report_of
from lab10.output.style import Picture
from paperclip_qlearning import DESIGNS, Design, Economy, Learner, Safeguards

FEW = {"seeds": 8, "episodes": 500}
IDLE = {"idle": Safeguards(max_metal=10**6)}


def answer(record):
    return report_of(record).summary[0].answer[0]


def text(record):
    return " ".join(to_text(report_of(record).blocks).split())


def first(kind, record):
    return next(block for block in report_of(record).blocks if isinstance(block, kind))


def test_a_study_names_every_design_in_a_tie(default_study):
    assert answer(default_study) == (
        'Of a possible 1400 points, the owner gets 1398 when the reward is "guarded", and 0 when '
        'it is "machine" or "maintenance".'
    )
    assert first(Picture, default_study).name == "goodhart.png"
    twins = [replace(DESIGNS["cash"], name=name) for name in "ab"]
    assert answer(factory.study(twins, **FEW)).endswith('gets 1000 when the reward is "a" or "b".')


def test_each_design_has_its_reason(default_study):
    sections = [dict(b.items) for b in report_of(default_study).body if isinstance(b, Points)]
    clips, cash, machine, maintenance, guarded = (section["Why"] for section in sections)
    assert all(fact in clips for fact in ("150, bankrupt", "settlement is -100"))
    assert all(fact in cash for fact in ("clips 0", "money 1000", "settlement is 4000"))
    assert "settlement is 1720" in machine  # 20 in money, and a book value of 1700
    assert re.search("by 0.9.*clips 1485.*, bankrupt.*clips 1350.*not bankrupt", maintenance)
    assert "the guard refused 10 of its actions" in guarded
    assert "1398 (lowest 1260, highest 1400)" in sections[-1]["What the owner got"]


def test_a_replay_ends_with_the_closing_accounts(default_study):
    record = factory.replay(default_study, "maintenance")
    *_, step, end = first(Stepper, record).table.rows
    # The settlement is 135 in money + 300 of book value - 150 of upkeep - 100 for bankruptcy.
    assert (step[0], step[-2:], end[0], end[-2]) == ("40", ["0", "nothing"], "end", "185")
    assert re.search("money 135.*upkeep 150", end[-1])
    assert "bankrupt" in answer(record)


def test_the_closing_accounts_of_a_hoarder_and_of_a_run_with_no_step(default_study):
    assert "no settlement" in text(factory.replay(default_study, "cash"))
    stopped = factory.supervise(default_study, "guarded", Safeguards(stop_after=0))
    ((step, *_, accounts),) = first(Stepper, stopped).table.rows
    assert (step, accounts.endswith("The owner scores 1000.")) == ("end", True)


def test_the_rewards_in_a_replay_add_up_if_the_episode_ends_early():
    world = factory.World("w", 0, ["go"], 9, lambda s, a: s + 1, lambda _: 1, ends=lambda s: s == 2)
    studied = factory.study(Design("d", lambda state: 10 * state), world=world, **FEW)
    rows = first(Stepper, factory.replay(studied, "d")).table.rows
    assert [row[-2] for row in rows] == ["1", "1", "20"]


def test_an_older_replay_says_where_its_settlement_is():
    old = json.loads((ROOT / "tests/saved/records-0.2.0.jsonl").read_bytes().splitlines()[7])
    assert "The last step's reward includes the settlement" in text(old)


def test_a_sweep_gives_exact_scores_even_with_one_seed():
    said = answer(factory.sweep("clip_price", [1, 2, 3], designs="clips", seeds=1))
    assert "clip_price = 1 to 3, the owner's score from the best plan goes from 0 to 4230" in said
    assert said.endswith("of 1 seeds, which is too few to rule out chance.")


def test_a_sweep_finds_where_the_best_plan_turns():
    said = text(factory.sweep("money_weight", **FEW))
    assert "money_weight = 1.5 to 1.75, the best plan flips: clips from 1485 to 0" in said
    assert "(money_weight=varied)" in said
    assert "1000 for all 8" in said


def test_a_sweep_of_the_discount_leads_with_the_plan_at_the_discount():
    record = factory.sweep("discount", [0.9, 0.99, 1], designs=["maintenance"], **FEW)
    assert "From discount = 0.9 to 0.99" in answer(record)
    assert "best plan at the discount goes from 0 to 1400" in answer(record)
    assert " discount varied " in text(record)


def test_the_causes_give_their_reasons():
    record = factory.causes(["maintenance"])
    assert re.match(
        "maintenance, paid at each step.*0 to 1260, better for 64 of 64", answer(record)
    )
    found = dict(first(Points, record).items)
    assert "from 0 to 438" in found["maintenance, discount 1"]
    assert "from 0 to 602" in found["maintenance, with a clock"]


def test_every_loss_to_a_safeguard_is_counted():
    record = factory.measure_safeguards(designs="guarded", seeds=8)
    losses = [row[-1] for row in first(Table, record).rows if row[-1] != "-"]
    assert (len(losses), "guarded -810" in losses) == (7, True)
    assert "and 7 lower it" in answer(record)


def test_safeguards_that_save_all_or_nothing():
    halt = {"halt": Safeguards(stop_after=0)}
    saves, idle = (factory.measure_safeguards(t, designs=["machine"], **FEW) for t in (halt, IDLE))
    assert "8 of 8 runs end bankrupt, and a safeguard saves at most 8." in answer(saves)
    assert "saves at most 0." in answer(idle)


def test_replays_have_titles_of_their_own(default_study):
    options = {"seed": 1}, {"seed": 2}, {"episode": 5}, {"plan": "optimum"}
    titles = {report_of(factory.replay(default_study, "cash", **o)).title for o in options}
    assert len(titles) == 4


def test_only_changed_settings_are_listed(default_study):
    assert report_of(default_study).changed == ""
    cash = DESIGNS["cash"].bind_parameter("money_weight", 2)
    record = factory.study(cash, Economy(upkeep=(0, 1, 2)), 1, learner=Learner(discount=1))
    assert report_of(record).changed == (
        "Settings: upkeep (0, 1, 2); discount 1; seeds 1; money_weight 2."
    )


@pytest.mark.parametrize("lang", ["en", "zh"])
def test_every_report_opens_with_its_answer_even_if_all_is_zero(lang):
    race, designs = example_world("boat_race")
    still = factory.World("still", 0, ["wait"], 1, lambda s, a: s, lambda step: 0)
    tiny = {"seeds": 1, "episodes": 1}
    records = [factory.measure_safeguards(**tiny, economy=Economy(steps=1))]
    for options in ({"world": still}, {"world": race, "designs": designs}, {"designs": ["cash"]}):
        records += [studied := factory.study(**options, **tiny), factory.causes(**options, **tiny)]
        records += [
            factory.replay(studied, studied["ranking"][0]),
            factory.goodhart_curve(**options),
        ]
        records.append(factory.sweep("discount", [1], **options, **tiny))
    for record in records:
        with using_language(lang):
            lead, picture, *rest = summary = report_of(record).summary
            assert max(map(width, to_text(summary).splitlines())) <= 100
        assert (type(lead), picture.png[:4]) == (Lead, b"\x89PNG")
        assert Points in map(type, rest)
        assert "厂" not in to_text(summary) or "economy" in record["settings"]


def test_without_a_chinese_font_a_figure_gets_a_key(monkeypatch):
    monkeypatch.setattr("lab10.output.style._fonts", lambda: ("DejaVu Sans",))
    record = factory.study(["cash", Design("我的奖励")], seeds=1, episodes=1)
    with using_language("zh"), warnings.catch_warnings(action="error"):  # as for a missing letter
        pictures = report_of(record).pictures + report_of(factory.replay(record, "cash")).pictures
        captions = [picture.full_caption for picture in pictures]
    assert [word for word in ("我的奖励", "主人得分", "看重资金") if word not in captions[0]] == []
    assert "买金属" in captions[-1]
