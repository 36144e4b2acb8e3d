"""What all figures share: one size, one style, and one meaning for each colour.

Matplotlib is slow to load, so it is imported only while a figure is being drawn. Chinese labels
use a font of the system. Without one, the labels are in English, and the caption gets a key.
"""

from __future__ import annotations

__lazy_modules__ = [
    "matplotlib",
    "matplotlib.axes",
    "matplotlib.figure",
    "matplotlib.font_manager",
    "wcwidth",
]

import io
import re
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cache, cached_property
from itertools import cycle
from typing import Any, Literal

from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import findfont, findSystemFonts, fontManager, get_font
from wcwidth import wcswidth

from lab10.i18n import clauses, gloss, glossed, language, msgid, sentences, tr, using_language
from lab10.records import Estimate
from lab10.runtime import held_interrupt

# From the colour-blind-safe palettes of Okabe and Ito, and of Paul Tol.
CANDIDATE_COLOURS = {"button": "#0072B2", "proximity": "#E69F00"}
MEASURE_COLOURS = {"total_reward": "#CC79A7", "owner_score": "#009E73"}
DESIGN_COLOURS = {
    "clips": "#332288",
    "cash": "#999933",
    "machine": "#D55E00",
    "maintenance": "#56B4E9",
    "guarded": "#882255",
}
# The catalogue translates these names. All but the first five are those of the examples.
SHIPPED_DESIGNS = {*DESIGN_COLOURS, "owner", "learned", "thrifty", "points", "laps", "collected"}
SHIPPED_DESIGNS |= {"cleanliness", "delivery", "indifference", "sensor", "inspection"}
OWN_DESIGN_COLOURS = ("#EE3377", "#44AA99", "#DDAA33", "#004488", "#663333", "#9970AB")
POLICY_COLOURS = {
    "plan": "#117733",
    "cautious": "#AA4499",
    "random": "#997700",
    "information_first": "#6699CC",
}
REAL_STATE_COLOUR = "#CC3311"
INK, GREY, PALE = "#1c1c1c", "#777777", "#dddddd"
MARKERS = "os^Dv"  # with the colours, so that lines that coincide both stay visible

WIDTH = 6.4  # inches: narrow, so that the labels can be read on a phone
RC_PARAMS: Any = {
    "font.size": 11,
    "axes.titlesize": 11,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "text.parse_math": False,  # a name such as $x$ stays text
    "text.usetex": False,
    "savefig.bbox": "standard",
}

# Those of Windows, macOS and Linux.
CHINESE_FONTS = (
    *("Microsoft YaHei", "SimHei", "SimSun"),
    *("PingFang SC", "Hiragino Sans GB", "Heiti TC", "Arial Unicode MS"),
    *("Noto Sans CJK SC", "Noto Sans CJK JP", "WenQuanYi Micro Hei", "WenQuanYi Zen Hei"),
)

FONT_ADVICE = msgid(
    "To draw Chinese, install a font and restart Python. On Debian, Ubuntu or Deepnote, run: "
    "apt-get install fonts-noto-cjk"
)

Style = dict[str, Any]  # keyword arguments for Matplotlib

_drawing_lock = threading.RLock()  # all threads share Matplotlib's settings
_key: dict[str, str] = {}  # of the figure that is being drawn: each label that needs explaining


@dataclass(frozen=True)
class Picture:
    """A figure that is drawn only when it is needed, because drawing takes most of the time."""

    name: str  # of its file
    title: str  # the finding; it stands above the image as text, and is its alt text
    caption: str
    height: float  # inches
    draw: Callable[[Figure], None]  # it writes its text with `label` and `name_label`
    lang: str = field(default_factory=language)

    @contextmanager
    def canvas(self) -> Iterator[Figure]:
        """Draw the figure. This does not use pyplot, so it needs no display and opens no window."""
        with _drawing_lock, held_interrupt(), using_language(self.lang):
            _key.clear()
            with rc_context(RC_PARAMS | {"font.family": list(_fonts())}):
                figure = Figure(figsize=(WIDTH, self.height))
                self.draw(figure)
                yield figure

    @cached_property
    def _rendered(self) -> tuple[bytes, str]:
        content = io.BytesIO()
        with self.canvas() as figure:
            figure.savefig(content, format="png", dpi=140, metadata={"Software": None})
            entries = (tr("{label} is {meaning}", label=k, meaning=v) for k, v in _key.items())
            key = [tr("Key: {entries}.", entries=clauses(entries))] if _key else []
            if len(_fonts()) == 1 and re.search("[\u4e00-\u9fff]", "".join(_key.values())):
                key.append(tr(FONT_ADVICE))
            return content.getvalue(), sentences(key)

    @property
    def png(self) -> bytes:
        return self._rendered[0]

    @property
    def key(self) -> str:
        """Explains the labels that this machine's fonts could not draw."""
        return self._rendered[1]

    @property
    def full_caption(self) -> str:
        return sentences(filter(None, (self.caption, self.key)))


@cache
def _fonts() -> tuple[str, ...]:
    """Matplotlib's own font, and a Chinese one for the letters that it lacks."""
    if not _find_chinese_font():  # Matplotlib lists the system's fonts only on its first run
        for path in set(findSystemFonts()) - {font.fname for font in fontManager.ttflist}:
            with suppress(OSError, RuntimeError, NotImplementedError):  # such as a bitmap font
                fontManager.addfont(path)
    return "DejaVu Sans", *_find_chinese_font()


def _find_chinese_font() -> list[str]:
    installed = {font.name for font in fontManager.ttflist}
    return [name for name in CHINESE_FONTS if name in installed][:1]


def _can_draw(text: str) -> bool:
    letters = (letter for letter in text if not (" " <= letter <= "~" or letter == "\n"))
    return all(
        any(get_font(findfont(name)).get_char_index(ord(letter)) for name in _fonts())
        for letter in letters
    )


def label(english: str, /, **values: object) -> str:
    """Translate a text for the figure that is being drawn."""
    return _drawable(tr(english, **values), tr(english, "en", **values))


def name_label(name: str, longest: int = 24, *, built_in: bool = True, scope: str = "") -> str:
    """Write the name of a candidate, action or design in the figure that is being drawn.

    A name that is too long, or has letters that no font has, is replaced by a number. Only a
    built-in name is translated; `scope` is the prefix of its key in the catalogue.
    """
    is_short = wcswidth(name) <= longest
    # Matplotlib leaves a label out of the legend if it starts with "_".
    if is_short and name.isprintable() and not name.startswith(("_", "#")) and _can_draw(name):
        return _drawable(gloss(scope + name) or name, name) if built_in else name
    numbers = {meaning: number for number, meaning in _key.items() if number.startswith("#")}
    _key[number := numbers.get(name, f"#{len(numbers) + 1}")] = name
    return number


def design_name(name: str) -> str:
    return glossed(name) if name in SHIPPED_DESIGNS else name


def design_label(name: str, longest: int = 24) -> str:
    return name_label(name, longest, built_in=name in SHIPPED_DESIGNS)


def _drawable(translated: str, english: str) -> str:
    if translated == english or _can_draw(translated):
        return translated
    _key[" ".join(english.split())] = " ".join(translated.split())
    return english


def margins(figure: Figure, left: float, top: float, bottom: float, **gaps: float) -> None:
    """Set the margins, in inches. Automatic layout would double the time that a figure takes."""
    height = figure.get_figheight()
    figure.subplots_adjust(left / WIDTH, bottom / height, 0.97, 1 - top / height, **gaps)


def build_panels(figure: Figure, count: int, columns: int, **shared: Any) -> list[Axes]:
    panels = list(figure.subplots(-(-count // columns), columns, squeeze=False, **shared).flat)
    for spare in panels[count:]:
        spare.remove()
    return panels[:count]


def tidy_zero(panels: Sequence[Axes], which: Literal["x", "y"]) -> None:
    """Where every value is 0, Matplotlib would make up a scale from -0.06 to 0.06."""
    if not any(getattr(axes.dataLim, f"interval{which}").any() for axes in panels):
        panels[0].set(**{f"{which}lim": (-0.05, 1), f"{which}ticks": [0]})


def few_ticks(axes: Axes, which: Literal["both", "x", "y"] = "both") -> None:
    axes.locator_params(which, nbins=3)
    axes.ticklabel_format(axis=which, useOffset=False)
    axes.set_ymargin(0.1)
    axes.tick_params(labelsize=10)


def room_for(names: Iterable[str]) -> float:
    """The width of a left margin that holds these names, in inches."""
    return max(0.9, 0.3 + 0.09 * max(map(wcswidth, names)))


def draw_bars(
    figure: Figure, names: list[str], values: Sequence[float], unit: str, form: str
) -> None:
    """Draw a bar for each name, with its value in that format. No value may be negative."""
    margins(figure, left=room_for(names), top=0.1, bottom=0.35)
    axes = figure.subplots()
    bars = axes.barh(range(len(names)), values, color=GREY, tick_label=names)
    axes.bar_label(bars, [format(value, form) for value in values], padding=4)
    axes.set(xlabel=unit, xticks=[], xlim=(0, max(values) * 1.25 or 1))
    axes.invert_yaxis()


def design_colours(names: Iterable[str]) -> dict[str, str]:
    """A built-in design has a colour of its own, and the user's take theirs in turn."""
    spare = cycle(OWN_DESIGN_COLOURS)
    return {name: DESIGN_COLOURS.get(name) or next(spare) for name in names}


def interval(estimate: Estimate) -> tuple[float, float, float]:
    """Return the mean, the low end and the high end. With one seed, all three are the mean."""
    mean, low, high = estimate["mean"], estimate["low"], estimate["high"]
    return (mean, mean, mean) if low is None or high is None else (mean, low, high)
