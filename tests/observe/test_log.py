import base64
import random
from datetime import UTC, datetime, timedelta

import pytest

from observe_pipeline import ObservationLog, read_output


class Clock:
    now = 0

    def __call__(self):
        return self.now


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def log(clock):
    return ObservationLog({"price": 60}, clock)


def quote(log, source, price, about="CA1"):
    log.add({"price": price, "key": "secret"}, ["price"], source=source, about=about)


def state(log):
    return [(f["source"], f["value"], f["was"], f["conflicts"]) for f in log.facts()]


def test_only_a_live_field_goes_stale_and_asking_again_mends_it(log, clock):
    reply = {"fare": {"price": 500}, "gate": "B2", "priceless": 1}
    log.add(reply, list(reply), source="airline", about="CA1")
    clock.now = 60
    assert "STALE" not in log.text()
    clock.now = 61
    assert [fact["field"] for fact in log.facts() if fact["stale"]] == ["fare.price"]
    assert "STALE (0:01:01 old); ask again" in log.text()
    assert "请重新查询" in log.text(lang="zh")
    log.add(reply, list(reply), source="airline", about="CA1")
    assert "STALE" not in log.text()


def test_both_sides_of_a_conflict_stay_and_the_later_is_marked(log, clock):
    quote(log, "airline", 500)
    clock.now = 5
    quote(log, "agency", 620)
    assert log.text().split("\n") == [
        "(2 records):",
        "about|field|value|source|time|status",
        "CA1|price|500|airline|1970-01-01T00:00:00Z|-",
        "CA1|price|620|agency|1970-01-01T00:00:05Z|CONFLICTS with the earlier 500 from airline",
    ]


def test_the_same_source_updates(log):
    quote(log, "airline", 500)
    quote(log, "airline", 520)
    assert state(log) == [("airline", 520, 500, {})]
    assert "updated from 500" in log.text()
    assert len(log.entries) == 2


def test_an_update_can_start_or_end_a_conflict(log):
    quote(log, "airline", 500)
    quote(log, "agency", "500.00")
    assert not any(fact["conflicts"] for fact in log.facts())
    quote(log, "airline", 520)
    assert state(log) == [
        ("agency", "500.00", None, {}),
        ("airline", 520, 500, {"agency": "500.00"}),
    ]
    quote(log, "agency", 520)
    assert not any(fact["conflicts"] for fact in log.facts())


@pytest.mark.parametrize(("first", "second"), [("007", 7), (True, 1), (0, False), ([1, 2], [2, 1])])
def test_values_that_only_look_alike_conflict(log, first, second):
    quote(log, "a", first)
    quote(log, "b", second)
    assert log.facts()[1]["conflicts"] == {"a": first}


def test_no_value_is_no_conflict_and_does_not_refresh(log, clock):
    quote(log, "airline", 500)
    clock.now = 99
    quote(log, "agency", None)
    quote(log, "airline", None)
    (fact,) = log.facts()
    assert (fact["value"], fact["stale"], fact["withdrawn"], fact["conflicts"]) == (
        500,
        True,
        True,
        {},
    )


def test_records_are_told_apart_by_their_key(log):
    log.add([{"id": 1, "price": 5}, {"id": 2, "price": 6}], ["id", "price"], source="a", key="id")
    log.add('[{"id": "2", "price": 7}, {"id": "1", "price": 5}]', ["price"], source="b", key="id")
    assert [(f["about"], f["conflicts"]) for f in log.facts() if f["conflicts"]] == [
        ("2", {"a": 6})
    ]
    assert len(log.facts("1")) == 2


@pytest.mark.parametrize(
    ("reply", "name", "live"),
    [
        ({"offers": [{"price": 1}, {"price": 2}]}, "offers.price", "price"),
        ({"offers": [{"price": 1}, {"price": 2}]}, "offers", "offers.price"),
        ([{"price": 1}], "price", "price"),
        ({"Price (USD)": 1}, "Price (USD)", "Price (USD)"),
        ({"a.b": 1}, '"a.b"', "a.b"),
    ],
)
def test_a_live_field_goes_stale_or_missing_wherever_it_stands(clock, reply, name, live):
    log = ObservationLog({live: 60}, clock)
    log.add(reply, [name], source="a", about="x")
    assert [(fact["stale"], fact["withdrawn"]) for fact in log.facts()] == [(False, False)]
    clock.now = 90_000
    log.add({"error": "busy"}, [name], source="a", about="x")
    assert [(fact["stale"], fact["withdrawn"]) for fact in log.facts()] == [(True, True)]
    assert "(25:00:00 old)" in log.text()
    assert "\\" not in log.text()


def test_a_key_reaches_into_a_list(log):
    reply = {"unit": "CNY", "offers": [{"id": "A", "price": 5}, {"id": "B", "price": 6}]}
    log.add(reply, ["offers.price", "unit"], source="a", key="offers.id")
    log.add([{"price": 7}], ["price"], source="b", about="B")
    assert [(f["field"], f["value"], f["conflicts"]) for f in log.facts("B")] == [
        ("price", 6, {}),
        ("price", 7, {"a": 6}),
        ("unit", "CNY", {}),
    ]


@pytest.mark.parametrize(("first", "second"), [("TRUE", True), (1e21, 10**21)])
def test_values_that_are_only_spelled_differently_agree(log, first, second):
    quote(log, "a", first)
    quote(log, "b", second)
    assert log.facts()[1]["conflicts"] == {}


def test_a_value_cannot_pose_as_a_status(log):
    quote(log, "a", "5; STALE")
    quote(log, "a", 6)
    assert log.text().endswith('updated from "5; STALE"')


def test_a_command_keeps_its_exit_code(log):
    log.add(read_output("failed", exit_code=2), None, source="shell", about="build")
    assert {f["field"]: f["value"] for f in log.facts()} == {"exit_code": 2, "text": "failed"}


def test_the_log_keeps_its_own_copy_and_its_budget():
    log = ObservationLog({"n": timedelta(hours=1)}, lambda: datetime(2027, 1, 2, tzinfo=UTC))
    reply = {"n": [1]}
    for n in range(50):
        log.add(reply, ["n"], source="a\nprice: 1", about=f"thing {n}")
    reply["n"].append(2)
    text = log.text(max_chars=300)
    assert log.facts()[0]["value"] == [1]
    assert len(text) <= 300
    assert "of 50 records" in text
    assert "2027-01-02T00:00:00Z" in text
    assert "\nprice" not in text


@pytest.mark.parametrize(
    ("raw", "how", "cause"),
    [
        ({"price": 1}, {}, "about= or key="),
        ([{"id": 1, "price": 1}, {"price": 2}], {"key": "id"}, "Record 2"),
        ([{"id": 1, "price": 1}, {"id": 1, "price": 2}], {"key": "id"}, "Two records"),
        ([{"id": [1, 2], "price": 1}], {"key": "id"}, "Record 1"),
        ({"price": 1, "o": [{"id": 1, "price": 2}]}, {"key": "o.id"}, "name only one"),
    ],
)
def test_a_refused_reply_leaves_no_trace(log, raw, how, cause):
    with pytest.raises(ValueError, match=cause):
        log.add(raw, ["price", "o.price"], source="a", **how)
    assert log.entries == []


def test_a_logged_cursor_is_not_cleaned_again(log):
    cursor = base64.b64encode(random.Random(0).randbytes(300)).decode()
    log.add({"next": cursor}, ["next"], source="a", about="x")
    assert f"\nvalue: {cursor}\n" in log.text()


def test_letter_case_does_not_matter(log, clock):
    log.add({"Fare": {"Price": 500}}, ["Fare.Price"], source="a", about="x")
    log.add({"fare": {"PRICE": 620}}, ["fare"], source="b", about="x")
    clock.now = 61
    log.add({"fare": {"price": None}}, ["fare.price"], source="a", about="x")
    assert [(f["field"], f["stale"], f["withdrawn"], f["conflicts"]) for f in log.facts()] == [
        ("Fare.Price", True, True, {}),
        ("fare.PRICE", True, False, {"a": 500}),
    ]


def test_two_fields_of_one_reply_stay_apart_if_only_their_case_differs(log):
    log.add({"mb": 1, "MB": 8}, ["mb", "MB"], source="a", about="x")
    assert state(log) == [("a", 1, None, {}), ("a", 8, None, {})]


def test_a_record_missing_from_a_later_reply_is_marked_until_it_returns(log):
    def marked_after(ids, source="a"):
        reply = {"offers": [{"id": n, "price": 5} for n in ids]}
        log.add(reply, ["offers.price"], source=source, key="offers.id")
        return [fact["about"] for fact in log.facts() if fact["withdrawn"]]

    assert marked_after("AB") == marked_after("A", "b") == []
    assert marked_after("A") == ["B"]
    assert "not in this source's latest reply" in log.text("B")
    assert marked_after("") == ["A", "B"]
    assert marked_after("BA") == []


def test_the_log_says_what_a_reply_lacks_until_the_next_one(log):
    log.add({"files": {"_a": 1, "b": 2}, "error": "secret"}, ["files"], source="disk", about="x")
    assert log.text().split("\n")[-2:] == [
        "[Left out: the reply also has error] (disk)",
        "[Left out: 1 key(s) starting with _] (disk)",
    ]
    assert log.text("y") == "[Empty: there are 0 records]"
    log.add({"files": {"b": 2}}, ["files"], source="disk", about="x")
    assert "[" not in log.text()


def test_the_text_does_not_read_the_history(log):
    for price in range(50):
        quote(log, "airline", price)
    log.entries = None
    assert "value: 49" in log.text()
    assert "updated from 48" in log.text()


def test_a_gap_in_one_record_of_a_keyed_reply_is_announced():
    log = ObservationLog()
    log.add([{"id": "a", "price": 1}, {"id": "b", "price": None}], ["price"], source="s", key="id")
    assert all("[Missing: b.price has no value]" in log.text(about) for about in ("b", None))
    assert "Missing" not in log.text("a")
