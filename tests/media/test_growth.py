"""Reading a video window by window does each piece of work once. These tests count work, and do not time it."""

import gc
import multiprocessing
import os
import shutil
import weakref
from collections import Counter

import pytest
import torch
from helpers import AWKWARD, ffmpeg
from torchcodec.decoders import Demuxer, VideoPacketDecoder, VideoStream

from video_llms import load_transcript, load_video
from video_llms.media import clear_cache, idle_players, open_source, sidecars

SECONDS = 20
RATE = 10
ONE_KEYFRAME = "-x264-params keyint=infinite:scenecut=0:b-adapt=0"
ENCODINGS = {
    "keyframes.mp4": "-g 23",
    "one_keyframe.mp4": ONE_KEYFRAME,
    "one_keyframe.ts": f"-c:v libx264 {ONE_KEYFRAME}",
    "raw.h264": "-g 23",
}


@pytest.fixture(scope="module")
def videos(tmp_path_factory):
    folder = tmp_path_factory.mktemp("growth")
    for name, options in ENCODINGS.items():
        ffmpeg("-f", "lavfi", "-i", f"testsrc2=s=48x32:r={RATE}:d={SECONDS}", *options.split(), folder / name)
    (folder / "joined.ts").write_bytes(2 * (folder / "one_keyframe.ts").read_bytes())
    return folder


@pytest.fixture
def work(monkeypatch):
    """How many demuxers were opened, indexes scanned and packets decoded."""
    counts = Counter()

    def count(owner, method, name):
        original = getattr(owner, method)

        def counted(*arguments, **options):
            counts[name] += 1
            return original(*arguments, **options)

        monkeypatch.setattr(owner, method, counted)

    count(Demuxer, "__init__", "demuxers")
    count(VideoStream, "scan", "scans")
    count(VideoPacketDecoder, "decode", "packets")
    clear_cache()
    return counts


def read_window(source, second, length=1):
    return load_video(source, 3, start=second, end=second + length)


def assert_true_frames(clips, path):
    every_frame = load_video(path).frames
    for clip in clips:
        assert torch.equal(clip.frames, every_frame[[round(RATE * time) for time in clip.timestamps]])


@pytest.mark.parametrize("name", [*ENCODINGS, "joined.ts"])
def test_rows_in_order_open_index_and_decode_the_file_once(videos, name, work):
    recordings = 2 if name == "joined.ts" else 1
    clips = [read_window(videos / name, second) for second in range(recordings * SECONDS)]
    assert work["scans"] <= 1
    assert work["demuxers"] <= 3 * recordings
    assert work["packets"] <= 1.1 * recordings * SECONDS * RATE
    assert [clip.timestamps[1] for clip in clips] == pytest.approx([second + 0.5 for second in range(len(clips))])
    assert_true_frames(clips, videos / name)


@pytest.mark.parametrize("name", ["one_keyframe.mp4", "raw.h264"])
def test_overlapping_windows_without_keyframes_decode_the_file_twice(videos, name, work):
    clips = [read_window(videos / name, second, length=2) for second in range(SECONDS - 1)]
    assert work["packets"] <= 2.2 * SECONDS * RATE
    assert_true_frames(clips, videos / name)


def test_rows_in_any_order_share_one_demuxer(videos, work):
    seconds = [7 * row % SECONDS for row in range(SECONDS)]
    clips = [read_window((videos / "keyframes.mp4").read_bytes(), second) for second in seconds]
    assert (work["scans"], work["demuxers"]) == (1, 1)
    assert [clip.timestamps[1] for clip in clips] == pytest.approx([second + 0.5 for second in seconds])
    assert_true_frames(clips, videos / "keyframes.mp4")


def test_no_packet_is_decoded_after_the_last_wanted_one(videos, work):
    load_video(videos / "one_keyframe.mp4", timestamps=[0, 12])
    # The pattern is IBBBP. One B-frame in three is a reference, and the last group needs only its P-frame.
    assert work["packets"] == 12 * RATE // 2


def test_demuxers_are_freed_without_the_garbage_collector(videos, monkeypatch):
    alive = weakref.WeakSet()
    original = Demuxer.__init__

    def watched(self, *arguments):
        original(self, *arguments)
        alive.add(self)

    monkeypatch.setattr(Demuxer, "__init__", watched)
    clear_cache()
    gc.disable()
    try:
        with open_source(videos / "raw.h264") as source:
            load_video(source, 4)
            assert not alive
            for second in reversed(range(SECONDS)):  # each of these needs a new demuxer
                read_window(source, second)
        assert len(alive) == idle_players.MAX_PLAYERS
        clear_cache()
        assert not alive
    finally:
        gc.enable()


def test_a_file_that_is_replaced_is_indexed_again(videos, tmp_path):
    path = shutil.copy(videos / "keyframes.mp4", tmp_path / "a.mp4")
    assert read_window(path, 1).duration == SECONDS
    shutil.copyfile(AWKWARD / "plain_no_audio.mp4", path)
    assert read_window(path, 2).duration == 4


def test_a_sampler_cannot_change_the_index_that_later_rows_use(videos):
    def shift_in_place(timeline):
        timeline.frame_times[:] += 1
        return timeline.frame_times

    with pytest.raises(ValueError, match="read-only"):
        load_video(videos / "keyframes.mp4", timestamps=shift_in_place)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*multi-threaded, use of fork")
def test_a_forked_worker_does_not_inherit_a_decoder_without_its_threads(videos, monkeypatch):
    monkeypatch.setattr("video_llms.media.frame_decoder.THREADED_PIXELS", 0)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 2)
    clear_cache()
    read_window(videos / "raw.h264", 0)
    worker = multiprocessing.get_context("fork").Process(target=read_window, args=(videos / "raw.h264", 5))
    worker.start()
    worker.join(30)
    worker.kill()
    assert worker.exitcode == 0


def test_subtitles_are_parsed_once_until_they_change(videos, tmp_path, monkeypatch):
    path = shutil.copy(videos / "keyframes.mp4", tmp_path / "a.mp4")
    parsed = []
    parse = sidecars.read_subtitles
    monkeypatch.setattr(sidecars, "read_subtitles", lambda file: parsed.append(file) or parse(file))
    for word in ("one", "two"):
        (tmp_path / "a.srt").write_text(f"1\n00:00:01,000 --> 00:00:02,000\n{word}\n")
        for _ in range(3):
            assert load_transcript(path, 0, 5) == [(1, 2, word)]
    assert len(parsed) == 2
