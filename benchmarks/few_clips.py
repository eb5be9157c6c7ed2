"""Train on eight clips of each of five actions, as the tutorial does, and score the answers and their scores.

python benchmarks/few_clips.py KINETICS OUTPUT [--architecture NAME]

KINETICS has `train.jsonl` and `test.jsonl`. Its actions are dealt into sets of five, in alphabetical order. A set's
model is scored on its actions' remaining clips, and the other actions' test clips stand for what it never saw.
"""

import argparse
import json
from pathlib import Path
from statistics import fmean
from typing import Any

import torch
from transformers import pipeline

import video_llms
from video_llms.cli import main as run_command
from video_llms.data.rows import LABEL_QUESTION

ACTIONS_IN_SET = 5
TRAINING_CLIPS = 8
UNRELATED_QUESTIONS = ["What colour is the car?", "How many people are there?", "What is the capital of France?"]


def auroc(positives: list[float], negatives: list[float]) -> float:
    return fmean((high > low) + (high == low) / 2 for high in positives for low in negatives)


def train(architecture: str, rows: list[dict[str, Any]], folder: Path) -> Any:
    """A pipeline for the model that the documented command makes. One that is there already is used again."""
    if not (folder / "config.json").exists():
        table = folder.with_suffix(".jsonl")
        table.parent.mkdir(parents=True, exist_ok=True)
        table.write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")
        if run_command(["train", architecture, "--train", str(table), "--output", str(folder), "--no-baseline"]):
            raise SystemExit(1)
    return pipeline("video-question-answering", model=folder, transcript=False)


def measure(qa: Any, known: list[dict[str, Any]], others: list[dict[str, Any]]) -> dict[str, float]:
    answers = [best for (best,) in qa([row["video"] for row in known], LABEL_QUESTION)]
    labels = [row["label"] for row in known]
    other_scores = [best["score"] for (best,) in qa([row["video"] for row in others], LABEL_QUESTION)]
    unrelated = qa([row["video"] for row in known], UNRELATED_QUESTIONS)
    wrong_clips = answers[len(answers) // 2 :] + answers[: len(answers) // 2]
    return {
        "accuracy": fmean(answer["answer"] == label for answer, label in zip(answers, labels, strict=True)),
        "wrong_clips": fmean(answer["answer"] == label for answer, label in zip(wrong_clips, labels, strict=True)),
        "auroc": auroc([answer["score"] for answer in answers], other_scores),
        "mean_score": fmean(answer["score"] for answer in answers),
        "other_actions_score": fmean(other_scores),
        "black_score": qa(torch.zeros(8, 3, 224, 224, dtype=torch.uint8), LABEL_QUESTION)[0]["score"],
        "highest_unrelated_score": max(best["score"] for results in unrelated for (best,) in results),
    }


def load_clips(path: Path) -> list[dict[str, Any]]:
    return [{"video": row["video"], "label": row["label"]} for row in video_llms.load_table(path)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kinetics", type=Path)
    parser.add_argument("output", type=Path)
    parser.add_argument("--architecture", default="resnet-vllm")
    args = parser.parse_args()

    test_clips = load_clips(args.kinetics / "test.jsonl")
    clips = load_clips(args.kinetics / "train.jsonl") + test_clips
    actions = sorted({row["label"] for row in clips})
    num_sets = len(actions) // ACTIONS_IN_SET
    results = []
    for number in range(num_sets):
        own_actions = actions[number::num_sets]
        by_action = [[row for row in clips if row["label"] == action] for action in own_actions]
        training = [row for rows in by_action for row in rows[:TRAINING_CLIPS]]
        known = [row for rows in by_action for row in rows[TRAINING_CLIPS:]]
        others = [row for row in test_clips if row["label"] not in own_actions]
        results.append(measure(train(args.architecture, training, args.output / f"set-{number}"), known, others))
        print(f"{own_actions}: {json.dumps(results[-1])}", flush=True)
    print(f"Mean: {json.dumps({name: fmean(result[name] for result in results) for name in results[0]})}")


if __name__ == "__main__":
    main()
