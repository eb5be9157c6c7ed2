"""Pretrain an MV-GPT on unlabelled narrated scenes, fine-tune it on a few captions, and score it. Needs no download."""

import argparse
from pathlib import Path

from transformers import TrainingArguments, pipeline, set_seed

import video_llms
from video_llms.data.scenes import write_scenes

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--output", type=Path, default=Path("outputs/mvgpt"))
parser.add_argument("--clips", type=int, default=1000)
args = parser.parse_args()

write_scenes(args.output / "data", {"train": args.clips, "test": args.clips // 10}, kind="narrated")
train, test = (video_llms.load_table(args.output / "data" / f"{split}.jsonl") for split in ("train", "test"))
utterances, few = video_llms.load_utterances(train.select_columns("video")), train.take(min(64, len(train)))

set_seed(0)
model, processor = video_llms.build_mvgpt("tiny", texts=[*utterances["transcript"], *few["caption"]])
settings = TrainingArguments(str(args.output / "model"), save_strategy="no")
for stages, table in (("pretrain-tiny", utterances), ("tiny", few)):
    trainer = video_llms.MVGPTTrainer(model, settings, train_dataset=table, processing_class=processor, stages=stages)
    trainer.train()
trainer.save_model()

captioner = pipeline("video-captioning", model=args.output / "model", max_new_tokens=12)
captions = [best["caption"] for (best,) in captioner(test)]
print(video_llms.load_metric("captioning").compute(predictions=captions, references=test["caption"]))
