"""What the positions of a PDF's characters and rules mean."""

import io
from concurrent.futures import ThreadPoolExecutor

import pytest
from reportlab.lib.styles import ParagraphStyle
from reportlab.pdfgen.canvas import Canvas
from reportlab.platypus import Paragraph, Table

from observe_pipeline import observe_pipeline, read_html, read_pdf

GRID = [("GRID", (0, 0), (-1, -1), 0.5, "black")]
ROWS = [["Plan", "Web", "Phone"], ["Basic", "", "5"], ["Plus", "7", ""], ["", "8", "a|b"]]


def build_paragraph(markup):
    return Paragraph(markup, ParagraphStyle("body", fontSize=11, leading=14))


def build_pdf(*flowables, angle=0, page_count=1):
    canvas = Canvas(output := io.BytesIO(), pagesize=(900, 900))
    for _ in range(page_count):
        canvas.translate(450, 450)
        canvas.rotate(angle)
        top = 400
        for flowable in flowables:
            top -= flowable.wrapOn(canvas, 400, 800)[1] + 10
            flowable.drawOn(canvas, -200, top)
        canvas.showPage()
    canvas.save()
    return output.getvalue()


def read_lines(content):
    return read_pdf(content).joined().split("\n")[1:]


def read_html_table(rows):
    html = "".join("<tr>" + "".join(f"<td>{cell}" for cell in row) for row in rows)
    return read_html(f"<table>{html}</table>").joined().split("\n")


@pytest.mark.parametrize("angle", [0, 90, 180, 270])
@pytest.mark.parametrize(
    ("markup", "expected"),
    [
        ("Up to 10<sup>6</sup> rows", "Up to 10^6 rows"),
        ("2<sup>n+1</sup>, 10<sup>-3</sup>5, 101<sub>2</sub>.", "2^(n+1), 10^-3 5, 101_2."),
        ("Pay in <strike>30</strike> 60 days", "Pay in ~~30~~ 60 days"),
        ("<strike>Was 10<sup>3</sup> g</strike> now 5", "~~Was 10^3 g~~ now 5"),
        ("Pay in <u>30</u> days", "Pay in 30 days"),
        ("19<font size=7>99</font>", "19 99"),
    ],
)
def test_inline_markup_matches_the_html_reader(markup, expected, angle):
    lines = read_lines(build_pdf(build_paragraph(markup), angle=angle))
    assert lines == [read_html(markup).joined()] == [expected]


@pytest.mark.parametrize("angle", [0, 90])
@pytest.mark.parametrize(
    "style",
    [
        GRID,
        [("INNERGRID", (0, 0), (-1, -1), 0.5, "black")],
        [*GRID, ("BACKGROUND", (0, 0), (-1, 0), "grey")],
    ],
)
def test_a_ruled_table_keeps_its_empty_cells(style, angle):
    flowables = [build_paragraph("Fees"), Table(ROWS, style=style), build_paragraph("End")]
    lines = read_lines(build_pdf(*flowables, angle=angle))
    assert lines == ["Fees", *read_html_table(ROWS), "End"]
    assert lines[2:4] == ["Basic | | 5", "Plus | 7 |"]


def test_rows_without_rules_between_them_stay_separate():
    rows = [*ROWS[:3], ["Max", "9", "9"]]
    style = [
        ("LINEAFTER", (0, 0), (-1, -1), 0.5, "black"),
        ("LINEBELOW", (0, 0), (-1, 0), 0.5, "black"),
    ]
    assert read_lines(build_pdf(Table(rows, style=style))) == read_html_table(rows)


def test_spanning_wrapped_and_struck_cells():
    rows = [
        ["Fees", "", "Note"],
        ["A", "1", "two\nlines"],
        ["", build_paragraph("<strike>30</strike> 60"), ""],
    ]
    style = [*GRID, ("SPAN", (0, 0), (1, 0)), ("SPAN", (0, 1), (0, 2))]
    assert read_lines(build_pdf(Table(rows, 80, style=style))) == [
        "Fees | | Note",
        "A | 1 | two lines",
        "A | ~~30~~ 60 |",
    ]


def test_a_frame_is_not_a_table():
    frame = Table([["one\ntwo"]], style=GRID)
    assert read_lines(build_pdf(frame)) == ["one", "two"]


def test_find_keeps_the_table_header():
    document = read_pdf(build_pdf(Table(ROWS, style=GRID)))
    lines = observe_pipeline(document, find="plus").split("\n")
    assert lines[:-1] == ["> Plan | Web | Phone", "> Plus | 7 |"]


def test_find_matches_a_word_hyphenated_across_lines():
    document = read_pdf(build_pdf(build_paragraph("No inter-<br/>national calls<br/>End")))
    lines = observe_pipeline(document, find="international").split("\n")
    assert lines[:-1] == ["> No inter-", "> national calls"]


def test_read_pdf_on_four_threads():
    contents = [
        build_pdf(build_paragraph(f"Copy {index}"), Table(ROWS, style=GRID), page_count=2)
        for index in range(4)
    ]
    expected = list(map(read_pdf, contents))
    with ThreadPoolExecutor(4) as executor:
        assert list(executor.map(read_pdf, contents * 100)) == expected * 100


def test_rules_drawn_as_thin_rectangles_in_a_form_object():
    canvas = Canvas(output := io.BytesIO())
    canvas.beginForm("grid")
    for index in range(3):
        canvas.rect(0, 20 * index, 200, 0.75, stroke=0, fill=1)
        canvas.rect(100 * index, 0, 0.75, 40, stroke=0, fill=1)
    canvas.endForm()
    for x, y, text in [(80, 625, "Web"), (180, 625, "Phone"), (180, 605, "5")]:
        canvas.drawString(x, y, text)
    canvas.translate(72, 600)
    canvas.doForm("grid")
    canvas.save()
    assert read_lines(output.getvalue()) == ["Web | Phone", "| 5"]
