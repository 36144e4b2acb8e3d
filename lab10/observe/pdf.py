"""Read a PDF as text, with its bookmarks and with what was typed into its forms."""

import ctypes
import threading
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import Any

from lab10 import validate
from lab10.i18n import tr
from lab10.observe.documents import NUMBERED_TITLE, PDF_PAGE_LEVEL, Heading, Text, split_sections
from lab10.observe.pdf_text import extract_lines

TITLE_LINES = 3  # a bookmark's title may be spread over this many lines of its page
PDFIUM_LOCK = threading.Lock()  # PDFium is not thread-safe, even across documents


def read_pdf(content: bytes) -> Text:
    """Read a PDF. Each bookmark is a section, and so is each page, named like "PDF page 3"."""
    validate.require(isinstance(content, bytes), "A PDF", "bytes", type(content).__name__)
    pdfium = validate.import_extra("pypdfium2", "pdf")
    bookmarks = defaultdict(list)
    try:
        with PDFIUM_LOCK, pdfium.PdfDocument(content) as document:
            document.init_forms()
            pages = [_page_lines(pdfium.raw, document.formenv, page) for page in document]
            for mark in document.get_toc():
                if target := mark.get_dest():
                    bookmarks[target.get_index()].append((mark.get_title(), min(mark.level + 1, 6)))
    except pdfium.PdfiumError as error:
        raise ValueError(tr("Cannot read the PDF: {error}", error=error)) from None

    lines: list[str] = []
    headings: list[Heading] = []
    for index, page in enumerate(pages):
        name = f"PDF page {index + 1}"
        headings.append((len(lines), name, PDF_PAGE_LEVEL))
        lines.append(f"({name})" if page else f"({name}: no text; it may be a scan)")
        starts = _starts(page, [title for title, _ in bookmarks[index]])
        copied = 0  # lines of the page
        for number, (title, level) in enumerate(bookmarks[index]):
            # A bookmark that is not found takes no text from an earlier one on its page.
            later = (start for start in starts[number:] if start is not None)
            start = next(later, len(page)) if number or starts[0] is not None else 0
            lines += page[copied:start]
            copied = start
            headings.append((len(lines), title, level))
            if starts[number] is None:
                lines.append(f"({' '.join(title.split())}: it starts somewhere on {name})")
        lines += page[copied:]
    return Text(split_sections(lines, headings), outline=True)


def _page_lines(api: Any, form: Any, page: Any) -> list[str]:
    lines = extract_lines(api, page)
    for note in dict.fromkeys(_annotations(api, form, page)):  # radio buttons repeat their value
        lines += note.splitlines()
    page.close()
    return lines


def _annotations(api: Any, form: Any, page: Any) -> Iterator[str]:
    """Yield the values of form fields, and the comments. They are not part of the page's text."""

    def text(function: Any, *arguments: Any) -> str:
        buffer = ctypes.create_string_buffer(size := function(*arguments, None, 0))
        function(*arguments, ctypes.cast(buffer, ctypes.POINTER(api.FPDF_WCHAR)), size)
        return buffer.raw.decode("utf-16-le", "replace").rstrip("\0").strip()

    hidden = api.FPDF_ANNOT_FLAG_HIDDEN | api.FPDF_ANNOT_FLAG_NOVIEW
    for index in range(api.FPDFPage_GetAnnotCount(page)):
        note = api.FPDFPage_GetAnnot(page, index)
        kind = None if api.FPDFAnnot_GetFlags(note) & hidden else api.FPDFAnnot_GetSubtype(note)
        if kind == api.FPDF_ANNOT_WIDGET and form:
            flags = api.FPDFAnnot_GetFormFieldFlags(form, note)
            value = text(api.FPDFAnnot_GetFormFieldValue, form, note)
            if value:
                value = "***" if flags & api.FPDF_FORMFLAG_TEXT_PASSWORD else value
                yield f"(form) {text(api.FPDFAnnot_GetFormFieldName, form, note)}: {value}"
        elif kind not in (None, api.FPDF_ANNOT_LINK, api.FPDF_ANNOT_POPUP) and (
            comment := text(api.FPDFAnnot_GetStringValue, note, b"Contents")
        ):
            yield f"(comment) {comment}"
        api.FPDFPage_CloseAnnot(note)


def _starts(lines: Sequence[str], titles: Sequence[str]) -> list[int | None]:
    """Find the line that holds each title, in order. None means that no line does."""
    starts: list[int | None] = []
    first = 0
    for title in titles:
        later = range(first, len(lines))
        start = next((i for i in later if _opens_with(lines[i : i + TITLE_LINES], title)), None)
        starts.append(start)
        first = first if start is None else start + 1
    return starts


def _opens_with(lines: Sequence[str], title: str) -> bool:
    """Whether the first lines hold the title and nothing else. A section number is ignored."""
    return any(_words(text) == _words(title) for text in accumulate(lines, "{} {}".format))


def _words(text: str) -> str:
    numbered = NUMBERED_TITLE.fullmatch(text.strip())
    return "".join((numbered[2] or text if numbered else text).split()).casefold()
