"""The architectures. Importing one registers it with the Auto classes, the trainer and the command line."""

from . import grounded_qa, itercotok, mvgpt, resnet_vllm, tubedetr, valor  # noqa: F401
from .architecture import ARCHITECTURES

__all__ = ["ARCHITECTURES"]
