"""Mark what was handed in. No code from a submission is ever run."""

from pathlib import Path

from lab10.course.marks import OptionalPath, mark_class
from lab10.output.course_reports import Row


def verify(
    *paths: str | Path,
    csv: OptionalPath = None,
    xlsx: OptionalPath = None,
    roster: OptionalPath = None,
    encoding: str | None = None,
) -> list[Row]:
    """Return a row for each submission at or below the paths, and add them to any marks file."""
    return mark_class(paths, csv, xlsx, roster, encoding)[0]
