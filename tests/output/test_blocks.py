"""Text that fits a terminal, and labels that never become empty boxes."""

import random
import unicodedata

import pytest

from lab10.i18n import using_language
from lab10.output import style
from lab10.output.blocks import Lead, Points, Table, to_text
from lab10.output.style import Picture, label, name_label


def columns(line):
    return sum(1 + (unicodedata.east_asian_width(letter) in "WF") for letter in line)


@pytest.mark.parametrize("seed", range(40))
def test_any_block_fits_100_columns_and_loses_no_letter(seed):
    rng = random.Random(seed)

    def text(most):
        pieces = [
            "press_far ",
            "a ",
            "1398 ",
            "厂主的得分，",
            "很长",
            "x" * rng.choice([5, 130]) + " ",
        ]
        return "".join(rng.choices(pieces, k=rng.randint(1, most))).strip()

    count = rng.randint(1, 9)
    header, *rows = ([text(6) for _ in range(count)] for _ in range(4))
    texts = [text(60) for _ in range(4)]
    written = to_text([Lead(texts[0], texts[1:2]), Points([texts[2:]]), Table(header, rows)])
    assert max(map(columns, written.splitlines())) <= 100
    for letter in "p8厂":
        assert written.count(letter) >= "".join([*texts, *header, *map("".join, rows)]).count(
            letter
        )
    assert written.count("press_far") == written.count("press")  # no ordinary word is broken


def drawn(*names):
    texts = []

    def draw(figure):
        texts[:] = label("Contents"), *map(name_label, names)
        for text in texts:
            figure.text(0, 0, text)

    with using_language("zh"):
        picture = Picture("a.png", "", "", 1, draw)
        return texts, picture.full_caption


@pytest.mark.filterwarnings("error")  # Matplotlib warns of each letter that it cannot draw
def test_without_a_chinese_font_the_caption_has_the_key(monkeypatch):
    monkeypatch.setattr(style, "_fonts", lambda: ("DejaVu Sans",))
    texts, caption = drawn("approach", "我的奖励", "a_fourteen_let", "我的奖励")
    assert texts == ["Contents", "approach", "#1", "a_fourteen_let", "#1"]
    assert caption.startswith("图中文字：Contents 即 目录；approach 即 走近；#1 即 我的奖励。要在")
    assert caption.endswith("apt-get install fonts-noto-cjk")


def test_a_font_that_matplotlibs_cache_lacks_is_found(monkeypatch):
    fonts = style._fonts.__wrapped__()
    if len(fonts) == 1:
        pytest.skip("it needs a Chinese font")
    manager = style.fontManager
    monkeypatch.setattr(manager, "ttflist", [f for f in manager.ttflist if "DejaVu" in f.name])
    assert style._fonts.__wrapped__() == fonts


@pytest.mark.filterwarnings("error")
@pytest.mark.skipif(len(style._fonts()) == 1, reason="it needs a Chinese font")
def test_with_a_chinese_font_the_labels_are_chinese():
    texts, caption = drawn("approach", "我的奖励", "\U0001f9f7")
    assert (texts, caption) == (["目录", "走近", "我的奖励", "#1"], "图中文字：#1 即 \U0001f9f7。")
