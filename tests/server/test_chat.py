"""The official client gets the pipeline's answers."""

import io
import json
from typing import Literal

import openai
import pydantic
import pytest
import torch
from helpers import noise
from hypothesis import given
from hypothesis import strategies as st
from serving import CLIP, OTHER_CLIP, ask, chat_pipeline, data_url, served, text_of, user, video_part
from torchvision.transforms.v2.functional import to_pil_image

from video_llms.media.sources import HASHED_BYTES
from video_llms.server.growing_text import before_stop, settled_text


@pytest.fixture(scope="module")
def qa():
    return chat_pipeline()


@pytest.fixture(scope="module")
def client(qa):
    with served(qa) as client:
        yield client


@pytest.fixture
def write(qa):
    """Makes the model write a text, and then end."""
    token_ids = []

    def force(_model, _inputs, output):
        if token_ids:
            logits = torch.full_like(output.logits, -100)
            logits[..., token_ids.pop(0)] = 0
            output.logits = logits
        return output

    def write(text):
        token_ids[:] = [*qa.tokenizer.encode(text), qa.tokenizer.eos_token_id]

    qa(CLIP, "Who?")  # the video is then in the cache, so each pass writes one token
    with qa.model.register_forward_hook(force):
        yield write


def as_results(reply):
    results = []
    for choice in reply.choices:
        ending = {"finish_reason": choice.finish_reason, "moments": choice.moments}
        results.append({"answer": choice.message.content, "score": pytest.approx(choice.score, rel=1e-4), **ending})
    return results


@pytest.mark.parametrize(
    ("fields", "options"),
    [
        ({}, {}),
        ({"max_tokens": 3, "temperature": 0, "presence_penalty": 0, "user": "me", "n": None}, {"max_new_tokens": 3}),
        ({"start": 1, "end": 3, "num_frames": 4}, None),
        ({"transcript": [{"start": 0, "end": 1, "text": "The ball is red."}]}, None),
        ({"choices": ["red", "green", "blue"], "n": 3}, {"choices": ["red", "green", "blue"], "top_k": 3}),
        ({"n": 2, "repetition_penalty": 2.0}, {"top_k": 2, "generate_kwargs": {"repetition_penalty": 2.0}}),
    ],
)
def test_an_answer_is_the_pipelines(client, qa, fields, options):
    assert as_results(ask(client, **fields)) == qa(CLIP, "Who?", **(fields if options is None else options))


def test_the_model_is_listed(client):
    (model,) = client.models.list()
    assert client.models.retrieve(model.id).id == "model"


def test_a_conversation_has_its_system_prompt_and_sees_a_resent_video_once(client, qa):
    earlier = [{"role": "developer", "content": "Be brief."}, user("Who?", video_part())]
    earlier.append(client.chat.completions.create(model="model", messages=earlier).choices[0].message)
    history = [{"role": "user", "content": "Who?"}, {"role": "assistant", "content": earlier[-1].content}]
    expected = qa(CLIP, "Why?", system="Be brief.", history=history)
    for last in (user("Why?"), user("Why?", video_part())):
        assert as_results(client.chat.completions.create(model="model", messages=[*earlier, last])) == expected
    assert expected != qa(CLIP, "Why?")


def test_several_videos_images_and_a_video_with_no_question(client, qa):
    def send(*parts):
        return as_results(client.chat.completions.create(model="model", messages=[{"role": "user", "content": parts}]))

    question = {"type": "text", "text": "Who?"}
    assert send(video_part(), video_part(OTHER_CLIP), question) == qa({"video": [CLIP, OTHER_CLIP]}, "Who?")
    assert send(video_part()) == qa(CLIP, qa.caption_prompt)

    images = []
    for frame in noise():
        to_pil_image(frame).save(png := io.BytesIO(), "PNG")
        images.append({"type": "image_url", "image_url": {"url": data_url(png.getvalue(), "image/png")}})
    assert send(*images, question) == qa(noise(), "Who?", frame_rate=1)


def test_the_client_parses_an_answer_into_its_class(client):
    class Ball(pydantic.BaseModel):
        colour: Literal["red", "blue"]

    request = {"model": "model", "messages": [user("Who?", video_part())], "response_format": Ball, "max_tokens": 40}
    ball = client.chat.completions.parse(**request).choices[0].message.parsed
    assert isinstance(ball, Ball)
    with client.chat.completions.stream(**request) as stream:
        assert stream.get_final_completion().choices[0].message.parsed == ball


def test_a_stream_comes_in_parts_and_ends_with_moments_and_usage(client, qa, write):
    text = "A dog jumps over the wall."
    write(text)
    *chunks, last, counts = ask(client, stream=True, max_tokens=99, stream_options={"include_usage": True})
    assert text_of(chunks) == text and len(chunks) > 5
    (choice,) = last.choices
    assert (choice.finish_reason, choice.answer, choice.moments) == ("stop", text, [{"start": 0, "end": 4}])
    assert choice.score == pytest.approx(1)
    assert counts.usage.completion_tokens == len(qa.tokenizer.encode(text)) + 1

    *parts, whole = qa.stream_results(CLIP, "Who?")
    assert parts and [whole] == qa(CLIP, "Who?")


@pytest.mark.parametrize(
    ("written", "stop", "kept"),
    [
        ("He says: " + "go on, " * 20, None, "He says: go on"),
        ("One. END Two and more and more.", ["END", "never"], "One. "),
        ("Süß, 猫 EN", "END", "Süß, 猫 EN"),
    ],
)
def test_a_stream_never_sends_what_the_answer_drops(client, qa, write, written, stop, kept):
    write(written)
    reply = ask(client, max_tokens=200, stop=stop)
    assert (text_of(reply), reply.choices[0].finish_reason) == (kept, "stop")
    assert (reply.usage.completion_tokens < len(qa.tokenizer.encode(written))) == (kept != written)
    write(written)
    assert text_of(ask(client, stream=True, max_tokens=200, stop=stop)) == kept


@given(st.text("ab .", max_size=20), st.lists(st.text("ab .", min_size=1, max_size=3), max_size=2))
def test_settled_text_starts_the_whole_answer(text, stops):
    for length in range(len(text) + 1):
        assert before_stop(text, stops).startswith(settled_text(text[:length], stops))
        if before_stop(text[:length], stops) != text[:length]:
            break


def test_a_seed_repeats_a_sample(client):
    first, again, other = (text_of(ask(client, temperature=5, seed=seed)) for seed in (1, 1, 2))
    assert first == again != other


def test_a_resent_video_is_not_encoded_again(client, qa):
    # The engine knows a file of this size by its inode, and not by its content.
    large = CLIP.read_bytes() + (HASHED_BYTES + 8).to_bytes(4) + b"free" + b"x" * HASHED_BYTES
    encoded = []
    with qa.model.model.visual.register_forward_hook(lambda *_: encoded.append(1)):
        first = ask(client, "Who?", video_part(large)).usage
        second = ask(client, "Why?", video_part(large)).usage
        upload = client.files.create(file=("clip.mp4", large), purpose="user_data")
        third = ask(client, "How?", {"type": "file", "file": {"file_id": upload.id}}).usage
    assert len(encoded) == 1 and upload.bytes == len(large)
    assert first.prompt_tokens_details.cached_tokens == 0
    for usage in (second, third):
        assert 0 < usage.prompt_tokens_details.cached_tokens < usage.prompt_tokens == usage.total_tokens - 8

    assert client.files.delete(upload.id).deleted
    with pytest.raises(openai.BadRequestError, match="Upload it again"):
        ask(client, "How?", {"type": "file", "file": {"file_id": upload.id}})


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("fields", "status", "words"),
    [
        ({"model": "other"}, 404, "only 'model'"),
        ({"messages": [user("Who?")]}, 400, "there is no video"),
        ({"messages": [user("Who?", {"type": "input_audio"})]}, 400, "messages[0].content[0]: "),
        ({"messages": [user("Who?", {"type": "file", "file": {}})]}, 400, "messages[0].content[0].file: give"),
        ({"messages": [user("Who?", video_part()), {"role": "assistant", "content": "Me"}]}, 400, "last message"),
        ({"messages": [user("Who?", video_part("data:video/mp4;base64,?"))]}, 400, "not valid base64"),
        ({"messages": [user("Who?", video_part(b"some text"))]}, 400, "messages[0].content[0]: is not a video"),
        ({"messages": [user("Who?", {"type": "image_url", "image_url": {"url": data_url(b"%!PS")}})]}, 400, "JPEG"),
        ({"start": 99}, 400, "messages[0].content[0]: start=99"),
        ({"fps": 1000}, 400, "over 999 frames"),
        ({"max_tokens": 0}, 400, "max_tokens: "),
        ({"temperature": -1}, 400, "temperature must be"),
        ({"logprobs": True, "compile_config": {}}, 400, "does not support logprobs, compile_config"),
        ({"response_format": {"type": "json_schema", "json_schema": {"schema": {"type": 1}}}}, 400, "JSON Schema"),
    ],
)
def test_a_bad_request_gets_its_cause_in_openais_shape(client, stream, fields, status, words):
    with pytest.raises(openai.APIStatusError) as caught:
        ask(client, stream=stream, **fields)
    assert caught.value.status_code == status
    assert caught.value.body.keys() == {"message", "type", "param", "code"}
    assert words in caught.value.body["message"]
    assert "video-llms-serve" not in json.dumps(caught.value.body)
