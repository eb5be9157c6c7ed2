"""The `video-question-answering` pipeline."""

import os
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from itertools import count, islice
from numbers import Integral
from typing import Any

import torch
from transformers import Pipeline

from ..data import Segment, undecoded
from ..hardware import best_dtype
from ..media import is_frame
from ..media.sampling import Sampling
from ..text import check_text
from .answerer import DEFAULT_CACHE_BYTES, Answerer
from .search import Answer

DEFAULTS = {"top_k": 1, "max_new_tokens": 64, "batch_size": 32, "choices": None}
SAMPLING = ("num_frames", "fps", "start", "end")
ROW_FIELDS = ("video", "question", "choices", "start", "end")
MAX_CHOICES, MAX_BEAMS = 10_000, 64


class VideoQuestionAnsweringPipeline(Pipeline):
    """Answers questions about videos, with a Hub video-language model or one of ours.

    A video is decoded and encoded once for all its questions. Up to `cache_bytes` of encoded videos are kept for later
    calls.

    Example:
        >>> qa = pipeline("video-question-answering")
        >>> qa("clip.mp4", "Where is it?", choices=["kitchen", "street"])[0].keys()
        dict_keys(['answer', 'score'])
    """

    _load_processor = True
    _load_tokenizer = _load_image_processor = _load_video_processor = _load_feature_extractor = False

    def __init__(self, *args: Any, cache_bytes: int = DEFAULT_CACHE_BYTES, **kwargs: Any) -> None:
        kwargs.pop("local_files_only", None)  # `pipeline` has used it, and passes it on all the same
        super().__init__(*args, **kwargs)
        if kwargs.get("dtype") == "auto" and best_dtype(self.device) == torch.float32 and self.dtype == torch.bfloat16:
            self.model.float()  # loaded for an accelerator, then sent to a CPU that only emulates bf16
        self.answerer = Answerer(self.model, self.processor, cache_bytes)

    def __call__(self, video: Any = None, question: str | Sequence[str] | None = None, **options: Any) -> Any:
        """
        Args:
            video: Anything that `load_video` takes, or a dict with `video` and `question`, or a list, generator or data
                set of either. A dict may have its own `choices`, `start` and `end`.
            question: One question or a list, for the inputs that have none of their own.
            choices: Rank these answers, with scores that sum to 1, instead of writing one.
            top_k: How many answers to give for each question, best first.
            start, end, num_frames, fps: As for `load_video`. By default, the model's own sampling of the whole video.
            max_new_tokens: The longest answer.
            batch_size: How many questions run together, and how many rows of a generator or data set are read ahead.

        Returns:
            A list of `{"answer", "score"}`, or one such list for each of a list of questions. For a list of inputs, a
            list of these results; for a generator or a data set, an iterator over them.
        """
        given = self._sanitize_parameters(**options)[0]
        shared = {**DEFAULTS, "batch_size": self._batch_size or DEFAULTS["batch_size"], **self._preprocess_params}
        shared |= {"question": question, **given}
        if not _is_many(video):
            return self._answer_rows([video], shared, first_row=None)[0]
        if isinstance(video, list | tuple):
            return self._answer_rows(video, shared)
        return self._stream(undecoded(video) if hasattr(video, "cast_column") else video, shared)

    def save_pretrained(self, save_directory: str | os.PathLike, **kwargs: Any) -> None:
        """Save the model and its processor. The stock method drops the processor, and copies this file."""
        self.model.save_pretrained(save_directory, **kwargs)
        self.processor.save_pretrained(save_directory)

    def _sanitize_parameters(self, **options: Any) -> tuple[dict, dict, dict]:
        if unknown := options.keys() - {*DEFAULTS, *SAMPLING}:
            raise TypeError(f"Unknown argument {min(unknown)!r}. The options are {', '.join([*DEFAULTS, *SAMPLING])}.")
        options = {name: value for name, value in options.items() if value is not None}
        for name in ("top_k", "max_new_tokens", "batch_size"):
            if not (isinstance(value := options.get(name, 1), Integral) and int(value) >= 1):
                raise ValueError(f"{name} must be a whole number, 1 or more, got {value!r}.")
        return options, {}, {}

    def preprocess(self, item: Any, **shared: Any) -> dict[str, Any]:
        """Check one input and tokenize its questions. Its video is not opened yet."""
        own = item if _is_row(item) else {"video": item}
        request = shared | {name: own[name] for name in ROW_FIELDS if own.get(name) is not None}
        for name in ("video", "question"):
            if request.get(name) is None:
                raise ValueError(f"The {name} is missing.")

        request["sampling"] = {name: request.get(name) for name in SAMPLING}
        Sampling(**request["sampling"])
        request["choices"] = _check_choices(request["choices"])
        if request["choices"] is None and request["top_k"] > MAX_BEAMS:
            raise ValueError(f"top_k can be at most {MAX_BEAMS} without choices, got {request['top_k']}.")

        request["is_single"] = not isinstance(request["question"], list | tuple)
        questions = [request["question"]] if request["is_single"] else request["question"]
        if not questions:
            raise ValueError("The list of questions is empty.")
        request["questions"] = [
            self.answerer.encode_question(check_text(question, "question"), request["choices"])
            for question in questions
        ]
        return request

    def _forward(self, requests: list[dict[str, Any]]) -> Iterator[list[Answer]]:
        """Answer requests that differ only in their questions."""
        options = {name: requests[0][name] for name in ("sampling", *DEFAULTS)}
        questions = [question for request in requests for question in request["questions"]]
        with self.device_placement():
            return iter(self.answerer.answer(requests[0]["video"], questions, **options))

    def postprocess(self, answers: Iterator[list[Answer]], request: dict[str, Any]) -> Any:
        own = list(islice(answers, len(request["questions"])))
        return own[0] if request["is_single"] else own

    def _answer_rows(self, items: Sequence[Any], shared: dict[str, Any], first_row: int | None = 0) -> list[Any]:
        requests = []
        groups: dict[Hashable, dict[Hashable, list[int]]] = defaultdict(lambda: defaultdict(list))
        for index, item in enumerate(items):
            try:
                request = self.preprocess(item, **shared)
            except (TypeError, ValueError) as error:
                raise error if first_row is None else type(error)(f"Input {first_row + index}: {error}") from None
            requests.append(request)
            groups[Segment.of(request).key][request["choices"]].append(index)

        results: list[Any] = [None] * len(requests)
        for indices in (indices for by_choices in groups.values() for indices in by_choices.values()):
            answers = self._forward([requests[index] for index in indices])
            for index in indices:
                results[index] = self.postprocess(answers, requests[index])
        return results

    def _stream(self, items: Iterable[Any], shared: dict[str, Any]) -> Iterator[Any]:
        remaining = iter(items)
        for first_row in count(0, shared["batch_size"]):
            if not (chunk := list(islice(remaining, shared["batch_size"]))):
                return
            yield from self._answer_rows(chunk, shared, first_row)


def _is_row(item: Any) -> bool:
    """A `datasets.Video` value is a mapping too, but has neither of these keys."""
    return isinstance(item, Mapping) and ("video" in item or "question" in item)


def _is_many(inputs: Any) -> bool:
    if isinstance(inputs, list | tuple):
        return not (inputs and is_frame(inputs[0]))
    is_stream = isinstance(inputs, Iterator) and not hasattr(inputs, "read")
    return is_stream or hasattr(inputs, "cast_column") or isinstance(inputs, torch.utils.data.Dataset)


def _check_choices(choices: Any) -> tuple[str, ...] | None:
    if choices is None:
        return None
    if not isinstance(choices, list | tuple) or not 0 < len(choices) <= MAX_CHOICES:
        raise ValueError(f"choices must be a list of 1 to {MAX_CHOICES:,} strings.")
    if len({check_text(choice, "choice") for choice in choices}) < len(choices):
        raise ValueError("choices must all differ.")
    return tuple(choices)
