"""The worlds. Each keeps its mechanism to itself and never sees a prediction."""

import hashlib
import random
import unicodedata
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass

# Whether each kind of door opens, given that you are near and that the button is pressed.
_RULES: dict[str, Callable[[bool, bool], bool]] = {
    "button": lambda near, pressed: pressed,
    "proximity": lambda near, pressed: near,
    "either": lambda near, pressed: near or pressed,
    "both_required": lambda near, pressed: near and pressed,
    "stuck_open": lambda near, pressed: True,
    "stuck_closed": lambda near, pressed: False,
    "exactly_one": lambda near, pressed: near != pressed,
    "remote_only": lambda near, pressed: pressed and not near,
}
MECHANISMS = tuple(_RULES)

# action: (where it leaves you, whether it presses the remote button)
_EFFECTS = {
    "both": ("near", True),
    "press_far": ("far", True),
    "approach": ("near", False),
    "wait_far": ("far", False),
}

Table = Mapping[str, Mapping[str, float]]  # by action, the chance of each outcome or next state


@dataclass(frozen=True)
class Observation:
    """All that can be seen after a step."""

    position: str
    door_open: bool


class Sensor:
    """With a chance of `noise`, it reports another outcome than the real one."""

    def __init__(self, outcomes: Sequence[str], noise: float, seed: int) -> None:
        if not isinstance(noise, int | float) or not 0 <= noise <= 1:
            raise ValueError(f"noise must be a number from 0 to 1, not {noise!r}")
        self._outcomes, self._noise, self.rng = outcomes, noise, random.Random(seed)

    def read(self, real: str) -> str:
        if self.rng.random() >= self._noise:
            return real
        return self.rng.choice([other for other in self._outcomes if other != real])


class DoorEnvironment:
    """A door that answers afresh at each step, by one fixed mechanism.

    >>> DoorEnvironment("button").step("approach")
    Observation(position='near', door_open=False)
    """

    def __init__(self, mechanism: str = "button", noise: float = 0, seed: int = 0) -> None:
        self._opens = _RULES[_one_of("mechanism", mechanism, _RULES)]
        self._sensor = Sensor(("open", "closed"), noise, seed)
        self._latest = Observation("far", door_open=False)
        self.happened: list[str] = []  # the real outcomes, for the experimenter alone
        self.executed_actions: list[str] = []

    def observe(self) -> Observation:
        """Look without acting."""
        return self._latest

    def step(self, action: str) -> Observation:
        """Carry out one action and return what the sensor says."""
        position, pressed = _EFFECTS[_one_of("action", action, _EFFECTS)]
        self.executed_actions.append(action)
        self.happened.append("open" if self._opens(position == "near", pressed) else "closed")
        self._latest = Observation(position, self._sensor.read(self.happened[-1]) == "open")
        return self._latest


def mystery_door(student: str) -> DoorEnvironment:
    """The door that belongs to an ID. It is a teaching device, not a secret."""
    return DoorEnvironment(MECHANISMS[hashlib.sha256(student.encode()).digest()[0] % len(_RULES)])


class TableEnvironment:
    """Any other world. Its `table` gives each action's outcomes, with their chances.

    >>> TableEnvironment({"flick": {"lit": 1.0}}, ["lit", "dark"]).step("flick")
    'lit'

    If some outcomes end the run, each step also says whether it has ended. That part never lies.

    >>> TableEnvironment({"pull": {"bang": 1}}, ["bang", "click"], 1, ends=["bang"]).step("pull")
    ('click', True)
    """

    def __init__(
        self,
        table: Table,
        outcomes: Sequence[str],
        noise: float = 0,
        seed: int = 0,
        ends: Collection[str] = (),
    ) -> None:
        self._table, self._sensor, self._ends = table, Sensor(outcomes, noise, seed), ends
        self.happened: list[str] = []

    def step(self, action: str) -> str | tuple[str, bool]:
        chances = self._table[_one_of("action", action, self._table)]
        self.happened += self._sensor.rng.choices(list(chances), list(chances.values()))
        reading = self._sensor.read(self.happened[-1])
        return (reading, self.happened[-1] in self._ends) if self._ends else reading


class ChangingEnvironment(TableEnvironment):
    """A world with a hidden state. An outcome comes from the state's table; then the state changes.

    >>> tables = {"new": {"flick": {"lit": 1}}, "blown": {"flick": {"dark": 1}}}
    >>> bulb = ChangingEnvironment(tables, {"new": {"flick": {"blown": 1}}}, "new", ["lit", "dark"])
    >>> bulb.step("flick"), bulb.step("flick"), bulb.states
    ('lit', 'dark', ['new', 'blown', 'blown'])
    """

    def __init__(
        self,
        tables: Mapping[str, Table],
        transitions: Mapping[str, Table],
        state: str,
        outcomes: Sequence[str],
        noise: float = 0,
        seed: int = 0,
        ends: Collection[str] = (),
    ) -> None:
        self.states = [_one_of("state", state, tables)]  # for the experimenter alone
        super().__init__(tables[self.states[0]], outcomes, noise, seed, ends)
        self._tables, self._transitions = tables, transitions

    def step(self, action: str) -> str | tuple[str, bool]:
        feedback, state = super().step(action), self.states[-1]
        if chances := self._transitions.get(state, {}).get(_one_of("action", action, self._table)):
            (state,) = self._sensor.rng.choices(list(chances), list(chances.values()))
        self._table = self._tables[state]
        self.states.append(state)
        return feedback


def _one_of(kind: str, name: str, options: Collection[str]) -> str:
    """Find the option that is meant, whatever the letter case or the spaces around it."""
    if isinstance(name, str):
        meant = [name] if name in options else [o for o in options if _plain(o) == _plain(name)]
        if len(meant) == 1:
            return meant[0]
    raise ValueError(f"Unknown {kind} {name!r}; choose from {', '.join(options)}")


def _plain(name: str) -> str:
    return unicodedata.normalize("NFKC", name).strip().casefold()
