"""The demo as a visitor meets it: a real server, in headless Chromium."""

import os
import re
import shutil
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from typing import NamedTuple
from urllib.parse import urlsplit

import pytest
import requests
import tiny_models
from helpers import AWKWARD, ffmpeg
from playwright.sync_api import expect, sync_playwright

from video_llms.data.scenes.shapes import Shape, ShapeScene
from video_llms.media import write_video

CLIP = AWKWARD / "plain_no_audio.mp4"
MARKUP = "<img src=x onerror=alert(1)> **bold** ${7*7} {{value}}"
PATIENCE_MS = 180_000  # the models share two cores with other tests
expect.set_options(timeout=PATIENCE_MS)


class Demo(NamedTuple):
    url: str
    process: subprocess.Popen
    scratch: object

    def uploads(self):
        return [it for it in self.scratch.glob("video-llms-demo-*/**/*") if it.is_file() and it.stat().st_size]


@contextmanager
def running_demo(scratch, *options):
    scratch.mkdir()
    command = [sys.executable, "-m", "video_llms", "demo", *map(str, options)]
    # Gradio's own settings must not open it up.
    environment = os.environ | {"TMPDIR": str(scratch), "GRADIO_SERVER_NAME": "0.0.0.0"}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as process:
        try:
            yield Demo(process.stdout.readline().strip(), process, scratch)
        finally:
            process.kill()


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    model = tiny_models.save(tiny_models.itercotok(), folder / "model")
    with running_demo(folder / "scratch", "--model", model, "--max-upload", 1) as demo:
        yield demo


@pytest.fixture(scope="module")
def browser():
    path = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def visit(browser):
    """Opens the page as a new visitor. No visit may reach another host, or run a script from someone's text."""
    contexts, strays = [], []

    def open_page(demo):
        contexts.append(context := browser.new_context(viewport={"width": 1200, "height": 800}))
        context.route(lambda url: not url.startswith(demo.url), lambda it: (strays.append(it.request.url), it.abort()))
        context.set_default_timeout(PATIENCE_MS)
        page = context.new_page()
        page.on("dialog", lambda dialog: (strays.append(dialog.message), dialog.dismiss()))
        page.goto(demo.url)
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert not strays


def upload(page, path, plays=True):
    with page.expect_file_chooser() as chooser:
        page.get_by_role("button", name="Upload a video").click()
    chooser.value.set_files(path)
    if plays:
        expect(page.locator("#player figcaption")).to_be_visible()
        wait_until_playable(page, "#player")


def wait_until_playable(page, where):
    page.wait_for_function(f"document.querySelector('{where} video')?.readyState >= 2")


def submit(page, tab, label, text):
    page.get_by_role("tab", name=tab).click()
    field = page.get_by_label(label, exact=True)
    for step in (field.click, lambda: field.fill(text)):
        step()
        page.wait_for_timeout(500)  # no person types in the instant that a tab appears, or submits in the next
    expect(field).to_have_value(text)
    field.press("Enter")


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.2)
    return condition()


def test_the_default_model_answers_captions_and_tracks(visit, tmp_path):
    scene = ShapeScene((Shape("circle", "red", radius=0.2, x=0.5, y=0.5, shown=(0, 1)),), "right")
    write_video(tmp_path / "ball.mp4", scene.render(size=256), scene.frame_rate)
    with running_demo(tmp_path / "scratch") as demo:
        page = visit(demo)
        upload(page, tmp_path / "ball.mp4")
        submit(page, "Ask", "Question", "What colour is the shape?")
        expect(page.locator(".answer")).to_contain_text(re.compile("red", re.IGNORECASE))
        submit(page, "Ask", "Question", "What shape is it?")
        expect(page.locator(".answer").nth(1)).to_contain_text(re.compile("circ|round|ball", re.IGNORECASE))
        page.screenshot(path=tmp_path / "ask.png")

        submit(page, "Captions", "Seconds for each caption", "1")
        page.locator("#timeline button").nth(1).click()
        assert page.locator("#player video").evaluate("video => video.currentTime") == 1
        page.screenshot(path=tmp_path / "captions.png")

        submit(page, "Track", "What to track", "Track the red circle.")
        expect(page.locator("#tracked figcaption")).to_have_text("red circle")
        wait_until_playable(page, "#tracked")
        page.screenshot(path=tmp_path / "track.png")

        demo.process.send_signal(signal.SIGTERM)
        assert demo.process.wait(60) == 130
        assert not list(demo.scratch.glob("video-llms-demo-*"))


def test_visitors_see_nothing_of_each_other_and_leave_nothing_behind(demo, visit):
    first, second = visit(demo), visit(demo)
    upload(first, CLIP)
    submit(first, "Ask", "Question", "My secret?")
    expect(first.locator(".question")).to_have_text("My secret?")
    submit(second, "Ask", "Question", "Who?")
    expect(second.get_by_role("alert")).to_have_text("Upload a video first.")

    address = first.locator("#player video").evaluate("video => video.src")
    assert first.request.get(address).body() == CLIP.read_bytes()
    assert second.request.get(address).status == 404
    for path in demo.uploads():
        assert second.request.get(f"{demo.url}gradio_api/file={path}").status == 403

    upload(second, CLIP)
    first.close()
    assert eventually(lambda: len(demo.uploads()) == 1)
    submit(second, "Ask", "Question", "Still there?")
    expect(second.locator(".question")).to_have_text(["Still there?"])
    second.close()
    assert eventually(lambda: not demo.uploads())


def test_text_stays_text_and_itercotok_shows_where_it_looked(demo, visit, tmp_path):
    page = visit(demo)
    ffmpeg("-i", CLIP, "-c:v", "mpeg4", tmp_path / "old.avi")  # no browser plays it
    upload(page, tmp_path / "old.avi")
    submit(page, "Ask", "Question", MARKUP)
    expect(page.locator(".question")).to_have_text(MARKUP)
    submit(page, "Where it looked", "Question to explain", "What moves?")
    page.wait_for_function("document.querySelector('#maps img')?.naturalWidth > 0")
    page.screenshot(path=tmp_path / "maps.png")
    upload(page, CLIP)
    expect(page.locator(".question")).to_have_count(0)


def test_mistakes_get_a_plain_message(demo, visit, tmp_path):
    page = visit(demo)
    upload(page, AWKWARD / "text.mp4", plays=False)
    expect(page.locator("#message")).to_contain_text(re.compile(r"^\s*text\.mp4: is not a video"))
    (tmp_path / "large.mp4").write_bytes(CLIP.read_bytes().ljust(2**21, b"\0"))
    upload(page, tmp_path / "large.mp4", plays=False)
    expect(page.get_by_text(re.compile("exceed.* maximum"))).to_be_visible()
    upload(page, CLIP)
    submit(page, "Ask", "Question", " ")
    expect(page.locator("#message")).to_have_text("The question is empty.")
    submit(page, "Captions", "Seconds for each caption", "-1")
    expect(page.locator("#message")).to_contain_text("number of seconds")


def test_it_answers_only_to_this_machines_own_names(demo):
    assert urlsplit(demo.url).hostname == "127.0.0.1"
    assert requests.get(demo.url, headers={"Host": "example.com"}, timeout=10).status_code == 400
    assert requests.get(f"{demo.url}config", timeout=10).json()["analytics_enabled"] is False
