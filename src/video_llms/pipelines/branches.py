"""Many continuations of one video prefix."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any, Protocol, Self

import torch
from transformers import PreTrainedModel

from ..models.packing import additive_mask, can_pack
from .prefix import VideoPrefix


@dataclass(frozen=True)
class Branch:
    """The tokens after the prefix, and whatever the `Brancher` that made it needs to go on from them."""

    token_ids: tuple[int, ...] = ()
    state: Any = None


Step = tuple[Branch, Sequence[int]]


class Brancher(Protocol):
    def extend(self, steps: Sequence[Step], every_token: bool = False) -> list[tuple[Branch, torch.Tensor]]:
        """Add tokens to the branches of the last step. Gives each new branch and the logits after its last new token,
        or after each new token: `(1 or tokens, vocabulary)`."""

    def fork(self) -> Self:
        """A brancher for more steps from the branches so far, whose memory is freed when it is dropped."""


def brancher_for(model: PreTrainedModel, prefix: VideoPrefix) -> Brancher:
    return PackedBrancher(model, prefix) if can_pack(model) else SeparateBrancher(model, prefix)


class PackedBrancher:
    """Runs all branches as one sequence. A branch's state is the slots of the cache that its tokens fill."""

    def __init__(self, model: PreTrainedModel, prefix: VideoPrefix) -> None:
        self.model, self.prefix = model, prefix
        self.cache = _share(prefix.cache)

    def fork(self) -> Self:
        twin = copy.copy(self)
        twin.cache = _share(self.cache)
        return twin

    def extend(self, steps: Sequence[Step], every_token: bool = False) -> list[tuple[Branch, torch.Tensor]]:
        filled, device = self.cache.get_seq_length(), self.model.device
        lengths = [len(tokens) for _, tokens in steps]
        ends = list(accumulate(lengths))

        visible = torch.zeros(ends[-1], filled + ends[-1], dtype=torch.bool)
        visible[:, : len(self.prefix.token_ids)] = True
        branches: list[Branch] = []
        offsets: list[int] = []
        for (branch, tokens), end in zip(steps, ends, strict=True):
            slots = [*(branch.state or ()), *range(filled + end - len(tokens), filled + end)]
            visible[end - len(tokens) : end, slots] = True
            offsets += range(len(branch.token_ids), len(slots))
            branches.append(Branch((*branch.token_ids, *tokens), slots))

        # With no mask, heads that share keys read them in place, where a mask has them copied.
        mask = (
            None
            if ends[-1] == 1 and visible.all()
            else additive_mask(visible.tril(filled)[None].to(device), self.model.dtype)
        )
        logits = self.model(
            input_ids=torch.tensor([[token for _, tokens in steps for token in tokens]], device=device),
            attention_mask=mask,
            position_ids=self.prefix.next_position + torch.tensor(offsets, device=device),
            cache=self.cache,
            use_cache=True,
            logits_to_keep=0 if every_token else torch.tensor(ends, device=device) - 1,
        ).logits[0]
        return list(zip(branches, logits.float().split(lengths if every_token else 1), strict=True))


class SeparateBrancher:
    """Runs branches one by one, for models that a mask cannot steer. A branch's state is its own copy of the cache."""

    def __init__(self, model: PreTrainedModel, prefix: VideoPrefix) -> None:
        self.model, self.prefix = model, prefix

    def fork(self) -> Self:
        return self

    def extend(self, steps: Sequence[Step], every_token: bool = False) -> list[tuple[Branch, torch.Tensor]]:
        return [self._extend(branch, tokens, every_token) for branch, tokens in steps]

    def _extend(self, branch: Branch, tokens: Sequence[int], every_token: bool) -> tuple[Branch, torch.Tensor]:
        cache, device = copy.deepcopy(self.prefix.cache if branch.state is None else branch.state), self.model.device
        logits = self.model(
            input_ids=torch.tensor([tokens], device=device),
            position_ids=self.prefix.next_position + len(branch.token_ids) + torch.arange(len(tokens), device=device),
            cache=cache,
            use_cache=True,
            logits_to_keep=0 if every_token else 1,
        ).logits[0]
        return Branch((*branch.token_ids, *tokens), cache), logits.float()


def _share(cache: Any) -> Any:
    """A cache that starts with the same tensors. Full-attention layers replace theirs, and never write to them."""
    twin = copy.copy(cache)
    twin.layers = [copy.copy(layer) for layer in cache.layers]
    return twin
