"""The architectures. Importing this package registers them with the Auto classes."""

from . import resnet_vllm

ARCHITECTURES = {"resnet-vllm": resnet_vllm.ARCHITECTURE}

for _architecture in ARCHITECTURES.values():
    _architecture.register()
