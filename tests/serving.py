"""What the server's tests share."""

import base64
import threading
import time
from contextlib import contextmanager

import openai
import requests
import tiny_hub_models
from helpers import AWKWARD, TASK
from transformers import pipeline

from video_llms import ServerSettings, serve

CLIP = AWKWARD / "plain_no_audio.mp4"
OTHER_CLIP = AWKWARD / "vfr.mp4"


def chat_pipeline():
    """With no search, so that no encoder is loaded."""
    model, processor = tiny_hub_models.qwen3_vl()
    options = {"max_new_tokens": 8, "num_frames": 2, "search": False, "transcript": False, "videos_per_batch": 8}
    return pipeline(TASK, model=model, processor=processor, device="cpu", **options)


@contextmanager
def served(qa, **settings):
    """The official client, for a real server on loopback."""
    with (
        serve(qa, ServerSettings(port=0, **settings)) as url,
        openai.OpenAI(base_url=url, api_key=settings.get("api_key", "none"), max_retries=0, timeout=60) as client,
    ):
        yield client


def data_url(data, kind="video/mp4"):
    return f"data:{kind};base64,{base64.b64encode(data).decode()}"


def video_part(video=CLIP):
    """A path or bytes are sent as a data URL, and a string as it is."""
    if not isinstance(video, str):
        video = data_url(video if isinstance(video, bytes) else video.read_bytes())
    return {"type": "video_url", "video_url": {"url": video}}


def user(text, *parts):
    return {"role": "user", "content": [*parts, {"type": "text", "text": text}]}


def ask(client, question="Who?", part=None, stream=False, **fields):
    messages = [user(question, part or video_part())]
    return client.chat.completions.create(model="model", messages=messages, stream=stream, extra_body=fields)


def text_of(reply):
    if isinstance(reply, openai.types.chat.ChatCompletion):
        return reply.choices[0].message.content
    return "".join(choice.delta.content or "" for chunk in reply for choice in chunk.choices)


def wait_for(client, **counts):
    """Until /health gives these counts."""
    for _ in range(3000):
        health = requests.get(str(client.base_url.join("/health")), timeout=10).json()
        if counts.items() <= health.items():
            return
        time.sleep(0.01)
    raise AssertionError(f"{health} never had {counts}")


class Gate:
    """Holds the model at one of its passes, and notes how many tokens each pass read."""

    def __init__(self, qa, hold_at=1):
        self.model = qa.model
        self.hold_at = hold_at
        self.passes = []
        self.is_holding = threading.Event()
        self.is_open = threading.Event()

    def __enter__(self):
        self._hook = self.model.register_forward_pre_hook(self._note, with_kwargs=True)
        return self

    def __exit__(self, *_):
        self.is_open.set()
        self._hook.remove()

    def _note(self, _model, _arguments, inputs):
        self.passes.append(inputs["input_ids"].numel())
        if len(self.passes) == self.hold_at:
            self.is_holding.set()
            assert self.is_open.wait(60)
