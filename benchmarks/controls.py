"""Does a model use the video? Score it as it is, on the wrong clips, and with each clip's frames shuffled.

python benchmarks/controls.py MODEL TABLE
"""

import argparse
import json
from collections.abc import Callable
from typing import Any

import torch
from transformers import pipeline

import video_llms
from video_llms.data import group_by_segment, select_rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("table")
    parser.add_argument("--num-frames", type=int, default=8)
    args = parser.parse_args()

    qa = pipeline("video-question-answering", model=args.model, num_frames=args.num_frames, max_new_tokens=8)
    table = video_llms.load_table(args.table)
    clips = [select_rows(table, rows) for rows in group_by_segment(table)]
    rows = [row for clip in clips for row in clip]
    generator = torch.Generator().manual_seed(0)

    def shuffled(index: int) -> torch.Tensor:
        frames = video_llms.load_video(clips[index][0]["video"], args.num_frames).frames
        return frames[torch.randperm(len(frames), generator=generator)]

    controls: dict[str, Callable[[int], Any]] = {
        "own clips": lambda index: clips[index][0]["video"],
        "wrong clips": lambda index: clips[index - len(clips) // 2][0]["video"],
        "shuffled frames": shuffled,
    }
    for name, video in controls.items():
        results = [qa(video(index), [row["question"] for row in clip]) for index, clip in enumerate(clips)]
        scores = video_llms.load_metric("video_qa").compute(
            predictions=[answers[0]["answer"] for result in results for answers in result],
            references=[row["answer"] for row in rows],
            videos=[row["video"] for row in rows],
            types=[row.get("type") for row in rows],
        )
        print(f"{name}: {json.dumps(scores)}", flush=True)


if __name__ == "__main__":
    main()
