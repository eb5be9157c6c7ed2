"""What must hold for every architecture."""

import pytest
import tiny_models
import torch
from helpers import AWKWARD, noise
from transformers import AutoModel, AutoProcessor

from video_llms.data import Example
from video_llms.training.collators import VideoCollator

QUESTIONS = ["Who is there?", "What colour is the ball, and who holds it?"]


def no_speech(model):
    return {"transcript": ""} if model.config.is_encoder_decoder else {}


@pytest.fixture(params=tiny_models.OUR_MODELS)
def parts(request):
    return request.param()


@pytest.mark.parametrize("make", tiny_models.ALL_OUR_MODELS)
def test_reloading_gives_equal_logits_twice_over(make, tmp_path):
    model, processor = parts = make()
    inputs = {"videos": AWKWARD / "vfr.mp4", "text": QUESTIONS, "return_tensors": "pt"}
    expected = model(**processor(**inputs))[0]
    for folder in (tmp_path / "first", tmp_path / "second"):
        model.save_pretrained(folder)
        processor.save_pretrained(folder)
        model, processor = AutoModel.from_pretrained(folder), AutoProcessor.from_pretrained(folder)
        assert (type(model), type(processor)) == tuple(map(type, parts))
        assert (folder / "model.safetensors").exists()
        assert torch.equal(model(**processor(**inputs))[0], expected)


@pytest.mark.parametrize("make", tiny_models.ALL_OUR_MODELS)
def test_a_checkpoint_from_a_later_format_is_refused(make, tmp_path):
    parts = make()
    parts[0].config.format_version += 1
    parts[0].save_pretrained(tmp_path)
    with pytest.raises(ValueError, match="upgrade"):
        AutoModel.from_pretrained(tmp_path)


@pytest.mark.parametrize("num_beams", [1, 3])
def test_cached_generation_equals_uncached(parts, num_beams):
    model, processor = parts
    inputs = processor(videos=[noise(), noise(seed=1)], text=QUESTIONS)
    outputs = [model.generate(**inputs, max_new_tokens=6, num_beams=num_beams, use_cache=it) for it in (True, False)]
    assert torch.equal(*outputs)


def test_a_batch_of_unlike_clips_equals_each_alone(parts):
    model, processor = parts
    videos = [AWKWARD / "single_frame.mp4", AWKWARD / "stereo_audio.mp4", noise(20, 64, 40)]
    questions = [*QUESTIONS, "Why?"]
    options = {"max_new_tokens": 4, "min_new_tokens": 4, "output_logits": True, "return_dict_in_generate": True}
    batch = torch.stack(
        model.generate(**processor(videos=videos, text=questions, **no_speech(model)), **options).logits, 1
    )
    for logits, video, question in zip(batch, videos, questions, strict=True):
        alone = torch.cat(
            model.generate(**processor(videos=video, text=question, **no_speech(model)), **options).logits
        )
        torch.testing.assert_close(logits, alone, atol=1e-4, rtol=0)


def test_questions_that_share_a_video_have_the_loss_of_separate_rows(parts):
    model, processor = parts
    pairs = [Example(QUESTIONS[0], "red"), Example(QUESTIONS[1], "a green ball"), Example(None, "blue things move")]
    pairs.append(Example(None, "red"))
    items = [{"video": processor.video_processor.process(noise(seed=n)), "examples": pairs[n:]} for n in (0, 2)]
    shared = VideoCollator(processor)(items)
    separate = VideoCollator(processor)([item | {"examples": [it]} for item in items for it in item["examples"]])
    del separate["video_index"]
    losses = [model(**batch).loss for batch in (shared, separate)]
    torch.testing.assert_close(*losses)
    gradients = [torch.autograd.grad(loss, list(model.parameters()), materialize_grads=True) for loss in losses]
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-3)


def test_only_answers_are_labelled_and_nothing_is_cut(parts):
    processor = parts[1]
    labels = processor.encode_examples([Example("Who is <video>?", "red <eos> green")])["labels"][0]
    assert processor.tokenizer.decode(labels[labels >= 0]).strip() == "red <eos> green" + processor.tokenizer.eos_token
    assert (labels == processor.tokenizer.eos_token_id).sum() == 1
    with pytest.raises(ValueError, match="Shorten the text"):
        processor.encode_examples([Example("Who is there?", "red " * 5000)])
