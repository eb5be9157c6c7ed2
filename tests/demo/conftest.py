"""The demo as a visitor meets it: a real server, in headless Chromium."""

import shutil
import time

import pytest
from playwright.sync_api import expect, sync_playwright

PATIENCE_MS = 180_000  # the models share two cores with other tests
DESKTOP = {"width": 1200, "height": 800}
PHONE = {"width": 360, "height": 640}
expect.set_options(timeout=PATIENCE_MS)


class Visitor:
    """A browser with the page open."""

    def __init__(self, page, screenshots):
        self.page = page
        self.player = page.locator("#player video")
        self._screenshots = screenshots

    def choose_file(self, path):
        with self.page.expect_file_chooser() as chooser:
            self.page.get_by_role("button", name="Upload a video").click()
        chooser.value.set_files(path)

    def upload(self, path):
        self.choose_file(path)
        expect(self.page.locator("#player figcaption")).to_have_text(path.name)
        self.wait_until_playable(self.player)

    def wait_until_playable(self, video):
        expect(video).to_be_visible()
        expect(video).to_have_js_property("readyState", 4)

    def submit(self, tab, text):
        """Returns the tab's latest job."""
        self.page.get_by_role("tab", name=tab).click()
        panel = self.page.get_by_role("tabpanel", name=tab)
        panel.locator("input").fill(text)
        panel.locator("input").press("Enter")
        return panel.locator(".job").last

    def finish(self, tab, text):
        job = self.submit(tab, text)
        expect(job.locator(".working")).to_be_hidden()
        assert job.get_attribute("data-state") == "done", job.inner_text()
        return job

    def download(self, label):
        with self.page.expect_download() as download:
            self.page.get_by_role("link", name=label).click()
        return download.value

    def wait_for(self, condition):
        """For what happens outside the page."""
        deadline = time.monotonic() + PATIENCE_MS / 1000
        while not condition():
            assert time.monotonic() < deadline
            time.sleep(0.05)

    def screenshot(self, name):
        """For a person to look at, in pytest's temporary folder."""
        self.page.screenshot(path=self._screenshots / f"{name}.png")


@pytest.fixture(scope="module")
def browser():
    path = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=["--disable-gpu"])
        yield browser
        browser.close()


@pytest.fixture
def visit(browser, tmp_path):
    """Opens the page as a new visitor. No visit may reach another host, open a dialog, or have an error in a script."""
    contexts = []
    faults = []

    def open_page(url, on_phone=False):
        context = browser.new_context(viewport=PHONE if on_phone else DESKTOP)
        contexts.append(context)
        context.set_default_timeout(PATIENCE_MS)
        page = context.new_page()
        page.on("request", lambda request: request.url.startswith((url, "data:")) or faults.append(request.url))
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        page.on("pageerror", faults.append)
        page.goto(url)
        expect(page.locator("main")).to_have_js_property("inert", False)
        return Visitor(page, tmp_path)

    yield open_page
    for context in contexts:
        context.close()
    assert not faults
