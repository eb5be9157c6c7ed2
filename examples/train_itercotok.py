"""Fine-tune a saved IterCoTok on questions, score it, and draw where it looked."""

import argparse

from transformers import AutoModel, AutoProcessor, TrainingArguments, pipeline

import video_llms

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("model", help="from pretrain_itercotok.py, or from `video-llms init itercotok`")
parser.add_argument("train")
parser.add_argument("test")
parser.add_argument("--output", default="outputs/itercotok")
args = parser.parse_args()

train, test = video_llms.load_table(args.train), video_llms.load_table(args.test)
model, processor = AutoModel.from_pretrained(args.model), AutoProcessor.from_pretrained(args.model)
trainer = video_llms.IterCoTokTrainer(
    model,
    TrainingArguments(args.output, save_strategy="no"),
    train_dataset=train,
    processing_class=processor,
    stages=model.config.preset,
)
trainer.train()
trainer.save_model()

qa = pipeline("video-question-answering", model=model, processor=processor, max_new_tokens=12)
predictions = [answers[0]["answer"] for answers in qa(test)]
picture = video_llms.explain_answers(model, processor, test[0]["video"], test["question"][:1], predictions[:1])
picture.save(f"{args.output}/where-it-looked.png")
print(video_llms.load_metric("video_qa").compute(predictions=predictions, references=test["answer"]))
