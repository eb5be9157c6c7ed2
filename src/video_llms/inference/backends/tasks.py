"""A request on its way through a local back end, and which of them can run together."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass

from transformers import PreTrainedModel

from ..generation import OWN_STOP_ARGUMENTS, beam_count
from ..listener import Cancelled, Listener, is_stopped
from ..prompts import Prompt
from ..prompts.base import Spellings
from ..requests import Failure, Outcome, Request

MIN_ANSWER_TOKENS = 64  # that a prompt must leave room for, unless `max_new_tokens` says otherwise
MAX_TOKENS_PER_PASS = 1024  # bounds the attention mask, which grows with the square, and the logits
MAX_LISTENED_ENCODING_SECONDS = 2.0  # for the videos of one batch


@dataclass(eq=False)
class Task[Video]:
    """
    Attributes:
        choices: Each choice's spellings. Empty if the answer is to be written.
        video: The back end's encoding of the request's videos, once it has one.
        encoding_seconds: How long it took to get `video`.
        outcome: Set once the task has been answered or has failed.
    """

    request: Request
    prompt: Prompt
    choices: list[Spellings]
    video: Video | None = None
    encoding_seconds: float = 0.0
    outcome: Outcome | None = None

    @property
    def prefix_key(self) -> Hashable:
        """Equal for tasks that can share one encoding of their videos."""
        return self.request.videos_key, self.prompt.prefix_text

    @property
    def answer_tokens(self) -> int:
        """The room that the answer needs."""
        if self.choices:
            return max(len(spelling) for spellings in self.choices for spelling in spellings)
        return self.request.generation.max_new_tokens or MIN_ANSWER_TOKENS

    @property
    def encoded_video(self) -> Video:
        assert self.video is not None
        return self.video


def unfinished[Video](tasks: Sequence[Task[Video]]) -> list[Task[Video]]:
    """The tasks that still need work. One whose listener has asked to stop is finished here."""
    for task in tasks:
        if task.outcome is None and is_stopped(task.request.listener):
            task.outcome = Failure(Cancelled())
    return [task for task in tasks if task.outcome is None]


def has_kept_a_listener_waiting(tasks: Sequence[Task]) -> bool:
    """Where videos are slow to encode, a larger batch saves little, and each one more delays all the answers."""
    seconds_by_video = {task.prefix_key: task.encoding_seconds for task in tasks}
    return any(listeners_of(tasks)) and sum(seconds_by_video.values()) > MAX_LISTENED_ENCODING_SECONDS


def listeners_of(tasks: Sequence[Task]) -> list[Listener | None]:
    return [task.request.listener for task in tasks]


def batch_tasks[Video](tasks: Sequence[Task[Video]], model: PreTrainedModel) -> list[list[Task[Video]]]:
    """Each task joins the latest batch that has its options, if there is room in it."""
    batches: list[list[Task[Video]]] = []
    for task in tasks:
        latest = next((batch for batch in reversed(batches) if _have_equal_options(batch[0], task)), None)
        if latest and _has_room(latest, task, model):
            latest.append(task)
        else:
            batches.append([task])
    return batches


def passes[Item](items: Sequence[Item], lengths: Sequence[int]) -> Iterator[list[Item]]:
    """Runs of items with at most `MAX_TOKENS_PER_PASS` tokens in all. A longer item runs alone."""
    batch: list[Item] = []
    tokens = 0
    for item, length in zip(items, lengths, strict=True):
        if batch and tokens + length > MAX_TOKENS_PER_PASS:
            yield batch
            batch = []
            tokens = 0
        batch.append(item)
        tokens += length
    if batch:
        yield batch


def _have_equal_options(first: Task, second: Task) -> bool:
    if first.choices or second.choices:
        return bool(first.choices and second.choices)
    return (first.request.generation, first.request.schema) == (second.request.generation, second.request.schema)


def _has_room(batch: Sequence[Task], task: Task, model: PreTrainedModel) -> bool:
    options = task.request.generation
    if options.generate_kwargs.keys() & OWN_STOP_ARGUMENTS:
        return False
    rows = len(batch) + 1
    if not task.choices:
        rows *= beam_count(options, model)
    # A video's questions are packed into one sequence.
    tokens = sum(len(other.prompt.suffix_ids) for other in [*batch, task] if other.video is task.video)
    return rows <= options.batch_size and tokens <= MAX_TOKENS_PER_PASS
