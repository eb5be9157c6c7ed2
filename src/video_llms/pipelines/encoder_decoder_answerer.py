"""The answerer for models with a separate decoder, which can write for several videos at once."""

from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple, Self

import torch
from transformers import DynamicCache, EncoderDecoderCache

from ..media import open_source
from ..models.encoder_decoder import Memory, VideoEncoderDecoder
from ..models.encoder_decoder_processing import EncoderDecoderProcessor
from ..models.processing import pad_tokens
from .answerer import Answerer, Batch, Job
from .branches import Branch, Step
from .search import batches


class EmbeddedVideo(NamedTuple):
    features: torch.Tensor | Sequence[torch.Tensor]

    @property
    def nbytes(self) -> int:
        return sum(part.nbytes for part in self.features)


class EncoderDecoderAnswerer(Answerer):
    prompter: EncoderDecoderProcessor

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.max_length = self.prompter.max_length

    def _batches(self, jobs: Sequence[Job], size: int, answer_length: Callable[[Job], int]) -> Iterator[Batch]:
        if max(map(answer_length, jobs), default=0) > self.max_length:
            raise ValueError(f"The model writes at most {self.max_length:,} tokens. Lower max_new_tokens.")
        start = [self.model.config.decoder_start_token_id]
        no_prefix = torch.empty(0, dtype=torch.long, device=self.model.device)
        memories = (row for job in self._reading_ahead(jobs) for row in self._memories(job, size))
        while rows := list(islice(memories, size)):
            steps: list[Step] = [(Branch(state=index), start) for index in range(len(rows))]
            yield Batch(DecoderBrancher(self.model, Memory.stack(rows)), steps, no_prefix)

    def _memories(self, job: Job, size: int) -> Iterator[Memory]:
        def embed(frames: Any) -> EmbeddedVideo:
            inputs = self.prompter.encode_video(frames)
            return EmbeddedVideo(self.model.read_video(**inputs.to(self.model.device)))

        with open_source(job.video) as source:
            video, said = self.videos.get(source, job.sampling, embed).features, None
            if any(question.transcript is None for question in job.questions):
                said = self.prompter.find_transcript(source, job.sampling.get("start"), job.sampling.get("end"))
        prompts = [
            self.prompter.encode_question(it.prompt, said if it.transcript is None else it.transcript)
            for it in job.questions
        ]
        for batch in batches(prompts, len, size):
            text = {name: value.to(self.model.device) for name, value in self.prompter.pad(batch).items()}
            memory = self.model.encode(video, **text, video_index=text["input_ids"].new_zeros(len(batch)))
            yield from map(memory.select, range(len(batch)))


class DecoderBrancher:
    """Runs branches as the rows of a batch. A branch's state is its row in the last step, or in `memory` at first.

    A step replaces the one before it, and only a first step may have tokens of unequal lengths.
    """

    def __init__(self, model: VideoEncoderDecoder, memory: Memory) -> None:
        self.model, self.memory = model, memory
        self.cache = EncoderDecoderCache(DynamicCache(), DynamicCache())

    def fork(self) -> Self:
        return type(self)(self.model, self.memory)

    def extend(self, steps: Sequence[Step], every_token: bool = False) -> list[tuple[Branch, torch.Tensor]]:
        parents = torch.tensor([branch.state for branch, _ in steps], device=self.model.device)
        self.memory = self.memory.select(parents)
        self.cache.batch_select_indices(parents)
        token_ids = pad_tokens([list(tokens) for _, tokens in steps], 0)["input_ids"].to(self.model.device)
        logits = self.model.decode(self.memory, token_ids, self.cache).float()
        return [
            (
                Branch((*branch.token_ids, *tokens), row),
                logits[row, 0 if every_token else len(tokens) - 1 : len(tokens)],
            )
            for row, (branch, tokens) in enumerate(steps)
        ]
