"""Draw docs/tracking.png from what the default models find in a rendered scene."""

import torch
from PIL import Image
from torchvision.transforms.v2.functional import to_pil_image
from transformers import pipeline

from video_llms import Clip
from video_llms.data.scenes.race import RaceScene, Runner
from video_llms.media.drawing import draw_box

SIDE, GAP, SHOWN = 288, 8, 3
RUNNERS = (
    Runner("circle", "red", y=0.5, start=0.18, finish=0.8),
    Runner("square", "blue", y=0.82, start=0.2, finish=0.7),
    Runner("triangle", "green", y=0.18, start=0.75, finish=0.75),
)

frames = RaceScene(RUNNERS).render(size=SIDE)
clip = Clip(frames, (torch.arange(len(frames)) / 5).tolist(), len(frames) / 5)
track = pipeline("grounded-video-question-answering")(clip, "Track the red circle.")[0]["tracks"][0]

picture = Image.new("RGB", (SHOWN * (SIDE + GAP) - GAP, SIDE), "white")
for column, frame_id in enumerate((0, len(frames) // 4, len(frames) - 1)):
    image = to_pil_image(frames[frame_id])
    draw_box(image, track["boxes"][track["frame_ids"].index(frame_id)], track["label"], "#ffb300")
    picture.paste(image, (column * (SIDE + GAP), 0))
picture.save("docs/tracking.png", optimize=True)
