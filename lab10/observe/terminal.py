"""Work out what a terminal would show after a program has drawn and redrawn its output."""

__lazy_modules__ = ["wcwidth"]

import re

from wcwidth import wcwidth

# Colours and cursor moves; window titles and links; the short forms.
ESCAPE_CODE = r"\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b\n]*(?:\x07|\x1b\\)|\x1b[ -/]*[0-~]"
EDIT_CODE = r"\x1b\[(\d{0,9})(?:;(\d{0,9}))?([A-HJKPXfsu])|\x1b([78])"  # it moves or erases
DECORATION = re.compile(rf"(?=\x1b)(?!{EDIT_CODE})(?:{ESCAPE_CODE})")
STEP = re.compile(rf"{EDIT_CODE}|([\r\b\n])|(.[^\r\b\n\x1b]*)")
FILLER = "\uffff"  # occupies the second column of a wide character, such as a Chinese one
ROWS, COLUMNS = 100, 200  # the output does not say how large its screen was


def as_displayed(text: str) -> str:
    r"""Return the text as a terminal leaves it, without colours.

    >>> as_displayed("10%\x1b[3D60%\r\x1b[32mdone\x1b[0m\r\n")
    'done\n'
    """
    if "\x1b" in text:
        text = DECORATION.sub("", text)
    if not ("\x1b" in text or "\r" in text or "\b" in text):
        return text
    screen = Screen()
    for step in STEP.finditer(text):
        first, second, letter, short_form, control, words = step.groups()
        if words:
            if not words.isascii():
                words = "".join(char + FILLER if wcwidth(char) == 2 else char for char in words)
            screen.write(words)
        else:
            screen.obey(control or letter or short_form, int(first or 0), int(second or 0))
    for row in screen.redrawn_rows.intersection(range(len(screen.lines))):
        screen.lines[row] = "".join(screen.lines[row]).rstrip()  # these spaces only erased text
    return "\n".join(map("".join, screen.lines)).replace(FILLER, "")


class Screen:
    """The lines so far, and the cursor. A line is a list of characters while it is edited."""

    def __init__(self) -> None:
        self.lines: list[str | list[str]] = [""]
        self.row = self.column = 0
        self.saved = 0, 0
        self.redrawn_rows: set[int] = set()

    def cells(self) -> list[str]:
        line = self.lines[self.row]
        if isinstance(line, str):
            line = self.lines[self.row] = list(line)
        return line

    def write(self, words: str) -> None:
        if self.column == 0 and len(words) >= len(self.lines[self.row]):
            self.lines[self.row] = words
        else:
            cells = self.cells()
            cells += " " * (self.column - len(cells))
            cells[self.column : self.column + len(words)] = words
        self.column += len(words)

    def move(self, row: int, column: int) -> None:
        if row != self.row and len(line := self.lines[self.row]) <= 10 * COLUMNS:
            self.lines[self.row] = "".join(line)  # a string takes much less memory
        self.row = max(0, min(row, len(self.lines) + ROWS))
        self.lines += [""] * (self.row + 1 - len(self.lines))
        self.column = max(0, min(column, max(COLUMNS, self.column, len(self.lines[self.row]))))

    def blank(self, start: int, end: int) -> None:
        cells = self.cells()
        cells[start:end] = " " * (min(end, len(cells)) - start)

    def obey(self, code: str, number: int, second: int) -> None:
        row, column, steps = self.row, self.column, number or 1
        top = max(0, len(self.lines) - ROWS)  # the lines above it have scrolled off the screen
        if code != "\n":
            self.redrawn_rows.add(row)
        match code:
            case "\n" | "E":
                self.move(row + steps, 0)
            case "\r" | "G":
                self.move(row, steps - 1)
            case "A" | "F":
                self.move(row - steps, column if code == "A" else 0)
            case "B":
                self.move(row + steps, column)
            case "C":
                self.move(row, column + steps)
            case "\b" | "D":
                self.move(row, column - steps)
            case "H" | "f":
                self.move(top + steps - 1, second - 1)
            case "s" | "7":
                self.saved = row, column
            case "u" | "8":
                self.move(*self.saved)
            case "P":
                del self.cells()[column : column + steps]
            case "X":
                self.blank(column, column + steps)
            case "K" | "J" if number <= 2:  # erase after the cursor (0), before it (1), or both
                if number != 1:
                    del self.cells()[0 if number else column :]
                else:
                    self.blank(0, column + 1)
                if code == "J" and number != 1:
                    del self.lines[row + 1 :]
                if code == "J" and number != 0:
                    self.lines[top:row] = [""] * (row - top)
