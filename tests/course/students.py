"""Made-up students, who hand in the published solutions."""

import io
import math
import re
import zipfile

from helpers import ROOT

import lab10_action_feedback as lab
from lab10.course.exercises import EXERCISES
from paperclip_qlearning import act

PAGE = (ROOT / "docs/solutions.md").read_text(encoding="utf-8")
SOLUTIONS = re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)


def solved(code):
    names = {"math": math, "act": act}
    exec(code, names)
    return next(value for name, value in names.items() if name.startswith("my_"))


RIGHT = dict(zip(EXERCISES, map(solved, SOLUTIONS), strict=True))


def hand_in(student, output, answers=RIGHT, notes=None):
    runs = [lab.mystery(student, actions) for actions in (lab.ACTIONS, ["both"])]
    notes = [f"{student} wrote sentence {n}." for n in (1, 2, 3)] if notes is None else notes
    return lab.hand_in(student, answers, runs, notes, output)


def zipped(files, encoding=None, method=zipfile.ZIP_DEFLATED):
    """With an `encoding`, the names are written as Windows and macOS write them: unmarked."""

    # An ASCII placeholder of the same length is written unmarked, and is then replaced.
    names = {name: name.encode(encoding) for name in files} if encoding else {}
    placeholders = {
        name: f"@{n}@".ljust(len(raw), "~") for n, (name, raw) in enumerate(names.items())
    }
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, data in files.items():
            archive.writestr(placeholders.get(name, name), data, method)
    result = content.getvalue()
    for name, raw in names.items():
        result = result.replace(placeholders[name].encode(), raw)
    return result
