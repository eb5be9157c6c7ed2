"""How `pipeline` loads a model for our tasks."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from transformers import (
    AutoConfig,
    AutoModel,
    AutoModelForImageTextToText,
    AutoProcessor,
    PreTrainedModel,
    PreTrainedTokenizerBase,
    ProcessorMixin,
)
from transformers.utils import PROCESSOR_NAME, cached_file, find_adapter_config_file

from ..checkpoints import HUB_OPTIONS
from ..defaults import DEFAULT_MODEL as DEFAULT_MODEL
from ..hardware import best_device, best_dtype
from ..models.base import VideoConfig
from ..models.lora import merge_adapter
from ..models.mvgpt.heads import saved_head_class
from .downloads import reporting_failed_downloads


@dataclass(frozen=True)
class AdapterProcessors:
    """
    Attributes:
        own: The one that was saved with an adapter, and that it was trained with.
        base: The one that is in its base's folder now.
    """

    own: ProcessorMixin
    base: ProcessorMixin


class VideoModelLoader:
    """Loads in the hardware's best precision unless told one. A later cast would also round RoPE's frequencies."""

    @classmethod
    def from_pretrained(cls, name: str, dtype: Any = "auto", **kwargs: Any) -> PreTrainedModel:
        dtype = best_dtype(best_device()) if dtype == "auto" else dtype
        hub_options = {option: kwargs[option] for option in (*HUB_OPTIONS, "subfolder") if option in kwargs}
        if adapter_config := find_adapter_config_file(name, **{"subfolder": ""} | hub_options):
            base = json.loads(Path(adapter_config).read_text(encoding="utf-8"))["base_model_name_or_path"]
            options = {option: value for option, value in kwargs.items() if option not in ("revision", "subfolder")}
            # In 16 bits, a small change would be rounded away as it is added.
            whole = cls.from_pretrained(base, dtype=torch.float32, **options)
            dtype = getattr(torch, dtype) if isinstance(dtype, str) else dtype
            with reporting_failed_downloads(name):
                model = merge_adapter(whole, name, dtype, **hub_options)
            if "_from_pipeline" in kwargs:
                model.adapter_processors = _adapter_processors(name, base, hub_options, kwargs.get("trust_remote_code"))
            return model
        config = AutoConfig.from_pretrained(name, trust_remote_code=kwargs.get("trust_remote_code"), **hub_options)
        auto_class = saved_head_class(config) or (
            AutoModel if isinstance(config, VideoConfig) else AutoModelForImageTextToText
        )
        with reporting_failed_downloads(name):
            return auto_class.from_pretrained(name, dtype=dtype, **kwargs)


def processor_for(model: PreTrainedModel, processor: ProcessorMixin | None) -> ProcessorMixin | None:
    """`pipeline` gives an adapter its base's processor. This swaps in the adapter's own, but keeps a user's choice."""
    processors = vars(model).pop("adapter_processors", None)
    if processors is not None and _settings(processor) == _settings(processors.base):
        return processors.own
    return processor


def _adapter_processors(
    adapter: str, base: str, hub_options: dict[str, Any], trust_remote_code: bool | None
) -> AdapterProcessors | None:
    """None for an adapter that peft saved by itself, with no processor."""
    if cached_file(adapter, PROCESSOR_NAME, _raise_exceptions_for_missing_entries=False, **hub_options) is None:
        return None
    base_options = {option: value for option, value in hub_options.items() if option not in ("revision", "subfolder")}
    return AdapterProcessors(
        own=AutoProcessor.from_pretrained(adapter, trust_remote_code=trust_remote_code, **hub_options),
        base=AutoProcessor.from_pretrained(base, trust_remote_code=trust_remote_code, **base_options),
    )


def _settings(part: Any) -> object:
    """Equal for two loads of one processor, or of one of its parts."""
    if isinstance(part, PreTrainedTokenizerBase):
        return part.get_vocab()
    if not isinstance(part, ProcessorMixin):
        return None  # its processor's dict has its settings
    return part.to_json_string(), part.chat_template, {name: _settings(value) for name, value in vars(part).items()}
