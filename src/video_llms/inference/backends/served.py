"""The back end for `video-llms serve`, which is sent the video itself and the request's own options.

The server's engine then gets the request that a local one would have, so the answers are the same.
"""

import base64
import io
import math
import threading
from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
from cachetools import LRUCache
from torchvision.transforms.v2.functional import to_pil_image

from ...endpoint import Endpoint, EndpointError, ServedModel, ServerError
from ...media import Clip, EncodedVideo, ImageFiles, VideoError, cues_between, fingerprint, load_video, open_source
from ...media.sidecars import read_speech_beside
from ...media.views import file_size
from ..requests import REQUEST_ERRORS, Answer, Failure, Outcome, Request, Result, Stretch
from .remote import check_extra_fields, run_concurrently
from .remote_messages import MAX_FRAMES, Part

REMEMBERED_UPLOADS = 4096
UPLOAD_IS_GONE = "file_not_found"  # the server's code for it


class ServedBackend:
    """
    Args:
        concurrency: How many calls run at once.
    """

    def __init__(self, endpoint: Endpoint, served: ServedModel, concurrency: int) -> None:
        self.endpoint = endpoint
        self.served = served
        self.concurrency = concurrency
        self._file_ids: LRUCache[str, str] = LRUCache(REMEMBERED_UPLOADS)
        # Questions on one video must not each upload it, and an open file can be read by only one thread at a time.
        self._reading_lock = threading.Lock()

    def accepts(self, request: Request) -> bool:
        return True

    def check(self, request: Request) -> None:
        check_extra_fields(request)

    def clear_cache(self) -> None:
        with self._reading_lock:
            self._file_ids.clear()

    def run(self, requests: Sequence[Request]) -> Generator[Outcome]:
        self.endpoint.reset_outages()
        return run_concurrently(self._answer, requests, self.concurrency)

    def stream(self, request: Request) -> Generator[str | Result]:
        self.endpoint.reset_outages()

        def start(messages: list[dict[str, Any]], fields: dict[str, Any]) -> tuple[Any, Generator[Any]]:
            chunks = self.endpoint.stream(messages, fields, {})
            return next(chunks, None), chunks  # the call is made only now

        chunk, chunks = self._call(start, request)
        text = ""
        answers = []
        with closing(chunks):
            while chunk is not None:
                for choice in chunk.choices:
                    if choice.finish_reason:
                        answers.append(Answer(choice.answer, choice.score, choice.finish_reason))
                    elif choice.index == 0 and choice.delta.content:
                        text += choice.delta.content
                        yield text
                chunk = next(chunks, None)
        if not answers:
            raise ServerError(f"{self.endpoint.name} closed the connection before the answer ended.")
        yield Result(tuple(answers))

    def _answer(self, request: Request) -> Outcome:
        try:
            reply: Any = self._call(lambda messages, fields: self.endpoint.complete(messages, fields, {}), request)
        except EndpointError:
            raise
        except REQUEST_ERRORS as error:
            return Failure(error)
        answers = [Answer(choice.message.content, choice.score, choice.finish_reason) for choice in reply.choices]
        return Result(tuple(answers))

    def _call[Reply](self, send: Callable[[list[dict[str, Any]], dict[str, Any]], Reply], request: Request) -> Reply:
        fields = _option_fields(request) | self._speech_field(request) | dict(request.generation.generate_kwargs)
        try:
            return send(self._messages(request), fields)
        except ServerError as error:
            if error.code != UPLOAD_IS_GONE:
                raise
        # The server has made room for other videos, or has been restarted.
        self.clear_cache()
        return send(self._messages(request), fields)

    def _messages(self, request: Request) -> list[dict[str, Any]]:
        messages = []
        for message in request.messages:
            parts = [self._video_part(stretch) for stretch in message.videos]
            parts.append({"type": "text", "text": message.text})
            messages.append({"role": message.role, "content": parts})
        return messages

    def _video_part(self, stretch: Stretch) -> Part:
        with self._reading_lock, open_source(stretch.video, stretch.frame_rate) as source:
            if not isinstance(source, EncodedVideo):
                return _frames_part(source)
            key = fingerprint(source)
            if key not in self._file_ids:
                self._file_ids[key] = self._upload(source)
            return {"type": "file", "file": {"file_id": self._file_ids[key]}}

    def _upload(self, video: EncodedVideo) -> str:
        limit = self.served.max_video_bytes
        if file_size(video.file) > limit:
            raise VideoError(
                f"{video.name}: is over the server's limit of {limit // 2**20:,} MB. Raise its --max-upload."
            )
        try:
            return self.endpoint.upload(video.file)
        except ServerError as error:
            if error.code != "invalid_video":
                raise
            raise VideoError(f"{video.name}: {error.reason.removeprefix('file: ')}") from None

    def _speech_field(self, request: Request) -> dict[str, Any]:
        if request.transcript is not None:
            return {"transcript": request.transcript}
        # For a chat model, the planner here has already decided what speech it gets.
        if not self.served.finds_speech:
            return {"transcript": ""}

        # The server can find any speech but that in a subtitle file beside the video.
        stretch = request.videos[0]
        with self._reading_lock, open_source(stretch.video, stretch.frame_rate) as source:
            if not (isinstance(source, EncodedVideo) and source.status):
                return {}
            cues = read_speech_beside(Path(source.name).expanduser())
        if cues is None:
            return {}
        inside = cues_between(cues, stretch.start or 0.0, stretch.end or math.inf)
        return {"transcript": " ".join(cue.text for cue in inside)}


def _option_fields(request: Request) -> dict[str, Any]:
    options = request.generation
    stretch = request.videos[0]  # all of a question's videos are sampled alike
    fields: dict[str, Any] = {
        "search": False,  # the planner here has done that
        "start": stretch.start,
        "end": stretch.end,
        "num_frames": stretch.num_frames,
        "fps": stretch.fps,
        "timestamps": stretch.timestamps,
        "max_pixels": stretch.max_pixels,
        "max_completion_tokens": options.max_new_tokens,
        "n": options.top_k,
        "num_beams": options.num_beams,
        "do_sample": options.do_sample,
        "temperature": options.temperature,
        "top_p": options.top_p,
        "choices": request.choices,
    }
    if request.schema is not None:
        fields["response_format"] = {"type": "json_schema", "json_schema": {"name": "answer", "schema": request.schema}}
    # Options that came from a table or an array may be NumPy's numbers, which JSON cannot hold.
    return {name: value.item() if isinstance(value, np.generic) else value for name, value in fields.items()}


def _frames_part(source: Clip | ImageFiles) -> Part:
    """Every frame, without loss, because it is for the server's model to sample them."""
    count = len(source.frames if isinstance(source, Clip) else source.paths)
    if count > MAX_FRAMES:
        raise VideoError(f"The video has {count:,} frames, and the server takes {MAX_FRAMES}. Save it as a video file.")
    clip = source if isinstance(source, Clip) else load_video(source)
    urls = []
    for frame in clip.frames:
        png = io.BytesIO()
        to_pil_image(frame).save(png, "PNG", compress_level=1)
        urls.append("data:image/png;base64," + base64.b64encode(png.getvalue()).decode())
    return {"type": "frames", "frames": {"urls": urls, "times": clip.timestamps, "duration": clip.duration}}
