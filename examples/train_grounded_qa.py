"""Train VALOR and TubeDETR from random weights on rendered races, score them, and draw a track. Needs no download."""

import argparse
from pathlib import Path

from transformers import TrainingArguments, pipeline, set_seed

import video_llms
from video_llms.data.scenes import write_scenes

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--output", type=Path, default=Path("outputs/grounded-qa"))
parser.add_argument("--clips", type=int, default=1000)
args = parser.parse_args()

write_scenes(args.output / "data", {"train": args.clips, "test": args.clips // 10}, kind="race")
train, test = (video_llms.load_table(args.output / "data" / f"{split}.jsonl") for split in ("train", "test"))

set_seed(0)
model, processor = video_llms.build_grounded_qa("tiny", texts=[*train["question"], *train["answer"]])
trainer = video_llms.GroundedQATrainer(
    model,
    TrainingArguments(str(args.output / "model"), save_strategy="no"),
    train_dataset=train,
    processing_class=processor,
    stages="tiny",
)
trainer.train()
trainer.save_model()

track = pipeline("grounded-video-question-answering", model=args.output / "model")
tracks = [best["tracks"] for (best,) in track(test)]
video_llms.draw_tracks(test[0]["video"], tracks[0], args.output / "tracked.mp4")
print(video_llms.load_metric("hota").compute(predictions=tracks, references=test["tracks"]))
