"""The processors, used as those of transformers' own video models are."""

import numpy as np
import pytest
import tiny_models
import torch
from helpers import AWKWARD, noise
from transformers import ASTFeatureExtractor, AutoProcessor

from video_llms import load_audio

CLIP = str(AWKWARD / "vfr.mp4")


def message(*content):
    return [{"role": "user", "content": list(content)}]


@pytest.mark.parametrize("make", [*tiny_models.OUR_MODELS, tiny_models.grounded_qa])
def test_a_chat_template_gives_the_inputs_of_generate(make, tmp_path):
    model, processor = make()
    processor = AutoProcessor.from_pretrained(tiny_models.save([processor], tmp_path))
    asked = message({"type": "video", "path": CLIP}, {"type": "text", "text": "Who is {{ there }}?"})
    options = {"add_generation_prompt": True, "tokenize": True, "return_dict": True, "return_tensors": "pt"}
    inputs = processor.apply_chat_template([asked, message({"type": "video", "video": noise()})], **options)
    expected = processor(videos=[CLIP, noise()], text=["Who is {{ there }}?", None])
    torch.testing.assert_close(dict(inputs), dict(expected))
    assert len(model.generate(**inputs, max_new_tokens=2)) == 2
    assert processor.apply_chat_template(asked) == "Who is {{ there }}?"

    with pytest.raises(Exception, match="no history"):
        processor.apply_chat_template([{"role": "system", "content": "Be brief."}, *asked], **options)
    with pytest.raises(ValueError, match="one video, got 0"):
        processor.apply_chat_template(message({"type": "text", "text": "Who?"}), **options)


@pytest.mark.parametrize("make", tiny_models.OUR_MODELS)
def test_return_tensors_is_honoured(make):
    _, processor = make()
    tensors, arrays, plain = (processor(videos=noise(), text="Who?", return_tensors=it) for it in ("pt", "np", None))
    for name, value in arrays.items():
        assert all(isinstance(part, np.ndarray) for part in (value if isinstance(value, list) else [value])), name
    assert arrays["input_ids"].tolist() == tensors["input_ids"].tolist() == plain["input_ids"]
    with pytest.raises(ValueError, match="return_tensors"):
        processor(videos=noise(), text="Who?", return_tensors="tf")


def test_valor_pads_a_short_sound_as_an_ast_was_trained():
    video_processor = tiny_models.valor()[1].video_processor
    clip = AWKWARD / "stereo_audio.mp4"
    extractor = ASTFeatureExtractor(num_mel_bins=32, max_length=208)
    expected = extractor(load_audio(clip, 16_000, 0, 1).numpy(), sampling_rate=16_000, return_tensors="pt")
    torch.testing.assert_close(video_processor.process(clip, end=1)["audio_values"], expected["input_values"])
