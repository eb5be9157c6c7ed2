"""Files as phones, browsers and cameras write them."""

import json
import re
import struct

import av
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


@pytest.mark.parametrize("name", [*PROMISE_THEIR_SIZE, "a.ts", "a.mpg", "a.hevc", "a.ogv"])
def test_a_download_whose_end_is_still_zeros_is_refused(name, tmp_path):
    data = counting_video(tmp_path / name, ENCODINGS[name]).read_bytes()
    with pytest.raises(VideoError, match="cut short"):
        load_video(data[: len(data) * 2 // 3].ljust(len(data), b"\0"), timestamps=[0])
    if name in PROMISE_THEIR_SIZE and name != "fragments.mp4":
        assert load_video(data + bytes(5000), 1).duration == pytest.approx(4, abs=0.01)  # padding after a whole file


@pytest.mark.parametrize("options", ["-c:v rawvideo -pix_fmt rgb24 -an", "-c:v libx264 -c:a pcm_s16le"])
def test_a_black_or_silent_end_is_no_damage(options, tmp_path):
    inputs = ("-f", "lavfi", "-i", "color=black:s=32x32:d=1", "-f", "lavfi", "-i", "anullsrc=d=2")
    ffmpeg(*inputs, *options.split(), "-movflags", "faststart", tmp_path / "a.mov")
    assert not any((tmp_path / "a.mov").read_bytes()[-1000:])
    assert load_video(tmp_path / "a.mov").duration == 1


def damaged(path, packet_numbers):
    with av.open(path) as container:
        packets = [(packet.pos, bytes(packet)) for packet in container.demux(video=0) if packet.size]
    data = bytearray(path.read_bytes())
    for position, content in (packets[number] for number in packet_numbers):
        start = data.index(content, position)
        data[start : start + len(content)] = bytes(len(content))
    return data


@pytest.fixture(params=[1, 2], ids=["one thread", "several threads"])
def threads(request, monkeypatch):
    monkeypatch.setattr("video_llms.media.frame_decoder.THREADED_PIXELS", 0)
    before = torch.get_num_threads()
    torch.set_num_threads(request.param)
    yield
    torch.set_num_threads(before)


@pytest.mark.filterwarnings("ignore:.*one frame stands in")
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.mp4", "-c:v libx264 -sc_threshold 0"),
        ("a.mkv", "-c:v libx265 -x265-params log-level=none:open-gop=0:scenecut=0"),
        ("a.webm", "-c:v libvpx-vp9"),
        ("a.avi", "-c:v mjpeg"),
    ],
)
def test_one_damaged_frame_costs_no_more_than_its_group(name, options, threads, tmp_path):
    path = counting_video(tmp_path / name, f"{options} -g 25")
    for bad in (0, 25, 30, 75, 97, 99):
        data = damaged(path, [bad])
        group = bad // 25 * 25
        # A decoder may also drop the frames that it was holding back.
        intact = [number for number in range(100) if not group - 3 <= number < group + 25]
        whole = load_video(data)
        assert len(whole.frames) == 100
        assert [numbers(whole)[number] for number in intact] == intact
        assert [whole.timestamps[number] for number in intact] == pytest.approx(np.array(intact) / 25)
        wanted = sorted([bad, *intact[::20]])
        sought = numbers(load_video(data, timestamps=np.array(wanted) / 25))
        assert all(got == number for got, number in zip(sought, wanted, strict=True) if number != bad)


def test_a_transport_stream_plays_on_after_a_long_run_of_junk(tmp_path):
    data = counting_video(tmp_path / "a.ts", ENCODINGS["a.ts"]).read_bytes()
    middle = len(data) // 2
    assert numbers(load_video(data[:middle] + bytes(200_000) + data[middle:]))[-20:] == list(range(80, 100))


def test_long_damage_is_reported_and_a_ruin_is_refused(tmp_path):
    path = counting_video(tmp_path / "a.avi", "-c:v mjpeg")
    with pytest.warns(UserWarning, match=r"damaged from 1\.2 s to 2\.4 s"):
        clip = load_video(damaged(path, range(30, 60)), timestamps=[2.2])
    assert (numbers(clip), clip.timestamps) == ([29], [1.16])
    with pytest.raises(VideoError, match=r"damaged from 0\.2 s to 4\.0 s"):
        load_video(damaged(path, range(5, 100)), 8)


def test_a_broadcast_joined_midway_starts_at_its_first_whole_frame(tmp_path):
    data = counting_video(tmp_path / "a.ts", ENCODINGS["a.ts"]).read_bytes()
    clip = load_video(data[188 * 30 :])
    first = numbers(clip)[0]
    assert first > 0
    assert numbers(clip) == list(range(first, 100))
    assert (clip.timestamps[0], clip.duration) == pytest.approx((0, (100 - first) / 25))


@pytest.mark.parametrize(
    ("name", "second"),
    [
        ("a.ts", "-c:v libx264"),
        ("a.ts", "-c:v libx264 -output_ts_offset 1.01"),
        ("a.ts", "-c:v libx264 -output_ts_offset 3600"),
        ("a.ts", "-c:v libx264 -mpegts_start_pid 300 -output_ts_offset 4"),
        ("a.ts", "-c:v mpeg2video -q:v 2 -s 224x64"),
        ("a.m2ts", "-c:v libx264"),
        ("a.mpg", "-c:v mpeg2video -bf 2 -q:v 2"),
        ("a.mp4", "-c:v mpeg4 -q:v 2"),
        ("a.webm", "-c:v libvpx"),
        ("a.flv", "-c:v libx264"),
    ],
)
def test_recordings_joined_end_to_end_play_in_turn(name, second, tmp_path):
    long = counting_video(tmp_path / name, ENCODINGS[name]).read_bytes()
    short = counting_video(tmp_path / name, f"{second} -frames:v 20").read_bytes()
    for data, expected in (
        (long + short, [*range(100), *range(20)]),
        (long + short + long, [*range(100), *range(20), *range(100)]),
    ):
        clip = load_video(data)
        assert numbers(clip) == expected
        assert clip.timestamps == pytest.approx(np.arange(len(expected)) / 25)
        assert numbers(load_video(data, timestamps=[4.6, 1, 4, 3.99])) == [15, 25, 0, 99]


def test_a_time_lapse_is_one_recording(tmp_path):
    ffmpeg("-f", "lavfi", "-i", "testsrc=s=64x48:r=1/15:d=90", "-c:v", "libx264", "-g", 2, tmp_path / "a.ts")
    assert load_video(tmp_path / "a.ts").timestamps == [0, 15, 30, 45, 60, 75]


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
