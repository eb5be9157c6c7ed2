"""The page, with tiny models. The server runs in this process, so that a test can hold a model still."""

import json
import logging
import math
import re
import shutil
import socket
import tempfile
import threading
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import urlsplit
from uuid import uuid4

import pytest
import requests
import tiny_hub_models
import tiny_models
from helpers import AWKWARD, ffmpeg, free_port
from huggingface_hub import cached_assets_path
from playwright.sync_api import expect

from video_llms.demo import serve
from video_llms.feedback import VideoWarning
from video_llms.media import Cue, encoding, read_subtitles, video_duration
from video_llms.pipelines import VideoQuestionAnsweringPipeline
from video_llms.search import IndexStore

CLIP = AWKWARD / "plain_no_audio.mp4"
OTHER_CLIP = AWKWARD / "grayscale.mp4"
MARKUP = "<img src=x onerror=alert(1)> **bold** ${7*7} {{value}}"
COLOUR = "What colour is the ball?"
SHAPE = "What shape is the box?"


@dataclass
class Demo:
    url: str
    qa: VideoQuestionAnsweringPipeline
    scratch: Path

    def visitors_files(self):
        return set(self.scratch.glob("video-llms-demo-*/visits/*/*"))


@contextmanager
def running_demo(parts, scratch, port=None, share=False):
    model, processor = parts
    qa = VideoQuestionAnsweringPipeline(model, processor=processor, max_new_tokens=24)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tempfile, "tempdir", str(scratch))
        with serve(qa, port or free_port(), 1, share) as url:
            patch.undo()
            yield Demo(url, qa, scratch)


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    model, processor = tiny_hub_models.qwen3_vl()
    # With random weights it would hardly ever end an answer.
    model.generation_config.exponential_decay_length_penalty = (8, 2.0)
    with running_demo((model, processor), tmp_path_factory.mktemp("demo")) as demo:
        yield demo


@pytest.fixture(autouse=True)
def nothing_is_logged_as_an_error(caplog):
    yield
    assert [record.getMessage() for record in caplog.get_records("call") if record.levelno >= logging.ERROR] == []


@contextmanager
def held(layer, after=0):
    """The layer runs `after` times, and then waits for the end of the block."""
    gate = SimpleNamespace(calls=0, threads=set(), is_open=threading.Event())

    def wait(*_):
        gate.calls += 1
        gate.threads.add(threading.current_thread())
        if gate.calls > after:
            gate.is_open.wait()

    with layer.register_forward_pre_hook(wait):
        try:
            yield gate
        finally:
            gate.is_open.set()


def expect_in_view(element):
    expect(element).to_be_in_viewport(ratio=0.99)
    assert element.bounding_box()["height"] > 12


def test_an_examples_question_and_its_search_give_moments_that_move_the_player(demo, visit):
    """With the real encoders, because the suggestions must find what they name."""
    visitor = visit(demo.url)
    page = visitor.page
    expect(page.locator(".poster img").last).to_have_js_property("naturalWidth", 480)
    visitor.screenshot("first-screen")

    page.get_by_role("button", name="When does the boat appear?").click()
    expect(page.locator("#ask .answer")).to_contain_text("From 0:03 to 0:06")
    visitor.wait_until_playable(visitor.player)
    page.locator("#ask .moment").first.click()
    expect(visitor.player).to_have_js_property("currentTime", 3)
    visitor.screenshot("answer-moment")

    page.get_by_role("tab", name="Search").click()
    page.get_by_role("button", name="the moon at night").click()
    page.locator("#search .moment").first.click()
    expect(visitor.player).to_have_js_property("currentTime", 6)
    visitor.screenshot("search")
    job = visitor.finish("Search", "a giraffe eats leaves")
    expect(job.locator(".note")).to_have_text("That was not found in the video.")
    expect(page.locator("#search .moment")).to_have_count(0)

    # The index is the demo's own, and forgets the video with its page.
    assert [Path(video.name).name for video in demo.qa.index.store.videos()] == ["video"]
    assert not any("video-llms-demo-" in video.name for video in IndexStore().videos())
    page.close()
    visitor.wait_for(lambda: not demo.qa.index.store.videos())


def test_answers_stream_wait_their_turn_and_follow_the_conversation(demo, visit):
    first = demo.qa(CLIP, COLOUR)[0]["answer"]
    history = [{"role": "user", "content": COLOUR}, {"role": "assistant", "content": first}]
    follow_up = demo.qa(CLIP, SHAPE, history=history)[0]["answer"]
    alone = demo.qa(CLIP, SHAPE)[0]["answer"]
    beginning = demo.qa(CLIP, COLOUR, max_new_tokens=6)[0]["answer"].rstrip("\N{REPLACEMENT CHARACTER}")
    assert follow_up != alone and beginning not in ("", first)

    visitor = visit(demo.url)
    answers = visitor.page.locator("#ask .answer")
    visitor.upload(CLIP)
    with held(demo.qa.model.lm_head, after=6):
        visitor.submit("Ask", COLOUR)
        expect(answers).to_have_js_property("textContent", beginning)
        second = visitor.submit("Ask", SHAPE)
        expect(second.locator(".status")).to_have_text("Waiting for its turn")
        visitor.screenshot("waiting")
    expect(second).to_have_attribute("data-state", "done")
    assert answers.all_text_contents() == [first, follow_up]

    visitor.page.get_by_role("button", name="New conversation").click()
    expect(answers).to_have_count(0)
    visitor.finish("Ask", SHAPE)
    assert answers.all_text_contents() == [alone]


@pytest.mark.parametrize(("on_phone", "seconds"), [(False, "1"), (True, "1.5")], ids=["desktop", "phone"])
def test_captions_show_progress_and_can_be_stopped(demo, visit, on_phone, seconds):
    visitor = visit(demo.url, on_phone)
    visitor.upload(CLIP)
    with held(demo.qa.model.model.visual, after=1) as vision:
        job = visitor.submit("Captions", seconds)
        expect(job.locator(".status")).to_contain_text(f"Captioning: {seconds} of 4 seconds")
        expect(job.locator(".moment")).to_have_count(1)
        expect_in_view(job.locator(".status"))
        expect(job.get_by_role("link")).to_have_count(0)
        visitor.screenshot("progress")
        visitor.wait_for(lambda: vision.calls == 2)
        job.get_by_role("button", name="Stop").click()
        expect(job.locator(".note")).to_have_text("Stopped before the end.")
        visitor.screenshot("stopped")

        # The job ends inside the vision tower, so it never reaches the language model.
        (thread,) = vision.threads
        with held(demo.qa.model.lm_head, after=math.inf) as head:
            vision.is_open.set()
            thread.join()
        assert head.calls == 0
    visitor.finish("Ask", COLOUR)


def test_a_new_video_ends_the_old_job_and_takes_requests_made_while_it_uploads(demo, visit):
    expected = demo.qa(OTHER_CLIP, COLOUR)[0]["answer"]
    visitor = visit(demo.url)
    page = visitor.page
    visitor.upload(CLIP)
    uploads = []
    page.route("**/video?*", lambda route: uploads.append(route))
    with held(demo.qa.model.model.visual, after=1) as vision:
        job = visitor.submit("Captions", "0.5")
        expect(job.locator(".moment")).to_have_count(1)
        visitor.wait_for(lambda: vision.calls == 2)
        visitor.choose_file(OTHER_CLIP)
        question = visitor.submit("Ask", COLOUR)
        expect(question.locator(".status")).to_have_text("Waiting to be sent")
        visitor.screenshot("uploading")
        uploads[0].continue_()
        expect(page.locator("#player figcaption")).to_have_text(OTHER_CLIP.name)
    expect(question.locator(".answer")).to_have_js_property("textContent", expected)
    expect(page.locator("#caption .job")).to_have_count(0)
    expect(page.locator(".error:visible")).to_have_count(0)
    assert vision.calls == 2
    visitor.screenshot("new-video")


def test_captions_in_a_file_whose_clock_starts_late_move_the_player_and_download(demo, visit, tmp_path):
    visitor = visit(demo.url)
    visitor.upload(AWKWARD / "start_10s.mp4")
    job = visitor.finish("Captions", "0.5")
    times = job.locator("time").all_text_contents()
    assert [re.split(r"\N{EN DASH}", time)[0] for time in times[:4]] == ["0:00", "0:00.5", "0:01", "0:01.5"]
    job.locator(".moment").nth(3).click()
    expect(visitor.player).to_have_js_property("seeking", False)
    assert visitor.player.evaluate("video => [video.seekable.start(0), video.currentTime]") == [0, 1.5]
    visitor.screenshot("captions")

    for label, name in [("WebVTT", "start_10s.captions.vtt"), ("SRT", "start_10s.captions.srt")]:
        download = visitor.download(label)
        assert download.suggested_filename == name
        cues = read_subtitles(download.path())
        assert [cue.start for cue in cues] == [index / 2 for index in range(len(times))]


@pytest.mark.parametrize(("name", "codecs"), [("ac3.mp4", ["copy", "ac3"]), ("old.avi", ["mpeg4", "mp2"])])
def test_what_a_browser_cannot_play_is_converted_with_its_sound(demo, visit, tmp_path, name, codecs):
    ffmpeg("-i", AWKWARD / "stereo_audio.mp4", "-c:v", codecs[0], "-c:a", codecs[1], tmp_path / name)
    visitor = visit(demo.url)
    visitor.upload(tmp_path / name)
    visitor.player.evaluate("video => video.play()")
    assert visitor.player.evaluate("video => video.webkitAudioDecodedByteCount") > 0


def test_a_live_recording_is_converted_so_that_the_player_knows_its_length(demo, visit):
    visitor = visit(demo.url)
    visitor.upload(AWKWARD / "piped.webm")
    assert visitor.player.evaluate("video => video.duration") == pytest.approx(4, abs=0.1)


def test_converting_shows_one_true_count_and_closing_the_page_ends_it(demo, visit, monkeypatch):
    frames = []
    go_on = threading.Event()
    to_image = encoding.to_pil_image

    def pause_at_the_fourth(pixels):
        frames.append(threading.current_thread())
        if len(frames) == 4:
            go_on.wait()
        return to_image(pixels)

    monkeypatch.setattr(encoding, "to_pil_image", pause_at_the_fourth)
    before = demo.visitors_files()
    visitor = visit(demo.url)
    visitor.choose_file(AWKWARD / "mjpeg.avi")
    expect(visitor.page.locator("#conversion .status")).to_contain_text(re.compile(r"Converting.*: 3 of \d+ frames"))
    expect(visitor.page.locator("progress:visible")).to_have_count(1)
    visitor.screenshot("converting")
    visitor.page.close()
    visitor.wait_for(lambda: demo.visitors_files() <= before)
    go_on.set()
    frames[0].join()
    assert len(frames) == 4 and demo.visitors_files() <= before


def test_a_lost_connection_loses_nothing(demo, visit):
    before = demo.visitors_files()
    visitor = visit(demo.url, on_phone=True)
    page = visitor.page
    visitor.upload(CLIP)
    with held(demo.qa.model.lm_head):
        expect(visitor.submit("Ask", COLOUR)).to_have_attribute("data-state", "running")
        page.context.set_offline(True)
        expect_in_view(page.get_by_text("cannot be reached"))
    visitor.submit("Ask", SHAPE)
    visitor.screenshot("offline")
    page.context.set_offline(False)
    expect(page.locator("#ask .job[data-state=done]")).to_have_count(2)
    expect(page.get_by_text("cannot be reached")).to_be_hidden()

    # The request arrives and its reply is lost, so the page sends it again.
    page.route("**/jobs/*", lambda route: (route.fetch(), route.abort()), times=1)
    with page.expect_response("**/jobs/*"):
        visitor.submit("Ask", COLOUR)
    visitor.finish("Ask", SHAPE)
    assert page.locator("#ask .question").all_text_contents() == [COLOUR, SHAPE, COLOUR, SHAPE]

    old_files = demo.visitors_files() - before
    visitor.upload(OTHER_CLIP)
    assert old_files and old_files.isdisjoint(demo.visitors_files())
    page.close()
    visitor.wait_for(lambda: demo.visitors_files() <= before)


def test_a_page_that_falls_silent_loses_its_video_and_is_told(demo, visit, monkeypatch):
    visitor = visit(demo.url)
    visitor.upload(CLIP)
    monkeypatch.setattr("video_llms.demo.visits.SILENT_SECONDS", 0)
    visitor.wait_for(lambda: not demo.visitors_files())
    visitor.submit("Ask", COLOUR)
    expect(visitor.page.locator("#message")).to_contain_text("Your video was deleted")
    expect(visitor.player).to_be_hidden()


def test_errors_replace_the_old_result_in_plain_words_and_in_view_on_a_phone(demo, visit, tmp_path, caplog):
    visitor = visit(demo.url, on_phone=True)
    page = visitor.page
    visitor.screenshot("first-screen")

    def expect_error(where, text):
        expect(where.get_by_role("alert")).to_have_text(text)
        expect_in_view(where.get_by_role("alert"))

    expect_error(visitor.submit("Ask", COLOUR), "Upload a video first, or choose an example.")
    visitor.choose_file(AWKWARD / "text.mp4")
    expect_error(page.locator("#source"), re.compile(r"^text\.mp4: is not a video"))
    (tmp_path / "large.mp4").write_bytes(CLIP.read_bytes().ljust(2**20 + 1, b"\0"))
    visitor.choose_file(tmp_path / "large.mp4")
    expect_error(page.locator("#source"), "large.mp4: is over the limit of 1 MB.")
    visitor.screenshot("upload-error")

    visitor.upload(CLIP)
    expect_error(visitor.submit("Ask", " "), "The question is empty.")
    visitor.finish("Captions", "2")
    expect_error(visitor.submit("Captions", "0.01"), "Give a number of seconds, 0.1 or more for this video.")
    expect(page.locator("#caption .moment")).to_have_count(0)
    visitor.screenshot("caption-error")

    def fail(*_):
        raise RuntimeError("/a/private/path")

    with demo.qa.model.lm_head.register_forward_pre_hook(fail):
        job = visitor.submit("Ask", COLOUR)
        expect_error(job, "The request failed (RuntimeError). The terminal that runs the demo has the details.")
    expect(job.locator(".working, .answer").locator("visible=true")).to_have_count(0)
    visitor.screenshot("model-error")
    assert "/a/private/path" in caplog.text
    caplog.clear()
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_visitors_see_nothing_of_each_other_and_leave_nothing_behind(demo, visit, monkeypatch):
    monkeypatch.setattr("video_llms.media.whisper.transcribe", lambda *_: [Cue(0, 1, "The ball is a secret.")])
    transcripts = cached_assets_path("video-llms", subfolder="transcripts")

    def secrets_on_disk():
        return [path for path in transcripts.iterdir() if "is a secret" in path.read_text()]

    clip = demo.scratch / "talk.mp4"
    ffmpeg("-i", AWKWARD / "stereo_audio.mp4", "-c", "copy", "-metadata", "title=a secret", clip)
    before = demo.visitors_files()
    first, second = visit(demo.url), visit(demo.url)
    first.upload(clip)
    with first.page.expect_request("**/jobs/*") as request:
        first.finish("Ask", COLOUR)
    assert secrets_on_disk()

    video_url = first.player.evaluate("video => video.src")
    page_url = request.value.url.partition("/jobs/")[0]
    assert first.page.request.get(video_url).body() == clip.read_bytes()
    assert COLOUR in first.page.request.get(page_url).text()
    assert second.page.request.get(video_url).status == 404
    assert second.page.request.get(page_url).json() is None

    second.upload(CLIP)
    first.page.close()
    first.wait_for(lambda: len(demo.visitors_files() - before) == 1)
    assert not secrets_on_disk()
    second.finish("Ask", COLOUR)
    second.page.reload()
    second.wait_for(lambda: demo.visitors_files() <= before)


def test_an_upload_that_is_too_large_or_abandoned_leaves_no_file(demo, visit):
    visitor = visit(demo.url)
    before = demo.visitors_files()
    session = requests.Session()
    session.get(demo.url)
    url = f"{demo.url}api/pages/{uuid4()}/video?name=clip.mp4"
    assert requests.put(url, CLIP.read_bytes()).status_code == 403
    assert session.put(url, iter([bytes(2**20), b"1"])).status_code == 413

    def half_a_file():
        yield CLIP.read_bytes()
        visitor.wait_for(lambda: demo.visitors_files() - before)
        raise InterruptedError

    with pytest.raises(requests.ConnectionError):
        session.put(url, half_a_file())
    visitor.wait_for(lambda: demo.visitors_files() <= before)


def test_it_answers_only_to_this_machines_own_names(demo):
    assert urlsplit(demo.url).hostname == "127.0.0.1"
    assert requests.get(demo.url, headers={"Host": "example.com"}).status_code == 400
    assert "default-src 'self'" in requests.get(demo.url).headers["Content-Security-Policy"]


def test_text_stays_text_and_itercotok_shows_where_it_looked(visit, tmp_path):
    with running_demo(tiny_models.itercotok(), tmp_path) as demo:
        visitor = visit(demo.url)
        visitor.upload(Path(shutil.copy(CLIP, tmp_path / "<img src=x onerror=alert(1)>.mp4")))
        expect(visitor.submit("Ask", MARKUP).locator(".question")).to_have_text(MARKUP)
        # It takes no history, so each question goes alone.
        visitor.finish("Ask", COLOUR)
        visitor.finish("Ask", SHAPE)
        job = visitor.finish("Where it looked", "What moves?")
        expect(job.locator("img")).not_to_have_js_property("naturalWidth", 0)
        visitor.screenshot("where-it-looked")


def test_errors_give_no_advice_on_arguments_that_the_page_lacks(visit, tmp_path):
    with running_demo(tiny_models.resnet_vllm(), tmp_path) as demo:
        question = "red " * (demo.qa.processor.max_length - 8)
        with pytest.raises(ValueError, match="num_frames"):
            demo.qa(CLIP, question)
        visitor = visit(demo.url)
        visitor.upload(CLIP)
        error = visitor.submit("Ask", question).get_by_role("alert")
        expect(error).to_have_text(re.compile(r"^The .* too long: [^_]* takes [\d,]+\.$"))


def test_a_track_shows_progress_plays_and_downloads(visit, tmp_path):
    with running_demo(tiny_models.grounded_qa(), tmp_path) as demo:
        visitor = visit(demo.url)
        visitor.upload(CLIP)
        with held(demo.qa.model.grounder.box_head):
            job = visitor.submit("Track", "Track the red circle.")
            expect(job.locator(".status")).to_contain_text("Following the target")
            expect_in_view(job.locator(".status"))
            expect_in_view(job.get_by_role("button", name="Stop"))
            visitor.screenshot("tracking")
        visitor.wait_until_playable(job.locator("video"))
        visitor.screenshot("track")
        video = visitor.download("Download video")
        assert video.suggested_filename == "plain_no_audio.tracked.mp4"
        assert video_duration(video.path()) == pytest.approx(video_duration(CLIP), abs=0.01)
        boxes = visitor.download("Download boxes")
        assert boxes.suggested_filename == "plain_no_audio.tracks.json"
        assert json.loads(boxes.path().read_text())[0]["tracks"][0]["boxes"]
    assert not list(tmp_path.glob("video-llms-demo-*"))


def test_a_port_that_is_taken_is_named(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        with (
            pytest.raises(OSError, match=f"Port {port} cannot be used"),
            running_demo(tiny_models.itercotok(), tmp_path, port),
        ):
            pass


def test_share_gives_the_tunnels_link_and_closes_it(tmp_path, monkeypatch):
    """Gradio's own code runs, up to where it would reach its servers."""
    from gradio import networking, tunneling

    stopped = []

    def start_tunnel(tunnel):
        tunneling.CURRENT_TUNNELS.append(tunnel)
        tunnel.proc = SimpleNamespace(terminate=lambda: stopped.append(tunnel.local_port))
        return "http://demo.invalid"

    def fail(tunnel):
        raise ValueError("Could not create share URL.")

    monkeypatch.setattr(networking, "GRADIO_SHARE_SERVER_ADDRESS", "127.0.0.1:1")
    monkeypatch.setattr(tunneling.Tunnel, "start_tunnel", start_tunnel)
    port = free_port()
    with running_demo(tiny_models.itercotok(), tmp_path, port, share=True) as demo:
        assert demo.url == "https://demo.invalid"
        assert requests.get(f"http://127.0.0.1:{port}", headers={"Host": "demo.invalid"}).ok
    assert stopped == [port]

    monkeypatch.setattr(tunneling.Tunnel, "start_tunnel", fail)
    with (
        pytest.warns(VideoWarning, match="no public link"),
        running_demo(tiny_models.itercotok(), tmp_path, share=True) as demo,
    ):
        assert requests.get(demo.url).ok
