"""A chat request as a question for the pipeline."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from ..inference import Listener, Stretch
from ..inference.requests import Role
from ..pipelines.question_answering import QuestionAnswering
from ..search import Question
from .errors import field_error
from .protocol import ChatRequest, GenerateOptions
from .videos import SentVideo

# The request's fields that are the pipeline's options too.
SHARED_NAMES = {
    *("temperature", "top_p", "do_sample", "num_beams", "choices", "search", "transcript"),
    *("start", "end", "num_frames", "max_pixels"),
}


@dataclass(frozen=True)
class Turn:
    role: Role
    text: str
    videos: list[SentVideo]


@dataclass(frozen=True)
class Conversation:
    """All that the model's thread needs of a request. It leaves out the data URLs, which would fill the memory.

    Attributes:
        options: Keyword arguments for the pipeline.
        seed: For sampling.
    """

    turns: list[Turn]
    options: dict[str, Any]
    fps: float | None
    timestamps: tuple[float, ...] | None
    seed: int | None

    @classmethod
    def of(cls, chat: ChatRequest, videos: Sequence[SentVideo]) -> Self:
        options = chat.model_dump(include=SHARED_NAMES)
        options["max_new_tokens"] = chat.max_completion_tokens or chat.max_tokens
        options["top_k"] = chat.n
        options["schema"] = chat.response_format.definition
        if generate_kwargs := chat.model_dump(include=set(GenerateOptions.model_fields), exclude_none=True):
            options["generate_kwargs"] = generate_kwargs
        timestamps = tuple(sorted(chat.timestamps)) if chat.timestamps else None
        return cls(_turns(chat, videos), options, chat.fps, timestamps, chat.seed)

    @property
    def videos(self) -> list[SentVideo]:
        return [video for turn in self.turns for video in turn.videos]

    def question(self, qa: QuestionAnswering, listener: Listener) -> Question:
        """It uses the model's tokenizer, so it is for the model's thread. Raises as the pipeline does."""
        *earlier, last = self.turns
        text = last.text
        if last.videos and not text.strip():
            text = qa.caption_prompt
        history = [{"role": turn.role, "content": turn.text} for turn in earlier]
        question = qa.prepare([video.source for video in self.videos], text, history=history, **self.options)

        # The pipeline shows all videos in the first turn. Here each stays in the turn that it was sent in.
        stretches = map(self._sampled, question.request.videos)
        messages = list(question.request.messages)
        first = len(messages) - len(self.turns)  # the pipeline may have a system prompt of its own
        for index, turn in enumerate(self.turns, first):
            messages[index] = replace(messages[index], videos=tuple(next(stretches) for _ in turn.videos))
        return replace(question, request=replace(question.request, messages=tuple(messages), listener=listener))

    def _sampled(self, stretch: Stretch) -> Stretch:
        """The request's way of sampling replaces the number of frames that the server was started with."""
        if self.fps is None and self.timestamps is None:
            return stretch
        return replace(stretch, num_frames=None, fps=self.fps, timestamps=self.timestamps)


def _turns(chat: ChatRequest, videos: Sequence[SentVideo]) -> list[Turn]:
    instructions = []
    turns = []
    for index, message in enumerate(chat.messages):
        if message.role == "user" or message.role == "assistant":
            turns.append(Turn(message.role, message.text, [video for video in videos if video.turn == index]))
        elif turns:
            raise field_error(f"messages[{index}]", f"a {message.role} message must come before the conversation.")
        elif message.text.strip():
            instructions.append(message.text)
    if instructions:
        turns.insert(0, Turn("system", "\n\n".join(instructions), []))
    return turns
