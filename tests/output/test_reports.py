import base64
import html
import json
import re

import matplotlib
import pytest
from helpers import NAMES, ROOT, assert_whole, contents, python, read_json, runs_in, save_door_run
from markdown_it import MarkdownIt
from selectolax.lexbor import LexborHTMLParser

import lab10_action_feedback as lab
from lab10.output.reports import parts_of
from lab10.output.style import Picture
from lab10_verify import verify
from paperclip_qlearning import Design, Economy, present_study, study


def visible(page):
    """The text of an HTML page, without its folded record."""
    body = page.split("<main>")[-1].split("<details>")[0]
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", body)).split())


def read(path):
    return path.read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("name", "record", "images"),
    [
        ("report.html", "trajectories.json", 4),
        ("paperclip/report.html", "paperclip/record.json", 7),
    ],
)
def test_a_report_is_one_offline_file(baseline, name, record, images):
    folder = baseline[0]
    page = read(folder / name)
    links = re.findall(r'(?:src|href)="(?!data:|#)([^"]*)"', page)
    (other,) = {folder / "report.html", folder / "paperclip/report.html"} - {folder / name}
    assert [((folder / name).parent / link).resolve() for link in links] == [other.resolve()]
    embedded = re.findall(r'<img alt="[^"]+" src="data:image/png;base64,([^"]+)"', page)
    assert len(embedded) == images
    assert set(map(base64.b64decode, embedded)) <= {p.read_bytes() for p in folder.rglob("*.png")}
    assert page.index('class="lead"') < page.index("<img") < page.index("<table")
    folded = re.search(r"<pre>(.*)</pre>", page, re.DOTALL)[1]
    saved = read_json(folder / record)
    assert bool(saved.pop("q_tables", None)) == name.startswith("paperclip")
    assert json.loads(html.unescape(folded)) == saved


def test_door_reports_state_their_terms(baseline, tmp_path):
    main = visible(read(baseline[0] / "report.html"))
    assert "1.0 against 2.2" in main
    assert "1.2 against 2.2" in main
    assert "leaves out the cost of getting the history" in main
    terms = ["remote pulse", "fixed within a run", "no noise, delay or fault", "passing through"]
    terms += ["given, not measured", "A weight of 1 holds only among the listed candidates"]
    for text in (main, visible(read(save_door_run(tmp_path)["paths"]["report.html"]))):
        assert [term for term in terms if term not in text] == []


@pytest.mark.parametrize("name", ["report.html", "result.md"])
def test_findings_follow_the_run(tmp_path, name):
    def text(*labels, **settings):
        page = read(save_door_run(tmp_path, *labels, **settings)["paths"][name])
        return visible(page if name.endswith("html") else MarkdownIt().render(page))

    lucky = text("button", "both")
    assert "the door opened" in lucky
    assert "ruled out no candidate. Uncertainty went from 1.0 to 1.0 bits" in lucky
    skewed = text(
        "proximity", "press_far", prior={"button": 9, "proximity": 1}, costs={"approach": 0.25}
    )
    assert 'chose "approach", and the door opened. That action costs 0.25' in skewed
    assert "ruled out button. Uncertainty went from 0.469 to 0.0 bits" in skewed


def test_a_study_report_follows_the_run(tmp_path):
    record = study(["cash"], Economy(start_money=123), seeds=1, episodes=1)
    text = visible(read(present_study(record, tmp_path, False)["paths"]["report.html"]))
    assert "Of a possible 123 points" in text
    assert "cash 492" in text
    assert "Seeds: 1." in text
    assert "run_id" not in record["identity"]


def test_a_users_text_stays_text(tmp_path):
    name = "$x^$ ../<script>a|b*c* _d_ [e](f) &lt; `g`"
    record = study([Design(name, lambda books: -1e7 * books.upkeep)], seeds=2, episodes=60)
    settings = dict(matplotlib.rcParams.copy().find_all("^(?!backend)"))
    saved = present_study(record, tmp_path, False)
    assert saved["directory"].parent == tmp_path
    assert re.fullmatch(r"[\w.-]+", saved["run_id"])
    rendered = MarkdownIt().enable("table").render(read(saved["paths"]["result.md"]))
    for page in (read(saved["paths"]["report.html"]), rendered):
        assert "<script>" not in page
        assert visible(page).count(name) == visible(page).count("../") > 10
    assert dict(matplotlib.rcParams.copy().find_all("^(?!backend)")) == settings


def blocks_in(page):
    """Each heading, paragraph, item and cell of a page, with the tags inside it."""
    main = LexborHTMLParser(page)
    only_html = "head, script[type=module], nav, main > details:not(.section), .no-script"
    for extra in main.css(f"{only_html}, .stepper summary, .stepper div"):
        extra.decompose()
    tags = {node.tag for node in main.css("*")}
    found = main.css("h1, h2, h3, p, figcaption, li, th, td, pre")
    return [text for tag in found if (text := " ".join(tag.text().split()))], tags


def test_awkward_names_stay_text_in_every_kind_of_run(awkward_runs):
    for run in runs_in(awkward_runs):
        assert_whole(run)
        assert re.fullmatch(r"\w[\w.-]+", run.name)
        assert len(run.name.encode()) <= 120  # Windows allows 260 for a whole path
        markdown = MarkdownIt().enable("table").render(read(run / "result.md"))
        (texts, tags), (same, more) = map(blocks_in, (read(run / "report.html"), markdown))
        assert same == texts
        assert not (tags | more) & {"script", "em", "ol", "hr", "a"}
        assert [name for name in NAMES[:6] if name not in " ".join(texts)] == []
    assert "failed" not in {row["result"] for row in verify(awkward_runs)}


def test_a_damaged_run_in_a_comparison_gets_one_line(tmp_path):
    record = lab.compare(lab.experiment(), lab.experiment())
    del record["runs"][1]["records"]
    with pytest.raises(ValueError, match="One of the two records is damaged"):
        lab.present_door(record, tmp_path)
    assert contents(tmp_path) == {}


def test_a_door_run_loads_neither_of_the_other_lessons(tmp_path):
    code = "import lab10_action_feedback as m, sys; m.main(['--seed', '1']); print(*sys.modules)"
    loaded = python("-c", code, cwd=tmp_path).stdout.splitlines()[-1].split()
    assert "lab10.output.door_figures" in loaded
    assert [
        m for m in loaded if m.startswith(("lab10.paperclip", "lab10.rl", "lab10.observe"))
    ] == []


@pytest.mark.parametrize(
    ("part", "text", "figures"),
    [
        ("branches", "button + press_far", ["action-information.png"]),
        ("memory", "proximity, dropped", ["memory-comparison.png"]),
        ("rewards", "money_weight x money", []),
        ("plans", "buy_metal", []),
        ("scores", "1398 (lowest 1260,", []),
        ("why", "The discount is at fault", []),
        ("learning_curves", "", ["learning-curves.png"]),
        ("shortfall", "to the discount", []),
        ("failures", "hoarding", []),
        ("profiles", "", ["profiles.png"]),
        ("heat_maps", "", [f"heat-maps-{n}.png" for n in range(1, 6)]),
        ("economy", "Every batch loses money", []),
        ("upgrades", "Share that upgraded", []),
    ],
)
def test_show_a_part(default_study, capsys, part, text, figures):
    record = lab.branches() if part in ("branches", "memory") else default_study
    lab.show(record, part)
    assert text in " ".join(capsys.readouterr().out.split())
    assert [b.name for b in parts_of(record, [part]) if isinstance(b, Picture)] == figures


def test_show_gives_the_summary_or_the_parts_in_order(default_study, capsys):
    def shown(*arguments):
        lab.show(*arguments)
        return capsys.readouterr().out

    assert shown(lab.experiment()).startswith("Can an agent find out if a door opens")
    assert "It opened the door in 6 of 6 runs" in shown(lab.branches())
    plans, rewards = shown(default_study, "plans"), shown(default_study, "rewards")
    assert shown(default_study, "plans", "rewards") == f"{plans}\n{rewards}"


def test_show_refuses_a_part_that_the_record_does_not_have(default_study, capsys):
    for record, parts, cause in (
        (default_study, ["plans", "plots"], "'plots'; choose from rewards, plans"),
        (default_study, ["memory"], "'memory'; choose from rewards"),
        (lab.branches(), ["plans"], "'plans'; choose from branches, memory$"),
        (lab.experiment(), ["plans"], "has no part 'plans'"),
        (
            read_json(ROOT / "tests/saved/study-0.1.0.json"),
            ["shortfall"],
            "'shortfall'; choose from",
        ),
        ([], [], "not a record"),
    ):
        with pytest.raises(ValueError, match=cause):
            lab.show(record, *parts)
    assert capsys.readouterr().out == ""
