import pytest
import tiny_models
import torch
from helpers import noise
from transformers import AutoModel, TrainingArguments

import video_llms
from video_llms.data.examples import bidirectional_generation
from video_llms.training.collators import VideoCollator

ROW = {"transcript": "Who is there? red green blue", "next_transcript": "What colour is the ball?"}


def pretraining_batch(processor, **changes):
    item = {"video": processor.video_processor.process(noise()), "examples": bidirectional_generation(ROW | changes)}
    return VideoCollator(processor)([item]) | {"objective": "pretraining"}


def run(model, batch):
    torch.manual_seed(0)
    return model(**batch)


def test_each_direction_has_its_own_tokens_and_reads_only_the_other_utterance():
    model, processor = tiny_models.mvgpt()
    batch, starts, frames = pretraining_batch(processor), [], []
    model.get_input_embeddings().register_forward_hook(lambda _, inputs, __: starts.extend(inputs[0][:, 0].tolist()))
    model.frame_encoder.register_forward_hook(lambda _, inputs, __: frames.append(len(inputs[0])))
    run(model, batch)
    read = [processor.encoder_tokenizer.decode(row).replace("<pad>", "") for row in batch["input_ids"]]
    written = [processor.decode_answer(row[row >= 0]) for row in batch["labels"]]
    assert read == [f"[CLS1]{ROW['transcript']}[SEP]", f"[CLS2]{ROW['next_transcript']}[SEP]"]
    assert written == [ROW["next_transcript"], ROW["transcript"]]
    assert processor.tokenizer.convert_ids_to_tokens(starts) == ["<|BOS1|>", "<|BOS2|>"]
    assert frames == [2]  # two tubelets, once for both directions


@pytest.mark.parametrize(("row", "target"), [(0, "next_transcript"), (1, "transcript")])
def test_no_generated_token_leaks_into_its_prediction(row, target):
    model, processor = tiny_models.mvgpt(mask_probability=0.0)
    one, other = (run(model, pretraining_batch(processor, **{target: it})).logits[row] for it in ("a b c", "a b d"))
    # The utterances part at their fifth token, which the fifth position predicts and only the sixth reads.
    torch.testing.assert_close(one[:5], other[:5], atol=1e-5, rtol=0)
    assert not torch.allclose(one[5], other[5], atol=1e-3)


def test_no_hidden_word_leaks_into_its_prediction():
    (model, processor), guesses = tiny_models.mvgpt(mask_probability=1.0), []
    model.masked_words_head.register_forward_hook(lambda _, __, output: guesses.append(output))
    # A hidden word is also the other direction's target, so this covers that way in too.
    for present, future in (("abc", "de"), ("xyz", "uv")):
        run(model, pretraining_batch(processor, transcript=present, next_transcript=future))
    assert len(guesses[0]) == 5
    torch.testing.assert_close(*guesses)


def test_the_loss_weighs_its_named_parts_and_the_hidden_words_train_the_decoder():
    model, processor = tiny_models.mvgpt(mask_probability=0.5, backward_weight=2.0, masked_words_weight=0.25)
    output = run(model, pretraining_batch(processor))
    parts = output.losses
    torch.testing.assert_close(output.loss, parts["forward"] + 2 * parts["backward"] + 0.25 * parts["masked_words"])
    parts["masked_words"].backward()
    assert model.language_model.transformer.h[-1].mlp.c_fc.weight.grad.any()


def test_the_transcript_matters_unless_speech_is_off():
    for use_speech in (True, False):
        model, processor = tiny_models.mvgpt(use_speech=use_speech)
        logits = [model(**processor(videos=noise(), transcript=it)).logits for it in (None, "", "red ball")]
        assert torch.equal(*logits[:2]) and torch.equal(*logits[1:]) != use_speech


def test_a_long_transcript_is_sampled_from_start_to_end():
    processor = tiny_models.mvgpt()[1]
    token_ids = processor.encode_question("Who?", "first " + "word " * 5000 + "last")
    text = processor.encoder_tokenizer.decode(token_ids)
    assert len(token_ids) <= processor.max_length
    assert text.startswith("[CLS1]first") and text.endswith("last[SEP]Who?[SEP]")


def test_a_pretrained_vit_starts_by_reading_each_tubelets_central_frame(tmp_path):
    name = "facebook/dinov2-small"
    model, processor = video_llms.build_mvgpt("tiny", vision_model=name)
    model = AutoModel.from_pretrained(tiny_models.save([model], tmp_path))
    pixels = processor.video_processor(noise(5), num_frames=3)["pixel_values_videos"]
    with torch.no_grad():
        expected = AutoModel.from_pretrained(name)(pixels[:, 2]).last_hidden_state[:, :1]
        torch.testing.assert_close(model.encode_frames(pixels), expected, atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("head", ["QuestionAnswering", "VideoClassification", "Retrieval"])
def test_a_head_takes_the_encoder_and_learns(head, tmp_path):
    captioner, processor = tiny_models.mvgpt()
    labels, videos = ["red", "green", "blue"], [noise(seed=seed) for seed in range(3)]
    question = {"question": "Who?"} if head == "QuestionAnswering" else {}
    rows = [{"video": video, **question, "answer": it, "caption": it} for video, it in zip(videos, labels, strict=True)]
    head_class = getattr(video_llms, f"MVGPTFor{head}")
    model = head_class.from_pretrained(tiny_models.save([captioner], tmp_path), id2label=dict(enumerate(labels)))
    torch.testing.assert_close(model.visual_encoder.state_dict(), captioner.visual_encoder.state_dict())

    args = TrainingArguments(tmp_path, max_steps=60, learning_rate=2e-3, save_strategy="no")
    trainer = video_llms.MVGPTTrainer(model, args, train_dataset=rows, processing_class=processor, stages="retrieval")
    trainer.train()
    assert trainer.evaluate(rows)["eval_loss"] < 0.5
    model = head_class.from_pretrained(tiny_models.save([model], tmp_path / "head"))
    queries = processor.encode_queries(labels) if head == "Retrieval" else {}
    assert model(**processor(videos=videos, text=question.get("question")), **queries).logits.argmax(1).tolist() == [
        0,
        1,
        2,
    ]
