"""Read and write scenario files, which are TOML."""

import re
import tomllib
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tomli_w

from lab10 import validate
from lab10.door.scenario import Chances, Scenario, ScenarioData, checked_names, validate_size
from lab10.files import decode, read_bytes
from lab10.i18n import Phrase, msgid, tr
from lab10.limits import MAX_DEPTH, MAX_TYPED_BYTES
from lab10.records import FORMAT_VERSION
from lab10.validate import name_matcher

KEYS = (
    "format_version name outcomes goal payoffs ends history noise actions prior candidates worlds "
    "transitions discount"
)
# The TOML reader's time grows with the square of the number of dots in a key.
DEEP_KEY = re.compile(rf"""(\.[ \t]*([\w-]++|"[^"\n]*+"|'[^'\n]*+')[ \t]*){{{MAX_DEPTH}}}""")

Worlds = dict[str, Chances]


def load_scenario(path: str | Path, encoding: str | None = None) -> Scenario:
    """Read what a file tells the controller. That leaves out the file's worlds."""
    return load_with_worlds(path, encoding)[0]


def load_with_worlds(path: str | Path, encoding: str | None = None) -> tuple[Scenario, Worlds]:
    text = re.sub(r"\r\n?", "\n", decode(read_bytes(path, MAX_TYPED_BYTES), encoding, path))
    if DEEP_KEY.search(text):
        raise ValueError(tr("{path} has a key that is nested too deep", path=path))
    try:
        return from_data(tomllib.loads(text), Path(path).stem)
    except tomllib.TOMLDecodeError as error:
        line = re.search(r"at line (\d+)", str(error))
        shown = text.split("\n")[int(line[1]) - 1].strip()[:80] if line else ""
        message = msgid(
            "{path}: {error}: {shown!r}. "
            'Put outcomes, and names with spaces or Chinese, in plain "quotes"'
        )
        raise ValueError(tr(message, path=path, error=error, shown=shown)) from None
    except RecursionError:
        raise ValueError(tr("{path} is nested too deep", path=path)) from None
    except ValueError as error:
        raise ValueError(tr("{where}: {error}", where=path, error=error)) from None


def to_toml(scenario: ScenarioData) -> str:
    present = {key: value for key, value in scenario.items() if value is not None}
    return tomli_w.dumps({"format_version": FORMAT_VERSION, **present})


def from_data(data: Mapping[str, Any], name: str) -> tuple[Scenario, Worlds]:
    data = _with_known_keys(data, name_matcher("key", KEYS.split()), Phrase("The file"))
    validate.whole("format_version", data.get("format_version", 1), 1, FORMAT_VERSION)
    if missing := [key for key in ("outcomes", "actions", "candidates") if key not in data]:
        raise ValueError(
            tr("{name} is missing. A plain key goes above the first [table]", name=missing[0])
        )
    outcomes = checked_names("outcomes", data["outcomes"])
    actions = checked_names("actions", data["actions"])
    if "auto" in actions:
        raise ValueError(tr('No action may be named "auto", which tells the controller to choose'))
    ends, match_outcome = data.get("ends", []), name_matcher("outcome", outcomes)
    candidates = _tables("candidate", data["candidates"], actions, outcomes, match_outcome)
    worlds = _tables("world", data.get("worlds", {}), actions, outcomes, match_outcome)
    history, goal = data.get("history", []), data.get("goal")
    validate.require(isinstance(history, list), "history", "a list of actions", history)
    validate.require(isinstance(ends, list), "ends", "a list of outcomes", ends)
    payoffs = data.get("payoffs", {})
    validate.require(isinstance(payoffs, dict), "payoffs", "a table such as { win = 10 }", payoffs)
    scenario = Scenario.from_arrays(
        candidates,
        actions,
        outcomes,
        _build_array("likelihood", candidates, len(actions), outcomes),
        _with_known_keys(data.get("prior", {}), name_matcher("candidate", candidates), "prior"),
        costs=data["actions"] if isinstance(data["actions"], dict) else None,
        goal=None if goal is None else name_matcher("goal", outcomes)(goal),
        payoffs=_with_known_keys(payoffs, match_outcome, "payoffs"),
        ends=map(name_matcher("outcome in ends", outcomes), ends),
        history=map(name_matcher("action in the history", actions), history),
        noise=data.get("noise", 0),
        name=validate.printable(str(data.get("name", name))),
        transitions=_read_transitions(data.get("transitions", {}), list(candidates), actions),
        discount=data.get("discount", 1),
    )
    # A world that has a candidate's name in another letter case takes the candidate's spelling.
    spelling = {validate.normalize(name): name for name in candidates}
    return scenario, {
        name if name in candidates else spelling.get(validate.normalize(name), name): table
        for name, table in worlds.items()
    }


def _read_transitions(data: Any, candidates: Sequence[str], actions: Sequence[str]) -> Any:
    """Return [candidate, action, next candidate], or None. An unlisted action keeps the state."""
    given = _with_known_keys(data, name_matcher("candidate", candidates), "transitions")
    if not given:
        return None
    match_action, tables = name_matcher("action", actions), {}
    for name in candidates:
        rows = _with_known_keys(given.get(name, {}), match_action, f"transitions.{name}")
        tables[name] = dict.fromkeys(actions, name) | rows
    checked = _tables("transition", tables, actions, candidates, name_matcher("candidate", tables))
    return _build_array("transitions", checked, len(actions), candidates)


def _tables(
    kind: str,
    data: Any,
    actions: Sequence[str],
    outcomes: Sequence[str],
    match_outcome: Callable[[str], str],
) -> Worlds:
    """Check the candidates, worlds or transitions. Each needs a row of chances for each action."""
    expected = Phrase("tables such as [{kind}s.NAME]", kind=kind)
    validate.require(isinstance(data, dict), f"{kind}s", expected, data)
    match_action = name_matcher("action", actions)
    position = {outcome: i for i, outcome in enumerate(outcomes)}

    def chances(given: Any, where: Phrase) -> dict[str, float]:
        row = _with_known_keys(
            {given: 1} if isinstance(given, str) else given, match_outcome, where
        )
        row = {
            o: validate.number("{where}: the chance of {name}", p, 0, 1, where=where, name=o)
            for o, p in row.items()
        }
        if abs(sum(row.values()) - 1) > 1e-6:
            message = msgid("{where}: the chances add up to {total:.7g}, not 1")
            raise ValueError(tr(message, where=where, total=sum(row.values())))
        return {o: row[o] for o in sorted(row, key=position.__getitem__) if row[o]}

    tables = {}
    for name, given in data.items():
        table = Phrase("The {kind} {name!r}", kind=Phrase(kind), name=name)
        rows = _with_known_keys(given, match_action, table)
        if missing := [action for action in actions if action not in rows]:
            raise ValueError(
                tr("{table} has no entry for the action {name!r}", table=table, name=missing[0])
            )
        tables[name] = {
            a: chances(rows[a], Phrase("{table}, for {action!r}", table=table, action=a))
            for a in actions
        }
    return tables


def _build_array(argument: str, tables: Worlds, action_count: int, names: Sequence[str]) -> Any:
    validate_size(argument, shape := (len(tables), action_count, len(names)))
    position, chances = {name: i for i, name in enumerate(names)}, np.zeros(shape)
    for i, table in enumerate(tables.values()):
        for j, row in enumerate(table.values()):
            chances[i, j, [position[name] for name in row]] = list(row.values())
    return chances


def _with_known_keys(
    given: Any, match: Callable[[str], str], where: str | Phrase
) -> dict[str, Any]:
    """Return a table in which each key is spelled as the known name that it matches."""
    if not isinstance(given, dict):
        message = msgid("{where}: expected a name in quotes or a table, not {given!r}")
        raise ValueError(tr(message, where=where, given=given))
    try:
        table = {match(key): value for key, value in given.items()}
    except ValueError as error:
        raise ValueError(tr("{where}: {error}", where=where, error=error)) from None
    if len(table) < len(given):
        raise ValueError(tr("{where}: one name is given twice, in two spellings", where=where))
    return table
