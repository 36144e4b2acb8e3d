"""Read a log of actions and outcomes, and count its rows by the groups of its other columns."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from itertools import chain, islice
from pathlib import Path

import numpy as np

from lab10 import validate
from lab10.door.scenario import DOOR, Scenario
from lab10.files import SAMPLE_ROWS, CsvRows, decode, excel_encoding, read_bytes, read_csv
from lab10.i18n import msgid, tr
from lab10.limits import MAX_ENTRIES, MAX_GROUPS
from lab10.stats import Indices

ACTION_HEADERS = ("action", "动作", "行动", "操作")
OUTCOME_HEADERS = ("outcome", "result", "door_open", "结果", "观察")
DOOR_WORDS = dict.fromkeys(("开", "打开", "true", "1"), "open")
DOOR_WORDS |= dict.fromkeys(("关", "关闭", "false", "0"), "closed")

Log = str | Path | Iterable[tuple[str, str]]  # a file, or pairs of an action and its outcome
Column = tuple[dict[str, int], list[int]]  # each group's index, and each row's group
Header = tuple[int, int, dict[str, int]]  # the indices of action and outcome, and of the others


@dataclass(frozen=True)
class LogRows:
    shape: tuple[int, ...]  # the numbers of actions and outcomes
    cells: Indices  # each row's flat index into [action, outcome]
    adjust_for: str | None
    ignored: list[str]
    # Those with few enough groups. An ignored column's groups subdivide those of `adjust_for`.
    columns: dict[str, Column]

    def count_rows(self, column: str | None, rows: Indices | slice = slice(None)) -> Indices:
        """Count these rows as [group, action, outcome]. With no column, there is one group."""
        groups, indices = self.columns[column] if column else ({"": 0}, [0])
        size = self.shape[0] * self.shape[1]
        cells = (np.array(indices) * size + self.cells)[rows]
        return np.bincount(cells, minlength=len(groups) * size).reshape(-1, *self.shape)


def read_log(log: Log, scenario: Scenario, adjust_for: str | None, encoding: str | None) -> LogRows:
    """Read a CSV file or a list of pairs."""
    if not isinstance(log, str | Path):
        validate.require(isinstance(log, Iterable), "A log", "a file or pairs", log)
        rows, message = enumerate(map(_as_pair, log), 1), msgid("Row {line}: {error}")
        return _index_rows((0, 1, {}), rows, message, scenario, adjust_for)
    content = read_bytes(log)
    # Guessing is safe here: a wrong guess gives names that the scenario does not have.
    text = decode(content, encoding or excel_encoding(content), log)
    try:
        message = msgid("line {line}: {error}")
        return _index_rows(*_split_header(text), message, scenario, adjust_for)
    except ValueError as error:
        raise ValueError(tr("{log}, {error}", log=log, error=error)) from None


def _as_pair(row: object) -> list[str]:
    if not isinstance(row, tuple | list) or len(row) != 2:
        raise ValueError(tr("Each row of a log must be a pair, not {row!r}", row=row))
    return [str(row[0]), str(row[1])]


def _split_header(text: str) -> tuple[Header, CsvRows]:
    """A file with no header has just the columns action and outcome."""
    _, rows = read_csv(text if any(s in text for s in ",;\t") else text.replace("\uff0c", ","))
    first_rows = list(islice(rows, SAMPLE_ROWS))
    for position, (line, cells) in enumerate(first_rows):
        found = [
            [i for i, cell in enumerate(cells) if validate.normalize(cell) in headers]
            for headers in (ACTION_HEADERS, OUTCOME_HEADERS)
        ]
        if all(found):
            if max(map(len, found)) > 1:
                raise ValueError(
                    tr("line {line}: two columns are headed action, or outcome", line=line)
                )
            ((action,), (outcome,)), others = found, dict[str, int]()
            for index, name in enumerate(map(validate.printable, cells)):
                if index not in (action, outcome):  # a blank or repeated name gets its number
                    others[name if name and name not in others else f"{name}#{index + 1}"] = index
            return (action, outcome, others), chain(first_rows[position + 1 :], rows)
    if any(len(cells) > 2 for _, cells in first_rows):
        raise ValueError(tr("the log needs a header that names the columns action and outcome"))
    return (0, 1, {}), chain(first_rows, rows)


def _index_rows(
    header: Header, rows: CsvRows, message: str, scenario: Scenario, adjust_for: str | None
) -> LogRows:
    action_index, outcome_index, others = header
    if adjust_for is not None:
        if not others:
            raise ValueError(tr("adjust_for needs a CSV log with a header and a third column"))
        adjust_for = validate.name_matcher("column", others)(adjust_for)
    match_action = validate.name_matcher("action", scenario.actions)
    match_outcome = validate.name_matcher("outcome", scenario.outcomes)
    words = DOOR_WORDS if set(scenario.outcomes) == set(DOOR.outcomes) else {}
    max_groups = min(MAX_GROUPS, MAX_ENTRIES // scenario.readings[0].size)
    label_of = cache(lambda cell: validate.printable(validate.normalize(cell)) or "-")

    @cache
    def find_cell(action: str, outcome: str) -> int:
        first_cell = scenario.index("action", match_action(action)) * len(scenario.outcomes)
        outcome = match_outcome(words.get(validate.normalize(outcome), outcome))
        return first_cell + scenario.index("outcome", outcome)

    cells, width = [], max(action_index, outcome_index, *others.values()) + 1
    columns: dict[str, Column] = {name: ({}, []) for name in others}
    for line, row in rows:
        row += [""] * (width - len(row))
        if not (row[action_index] or row[outcome_index]):  # it holds only its number
            continue
        try:
            cells.append(find_cell(row[action_index], row[outcome_index]))
        except ValueError as error:
            raise ValueError(tr(message, line=line, error=error)) from None
        for name, (groups, indices) in [*columns.items()]:
            label = label_of(row[others[name]])
            if adjust_for and name != adjust_for:
                label = f"{label_of(row[others[adjust_for]])} / {label}"
            indices.append(groups.setdefault(label, len(groups)))
            if len(groups) > max_groups:
                if name == adjust_for:
                    message = msgid("adjust_for: {name!r} has more than {limit} distinct values")
                    raise ValueError(tr(message, name=name, limit=max_groups))
                del columns[name]
    if not cells:
        raise ValueError(tr("the log has no rows of action,outcome"))
    empty = [name for name in columns if [*columns[name][0]] == ["-"]]
    ignored = [name for name in others if name != adjust_for and name not in empty]
    log = LogRows(scenario.readings[0].shape, np.array(cells), adjust_for, ignored, columns)
    totals = log.count_rows(adjust_for).sum(axis=2)
    for group, action in np.argwhere((totals == 0) & totals.any(axis=0)):
        message = msgid("cannot adjust for {name!r}: the group {group!r} has no row of {action!r}")
        label = [*columns[str(adjust_for)][0]][group]
        raise ValueError(tr(message, name=adjust_for, group=label, action=scenario.actions[action]))
    return log
