"""Language models that mark answers: a local one, or one behind an OpenAI-compatible endpoint."""

from functools import cached_property
from typing import Any

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer, LogitsProcessorList

from ..checkpoints import checkpoint_identity
from ..endpoint import Endpoint, ServerError
from ..hardware import best_device, best_dtype
from ..schemas import SchemaLogitsProcessor
from ..text import encode_in_template
from .judge_prompts import Prompt

# Stands for the case in the chat template, so that the case can be tokenised as plain text, without special tokens.
CASE_MARKER = "CASEGOESHERE"
# A valid reply has fewer characters than this, so it has fewer tokens too.
MAX_REPLY_TOKENS = 40


class JudgeFailure(Exception):
    """One case could not be marked."""


class EndpointJudge:
    """A chat model on a server."""

    def __init__(self, model: str, url: str, api_key: str | None, concurrency: int) -> None:
        self._endpoint = Endpoint(url, model, api_key)
        self.name = self._endpoint.name
        self.identity = self._endpoint.name
        self.concurrency = concurrency
        self._descriptions: dict[str, str] = {}

    def check(self) -> None:
        """Make one call, so that a broken judge is found before the hours that predicting can take."""
        try:
            self._complete(Prompt.of("qa", ["What naps?"], ["a cat"], ["a cat"]))
        except ServerError as error:
            raise ValueError(f"The judge failed a trial call. {error}") from None

    def reply(self, prompt: Prompt) -> str:
        try:
            return self._complete(prompt)
        except ServerError as error:
            # A reason can hold a request id. The first description of each cause is reused, so they can be counted.
            description = f"{error.cause}: {error.reason}" if error.reason else error.cause
            raise JudgeFailure(self._descriptions.setdefault(error.cause, description)) from None

    def _complete(self, prompt: Prompt) -> str:
        messages = [{"role": "system", "content": prompt.instructions}, {"role": "user", "content": prompt.case}]
        completion = self._endpoint.complete(messages, fields={}, optional={"temperature": 0})
        return completion.choices[0].message.content or ""


class LocalJudge:
    """A local chat model. Decoding is greedy, and constrained to the reply's schema, which small models often break."""

    concurrency = 1

    def __init__(self, model: str) -> None:
        self.name = model
        self._device = best_device()
        self.identity = f"{checkpoint_identity(model)} in {best_dtype(self._device)}"
        self._tokenizer = AutoTokenizer.from_pretrained(model)
        if not self._tokenizer.chat_template:
            raise ValueError(
                f"The judge {model} has no chat template. Name an instruction-tuned causal language model."
            )

    def check(self) -> None:
        """The tokenizer has already loaded. The weights are not tried, as the model that predicts needs the memory."""

    @cached_property
    def _model(self) -> Any:
        """Loaded on first use, as the cache may already hold every reply."""
        return AutoModelForCausalLM.from_pretrained(self.name, dtype=best_dtype(self._device)).to(self._device)

    def reply(self, prompt: Prompt) -> str:
        turn = {"role": "user", "content": f"{prompt.instructions}\n\n{CASE_MARKER}"}
        chat = self._tokenizer.apply_chat_template(
            [turn], add_generation_prompt=True, tokenize=False, enable_thinking=False
        )
        before, _, after = chat.partition(CASE_MARKER)
        token_ids = encode_in_template(self._tokenizer, before, prompt.case, after)
        context_length = getattr(self._model.config, "max_position_embeddings", 2**20)
        if len(token_ids) + MAX_REPLY_TOKENS > context_length:
            raise JudgeFailure("the case is too long for the judge")

        end_token_id = self._tokenizer.eos_token_id
        schema = SchemaLogitsProcessor(prompt.schema, self._tokenizer, [end_token_id], len(token_ids))
        input_ids = torch.tensor([token_ids], device=self._device)
        output = self._model.generate(
            input_ids,
            attention_mask=torch.ones_like(input_ids),
            logits_processor=LogitsProcessorList([schema]),
            max_new_tokens=MAX_REPLY_TOKENS,
            do_sample=False,
            repetition_penalty=1.0,  # a penalty would bias the score, because the prompt contains digits
            eos_token_id=end_token_id,
            pad_token_id=end_token_id,
        )
        return self._tokenizer.decode(output[0, len(token_ids) :], skip_special_tokens=True)
