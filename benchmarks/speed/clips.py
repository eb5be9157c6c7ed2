"""The videos to time on. The large ones are made from the footage, because what is in the frames affects the time."""

import subprocess
from functools import cached_property
from pathlib import Path

import video_llms
from video_llms.data import group_by_segment

PIECE_SECONDS = 40
X264 = "-an -c:v libx264 -preset veryfast -b:v 4M -pix_fmt yuv420p"


class Clips:
    def __init__(self, table: str, folder: Path) -> None:
        self.table, self.folder = table, folder
        rows = video_llms.load_table(table)
        self.footage = [rows[indices[0]]["video"] for indices in group_by_segment(rows)]
        folder.mkdir(parents=True, exist_ok=True)

    def by_size(self, rounds: int) -> dict[str, list[str]]:
        return {
            "the table's clips": self.footage[: 2 * rounds - 1],
            "3 s, 360p": [self.short] * rounds,
            "12 s, 1080p": [self.phone] * rounds,
            "1 hour, 1080p": [self.looped(60)],
        }

    @cached_property
    def short(self) -> str:
        return self._make("short", f"-t 3 -s 640x360 {X264}", "-i", self._piece)

    @cached_property
    def phone(self) -> str:
        """Phones write a keyframe every second."""
        return self._make("phone", f"-t 12 -g 30 {X264}", "-i", self._piece)

    def looped(self, minutes: int) -> str:
        loops = str(minutes * 60 // PIECE_SECONDS - 1)
        return self._make(f"{minutes}-minutes", "-c copy", "-stream_loop", loops, "-i", self._piece)

    @cached_property
    def _piece(self) -> str:
        """Four seconds each of ten clips, at 1080p and 30 frames a second, with x264's usual keyframes."""
        sources = (self.footage * 10)[-10:]
        inputs = [it for path in sources for it in ("-stream_loop", "-1", "-t", "4", "-i", path)]
        parts = "".join(f"[{it}:v]scale=1920:1080,setsar=1,fps=30[{it}p];" for it in range(10))
        joined = "".join(f"[{it}p]" for it in range(10)) + "concat=n=10"
        return self._make("piece", f"-filter_complex {parts}{joined} -t {PIECE_SECONDS} {X264}", *inputs)

    def _make(self, name: str, options: str, *inputs: str) -> str:
        if not (path := self.folder / f"{name}.mp4").exists():
            partial = self.folder / "partial.mp4"
            subprocess.run(["ffmpeg", "-v", "error", "-y", *inputs, *options.split(), partial], check=True)
            partial.rename(path)
        return str(path)
