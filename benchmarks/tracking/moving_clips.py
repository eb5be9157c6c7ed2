"""Cut the two seconds with the most motion out of each video in `people.txt`, as clips for `distill --track`.

    python benchmarks/tracking/moving_clips.py KINETICS clips/

No student can beat a box held still on a target that stands still. The stretch is chosen by its pixels alone, and each
video gives one clip, so that training and held-out clips share no source.
"""

import argparse
import subprocess
from pathlib import Path

import torch

from video_llms.media import open_video
from video_llms.search.shots import mark_cuts

CLIP_SECONDS = 2
VIDEO_LIST = Path(__file__).with_name("people.txt")


def busiest_frames(path: Path) -> range | None:
    """The run of frames with no cut in which the picture strays furthest from its middle frame."""
    with open_video(path) as video:
        times = video.timeline.frame_times
        frames = list(mark_cuts(video.frames_at(times)))
    length = int((times < times[0] + CLIP_SECONDS - 1e-3).sum())
    thumbnails = torch.stack([frame.thumbnail for frame in frames])

    motion = {}
    for first in range(len(frames) - length + 1):
        if any(frame.starts_shot for frame in frames[first + 1 : first + length]):
            continue
        run = thumbnails[first : first + length]
        motion[range(first, first + length)] = float((run - run[length // 2]).abs().mean())
    return max(motion, key=motion.__getitem__, default=None)


def cut(path: Path, frames: range, output: Path) -> None:
    trim = f"trim=start_frame={frames.start}:end_frame={frames.stop},setpts=PTS-STARTPTS"
    subprocess.run(["ffmpeg", "-v", "error", "-n", "-i", path, "-vf", trim, "-an", "-crf", "16", output], check=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("kinetics", type=Path, help="with a folder of videos for each action")
    parser.add_argument("output", type=Path)
    args = parser.parse_args()
    args.output.mkdir(parents=True, exist_ok=True)
    for name in VIDEO_LIST.read_text(encoding="utf-8").splitlines():
        if not name.startswith("#") and (frames := busiest_frames(args.kinetics / name)):
            cut(args.kinetics / name, frames, args.output / name.replace("/", "-"))


if __name__ == "__main__":
    main()
