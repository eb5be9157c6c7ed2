"""What the back ends that run a model in this process share: reading each video once, and batching its questions."""

import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Generator, Hashable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from itertools import groupby
from weakref import WeakKeyDictionary

import torch
from cachetools import LRUCache

from ...media import fingerprint, open_source
from ..cache import Cacheable, VideoCache
from ..generation import beam_count, check_generate_kwargs
from ..listener import Cancelled, Listener, stopping_when
from ..local_model import LocalModel
from ..prompts import Prompt, PromptBuilder
from ..prompts.base import ReadVideos, Spellings
from ..read_ahead import read_ahead
from ..requests import DEFAULT_MAX_NEW_TOKENS, MAX_BEAMS, REQUEST_ERRORS, Answer, Failure, Outcome, Request, Result
from .streaming import stream_answer
from .tasks import Task, batch_tasks, has_kept_a_listener_waiting, unfinished

# Videos that run together are padded to the longest, and a long one's KV cache takes gigabytes.
MAX_BATCH_BYTES = 2 * 2**30
REMEMBERED_CHOICE_LISTS = 64


@dataclass(frozen=True)
class Reading[Video]:
    """What a reader found: the videos' encoding if it was in the cache, or else their frames."""

    cache_key: Hashable
    cached: Video | None
    frames: ReadVideos | None
    transcript: str | None


class LocalBackend[Video: Cacheable](ABC):
    """A subclass says how to encode a video, and how to write answers and score spellings from that encoding.

    Args:
        cache_bytes: The most memory that encoded videos may take between calls.
        videos_per_batch: How many videos' questions run together.
    """

    def __init__(self, local: LocalModel, prompts: PromptBuilder, cache_bytes: int, videos_per_batch: int = 1) -> None:
        self.local = local
        self.model = local.model
        self.prompts = prompts
        self.cache: VideoCache[Video] = VideoCache(cache_bytes)
        self.videos_per_batch = videos_per_batch
        self._spellings: LRUCache[Hashable, list[Spellings]] = LRUCache(REMEMBERED_CHOICE_LISTS)
        self._spellings_lock = threading.Lock()
        self._familiarity: WeakKeyDictionary[Video, float] = WeakKeyDictionary()

    @abstractmethod
    def encode_videos(self, prompt: Prompt, frames: ReadVideos) -> Video:
        """Do the work that every question on these videos shares."""

    @abstractmethod
    def count_prompt_tokens(self, task: Task[Video]) -> int:
        """How much of the context the prompt takes from the answer."""

    @abstractmethod
    def write(self, tasks: Sequence[Task[Video]], request: Request) -> list[Outcome]:
        """Write each task's answers, with the options and the schema of `request`."""

    @abstractmethod
    def score_spellings(self, tasks: Sequence[Task[Video]]) -> list[float]:
        """The log probability of every spelling of every choice of every task, in that order."""

    def count_cached_tokens(self, task: Task[Video]) -> int:
        """How many of the prompt's tokens the model need not read, if the task's video was in the cache."""
        return 0

    def accepts(self, request: Request) -> bool:
        return True

    def check(self, request: Request) -> None:
        self._new_task(request)

    def clear_cache(self) -> None:
        self.cache.clear()

    def run(self, requests: Sequence[Request]) -> Generator[Outcome]:
        if self.local.refresh() != self.cache.weights_version:
            self.clear_cache()
            self.cache.weights_version = self.local.weights_version
        tasks = [self._task_or_failure(request) for request in requests]
        groups = [list(group) for _, group in groupby(tasks, key=lambda task: task.prefix_key)]
        videos = [group[0].request.videos for group in groups]

        waiting: list[Task[Video]] = []
        with closing(read_ahead(self._read, groups, videos, self.local.reader_threads)) as readings:
            for group, reading in zip(groups, readings, strict=True):
                self._attach_video(unfinished(group), reading)
                if self._batch_bytes([*waiting, *group]) > MAX_BATCH_BYTES:
                    yield from self._answer(waiting)
                    waiting = []
                waiting += group
                if self._is_full(waiting):
                    yield from self._answer(waiting)
                    waiting = []
        yield from self._answer(waiting)

    def stream(self, request: Request) -> Generator[str | Result]:
        def answer(listener: Listener) -> Outcome:
            (outcome,) = self.run([replace(request, listener=listener)])
            return outcome

        return stream_answer(answer)

    def _is_full(self, tasks: Sequence[Task[Video]]) -> bool:
        if has_kept_a_listener_waiting(tasks):
            return True
        num_videos = len({task.prefix_key for task in tasks})
        return num_videos >= self.videos_per_batch or len(tasks) >= tasks[0].request.generation.batch_size

    def _batch_bytes(self, tasks: Sequence[Task[Video]]) -> int:
        videos = {task.video for task in tasks if task.video is not None}
        if len(videos) < 2:
            return 0  # a lone video is not copied
        return len(videos) * max(video.nbytes for video in videos)

    def _new_task(self, request: Request) -> Task[Video]:
        check_generate_kwargs(request.generation.generate_kwargs)
        prompt = self.prompts.build(request)
        if prompt.text_tokens > self.prompts.context_length:
            raise ValueError(
                f"The question is too long: {prompt.text_tokens:,} tokens, "
                f"and the model takes {self.prompts.context_length:,}."
            )
        # Every row of a table may have the same hundreds of choices.
        key = (request.choices, request.lettered)
        with self._spellings_lock:
            if key not in self._spellings:
                self._spellings[key] = self.prompts.encode_choices(request)
            return Task(request, prompt, self._spellings[key])

    def _task_or_failure(self, request: Request) -> Task[Video]:
        try:
            return self._new_task(request)
        except REQUEST_ERRORS as error:
            return Task(request, Prompt([], 0), [], outcome=Failure(error))

    def _read(self, group: Sequence[Task[Video]]) -> Reading[Video] | None:
        """It may run on a reader's thread, so it leaves the model alone."""
        tasks = unfinished(group)
        if not tasks:
            return None
        with ExitStack() as stack:
            videos = []
            contents = []
            for stretch in tasks[0].request.videos:
                source = stack.enter_context(open_source(stretch.video, stretch.frame_rate))
                videos.append(replace(stretch, video=source))
                contents.append((fingerprint(source), stretch.settings))
            cache_key = (tasks[0].prompt.prefix_text, *contents)

            cached = self.cache.get(cache_key)
            frames = None
            if cached is None:
                # If only the longer questions do not fit, they alone fail, later.
                other_tokens = min(task.prompt.text_tokens + task.answer_tokens for task in tasks)
                frames = self.prompts.read_videos(videos, other_tokens)
            transcript = None
            if any(task.request.transcript is None for task in tasks):
                transcript = self.prompts.find_transcript(videos[0])
        return Reading(cache_key, cached, frames, transcript)

    def _attach_video(self, tasks: Sequence[Task[Video]], reading: Reading[Video] | Exception | None) -> None:
        """Give each task its encoded video, or the reason why it cannot have it."""
        if reading is None or not tasks:
            return
        started = time.monotonic()
        try:
            if isinstance(reading, Exception):
                raise reading
            with stopping_when(lambda: not unfinished(tasks)):
                video = self._encoded(tasks[0].prompt, reading)
        except (Cancelled, *REQUEST_ERRORS) as error:
            for task in tasks:
                task.outcome = Failure(error)
            return

        encoding_seconds = time.monotonic() - started
        for task in tasks:
            task.video = video
            task.encoding_seconds = encoding_seconds
            try:
                if reading.transcript and task.request.transcript is None:
                    task.prompt = self.prompts.build(replace(task.request, transcript=reading.transcript))
                self._fit_answer(task)
                self._note_usage(task, was_cached=reading.cached is not None)
            except REQUEST_ERRORS as error:
                task.outcome = Failure(error)

    def _encoded(self, prompt: Prompt, reading: Reading[Video]) -> Video:
        # Another name for the same content may have been encoded since this one was read.
        video = reading.cached or self.cache.get(reading.cache_key)
        if video is None:
            with self.local.running():
                frames = reading.frames or []
                familiarity = 1.0
                if self.local.calibrator:
                    frames, familiarity = self.local.calibrator.watch(frames)
                video = self.encode_videos(prompt, frames)
            self._familiarity[video] = familiarity
            self.cache.put(reading.cache_key, video)
        return video

    def _fit_answer(self, task: Task[Video]) -> None:
        """Settle `max_new_tokens`, now that the prompt's length is known."""
        prompt_tokens = self.count_prompt_tokens(task)
        room = self.prompts.context_length - prompt_tokens
        if task.answer_tokens > room:
            raise ValueError(
                f"The prompt is too long: it takes {prompt_tokens:,} tokens and the answer {task.answer_tokens:,}, and "
                f"the model takes {self.prompts.context_length:,}. "
                "Shorten the question, or lower num_frames or max_new_tokens."
            )
        options = task.request.generation
        limit = options.max_new_tokens or min(DEFAULT_MAX_NEW_TOKENS, room)
        task.request = replace(task.request, generation=replace(options, max_new_tokens=limit))

    def _note_usage(self, task: Task[Video], was_cached: bool) -> None:
        if listener := task.request.listener:
            # A model with a separate decoder takes none of the answer's context for its prompt.
            listener.usage.prompt_tokens += self.count_prompt_tokens(task) or task.prompt.text_tokens
            if was_cached:
                listener.usage.cached_tokens += self.count_cached_tokens(task)

    def _answer(self, tasks: Sequence[Task[Video]]) -> Iterator[Outcome]:
        for planned in batch_tasks(unfinished(tasks), self.model):
            batch = unfinished(planned)  # some may have been stopped during the batch before
            if not batch:
                continue
            try:
                with self.local.running():
                    outcomes = self._rank_choices(batch) if batch[0].choices else self._write_enough(batch)
            except REQUEST_ERRORS as error:
                outcomes = [Failure(error)] * len(batch)
            for task, outcome in zip(batch, outcomes, strict=True):
                if self.local.calibrator:
                    outcome = self.local.calibrator.rescore(
                        outcome, task.request, self._familiarity[task.encoded_video]
                    )
                task.outcome = outcome
        for task in tasks:
            task.video = None  # a long call would otherwise hold every video until it ends
            assert task.outcome is not None
            yield task.outcome

    def _write_enough(self, tasks: Sequence[Task[Video]]) -> list[Outcome]:
        """Beams can spell the same text. A task that is left with too few answers gets one wider search."""
        request = tasks[0].request
        options = request.generation
        outcomes = self.write(tasks, request)
        wider = replace(options, num_beams=min(2 * beam_count(options, self.model), MAX_BEAMS))
        for index, outcome in enumerate(outcomes):
            if isinstance(outcome, Result) and len(outcome.answers) < options.top_k:
                (outcomes[index],) = self.write([tasks[index]], replace(request, generation=wider))
        return outcomes

    def _rank_choices(self, tasks: Sequence[Task[Video]]) -> list[Outcome]:
        spelling_scores = iter(self.score_spellings(tasks))
        outcomes: list[Outcome] = []
        for task in tasks:
            # A choice's probability is the sum over its spellings.
            log_probabilities = []
            for spellings in task.choices:
                scores = [next(spelling_scores) for _ in spellings]
                log_probabilities.append(torch.tensor(scores, dtype=torch.float64).logsumexp(0))
            probabilities = torch.stack(log_probabilities).softmax(0).tolist()
            outcomes.append(Result(tuple(map(Answer, task.request.choices or (), probabilities, strict=True))))
        return outcomes


def spelling_log_probability(logits: torch.Tensor, spelling: Sequence[int]) -> float:
    """`logits` has a row for each token of the spelling: the one that predicts it."""
    log_probabilities = logits.float().log_softmax(-1)
    return log_probabilities[range(len(spelling)), spelling].sum().item()
