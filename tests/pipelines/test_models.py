"""The pipeline beside stock transformers, on every kind of model."""

import pytest
import tiny_models
import torch
from helpers import AWKWARD, TASK, assert_same_answers, noise
from transformers import pipeline
from transformers.video_utils import VideoMetadata

from video_llms import load_video
from video_llms.pipelines import DEFAULT_MODEL

QUESTIONS = ["What colour is the ball?", "Who is there, and what are they doing?", "Why?"]
CLIP = AWKWARD / "plain_no_audio.mp4"


@pytest.fixture(scope="module", params=tiny_models.HUB_MODELS + tiny_models.OUR_MODELS)
def qa(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    for part in request.param():
        part.save_pretrained(folder)
    return pipeline(TASK, model=folder, dtype="float32", device="cpu", max_new_tokens=8)


def stock_inputs(qa, question, num_frames):
    clip = load_video(CLIP, num_frames)
    if not qa.processor.chat_template:
        return qa.processor(videos=CLIP, text=question, num_frames=num_frames)
    turn = {"role": "user", "content": [{"type": "video"}, {"type": "text", "text": question}]}
    metadata = VideoMetadata(40, 10, duration=4, frames_indices=[round(10 * time) for time in clip.timestamps])
    text = qa.processor.apply_chat_template([turn], add_generation_prompt=True)
    return qa.processor(
        text=[text], videos=[clip.frames], video_metadata=[metadata], do_sample_frames=False, return_tensors="pt"
    )


def prompt_length(qa, inputs):
    return 1 if qa.model.config.is_encoder_decoder else inputs["input_ids"].shape[1]


def stock_answer(qa, question, num_frames):
    inputs = stock_inputs(qa, question, num_frames)
    output = qa.model.generate(
        **inputs, max_new_tokens=8, do_sample=False, output_scores=True, return_dict_in_generate=True
    )
    score = qa.model.compute_transition_scores(output.sequences, output.scores, normalize_logits=True).mean().exp()
    text = qa.processor.tokenizer.decode(output.sequences[0, prompt_length(qa, inputs) :], skip_special_tokens=True)
    return [{"answer": text.strip(), "score": score.item()}]


def test_answers_and_scores_equal_stock_generate(qa):
    assert_same_answers(qa(CLIP, QUESTIONS, num_frames=4), [stock_answer(qa, question, 4) for question in QUESTIONS])


def test_batched_answers_equal_single_ones(qa):
    videos = [CLIP, AWKWARD / "single_frame.mp4", noise(7, 70, 90), AWKWARD / "rotate_90.mp4"]
    rows = [{"video": video, "question": question} for question in QUESTIONS[:2] for video in videos]
    for options in ({}, {"top_k": 3}, {"choices": ["red", "a green ball"], "top_k": 2}):
        assert_same_answers(qa(rows, batch_size=8, **options), [qa(**row, **options) for row in rows])


def test_choices_get_the_models_own_probabilities(qa):
    choices, prompter = ["red", "green ball", "blue"], qa.answerer.prompter
    inputs = stock_inputs(qa, f"Who is there? {prompter.short_answer_prompt}".strip(), 4)

    def probability(spelling):
        prompt = prompt_length(qa, inputs)
        forced = qa.model.generate(
            **inputs,
            max_new_tokens=len(spelling),
            prefix_allowed_tokens_fn=lambda _, ids: [spelling[len(ids) - prompt]],
            output_logits=True,
            return_dict_in_generate=True,
        )
        return torch.cat(forced.logits).double().softmax(-1)[range(len(spelling)), spelling].prod().item()

    expected = {choice: sum(map(probability, prompter.encode_choice(choice))) for choice in choices}
    plain = pipeline(TASK, model=qa.model, processor=qa.processor, calibrate=False)
    result = plain(CLIP, "Who is there?", choices=choices, top_k=9, num_frames=4)
    assert [it["answer"] for it in result] == sorted(choices, key=expected.get, reverse=True)
    assert [it["score"] for it in result] == pytest.approx(
        [expected[it["answer"]] / sum(expected.values()) for it in result], rel=1e-2
    )


def test_special_tokens_in_a_question_stay_text(qa):
    tokenizer = getattr(qa.processor, "encoder_tokenizer", qa.processor.tokenizer)
    special = list(tokenizer.get_added_vocab())
    question = f"What is {' '.join(special)}?"
    token_ids, plain = (qa.answerer.prompter.encode_question(text) for text in (question, "What?"))
    assert question in tokenizer.decode(token_ids)
    for token_id in tokenizer.get_added_vocab().values():
        assert token_ids.count(token_id) == plain.count(token_id)
    assert 0 < qa(CLIP, question)[0]["score"] <= 1


def test_the_default_model_equals_stock_generate_in_fp32():
    qa = pipeline(TASK, dtype="float32", device="cpu", max_new_tokens=8)
    assert qa.model.name_or_path == DEFAULT_MODEL
    batches = []
    qa.model.model.connector.register_forward_hook(lambda _, inputs, __: batches.append(len(inputs[0])))
    assert_same_answers(qa(CLIP, QUESTIONS[:2], num_frames=2), [stock_answer(qa, it, 2) for it in QUESTIONS[:2]])
    assert batches == [1, 1, 2, 2]  # we encode each frame once and alone; stock encodes both for every question


def test_the_default_model_sees_the_window_it_is_asked_about():
    qa = pipeline(TASK)
    for start, colour in enumerate(["red", "green", "blue"]):
        window = {"start": start, "end": start + 1, "num_frames": 1}
        assert colour in qa(CLIP, "What colour is the <image>?", **window)[0]["answer"].lower()
        assert qa(CLIP, "What colour is it?", choices=["blue", "green", "red"], **window)[0]["answer"] == colour


def test_questions_with_unlike_choices_run_together_and_answer_as_alone(qa):
    options = [["red", "a green ball"], None, ["blue", "green", "who"], None]
    rows = [{"video": CLIP, "question": QUESTIONS[index % 3], "choices": it} for index, it in enumerate(options)]
    assert_same_answers(qa(rows, top_k=2), [qa(row, top_k=2) for row in rows])


def test_a_streamed_answer_grows_into_the_whole_one(qa):
    *parts, whole = qa.stream(CLIP, QUESTIONS[0])
    assert whole == qa(CLIP, QUESTIONS[0])[0]["answer"]
    assert len(parts) <= 8
    with pytest.raises(ValueError, match="No such file"):
        list(qa.stream("absent.mp4", "Who?"))
