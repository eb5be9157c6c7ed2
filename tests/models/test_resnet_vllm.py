import pytest
import tiny_models
import torch
import transformers as hf
from helpers import TASK, noise

from video_llms import ResNetVLLMVideoProcessor, assemble_resnet_vllm, build_resnet_vllm
from video_llms.models.card import TrainingRecord
from video_llms.models.resnet_vllm.assembly import PRESETS
from video_llms.training.collators import VideoCollator

SMALL_LM = "distilbert/distilgpt2"
VIT = hf.ViTConfig(hidden_size=32, num_hidden_layers=1, num_attention_heads=2, intermediate_size=32, image_size=32)


def assert_equal_weights(module, expected):
    torch.testing.assert_close(module.state_dict(), expected.state_dict(), atol=0, rtol=0)


def test_small_starts_from_its_pretrained_parts():
    model, _ = build_resnet_vllm("small")
    assert_equal_weights(
        model.vision_tower, hf.AutoModel.from_pretrained("google/siglip2-base-patch16-224").vision_model
    )
    assert TrainingRecord.of(model).base_models == [SMALL_LM, "google/siglip2-base-patch16-224"]
    original = hf.AutoModelForCausalLM.from_pretrained(SMALL_LM, dtype=torch.float32)
    ids = torch.tensor([[1, 504, 2644, 314]])
    torch.testing.assert_close(
        model(ids).logits[..., : original.config.vocab_size], original(ids).logits, atol=1e-4, rtol=0
    )


@pytest.mark.parametrize(
    "overrides",
    [
        {"vision_model": "timm/resnet18.a1_in1k"},
        {"vision_model": "timm/resnet18.a1_in1k", "pretrained_vision": False},
        {"vision_model": VIT},
        {"language_model": hf.GPT2Config(vocab_size=256, n_embd=32, n_layer=1, n_head=2)},
        {"language_model": hf.BloomConfig(vocab_size=256, hidden_size=32, n_layer=1, n_head=2)},
        {"language_model": hf.MistralConfig(**tiny_models.TEXT_SIZES, vocab_size=320, sliding_window=8)},
    ],
    ids=["timm", "random timm", "vit", "gpt2", "alibi", "sliding window"],
)
def test_other_parts_train_reload_and_answer(overrides, tmp_path):
    model, processor = tiny_models.resnet_vllm(**overrides)
    item = {"video": processor.video_processor.process(noise()), "examples": [("Who?", "red"), ("What is it?", "blue")]}
    batch = VideoCollator(processor)([item])
    model(**batch).loss.backward()
    assert next(model.vision_tower.parameters()).grad.abs().sum() > 0

    hf.pipeline(TASK, model=model, processor=processor, device="cpu").save_pretrained(tmp_path)
    qa = hf.pipeline(TASK, model=tmp_path, dtype="float32", device="cpu")
    assert_equal_weights(qa.model, model)
    inputs = processor(videos=noise(), text="Who?")
    expected = processor.decode_answer(model.generate(**inputs, max_new_tokens=5)[0, inputs["input_ids"].shape[1] :])
    assert qa(noise(), ["Who?", "Why?"], max_new_tokens=5)[0][0]["answer"] == expected


def test_the_language_model_can_come_from_a_llava_checkpoint(tmp_path):
    llava, llava_processor = tiny_models.llava_onevision()
    llava.save_pretrained(tmp_path / "llava")
    llava_processor.save_pretrained(tmp_path / "llava")
    model, _ = assemble_resnet_vllm(PRESETS["tiny"]["vision_model"], str(tmp_path / "llava"))
    model.save_pretrained(tmp_path / "ours")
    ids = torch.tensor([[5, 60, 70]])
    torch.testing.assert_close(hf.AutoModel.from_pretrained(tmp_path / "ours")(ids).logits, llava(ids).logits)


def numbered_frames(count):
    """Red and green spell each frame's number, and blue rises from left to right."""
    frames = torch.zeros(count, 3, 8, 16, dtype=torch.uint8)
    frames[:, 0], frames[:, 1] = (
        part.view(-1, 1, 1) for part in (torch.arange(count) // 256, torch.arange(count) % 256)
    )
    frames[:, 2] = torch.arange(16) * 16
    return frames


def paper_sampling(frames, **options):
    processor = ResNetVLLMVideoProcessor(**PRESETS["paper"]["video_settings"], image_mean=[0] * 3, image_std=[1] * 3)
    inputs = processor.process(numbered_frames(frames), **options)
    assert inputs["pixel_values_videos"].shape[1:] == (3, 224, 224)
    red, green, blue = (inputs["pixel_values_videos"][:, :, 0, 0] * 255).round().long().T
    return red * 256 + green, blue, inputs.get("clip_frames")


def test_paper_trains_on_100_frames_6_apart_from_a_random_start_and_crop():
    torch.manual_seed(0)
    draws = [paper_sampling(700, train=True) for _ in range(3)]
    for numbers, left_edge, _ in draws:
        assert numbers.diff().tolist() == [6] * 99
        assert len(left_edge.unique()) == 1
    assert len({int(numbers[0]) for numbers, _, _ in draws}) == len({int(edge[0]) for _, edge, _ in draws}) == 3


def test_paper_tests_on_25_clips_and_reads_each_frame_once():
    numbers, _, clip_frames = paper_sampling(700)
    assert clip_frames.shape == (25, 100)
    assert (numbers[clip_frames].diff() == 6).all()
    assert len(numbers.unique()) == len(numbers) < 700
    numbers, _, clip_frames = paper_sampling(20)
    assert numbers[clip_frames][0, :6].tolist() == [0, 6, 12, 18, 19, 19]


def test_a_videos_tokens_are_the_mean_over_its_clips():
    model, processor = tiny_models.resnet_vllm(
        video_settings={"size": {"height": 32, "width": 32}, "frame_stride": 2, "num_clips": 3}
    )
    inputs = processor(videos=[noise(30), noise(5)], text="Who?")
    features = model.encode_frames(inputs["pixel_values_videos"])
    each = model.embed_video(features[0][inputs["clip_frames"][0]])
    torch.testing.assert_close(model.embed_video(features, inputs["clip_frames"])[0], each.mean(0))
    assert model.generate(**inputs, max_new_tokens=2, num_beams=2).shape[0] == 2
