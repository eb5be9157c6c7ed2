import pytest
import tiny_models
import torch
from helpers import AWKWARD, TASK, noise
from PIL import Image
from torch.utils.flop_counter import FlopCounterMode
from transformers import T5Config, pipeline

from video_llms import IterCoTokVideoProcessor, build_itercotok, load_video
from video_llms.data import Example

QUESTIONS = ["Who is there?", "What colour is the ball, and who holds it?"]
CLIP = AWKWARD / "plain_no_audio.mp4"


def maps_of(parts, text=QUESTIONS):
    model, processor = parts
    return model(**processor(videos=noise(16), text=text)).encoder_outputs.selection_maps


def test_the_papers_streams_come_from_one_decode(monkeypatch):
    reads = []
    monkeypatch.setattr(
        "video_llms.models.processing.load_video", lambda *a, **k: reads.append(1) or load_video(*a, **k)
    )
    processor = IterCoTokVideoProcessor()
    streams = processor(CLIP)["pixel_values_videos"]
    assert [it.shape[1:] for it in streams] == [(32, 3, 64, 64), (16, 3, 112, 112), (8, 3, 224, 224)]
    assert len(reads) == 1
    assert [len(it.frames) for it in processor.read_streams(CLIP, num_frames=8)] == [8, 4, 2]


def test_each_round_and_stream_has_maps_that_follow_the_question():
    maps = maps_of(tiny_models.itercotok())
    assert [[it.shape[:3] for it in streams] for streams in maps] == [[(2, 4, 16), (2, 4, 8), (2, 4, 4)]] * 2
    for weights in (weights for streams in maps for weights in streams):
        torch.testing.assert_close(weights.sum((2, 3, 4)), torch.ones(2, 4))
        assert not torch.allclose(*weights)
    assert all(torch.equal(*weights) for weights in maps_of(tiny_models.itercotok(select_with_text=False))[1])


def test_a_rounds_output_steers_the_next_rounds_choice():
    parts = tiny_models.itercotok()
    before = maps_of(parts)
    parts[0].rounds[0].fusion.linear2.weight.data.normal_()
    after = maps_of(parts)
    assert torch.equal(before[0][0], after[0][0]) and not torch.allclose(before[1][0], after[1][0])


def test_padding_changes_no_map():
    parts = tiny_models.itercotok()
    torch.testing.assert_close(maps_of(parts)[1][2][:1], maps_of(parts, QUESTIONS[0])[1][2])


def test_the_backbones_run_once_for_all_questions():
    (model, processor), frames = tiny_models.itercotok(), []
    for backbone in model.backbones:
        backbone.register_forward_hook(lambda _, inputs, __: frames.append(len(inputs[0])))
    qa = pipeline(TASK, model=model, processor=processor, max_new_tokens=2)
    qa(CLIP, QUESTIONS * 20)
    qa(CLIP, "Why?", choices=["red", "blue"])
    model.generate(**processor(videos=CLIP, text=QUESTIONS), num_beams=2, max_new_tokens=2)
    assert frames == [16, 8, 4] * 2


def test_the_paper_preset_answers_within_67_gflops():
    t5_base = T5Config(d_model=768, d_ff=3072, num_layers=12, num_heads=12)  # its shape, without its download
    model, processor = build_itercotok("paper", language_model=t5_base)
    model.language_model.resize_token_embeddings(32128, mean_resizing=False)
    inputs = processor(videos=CLIP, text="a" * 19)  # a token for each letter
    # Outside evaluation mode, torch's layers take their plain route, which the counter can see into.
    model.rounds.train()
    with FlopCounterMode(display=False) as counter:
        model.generate(**inputs, min_new_tokens=5, max_new_tokens=5)
    print(counter.get_total_flops() / 1e9)
    assert 10e9 < counter.get_total_flops() <= 67e9


def test_a_stream_that_the_answer_ignores_has_no_share():
    model, processor = tiny_models.itercotok()
    model.projectors[1].weight.data.zero_()
    examples = processor.encode_examples([Example(question, "red") for question in QUESTIONS])
    _, shares = model.explain(**examples, **processor.video_processor(CLIP))
    torch.testing.assert_close(shares.sum(1), torch.ones(2))
    assert (shares > 0).tolist() == [[True, False, True]] * 2


def test_ask_draws_where_the_model_looked(cli, tiny_model, tmp_path):
    folder, picture = tiny_models.save(tiny_models.itercotok(), tmp_path / "model"), tmp_path / "out.png"
    ask = ["ask", CLIP, *QUESTIONS, "--max-new-tokens", 2, "--explain", picture, "--model"]
    assert "no selection maps" in cli(*ask, tiny_model, fails=True)
    cli(*ask, folder)
    assert Image.open(picture).height > 2 * 3 * 2 * 112  # questions, streams and rounds
    assert "already exists" in cli(*ask, folder, fails=True)


def test_pretrained_parts_keep_their_weights_and_refuse_what_they_cannot_spell(tmp_path):
    model, processor = build_itercotok(
        "tiny", vision_model="microsoft/resnet-18", language_model="google/flan-t5-small"
    )
    model = type(model).from_pretrained(tiny_models.save([model], tmp_path))
    output = model.language_model.generate(**processor.tokenizer("Translate to German: house", return_tensors="pt"))
    assert "haus" in processor.decode_answer(output[0]).lower()
    with pytest.raises(ValueError, match="cannot spell"):
        processor.encode_examples([Example("Who?", "猫")])
