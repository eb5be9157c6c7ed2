"""TubeDETR beside the authors' own code, on weights and pixels made by the recipe in the reference file."""

import json
import zlib
from argparse import Namespace

import numpy as np
import pytest
import torch
from helpers import REFERENCE
from torch.nn.utils.rnn import pad_sequence

from video_llms import TubeDETRForVideoGrounding, TubeDETRProcessor, TubeDETRVideoProcessor
from video_llms.models.processing import pad_tokens, stack_videos

EXPECTED = json.loads((REFERENCE / "tubedetr_expected.json").read_text())
SHAPES = json.loads((REFERENCE / "tubedetr_keys.json").read_text())
LOSSES = {"box": "loss_bbox", "giou": "loss_giou", "span": "loss_sted", "guided_attention": "loss_guided_attn"}
GAINS = {
    ("out_proj.weight", "output.dense.weight", "linear2.weight", "conv3.weight"): 0.4,
    ("in_proj_weight", "query.weight", "key.weight"): 1.5,
    ("query_embed.weight",): 8,
}


def noise(name, shape):
    return 2 * np.random.Generator(np.random.PCG64(zlib.crc32(name.encode()))).random(shape) - 1


def weight(key, shape):
    values = noise(EXPECTED["salt"] + key, shape)
    if key.endswith("running_var"):
        return 1 + 0.5 * values
    if len(shape) == 1:
        return 1 + 0.2 * values if key.endswith("weight") else 0.02 * values
    gain = next((gain for endings, gain in GAINS.items() if key.endswith(endings)), 1)
    return gain * values * np.sqrt(3 / np.prod(shape[1:]))


def pixels(name, T, H, W, **_):
    coarse = noise(name, (T, 3, -(-H // 16), -(-W // 16))).repeat(16, 2).repeat(16, 3)[..., :H, :W]
    return torch.tensor(2 * coarse + 0.5 * noise(f"{name}.fine", (T, 3, H, W)), dtype=torch.float32)


def labels(frames, span, target_boxes, **_):
    boxes = torch.zeros(frames, 4)
    boxes[span[0] : span[1] + 1] = torch.tensor(target_boxes)
    return boxes


def assert_matches(output, row, case):
    for ours, theirs in ((output.pred_boxes, case["pred_boxes"]), (output.span_logits, case["pred_sted"])):
        torch.testing.assert_close(ours[row, : len(theirs)], torch.tensor(theirs), atol=1e-4, rtol=0)


def assert_losses_match(output, values):
    expected = {
        ours: sum(it for name, it in values.items() if name.startswith(theirs)) for ours, theirs in LOSSES.items()
    }
    assert {name: it.item() for name, it in output.losses.items()} == pytest.approx(expected, abs=1e-4)
    assert output.loss.item() == pytest.approx(values["total"], abs=1e-4)


@pytest.fixture(scope="module")
def weights():
    return {key: torch.tensor(weight(key, shape), dtype=torch.float32) for key, shape in SHAPES.items()}


@pytest.fixture(scope="module")
def model(weights, tmp_path_factory):
    path = tmp_path_factory.mktemp("original") / "vidstg_k4.pth"
    ema = weights | {"transformer.text_encoder.embeddings.position_ids": torch.arange(514)[None]}
    stale = weights | {"query_embed.weight": torch.zeros(1, 256)}
    torch.save({"model": stale, "model_ema": ema, "epoch": 9, "args": Namespace(stride=4, resolution=352)}, path)
    yield TubeDETRForVideoGrounding.from_original(path).requires_grad_(False)
    path.unlink()


def test_boxes_spans_and_losses_equal_the_authors(model):
    video = pixels(**EXPECTED["video"])[None]
    output = model(
        pixel_values_videos=video,
        input_ids=torch.tensor([EXPECTED["input_ids"]]),
        labels=labels(11, **EXPECTED["loss"])[None],
    )
    assert_matches(output, 0, EXPECTED)
    assert output.spans.tolist() == [EXPECTED["span_start_and_exclusive_end"]]
    assert_losses_match(output, EXPECTED["loss"]["values"])


def test_two_sentences_share_one_video(model):
    cases, processor = [EXPECTED, EXPECTED["other_sentence_same_video"]], TubeDETRProcessor.for_original(model.config)
    text = processor.encode_sentences([case["sentence"] for case in cases])
    assert (text["input_ids"][1].tolist(), processor.video_processor.resolution) == (cases[1]["input_ids"], 352)
    output = model(pixel_values_videos=pixels(**EXPECTED["video"])[None], **text, video_index=torch.tensor([0, 0]))
    for row, case in enumerate(cases):
        assert_matches(output, row, case)


def test_a_padded_batch_equals_the_authors(model):
    cases = EXPECTED["padded_batch"]["videos"]
    videos = [
        {"pixel_values_videos": pixels(**it), "video_shapes": torch.tensor([it["T"], it["H"], it["W"]])} for it in cases
    ]
    output = model(
        **stack_videos(videos),
        **pad_tokens([case["input_ids"] for case in cases], 1),
        labels=pad_sequence([labels(case["T"], **case) for case in cases], batch_first=True),
    )
    for row, case in enumerate(cases):
        assert_matches(output, row, case)
    assert_losses_match(output, EXPECTED["padded_batch"]["loss_values"])


def test_a_pretrained_backbones_batch_norm_and_first_stage_never_train(model):
    model.set_trainable()
    trains = {name for name, it in model.train().backbone.named_parameters() if it.requires_grad}
    norms = [it.training for it in model.modules() if isinstance(it, torch.nn.BatchNorm2d)]
    model.eval().requires_grad_(False)
    assert {name.split(".")[2] for name in trains} == {"1", "2", "3"}
    assert not any("normalization" in name for name in trains) and not any(norms)


def test_mdetr_is_a_start_for_training(weights, tmp_path):
    shared = {key: it for key, it in weights.items() if not any(part in key for part in ("fast_", "sted_", "time_emb"))}
    queries = torch.rand(100, 256)
    extra = {"query_embed.weight": queries, "class_embed.weight": queries, "contrastive_align.weight": queries}
    torch.save({"model": shared | extra, "model_ema": None, "args": Namespace()}, tmp_path / "mdetr.pth")
    model = TubeDETRForVideoGrounding.from_original(tmp_path / "mdetr.pth")
    (tmp_path / "mdetr.pth").unlink()
    assert torch.equal(model.query, queries[:1]) and not model.fast_residual.weight.any()
    assert torch.equal(model.box_head[0].weight, weights["bbox_embed.layers.0.weight"])


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ({"model": {}, "args": range(3)}, "could run code"),
        ({"weight": torch.zeros(1)}, "under `model`"),
        ({"model": {"a": torch.zeros(1)}}, "no stride"),
        ({"model": {"a": torch.zeros(1)}, "args": Namespace(stride=2, resolution=224)}, "tensors are missing"),
        (b"", "not a PyTorch checkpoint"),
    ],
)
def test_other_files_are_refused(content, cause, tmp_path):
    path = tmp_path / "other.pth"
    path.write_bytes(content) if isinstance(content, bytes) else torch.save(content, path)
    with pytest.raises(ValueError, match=f"other.pth.*{cause}"):
        TubeDETRForVideoGrounding.from_original(path)


@pytest.mark.parametrize(("resolution", "size"), [(224, (210, 373)), (352, (330, 586))])
def test_frames_are_sized_as_the_authors_sized_them(resolution, size):
    frame = torch.zeros(3, 1080, 1920, dtype=torch.uint8)
    assert TubeDETRVideoProcessor(resolution=resolution).fit(frame).shape[1:] == size
