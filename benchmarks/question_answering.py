"""Time the pipeline beside stock transformers, on the same model and the same frames, taking turns.

python benchmarks/question_answering.py CLIP...

Every contender decodes its frames inside the timing, and writes up to 64 tokens. Loading the model is not timed.
"""

import argparse
from collections.abc import Callable
from functools import partial

import torch
from common import Stock, Stopwatch, one_frame_a_second
from transformers import pipeline

SUBJECTS = ("the main subject", "the background", "the first scene", "the last scene", "the lighting")
FORMS = ("What is {}?", "What colour is {}?", "Is {} outdoors?", "Does {} change?", "What stands out about {}?")
QUESTIONS = [form.format(subject) for subject in SUBJECTS for form in FORMS]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clips", nargs="+")
    parser.add_argument("--many", type=int, default=1, help="on how many of the clips to time 25 questions")
    args = parser.parse_args()

    loaded = pipeline("video-question-answering", device="cpu")
    default, bf16 = Stock(), Stock(dtype=torch.bfloat16)
    watch = Stopwatch()

    def fresh() -> Callable:
        """A pipeline that has seen no video."""
        return pipeline("video-question-answering", model=loaded.model, processor=loaded.processor, device="cpu")

    loaded(args.clips[0], "Warm up.", num_frames=1, max_new_tokens=2)
    for stock in (default, bf16):
        stock.ask(args.clips[0], [0.0], QUESTIONS[:1])
    for index, clip in enumerate(args.clips):
        times = one_frame_a_second(clip)
        print(f"{clip}: {len(times)} frames")
        qa = fresh()
        watch.run("one question, ours", partial(qa, clip, QUESTIONS[0]))
        watch.run("one question, stock", partial(default.ask, clip, times, QUESTIONS[:1]))
        watch.run("one question, stock bf16", partial(bf16.ask, clip, times, QUESTIONS[:1]))
        watch.run("follow-up, ours", partial(qa, clip, QUESTIONS[1]))
        if index < args.many:
            watch.run("25 questions, ours", partial(fresh(), clip, QUESTIONS))
            watch.run("25 questions, stock bf16", partial(bf16.ask, clip, times, QUESTIONS))

    watch.report()


if __name__ == "__main__":
    main()
