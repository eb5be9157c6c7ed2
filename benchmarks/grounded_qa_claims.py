"""Test GroundedQA's claim, that a grounder does better when it is told the answer, on rendered races.

video-llms scenes --kind race --clips 1000 --output race
python benchmarks/grounded_qa_claims.py race
"""

import argparse
import json
from dataclasses import replace
from pathlib import Path
from typing import Any

from common import in_memory, train
from transformers import pipeline, set_seed

import video_llms
from video_llms.training.architectures import EMA_DECAY

TASK = "grounded-video-question-answering"


def held_still(track: dict[str, Any]) -> dict[str, Any]:
    return track | {"boxes": [track["boxes"][len(track["boxes"]) // 2]] * len(track["boxes"])}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenes", type=Path)
    parser.add_argument("--split", default="test")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()

    rows, test = (in_memory(video_llms.load_table(args.scenes / f"{split}.jsonl")) for split in ("train", args.split))
    texts = [row[column] for row in rows for column in ("question", "answer")]

    def report(name: str, predictions: list, **more: float) -> None:
        scores = video_llms.load_metric("hota").compute(
            predictions=predictions, references=[it["tracks"] for it in test]
        )
        print(json.dumps({"system": name, **scores, **more}), flush=True)

    set_seed(args.seed)
    model, processor = video_llms.build_grounded_qa("tiny", texts=texts)
    train(model, processor, rows, "tiny", args.seed)
    results = [best for (best,) in pipeline(TASK, model=model, processor=processor)(test)]
    right = sum(result["answer"] == row["answer"] for result, row in zip(results, test, strict=True))
    report("with the answer", [result["tracks"] for result in results], answer_accuracy=right / len(test))

    set_seed(args.seed)
    model, processor = video_llms.build_tubedetr("tiny", texts=texts, use_answer=False)
    train(
        model,
        processor,
        rows,
        [replace(it, ema_decay=EMA_DECAY) for it in video_llms.TubeDETRTrainer.schedules["tiny"]],
        args.seed,
    )
    tracks = [best["tracks"] for (best,) in pipeline(TASK, model=model, processor=processor)(test)]
    report("without the answer", tracks)
    report("its middle frame, held still", [list(map(held_still, own)) for own in tracks])
    report("the true middle frame, held still", [list(map(held_still, row["tracks"])) for row in test])


if __name__ == "__main__":
    main()
