"""Several clients at once. A gate holds the model, so that no test depends on timing."""

import http.client
import json
from concurrent.futures import ThreadPoolExecutor

import openai
import pytest
import tiny_hub_models
from helpers import TASK
from serving import CLIP, OTHER_CLIP, Gate, ask, chat_pipeline, served, text_of, user, video_part, wait_for
from transformers import pipeline

LONG = {"min_new_tokens": 900, "max_tokens": 900}


@pytest.fixture(scope="module")
def qa():
    return chat_pipeline()


@pytest.fixture(scope="module")
def client(qa):
    with served(qa, max_queue=9) as client:
        yield client


@pytest.fixture
def pool():
    with ThreadPoolExecutor(9) as pool:
        yield pool


def start(client, question="Who?", **fields):
    """A request whose connection the test can close at any time."""
    connection = http.client.HTTPConnection(client.base_url.host, client.base_url.port, timeout=60)
    body = json.dumps({"messages": [user(question, video_part())], **fields})
    connection.request("POST", "/v1/chat/completions", body, {"Content-Type": "application/json"})
    return connection


def test_eight_clients_share_a_batch_and_get_their_own_answers_and_the_next_is_refused(client, qa, pool):
    questions = [(video, text) for text in ("Who?", "What colour?", "Why?", "red") for video in (CLIP, OTHER_CLIP)]
    alone = [text_of(ask(client, text, video_part(video))) for video, text in questions]
    assert len(set(alone)) > 1

    def answer(index):
        video, text = questions[index]
        return text_of(ask(client, text, video_part(video), stream=index % 3 == 0))

    with Gate(qa) as gate:
        first = pool.submit(ask, client, max_tokens=1)
        assert gate.is_holding.wait(60)
        together = pool.map(answer, range(8))
        wait_for(client, waiting=8)
        with pytest.raises(openai.RateLimitError) as refused:
            ask(client)
        gate.is_open.set()
        assert list(together) == alone and first.result()
    assert len(gate.passes) == 1 + 8  # one for each token, and not one for each token of each client
    assert refused.value.code == "queue_full" and refused.value.response.headers["Retry-After"] == "1"
    wait_for(client, in_progress=0)


@pytest.mark.parametrize("stream", [False, True])
def test_abandoned_requests_stop_whether_running_or_waiting(client, qa, stream):
    ask(client)
    with Gate(qa, hold_at=5) as gate:
        running = start(client, stream=stream, **LONG)
        assert gate.is_holding.wait(60)
        waiting = start(client, stream=stream, **LONG)
        wait_for(client, waiting=1)
        running.close()
        waiting.close()
        wait_for(client, in_progress=0, waiting=0)
        gate.is_open.set()
        ask(client, max_tokens=1)
    assert len(gate.passes) == 5 + 1


def test_a_request_that_leaves_its_batch_does_not_change_the_others(client, qa, pool):
    options = {"min_new_tokens": 12, "max_tokens": 12}
    (alone,) = ask(client, "Why?", **options).choices
    with Gate(qa, hold_at=1 + 3) as gate, Gate(qa) as first_gate:
        pool.submit(ask, client, max_tokens=1)
        assert first_gate.is_holding.wait(60)
        leaving = start(client, **options)
        staying = pool.submit(ask, client, "Why?", **options)
        wait_for(client, waiting=2)
        first_gate.is_open.set()
        assert gate.is_holding.wait(60)
        leaving.close()
        wait_for(client, in_progress=1)
        gate.is_open.set()
        (choice,) = staying.result().choices
    assert (choice.message, choice.score) == (alone.message, pytest.approx(alone.score, rel=1e-4))
    assert gate.passes[3] == 2 and gate.passes[-1] == 1


def test_a_short_answer_does_not_wait_for_the_rest_of_its_batch(client, qa, pool):
    options = {"min_new_tokens": 12, "max_tokens": 12}
    stop = text_of(ask(client, **options | {"min_new_tokens": 3, "max_tokens": 3})).strip("\N{REPLACEMENT CHARACTER}")
    alone = ask(client, stop=stop, **options)
    with Gate(qa, hold_at=1 + 12) as last_gate, Gate(qa) as first_gate:
        pool.submit(ask, client, max_tokens=1)
        assert first_gate.is_holding.wait(60)
        long = pool.submit(ask, client, "Why?", **options)
        wait_for(client, waiting=1)
        short = pool.submit(ask, client, stop=stop, **options)
        wait_for(client, waiting=2)
        first_gate.is_open.set()
        assert last_gate.is_holding.wait(60)
        assert (text_of(short.result(30)), short.result().usage) == (text_of(alone), alone.usage)
        assert not long.done()


def test_an_answer_does_not_wait_for_other_videos_that_are_slow_to_encode(client, qa, pool, monkeypatch):
    monkeypatch.setattr("video_llms.inference.backends.tasks.MAX_LISTENED_ENCODING_SECONDS", 0)
    qa.clear_cache()
    ask(client)
    # The passes are the holder's token, the first video and its token, and then the second video.
    with Gate(qa, hold_at=4) as last_gate, Gate(qa) as first_gate:
        pool.submit(ask, client, max_tokens=1)
        assert first_gate.is_holding.wait(60)
        first = pool.submit(ask, client, max_tokens=1, start=1)
        wait_for(client, waiting=1)
        second = pool.submit(ask, client, max_tokens=1, start=2)
        wait_for(client, waiting=2)
        first_gate.is_open.set()
        assert last_gate.is_holding.wait(60)
        assert first.result(30).choices and not second.done()


def test_an_abandoned_request_stops_between_frames():
    model, processor = tiny_hub_models.offline_smolvlm()
    qa = pipeline(TASK, model=model, processor=processor, device="cpu", search=False, shortcuts=False)
    frames = []

    def leave(*_):
        frames.append(1)
        connection.close()
        wait_for(client, in_progress=0)

    with served(qa) as client, model.model.vision_model.register_forward_hook(leave):
        connection = start(client, num_frames=4)
        while not frames:
            wait_for(client)
        wait_for(client, in_progress=0)
    assert len(frames) == 1


def test_a_request_that_crashes_the_model_fails_alone(client, qa, pool, caplog):
    expected = text_of(ask(client))

    def crash_on_a_long_question(_model, _arguments, inputs):
        if inputs["input_ids"].numel() > 100:
            raise RuntimeError("a secret cause")

    with Gate(qa) as gate, qa.model.register_forward_pre_hook(crash_on_a_long_question, with_kwargs=True):
        pool.submit(ask, client, max_tokens=1)
        assert gate.is_holding.wait(60)
        crashing = pool.submit(ask, client, "Who is there? " * 50)
        innocent = pool.submit(ask, client)
        wait_for(client, waiting=2)
        gate.is_open.set()
        assert text_of(innocent.result()) == expected
        error = crashing.exception()
    assert isinstance(error, openai.InternalServerError) and error.type == "server_error"
    assert "a secret cause" in caplog.text and "secret" not in error.message


def test_a_stream_that_fails_midway_raises_in_the_client(client, qa):
    ask(client)
    passes = []

    def crash_later(*_):
        passes.append(1)
        if len(passes) > 3:
            raise RuntimeError

    with qa.model.register_forward_hook(crash_later):
        stream = ask(client, stream=True, **LONG)
        with pytest.raises(openai.APIError, match="failed to answer"):
            list(stream)
