"""The fast back end for decoder-only models: the videos are read once, and all questions branch from that."""

from collections.abc import Iterator, Sequence
from functools import cached_property

from ...models.packing import can_pack
from ...models.processing import pad_tokens
from ..generation import write_answers
from ..prompts import Prompt
from ..prompts.base import ReadVideos
from ..requests import Outcome, Request
from .branches import Branch, Branches, PackedBranches, SeparateBranches, Step
from .branching_model import BranchingModel
from .local import LocalBackend, spelling_log_probability
from .prefix import FrameEncoder, VideoPrefix
from .tasks import Task, listeners_of, passes

# These ask `generate` to manage the KV cache or to call the model itself.
PLAIN_GENERATE_ARGUMENTS = {
    "cache_config",
    "cache_implementation",
    "compile_config",
    "guidance_scale",
    "prefill_chunk_size",
    "use_cache",
}


class SharedPrefixBackend(LocalBackend[VideoPrefix]):
    def accepts(self, request: Request) -> bool:
        return not request.generation.generate_kwargs.keys() & PLAIN_GENERATE_ARGUMENTS

    def clear_cache(self) -> None:
        super().clear_cache()
        self._frame_encoder.cache.clear()

    def encode_videos(self, prompt: Prompt, frames: ReadVideos) -> VideoPrefix:
        inputs = self.prompts.prefix_inputs(prompt, frames, self.model.device)
        return VideoPrefix.prefill(self.model, inputs, self._frame_encoder)

    def count_prompt_tokens(self, task: Task[VideoPrefix]) -> int:
        return len(task.encoded_video.token_ids) + len(task.prompt.suffix_ids)

    def count_cached_tokens(self, task: Task[VideoPrefix]) -> int:
        return len(task.encoded_video.token_ids)

    def write(self, tasks: Sequence[Task[VideoPrefix]], request: Request) -> list[Outcome]:
        outcomes = []
        for batch, branches, questions in self._branch(tasks):
            # The model reads none of these, but a repetition penalty counts the prompt's tokens too.
            prompts = [task.encoded_video.token_ids.tolist() + task.prompt.suffix_ids for task in batch]
            padded = pad_tokens(prompts, self.prompts.end_token_ids[0], side="left")
            inputs = {name: value.to(self.model.device) for name, value in padded.items()}
            prompt_length = inputs["input_ids"].shape[1]
            model = BranchingModel(self.model, branches, questions, prompt_length, self.prompts.end_token_ids)
            outcomes += write_answers(model, inputs, self.prompts, request, listeners_of(batch))
        return outcomes

    def score_spellings(self, tasks: Sequence[Task[VideoPrefix]]) -> list[float]:
        scores = []
        for batch, branches, questions in self._branch(tasks):
            # The logits after a question score each spelling's first token.
            stems, first_logits = branches.extend(questions)
            first_tokens = first_logits.float().log_softmax(-1).cpu()
            steps = []
            for task, stem, log_probabilities in zip(batch, stems, first_tokens, strict=True):
                for spellings in task.choices:
                    steps += [(log_probabilities[spelling[0]].item(), Step(stem, spelling)) for spelling in spellings]
            rests = _score_later_tokens(branches, [step for _, step in steps])
            scores += [first + rest for (first, _), rest in zip(steps, rests, strict=True)]
        return scores

    @cached_property
    def _can_pack(self) -> bool:
        return can_pack(self.model)

    @cached_property
    def _frame_encoder(self) -> FrameEncoder:
        return FrameEncoder(self.local)

    def _branch(
        self, tasks: Sequence[Task[VideoPrefix]]
    ) -> Iterator[tuple[Sequence[Task[VideoPrefix]], Branches, list[Step]]]:
        """Tasks that run together, their branches, and the step that reads each one's question."""
        packs = self._can_pack
        # Without packing, each question holds a copy of the KV cache, so they go one at a time.
        for batch in [tasks] if packs else [[task] for task in tasks]:
            prefixes = list(dict.fromkeys(task.encoded_video for task in batch))
            branches = PackedBranches(self.model, prefixes) if packs else SeparateBranches(self.model, prefixes)
            questions = [Step(Branch(prefixes.index(task.encoded_video)), task.prompt.suffix_ids) for task in batch]
            yield batch, branches, questions


def _score_later_tokens(branches: Branches, spellings: Sequence[Step]) -> list[float]:
    """The log probability of each spelling's tokens after the first."""
    scores = [0.0] * len(spellings)
    longer = [index for index, spelling in enumerate(spellings) if len(spelling.token_ids) > 1]
    for indices in passes(longer, [len(spellings[index].token_ids) - 1 for index in longer]):
        steps = [Step(spellings[index].branch, spellings[index].token_ids[:-1]) for index in indices]
        for index, logits in zip(indices, branches.peek(steps), strict=True):
            scores[index] = spelling_log_probability(logits, spellings[index].token_ids[1:])
    return scores
