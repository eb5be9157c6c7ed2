import random

import torch
from helpers import read_jsonl
from hypothesis import given
from hypothesis import strategies as st

from video_llms.data.scenes import COLOURS, COUNTS, DIRECTIONS, Scene, write_scenes


@given(st.integers())
def test_the_answers_can_be_read_from_the_pixels(seed):
    scene = Scene.random(random.Random(seed))
    frames, answers = scene.render(), {row["type"]: row["answer"] for row in scene.questions()}
    masks = {name: (frames == torch.tensor(rgb).view(3, 1, 1)).all(1) for name, rgb in COLOURS.items()}
    masks = {name: mask for name, mask in masks.items() if mask.any()}
    assert answers["count"] == COUNTS[len(masks)]
    assert answers["colour"] == max(masks, key=lambda name: masks[name].sum((1, 2)).max())
    assert [answers["order"]] == [name for name, mask in masks.items() if not mask[-1].any()]
    before, after = (masks[answers["order"]][frame].nonzero().float().mean(0) for frame in (0, 7))
    assert tuple(((after - before) / 15).round().flip(0).tolist()) == DIRECTIONS[answers["direction"]]


def test_a_seed_fixes_the_scenes(tmp_path):
    for name, seed in (("a", 1), ("b", 1), ("c", 2)):
        write_scenes(tmp_path / name, {"train": 4}, seed)
    a, b, c = (read_jsonl(tmp_path / name / "train.jsonl") for name in "abc")
    assert a == b != c
