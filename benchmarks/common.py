"""What the benchmarks share."""

import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import redirect_stdout
from statistics import median
from typing import Any

import torch
from transformers import AutoModelForImageTextToText, AutoProcessor, TrainingArguments
from transformers.video_utils import load_video as stock_load_video

import video_llms
from video_llms.pipelines import DEFAULT_MODEL
from video_llms.training import trainer_class_for


class Stock:
    """The default model through stock transformers, one question at a time."""

    def __init__(self, **options: torch.dtype) -> None:
        self.processor = AutoProcessor.from_pretrained(DEFAULT_MODEL)
        self.model = AutoModelForImageTextToText.from_pretrained(DEFAULT_MODEL, **options)

    def ask(self, clip: str, times: list[float], questions: list[str]) -> list[str]:
        frames, metadata = stock_load_video(
            clip, backend="torchcodec", sample_indices_fn=lambda metadata, **_: [round(t * metadata.fps) for t in times]
        )
        answers = []
        for question in questions:
            turn = {"role": "user", "content": [{"type": "video"}, {"type": "text", "text": question}]}
            text = self.processor.apply_chat_template([turn], add_generation_prompt=True)
            inputs = self.processor(
                text=[text], videos=[frames], video_metadata=[metadata], do_sample_frames=False, return_tensors="pt"
            ).to(self.model.device, self.model.dtype)
            output = self.model.generate(**inputs, max_new_tokens=64, do_sample=False, use_cache=True)
            answers.append(self.processor.decode(output[0, inputs["input_ids"].shape[1] :], skip_special_tokens=True))
        return answers


class Stopwatch:
    """Times work named "task, contender", and compares each contender's median with that of "task, ours"."""

    def __init__(self) -> None:
        self.seconds: dict[str, list[float]] = defaultdict(list)

    def run(self, name: str, work: Callable[[], object]) -> None:
        start = time.perf_counter()
        result = work()
        self.seconds[name].append(time.perf_counter() - start)
        print(f"{name:28} {self.seconds[name][-1]:7.2f} s  {result!r:.90}", flush=True)

    def report(self) -> None:
        for name, values in self.seconds.items():
            ours = self.seconds[name.partition(",")[0] + ", ours"]
            print(f"{name:28} median {median(values):7.2f} s, {median(values) / median(ours):5.1f}x ours")


def one_frame_a_second(clip: str) -> list[float]:
    """The default model's own sampling."""
    return video_llms.load_video(clip, round(video_llms.load_video(clip, 1).duration)).timestamps


def in_memory(rows: Iterable[dict[str, Any]]) -> list[dict[str, Any]]:
    """The rows with their clips decoded, for runs that read the same small clips again and again."""
    rows = list(rows)
    clips = {path: video_llms.load_video(path) for path in {row["video"] for row in rows}}
    return [row | {"video": clips[row["video"]]} for row in rows]


def train(model: Any, processor: Any, rows: Any, stages: Any, seed: int = 0, **arguments: Any) -> None:
    with tempfile.TemporaryDirectory() as folder, redirect_stdout(sys.stderr):
        settings = TrainingArguments(
            folder, seed=seed, save_strategy="no", disable_tqdm=True, logging_steps=0.1, **arguments
        )
        trainer_class = trainer_class_for(model)
        trainer_class(model, settings, train_dataset=rows, processing_class=processor, stages=stages).train()
