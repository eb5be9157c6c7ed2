"""CPU time and memory for reading a video in windows, at one length and at ten times that length.

    python benchmarks/growth.py [CASE...] [--windows 20]

Reading is linear if the long video takes about ten times as long as the short one. The frames are tiny, so what is
measured is the work around them: indexing, opening and seeking. Linux only.
"""

import argparse
import multiprocessing
import re
import subprocess
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from transformers import logging, pipeline

import video_llms
from video_llms.media import open_source

GROWTH = 10
PICTURE = "testsrc2=s=32x32:r=30"
FRAMES_PER_WINDOW = 4

type Windows = list[tuple[int, int]]
type Reader = Callable[[Path, Windows], None]


def ffmpeg(*arguments: object) -> None:
    subprocess.run(["ffmpeg", "-v", "error", "-y", *map(str, arguments)], check=True)


def write_looped(path: Path, seconds: int) -> None:
    """One minute with sound and a keyframe every second, repeated without encoding it again."""
    minute = path.with_name("minute.mp4")
    if not minute.exists():
        inputs = ["-f", "lavfi", "-i", PICTURE, "-f", "lavfi", "-i", "anullsrc=r=16000:cl=mono"]
        ffmpeg(*inputs, "-t", 60, "-g", 30, "-preset", "veryfast", minute)
    ffmpeg("-stream_loop", -1, "-i", minute, "-t", seconds, "-c", "copy", path)


def write_with_one_keyframe(path: Path, seconds: int) -> None:
    options = ["-preset", "veryfast", "-x264-params", "keyint=infinite:scenecut=0"]
    ffmpeg("-f", "lavfi", "-i", PICTURE, "-t", seconds, *options, path)


def read_rows(path: Path, windows: Windows) -> None:
    """As for the rows of a table, each of which opens the file."""
    for start, end in windows:
        video_llms.load_video(path, FRAMES_PER_WINDOW, start=start, end=end)


def read_open_file(path: Path, windows: Windows) -> None:
    with open_source(path) as source:
        for start, end in windows:
            video_llms.load_video(source, FRAMES_PER_WINDOW, start=start, end=end)


def read_sound(path: Path, windows: Windows) -> None:
    for start, _ in windows:
        video_llms.load_audio(path, start=start, end=start + 1)


def caption_windows(path: Path, windows: Windows) -> None:
    model, processor = video_llms.build_resnet_vllm("tiny")
    captioner = pipeline("video-captioning", model=model, processor=processor, device="cpu")
    start, end = windows[0]
    for _ in captioner.windows(path, end - start, num_frames=FRAMES_PER_WINDOW, max_new_tokens=1):
        pass


@dataclass(frozen=True)
class Case:
    read: Reader
    write: Callable[[Path, int], None]
    window_seconds: int
    suffix: str = ".mp4"


CASES = {
    "rows": Case(read_rows, write_looped, 60),
    "open-file": Case(read_open_file, write_looped, 60),
    "captioning": Case(caption_windows, write_looped, 60),
    "sound": Case(read_sound, write_looped, 60),
    "one-keyframe": Case(read_rows, write_with_one_keyframe, 1),
    "raw-h264": Case(read_rows, write_with_one_keyframe, 1, ".h264"),
}


def memory_mib(field: str) -> float:
    status = Path("/proc/self/status").read_text()
    return int(re.findall(rf"{field}:\s*(\d+)", status)[0]) / 1024


def measure(read: Reader, path: Path, windows: Windows, warm_up_video: Path) -> tuple[float, float]:
    """CPU seconds, and the MiB by which the peak exceeds the memory at the start."""
    read(warm_up_video, [(0, 1)])
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    memory_before = memory_mib("VmRSS")
    started = time.process_time()
    read(path, windows)
    return time.process_time() - started, memory_mib("VmHWM") - memory_before


def measure_in_new_process(case: Case, count: int, folder: Path) -> tuple[float, float]:
    seconds = count * case.window_seconds
    path = folder / f"{case.write.__name__}-{seconds}{case.suffix}"
    if not path.exists():
        case.write(path, seconds)
    windows = list(pairwise(range(0, seconds + 1, case.window_seconds)))
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as process:
        return process.submit(measure, case.read, path, windows, folder / "warm-up.mp4").result()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", nargs="*", choices=CASES, help="default: all")
    parser.add_argument("--windows", type=int, default=20, help="in the shorter video (default: %(default)s)")
    args = parser.parse_args()
    logging.set_verbosity_error()

    print(f"| Case | Window, s | {args.windows} windows | {GROWTH * args.windows} windows | Growth in time |")
    print("|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_looped(folder / "warm-up.mp4", 2)
        for case_name in args.cases or CASES:
            case = CASES[case_name]
            short_seconds, short_mib = measure_in_new_process(case, args.windows, folder)
            long_seconds, long_mib = measure_in_new_process(case, GROWTH * args.windows, folder)
            cells = [
                case_name,
                str(case.window_seconds),
                f"{short_seconds:.2f} s, {short_mib:.0f} MiB",
                f"{long_seconds:.2f} s, {long_mib:.0f} MiB",
                f"{long_seconds / short_seconds:.0f} times",
            ]
            print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
