import ast
import builtins
import re
import symtable
import tomllib
from copy import deepcopy
from fractions import Fraction

import pytest
from helpers import ROOT, contents, copy_lab, python
from markdown_it import MarkdownIt
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook, new_output
from notebooks import (
    CHINESE,
    ENGLISH,
    MINUTES_PER_ITEM,
    count_contents,
    estimate_minutes,
    executed,
    read,
    split_course,
    translated,
)

from lab10_verify import verify

both = pytest.mark.parametrize("path", [ENGLISH, CHINESE], ids=["en", "zh"])
CORE, CHAPTERS = split_course(read(ENGLISH))
SET_UP = CORE[1]


def outputs(notebook):
    return [output for cell in notebook.cells for output in cell.get("outputs", [])]


def wording(notebook):
    """What the outputs say, less a run folder's name and a figure's key, which fonts decide."""
    texts = [
        o.data.get("text/markdown", o.data["text/plain"]) for o in outputs(notebook) if "data" in o
    ]
    # What a cell prints can arrive in any number of pieces.
    texts.append("".join(o.text for o in outputs(notebook) if o.get("name") == "stdout"))
    return [re.sub(r"\[my_results.*|图中文字：.*", "", text) for text in texts]


def texts_of(notebook):
    return [cell for cell in notebook.cells if cell.cell_type == "markdown"]


@pytest.fixture
def saved():
    return read(ENGLISH)


def test_run_all_in_an_empty_folder_gives_the_saved_outputs(saved, baseline, tmp_path):
    assert wording(executed(saved, tmp_path)) == wording(saved)
    assert [path.name for path in tmp_path.iterdir()] == ["my_results"]
    names = sorted(path.name.split("__")[0] for path in (tmp_path / "my_results").iterdir())
    assert names == ["baseline", "button", "index.html"]
    made = contents(tmp_path / "my_results/baseline")
    for name in ("trajectories.json", "paperclip/record.json"):
        assert made[name] == (baseline[0] / name).read_bytes()


def test_the_chinese_notebook_gives_its_saved_outputs_too(tmp_path):
    assert wording(executed(read(CHINESE), tmp_path)) == wording(read(CHINESE))


def test_a_student_who_follows_the_chinese_course_hands_in_full_marks(tmp_path):
    page = (ROOT / "docs/solutions.zh.md").read_text(encoding="utf-8")
    set_up, *cells = (cell for cell in split_course(read(CHINESE))[0] if cell.cell_type == "code")
    checks = [c.source.splitlines()[-1] for c in cells if "exercise" in c.metadata.get("tags", ())]
    solutions = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    every_action = '["both", "press_far", "approach", "wait_far"]'
    code = [
        set_up.source.replace("your ID", "20270042"),
        *(solution + check for solution, check in zip(solutions, checks, strict=True)),
        cells[-2].source.replace("[]", every_action, 1).replace('"",', '"一句话。",'),
        set_up.source.replace("your ID", "20270042"),  # running it again keeps the homework
        cells[-1].source,
    ]
    done = executed(new_notebook(cells=[*map(new_code_cell, code)]), tmp_path)
    said = "".join(output.data["text/markdown"] for output in done.cells[-1].outputs)
    assert "没有缺项" in said
    (row,) = verify(tmp_path / re.search(r"\]\((.*)\)", said)[1])
    assert (row["result"], row["student"], row["exercises_right"]) == ("reproduced", "20270042", 9)


@pytest.mark.parametrize("chapter", CHAPTERS, ids=lambda cells: cells[0].source[3])
def test_a_chapter_gives_its_saved_outputs_after_the_set_up_cell_alone(chapter, tmp_path):
    notebook = new_notebook(cells=[SET_UP, *chapter])
    assert wording(executed(notebook, tmp_path)) == wording(notebook)


def test_the_cliff_trains_with_the_students_update_rule(tmp_path):
    page = (ROOT / "docs/solutions.md").read_text(encoding="utf-8")
    solution = re.search(r"def my_q_update.*?(?=```)", page, re.DOTALL)[0]
    chapter = next(cells for cells in CHAPTERS if "The cliff" in cells[0].source)
    world, training, *_ = (cell.source for cell in chapter if cell.cell_type == "code")
    print_score = 'print(mine["designs"]["owner"]["learned"]["owner_score"]["mean"])'
    code = [SET_UP.source, world]
    for answer in (solution, solution.replace("gamma * best_next", "0")):
        code += [answer, training, print_score]
    done = executed(new_notebook(cells=[*map(new_code_cell, code)]), tmp_path)
    printed = "".join(output.get("text", "") for output in outputs(done)).split()
    assert printed[:3] == ["my_q_update", "-11.0", "my_q_update"]
    assert float(printed[3]) < -50


def test_the_core_has_every_exercise_and_fits_its_word_budget():
    counts = count_contents(CORE)
    assert counts["exercises"] == 9
    assert counts["prose words"] <= 2500
    assert counts["output words"] <= 1200


@pytest.mark.parametrize(("path", "page"), [(ENGLISH, "teaching.md"), (CHINESE, "teaching.zh.md")])
def test_the_stated_time_follows_from_the_contents(path, page):
    counts, guide = count_contents(CORE), (ROOT / "docs" / page).read_text(encoding="utf-8")
    rows = re.findall(r"(?m)^\| [^|]+ \| ([\d,]+) \| ([\d/]+) \|$", guide)
    for (count, rate), (item, minutes) in zip(rows, MINUTES_PER_ITEM.items(), strict=True):
        assert int(count.replace(",", "")) == pytest.approx(counts[item], rel=0.03), item
        assert float(Fraction(rate)) == minutes
    for text in (guide, read(path).cells[0].source):
        stated = int(re.search(r"(\d+) (minutes|分钟)", text)[1])
        assert stated == pytest.approx(estimate_minutes(counts), abs=5)


def test_contents_are_counted_without_markup_or_the_set_up_cell():
    table = new_output("display_data", {"text/markdown": "| a | 1 |\n|---|", "text/plain": "a"})
    figure = new_output("display_data", {"image/png": "", "text/plain": "alt text"})
    cells = [
        new_markdown_cell("## Title\n**Predict:** why?<details><summary>Answer</summary>So."),
        new_code_cell("import math", metadata={"tags": ["set-up"]}),
        new_code_cell("a\n\nb", outputs=[table, figure, new_output("stream", text="x - y")]),
    ]
    expected = {"prose words": 5, "predictions": 1, "code lines": 2, "output words": 4}
    assert +count_contents(cells) == expected | {"figures": 1}


@both
def test_each_prediction_has_a_folded_answer_after_its_cell(path):
    texts = [cell.source for cell in texts_of(read(path))]
    has_question = [bool(re.search(r"\*\*Predict:|\*\*先猜一猜\*\*：", text)) for text in texts]
    has_answer = [text.startswith("<details>") and "</details>" in text for text in texts]
    assert any(has_question)
    assert has_answer == [False, *has_question[:-1]]


def test_the_chinese_course_has_one_term_for_each_idea():
    texts = [cell.source for cell in texts_of(read(CHINESE))]
    texts += [page.read_text(encoding="utf-8") for page in ROOT.glob("docs/*.zh.md")]
    assert re.findall("现金|钱|代价|铁丝|观测|场景|学习者", "".join(texts)) == []


def test_progress_shows_while_a_study_runs_and_leaves_nothing(tmp_path):
    watch = """
import paperclip_qlearning as factory
publisher, lines = get_ipython().display_pub, []
publish = publisher.publish
publisher.publish = lambda data, **rest: (lines.append(data), publish(data, **rest))
record = factory.study(["clips", "cash"], seeds=2, episodes=50)"""
    report = 'print(*(line.get("text/plain", "") for line in lines))'
    cells = executed(new_notebook(cells=[*map(new_code_cell, (watch, report))]), tmp_path).cells
    assert cells[0].outputs == []
    assert re.search(r"clips: +0%.*0/100.*cash: +0%", cells[1].outputs[0].text)


@both
def test_saved_outputs_read_anywhere(path):
    saved = read(path)
    kinds = {kind for output in outputs(saved) for kind in output.get("data", {})}
    assert kinds == {"text/markdown", "image/png", "text/plain", "text/html"}  # HTML for replays
    assert not [o for o in outputs(saved) if o.output_type == "error" or o.get("name") == "stderr"]
    assert not re.search(r"/(home|root|tmp|Users)/|[A-Z]:\\", "".join(wording(saved)))
    assert path.stat().st_size < 3_000_000


@both
def test_the_text_has_no_broken_emphasis_or_link(path):
    # Beside Chinese punctuation, Markdown can fail to see where bold text ends.
    html = "".join(MarkdownIt().render(cell.source) for cell in texts_of(read(path)))
    assert "**" not in html
    first, *others = re.findall('href="(.*?)"', html)
    assert {ROOT / first, path} == {ENGLISH, CHINESE}
    assert all((ROOT / link).is_file() for link in others)


def test_the_chinese_notebook_is_up_to_date(saved):
    """If not, translate what has changed, and run tools/notebooks.py."""

    def course(notebook):
        return [(cell.cell_type, cell.source, cell.metadata) for cell in notebook.cells]

    assert course(read(CHINESE)) == course(translated(saved, read(CHINESE)))


def test_a_translation_quotes_the_same_code(saved):
    for english, chinese in zip(texts_of(saved), texts_of(read(CHINESE)), strict=True):
        assert set(re.findall("`.*?`", english.source)) <= set(re.findall("`.*?`", chinese.source))


def test_a_change_to_the_english_alone_is_refused():
    english = new_notebook(cells=[new_code_cell('LANG = "en"'), new_markdown_cell("One")])
    chinese = translated(english, new_notebook(cells=[new_markdown_cell("一")]))
    assert [cell.source for cell in chinese.cells] == ['LANG = "zh"', "一"]

    english.cells[1].source = "Two"
    with pytest.raises(ValueError, match="not its translation: cell 1"):
        translated(english, chinese)
    assert translated(english, chinese, still_fit=[1]).cells[1].source == "一"
    revised = deepcopy(chinese)
    revised.cells[1].source = "二"
    assert translated(english, revised).cells[1].source == "二"

    english.cells.append(new_markdown_cell("Three"))
    with pytest.raises(ValueError, match="2 text cells have 1 translations"):
        translated(english, revised)


@pytest.mark.parametrize("name", ["solutions", "teaching"])
def test_a_translated_page_has_the_same_code_and_structure(name):
    def skeleton(page):
        text = (ROOT / "docs" / page).read_text(encoding="utf-8")
        return re.findall(r"(?ms)^```.*?^```|^#+ |^\d+\. |^\|", text)

    assert skeleton(f"{name}.zh.md") == skeleton(f"{name}.md")


def code_of(notebook):
    return [re.sub(r"%pip.*", "pass", c.source) for c in notebook.cells if c.cell_type == "code"]


def test_each_core_cell_and_chapter_needs_only_the_set_up_cell_and_rebinds_none_of_its_names():
    def names(code):
        """Those that it binds, and those that it reads, at the top level."""
        top = symtable.symtable(code, "cell", "exec")
        bound = {s.get_name() for s in top.get_symbols() if s.is_assigned() or s.is_imported()}
        tables, read = [top], set()
        for table in tables:
            tables += table.get_children()
            read |= {
                s.get_name() for s in table.get_symbols() if s.is_global() and s.is_referenced()
            }
        return bound, read

    set_up, *cells = code_of(new_notebook(cells=CORE))
    cells += ["\n".join(code_of(new_notebook(cells=chapter))) for chapter in CHAPTERS]
    imports = (n for n in ast.parse(set_up).body if isinstance(n, ast.Import | ast.ImportFrom))
    given = names("\n".join(map(ast.unparse, imports)))[0]
    given |= {"LANG", "MY_ID", "five_designs", "homework"}
    assert given <= names(set_up)[0]
    for code in cells:
        bound, read = names(code)
        read -= {"my_q_update"}  # the cliff has a fallback for it
        assert (read - bound - given - set(dir(builtins)), bound & given) == (set(), set()), code


def test_the_set_up_cell_finds_an_unzipped_folder_or_says_what_to_do(saved, tmp_path):
    # An editable install would find the lab from anywhere.
    hide = f"import sys; sys.path = [p for p in sys.path if p != {str(ROOT)!r}]\n"
    code = hide + code_of(saved)[0] + "\nprint(lab.__file__)"
    assert "upload the lab as lab10.zip" in python("-c", code, cwd=tmp_path).stderr
    copy_lab(tmp_path / "lab-main")
    assert "lab-main" in python("-c", code, cwd=tmp_path).stdout


def test_deepnote_gets_the_same_dependencies():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    assert (ROOT / "requirements.txt").read_text().splitlines()[1:] == project["dependencies"]
