"""Time and memory of `load_table` on 100,000 and 1,000,000 rows, with ten rows to a video.

python benchmarks/large_table.py
"""

import subprocess
import sys
import tempfile
from pathlib import Path

MAKE = """
import sys, pandas
folder, rows = sys.argv[1], range(int(sys.argv[2]))
table = pandas.DataFrame({
    "video": [f"{row // 10}.mp4" for row in rows],
    "question": [f"What is the person in scene {row} holding?" for row in rows],
    "answer": [f"{row % 1000:03}" for row in rows],
})
table.to_csv(f"{folder}/table.csv", index=False)
table.to_json(f"{folder}/table.jsonl", orient="records", lines=True)
table.to_json(f"{folder}/table.json", orient="records")
table.to_parquet(f"{folder}/table.parquet")
"""
LOAD = """
import resource, sys, time
from video_llms import load_table
peak = lambda: resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
before, start = peak(), time.perf_counter()
rows = len(load_table(sys.argv[1]))
seconds = time.perf_counter() - start
print(f"{sys.argv[1].rpartition('.')[2]:8} {rows:9,} rows {seconds:6.2f} s {peak() - before:5.0f} MiB")
"""

with tempfile.TemporaryDirectory() as folder:
    for video in range(100_000):
        Path(folder, f"{video}.mp4").touch()
    for rows in (100_000, 1_000_000):
        subprocess.run([sys.executable, "-c", MAKE, folder, str(rows)], check=True)
        for suffix in ("csv", "jsonl", "json", "parquet"):
            subprocess.run([sys.executable, "-c", LOAD, f"{folder}/table.{suffix}"], check=True)
