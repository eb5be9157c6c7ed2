"""A model in this process, set up to run fast on the hardware that it is on."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from weakref import WeakKeyDictionary

import torch
from transformers import PreTrainedModel

from .calibrated import Calibrator
from .cpu_kernels import CpuKernels

# A CPU is as fast on one frame as on many, and needs less memory for it. An accelerator needs many to be kept busy.
ACCELERATOR_FRAMES = 64
ACCELERATOR_VIDEOS = 16
ACCELERATOR_READERS = 8

# One for each model, however many pipelines share it.
_LOCKS: WeakKeyDictionary[PreTrainedModel, threading.RLock] = WeakKeyDictionary()


class LocalModel:
    """
    Args:
        int8: Run linear layers from 8-bit copies of their weights, on a CPU that gains from it.
        calibrator: Rescores the answers of one of our trained models.

    Attributes:
        weights_version: It changes when `refresh` finds that the model has been trained, moved or cast.
    """

    def __init__(self, model: PreTrainedModel, int8: bool = False, calibrator: Calibrator | None = None) -> None:
        self.model = model
        self.int8 = int8
        self.calibrator = calibrator
        self.weights_version: int | None = None
        self._lock = _LOCKS.setdefault(model, threading.RLock())
        self._kernels: CpuKernels | None = None

    @property
    def is_on_cpu(self) -> bool:
        return self.model.device.type == "cpu"

    @property
    def frames_per_pass(self) -> int:
        return 1 if self.is_on_cpu else ACCELERATOR_FRAMES

    @property
    def videos_per_batch(self) -> int:
        return 1 if self.is_on_cpu else ACCELERATOR_VIDEOS

    @property
    def reader_threads(self) -> int:
        """On a CPU, more would only take cores from the model."""
        return 1 if self.is_on_cpu else min(ACCELERATOR_READERS, os.process_cpu_count() or 1)

    def refresh(self) -> int:
        """Call this before a run. It returns `weights_version`."""
        with self._lock, torch.no_grad():
            signatures: list[tuple] = []
            for layer in self.model.modules():
                if layer.training:
                    layer.eval()
                signatures += map(_signature, layer.parameters(recurse=False))
            version = hash(tuple(signatures))
            if version != self.weights_version:
                self._kernels = CpuKernels(self.model, self.int8) if self.is_on_cpu else None
                self.weights_version = version
        return version

    @contextmanager
    def running(self) -> Iterator[None]:
        """For inference, by one thread at a time. Never yield to a caller from inside this block."""
        with self._lock, torch.no_grad():
            if self._kernels:
                with self._kernels.applied():
                    yield
            elif self.model.device.index is None:
                yield
            else:
                with torch.accelerator.device_index(self.model.device.index):
                    yield


def _signature(weight: torch.Tensor) -> tuple:
    """A write through `.data`, as in merging an adapter, leaves the version alone. On a CPU, a sample is cheap."""
    sample = []
    if weight.is_cpu and weight.ndim == 2:
        sample = weight.flatten()[:8].tolist()
    version = 0 if weight.is_inference() else weight._version
    return weight.data_ptr(), version, *sample
