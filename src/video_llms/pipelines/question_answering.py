"""The `video-question-answering` pipeline."""

from collections.abc import Generator, Sequence
from contextlib import closing
from typing import Any

from ..search import Question
from ..text import check_text
from .answering import ANSWERING_DEFAULTS, AnsweringPipeline, AnsweringTask
from .task import Arguments, checked_questions


class QuestionAnswering(AnsweringTask):
    """The task, for a model here or on a server."""

    defaults = ANSWERING_DEFAULTS | {"choices": None, "search": True}
    row_fields = (
        *("video", "start", "end", "frame_rate", "transcript"),
        *("question", "choices", "schema", "history", "system"),
    )
    text_key = "answer"
    gives_moments = True

    def __call__(self, video: Any = None, question: str | Sequence[str] | None = None, **options: Any) -> Any:
        """
        Args:
            video: Anything that `load_video` takes, or a dict with `video` and `question`, or a list, generator or data
                set of either. A dict's `video` may be a list of videos to ask about together. It may have its own
                `choices`, `schema`, `transcript`, `history`, `system`, `start`, `end` and `frame_rate`.
            question: One question or a list, for the inputs that have none of their own.
            choices: Rank these answers, with scores that sum to 1, instead of writing one.
            schema: A JSON Schema or a Pydantic class. A finished answer is then JSON text that follows it.
            history: The earlier turns, as `{"role", "content"}`. The video is shown in the user's first.
            system: A system prompt.
            transcript: What is said, as text or as `load_transcript` gives it. False for none. By default it is looked
                up, in subtitles or by Whisper.
            search: With False, the model gets its usual sample of all the video, whatever the length and the question.
            top_k: How many answers to give for each question, best first. 1 by default.
            num_beams: The width of the search. By default the model's own, and at least `top_k`.
            temperature, top_p, do_sample: Any of these turns sampling on. By default, decoding is greedy.
            max_new_tokens: The longest answer. By default 1,024, or what the model's context has room for.
            generate_kwargs: More arguments for `generate`, such as `repetition_penalty`.
            start, end, num_frames, fps, frame_rate: As for `load_video`. By default, the model's own sampling.
            max_pixels: The most pixels in a frame, for a model that takes any size. By default, its authors' budget.
            batch_size: How many questions run together, and how many rows of a generator are read ahead. 32 by default.
            errors: With `"return"`, an input that fails gives `{"error": str}`. By default it raises.

        Returns:
            A list of `{"answer", "score", "finish_reason", "moments"}`, or one such list for each of a list of
            questions. For a list of inputs, a list of these results; for a generator or a data set, an iterator over
            them. `moments` has the `{"start", "end"}` that the answer rests on, and is empty if nothing was found.
        """
        return self._run(video, options, question=question)

    def preprocess(self, arguments: Arguments) -> list[Question]:
        return self._questions(arguments, checked_questions(arguments))

    def stream(self, video: Any, question: str, **options: Any) -> Generator[str]:
        """Yields the answer so far after each token, and the whole answer last. Closing it stops the work.

        It takes the options of a call. `video` may be a list of videos to ask about together.
        """
        with closing(self.stream_results(video, question, **options)) as results:
            for result in results:
                yield result["answer"]

    def stream_results(self, video: Any, question: str, **options: Any) -> Generator[dict[str, Any]]:
        """As `stream`, but yields `{"answer"}` so far, and last the best result as a call gives it.

        Only that last one has `score`, `finish_reason` and `moments`.
        """
        with closing(self.answerer.stream(self.prepare(video, question, **options))) as updates:
            for update in updates:
                yield {"answer": update} if isinstance(update, str) else self._as_dicts(update)[0]

    def prepare(self, video: Any, question: str, **options: Any) -> Question:
        """One checked question, for a caller that gives questions to `answerer` itself. The video is not opened."""
        row = {"video": video, "question": check_text(question, "question")}
        (checked,) = self.preprocess(self._arguments_of(row, self._shared_arguments(options)))
        return checked


class VideoQuestionAnsweringPipeline(QuestionAnswering, AnsweringPipeline):
    """Answers questions about videos, with a Hub video-language model or one of ours.

    A video is decoded and encoded once for all its questions, and kept for later calls. A long one is indexed,
    and each question is answered from the moments that it needs.

    Example:
        >>> qa = pipeline("video-question-answering")
        >>> qa("clip.mp4", "Where is it?", choices=["kitchen", "street"])[0].keys()
        dict_keys(['answer', 'score', 'finish_reason', 'moments'])
    """
