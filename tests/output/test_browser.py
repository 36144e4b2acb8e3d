"""Each kind of report in a real browser. Without Chromium on the PATH, these are skipped."""

import shutil

import pytest
from helpers import NAMES, ROOT, read_json, runs_in
from playwright.sync_api import expect, sync_playwright

import lab10_action_feedback as lab
import paperclip_qlearning as factory
from lab10_verify import verify

KINDS = [
    "actual_independent_rule_environment_execution",
    *(f"door_{name}" for name in ("mystery", "noise", "plan", "fit")),
    *(f"paperclip_{name}" for name in ("study", "replay", "sweep", "causes", "safeguards")),
    "observation_pipeline",
    "comparison",
]
CHROMIUM = shutil.which("chromium")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="it needs Chromium")


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture
def reports(awkward_runs, baseline):
    kinds = {
        read_json(run / "record.json")["identity"]["kind"]: run for run in runs_in(awkward_runs)
    }
    kinds |= {"baseline": baseline[0], "baseline's study": baseline[0] / "paperclip"}
    return {kind: run / "report.html" for kind, run in kinds.items()}


@pytest.fixture
def visit(browser, tmp_path):
    """Open a copy of one file on a narrow screen. The page must load and log nothing else."""
    events = []

    def open_alone(report, **settings):
        address = shutil.copy(report, tmp_path / "副本 alone.html").as_uri()
        page = browser.new_page(viewport={"width": 400, "height": 800}, offline=True, **settings)
        page.on("request", lambda asked: asked.url == address or events.append(asked.url))
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda said: events.append(said))
        page.goto(address)
        return page

    yield open_alone
    for context in browser.contexts:
        context.close()
    assert events == []


def width_of(page):
    page.evaluate("document.querySelectorAll('details').forEach(details => details.open = true)")
    return page.evaluate("document.documentElement.scrollWidth")


@pytest.mark.parametrize("kind", [*KINDS, "baseline", "baseline's study"])
def test_a_report_stands_alone(visit, reports, kind):
    page = visit(reports[kind])
    images = page.evaluate("[...document.images].map(i => i.naturalWidth > 0 && i.width > 300)")
    assert set(images) == {True}
    assert width_of(page) <= 400


def test_the_hand_in_and_the_class_page_fit(visit, tmp_path):
    runs = [lab.mystery("s1", actions) for actions in (lab.ACTIONS, ["both"])]
    path = lab.hand_in("s1", {}, runs, NAMES, tmp_path / "class" / NAMES[-1])["path"]
    verify(tmp_path / "class", csv=tmp_path / "marks.csv")
    for page in map(visit, (path, tmp_path / "marks.html")):
        assert width_of(page) <= 400
        page.set_viewport_size({"width": 1280, "height": 800})
        assert width_of(page) <= 1280


def test_a_page_that_the_browser_saved_again_is_reproduced(visit, reports, tmp_path):
    replay = reports["paperclip_replay"]
    for path in (replay, lab.hand_in("s1", {}, [replay.parent], output=tmp_path)["path"]):
        saved = tmp_path / "saved.html"
        saved.write_text(visit(path).content(), encoding="utf-8")
        assert saved.read_bytes() != path.read_bytes()
        assert [row["result"] for row in verify(saved)] == ["reproduced"]


def test_a_trees_line_wraps_to_the_right_of_its_branch_mark(visit, tmp_path):
    record = lab.compare_policies(runs=2, scenario=ROOT / "examples/tiger.toml")
    page = visit(lab.present_door(record, tmp_path, False)["paths"]["report.html"])
    page.set_viewport_size({"width": 390, "height": 800})
    offsets = page.evaluate(
        """[...document.querySelectorAll('.tree span')].flatMap(line => {
            const range = new Range(), start = line.textContent.indexOf('+- ') + 3;
            range.setStart(line.firstChild, start);
            range.setEnd(line.firstChild, line.textContent.length);
            const [first, ...rest] = range.getClientRects();
            return rest.filter(box => box.top > first.top).map(box => box.left - first.left);
        })"""
    )
    assert (width_of(page), min(offsets)) == (390, pytest.approx(0, abs=1))


def test_the_index_fits(visit, awkward_runs):
    page = visit(awkward_runs / "index.html")
    assert (page.locator("a").count(), width_of(page)) == (len(KINDS), 400)


@pytest.mark.parametrize("kind", ["paperclip_replay", "paperclip_study", "baseline's study"])
def test_the_slider_works_by_keyboard(visit, reports, kind):
    page = visit(reports[kind])
    stepper = page.locator(".stepper").first
    rows = [row.locator("td").all_text_contents() for row in stepper.locator("tbody tr").all()]
    page.evaluate("document.querySelectorAll('.section').forEach(section => section.open = true)")
    stepper.locator("input").focus()
    for key, row in (("ArrowRight", 1), ("ArrowRight", 2), ("End", -1), ("ArrowLeft", -2)):
        page.keyboard.press(key)
        assert stepper.locator("dd").all_text_contents() == rows[row]


def test_play_draws_each_step_and_stops_at_the_end(visit, tmp_path):
    world = factory.build_gridworld(["S.G"], {"G": 1}, "G")
    record = factory.replay(factory.study(world=world, seeds=1), "owner")
    page = visit(factory.present_study(record, tmp_path, False)["paths"]["report.html"])
    assert page.locator(".frame").text_content() == "@.G"
    page.get_by_role("button", name="Play").click()
    expect(page.locator(".frame")).to_have_text("S.@")
    expect(page.get_by_role("button")).to_have_text("Play")


def test_the_steps_show_without_javascript(visit, reports):
    page = visit(reports["paperclip_replay"], java_script_enabled=False)
    assert page.locator(".stepper tbody tr").last.is_visible()
    assert not page.locator("input").is_visible()
    assert "Trust HTML" in page.locator(".no-script").inner_text()


def marker_step(page):
    """The step of eight at which the marker stands, from the timeline's margins and its x axis."""
    image, marker = (page.locator(part).first.bounding_box() for part in (".plot img", ".marker"))
    share = (marker["x"] + marker["width"] / 2 - image["x"]) / image["width"]
    return round((share - 1.4 / 6.4) / (0.97 - 1.4 / 6.4) * 10, 1)


@pytest.mark.parametrize("width", [390, 1280])
def test_the_slider_moves_a_marker_and_ends_with_the_accounts(visit, reports, width):
    page = visit(reports["paperclip_replay"])
    page.set_viewport_size({"width": width, "height": 800})
    for step in (1, 5, 9):
        page.locator("input").fill(str(step))
        assert marker_step(page) == step
    assert "closing accounts" in page.locator("dd").all_text_contents()


def test_the_slider_and_its_panel_agree_after_back_and_forward(browser, reports):
    page = browser.new_page()
    page.goto(reports["baseline"].as_uri())
    page.goto(reports["paperclip_replay"].as_uri())
    for away, back in ((page.go_back, page.go_forward), (page.reload, page.wait_for_load_state)):
        page.locator("input").fill("7")
        away()
        back()
        step = page.locator("input").input_value()
        assert (page.locator("dd").first.inner_text(), marker_step(page)) == (step, int(step))
    page.close()
