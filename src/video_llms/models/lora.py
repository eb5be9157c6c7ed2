"""LoRA through peft, for our models and for Hub video models."""

import copy
import dataclasses
import os
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import torch
from torch import nn
from transformers import PreTrainedModel
from transformers.pytorch_utils import Conv1D
from transformers.utils import cached_file
lazy from peft import (
    LoraConfig,
    PeftConfig,
    PeftModel,
    get_peft_model,
    get_peft_model_state_dict,
    set_peft_model_state_dict,
)
lazy from peft.tuners.lora import LoraLayer
lazy from peft.utils.integrations import dequantize_module_weight

from ..checkpoints import RECORD_NAME
from ..files import read_json_object, write_json
from .adapter_base import DTYPES, AdapterError, BaseWeights
from .base import VideoPreTrainedModel, train_only
from .calibration import answerer_of, calibration_of, load_calibration, save_calibration
from .card import TrainingRecord

# What each family of Hub models calls the part between its vision tower and its language model.
HUB_PROJECTOR = re.compile(r"connector|merger|(multi_modal_)?projector|embed_vision|deepstack_merger_list")
LINEAR_LAYERS = (nn.Linear, Conv1D)
BASE_WEIGHTS = "base_weights"  # in the record beside an adapter
ADAPTER_WEIGHT = re.compile(r"\.(lora_[AB]|modules_to_save)\.")


@dataclass(frozen=True)
class LoraPlan:
    """Where a model's adapters go, by the names of its modules.

    Attributes:
        low_rank: The linear layers of its language models.
        whole: The small parts that are trained and saved whole.
    """

    low_rank: list[str]
    whole: list[str]

    @classmethod
    def of(cls, model: PreTrainedModel) -> Self:
        if isinstance(model, VideoPreTrainedModel):
            language_models, whole = _our_parts(model)
        else:
            language_models = [model.get_decoder()]
            whole = list(hub_projectors(model))

        layers: set[nn.Module] = set()
        for language_model in language_models:
            layers.update(layer for layer in language_model.base_model.modules() if isinstance(layer, LINEAR_LAYERS))
            layers.discard(language_model.get_output_embeddings())  # it may share its weights with the embeddings
        return cls([name for name, module in model.named_modules() if module in layers], whole)


def add_lora(model: PreTrainedModel, rank: int = 16, **options: Any) -> Any:
    """Low-rank adapters in the language models. The small parts between vision and language train and save whole.

    The frame encoder stays frozen, unless it is a ResNetVLLM's that has random weights. The model is changed in place,
    and returned as a `peft.PeftModel`.

    Args:
        model: In any precision, or quantised by bitsandbytes. Its frozen weights stay as they are, and all that trains
            is in fp32.
        rank: The adapters' rank. Their `lora_alpha` is twice that.
        options: Further fields of `peft.LoraConfig`.
    """
    plan = LoraPlan.of(model)
    _dequantize(model, plan.whole)
    settings: dict[str, Any] = {
        "r": rank,
        "lora_alpha": 2 * rank,
        "target_modules": plan.low_rank,
        "modules_to_save": plan.whole,
        "fan_in_fan_out": all(isinstance(model.get_submodule(name), Conv1D) for name in plan.low_rank),
    }
    adapter = get_peft_model(model, LoraConfig(**settings | options))
    for layer in model.modules():
        # On a CPU, bitsandbytes would repack a weight at the first evaluation, into a layout that it cannot train with.
        if hasattr(layer, "support_avx512bf16_for_cpu"):
            layer.support_avx512bf16_for_cpu = False
    # Small updates would vanish in 16 bits.
    for parameter in adapter.parameters():
        if parameter.requires_grad:
            parameter.data = parameter.data.float()
    return adapter


def hub_projectors(model: PreTrainedModel) -> dict[str, nn.Module]:
    """The modules of a Hub model that bring its vision tower's output to its language model, by name."""
    projectors: dict[str, nn.Module] = {}
    for name, module in model.named_modules():
        if not HUB_PROJECTOR.fullmatch(name.rpartition(".")[2]):
            continue
        if isinstance(module, nn.ModuleList):
            projectors |= {f"{name}.{index}": projector for index, projector in enumerate(module)}
        else:
            projectors[name] = module
    return projectors


def narrow_base(adapter: Any, dtype: torch.dtype) -> None:
    """Round the frozen layers under a model's low-rank adapters to `dtype`, as mixed precision would at every step."""
    for layer in adapter.modules():
        if isinstance(layer, LoraLayer):
            weight: Any = layer.get_base_layer().weight
            if weight.is_floating_point():
                weight.data = weight.data.to(dtype)


@contextmanager
def in_one_precision(model: nn.Module) -> Iterator[None]:
    """Without autocast, parts in fp32 cannot run beside a base in bf16. Inside the block, all are in bf16."""
    originals = [(tensor, tensor.data) for tensor in (*model.parameters(), *model.buffers())]
    if any(tensor.dtype == torch.bfloat16 for tensor in model.parameters()):
        _cast_weights(model, torch.bfloat16)
    try:
        yield
    finally:
        for tensor, values in originals:
            tensor.data = values


def merged_into(base: PreTrainedModel, adapter: Any) -> PreTrainedModel:
    """`base` with the changes of an adapter in memory, whose own base was a narrower or quantised copy of it."""
    twin = PeftModel(base, copy.deepcopy(adapter.active_peft_config))
    set_peft_model_state_dict(twin, get_peft_model_state_dict(adapter, save_embedding_layers=False))
    merged = twin.merge_and_unload()
    answerer_of(merged).calibration = calibration_of(base_of(adapter))
    return merged


def merge_adapter(base: PreTrainedModel, adapter: str, dtype: torch.dtype, **hub_options: Any) -> PreTrainedModel:
    """A plain model with a saved adapter's changes, added in the base's precision and then cast to `dtype`.

    Four bits would round the changes away, so a quantised base keeps the adapter's layers beside its own.

    Raises:
        AdapterError: The adapter was trained on other weights than the base has.
    """
    is_quantized = getattr(base, "is_quantized", False)
    stored_record = _read_adapter_record(adapter, hub_options)
    # Adapters of format 1, and those that peft saved by itself, may not say what they were trained on.
    base_weights = stored_record.pop(BASE_WEIGHTS, None)
    if base_weights and not is_quantized and not BaseWeights(**base_weights).match(base):
        raise AdapterError(
            f"{adapter}: was trained on other weights than its base, {base.name_or_path}, has now. "
            "Put the earlier base back, or train the adapter again."
        )

    config = PeftConfig.from_pretrained(adapter, **hub_options)
    _dequantize(base, getattr(config, "modules_to_save", None) or [])
    try:
        adapted = PeftModel.from_pretrained(base, adapter, config=config, **hub_options)
    except RuntimeError as error:
        if "size mismatch" not in str(error):
            raise
        raise AdapterError(f"{adapter}: its weights do not fit the layers of its base, {base.name_or_path}.") from None
    model: Any = adapted.get_base_model() if is_quantized else adapted.merge_and_unload()
    _cast_weights(model, dtype)

    if stored_record:
        model.config.training_record = stored_record
    else:
        record = TrainingRecord.of(model)
        record.data.append("The data of a merged adapter")
        record.is_calibrated = False
        record.keep_in(model)
    load_calibration(model, adapter, **hub_options)
    return model


def save_adapter_record(model: Any, record: TrainingRecord, folder: str | os.PathLike) -> None:
    """An adapter has no config of the model's to hold its record. The file also says which weights it was made for."""
    stored_record = dataclasses.asdict(record)
    if base_weights := BaseWeights.of(model):
        stored_record[BASE_WEIGHTS] = dataclasses.asdict(base_weights)
    write_json(Path(folder, RECORD_NAME), stored_record)
    save_calibration(base_of(model), folder)


def base_of(model: Any) -> Any:
    """The model inside a `PeftModel`, or the model itself."""
    return model.get_base_model() if hasattr(model, "get_base_model") else model


def set_trainable(model: Any, parts: Collection[str] | None, frozen: Collection[str]) -> None:
    """As `VideoPreTrainedModel.set_trainable`, for any model. Where there are adapters, nothing else trains."""
    model = base_of(model)
    if isinstance(model, VideoPreTrainedModel):
        model.set_trainable(parts, frozen)
    else:
        train_only(model, parts, frozen)

    weights = dict(model.named_parameters())
    if any(map(ADAPTER_WEIGHT.search, weights)):
        for name, weight in weights.items():
            if not ADAPTER_WEIGHT.search(name):
                weight.requires_grad_(False)


def _cast_weights(model: nn.Module, dtype: torch.dtype) -> None:
    """Not `model.to`, which would also round RoPE's frequencies."""
    for parameter in model.parameters():
        if parameter.is_floating_point():
            parameter.data = parameter.data.to(dtype)
    for module in model.modules():
        if isinstance(module, nn.BatchNorm2d):
            for statistics in filter(torch.is_floating_point, module.buffers()):
                statistics.data = statistics.data.to(dtype)


def _dequantize(model: PreTrainedModel, names: Collection[str]) -> None:
    """Give the named parts ordinary linear layers, because quantised ones cannot learn."""
    if not getattr(model, "is_quantized", False):
        return
    for name in names:
        for layer_name, layer in list(model.get_submodule(name).named_modules(prefix=name)):
            if isinstance(layer, nn.Linear) and not layer.weight.is_floating_point():
                plain = nn.Linear(layer.in_features, layer.out_features, device="meta")
                plain.weight = nn.Parameter(dequantize_module_weight(layer))
                plain.bias = layer.bias
                model.set_submodule(layer_name, plain)


def _read_adapter_record(adapter: str, hub_options: dict[str, Any]) -> dict[str, Any]:
    path = cached_file(adapter, RECORD_NAME, _raise_exceptions_for_missing_entries=False, **hub_options)
    if path is None:
        return {}
    try:
        stored_record = read_json_object(path)
    except ValueError as error:
        raise AdapterError(str(error)) from None
    match stored_record.get(BASE_WEIGHTS):
        case None:
            return stored_record
        case {"dtype": str(dtype), "digest": str(), **others} if dtype in DTYPES and not others:
            return stored_record
    raise AdapterError(f"{path}: its {BASE_WEIGHTS} are damaged, or from a later video-llms.")


def _our_parts(model: VideoPreTrainedModel) -> tuple[list[PreTrainedModel], list[str]]:
    """The pretrained language models inside one of ours, and the names of the parts that train whole."""
    encoders = {}
    for module in model.modules():
        if isinstance(module, VideoPreTrainedModel):
            encoders[module.frame_encoder] = module.has_random_frame_encoder

    language_models = []
    whole = []

    def visit(parent: nn.Module, prefix: str) -> None:
        for name, child in parent.named_children():
            holds_models = any(isinstance(inner, PreTrainedModel) for inner in child.modules())
            if child in encoders:
                if encoders[child]:
                    whole.append(prefix + name)
            elif isinstance(child, PreTrainedModel) and not isinstance(child, VideoPreTrainedModel):
                language_models.append(child)
            elif holds_models or isinstance(child, nn.ModuleList):
                visit(child, f"{prefix}{name}.")
            elif child.state_dict():
                whole.append(prefix + name)

    visit(model, "")
    return language_models, whole
