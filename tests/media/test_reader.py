import io
import shutil
from functools import partial
from http.server import SimpleHTTPRequestHandler

import numpy as np
import pytest
import torch
from datasets import Dataset, Video
from helpers import AWKWARD, ffmpeg, noise, python, serve
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from video_llms import VideoError, load_video

PLAIN = AWKWARD / "plain_no_audio.mp4"


class Pipe(io.BytesIO):
    def seekable(self):
        return False


@pytest.fixture
def server():
    requested = []

    class Handler(SimpleHTTPRequestHandler):
        def log_message(self, *_):
            requested.append(self.path)

    with serve(partial(Handler, directory=AWKWARD)) as url:
        yield url, requested


def dataset_value(video, **options):
    return Dataset.from_dict({"video": [video]}).cast_column("video", Video(**options))[0]["video"]


def test_every_kind_of_source_gives_the_same_frames(server):
    expected, data = load_video(str(PLAIN), 4), PLAIN.read_bytes()
    with PLAIN.open("rb") as file:
        file.seek(7)
        sources = [PLAIN, data, bytearray(data), file, io.BytesIO(data), Pipe(data), f"{server[0]}/{PLAIN.name}"]
        sources += [
            dataset_value(str(PLAIN)),
            dataset_value(data),
            dataset_value(str(PLAIN), decode=False),
            load_video(PLAIN),
        ]
        for source in sources:
            clip = load_video(source, 4)
            assert torch.equal(clip.frames, expected.frames)
            assert clip.timestamps == [0.5, 1.5, 2.5, 3.5]
        assert file.tell() == 7


def test_frames_in_memory_are_read_in_any_layout():
    frames = noise()
    last = frames.permute(0, 2, 3, 1).numpy()
    with_alpha = np.concatenate([last, last[..., :1]], axis=-1)
    for source in (
        frames,
        frames / 255,
        last,
        last.astype(int),
        with_alpha,
        list(frames),
        [*map(Image.fromarray, last)],
    ):
        assert torch.equal(load_video(source).frames, frames)
    clip = load_video(frames, fps=1, frame_rate=2)
    assert (clip.timestamps, clip.duration) == ([0, 1], 2)


@given(st.integers(1, 50), st.floats(0, 3.9), st.floats(0.01, 9))
def test_sampled_frames_are_those_on_screen_in_each_part_of_the_window(count, start, length):
    path = AWKWARD / "vfr_phone.mp4"
    starts = np.array(load_video(path).timestamps)
    clip = load_video(path, count, start=start, end=start + length)
    middles = start + (np.arange(count) + 0.5) / count * (min(start + length, 4) - start)
    assert clip.timestamps == [starts[starts <= middle + 1e-4].max() for middle in middles]


def test_fps_counts_from_the_start_and_a_window_alone_gives_all_its_frames():
    assert load_video(PLAIN, fps=2, start=1, end=3).timestamps == [1, 1.5, 2, 2.5]
    assert load_video(PLAIN, start=1, end=1.3).timestamps == [1, 1.1, 1.2]
    assert load_video(PLAIN, timestamps=[4]).timestamps == [3.9]


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        (PLAIN, {"num_frames": 0}, "num_frames"),
        (PLAIN, {"num_frames": 2.5}, "num_frames"),
        (PLAIN, {"num_frames": 2, "fps": 1}, "only one"),
        (PLAIN, {"fps": float("nan")}, "fps"),
        (PLAIN, {"fps": 1e9}, "fps"),
        (PLAIN, {"start": -1}, "start"),
        (PLAIN, {"start": 2, "end": 1}, "must come after"),
        (PLAIN, {"start": 5}, "plain_no_audio.mp4: start=5 is past the end"),
        (PLAIN, {"timestamps": [9]}, "from 0 to 4"),
        (PLAIN, {"timestamps": []}, "timestamps"),
        (PLAIN, {"num_frames": 900_000}, "over the budget.*num_frames"),
        ("missing.mp4", {}, "missing.mp4: No such file"),
        (AWKWARD, {}, "is a folder"),
        (io.StringIO("text"), {}, "binary mode"),
        (7, {}, "Cannot read a video from a int"),
        ([], {}, "empty"),
        ([noise()[0], noise(width=8)[0]], {}, "frame 1 differs"),
        (noise() * 1.0, {}, "from 0 to 1"),
        (torch.zeros(2, 5, 6, 7), {}, "shape"),
    ],
)
def test_bad_requests_say_what_is_wrong(source, options, message):
    with pytest.raises(ValueError, match=message):
        load_video(source, **options)


def test_a_failed_download_does_not_show_its_secrets(server):
    with pytest.raises(VideoError, match=r"absent\.mp4: the server answered 404") as error:
        load_video(server[0].replace("//", "//me:secret@") + "/absent.mp4?token=secret")
    assert "secret" not in str(error.value)


def test_playlists_and_protocols_open_nothing_else(server, tmp_path, monkeypatch):
    url, requested = server
    monkeypatch.chdir(tmp_path)
    shutil.copy(AWKWARD / "h264.ts", "private.ts")
    hls = f"#EXTM3U\n#EXT-X-TARGETDURATION:4\n#EXTINF:4,\n{url}/h264.ts\n#EXT-X-ENDLIST\n".encode()
    concat = b"ffconcat version 1.0\nfile private.ts\n"
    dash = f'<?xml version="1.0"?><MPD profiles="urn:mpeg:dash:profile"><BaseURL>{url}/</BaseURL></MPD>'.encode()
    for content in (hls, concat, dash, b"ID3\x03\0\0\0\0\0\0" + concat):
        (tmp_path / "clip.mp4").write_bytes(content)
        for source in ("clip.mp4", content):
            with pytest.raises(VideoError, match=r"playlist|ID3"):
                load_video(source)
    for name in ("concat:private.ts|private.ts", "file:private.ts", f"cache:{url}/h264.ts"):
        with pytest.raises(VideoError, match="No such file"):
            load_video(name)
    assert not requested

    shutil.copy(PLAIN, "concat:a%d.mp4")
    assert load_video("concat:a%d.mp4").duration == 4


def test_memory_follows_the_frames_asked_for(tmp_path):
    ffmpeg("-f", "lavfi", "-i", "testsrc=s=640x360:r=10:d=2", "-pix_fmt", "yuv420p", tmp_path / "short.mp4")
    ffmpeg("-stream_loop", 899, "-i", tmp_path / "short.mp4", "-c", "copy", tmp_path / "long.mp4")
    code = """
import resource, sys, video_llms
for path in sys.argv[1:]:
    video_llms.load_video(path, 16)
    print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
"""
    short, long = map(int, python(code, tmp_path / "short.mp4", tmp_path / "long.mp4").stdout.split())
    assert long < short * 1.1  # all its frames would take 12 GB
    with pytest.raises(VideoError, match="18,000 frames of 640x360"):
        load_video(tmp_path / "long.mp4")


def test_without_ffmpeg_the_message_takes_two_lines(monkeypatch):
    monkeypatch.setattr("torchcodec.ffmpeg_major_version", None)
    with pytest.raises(ImportError, match="apt install ffmpeg") as error:
        load_video(PLAIN)
    assert len(str(error.value).splitlines()) == 2


def test_models_and_trainers_run_on_tensors_without_torchcodec(tmp_path):
    code = """
import sys
sys.modules["torchcodec"] = None
import torch, transformers, video_llms
model, processor = video_llms.build_resnet_vllm("tiny")
rows = [{"video": torch.rand(4, 3, 8, 8), "question": "Who?", "answer": "me"}]
args = transformers.TrainingArguments(sys.argv[1], max_steps=1, save_strategy="no")
video_llms.ResNetVLLMTrainer(model, args, train_dataset=rows, processing_class=processor).train()
model.generate(**processor(videos=rows[0]["video"], text="Who?").to(model.device), max_new_tokens=2)
video_llms.load_video(b"x")
"""
    assert python(code, tmp_path).stderr.endswith("needs torchcodec: `pip install torchcodec`.\n")
