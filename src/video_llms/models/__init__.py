"""The architectures. Importing this package registers them with the Auto classes."""

from . import grounded_qa, itercotok, mvgpt, resnet_vllm, tubedetr, valor
from .architecture import ARCHITECTURES

resnet_vllm.ARCHITECTURE.register("resnet-vllm")
itercotok.ARCHITECTURE.register("itercotok")
mvgpt.ARCHITECTURE.register("mvgpt")
valor.ARCHITECTURE.register("valor")
tubedetr.ARCHITECTURE.register("tubedetr")
grounded_qa.ARCHITECTURE.register("grounded-qa")

__all__ = ["ARCHITECTURES"]
