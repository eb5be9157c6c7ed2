"""Faster CPU routes for two operations, which together take nine tenths of a vision tower's time."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode

# Shorter sequences gain nothing, and longer ones need the fused kernel's small memory.
SEQUENCE_LENGTHS = range(256, 2049)


class FastCpuKernels(TorchFunctionMode):
    """Reroutes inference inside a `with` block, on this thread only. No model or library is changed."""

    def __init__(self) -> None:
        super().__init__()
        # Measured on AVX-512. With AMX, torch's own attention kernel uses the matrix units.
        capabilities = torch.cpu.get_capabilities()
        self.enabled = (
            torch.backends.mkldnn.is_available() and capabilities.get("avx2") and not capabilities.get("amx_bf16")
        )

    def __torch_function__(self, func: Callable, types: Any, args: Sequence = (), kwargs: dict | None = None) -> Any:
        route = _ROUTES.get(func) if self.enabled else None
        if route and args and type(args[0]) is torch.Tensor and args[0].is_cpu:
            return route(*args, **kwargs or {})
        return func(*args, **kwargs or {})


def _linear(inputs: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None = None) -> torch.Tensor:
    """torch sends bf16 to oneDNN already, but fp32 to MKL, which is half as fast on AMD."""
    if inputs.dtype == weight.dtype == torch.float32 and type(weight) is torch.nn.Parameter and inputs.numel():
        return torch.ops.mkldnn._linear_pointwise(inputs, weight, bias, "none", [], "")
    return F.linear(inputs, weight, bias)


def _attention(query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, *args: Any, **options: Any) -> torch.Tensor:
    """Two plain products and a softmax for each head. One head's scores stay in the processor's cache."""
    is_plain = not args and options.get("attn_mask") is None and not options.get("is_causal")
    fits = query.ndim == 4 and query.shape == key.shape == value.shape and query.shape[2] in SEQUENCE_LENGTHS
    if not (is_plain and fits and query.dtype == torch.bfloat16):
        return F.scaled_dot_product_attention(query, key, value, *args, **options)

    query = query * (options.get("scale") or query.shape[-1] ** -0.5)
    images = [
        torch.stack([(q @ k.T).softmax(-1) @ v for q, k, v in zip(*heads, strict=True)], dim=1)
        for heads in zip(query, key, value, strict=True)
    ]
    return torch.stack(images).transpose(1, 2)


_ROUTES: dict[Callable, Callable] = {F.linear: _linear, F.scaled_dot_product_attention: _attention}
