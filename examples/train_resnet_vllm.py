"""Train a ResNetVLLM from random weights on rendered scenes, then score it. Needs no download."""

import argparse
from pathlib import Path

from transformers import TrainingArguments, pipeline, set_seed

import video_llms
from video_llms.data.scenes import write_scenes

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--output", type=Path, default=Path("outputs/scenes"))
parser.add_argument("--clips", type=int, default=2000)
args = parser.parse_args()

write_scenes(args.output / "data", {"train": args.clips, "test": args.clips // 10})
train, test = (video_llms.load_table(args.output / "data" / f"{split}.jsonl") for split in ("train", "test"))

set_seed(0)
model, processor = video_llms.build_resnet_vllm("tiny", texts=[*train["question"], *train["answer"]])
trainer = video_llms.ResNetVLLMTrainer(
    model,
    TrainingArguments(str(args.output / "model"), save_strategy="no"),
    train_dataset=train,
    processing_class=processor,
    stages="tiny",
)
trainer.train()
trainer.save_model()

qa = pipeline("video-question-answering", model=args.output / "model", max_new_tokens=4)
predictions = [answers[0]["answer"] for answers in qa(test)]
print(
    video_llms.load_metric("video_qa").compute(predictions=predictions, references=test["answer"], types=test["type"])
)
