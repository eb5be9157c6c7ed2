"""What the architectures' `assemble_*` functions share."""

import copy
from collections.abc import Iterable
from typing import Any

from transformers import (
    AutoTokenizer,
    BertConfig,
    GenerationConfig,
    PreTrainedModel,
    PreTrainedTokenizerBase,
    ViTConfig,
)

from ..text import train_tokenizer
from .parts import Part

# The usual 0.02 is meant for a width of 768, and a narrow model that starts with it learns slowly.
TINY_TRANSFORMER: dict[str, Any] = {
    "hidden_size": 64,
    "intermediate_size": 128,
    "num_hidden_layers": 1,
    "num_attention_heads": 4,
    "initializer_range": 0.08,
    "hidden_dropout_prob": 0.0,
    "attention_probs_dropout_prob": 0.0,
}


def tiny_bert(**changes: Any) -> BertConfig:
    return BertConfig(vocab_size=256, **TINY_TRANSFORMER | changes)


def tiny_vit() -> ViTConfig:
    return ViTConfig(image_size=32, patch_size=8, **TINY_TRANSFORMER)


def load_tokenizer(part: Part, model: PreTrainedModel, texts: Iterable[str]) -> PreTrainedTokenizerBase:
    """A named model's own. For a random one, a new one with BERT's special tokens, and embeddings to match."""
    if isinstance(part, str):
        return AutoTokenizer.from_pretrained(part)
    tokenizer = train_tokenizer(texts)
    tokenizer.add_special_tokens({f"{name}_token": f"[{name.upper()}]" for name in ("cls", "sep", "mask")})
    model.resize_token_embeddings(len(tokenizer), mean_resizing=False)
    return tokenizer


def preset_arguments(presets: dict[str, dict[str, Any]], preset: str, overrides: dict[str, Any]) -> dict[str, Any]:
    if preset not in presets:
        raise ValueError(f"Unknown preset {preset!r}. Choose from {', '.join(presets)}.")
    return copy.deepcopy(presets[preset]) | overrides | {"preset": preset}


def keep_weights(part: PreTrainedModel) -> PreTrainedModel:
    """Spare a part from being initialised again by the model that it goes into."""
    for module in part.modules():
        module._is_hf_initialized = True
    return part


def attention_of(**parts: PreTrainedModel) -> dict[str, Any]:
    """A new config otherwise clears these in its sub-configs, and the parts would then attend with no causal mask."""
    return {name: _attention(part.config) for name, part in parts.items()}


def _attention(config: Any) -> Any:
    nested = {name: _attention(getattr(config, name)) for name in config.sub_configs if getattr(config, name, None)}
    return {"": config._attn_implementation, **nested} if nested else config._attn_implementation


def set_up_generation(model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase, **settings: Any) -> None:
    token_ids = {name: getattr(tokenizer, name) for name in ("bos_token_id", "eos_token_id", "pad_token_id")}
    model.config.get_text_config().update(token_ids)  # or Trainer does it, with a warning
    start = getattr(model.config, "decoder_start_token_id", None)
    model.generation_config = GenerationConfig(**token_ids, decoder_start_token_id=start, max_new_tokens=64, **settings)
