"""FSDP shards a model for good, so each stage trains a copy, whose weights are gathered when it ends."""

import copy
from typing import Any

import torch
from torch.distributed.checkpoint.state_dict import StateDictOptions, get_model_state_dict
from transformers import TrainerCallback
from transformers.modeling_layers import GradientCheckpointingLayer

from ..models.base import VideoPreTrainedModel
from ..models.lora import base_of


def copy_for_sharding(model: Any) -> Any:
    """Transformer layers become units of their own, and all else stays in the root's.

    accelerate also makes units of the embeddings and the last norm, which it expects to run once and in a language
    model's order. Our losses use them several times, not at all, or by their weights alone.
    """
    twin = copy.deepcopy(model)
    if isinstance(inner := base_of(twin), VideoPreTrainedModel):
        inner._no_split_modules = {
            type(it).__name__ for it in inner.modules() if isinstance(it, GradientCheckpointingLayer)
        }
        inner.__dict__.update(
            get_input_embeddings=lambda: None, get_output_embeddings=lambda: None, base_model_prefix="none"
        )
        inner.in_lockstep = True
    return twin


def gather_into(model: Any, sharded: Any) -> None:
    model.load_state_dict(get_model_state_dict(sharded, options=StateDictOptions(full_state_dict=True)))


class WholeOptimizerState(TrainerCallback):
    """FSDP resumes only if the optimiser has a state for every weight, and one that went unused would have none."""

    def on_pre_optimizer_step(self, *_: Any, optimizer: torch.optim.Optimizer, **__: Any) -> None:
        for weight in (weight for group in optimizer.param_groups for weight in group["params"]):
            if weight.requires_grad and weight.grad is None and weight not in optimizer.state:
                weight.grad = torch.zeros_like(weight)
