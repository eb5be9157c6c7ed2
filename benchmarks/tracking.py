"""Time tracking with no training beside transformers' detection pipeline, on the same frames, taking turns.

python benchmarks/tracking.py TARGET CLIP...

Ours also decodes the video and links the boxes inside the timing. The stock pipeline is handed decoded frames.
"""

import argparse
from functools import partial

import torch
from common import Stopwatch
from torchvision.transforms.v2.functional import to_pil_image
from transformers import pipeline

import video_llms  # noqa: F401
from video_llms.media import open_video, sample_frames
from video_llms.pipelines.tracking import DEFAULT_DETECTOR


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("target")
    parser.add_argument("clips", nargs="+")
    args = parser.parse_args()

    ours = partial(pipeline("grounded-video-question-answering", device="cpu"), question=f"Track the {args.target}.")
    detect = partial(pipeline, "zero-shot-object-detection", DEFAULT_DETECTOR, device="cpu")
    stock, watch = {"stock": detect(), "stock bf16": detect(dtype=torch.bfloat16)}, Stopwatch()
    for index, clip in enumerate(args.clips):
        with open_video(clip) as video:
            frames = video.frames_at(video.timeline.frame_times[sample_frames(video, 5)])
            inputs = [{"image": to_pil_image(it), "candidate_labels": [f"the {args.target}"]} for it, _ in frames]
        if not index:
            ours(clip, end=0.1)
            for detector in stock.values():
                detector(inputs[:1])
        print(f"{clip}: {len(inputs)} frames")
        watch.run("tracking, ours", partial(ours, clip))
        for name, detector in stock.items():
            watch.run(f"tracking, {name}", partial(detector, inputs))
    watch.report()


if __name__ == "__main__":
    main()
