"""Test IterCoTok's claims on rendered scenes that need both fine detail and fast motion.

video-llms scenes --kind tiles --output tiles
python benchmarks/itercotok_claims.py tiles
"""

import argparse
import json
from pathlib import Path
from typing import Any

from common import in_memory, train
from transformers import pipeline, set_seed

import video_llms
from video_llms.models.itercotok.assembly import PRESETS


def alone(stream: int) -> dict[str, Any]:
    return {name: [PRESETS["tiny"][name][stream]] for name in ("streams", "vision_model")}


VARIANTS = {
    "whole": {},
    "fast-stream": alone(0),
    "middle-stream": alone(1),
    "sharp-stream": alone(2),
    "one-round": {"num_rounds": 1},
    "without-question": {"select_with_text": False},
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenes", type=Path)
    parser.add_argument("--split", default="test")
    parser.add_argument("--variants", nargs="+", choices=VARIANTS, default=VARIANTS)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    args = parser.parse_args()

    rows, test = (in_memory(video_llms.load_table(args.scenes / f"{split}.jsonl")) for split in ("train", args.split))
    texts = [row[column] for row in rows for column in ("question", "answer")]

    for seed, variant in ((seed, variant) for seed in args.seeds for variant in args.variants):
        set_seed(seed)
        model, processor = video_llms.build_itercotok("tiny", texts=texts, **VARIANTS[variant])
        train(model, processor, rows, "tiny", seed)
        results = pipeline("video-question-answering", model=model, processor=processor)(test, max_new_tokens=3)
        scores = video_llms.load_metric("video_qa").compute(
            predictions=[answers[0]["answer"] for answers in results],
            references=[row["answer"] for row in test],
            types=[row["type"] for row in test],
        )
        print(json.dumps({"variant": variant, "seed": seed, **scores}), flush=True)


if __name__ == "__main__":
    main()
