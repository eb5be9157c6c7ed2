"""The command in a process of its own, with an empty cache and a stand-in Hub that fails or hangs."""

import hashlib
import os
import signal
import subprocess
import sys
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler
from types import SimpleNamespace

import tiny_models
from helpers import AWKWARD, serve
from playwright.sync_api import expect

COMMIT = "0" * 40


@contextmanager
def stand_in_hub(folder):
    """Every repository holds the files of `folder`. `hub.fault_of` says what goes wrong with one's weights."""
    hub = SimpleNamespace(fault_of=None, is_hanging=threading.Event(), is_closed=threading.Event())

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            self.answer(with_body=False)

        def do_GET(self):
            with suppress(ConnectionError):
                self.answer(with_body=True)

        def answer(self, with_body):
            repository, is_file, rest = self.path.lstrip("/").partition("/resolve/")
            path = folder / rest.partition("/")[2]
            if not (is_file and path.is_file()):
                return self.reply(404, {"X-Error-Code": "EntryNotFound", "Content-Length": 0})
            content = path.read_bytes()
            headers = {"ETag": hashlib.sha256(content).hexdigest(), "Content-Length": len(content)}
            fault = hub.fault_of(repository) if with_body and path.suffix == ".safetensors" else None
            if fault == "error":
                return self.reply(500, {"Content-Length": 0})
            if fault == "silence":
                hub.is_hanging.set()
                return hub.is_closed.wait()
            self.reply(200, headers)
            if with_body and fault != "cut":
                self.wfile.write(content)

        def reply(self, status, headers):
            self.send_response(status)
            for name, value in (headers | {"X-Repo-Commit": COMMIT}).items():
                self.send_header(name, str(value))
            self.end_headers()

        def log_message(self, *_):
            pass

    with serve(Handler) as hub.url:
        try:
            yield hub
        finally:
            hub.is_closed.set()


def environment(hub, folder, timeout):
    kept = {name: value for name, value in os.environ.items() if not name.startswith("HF_")}
    own = {"HF_ENDPOINT": hub.url, "HF_HOME": folder / "cache", "HF_HUB_DOWNLOAD_TIMEOUT": timeout, "TMPDIR": folder}
    return kept | {name: str(value) for name, value in own.items()} | {"NO_PROXY": "127.0.0.1"}


def test_a_model_that_cannot_be_downloaded_ends_the_command_with_one_line(tiny_model, tmp_path):
    reasons = {
        "someone/error": "the Hub answered with error 500",
        "someone/cut": "the connection to the Hub failed",
        "someone/silence": "the Hub did not answer in time",
    }
    # The Hub's client tries again several times. Only its pauses between tries are left out.
    code = f"""
import time
from video_llms.cli import main
time.sleep = lambda seconds: None
print([main(["demo", "--model", name]) for name in {list(reasons)}])
"""
    with stand_in_hub(tiny_model) as hub:
        hub.fault_of = lambda repository: repository.removeprefix("someone/")
        options = {"env": environment(hub, tmp_path, timeout=1), "capture_output": True, "text": True, "timeout": 300}
        done = subprocess.run([sys.executable, "-c", code], **options)
    assert done.stderr.splitlines() == [
        f"video-llms: error: {name} could not be downloaded: {reason}. Check the network, and try again."
        for name, reason in reasons.items()
    ]
    assert done.stdout.strip() == "[1, 1, 1]"


def test_the_page_outlives_a_download_that_fails_or_hangs(tiny_model, visit, tmp_path):
    detector = tiny_models.save(tiny_models.owlv2(), tmp_path / "detector")
    command = [sys.executable, "-m", "video_llms", "demo", "--model", tiny_model]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with (
        stand_in_hub(detector) as hub,
        subprocess.Popen(command, env=environment(hub, tmp_path, timeout=600), **pipes) as process,
    ):
        try:
            visitor = visit(process.stdout.readline().strip(), on_phone=True)
            visitor.upload(AWKWARD / "plain_no_audio.mp4")

            hub.fault_of = lambda _: "error"
            job = visitor.submit("Track", "Track the dog.")
            expect(job.get_by_role("alert")).to_contain_text("could not be downloaded: the Hub answered with error 500")
            visitor.screenshot("failed")

            hub.fault_of = lambda _: "silence"
            job = visitor.submit("Track", "Track the dog.")
            visitor.wait_for(hub.is_hanging.is_set)
            expect(job.locator(".status")).to_contain_text("download")
            visitor.screenshot("hanging")
            job.get_by_role("button", name="Stop").click()
            visitor.finish("Ask", "Who?")

            # The download still hangs, and the page is still open.
            assert list(tmp_path.glob("video-llms-demo-*/visits/*/video"))
            process.send_signal(signal.SIGTERM)
            _, errors = process.communicate(timeout=60)
        finally:
            process.kill()
    assert (process.returncode, errors.splitlines()[1:]) == (130, [])
    assert not list(tmp_path.glob("video-llms-demo-*"))
