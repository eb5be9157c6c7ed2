"""What the machine at hand really offers."""

import torch


def best_device() -> torch.device:
    return torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")


def best_dtype(device: torch.device) -> torch.dtype:
    """bf16 where the hardware computes in it. Emulated bf16 is slower than fp32, and fp16 overflows in some models."""
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    elif device.type == "cpu":
        capabilities = torch.cpu.get_capabilities()
        native = any(capabilities.get(name) for name in ("avx512_bf16", "amx_bf16"))
    else:
        native = device.type == "xpu" and torch.xpu.is_bf16_supported(including_emulation=False)
    return torch.bfloat16 if native else torch.float32
