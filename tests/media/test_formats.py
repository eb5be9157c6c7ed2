"""Files as phones, browsers and cameras write them."""

import json
import re
import struct

import numpy as np
import pytest
import torch
from helpers import AWKWARD, ffmpeg
from PIL import Image

from video_llms import VideoError, load_video

MANIFEST = json.loads((AWKWARD / "manifest.json").read_text(encoding="utf-8"))
READABLE = [name for name, entry in MANIFEST["files"].items() if entry["expect"] == "decode"]
PLAIN = AWKWARD / "plain_no_audio.mp4"

ENCODINGS = {
    "a.mp4": "-c:v libx264 -movflags faststart",
    "open_gop.mp4": "-c:v libx264 -x264-params open-gop=1 -movflags faststart",
    "fragments.mp4": "-c:v libx264 -movflags frag_keyframe+empty_moov",
    "a.mkv": "-c:v libx265 -x265-params log-level=none",
    "a.webm": "-c:v libvpx -auto-alt-ref 1 -b:v 1M",
    "a.avi": "-c:v libx264",
    "mpeg4.avi": "-c:v mpeg4 -bf 2 -q:v 2",
    "a.flv": "-c:v libx264",
    "a.wmv": "-c:v wmv2 -q:v 2",
    "a.ts": "-c:v libx264",
    "a.m2ts": "-c:v libx264",
    "mpeg2.ts": "-c:v mpeg2video -bf 2 -q:v 2",
    "a.mpg": "-c:v mpeg2video -bf 2 -q:v 2",
    "h264.mpg": "-c:v libx264 -f vob",
    "a.m2v": "-c:v mpeg2video -bf 2 -q:v 2",
    "a.hevc": "-c:v libx265 -x265-params log-level=none",
    "a.ogv": "-c:v libtheora -q:v 9",
    "a.y4m": "",
}
PROMISE_THEIR_SIZE = list(ENCODINGS)[:9]


def counting_video(path, options):
    """Four seconds at 25 frames a second. Each frame shows its own number, in binary, as seven bars."""
    bars = "geq=lum='if(mod(floor(N/pow(2,floor(X/16))),2),235,16)':cb=128:cr=128"
    ffmpeg("-f", "lavfi", "-i", f"nullsrc=s=112x32:r=25:d=4,format=yuv420p,{bars}", "-g", 12, *options.split(), path)
    return path


def numbers(clip):
    return ((clip.frames[:, 0, 16, 8::16] > 128) * 2 ** torch.arange(7)).sum(1).tolist()


@pytest.mark.parametrize("name", READABLE)
def test_awkward_files_read_as_a_player_shows_them(name):
    entry = MANIFEST["files"][name]
    height, width = entry["height"], entry["width"]
    assert len(load_video(AWKWARD / name).frames) == entry["frames_shown_by_ffmpeg"]
    for time, colour in entry["colour_at"].items():
        clip = load_video(AWKWARD / name, timestamps=[float(time)])
        assert clip.frames.shape == (1, 3, height, width)
        assert clip.duration == pytest.approx(entry["duration"], abs=0.01)
        assert clip.frames[0, :, height // 2, width // 2].tolist() == pytest.approx(MANIFEST["palette"][colour], abs=12)
        assert clip.frames[0, :, height // 10, width // 10].max() < 50
        (start,) = [start for start, end, _ in entry["segments"] if start <= float(time) < end]
        assert start - 0.001 <= clip.timestamps[0] <= float(time)


@pytest.mark.parametrize("name", sorted(MANIFEST["files"].keys() - READABLE))
def test_broken_files_are_refused_by_name(name):
    with pytest.raises(VideoError, match=re.escape(name)):
        load_video(AWKWARD / name, timestamps=[0])


@pytest.mark.parametrize("name", ENCODINGS)
def test_seeks_give_the_very_frame(name, tmp_path):
    path = counting_video(tmp_path / name, ENCODINGS[name])
    whole = load_video(path)
    assert numbers(whole) == list(range(100))
    assert whole.duration == pytest.approx(4, abs=0.01)
    for wanted in ([99], [98], [12], [11], [95], [94], [47, 48, 49], [95, 3, 60, 60, 22], list(range(0, 100, 13))):
        clip = load_video(path, timestamps=[number / 25 + 0.01 for number in wanted])
        assert numbers(clip) == wanted
        assert clip.timestamps == pytest.approx([number / 25 for number in wanted], abs=0.002)


@pytest.mark.parametrize("name", PROMISE_THEIR_SIZE)
def test_a_file_cut_short_is_refused_even_for_its_first_frame(name, tmp_path):
    path = counting_video(tmp_path / name, ENCODINGS[name])
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * 0.8)])
    with pytest.raises(VideoError, match="cut short"):
        load_video(path, timestamps=[0])


def test_a_download_with_a_zeroed_end_is_refused_there(tmp_path):
    data = counting_video(tmp_path / "a.mp4", ENCODINGS["a.mp4"]).read_bytes()
    with pytest.raises(VideoError, match="damaged"):
        load_video(data[:-1000].ljust(len(data), b"\0"), 8)


def test_a_broadcast_joined_midway_starts_at_its_first_whole_frame(tmp_path):
    data = counting_video(tmp_path / "a.ts", ENCODINGS["a.ts"]).read_bytes()
    clip = load_video(data[188 * 30 :])
    first = numbers(clip)[0]
    assert first > 0
    assert numbers(clip) == list(range(first, 100))
    assert (clip.timestamps[0], clip.duration) == pytest.approx((0, (100 - first) / 25))


def test_recordings_joined_end_to_end_play_in_turn(tmp_path):
    data = counting_video(tmp_path / "a.ts", ENCODINGS["a.ts"]).read_bytes()
    clip = load_video(data * 2, timestamps=[1, 6])
    assert (numbers(clip), clip.duration) == ([25, 50], 8)


@pytest.mark.parametrize(
    "matrix", [(x, 0, 0, y) for x in (1, -1) for y in (1, -1)] + [(0, x, y, 0) for x in (1, -1) for y in (1, -1)]
)
def test_every_orientation_matches_ffmpeg(matrix, tmp_path):
    data = bytearray(PLAIN.read_bytes())
    a, b, c, d = (value << 16 for value in matrix)
    struct.pack_into(">5i", data, data.index(b"tkhd") + 44, a, b, 0, c, d)
    (tmp_path / "a.mp4").write_bytes(data)
    ffmpeg("-i", tmp_path / "a.mp4", "-frames:v", 1, tmp_path / "a.png")
    frame = load_video(tmp_path / "a.mp4", timestamps=[0]).frames[0].permute(1, 2, 0).numpy()
    assert np.array_equal(frame[..., 0] > 128, np.array(Image.open(tmp_path / "a.png"))[..., 0] > 128)
