"""What the three tasks share: one input or many, options, and saving."""

import os
from abc import abstractmethod
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import count, islice
from numbers import Integral
from typing import Any

import torch
from transformers import Pipeline

from ..data import Segment, undecoded
from ..hardware import best_dtype
from ..media import is_frame
from ..media.sampling import Sampling
from ..models.upload import save_and_upload
from ..text import check_text

SAMPLING = ("num_frames", "fps", "start", "end")
COUNTS = ("top_k", "num_beams", "max_new_tokens", "batch_size")

Request = dict[str, Any]


class VideoPipeline(Pipeline):
    """
    Attributes:
        defaults: The task's options, besides sampling.
        row_fields: What an input that is a dict may set for itself.
    """

    _load_processor = True
    _load_tokenizer = _load_image_processor = _load_video_processor = _load_feature_extractor = False

    defaults: dict[str, Any]
    row_fields: tuple[str, ...]

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        kwargs.pop("local_files_only", None)  # `pipeline` has used it, and passes it on all the same
        super().__init__(*args, **kwargs)
        if kwargs.get("dtype") == "auto" and best_dtype(self.device) == torch.float32 and self.dtype == torch.bfloat16:
            self.model.float()  # loaded for an accelerator, then sent to a CPU that only emulates bf16

    def save_pretrained(self, save_directory: str | os.PathLike, **kwargs: Any) -> None:
        """Save the model and its processor. The stock method drops the processor, and copies this file."""
        self.model.save_pretrained(save_directory, **kwargs)
        self.processor.save_pretrained(save_directory)

    def push_to_hub(self, repo_id: str, **options: Any) -> str:
        """Upload the model, its processor and its card."""
        return save_and_upload(self.save_pretrained, repo_id, **options)

    def preprocess(self, item: Any, **shared: Any) -> Request:
        """Check one input. Its video is not opened yet."""
        own = item if _is_row(item) else {"video": item}
        request = shared | {name: own[name] for name in self.row_fields if own.get(name) is not None}
        if request.get("video") is None:
            raise ValueError("The video is missing.")
        request["sampling"] = {name: request.get(name) for name in SAMPLING}
        Sampling(**request["sampling"])
        return request

    def read_ahead(self, item: Any, **options: Any) -> None:
        """A hint that this input comes next, so that its video can be read while the model is busy."""

    def _forward(self, requests: Sequence[Request]) -> list[Any]:
        """For each request, a result for each of its questions. Those on one video run together."""
        videos = defaultdict(list)
        for index, request in enumerate(requests):
            videos[Segment.of(request).key].append(index)
        groups = list(videos.values())
        merged = [
            requests[indices[0]] | {"questions": [it for index in indices for it in requests[index]["questions"]]}
            for indices in groups
        ]
        results = iter(self._answer(merged))
        found = {it: list(islice(results, len(requests[it]["questions"]))) for indices in groups for it in indices}
        return [found[index] for index in range(len(requests))]

    @abstractmethod
    def _answer(self, requests: Sequence[Request]) -> list[Any]:
        """The results for all the requests' `questions`, in one list."""

    def postprocess(self, results: list[Any], request: Request) -> Any:
        return results if isinstance(request["question"], list | tuple) else results[0]

    def _run(self, inputs: Any, options: dict[str, Any], **fields: Any) -> Any:
        shared = self.defaults | {"batch_size": self._batch_size or self.defaults["batch_size"]}
        shared |= self._preprocess_params | fields | self._sanitize_parameters(**options)[0]
        if not _is_many(inputs):
            return self._run_rows([inputs], shared, first_row=None)[0]
        if isinstance(inputs, list | tuple):
            return self._run_rows(inputs, shared)
        return self._stream(undecoded(inputs) if hasattr(inputs, "cast_column") else inputs, shared)

    def _sanitize_parameters(self, **options: Any) -> tuple[dict, dict, dict]:
        known = [*self.defaults, *SAMPLING]
        if unknown := options.keys() - known:
            raise TypeError(f"Unknown argument {min(unknown)!r}. The options are {', '.join(known)}.")
        options = {name: value for name, value in options.items() if value is not None}
        for name in COUNTS:
            if not (isinstance(value := options.get(name, 1), Integral) and int(value) >= 1):
                raise ValueError(f"{name} must be a whole number, 1 or more, got {value!r}.")
        return options, {}, {}

    def _run_rows(self, items: Sequence[Any], shared: dict[str, Any], first_row: int | None = 0) -> list[Any]:
        requests = []
        for index, item in enumerate(items):
            try:
                requests.append(self.preprocess(item, **shared))
            except (TypeError, ValueError) as error:
                raise error if first_row is None else type(error)(f"Input {first_row + index}: {error}") from None
        with self.device_placement():
            outputs = self._forward(requests) if requests else []
        return [self.postprocess(output, request) for output, request in zip(outputs, requests, strict=True)]

    def _stream(self, items: Iterable[Any], shared: dict[str, Any]) -> Iterator[Any]:
        remaining = iter(items)
        for first_row in count(0, shared["batch_size"]):
            if not (chunk := list(islice(remaining, shared["batch_size"]))):
                return
            yield from self._run_rows(chunk, shared, first_row)


def checked_questions(request: Request) -> list[str]:
    if request.get("question") is None:
        raise ValueError("The question is missing.")
    questions = request["question"] if isinstance(request["question"], list | tuple) else [request["question"]]
    if not questions:
        raise ValueError("The list of questions is empty.")
    return [check_text(question, "question") for question in questions]


def _is_row(item: Any) -> bool:
    """A `datasets.Video` value is a mapping too, but has neither of these keys."""
    return isinstance(item, Mapping) and ("video" in item or "question" in item)


def _is_many(inputs: Any) -> bool:
    if isinstance(inputs, list | tuple):
        return not (inputs and is_frame(inputs[0]))
    is_stream = isinstance(inputs, Iterator) and not hasattr(inputs, "read")
    return is_stream or hasattr(inputs, "cast_column") or isinstance(inputs, torch.utils.data.Dataset)
