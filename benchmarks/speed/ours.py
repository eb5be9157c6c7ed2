"""Our side of each race, through the interfaces that users call."""

import tempfile
import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import torch
import torchcodec  # noqa: F401 (or the first clip would pay for loading FFmpeg)
from datasets import Dataset
from torchvision.transforms.v2.functional import resize
from transformers import logging, pipeline

import video_llms
from video_llms.evaluation import PredictionsFile, predict_to_file
from video_llms.media import clear_cache

logging.set_verbosity_error()
logging.disable_progress_bar()
BLANK = torch.zeros(2, 3, 64, 64, dtype=torch.uint8)


def is_short(clip: str) -> bool:
    """Stock cannot search, so on a long video both sides look at a sample of it. `indexing.py` times the search."""
    return not Path(clip).stem.endswith("-minutes")


class Reader:
    def read(self, clip: str, count: int) -> None:
        clear_cache()  # or later rounds would reuse the first one's index
        video_llms.load_video(clip, count, transform=partial(resize, size=[224, 224]))


class Answerer:
    def __init__(self, model: str, dtype: str = "auto") -> None:
        self.qa = pipeline("video-question-answering", model=model, dtype=dtype)
        self.qa(BLANK, "Warm up.", max_new_tokens=2)

    def ask(self, clip: str, questions: Sequence[str], max_new_tokens: int = 64) -> None:
        clear_cache()
        self.qa.clear_cache()
        self.qa(clip, questions, max_new_tokens=max_new_tokens, search=is_short(clip))

    def follow_up(self, clip: str, questions: Sequence[str]) -> float:
        search = is_short(clip)
        self.qa(clip, "Warm up.", max_new_tokens=1, search=False)
        start = time.perf_counter()
        self.qa(clip, questions, max_new_tokens=64, search=search)
        return time.perf_counter() - start

    def generate(self, clip: str, questions: Sequence[str], max_new_tokens: int) -> None:
        for question in questions:
            inputs = self.qa.processor(videos=clip, text=question, return_tensors="pt").to(self.qa.device)
            self.qa.model.generate(**inputs, max_new_tokens=max_new_tokens)

    def predict(self, clips: Sequence[str], question: str, **options: Any) -> None:
        self.qa.clear_cache()
        table = Dataset.from_dict({"video": clips, "question": [question] * len(clips)})
        with tempfile.TemporaryDirectory() as folder:
            predict_to_file(
                lambda _: self.qa, "model", table, PredictionsFile(Path(folder, "answers.jsonl")), **options
            )

    def model_alone(self, clips: Sequence[str], question: str, **options: Any) -> float:
        """The pipeline's time for each clip in turn, less the time of reading its frames."""
        self.qa.clear_cache()
        seconds = 0.0
        for clip in clips:
            start = time.perf_counter()
            self.qa.processor.read_video(clip)
            clear_cache()
            read = time.perf_counter()
            self.qa(clip, question, **options)
            seconds += (time.perf_counter() - read) - (read - start)
        return seconds


class Tracker:
    def __init__(self, model: str) -> None:
        self.tracker = pipeline("grounded-video-question-answering", model=model)
        self.track(BLANK)

    def track(self, clip: Any) -> None:
        self.tracker(clip, "Track the person.", max_new_tokens=4)
