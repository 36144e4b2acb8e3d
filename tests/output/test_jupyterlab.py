"""The course in a real JupyterLab on this machine. Without Chromium on the PATH, it is skipped."""

import os
import re
import shutil
import subprocess
import sys
import time

import nbformat
import pytest
from helpers import ROOT, read_json
from playwright.sync_api import expect, sync_playwright

CHROMIUM = shutil.which("chromium")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="it needs Chromium")
TIMEOUT_SECONDS = 120
OPTIONS = [
    "--no-browser",
    "--allow-root",
    "--ip=127.0.0.1",
    "--port=0",
    # These three keep JupyterLab off the network.
    "--LabApp.news_url=None",
    "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    "--LabApp.extension_manager=readonly",
]


@pytest.fixture
def course_address(tmp_path):
    """Serve a folder that holds only the notebook, with none of the user's Jupyter settings."""
    folder, private = tmp_path / "course", tmp_path / "jupyter"
    folder.mkdir()
    shutil.copy(ROOT / "lab10.zh.ipynb", folder)
    places = {f"JUPYTER_{kind}_DIR": str(private) for kind in ("CONFIG", "DATA", "RUNTIME")}
    server = subprocess.Popen(
        [sys.executable, "-m", "jupyterlab", *OPTIONS],
        cwd=folder,
        env=os.environ | places | {"PYTHONPATH": str(ROOT)},
    )
    try:
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while not any(private.glob("jpserver-*-open.html")):  # written after the JSON file
            if server.poll() is not None or time.monotonic() > deadline:
                pytest.fail("JupyterLab did not start")
            time.sleep(0.1)
        info = read_json(next(private.glob("jpserver-*.json")))
        yield f"{info['url']}lab/tree/lab10.zh.ipynb?token={info['token']}"
    finally:
        server.terminate()
        server.wait()


def test_the_first_experiment_links_to_its_report(course_address, tmp_path):
    expect.set_options(timeout=TIMEOUT_SECONDS * 1000)
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=CHROMIUM).new_page()
        page.set_default_timeout(TIMEOUT_SECONDS * 1000)
        page.goto(course_address)
        page.get_by_text("| Idle").wait_for()
        for label in ("Edit", "Clear Outputs of All Cells"):  # as the notebook says
            page.get_by_text(label, exact=True).click()
        link = page.locator(".jp-OutputArea a", has_text="report.html")
        expect(link).to_have_count(0)
        answer = page.locator(".jp-MarkdownCell details").first
        for _ in range(4):  # the title, the set-up, the door's rules and the experiment
            page.keyboard.press("Shift+Enter")
        expect(answer.locator("p").first).to_be_hidden()
        answer.locator("summary").click()
        expect(answer.locator("p").first).to_be_visible()
        link.click()
        viewer = page.frame_locator(".jp-HTMLViewer iframe:visible")
        expect(viewer.locator("h1")).to_contain_text("按钮门")
        expect(viewer.locator("img").first).to_be_visible()
        (run,) = (tmp_path / "course/my_results").glob("button*")
        assert run.name in viewer.locator("body").text_content()

        # JupyterLab refuses links from one page to another, so the index must say what to do.
        page.goto(course_address.replace("lab10.zh.ipynb", "my_results/index.html"))
        expect(viewer.locator(".in-jupyter")).to_be_visible()


def test_play_steps_through_a_replay_in_the_notebook(course_address, tmp_path):
    path = tmp_path / "course/lab10.zh.ipynb"
    notebook = nbformat.read(path, as_version=4)
    replay = """
corridor = factory.build_gridworld(["S..G"], rewards={"G": 1}, terminal="G", step_reward=-0.1)
record = study(world=corridor, seeds=1, episodes=10)
for _ in range(2):
    show(factory.replay(record, "owner", plan="optimum"))"""
    notebook.cells = [nbformat.v4.new_code_cell(notebook.cells[1].source + replay)]
    nbformat.write(notebook, path)

    expect.set_options(timeout=TIMEOUT_SECONDS * 1000)
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=CHROMIUM).new_page()
        page.set_default_timeout(TIMEOUT_SECONDS * 1000)
        page.goto(course_address)
        page.get_by_text("| Idle").wait_for()
        for label in ("Run", "Run All Cells"):
            page.get_by_text(label, exact=True).click()
        first, second = (page.locator(".stepper").nth(index) for index in range(2))
        expect(second.locator(".frame")).to_have_attribute("aria-label", "@..G")
        second.get_by_role("button", name="播放").click()
        expect(second.locator(".frame")).to_have_attribute("aria-label", re.compile("@$"))
        expect(second.get_by_role("button")).to_have_text("播放")  # it stops at the last step
        expect(first.get_by_role("slider")).to_have_value("1")
