import random

import torch
from helpers import read_jsonl
from hypothesis import given
from hypothesis import strategies as st
from torchvision.ops import masks_to_boxes

from video_llms.data.scenes import write_scenes
from video_llms.data.scenes.base import COLOURS, DIRECTIONS
from video_llms.data.scenes.race import RaceScene
from video_llms.data.scenes.shapes import COUNTS, ShapeScene
from video_llms.data.scenes.tiles import TileScene


@given(st.integers())
def test_the_answers_can_be_read_from_the_pixels(seed):
    scene = ShapeScene.random(random.Random(seed))
    frames, answers = scene.render(), {row["type"]: row["answer"] for row in scene.rows()}
    masks = {name: (frames == torch.tensor(rgb).view(3, 1, 1)).all(1) for name, rgb in COLOURS.items()}
    masks = {name: mask for name, mask in masks.items() if mask.any()}
    assert answers["count"] == COUNTS[len(masks)]
    assert answers["colour"] == max(masks, key=lambda name: masks[name].sum((1, 2)).max())
    assert [answers["order"]] == [name for name, mask in masks.items() if not mask[-1].any()]
    before, after = (masks[answers["order"]][frame].nonzero().float().mean(0) for frame in (0, 7))
    assert tuple(((after - before) / 15).round().flip(0).tolist()) == DIRECTIONS[answers["direction"]]


@given(st.integers())
def test_a_tile_shakes_only_at_the_full_frame_rate(seed):
    frames = TileScene.random(random.Random(seed)).render()
    assert (frames[::2] == frames[0]).all() and not torch.equal(frames[0], frames[1])


@given(st.integers())
def test_a_races_boxes_hold_the_shape_that_the_answer_names(seed):
    scene = RaceScene.random(random.Random(seed))
    frames = scene.render()
    for row in scene.rows():
        colour = torch.tensor(COLOURS[row["answer"].split()[0]]).view(3, 1, 1)
        boxes = masks_to_boxes((frames == colour).all(1))
        torch.testing.assert_close(boxes, torch.tensor(row["tracks"][0]["boxes"]), atol=1.5, rtol=0)


def test_a_seed_fixes_the_scenes(tmp_path):
    for name, seed in (("a", 1), ("b", 1), ("c", 2)):
        write_scenes(tmp_path / name, {"train": 4}, seed)
    a, b, c = (read_jsonl(tmp_path / name / "train.jsonl") for name in "abc")
    assert a == b != c
