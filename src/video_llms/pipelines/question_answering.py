"""The `video-question-answering` pipeline."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from queue import SimpleQueue
from typing import Any

from transformers import PreTrainedModel, ProcessorMixin

from ..media import VideoSource
from ..models.encoder_decoder import VideoEncoderDecoder
from ..models.hub import HubPrompter
from ..models.processing import Prompter
from ..text import check_text
from .answerer import Answerer, Job, Question
from .base import COUNTS, Request, VideoPipeline, checked_questions
from .causal_answerer import CausalAnswerer
from .encoder_decoder_answerer import EncoderDecoderAnswerer
from .video_store import DEFAULT_CACHE_BYTES

MAX_CHOICES, MAX_BEAMS = 10_000, 64


class VideoQuestionAnsweringPipeline(VideoPipeline):
    """Answers questions about videos, with a Hub video-language model or one of ours.

    A video is decoded and encoded once for all its questions. Up to `cache_bytes` of encoded videos are kept for later
    calls. With `shortcuts=False`, SmolVLM models encode every sampled frame, and use no int8. With
    `calibrate=False`, they rank `choices` by plain probability, as other models do.

    Example:
        >>> qa = pipeline("video-question-answering")
        >>> qa("clip.mp4", "Where is it?", choices=["kitchen", "street"])[0].keys()
        dict_keys(['answer', 'score'])
    """

    defaults = {"top_k": 1, "num_beams": None, "max_new_tokens": 64, "batch_size": 32}
    defaults |= {"choices": None, "transcript": None}
    row_fields: tuple[str, ...] = ("video", "question", "choices", "transcript", "start", "end")

    def __init__(
        self,
        *args: Any,
        cache_bytes: int = DEFAULT_CACHE_BYTES,
        shortcuts: bool = True,
        calibrate: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(*args, **kwargs)
        self.answerer = _answerer_for(self.model, self.processor, cache_bytes, shortcuts, calibrate)

    def __call__(self, video: Any = None, question: str | Sequence[str] | None = None, **options: Any) -> Any:
        """
        Args:
            video: Anything that `load_video` takes, or a dict with `video` and `question`, or a list, generator or data
                set of either. A dict may have its own `choices`, `transcript`, `start` and `end`.
            question: One question or a list, for the inputs that have none of their own.
            choices: Rank these answers, with scores that sum to 1, instead of writing one.
            top_k: How many answers to give for each question, best first.
            num_beams: The width of the search. By default the model's own, and at least `top_k`.
            transcript: What is said in the video. A model trained on speech looks it up if it is not given.
            start, end, num_frames, fps: As for `load_video`. By default, the model's own sampling of the whole video.
            max_new_tokens: The longest answer.
            batch_size: How many questions run together, and how many rows of a generator or data set are read ahead.

        Returns:
            A list of `{"answer", "score"}`, or one such list for each of a list of questions. For a list of inputs, a
            list of these results; for a generator or a data set, an iterator over them.
        """
        return self._run(video, options, question=question)

    def preprocess(self, item: Any, **shared: Any) -> Request:
        request = super().preprocess(item, **shared)
        questions = checked_questions(request)
        choices = _check_choices(request.get("choices"))
        for name in ("top_k", "num_beams"):
            if choices is None and (request[name] or 1) > MAX_BEAMS:
                raise ValueError(f"{name} can be at most {MAX_BEAMS} without choices, got {request[name]}.")
        if (transcript := request["transcript"]) is not None:
            transcript = check_text(transcript, "transcript", allow_empty=True)
        request["questions"] = [Question(self.answerer.prompt(it, choices), choices, transcript) for it in questions]
        return request

    def stream(self, video: VideoSource, question: str, **options: Any) -> Iterator[str]:
        """Yields the answer so far after each token, and the whole answer last. Takes the options of a call."""
        texts: SimpleQueue[str | None] = SimpleQueue()
        row = {"video": video, "question": check_text(question, "question")}
        with ThreadPoolExecutor(1) as thread:
            answers = thread.submit(self._run, row, options, on_text=texts.put)
            answers.add_done_callback(lambda _: texts.put(None))
            # A character of several bytes can be cut between two tokens.
            yield from (text.rstrip("\N{REPLACEMENT CHARACTER}") for text in iter(texts.get, None))
            yield answers.result()[0]["answer"]

    def read_ahead(self, item: Any, **options: Any) -> None:
        request = VideoPipeline.preprocess(
            self, item, **self._preprocess_params | self._sanitize_parameters(**options)[0]
        )
        self.answerer.read_ahead(request["video"], request["sampling"])

    def _answer(self, requests: Sequence[Request]) -> list[Any]:
        jobs = [Job(it["video"], it["sampling"], it["questions"]) for it in requests]
        return self.answerer.answer(
            jobs, on_text=requests[0].get("on_text"), **{name: requests[0][name] for name in COUNTS}
        )


def _answerer_for(
    model: PreTrainedModel, processor: ProcessorMixin, cache_bytes: int, shortcuts: bool, calibrate: bool
) -> Answerer:
    if hasattr(model, "answerer"):
        model, processor = model.answerer, processor.answerer
    if not model.can_generate():
        raise ValueError(f"{model.name_or_path or type(model).__name__} writes no text. It can only track.")
    prompter = processor if isinstance(processor, Prompter) else HubPrompter(model, processor, shortcuts)
    kind = EncoderDecoderAnswerer if isinstance(model, VideoEncoderDecoder) else CausalAnswerer
    return kind(model, prompter, cache_bytes, calibrate and isinstance(prompter, HubPrompter) and prompter.is_smolvlm)


def _check_choices(choices: Any) -> tuple[str, ...] | None:
    if choices is None:
        return None
    if not isinstance(choices, list | tuple) or not 0 < len(choices) <= MAX_CHOICES:
        raise ValueError(f"choices must be a list of 1 to {MAX_CHOICES:,} strings.")
    if len({check_text(choice, "choice") for choice in choices}) < len(choices):
        raise ValueError("choices must all differ.")
    return tuple(choices)
