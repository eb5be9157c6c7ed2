"""Can a model learn which of two real clips comes first?

python benchmarks/order.py KINETICS OUTPUT ARCHITECTURE

Each video joins the first half of one action's clip to the second half of another's, at four frames in all. The
answer is the first action. Test videos are made of clips that training never saw. With shuffled frames, the best that
a model can do is to name one of the two actions, so chance is 50%.
"""

import argparse
import random
from pathlib import Path
from statistics import fmean
from typing import Any

import torch
from few_clips import TRAINING_CLIPS, load_clips, train
from torchvision.io import write_png

from video_llms import ResNetVLLMVideoProcessor

QUESTION = "What comes first?"
NUM_ACTIONS = 5
TRAINING_PAIRS = 400
TEST_PAIRS = 100


def joined_pairs(clips: list[dict[str, Any]], count: int) -> list[tuple[torch.Tensor, str]]:
    reader = ResNetVLLMVideoProcessor(num_frames=4)
    frames = {row["video"]: reader.read(row["video"]).frames for row in clips}
    chooser = random.Random(0)
    pairs = []
    while len(pairs) < count:
        first, second = chooser.sample(clips, 2)
        if first["label"] != second["label"]:
            pairs.append((torch.cat([frames[first["video"]][:2], frames[second["video"]][2:]]), first["label"]))
    return pairs


def as_row(frames: torch.Tensor, answer: str, folder: Path) -> dict[str, Any]:
    """A folder of pictures, which loses nothing to a codec."""
    folder.mkdir(parents=True, exist_ok=True)
    for number, frame in enumerate(frames):
        write_png(frame, str(folder / f"{number}.png"), compression_level=1)
    return {"video": str(folder.absolute()), "question": QUESTION, "answer": answer}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kinetics", type=Path)
    parser.add_argument("output", type=Path)
    parser.add_argument("architecture")
    args = parser.parse_args()

    clips = load_clips(args.kinetics / "train.jsonl") + load_clips(args.kinetics / "test.jsonl")
    actions = sorted({row["label"] for row in clips})
    by_action = [[row for row in clips if row["label"] == action] for action in actions[:: len(actions) // NUM_ACTIONS]]
    training = joined_pairs([row for rows in by_action for row in rows[:TRAINING_CLIPS]], TRAINING_PAIRS)
    test = joined_pairs([row for rows in by_action for row in rows[TRAINING_CLIPS:]], TEST_PAIRS)

    rows = [as_row(*pair, args.output / "videos" / str(number)) for number, pair in enumerate(training)]
    qa = train(args.architecture, rows, args.output / args.architecture)
    generator = torch.Generator().manual_seed(0)
    for name in ("in order", "shuffled"):
        videos = [
            frames if name == "in order" else frames[torch.randperm(4, generator=generator)] for frames, _ in test
        ]
        answers = [best["answer"] for (best,) in qa(videos, QUESTION)]
        accuracy = fmean(answer == right for answer, (_, right) in zip(answers, test, strict=True))
        print(f"{args.architecture}, {name}: {accuracy:.2f}", flush=True)


if __name__ == "__main__":
    main()
