"""Time a trained model on new clips, through the pipeline, beside the default model in stock transformers in bf16.

python benchmarks/specialist.py MODEL CLIP... [--caption]
"""

import argparse
from functools import partial

import torch
from common import Stock, Stopwatch, one_frame_a_second
from transformers import pipeline

from video_llms.models.hub import HubPrompter


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("clips", nargs="+", help="the first only warms up")
    parser.add_argument("--caption", action="store_true")
    args = parser.parse_args()

    task, question = "video-question-answering", "what is the person doing?"
    prompt = f"{question} {HubPrompter.short_answer_prompt}"
    if args.caption:
        task, prompt = "video-captioning", HubPrompter.caption_prompt
    ours = partial(pipeline(task, model=args.model, device="cpu"), **{} if args.caption else {"question": question})
    stock, watch = Stock(dtype=torch.bfloat16), Stopwatch()
    ours(args.clips[0])
    stock.ask(args.clips[0], [0.0], [prompt])
    for clip in args.clips[1:]:
        watch.run("new clip, ours", partial(ours, clip))
        watch.run("new clip, stock bf16", partial(stock.ask, clip, one_frame_a_second(clip), [prompt]))
    watch.report()


if __name__ == "__main__":
    main()
