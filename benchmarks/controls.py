"""Does a trained model use the video, and do its scores mean anything?

python benchmarks/controls.py MODEL TABLE [--controls own wrong shuffled]

Scores it on its own clips, on the wrong clips, and with each clip's frames shuffled. For questions, it also gives the
expected calibration error (ECE) of the scores.
"""

import argparse
import json
from typing import Any

import numpy as np
import torch
from transformers import pipeline

import video_llms
from video_llms.data import group_by_segment, select_rows
from video_llms.evaluation import predict_rows, score_predictions
from video_llms.evaluation.marking import marked_answers

CONTROLS = ("own", "wrong", "shuffled")
ECE_BINS = 10


def calibration_error(scores: np.ndarray, is_right: np.ndarray) -> float:
    """The mean gap between score and accuracy, over bins of equal width."""
    bins = np.minimum((scores * ECE_BINS).astype(int), ECE_BINS - 1)
    return float(np.abs(np.bincount(bins, scores - is_right)).sum() / len(scores))


def with_videos(table: Any, control: str, num_frames: int) -> list[dict[str, Any]]:
    clips = [select_rows(table, rows) for rows in group_by_segment(table)]
    generator = torch.Generator().manual_seed(0)
    rows = []
    for index, clip in enumerate(clips):
        video = clips[index - len(clips) // 2 if control == "wrong" else index][0]["video"]
        if control == "shuffled":
            frames = video_llms.load_video(video, num_frames).frames
            video = frames[torch.randperm(len(frames), generator=generator)]
        rows += [row | {"video": video} for row in clip]
    return rows


def score(qa: Any, rows: list[dict[str, Any]]) -> dict[str, Any]:
    predictions = [row for batch in predict_rows(qa, rows, instruction=None) for row in batch]
    summary = score_predictions(predictions)
    if answers := marked_answers(predictions):
        scores = np.array([answer.prediction["score"] for answer in answers])
        summary["ece"] = calibration_error(scores, np.array([answer.is_right for answer in answers]))
    return summary


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("table")
    parser.add_argument("--controls", nargs="+", choices=CONTROLS, default=CONTROLS)
    args = parser.parse_args()

    qa = pipeline("video-question-answering", model=args.model)
    table = video_llms.load_table(args.table)
    for control in args.controls:
        rows = with_videos(table, control, qa.processor.video_processor.num_frames)
        print(f"{control}: {json.dumps(score(qa, rows))}", flush=True)


if __name__ == "__main__":
    main()
