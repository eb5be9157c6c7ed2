"""Pretrain an IterCoTok on narrated videos with no labels: it learns to complete what is said."""

import argparse

from transformers import TrainingArguments, set_seed

import video_llms

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("videos", help="a folder or table of videos with speech, subtitles or transcripts")
parser.add_argument("--output", default="outputs/itercotok-pretrained")
parser.add_argument("--preset", default="small")
args = parser.parse_args()

utterances = video_llms.load_utterances(args.videos)
set_seed(0)
model, processor = video_llms.build_itercotok(args.preset, texts=utterances["transcript"])
trainer = video_llms.IterCoTokTrainer(
    model,
    TrainingArguments(args.output, save_strategy="no"),
    train_dataset=utterances,
    processing_class=processor,
    stages=f"pretrain-{args.preset}",
)
print(trainer.train().metrics)
trainer.save_model()
