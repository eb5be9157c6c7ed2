"""A model that is served and asked through `--url` gives the answers that it gives locally."""

import json
import os
import shutil
import subprocess
import sys
from http.server import BaseHTTPRequestHandler

import helpers
import pytest
import tiny_models
from helpers import AWKWARD, TASK, assert_same_answers, free_port, noise
from serving import CLIP, chat_pipeline
from transformers import pipeline

from video_llms import ServerSettings, VideoError, remote_pipeline, serve

ANY_PORT = ServerSettings(port=0)


@pytest.fixture(scope="module")
def subtitled(tmp_path_factory):
    clip = shutil.copy(CLIP, tmp_path_factory.mktemp("clips") / "clip.mp4")
    clip.with_suffix(".srt").write_text("1\n00:00:00,000 --> 00:00:03,000\nWho is there? The ball is blue\n")
    return clip


@pytest.mark.parametrize(
    "make", [tiny_models.resnet_vllm, tiny_models.itercotok, tiny_models.mvgpt, tiny_models.grounded_qa]
)
def test_each_architecture_gives_its_local_answers(make, subtitled):
    model, processor = make()
    local = {"model": model, "processor": processor, "device": "cpu", "max_new_tokens": 3}
    qa = pipeline(TASK, **local)
    rows = [
        {"video": subtitled, "question": "Who is there?"},
        {"video": AWKWARD / "vfr.mp4", "question": "What colour is the ball?", "start": 1, "end": 2},
        {"video": noise(), "question": "Who is there?", "choices": ["red", "green", "blue"]},
    ]
    expected = qa(rows, top_k=2)
    caption = pipeline("video-captioning", **local)(CLIP)
    qa.clear_cache()

    with serve(qa, ANY_PORT) as url:
        remote = remote_pipeline(TASK, url, max_new_tokens=3)
        results = remote(rows, top_k=2)
        assert remote_pipeline("video-captioning", url)(CLIP) == caption
        assert remote.short_answer_prompt == qa.short_answer_prompt
        with pytest.raises(OSError, match="takes no history"):
            remote(CLIP, "Who is there?", system="Be brief.")
    assert_same_answers(results, expected)
    assert [row[0]["moments"] for row in results] == [row[0]["moments"] for row in expected]


def test_a_chat_model_streams_and_outlives_a_restart_of_its_server(subtitled, tmp_path):
    qa = chat_pipeline()
    schema = {"type": "object", "properties": {"colour": {"enum": ["red", "blue"]}}, "required": ["colour"]}
    history = [{"role": "user", "content": "Who?"}, {"role": "assistant", "content": "Me."}]
    options = {"system": "Be brief.", "history": history, "transcript": True, "search": False, "max_new_tokens": 30}
    expected = qa(subtitled, "Why?", **options)
    filled = qa(subtitled, "Why?", schema=schema, **options)

    settings = ServerSettings(port=free_port(), max_upload=1)
    remote = remote_pipeline(TASK, f"http://127.0.0.1:{settings.port}/v1", "model")
    with serve(qa, settings):
        assert remote(subtitled, "Why?", schema=schema, **options) == filled
    # The new server does not have the upload.
    with serve(qa, settings):
        *parts, whole = remote.stream_results(subtitled, "Why?", **options)
        assert parts and [whole] == expected

        (notes := tmp_path / "notes.mp4").write_text("no video")
        captioner = remote_pipeline("video-captioning", f"http://127.0.0.1:{settings.port}/v1", transcript=False)
        with pytest.raises(VideoError, match=r"notes\.mp4: is not a video"):
            captioner(notes)
        with pytest.raises(VideoError, match="limit of 1 MB"):
            captioner(b"x" * 2**21)


@pytest.mark.parametrize(("status", "lookups", "is_asked"), [(200, 1, True), (501, 1, True), (503, 6, False)])
def test_another_server_is_sent_frames_but_one_that_is_starting_is_not(status, lookups, is_asked):
    """One that is starting may turn out to be ours, and frames would then get other answers than the video does."""
    methods = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.reply(status, b"Some page")

        def do_POST(self):
            assert b"image_url" in self.rfile.read(int(self.headers["Content-Length"]))
            self.reply(200, json.dumps({"choices": [{"message": {"content": "Me."}}]}).encode())

        def reply(self, code, body):
            methods.append(self.command)
            self.send_response_only(code)
            self.send_header("Content-Type", "application/json")
            self.send_header("Retry-After-Ms", "1")
            self.end_headers()
            self.wfile.write(body)

    with helpers.serve(Handler) as url:
        results = remote_pipeline(TASK, url, "model")([noise(), noise()], "Who?", errors="return")
    assert methods == ["GET"] * lookups + ["POST"] * 2 * is_asked
    for result in results:
        assert result[0]["answer"] == "Me." if is_asked else "HTTP 503" in result["error"]


def test_the_command_serves_with_a_key_and_cleans_up(cli, tiny_model, tmp_path, monkeypatch):
    monkeypatch.delenv("VIDEO_LLMS_API_KEY", raising=False)
    assert "needs a key" in cli("serve", "--model", "absent", "--host", "0.0.0.0", fails=True)

    monkeypatch.setenv("VIDEO_LLMS_API_KEY", "secret")
    command = [sys.executable, "-m", "video_llms", "serve", "--model", str(tiny_model), "--port", "0"]
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as server:
        try:
            url = server.stdout.readline().strip()
            question = ("ask", CLIP, "Who is there?", "--max-new-tokens", 3, "--json", "--model")
            served = json.loads(cli(*question, tiny_model.name, "--url", url))
            assert_same_answers([served], [json.loads(cli(*question, tiny_model))])
            assert "in use" in cli("serve", "--port", url.split(":")[2].removesuffix("/v1"), fails=True)
            assert len(list(tmp_path.glob("video-llms-serve-*/*"))) == 1
        finally:
            server.terminate()
    assert server.returncode == 0 and not list(tmp_path.glob("video-llms-serve-*"))
