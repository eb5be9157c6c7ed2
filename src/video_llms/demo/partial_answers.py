"""Watch an answer as it is written, during an ordinary call of the pipeline, which also gives its moments."""

from collections.abc import Callable
from typing import Any

import torch
from transformers import PreTrainedTokenizerBase, StoppingCriteria


class AnswerWatcher(StoppingCriteria):
    """Passes the answer so far to `on_text` after each token. It never ends an answer itself."""

    def __init__(self, tokenizer: PreTrainedTokenizerBase, on_text: Callable[[str], None]) -> None:
        self._tokenizer = tokenizer
        self._on_text = on_text
        self._prompt_length = 0
        self._last_length: int | None = None

    def __call__(self, input_ids: torch.Tensor, scores: Any, **kwargs: Any) -> torch.Tensor:
        rows, length = input_ids.shape
        # A question about a long video can take several answers, one for each chapter.
        is_first_token = self._last_length != length - 1
        if is_first_token:
            self._prompt_length = length - 1
        self._last_length = length

        text = self._tokenizer.decode(input_ids[0, self._prompt_length :], skip_special_tokens=True)
        # A character of several bytes can be cut between two tokens.
        self._on_text(text.strip().rstrip("\N{REPLACEMENT CHARACTER}"))
        return torch.zeros(rows, dtype=torch.bool, device=input_ids.device)
