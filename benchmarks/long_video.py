"""Peak memory of the default pipeline on a two-hour 1080p video, made by looping a ten-second test pattern.

python benchmarks/long_video.py [--dtype float32]
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--dtype", default="auto")
args = parser.parse_args()

with tempfile.TemporaryDirectory() as folder:
    piece, video = Path(folder, "piece.mp4"), Path(folder, "long.mp4")
    pattern = "-f lavfi -i testsrc2=s=1920x1080:r=30:d=10 -preset veryfast -b:v 3M -g 150 -pix_fmt yuv420p"
    subprocess.run(["ffmpeg", "-v", "error", *pattern.split(), piece], check=True)
    subprocess.run(["ffmpeg", "-v", "error", "-stream_loop", "719", "-i", piece, "-c", "copy", video], check=True)

    start = time.perf_counter()
    ask = subprocess.Popen([sys.executable, "-m", "video_llms", "ask", video, "What is shown?", "--dtype", args.dtype])
    _, status, usage = os.wait4(ask.pid, 0)
    print(f"{video.stat().st_size / 2**30:.1f} GiB file: {time.perf_counter() - start:.0f} s, ", end="")
    print(f"peak {usage.ru_maxrss / 2**20:.2f} GiB")  # Linux counts in KiB
    sys.exit(os.waitstatus_to_exitcode(status))
