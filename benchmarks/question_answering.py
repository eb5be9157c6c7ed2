"""Time the pipeline beside stock transformers, on the same model and the same frames, taking turns.

python benchmarks/question_answering.py CLIP...

Every contender decodes its frames inside the timing, and writes up to 64 tokens. Loading the model is not timed.
"""

import argparse
import time
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from statistics import median

import torch
from transformers import AutoModelForImageTextToText, AutoProcessor, pipeline
from transformers.video_utils import load_video as stock_load_video

import video_llms
from video_llms.pipelines import DEFAULT_MODEL

SUBJECTS = ("the main subject", "the background", "the first scene", "the last scene", "the lighting")
FORMS = ("What is {}?", "What colour is {}?", "Is {} outdoors?", "Does {} change?", "What stands out about {}?")
QUESTIONS = [form.format(subject) for subject in SUBJECTS for form in FORMS]


class Stock:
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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clips", nargs="+")
    parser.add_argument("--many", type=int, default=1, help="on how many of the clips to time 25 questions")
    args = parser.parse_args()

    loaded = pipeline("video-question-answering", device="cpu")
    default, bf16 = Stock(), Stock(dtype=torch.bfloat16)
    seconds = defaultdict(list)

    def run(name: str, work: Callable[[], object]) -> None:
        start = time.perf_counter()
        result = work()
        seconds[name].append(time.perf_counter() - start)
        print(f"{name:28} {seconds[name][-1]:7.2f} s  {result!r:.90}", flush=True)

    def fresh() -> Callable:
        """A pipeline that has seen no video."""
        return pipeline("video-question-answering", model=loaded.model, processor=loaded.processor, device="cpu")

    loaded(args.clips[0], "Warm up.", num_frames=1, max_new_tokens=2)
    for stock in (default, bf16):
        stock.ask(args.clips[0], [0.0], QUESTIONS[:1])
    for index, clip in enumerate(args.clips):
        times = video_llms.load_video(clip, round(video_llms.load_video(clip, 1).duration)).timestamps
        print(f"{clip}: {len(times)} frames")
        qa = fresh()
        run("one question, ours", partial(qa, clip, QUESTIONS[0]))
        run("one question, stock", partial(default.ask, clip, times, QUESTIONS[:1]))
        run("one question, stock bf16", partial(bf16.ask, clip, times, QUESTIONS[:1]))
        run("follow-up, ours", partial(qa, clip, QUESTIONS[1]))
        if index < args.many:
            run("25 questions, ours", partial(fresh(), clip, QUESTIONS))
            run("25 questions, stock bf16", partial(bf16.ask, clip, times, QUESTIONS))

    for name, values in seconds.items():
        ours = seconds[name.partition(",")[0] + ", ours"]
        print(f"{name:28} median {median(values):7.2f} s, {median(values) / median(ours):5.1f}x ours")


if __name__ == "__main__":
    main()
