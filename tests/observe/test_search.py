"""`find` in text whose characters or line breaks differ from the query's."""

import pytest

from observe_pipeline import observe_pipeline, read_document, read_html


@pytest.mark.parametrize(
    ("text", "find"),
    [
        ("Cafe\u0301 Nord", "café"),
        ("CAFÉ Nord", "cafe\u0301"),
        ("30\xa0days", "30 days"),
        ("30 days", "30\u202fdays"),
        ("re\xadfund", "refund"),
        ("refund", "re\xadfund"),
        ("within 30\n  days", "30 days"),
        ("a re\xad\nfund", "refund"),
        ("a re-\nfund", "refund"),
        ("a non-\nstop flight", "non-stop"),
        ("七天内退\n款", "退款"),
        ("a (b) [c]", "(b) ["),
    ],
)
def test_find_matches_and_leaves_the_text_unchanged(text, find):
    *lines, _ = observe_pipeline(read_document(f"ß\n{text}\nlast"), find=find).split("\n")
    assert lines == [f"> {line}" for line in text.split("\n")]
    records = [{"note": text}, {"note": "other"}]
    assert "[Found: 1 of 2 records" in observe_pipeline(records, ["note"], find=find)


@pytest.mark.parametrize(
    ("text", "find"),
    [("1\n2", "12"), ("1-\n2", "12"), ("30\n\ndays", "30 days"), ("10⁶", "106"), ("a\nb", "a ")],
)
def test_find_does_not_join_separate_values(text, find):
    assert observe_pipeline(read_document(text), find=find).startswith("[Found: 0 of ")


TABLES = (
    "<p>Sizes<table><tr><th>Size<th>Stock<tr><td>28 mm<td>140<tr><td>50 mm<td>0</table>"
    "<table><thead><tr><td colspan=2>Delivery<tr><td>Zone<td>Days</thead>"
    "<tr><td>EU<td>3<tr><td>US<td>50</table><p>Returns | 14"
)


@pytest.mark.parametrize(
    ("find", "expected", "match_count"),
    [
        ("50 mm", ["Size | Stock", "50 mm | 0"], 1),
        (" mm", ["Size | Stock", "28 mm | 140", "50 mm | 0"], 2),
        ("50", ["Size | Stock", "50 mm | 0", "Delivery", "Zone | Days", "US | 50"], 2),
        ("stock", ["Size | Stock"], 1),
        ("returns", ["Returns | 14"], 1),
    ],
)
def test_find_keeps_the_header_of_each_matching_row(find, expected, match_count):
    *lines, notice = observe_pipeline(read_html(TABLES), find=find).split("\n")
    assert lines == [f"> {line}" for line in expected]
    assert notice.startswith(f"[Found: {match_count} of 9 lines")


def test_find_filters_parallel_lists_beside_a_scalar():
    reply = {"trip": {"unit": "km", "city": ["Oslo", "Rome", "Lima"], "code": ["RO1", "OS2", "L3"]}}
    text = observe_pipeline(reply, ["trip.*"], find="os")
    assert ("Oslo|RO1\nRome|OS2" in text, "Lima" in text) == (True, False)
