"""Models that start from SigLIP, whose training answers become concepts."""

import pytest
import tiny_models
import torch
import transformers as hf
from helpers import TASK, assert_same_answers, make_trainer, noise

from video_llms import Stage, add_lora
from video_llms.models.itercotok.assembly import PRESETS as ITERCOTOK_PRESETS
from video_llms.models.parts import SIGLIP_2
from video_llms.text import train_tokenizer

COLOURS = {"red": (220, 20, 20), "green": (20, 180, 20), "blue": (20, 20, 220)}
ROWS = [{"video": noise(seed=seed), "label": label} for seed, label in enumerate([*COLOURS] * 4)]


@pytest.fixture(scope="module")
def tiny_siglip(tmp_path_factory):
    folder = tmp_path_factory.mktemp("siglip")
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    tokenizer = train_tokenizer([f"a photo of {name}." for name in COLOURS])
    text = sizes | {"vocab_size": len(tokenizer), "bos_token_id": None, "eos_token_id": None}
    torch.manual_seed(0)
    model = hf.SiglipModel(
        hf.SiglipConfig(text_config=text, vision_config=sizes | {"image_size": 64, "patch_size": 16})
    )
    processor = hf.SiglipProcessor(hf.SiglipImageProcessor(size={"height": 64, "width": 64}), tokenizer)
    return str(tiny_models.save([model, processor], folder))


def with_siglip(architecture, siglip):
    if architecture == "itercotok":
        siglip = [*ITERCOTOK_PRESETS["tiny"]["vision_model"][:2], siglip]
    own_size = {"video_settings": {}} if architecture == "resnet-vllm" else {}
    return lambda: tiny_models.our_model(architecture, vision_model=siglip, **own_size)


def answers(**model):
    qa = hf.pipeline(TASK, **model, device="cpu", dtype="float32")
    return qa([row["video"] for row in ROWS[:3]], "What is happening?", choices=[*COLOURS], transcript=False)


@pytest.mark.parametrize("architecture", ["resnet-vllm", "itercotok", "mvgpt", "valor"])
def test_concepts_reach_the_answer_and_are_saved(architecture, tiny_siglip, tmp_path):
    trainer = make_trainer(tmp_path, ROWS, "small", make=with_siglip(architecture, tiny_siglip))
    trainer.train()
    trainer.save_model(tmp_path / "model")
    model, processor = trainer.model, trainer.processing_class
    assert model.concepts.prior[:4].tolist() == pytest.approx([1 / 3, 1 / 3, 1 / 3, 0])
    assert_same_answers(answers(model=tmp_path / "model"), answers(model=model, processor=processor))

    inputs = processor(videos=noise(), text="What is happening?")
    logits = model(**inputs).logits
    model.concepts.token_weights.zero_()
    assert not torch.equal(model(**inputs).logits, logits)


def test_an_adapter_keeps_its_own_concepts_and_calibration(tiny_siglip, tmp_path):
    base = tiny_models.save(with_siglip("resnet-vllm", tiny_siglip)(), tmp_path / "base")

    def make():
        return add_lora(hf.AutoModel.from_pretrained(base)), hf.AutoProcessor.from_pretrained(base)

    trainer = make_trainer(tmp_path, ROWS, "small", make=make)
    trainer.train()
    trainer.save_model(tmp_path / "adapter")
    loaded = hf.pipeline(TASK, model=tmp_path / "adapter").model
    assert loaded.concepts.prior.sum() == pytest.approx(1) and loaded.calibration is not None
    expected = answers(model=trainer.model, processor=trainer.processing_class)
    assert_same_answers(answers(model=tmp_path / "adapter"), expected)


def test_siglips_names_label_a_clip_that_training_had_wrong(tmp_path):
    """Every training clip has another colour's label, and there are too few of them to outweigh the names."""
    clips = [
        torch.tensor(colour, dtype=torch.uint8).view(1, 3, 1, 1).expand(1, 3, 32, 32) for colour in COLOURS.values()
    ]
    rows = [{"video": clip, "label": label} for clip, label in zip(clips, ["green", "blue", "red"], strict=True)]

    def make():
        return tiny_models.resnet_vllm(vision_model=SIGLIP_2, video_settings={"num_frames": 1})

    trainer = make_trainer(tmp_path, rows, [Stage("one", ("projector",))], make=make, max_steps=1)
    trainer.train()
    model, processor = trainer.model, trainer.processing_class
    words = model.word_embeddings(torch.tensor([processor.encode_choice(name)[0][0] for name in COLOURS]))
    features = model.encode_frames(processor(videos=clips)["pixel_values_videos"])
    assert (model.concepts(features, model.word_embeddings)[:, 0] @ words.T).argmax(1).tolist() == [0, 1, 2]
