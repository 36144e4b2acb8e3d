"""The readers, and long documents."""

import csv
import io
import random
import re
import sqlite3
import sys

import pytest
from markdown_it import MarkdownIt
from reading import every_page
from reportlab.pdfbase import cidfonts, pdfmetrics
from reportlab.pdfgen.canvas import Canvas

import observe_pipeline as op
from lab10.limits import MAX_FILE_BYTES
from lab10.observe import documents, readers
from observe_pipeline import list_fields, observe_pipeline

STOCK = [
    {"sku": "007", "name": "回形针", "price": "1.50"},
    {"sku": "8", "name": "a;b", "price": "2"},
]
CLEAN = 'sku,name,price\n007,回形针,1.50\n8,"a;b",2\n'


@pytest.mark.parametrize(
    "saved",
    [
        *(CLEAN.replace(",", separator) for separator in (",", ";", "\t", "|", ", ")),
        *(CLEAN.replace("\n", end) for end in ("\r\n", "\r", "\n\n", ",,\n", "\n,,\n")),
        *(top + CLEAN for top in ("\ufeff", "Stock\n\n", "Stock,,\n", "Stock, May\nBy: us\n")),
        *(top + CLEAN for top in ("# made by a tool, v1, 2027\n", "单位：元,,日期：今天\n")),
        CLEAN.replace(",", "|").replace("\n", "\n---|:---:|---\n", 1),
        *(f"{top}```csv\n{CLEAN}```\n{end}" for top, end in [("", ""), ("Here, sir:\n", "Bye")]),
        *(f"~~~\n{CLEAN}", f"{CLEAN}```"),
        "sep=;\n" + CLEAN.replace(",", ";"),
        CLEAN.replace("sku,name", " SKU ,Name"),
    ],
)
def test_a_table_as_people_save_it(saved):
    assert op.read_table(saved, ["sku", "name"]) == STOCK


@pytest.mark.parametrize("seed", range(60))
def test_a_table_that_python_wrote_reads_back(seed):
    rng, saved = random.Random(seed), io.StringIO()
    names = ["a", "b c", "名称", "d"][: rng.randint(2, 4)]
    cells = ["1,5", "a;b", 'say "x"', "two\nlines", "", "0", "p|q"]
    rows = [{"a": "1"} | {name: rng.choice(cells) for name in names[1:]} for _ in range(9)]
    writer = csv.DictWriter(saved, names, delimiter=rng.choice(",;\t"))
    writer.writeheader()
    writer.writerows(rows)
    assert [dict.fromkeys(names, "") | row for row in op.read_table(saved.getvalue())] == rows


def test_a_cell_that_reads_like_a_field_makes_no_header():
    assert op.read_table("key,value\nname,A\nssn,1", ["name"])[0] == {"key": "name", "value": "A"}


def test_a_blank_column_is_still_a_column():
    assert list_fields(op.read_table(b"id,note\n1,\n2,")) == ["id", "note"]


@pytest.mark.parametrize(
    ("text", "fields"),
    [
        ("name,address\nA,Main St, Leeds, UK\nB,Elm St, York, UK", []),
        ("name\nLi, A\nWu, B", ["name"]),
    ],
)
def test_unquoted_commas_do_not_make_a_title_of_the_header(text, fields):
    with pytest.raises(ValueError, match="header on line 1"):
        op.read_table(text, fields)


def test_columns_without_a_name_of_their_own_get_one():
    assert op.read_table(",id,id\n0,1,2") == [{"column_1": "0", "id": "1", "id_3": "2"}]


@pytest.mark.parametrize(
    ("text", "cause"),
    [("a,b\n1,2\n1,234,5\n3,4", "Line 3 has 3 cells"), ('a,b\n1,"2\n3,4', "Line 2 is not valid")],
)
def test_a_broken_table_names_the_line(text, cause):
    with pytest.raises(ValueError, match=cause):
        op.read_table(text)


@pytest.mark.parametrize("separator", ";|")
def test_the_separator_fits_the_fields_or_is_asked_for(separator):
    text = "Name, first;Price, EUR\nSmith, A;1,50".replace(";", separator)
    rows = [{"Name, first": "Smith, A", "Price, EUR": "1,50"}]
    assert op.read_table(text, ["Price, EUR"]) == op.read_table(f"sep={separator}\n{text}") == rows
    assert op.read_table(text.replace(separator, "\t")) == rows
    for fields in ([], ["Price"]):
        with pytest.raises(ValueError, match="could separate the columns"):
            op.read_table(text, fields)


def test_a_fence_in_a_cell_is_data_and_a_second_table_is_refused():
    assert op.read_table('a,b\n1,"x\n```\ny"') == [{"a": "1", "b": "x\n```\ny"}]
    with pytest.raises(ValueError, match="keep one table"):
        op.read_table(f"```\n{CLEAN}```\nAnd:\n```\n{CLEAN}```")


@pytest.mark.parametrize("seed", range(30))
def test_a_table_stored_by_column_reads_as_its_records_do(monkeypatch, seed):
    monkeypatch.setattr(readers, "MAX_ENTRIES", 0)
    rng, saved = random.Random(seed), io.StringIO()
    cells = ["", "", "7", "a|b", "x: y", "word " * 40, '{"n": 1, "m": 2}']
    rows = [[n, *rng.choices(cells, k=3)] for n in range(30)]
    csv.writer(saved).writerows([["id", "a", "_b", "error"], *rows])
    table = readers.read_source(saved.getvalue().encode(), ".csv", None, None)[1]
    records = op.read_table(saved.getvalue())
    assert not isinstance(table, list)
    assert list(table) == records
    fields = rng.choice([["*"], ["a"], ["a", "_b"], ["id", "a.n", "error"]])
    for view in ({}, {"page": 2}, {"find": "7"}):
        text, account = op.observe_with_account(table, fields, 300, **view)
        expected_text, expected = op.observe_with_account(records, fields, 300, **view)
        assert text == expected_text
        assert account["sizes"]["raw"] == expected["sizes"]["raw"]


@pytest.mark.parametrize("factory", [None, sqlite3.Row])
def test_database_rows(factory):
    database = sqlite3.connect(":memory:")
    database.row_factory = factory
    query = "select 1 id, null price, x'00ff' photo, 'no' secret union select 2, 0, null, 'no'"
    text = "(2 records):\nid|price|photo\n1|<missing>|<binary, 2 bytes>\n2|0|<missing>"
    assert observe_pipeline(op.read_rows(database.execute(query)), ["id", "price", "photo"]) == text
    assert observe_pipeline(database.execute(query), ["id", "price", "photo"]) == text
    database.close()


@pytest.mark.parametrize(
    "reader", [op.read_table, op.read_html, op.read_document, op.read_output, op.read_pdf]
)
def test_a_reader_refuses_what_is_no_content(reader):
    with pytest.raises(ValueError, match="NoneType"):
        reader(None)


@pytest.mark.parametrize(
    ("reader", "module", "extra"),
    [(op.read_html, "selectolax.lexbor", "html"), (op.read_pdf, "pypdfium2", "pdf")],
)
def test_a_missing_extra_says_how_to_install_it(monkeypatch, reader, module, extra):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ModuleNotFoundError, match=rf'pip install -e "\.\[{extra}\]"'):
        reader(b"")


def pdf_of(pages, bookmarks):
    """`bookmarks` gives the title that belongs at each such line."""
    saved = io.BytesIO()
    pdfmetrics.registerFont(cidfonts.UnicodeCIDFont("STSong-Light"))
    canvas = Canvas(saved)
    for lines in pages:
        canvas.setFont("STSong-Light", 12)
        for row, line in enumerate(lines):
            canvas.drawString(72, 700 - 20 * row, line)
            if line in bookmarks:
                canvas.bookmarkPage(line)
                canvas.addOutlineEntry(bookmarks[line], line)
        canvas.showPage()
    canvas.save()
    return op.read_pdf(saved.getvalue())


def test_a_bookmark_finds_its_heading_and_no_line_that_ends_like_it():
    lines = ["There are no refunds", "2. Refunds", "Some.", "3 A long", "title", "End."]
    pdf = pdf_of([lines], {"2. Refunds": "Refunds", "3 A long": "3 A long title"})
    assert observe_pipeline(pdf, ["Refunds"]) == "> 2. Refunds\n> Some."
    assert observe_pipeline(pdf, ["3"]) == "> 3 A long\n> title\n> End."


def test_a_pdf_by_page_and_by_bookmark():
    pages = [["Terms", "Pay in 30 days."], ["Or else.", "Refunds", "退款需要七天"], []]
    pdf = pdf_of(pages, {"Terms": "Terms", "Refunds": "Refunds"})
    assert (
        observe_pipeline(pdf, ["terms"]) == "> Terms\n> Pay in 30 days.\n> (PDF page 2)\n> Or else."
    )
    assert observe_pipeline(pdf, ["PDF page 2"]).endswith("Or else.\n> Refunds\n> 退款需要七天")
    assert "no text" in observe_pipeline(pdf, ["PDF page 3"])
    with pytest.raises(ValueError, match="Cannot read the PDF"):
        op.read_pdf(b"%PDF-1.7 and nothing more")


@pytest.mark.parametrize("first", ["Terms", "Not printed"])
def test_a_bookmark_whose_title_is_not_on_its_page(first):
    pdf = pdf_of([["Terms", "Pay.", "More."], ["End."]], {"Terms": first, "More.": "Annex"})
    assert list_fields(pdf) == ["PDF page 1", first, "Annex", "PDF page 2"]
    assert "> Terms\n> Pay.\n> More." in observe_pipeline(pdf, ["PDF page 1"])
    assert "> Terms\n> Pay." in observe_pipeline(pdf, [first])
    assert observe_pipeline(pdf, ["Annex"]) == (
        "> (Annex: it starts somewhere on PDF page 1)\n> (PDF page 2)\n> End."
    )


def test_a_filled_form_keeps_its_values():
    canvas = Canvas(saved := io.BytesIO())
    canvas.drawString(72, 700, "Amount:")
    canvas.acroForm.textfield(name="amount", value="1,250.00", x=150, y=690)
    canvas.acroForm.textfield(name="pin", value="1234", fieldFlags="password", x=150, y=640)
    canvas.acroForm.textfield(name="blank", x=150, y=590)
    canvas.acroForm.checkbox(name="agreed", checked=True, x=150, y=540)
    canvas.acroForm.choice(name="size", value="M", options=["S", "M"], x=150, y=490)
    canvas.textAnnotation("Paid twice", Rect=(0, 0, 9, 9))
    canvas.save()
    assert observe_pipeline(op.read_pdf(saved.getvalue())).split("\n> ")[1:] == [
        "Amount:",
        "(form) amount: 1,250.00",
        "(form) pin: ***",
        "(form) agreed: Yes",
        "(form) size: M",
        "(comment) Paid twice",
    ]


@pytest.mark.parametrize("window", [16, 2**20])
@pytest.mark.parametrize("seed", range(40))
def test_headings_are_those_that_another_commonmark_parser_finds(monkeypatch, seed, window):
    monkeypatch.setattr(documents, "WINDOW", window)
    rng = random.Random(seed)
    starts = ["", "", "", "- ", "  ", "> ", "1. ", "    "]
    parts = ["# 标题{}", "## h{} ##", "word{}", "```", "~~~", "===", "---", "", "", "<!--", "-->"]
    text = "\n".join(rng.choice(starts) + rng.choice(parts).format(n) for n in range(60))
    tokens = MarkdownIt().parse(text)
    expected = [
        (int(token.tag[1]), re.findall(r"\d+(?!\.)", tokens[index + 1].content))
        for index, token in enumerate(tokens)
        if token.type == "heading_open"
    ]
    document = op.read_document(text)
    found = [(s.level, re.findall(r"\d+(?!\.)", s.title)) for s in document.sections if s.level]
    assert (found, document.joined()) == (expected, text)


def test_a_fence_on_a_list_items_line():
    assert list_fields(op.read_document("# A\n- ```sh\n  # code\n  ```\n# B")) == ["A", "B"]


@pytest.mark.parametrize("name", ["a.py", "a.XML", "a.yaml", "a.tex"])
def test_code_is_read_from_the_top(tmp_path, name):
    (tmp_path / name).write_text("".join(f"# step {n}\n" for n in range(900)))
    assert observe_pipeline(op.read_file(tmp_path / name)).startswith("> # step 0\n> # step 1\n")


@pytest.mark.parametrize(
    ("printed", "lines"),
    [
        ("10%\x1b[3D55%\x1b[3D99%", ["99%"]),
        ("kept\na\nb\nc\n\x1b[3A\x1b[Jdone\n", ["kept", "done"]),
        ("get 10%\rget 90%\r\x1b[Kdone\r\nnext\r", ["done", "next"]),
        ("| working\r/\r-", ["- working"]),
        ("wait |\b/\b\bed", ["waited"]),
        ("N\bNO\bO", ["NO"]),
        ("a: \x1b7wait\nb\x1b8ok\x1b[K", ["a: ok", "b"]),
        ("old\nold\x1b[2J\x1b[Hnew\x1b[2;3Hx", ["new", "  x"]),
        ("abcdef\x1b[3G\x1b[1K\x1b[5G\x1b[P", ["   df"]),
        ("abcdef\r完成了", ["完成了"]),
        ("wait ok\r✅𠮷", ["✅𠮷 ok"]),
    ],
)
def test_output_reads_as_a_terminal_shows_it(printed, lines):
    assert observe_pipeline(op.read_output(printed)) == "\n".join(f"> {line}" for line in lines)


def test_a_log_file_whose_lines_end_in_carriage_returns(tmp_path):
    (tmp_path / "a.log").write_bytes(b"one\rtwo\r")
    assert observe_pipeline(op.read_file(tmp_path / "a.log")) == "> one\n> two"


def manual(chapters):
    body = "Some words on the matter. " * 30
    return "".join(
        f"## {n}. Topic {n}\n\n{body}\n\n### {n}.1 Detail {n}\n\n{body}\n\n"
        for n in range(1, chapters + 1)
    )


@pytest.mark.parametrize("chapters", [4, 200])
def test_a_long_document_opens_with_a_true_outline(chapters):
    outline, *body = every_page(
        op.read_document(manual(chapters)), None, 3000 if chapters > 4 else 900
    )
    entries = re.findall(r"^p\.(\d+) (.*)$", outline, re.MULTILINE)
    assert len(outline) < 650
    assert f"pages 2-{len(body) + 1}:" in outline
    assert f"{len(entries)} of {2 * chapters} entries" in outline
    assert len(entries) >= 8
    assert all(f"# {title}\n" in body[int(page) - 2] for page, title in entries)


def test_a_document_without_headings_is_outlined_by_its_pages():
    document = op.read_document("\n".join(f"line {n} " + "word " * 20 for n in range(900)))
    outline, *body = every_page(document, None, 1500)
    entries = re.findall(r"^p\.(\d+) (line \d+ )", outline, re.MULTILINE)
    assert int(entries[-1][0]) > 0.8 * len(body)
    assert all(body[int(page) - 2].startswith(f"> {words}") for page, words in entries)


@pytest.mark.parametrize("name", ["2", "topic 2", "2. Topic 2"])
def test_a_section_comes_with_its_subsections(name):
    text = observe_pipeline(op.read_document(manual(25)), [name], 10**5)
    assert re.findall("# (.*)", text) == ["2. Topic 2", "2.1 Detail 2"]


def test_headings_of_every_style_and_no_others():
    text = "---\ntitle: x\n---\n\nTitle\n=====\n```\n# code\n```\n"
    text += "## C#\n## B ##\n\n第一章 门\n\nChapter 2: On\n#tag"
    for end in ("\n", "\r\n", "\r"):
        document = op.read_document(text.replace("\n", end))
        assert list_fields(document) == ["Title", "C#", "B", "第一章 门", "Chapter 2: On"]
    with pytest.warns(UserWarning, match="nearest name is Title"):
        assert observe_pipeline(document, ["Titel"]) == "[Not found: Titel]"


@pytest.mark.parametrize(
    ("name", "first"),
    [
        ("第二章", "第二章 售后"),
        ("售后", "第二章 售后"),
        ("退款", "一、退款"),
        ("换货", "# 2、换货 {#swap}"),
    ],
)
def test_a_chinese_section_by_its_number_or_words(name, first):
    text = "第一章 总则\n正文。\n第二章 售后\n一、退款\n二、七天内可以退款。\n# 2、换货 {#swap}"
    document = op.read_document(text)
    assert list_fields(document) == ["第一章 总则", "第二章 售后", "一、退款", "2、换货"]
    assert observe_pipeline(document, [name]).split("\n")[0] == f"> {first}"


def test_command_output_starts_from_its_end():
    log = "".join(f"step {n} 1%\rstep {n} ok\n" for n in range(5000)) + "\x1b[31mFAILED\x1b[0m\n"
    first = observe_pipeline(op.read_output(log, exit_code=1))
    assert first.startswith("exit_code: 1\n> step 4")
    assert "> step 4999 ok\n> FAILED\n[Cut: " in first
    assert observe_pipeline(op.read_output("\n")) == "[Empty: there was no text]"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_by_its_byte_order_mark(tmp_path, encoding):
    (tmp_path / "STOCK.CSV").write_bytes(CLEAN.encode(encoding))
    assert op.read_file(tmp_path / "STOCK.CSV") == STOCK


@pytest.mark.parametrize(
    ("text", "fields", "kind"),
    [
        ('  {"a": 1', [], "json"),
        ("[INFO] started\n[INFO] done", [], "log"),
        ("2027-01-02 10:00:00,123 up\n2027-01-02 10:00:01,456 down", [], "log"),
        ("Hello, world\nBye, now", [], "log"),
        (CLEAN, [], "csv"),
        ("Stock\n" + CLEAN, [], "csv"),
        (",价格（元）,2027\n1,2,\n", [], "csv"),
        ("<html><p>a,b", ["a"], "html"),
        ("<!DOCTYPE html><p>Hi", [], "html"),
        ("token=secret", ["a"], "csv"),
        ("{'a': 1}", ["a"], "json"),
    ],
)
def test_the_kind_of_piped_input(text, fields, kind):
    assert readers.guess_kind(text, "", fields) == kind


def test_a_file_past_the_limit_is_refused(tmp_path):
    with (tmp_path / "big.json").open("wb") as file:
        file.truncate(MAX_FILE_BYTES + 1)
    with pytest.raises(ValueError, match="larger than the limit"):
        op.read_file(tmp_path / "big.json")
