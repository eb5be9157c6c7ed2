"""Users' text as tokens."""

import re
from collections.abc import Iterable
from functools import lru_cache

from tokenizers import ByteLevelBPETokenizer
from transformers import PreTrainedTokenizerBase, PreTrainedTokenizerFast
from transformers.utils.chat_template_utils import encode_marked_chat, mark_control_tokens

MAX_TEXT_CHARACTERS = 100_000


def check_text(text: object, name: str, allow_empty: bool = False) -> str:
    if not isinstance(text, str):
        raise TypeError(f"The {name} must be a string, got {type(text).__name__}.")
    if len(text) > MAX_TEXT_CHARACTERS:
        raise ValueError(f"The {name} is too long: {len(text):,} characters, of at most {MAX_TEXT_CHARACTERS:,}.")
    if not (allow_empty or text.strip()):
        raise ValueError(f"The {name} is empty.")
    return text.strip()


def check_length(tokens: int, limit: int, with_video: bool = False) -> None:
    """What does not fit a model is refused, never cut."""
    if tokens > limit:
        raise ValueError(
            f"The {'video and text are' if with_video else 'text is'} too long: {tokens:,} tokens, and the model takes "
            f"{limit:,}. Shorten the text{' or lower num_frames' * with_video}."
        )


def encode_in_template(tokenizer: PreTrainedTokenizerBase, before: str, text: str, after: str = "") -> list[int]:
    """Tokenize `before + text + after`. Special tokens count as such around `text`, and are plain text inside it."""
    marked = mark_control_tokens(text, _control_tokens(tokenizer, len(tokenizer)))
    return encode_marked_chat(tokenizer, before + marked + after)


@lru_cache(maxsize=8)
def _control_tokens(tokenizer: PreTrainedTokenizerBase, size: int) -> re.Pattern:
    """`size` is in the cache's key, because tokens can be added."""
    added = tokenizer.added_tokens_decoder.values()
    tokens = [token.content for token in added if token.special or token.content.startswith("<")]
    return re.compile("|".join(map(re.escape, sorted(tokens, key=len, reverse=True))) or "(?!)")


def train_tokenizer(texts: Iterable[str], vocab_size: int = 2048) -> PreTrainedTokenizerFast:
    """A byte-level tokenizer for a language model that starts from random weights. It can spell any text."""
    bpe = ByteLevelBPETokenizer()
    bpe.train_from_iterator(texts, vocab_size=vocab_size, special_tokens=["<pad>", "<eos>"], show_progress=False)
    return PreTrainedTokenizerFast(tokenizer_object=bpe._tokenizer, pad_token="<pad>", eos_token="<eos>")
