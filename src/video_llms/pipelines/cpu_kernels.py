"""Faster CPU routes for the operations that take most of a vision tower's time."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode
from transformers import PreTrainedModel

from .int8 import Int8Layers, int8_layers

# Shorter sequences gain nothing, and longer ones need the fused kernel's small memory.
SEQUENCE_LENGTHS = range(256, 2049)
_HAS_BF16 = torch.backends.mkldnn.is_available() and torch.ops.mkldnn._is_mkldnn_bf16_supported()


class FastCpuKernels(TorchFunctionMode):
    """Reroutes inference inside a `with` block, on this thread only. No model or library is changed.

    Args:
        int8_model: Its linear layers run from int8 copies of their weights as they are now, where the hardware gains.
    """

    def __init__(self, int8_model: PreTrainedModel | None = None) -> None:
        super().__init__()
        # Measured on AVX-512. With AMX, torch's own attention kernel uses the matrix units.
        capabilities = torch.cpu.get_capabilities()
        self.enabled = (
            torch.backends.mkldnn.is_available() and capabilities.get("avx2") and not capabilities.get("amx_bf16")
        )
        self._int8: Int8Layers = {}
        if self.enabled and int8_model is not None:
            self._int8 = int8_layers(int8_model, int8_model.get_encoder("image"))

    def __torch_function__(self, func: Callable, types: Any, args: Sequence = (), kwargs: dict | None = None) -> Any:
        layer = self._int8.get(id(args[1])) if func is F.linear and len(args) == 3 else None
        if layer and (outputs := layer(args[0], args[2])) is not None:
            return outputs
        route = _ROUTES.get(func) if self.enabled else None
        if route and args and type(args[0]) is torch.Tensor and args[0].is_cpu:
            return route(*args, **kwargs or {})
        return func(*args, **kwargs or {})


def _linear(inputs: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None = None) -> torch.Tensor:
    """Straight to oneDNN. torch sends fp32 to MKL, which is half as fast on AMD, and takes a slower way in bf16."""
    gains = inputs.dtype == torch.float32 or (inputs.dtype == torch.bfloat16 and _HAS_BF16)
    if gains and inputs.dtype == weight.dtype and type(weight) is torch.nn.Parameter and inputs.numel():
        return torch.ops.mkldnn._linear_pointwise(inputs, weight, bias, "none", [], "")
    return F.linear(inputs, weight, bias)


def _conv2d(inputs: torch.Tensor, *args: Any, **options: Any) -> torch.Tensor:
    """With channels last, patches come out as contiguous tokens. Otherwise every layer after them has to copy."""
    if inputs.ndim == 4 and inputs.shape[1] == 3:
        inputs = inputs.contiguous(memory_format=torch.channels_last)
    return F.conv2d(inputs, *args, **options)


def _gelu(inputs: torch.Tensor, approximate: str = "none") -> torch.Tensor:
    """The exact GELU is six times as fast as its tanh approximation. They differ by under 0.0005, which bf16 drowns."""
    return F.gelu(inputs, approximate="none" if inputs.dtype == torch.bfloat16 else approximate)


def _attention(query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, *args: Any, **options: Any) -> torch.Tensor:
    """Two plain products and a softmax for each head. One head's scores stay in the processor's cache."""
    is_plain = not args and options.get("attn_mask") is None and not options.get("is_causal")
    if is_plain and options.get("enable_gqa") and query.shape[-2] == 1:
        # torch is slow for a lone query, so the heads that share keys go in as several queries of one head.
        grouped = query.reshape(*key.shape[:-2], -1, query.shape[-1])
        return F.scaled_dot_product_attention(grouped, key, value, **options).reshape(*query.shape[:-1], -1)
    fits = query.ndim == 4 and query.shape == key.shape == value.shape and query.shape[2] in SEQUENCE_LENGTHS
    if not (is_plain and fits and query.dtype == torch.bfloat16):
        return F.scaled_dot_product_attention(query, key, value, *args, **options)

    query = query * (options.get("scale") or query.shape[-1] ** -0.5)
    images = [
        torch.stack([(q @ k.T).softmax(-1) @ v for q, k, v in zip(*heads, strict=True)], dim=1)
        for heads in zip(query, key, value, strict=True)
    ]
    return torch.stack(images).transpose(1, 2)


_ROUTES: dict[Callable, Callable] = {
    F.linear: _linear,
    F.conv2d: _conv2d,
    F.gelu: _gelu,
    F.scaled_dot_product_attention: _attention,
}
