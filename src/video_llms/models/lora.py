"""LoRA through peft, for our models and for Hub video models."""

import json
import re
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

import torch
from torch import nn
from transformers import PreTrainedModel
from transformers.pytorch_utils import Conv1D
from transformers.utils import cached_file

from ..checkpoints import RECORD_NAME
from .base import VideoPreTrainedModel
from .card import TrainingRecord

HUB_PROJECTOR = re.compile(r"(^|\.)(connector|merger|multi_modal_projector)$")
ADAPTER_WEIGHT = re.compile(r"\.(lora_[AB]|modules_to_save)\.")


def add_lora(model: PreTrainedModel, rank: int = 16, **options: Any) -> Any:
    """Low-rank adapters in the language models. The small parts between vision and language train and save whole.

    The frame encoder stays frozen. The model is changed in place, and returned as a `peft.PeftModel`.

    Args:
        options: Further fields of `peft.LoraConfig`.
    """
    from peft import LoraConfig, get_peft_model

    if isinstance(model, VideoPreTrainedModel):
        encoders = [it.frame_encoder for it in model.modules() if isinstance(it, VideoPreTrainedModel)]
        parts = dict(_parts(model, "", encoders))
        adapted = [part for part in parts.values() if isinstance(part, PreTrainedModel)]
        whole = [name for name, part in parts.items() if not isinstance(part, PreTrainedModel)]
    else:
        adapted, whole = (
            [model.get_decoder()],
            [name for name, _ in model.named_modules() if HUB_PROJECTOR.search(name)],
        )
    layers = {layer for part in adapted for layer in part.base_model.modules() if isinstance(layer, nn.Linear | Conv1D)}
    layers -= {part.get_output_embeddings() for part in adapted}  # it may share its weights with the embeddings
    targets = [name for name, module in model.named_modules() if module in layers]

    settings: dict[str, Any] = {"r": rank, "lora_alpha": 2 * rank, "target_modules": targets, "modules_to_save": whole}
    settings["fan_in_fan_out"] = all(isinstance(layer, Conv1D) for layer in layers)
    adapter = get_peft_model(model, LoraConfig(**settings | options))
    for parameter in adapter.parameters():
        if parameter.requires_grad:  # small updates vanish in 16 bits
            parameter.data = parameter.data.float()
    return adapter


def merge_adapter(base: PreTrainedModel, adapter: str, dtype: torch.dtype, **hub_options: Any) -> PreTrainedModel:
    """A plain model with a saved adapter's changes, added in the base's precision and then cast to `dtype`."""
    from peft import PeftModel

    model = PeftModel.from_pretrained(base, adapter, **hub_options).merge_and_unload()
    for parameter in model.parameters():  # not `model.to`, which would also round RoPE's frequencies
        parameter.data = parameter.data.to(dtype)
    for module in model.modules():
        if isinstance(module, nn.BatchNorm2d):
            module.to(dtype)
    if path := cached_file(adapter, RECORD_NAME, _raise_exceptions_for_missing_entries=False, **hub_options):
        model.config.training_record = json.loads(Path(path).read_text(encoding="utf-8"))
    else:
        record = TrainingRecord.of(model)
        record.data.append("The data of a merged adapter")
        record.keep_in(model)
    return model


def base_of(model: Any) -> Any:
    """The model inside a `PeftModel`, or the model itself."""
    return model.get_base_model() if hasattr(model, "get_base_model") else model


def set_trainable(model: Any, parts: Collection[str] | None, frozen: Collection[str]) -> None:
    """As `VideoPreTrainedModel.set_trainable`, for any model. Where there are adapters, nothing else trains."""
    model = base_of(model)
    (type(model) if isinstance(model, VideoPreTrainedModel) else VideoPreTrainedModel).set_trainable(
        model, parts, frozen
    )
    weights = dict(model.named_parameters())
    if any(map(ADAPTER_WEIGHT.search, weights)):
        for name, weight in weights.items():
            weight.requires_grad &= bool(ADAPTER_WEIGHT.search(name))


def _parts(module: nn.Module, prefix: str, encoders: list[nn.Module | None]) -> Iterator[tuple[str, nn.Module]]:
    """The pretrained models inside one of ours, and the largest modules that hold none."""
    for name, child in module.named_children():
        if child in encoders or not list(child.parameters()):
            continue
        is_pretrained = isinstance(child, PreTrainedModel) and not isinstance(child, VideoPreTrainedModel)
        holds_models = any(isinstance(inner, PreTrainedModel) for inner in child.modules())
        if not is_pretrained and (holds_models or isinstance(child, nn.ModuleList)):
            yield from _parts(child, f"{prefix}{name}.", encoders)
        else:
            yield prefix + name, child
