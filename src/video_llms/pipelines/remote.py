"""The tasks, answered by a model on an OpenAI-compatible server."""

import os
from functools import cached_property
from typing import Any

from ..defaults import KEY_VARIABLE
from ..endpoint import Endpoint
from ..inference import DEFAULT_CONCURRENCY, Engine, check_count, remote_engine
from ..search import VideoIndex
from ..tasks import CAPTIONING, QA
from .answering import AnsweringTask
from .captioning import Captioning
from .question_answering import QuestionAnswering

# A generator is read ahead far enough to keep every connection busy.
ROWS_PER_CONNECTION = 8


class RemotePipeline(AnsweringTask):
    def __init__(
        self,
        endpoint: Endpoint,
        concurrency: int,
        index: str | os.PathLike | None = None,
        search_model: str | None = None,
        **options: Any,
    ) -> None:
        self.index = VideoIndex(index, search_model)
        self.endpoint = endpoint
        self.concurrency = concurrency
        self._preprocess_params = self._sanitize_parameters(**options)[0]

    @cached_property
    def engine(self) -> Engine:  # type: ignore[override]
        """It depends on the kind of server, which need not be running until the first call."""
        return remote_engine(self.endpoint, self.concurrency)


class RemoteQuestionAnsweringPipeline(QuestionAnswering, RemotePipeline):
    task = QA


class RemoteCaptioningPipeline(Captioning, RemotePipeline):
    task = CAPTIONING


REMOTE_TASKS = {QA: RemoteQuestionAnsweringPipeline, CAPTIONING: RemoteCaptioningPipeline}


def remote_pipeline(
    task: str,
    url: str,
    model: str | None = None,
    api_key: str | None = None,
    concurrency: int = DEFAULT_CONCURRENCY,
    **options: Any,
) -> Any:
    """A pipeline that samples frames here, and sends them with their times to a server such as vLLM or SGLang.

    It is called as the local pipeline is, and gives results of the same form. `video-llms serve` is sent the video
    itself, and so gives the answers that its model gives locally.

    Args:
        task: `"video-question-answering"` or `"video-captioning"`.
        url: The server's base URL, such as `http://localhost:8000/v1`. Nothing is sent anywhere else.
        model: The model's name on that server. It may be left out if the server has only one.
        api_key: By default `$VIDEO_LLMS_API_KEY`, or none.
        concurrency: How many calls run at once. 8 by default.
        options: Defaults for every call, such as `num_frames`, and the local pipeline's `index` and `search_model`.
    """
    if task not in REMOTE_TASKS:
        raise ValueError(f"A server can do {' and '.join(REMOTE_TASKS)}, and not {task!r}.")
    check_count(concurrency, "concurrency")
    options.setdefault("batch_size", ROWS_PER_CONNECTION * concurrency)
    endpoint = Endpoint(url, model, api_key or os.environ.get(KEY_VARIABLE))
    return REMOTE_TASKS[task](endpoint, concurrency, **options)
