"""Train a head on an MV-GPT's encoder, and score it: question answering, classification or text-to-video retrieval."""

import argparse
from collections import Counter

import torch
from transformers import AutoProcessor, TrainingArguments, set_seed

import video_llms
from video_llms.data import Segment, group_by_segment, question_and_references, select_rows
from video_llms.hardware import best_device, best_dtype

HEADS = {
    "qa": video_llms.MVGPTForQuestionAnswering,
    "classification": video_llms.MVGPTForVideoClassification,
    "retrieval": video_llms.MVGPTForRetrieval,
}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("task", choices=HEADS)
parser.add_argument("model", help="any MV-GPT: pretrained, fine-tuned, or from `video-llms init mvgpt`")
parser.add_argument("train", help="a table of questions and answers, of labels, or of captions")
parser.add_argument("test")
parser.add_argument("--output", default="outputs/mvgpt-head")
parser.add_argument("--features", help="a folder in which runs share the frozen ViT's features")
args = parser.parse_args()

train, test = video_llms.load_table(args.train), video_llms.load_table(args.test)
counts = Counter(answer for row in train for answer in question_and_references(row)[1])
classes = {} if args.task == "retrieval" else {"id2label": dict(enumerate(it for it, _ in counts.most_common(1000)))}
set_seed(0)
model, processor = HEADS[args.task].from_pretrained(args.model, **classes), AutoProcessor.from_pretrained(args.model)
dtype = best_dtype(best_device())
trainer = video_llms.MVGPTTrainer(
    model,
    TrainingArguments(
        args.output, save_strategy="no", use_cpu=best_device().type == "cpu", bf16=dtype != torch.float32
    ),
    train_dataset=train,
    processing_class=processor,
    stages=args.task,
    feature_cache_dir=args.features,
)
trainer.train()
trainer.save_model()

videos, queries, hits = [], [], []
with torch.no_grad(), torch.autocast(model.device.type, dtype, enabled=dtype != torch.float32):
    for rows in (select_rows(test, indices) for indices in group_by_segment(test)):
        questions, references = zip(*map(question_and_references, rows), strict=True)
        speech = rows[0].get("transcript") if model.reads_speech else ""
        inputs = processor(rows[0]["video"], questions, transcript=speech, **Segment.of(rows[0]).window).to(
            model.device
        )
        if args.task == "retrieval":
            captions = processor.encode_queries([caption for own in references for caption in own]).to(model.device)
            videos.append(model.embed_videos(**inputs)[0])
            queries.append(model.embed_queries(**captions))
        else:
            picks = model(**inputs).logits.argmax(1).tolist()
            hits += [model.config.id2label[pick] in own for pick, own in zip(picks, references, strict=True)]

if args.task == "retrieval":
    scores = [own.float() @ torch.stack(videos).float().T for own in queries]
    ranks = torch.cat([(it >= it[:, video, None]).sum(1) for video, it in enumerate(scores)])
    print({f"recall@{k}": (ranks <= k).float().mean().item() for k in (1, 5, 10)})
else:
    print({"accuracy": sum(hits) / len(hits), "rows": len(hits)})
