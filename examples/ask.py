"""Ask the default model about a video. With no video, it renders a clip of a red ball to ask about."""

import argparse
import tempfile
from pathlib import Path

from transformers import logging, pipeline

import video_llms
from video_llms.data.scenes.shapes import Shape, ShapeScene
from video_llms.media import write_video

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--video")
parser.add_argument("--question")
args = parser.parse_args()
logging.set_verbosity_error()

with tempfile.TemporaryDirectory() as folder:
    video = args.video or Path(folder, "ball.mp4")
    if not args.video:
        ball = Shape("circle", "red", radius=0.2, x=0.5, y=0.5, shown=(0, 1))
        scene = ShapeScene((ball,), "right")
        write_video(video, scene.render(size=256), scene.frame_rate)
        print("Rendered a clip of a red circle that moves to the right.")
    question = args.question or ("What is happening?" if args.video else "What colour is the moving shape?")

    qa = pipeline("video-question-answering")
    try:
        print(question, qa(video, question)[0]["answer"], sep="\n")
    except video_llms.VideoError as error:
        raise SystemExit(error) from None
